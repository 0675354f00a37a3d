"""Convolution, pooling and k-max layers as ONNX nodes. Values are channels-last, except around ONNX's own ops."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import activations
from layerkit.backend.geometry import Sliding
from layerkit.layers import DynamicKMaxPooling1D, RowwiseConv1D
from layerkit.layers.base.spatial import _keeps_length
from layerkit.layers.convolutional.convolution import ConvTranspose
from layerkit.layers.convolutional.depthwise import DepthwiseConv, SeparableConv
from layerkit.layers.convolutional.locally_connected import LocallyConnected
from layerkit.layers.pooling import Pooling
from layerkit.models.onnx import spans
from layerkit.models.onnx.builder import LAST, Unsupported, Value, ints

Activate = Callable[[Any, Value], Value]


def _channels_last(layer: Any, x: Value) -> Value:
    if layer.data_format == "channels_last":
        return x
    return x.transpose([0, *range(2, len(x.shape)), 1]).replace(shape=(x.shape[0], *x.shape[2:], x.shape[1]))


def windowed(layer: Any, x: Value, shape: tuple[Any, ...], activate: Activate) -> Value:
    """A convolution or pooling, whose result has this shape."""
    activation = getattr(layer, "activation", activations.linear)
    if layer._follows(x.mask):
        return _masked(layer, x, shape, lambda y: activate(activation, y.replace(shape=shape)))
    y = _slide(layer, _channels_last(layer, x), layer._slide)
    if layer.data_format == "channels_first":
        y = y.transpose([0, layer.rank + 1, *range(1, layer.rank + 1)])
    return activate(activation, y.replace(shape=shape))


def _masked(layer: Any, x: Value, shape: tuple[Any, ...], activate: Callable[[Value], Value]) -> Value:
    slide, b, real = layer._slide, x.builder, _steps_mask(x)
    if slide.kind not in ("conv", "pool"):
        raise Unsupported("a mask reaches it, and it is transposed or keeps partial windows")
    first, lengths = spans.first_and_length(real)
    before, width = spans.padding_for(slide, 0, lengths)[0], spans.window_count(slide, x.size(1)).op("Max", 1)
    needed = (width - 1) * slide.strides[0] + spans.one_period(slide, 0)[0].span
    inside = (b.steps(needed) >= before) & (b.steps(needed) < before + lengths)
    padded = spans.shift(x, len(x.shape), real, before - first, needed).replace(shape=(None, None, *x.shape[2:]))
    y = activate(_slide(layer, padded, slide._replace(padding="valid"), inside.expand(2)))
    kept = b.steps(width) < spans.window_count(slide, lengths)
    if _keeps_length(slide):
        return spans.shift(y, len(shape), kept, first, width).replace(mask=real, mask_kind=_kind_after(x))
    return kept.expand(*range(2, len(shape))).where(y, 0).replace(mask=kept.replace(shape=shape[:2]), mask_kind="moved")


def _kind_after(x: Value) -> str:
    return "moved" if x.mask_kind == "moved" else "window"


def _steps_mask(x: Value) -> Value:
    assert x.mask is not None
    if len(x.mask.shape) > 2:
        raise Unsupported("a mask of more than two axes reaches it")
    return x.mask


def _slide(layer: Any, x: Value, slide: Sliding, inside: Value | None = None) -> Value:
    """The layer's work before its activation. `inside` marks the input's steps that are not padding."""
    if isinstance(layer, Pooling):
        return _pool(layer, x, slide, inside)
    kernel = np.asarray(layer.depthwise_kernel if isinstance(layer, SeparableConv) else layer.kernel)
    if layer.flip_kernel:
        kernel = np.flip(kernel, 0 if isinstance(layer, RowwiseConv1D) else tuple(range(-2 - layer.rank, -2)))
    if isinstance(layer, ConvTranspose):
        y = _transposed(x, slide, kernel)
    elif isinstance(layer, LocallyConnected):
        y = _unshared(x, slide, kernel)
    elif isinstance(layer, RowwiseConv1D):
        width, maps, filters, rows = kernel.shape
        by_row = (x if len(x.shape) == 3 else x.transpose([0, 1, 3, 2]).reshape(0, 0, rows * maps)).replace(
            shape=x.shape[:3]
        )
        y = _convolve(by_row, slide, kernel.transpose(0, 1, 3, 2).reshape(width, maps, -1), rows)
        y = y.reshape(0, 0, rows, filters).transpose([0, 1, 3, 2])
    elif isinstance(layer, (DepthwiseConv, SeparableConv)):
        y = _convolve(x, slide, kernel.reshape(*kernel.shape[:-2], 1, -1), kernel.shape[-2])
    else:
        y = _convolve(x, slide, kernel, layer.groups)
    if isinstance(layer, SeparableConv):
        y = y.op("MatMul", np.asarray(layer.pointwise_kernel).reshape(-1, layer.filters))
    return y if layer.bias is None else y + np.asarray(layer.bias)


def _channels_first_op(op: str, x: Value, rank: int, *inputs: Any, **attributes: Any) -> Value:
    """ONNX Runtime removes the transposes that meet between two such ops."""
    y = x.transpose([0, rank + 1, *range(1, rank + 1)]).op(op, *inputs, **attributes)
    return y.transpose([0, *range(2, rank + 2), 1])


def _fixed_pads(x: Value, slide: Sliding) -> list[int] | None:
    """ONNX's `pads`, or None if they depend on a size that is not known yet."""
    pairs: list[Any] = []
    for index, size in enumerate(x.shape[1 : len(slide.window) + 1]):
        if size is None and slide.kind == "partial_pool":
            raise Unsupported("ignore_border=False needs an input of known size")
        axes = [slide.axis(index, size)] if size else spans.one_period(slide, index)
        if len(found := {(axis.before, axis.after) for axis in axes}) > 1:
            return None
        pairs += found
    return [before for before, _ in pairs] + [after for _, after in pairs]


