"""The cross-entropies. Given the output of a softmax or sigmoid, they work from its logits."""

import warnings
from typing import Any

import numpy as np

from layerkit._common import checks, settings
from layerkit._common.context import context
from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import epsilon, standardize_dtype
from layerkit.autodiff.symbolic import is_rehearsal, operation
from layerkit.autodiff.tape import is_followed, record_fused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.backend.dispatch import ready, run
from layerkit.ops.basic.core import as_tensor, floating
from layerkit.ops.basic.elementwise import clip, log, where
from layerkit.ops.basic.reductions import any
from layerkit.ops.basic.shapes import moveaxis, reshape, sum, take_along_axis
from layerkit.ops.nn.activation import log_softmax, softplus

__all__ = ["multi_hot", "one_hot", "binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"]

ROUNDING = 1e-3  # how far arithmetic may take a probability beyond 0 and 1


@operation
def one_hot(x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False) -> Tensor:
    """A new axis with a 1 at each value's index. A value out of range gives zeros.

    Args:
        x: Class numbers.
        num_classes: The size of the new axis.
        axis: Where the new axis goes.
        dtype: The result's type. The default is `floatx()`.
        sparse: Must be False.

    Examples:
        >>> ops.one_hot([2, 0, -1], 3).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0], [0.0, 0.0, 0.0]]
    """
    if sparse:
        raise ValueError("Sparse tensors are not supported")
    labels = as_tensor(x).data
    hits = labels[..., None] == namespace(labels).arange(checks.integer("num_classes", num_classes))
    return moveaxis(Tensor(hits.astype(standardize_dtype(dtype))), -1, axis)


def check_probabilities(output: Tensor, activation: str) -> None:
    """Refuses what is plainly no probability. It would be clipped, and so have no gradient."""
    if output.logits is not None or is_rehearsal() or not output.size:
        return
    low, high = float(output.data.min()), float(output.data.max())
    # The categorical cross-entropies divide by the sum, so they take any positive scores.
    if low < -ROUNDING or (activation == "sigmoid" and high > 1 + ROUNDING):
        raise ValueError(
            f"The cross-entropy expects probabilities, got outputs from {low:.3g} to {high:.3g}."
            f" End the model with a {activation}, or give the loss from_logits=True"
        )


def _logits(output: Tensor, activation: str, from_logits: bool, axis: int = -1) -> Tensor | None:
    """The logits of an output that `activation` should turn, or has turned, into probabilities. None if unknown."""
    applied, logits = output.logits or (None, None)
    if applied == "softmax" and output.shape[-1] == 1:
        raise ValueError("The output is a softmax over one unit, which is always 1. Use a sigmoid")
    is_known = applied == activation and axis in (-1, output.ndim - 1)
    if from_logits and applied and not is_known:
        raise ValueError(
            f"from_logits=True expects logits, got the output of a {applied}. Remove the {applied}: this"
            f" cross-entropy applies a {activation} itself"
        )
    if from_logits and is_known:
        warnings.warn(
            f"from_logits=True was given the output of a {activation}, which is not logits. Its input is used instead."
            f" Remove either from_logits=True or the {activation}.",
            stacklevel=2,
        )
    if from_logits and context.read_as_logits is not None:
        context.read_as_logits.add((output.key, activation))
    if not from_logits and is_followed(output):
        check_probabilities(output, activation)
    return logits if is_known else output if from_logits else None


def _log_probabilities(output: Tensor, axis: int) -> Tensor:
    return log(clip(output / sum(output, axis, keepdims=True), epsilon(), 1 - epsilon()))


def _check_classes(output_shape: tuple[Any, ...], axis: int) -> None:
    if output_shape and output_shape[checks.axis_index(axis, len(output_shape))] == 1:
        raise ValueError(
            f"A categorical cross-entropy of one class is always 0, got an output of shape {output_shape}."
            " Use binary_crossentropy, or give the output a unit for each class"
        )


def check_one_hot(target_shape: tuple[Any, ...], output_shape: tuple[Any, ...], axis: int = -1) -> None:
    _check_classes(output_shape, axis)
    if target_shape == output_shape and target_shape:
        return
    message = (
        f"categorical_crossentropy expects one-hot targets of the output's shape {output_shape}, got {target_shape}"
    )
    if len(target_shape) < len(output_shape) or (
        len(target_shape) == len(output_shape) > 0 and target_shape[axis] == 1
    ):
        message += ". For integer labels use sparse_categorical_crossentropy"
    raise ValueError(message)


