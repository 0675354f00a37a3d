"""Rewrites a graph's steps so that they move less memory. Layer-by-layer execution defines the right answer.

A fused step runs its layers one by one whenever its input is out of the ordinary, as most masked ones are.
"""

import contextlib
import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from layerkit import activations, ops
from layerkit._common import nest
from layerkit._common.config import is_built_in, is_ours
from layerkit._common.context import context
from layerkit.autodiff.annotations import inherit_origin
from layerkit.autodiff.precision import widened
from layerkit.autodiff.tape import Paused, is_followed, is_out_of_reach, is_recording
from layerkit.autodiff.tensor import Tensor, WindowMask
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import NormSpec, Sliding, conv_spec
from layerkit.layers.activation import Activation, ReLU
from layerkit.layers.base import mixed
from layerkit.layers.base.calling import blame
from layerkit.layers.base.changing import derived_from
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.masks import bare
from layerkit.layers.base.spans import with_measured_origin
from layerkit.layers.convolutional.convolution import Conv
from layerkit.layers.convolutional.depthwise import DepthwiseConv, SeparableConv
from layerkit.layers.normalization.batch import BatchNormalization
from layerkit.layers.pooling import GlobalPooling, MaxPooling
from layerkit.models.graph import Step
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.products import bias_activation, dense
from layerkit.ops.nn.convolution import slide_depthwise, slide_kernel
from layerkit.ops.nn.pooling import convolve_to_maximum

OVERRIDABLE = ("__call__", "call", "convolution_op")  # the methods of a layer that fusion and plans go around
_SPARSE_POSITIONS = 12  # from this many on, a global maximum's gradient is quicker one window at a time


def runs_our_methods(layer: Layer) -> bool:
    return all(is_ours(getattr(layer, name)) for name in OVERRIDABLE if hasattr(type(layer), name))


def is_plain(operation: Any) -> bool:
    """Whether this is one of our own layers, doing just what its class says, with settings that are plain numbers."""
    cls: type = type(operation)
    if not isinstance(operation, Layer) or not is_built_in(cls):
        return False
    attributes = vars(operation)
    return (
        runs_our_methods(operation)
        and not any(isinstance(attributes.get(name), Tensor) for name in derived_from(cls))
        and operation.activity_regularizer is None
    )


def _is_convolution(layer: Any) -> bool:
    return (
        isinstance(layer, (Conv, DepthwiseConv, SeparableConv))
        and layer.activation in (activations.linear, activations.relu)
        and not (layer.untie_biases or layer.flip_kernel)
    )


def _is_relu(layer: Any) -> bool:
    if isinstance(layer, ReLU):
        return layer.max_value is None and not (layer.negative_slope or layer.threshold)
    return isinstance(layer, Activation) and layer.activation is activations.relu


def _is_maximum(layer: Any) -> bool:
    return isinstance(layer, MaxPooling) or (isinstance(layer, GlobalPooling) and layer._takes_maximum)


def _has_window(slide: Sliding, steps: int) -> bool:
    try:
        return bool(slide.output_size([steps])[0])
    except ValueError:
        return False