def _padded(x: Value, slide: Sliding) -> Value:
    befores, afters = zip(*(spans.padding_for(slide, i, x.size(i + 1)) for i in range(len(slide.window))), strict=True)
    return x.op("Pad", x.builder.vector(0, *befores, 0, 0, *afters, 0))


def _convolve(x: Value, slide: Sliding, kernel: np.ndarray, groups: int) -> Value:
    rank, pads = len(slide.window), _fixed_pads(x, slide)
    settings = {"strides": slide.strides, "dilations": slide.dilation, "pads": pads or [0] * 2 * rank, "group": groups}
    kernel = kernel.transpose(rank + 1, rank, *range(rank))
    return _channels_first_op("Conv", x if pads else _padded(x, slide), rank, kernel, **settings)


def _transposed(x: Value, slide: Sliding, kernel: np.ndarray) -> Value:
    rank, sizes = (
        len(slide.window),
        [2 * window * rate for window, rate in zip(slide.window, slide.dilation, strict=True)],
    )
    axes = slide.axes(sizes)
    ends = [(size - 1) * a.stride + a.span - a.before - a.size for size, a in zip(sizes, axes, strict=True)]
    pads, extra = [a.before for a in axes] + [max(end, 0) for end in ends], [max(-end, 0) for end in ends]
    settings = {"strides": slide.strides, "dilations": slide.dilation, "pads": pads, "output_padding": extra}
    return _channels_first_op("ConvTranspose", x, rank, kernel.transpose(rank + 1, rank, *range(rank)), **settings)


def _unshared(x: Value, slide: Sliding, kernel: np.ndarray) -> Value:
    if None in x.shape[1:]:
        raise Unsupported("a mask reaches it")
    rank, axes = len(slide.window), slide.axes(x.shape[1:-1])
    x = x.op("Pad", ints([0, *(axis.before for axis in axes), 0, 0, *(axis.after for axis in axes), 0]))
    for index, axis in reversed(list(enumerate(axes, 1))):
        x = x.op("Gather", ints(axis.positions() + axis.before), axis=index)
    x = x.transpose([0, *range(1, 2 * rank, 2), *range(2, 2 * rank + 1, 2), 2 * rank + 1])
    places, features = kernel.shape[:rank], math.prod(kernel.shape[rank:-1])
    y = x.reshape(0, *places, 1, features).op("MatMul", kernel.reshape(*places, features, -1))
    return y.reshape(0, *places, kernel.shape[-1])


