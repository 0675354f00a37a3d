"""One layer's arrays as an old Keras stored them, converted to Keras 3's shapes and meanings."""

import math
import re
from typing import NamedTuple

import numpy as np

Arrays = list[np.ndarray]


class Target(NamedTuple):
    """What conversion needs to know of the layer that will take the arrays."""

    kind: str  # the nearest built-in class; a recurrent cell goes by its layer's name
    shapes: list[tuple[int, ...]]
    channels_first: bool = False
    flips_kernel: bool = False
    epsilon: float = 0.0


class Conventions(NamedTuple):
    generation: int
    backend: str
    release: tuple[int, ...] | None  # for batch normalisation and Conv1D; None means the last of its generation


# Keras 0.x and 1.x kept a kernel, a recurrent kernel and a bias for each gate. These are the gates in today's order.
GATES = {"LSTM": (0, 2, 1, 3), "GRU": (0, 1, 2), "ConvLSTM": (0, 2, 1, 3)}


def has_flipped_kernel(target: Target) -> bool:
    """Whether Theano, which convolves, stored this layer's kernel mirrored. It mirrored depthwise ones itself."""
    return bool(re.fullmatch(r"Conv\dD(Transpose)?|ConvLSTM", target.kind)) and math.prod(target.shapes[0][:-2]) > 1


def convert(target: Target, arrays: Arrays, conventions: Conventions) -> Arrays:
    """The arrays for today's layer. Any that cannot be its own are left as they are, for the caller to refuse."""
    arrays = rearrange(target, arrays, conventions)
    if target.kind.endswith("BatchNormalization") and len(arrays) == 4 and conventions.generation < 2:
        arrays[3] = _variance(arrays[3], target.epsilon, conventions)
    return arrays


def rearrange(target: Target, arrays: Arrays, conventions: Conventions) -> Arrays:
    """The part of `convert` that only moves values, and so applies to an optimizer's state too."""
    if conventions.generation > 2 or not arrays:
        return arrays
    if target.kind == "ConvLSTM":
        return _convolutional_lstm(target, arrays, conventions)
    if target.kind in GATES:
        return _recurrent(target, arrays)
    if target.kind.startswith("LocallyConnected"):
        return _locally_connected(target, arrays)
    arrays = list(arrays)
    if target.kind == "Highway" and len(arrays) == 4 and arrays[1].ndim == 1:
        arrays[1:3] = arrays[2], arrays[1]  # each bias followed its kernel before Keras 1.2
    if conventions.generation < 2:
        for index in range(2 if target.kind == "SeparableConv2D" else 1):
            arrays[index : index + 1] = [_kernel(target, each, conventions) for each in arrays[index : index + 1]]
    # A layer with `flip_kernel` asks for Theano's meaning, and takes the values as they are.
    if conventions.backend == "theano" and has_flipped_kernel(target) and not target.flips_kernel:
        arrays[0] = np.flip(arrays[0], tuple(range(arrays[0].ndim - 2)))
    return arrays


def _kernel(target: Target, kernel: np.ndarray, conventions: Conventions) -> np.ndarray:
    """A convolution's kernel from Keras 0.x or 1.x, in the later layout."""
    if target.kind == "Conv1D" and kernel.ndim == 4:
        steps, channels, filters = target.shapes[0]
        could_be_early = kernel.shape == (filters, channels, steps, 1)
        could_be_late = kernel.shape == (steps, 1, channels, filters)
        is_early = could_be_early and (not could_be_late or (conventions.release or (1, 2)) < (1, 1))
        kernel = kernel.transpose(2, 3, 1, 0) if is_early else kernel
        return kernel[:, 0] if kernel.shape[1] == 1 else kernel
    if "Conv" not in target.kind or kernel.ndim != len(target.shapes[0]) or kernel.ndim < 4:
        return kernel
    if target.channels_first:
        kernel = kernel.transpose(*range(2, kernel.ndim), 1, 0)
    return kernel.swapaxes(-1, -2) if target.kind.endswith("Transpose") else kernel


def _variance(spread: np.ndarray, epsilon: float, conventions: Conventions) -> np.ndarray:
    """The variance v for which `sqrt(v + epsilon)` is what that release divided by."""
    release, is_theano = (conventions.release or (1, 2, 2))[:3], conventions.backend == "theano"
    if release < (1, 0, 6) or (release == (1, 0, 6) and is_theano):
        return (spread.astype(np.float64) + epsilon) ** 2 - epsilon
    if release == (1, 0, 7) and is_theano:
        return (np.sqrt(spread.astype(np.float64)) + epsilon) ** 2 - epsilon
    return spread


def _recurrent(target: Target, arrays: Arrays) -> Arrays:
    gates = GATES[target.kind]
    if len(arrays) == 3 * len(gates) and all(
        each.ndim and each.shape == arrays[i % 3].shape for i, each in enumerate(arrays)
    ):
        return [np.concatenate([arrays[3 * gate + part] for gate in gates], -1) for part in range(3)]
    is_cudnn = len(arrays) == 3 and arrays[2].shape == (2 * target.shapes[0][-1],)
    if not is_cudnn or [each.shape for each in arrays[:2]] != target.shapes[:2]:
        return arrays
    # cuDNN's matrices are stored gate by gate in the other order, and it has a bias for each of the two products.
    kernel, recurrent, biases = np.hsplit(arrays[0], len(gates)), np.hsplit(arrays[1], len(gates)), arrays[2]
    return [
        np.hstack([each.T.reshape(each.shape, order="F") for each in kernel]),
        np.hstack([each.T for each in recurrent]),
        biases.reshape(2, -1).sum(0) if target.kind == "LSTM" else biases.reshape(2, -1),
    ]


def _convolutional_lstm(target: Target, arrays: Arrays, conventions: Conventions) -> Arrays:
    arrays = _recurrent(
        target, [_kernel(target, each, conventions) for each in arrays] if conventions.generation < 2 else arrays
    )
    axes = tuple(range(len(target.shapes[0]) - 2)) if conventions.backend == "theano" else ()
    return [np.flip(each, axes) if each.ndim == len(target.shapes[0]) else each for each in arrays]


def _locally_connected(target: Target, arrays: Arrays) -> Arrays:
    """Keras kept one matrix for each position, whose rows followed the input's own order."""
    kernel, *bias = arrays
    shape = target.shapes[0]
    rank = len(shape) // 2 - 1
    places, window, (channels, filters) = shape[:rank], shape[rank:-2], shape[-2:]
    if kernel.shape != (math.prod(places), math.prod(window) * channels, filters):
        return arrays
    if not target.channels_first:
        return [kernel.reshape(shape), *bias]
    kernel = np.moveaxis(kernel.reshape(*places, channels, *window, filters), rank, -2)
    bias = [np.moveaxis(b.reshape(filters, *places), 0, -1) if b.shape == (*places, filters) else b for b in bias]
    return [kernel, *bias]