@dataclasses.dataclass(frozen=True)
class Block:
    """A convolution, batch normalisation, ReLU and max pooling, in that order. It begins with one of the first two."""

    layers: list[Any]
    conv: Any = None
    norm: Any = None
    relu: bool = False
    pool: Any = None

    def extended(self, layer: Any) -> "Block | None":
        """The block with this layer at its end, if it belongs there."""
        if not is_plain(layer) or getattr(layer, "data_format", "channels_last") != "channels_last" or self.pool:
            return None
        if self.layers and (layer.dtype, layer._half) != (self.layers[0].dtype, self.layers[0]._half):
            return None
        longer = dataclasses.replace(self, layers=[*self.layers, layer])
        if _is_convolution(layer) and not self.layers:
            return dataclasses.replace(longer, conv=layer, relu=layer.activation is activations.relu)
        if isinstance(layer, BatchNormalization) and not (self.norm or self.relu):
            return dataclasses.replace(longer, norm=layer) if layer.axis in (-1, layer.input_spec.ndim - 1) else None
        if _is_relu(layer) and self.layers:
            return dataclasses.replace(longer, relu=True)
        return dataclasses.replace(longer, pool=layer) if _is_maximum(layer) and self.conv and not self.norm else None

    def __call__(self, x: Any) -> Any:
        first = self.layers[0]
        x = widened(x) if type(x) is Tensor and x.storage.dtype.itemsize == 2 else x
        is_ordinary = type(x) is Tensor and x.storage.dtype == first.dtype and x.size
        if not is_ordinary or context.observer is not None or (x.is_masked and not self._takes_mask(x)):
            return functools.reduce(lambda value, layer: layer(value), self.layers, x)
        try:
            first._prepare((x,), {})
            with Paused() if is_recording() and self._is_constant(x) else contextlib.nullcontext():
                y = self._run(x) if first._half is None else self._run_mixed(x)
        except Exception as error:
            blame(first, error)
            raise
        inherit_origin(y, x if x.mask is None else with_measured_origin(x, x.mask))
        return y

    def _takes_mask(self, x: Tensor) -> bool:
        """Whether these are padded sequences, on their way through a plain convolution to a global maximum."""
        conv, mask = self.conv, x.mask
        if not (isinstance(conv, Conv) and isinstance(self.pool, GlobalPooling) and conv.groups == 1):
            return False
        if type(mask) not in (Tensor, WindowMask) or x.annotations.moved_mask is not None or x.ndim != 3:
            return False
        if (mask.shape, mask.dtype, conv._slide.strides, self.pool.rank) != (x.shape[:2], "bool", (1,), 1):
            return False
        return conv.respect_mask and self.pool.respect_mask and _has_window(conv._slide, x.shape[1])

    def _is_constant(self, x: Tensor) -> bool:
        """Whether no gradient can be asked for, as in a frozen base. It then runs as it would in prediction."""
        return not is_followed(x) and is_out_of_reach(each for layer in self.layers for each in layer._own_weights())

    def _run_mixed(self, x: Tensor) -> Tensor:
        """It rounds once, at its end."""
        with context.changed(layer=(first := self.layers[0])):
            return mixed.in_wide(first._half, lambda: self._run(x))

    def _run(self, x: Tensor) -> Tensor:
        if self.conv is None:
            return self.norm._normalize(x, context.training, None, self.relu)
        convolve, kernel = self._convolution(x)
        bias = self.conv._ending()[0]
        if self.norm is not None:
            if is_recording() or (context.training and self.norm.trainable):
                return self.norm._normalize(convolve(kernel, bias, False), context.training, None, self.relu)
            kernel, bias = self._folded(kernel, bias)
            return convolve(kernel, bias, self.relu)
        if self.pool is None:
            return convolve(kernel, bias, self.relu)
        if not (is_recording() or x.is_masked):
            return self.pool(convolve(kernel, bias, self.relu))
        # A maximum commutes with a bias and with ReLU, whose gradients then have the small tensor to go through.
        y = self._maximum_by_windows(x, kernel, bias) if isinstance(self.pool, GlobalPooling) else None
        return bias_activation(self.pool(convolve(kernel, None, False)), bias, self.relu) if y is None else y

    def _convolution(self, x: Tensor) -> tuple[Callable[[Tensor, Tensor | None, bool], Tensor], Tensor]:
        """The layer's last product as a function of its kernel, bias and ReLU; and that kernel."""
        layer = self.conv
        if isinstance(layer, SeparableConv):
            spread = slide_depthwise(layer._slide, x, as_tensor(layer.depthwise_kernel))
            return functools.partial(dense, spread), ops.reshape(layer.pointwise_kernel, (-1, layer.filters))
        if isinstance(layer, DepthwiseConv):
            return functools.partial(slide_depthwise, layer._slide, x), as_tensor(layer.kernel)
        return functools.partial(slide_kernel, self._slide(), x), as_tensor(layer.kernel)

    def _slide(self) -> Sliding:
        """Winograd's method spreads a tile's rounding errors over all its outputs, which some uses cannot have."""
        slide = self.conv._slide
        axes = slide.axes([1 << 10] * len(slide.window))
        if any(axis.after == 0 and (axis.before or len(axes) == 1) for axis in axes):
            return slide  # it may be causal, and then the future must change nothing
        # Zeros would come out as noise, and open the ReLU's gradient over a black background.
        keeps_zeros = is_recording() and not (self.norm and self.norm.trainable and context.training)
        return slide._replace(may_transform=("input", "kernel") if keeps_zeros else ("output", "input", "kernel"))

    def _folded(self, kernel: Tensor, bias: Tensor | None) -> list[Tensor]:
        norm = self.norm
        vectors = (each.storage for each in (*norm._affine(), norm.moving_mean, norm.moving_variance))
        folded = run(
            "fold_norm", NormSpec(norm.epsilon), kernel.storage, None if bias is None else bias.storage, *vectors
        )
        return [Tensor(each) for each in folded]

    def _maximum_by_windows(self, x: Tensor, kernel: Tensor, bias: Tensor | None) -> Tensor | None:
        if not isinstance(self.conv, Conv) or self.conv.groups > 1:
            return None
        spec = conv_spec(self._slide(), x.shape[1:-1], x.shape[-1], self.conv.filters, 1)
        if math.prod(spec.output_size) < _SPARSE_POSITIONS and not x.is_masked:
            return None
        shape = self.pool.compute_output_shape((len(x), *spec.output_shape))
        return ops.reshape(convolve_to_maximum(spec, bare(x), kernel, bias, self.relu, x.mask), shape)


def fused(steps: Sequence[Step], outputs: Any) -> list[Step]:
    """The steps, with each chain of layers that makes a `Block` as one."""
    uses = Counter([*(tensor for step in steps for tensor in step.inputs), *nest.flatten(outputs)])
    result: list[Step] = []
    for step in steps:
        last = result[-1] if result else None
        is_link = last is not None and step.is_unary and step.args[0] is last.outputs and uses[last.outputs] == 1
        if (
            last
            and is_link
            and isinstance(last.operation, Block)
            and (block := last.operation.extended(step.operation))
        ):
            result[-1] = last._replace(operation=block, outputs=step.outputs)
        elif step.is_unary and (block := Block([]).extended(step.operation)):
            result.append(step._replace(operation=block))
        else:
            result.append(step)
    return result