def check_labels(labels: np.ndarray, output_shape: tuple[Any, ...], axis: int = -1, ignored: int | None = None) -> None:
    _check_classes(output_shape, axis)
    axis = checks.axis_index(axis, len(output_shape))
    expected = (*output_shape[:axis], *output_shape[axis + 1 :])
    if labels.shape not in (expected, (*expected, 1), (*output_shape[:axis], 1, *output_shape[axis + 1 :])):
        message = (
            f"sparse_categorical_crossentropy expects integer labels of shape {expected} for an output of shape"
            f" {output_shape}, got {labels.shape}"
        )
        raise ValueError(message + ". For one-hot labels use categorical_crossentropy" * (labels.shape == output_shape))
    checks.indices(f"class label for an output of {output_shape[axis]} classes", labels, output_shape[axis], ignored)


@operation
def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    """The cross-entropy of each element, for targets from 0 to 1.

    Args:
        target: Values from 0 to 1, in the output's shape.
        output: Probabilities, or logits.
        from_logits: Whether the output is logits. If not, one that is being trained must hold probabilities.

    Examples:
        >>> round(float(ops.binary_crossentropy([1.0], [0.0], from_logits=True)), 3)
        0.693
    """
    output = floating(output)
    target = as_tensor(target, output.dtype)
    if target.shape != output.shape:
        raise ValueError(
            f"binary_crossentropy expects targets of the output's shape {output.shape}, got {target.shape}"
        )
    if (logits := _logits(output, "sigmoid", from_logits)) is not None:
        return target * softplus(-logits) + (1 - target) * softplus(logits)
    output = clip(output, epsilon(), 1 - epsilon())
    return -(target * log(output) + (1 - target) * log(1 - output))


@shares_arguments(binary_crossentropy)
@operation
def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    """The cross-entropy along an axis, for targets that are one-hot or probabilities.

    Args:
        target: One-hot rows or probabilities, in the output's shape.
        axis: The axis of the classes, of which there are at least two.

    Examples:
        >>> round(float(ops.categorical_crossentropy([[0, 1]], [[0.75, 0.25]])), 3)
        1.386
    """
    output = floating(output)
    target = as_tensor(target, output.dtype)
    check_one_hot(target.shape, output.shape, axis)
    logits = _logits(output, "softmax", from_logits, axis)
    logarithms = _log_probabilities(output, axis) if logits is None else log_softmax(logits, axis)
    # A class that a logit of minus infinity rules out costs nothing unless it is the target.
    return -sum(target * where((target == 0) & (logarithms == -np.inf), 0, logarithms), axis)


@shares_arguments(categorical_crossentropy)
@operation
def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    """The cross-entropy along an axis, for targets that are class numbers.

    Args:
        target: Class numbers, in the output's shape without the axis of the classes.

    Examples:
        >>> round(float(ops.sparse_categorical_crossentropy([1], [[0.75, 0.25]])), 3)
        1.386
    """
    output, target = floating(output), as_tensor(target)
    check_labels(target.on_host(), output.shape, axis)
    logits, labels = _logits(output, "softmax", from_logits, axis), target.data.astype("int32", copy=False).reshape(-1)
    scores = _log_probabilities(output, axis) if logits is None else logits
    if axis not in (-1, scores.ndim - 1):
        scores = moveaxis(scores, axis, -1)
    rows = scores if scores.ndim == 2 else reshape(scores, (len(labels), scores.shape[-1]))

    def pick(logarithms: Tensor) -> Tensor:
        return -take_along_axis(logarithms, Tensor(labels[:, None]), 1)[:, 0]

    if logits is None:
        losses = pick(rows)
    else:
        values, slopes = run("softmax_crossentropy", None, rows.data, labels)
        losses = record_fused(values, [rows], lambda dy: [slopes * ready(dy)[:, None]], lambda x: pick(log_softmax(x)))
    return losses if scores.ndim == 2 else reshape(losses, scores.shape[:-1])


@shares_arguments(one_hot)
@operation
def multi_hot(
    inputs: Any, num_classes: int | None = None, axis: int = -1, dtype: Any = None, sparse: bool = False, **kwargs: Any
) -> Tensor:
    """A 1 for each class that occurs in a vector, or in each row of a matrix.

    Args:
        inputs: Class numbers, as a vector or a matrix.
        num_classes: How many classes there are.
        **kwargs: `num_tokens`, another name for `num_classes`.

    Examples:
        >>> ops.multi_hot([[0, 2, 2], [1, 1, 1]], 3).tolist()
        [[1.0, 0.0, 1.0], [0.0, 1.0, 0.0]]
    """
    x, count = as_tensor(inputs, "int32"), kwargs.pop("num_tokens", num_classes)
    checks.refuse_arguments(multi_hot, kwargs)
    return as_tensor(any(one_hot(x, count, axis, "bool", sparse), int(x.ndim > 1)), settings.standardize_dtype(dtype))