def _pool(layer: Any, x: Value, slide: Sliding, inside: Value | None) -> Value:
    rank, pads = layer.rank, _fixed_pads(x, slide)
    if pads is None:
        inside = _padded(x.op("Shape", dtype="int64").op("ConstantOfShape", dtype="float32") + 1.0, slide) > 0.0
        x, pads = _padded(x, slide), [0] * 2 * rank
    settings = {"kernel_shape": slide.window, "strides": slide.strides, "pads": pads}
    if layer._divisor is None:
        return _channels_first_op("MaxPool", x if inside is None else inside.where(x, -np.inf), rank, **settings)

    def average(values: Value) -> Value:
        counts_padding = int(layer._divisor != "inside")
        return _channels_first_op("AveragePool", values, rank, count_include_pad=counts_padding, **settings)

    if layer._divisor == "inside" and inside is not None:
        return average(x) / average(inside.cast(x.dtype)).op("Max", 1 / math.prod(slide.window))
    return average(x) * float(math.prod(slide.window)) if layer._divisor == "one" else average(x)


def global_pooling(layer: Any, x: Value) -> Value:
    first_axis = 2 if layer.data_format == "channels_first" else 1
    axes, keepdims = ints(range(first_axis, first_axis + layer.rank)), int(layer.keepdims)
    if not layer._follows(x.mask):
        return x.op("ReduceMax" if layer._takes_maximum else "ReduceMean", axes, keepdims=keepdims)
    real = _steps_mask(x).expand(3 - first_axis)
    count = real.cast(x.dtype).op("ReduceSum", axes, keepdims=keepdims)
    if layer._takes_maximum:
        return (count > 0.0).where(real.where(x, -np.inf).op("ReduceMax", axes, keepdims=keepdims), 0)
    return real.where(x, 0).op("ReduceSum", axes, keepdims=keepdims) / count.op("Max", 1.0)


def k_max(layer: Any, x: Value) -> Value:
    b, rank = x.builder, len(x.shape)
    axis = layer._step_axis % rank
    others = [each for each in range(1, rank) if each != axis]
    width, counts = (
        _dynamic_k(layer, x) if isinstance(layer, DynamicKMaxPooling1D) else (b.value(layer.k, "int64"), None)
    )
    real = _steps_mask(x) if layer._follows(x.mask) else (b.steps(x.size(axis)) >= 0).expand(0)
    available = real.cast("int64").op("ReduceSum", ints([1]))
    wanted = available if counts is None else available.op("Min", counts)
    # TopK needs at least k steps, and takes the earliest at a tie.
    extra = b.vector(*[0] * (rank + axis), width, *[0] * (rank - axis - 1))
    keys = real.expand(*others).where(x, -np.inf).op("Pad", extra, -np.inf)
    _, chosen = b.add_many("TopK", [keys, width.expand(0)], [None, "int64"], axis=axis)
    is_kept = (b.steps(width) < wanted).expand(*others)
    _, order = b.add_many("TopK", [is_kept.where(chosen, LAST), width.expand(0)], [None, "int64"], axis=axis, largest=0)
    y = is_kept.where(keys.op("GatherElements", chosen.op("GatherElements", order, axis=axis), axis=axis), 0)
    if counts is None:
        return y
    return y.replace(mask=(b.steps(width) < counts).replace(shape=(None, None)), mask_kind="moved")


def _dynamic_k(layer: Any, x: Value) -> tuple[Value, Value | None]:
    def k_for(lengths: Value) -> Value:
        return (lengths.cast("float64") * layer.factor * (1 - 2e-7)).op("Ceil").cast("int64").op("Max", layer.k_min)

    if layer.data_format == "channels_first":
        return k_for(x.size(-1)), None
    origin = x.origin or x
    is_uneven = layer.respect_mask and origin.mask is not None
    return k_for(origin.size(1)), k_for(spans.first_and_length(_steps_mask(origin))[1]) if is_uneven else None
