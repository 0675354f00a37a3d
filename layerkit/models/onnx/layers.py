"""The layers whose `call` cannot run on symbolic tensors, as ONNX nodes. Any other layer is traced."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import layers, ops
from layerkit._common import nest
from layerkit.layers.attention import Attending
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.spatial import Spatial, Windowed
from layerkit.layers.borders import Respacing
from layerkit.layers.merge import Merge, MergeOfReal
from layerkit.layers.pooling import AdaptivePooling, GlobalPooling
from layerkit.layers.preprocessing.images.base import ImageLayer
from layerkit.layers.reshaping import Rearranging
from layerkit.models.onnx import recurrent, windows
from layerkit.models.onnx.builder import Unsupported, Value, ints
from layerkit.models.onnx.exporter import Exporter
from layerkit.ops.nn.convolution import channels_last, restore_format
from layerkit.ops.nn.normalization import layer_normalization, normalize

# By class. Each takes the exporter, the layer, the symbolic result, and then the call's arguments.
CONVERTERS: dict[type, Callable[..., Any]] = {}


def _converts(*classes: type) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(function: Callable[..., Any]) -> Callable[..., Any]:
        CONVERTERS.update(dict.fromkeys(classes, function))
        return function

    return register


def needs_absent_mask_rule(layer: Any, mask: Any) -> bool:
    """Whether the layer would follow this mask in a way that its converter does not."""
    if not (isinstance(layer, MaskAware) and layer._follows(mask)):
        return False
    if isinstance(layer, Spatial) and not isinstance(layer, (Respacing, AdaptivePooling)):
        return layer.rank > 1 or layer.data_format == "channels_first"
    return not isinstance(layer, (Merge, layers.RNN))


def _unrounded(layer: Any, x: Value) -> Value:
    if layer.inputs_quantizer is not None:
        raise Unsupported("it rounds its input. Quantize it with activation_quantizer=None")
    return x


@_converts(layers.Dense)
def _dense(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    y = _unrounded(layer, x).op("MatMul", np.asarray(layer._matrix()))
    y = y if layer.bias is None else y + np.asarray(layer.bias)
    return exporter.trace(layer.activation, y.replace(shape=result.shape))


@_converts(layers.EinsumDense)
def _einsum_dense(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    y = x.builder.einsum(layer.equation, _unrounded(layer, x), np.asarray(layer.kernel))
    y = y if layer.bias is None else y + np.asarray(layer.bias)
    return exporter.trace(layer.activation, y.replace(shape=result.shape))


def _fresh_sequences(y: Value, mask: Value | None, rank: int) -> Value:
    y = y.replace(mask=mask and mask.replace(shape=(None,) * (rank - 1)))
    return y.replace(origin=y)


@_converts(layers.Embedding)
def _embedding(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    ids = x.cast("int64")
    y = x.builder.value(layer.embeddings).op("Gather", ids)
    return _fresh_sequences(y, ids > 0 if layer.mask_zero else None, len(result.shape))


@_converts(layers.Masking)
def _masking(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    mask = exporter.trace(layer.compute_mask, x.replace(mask=None))
    return _fresh_sequences(mask.expand(-1).where(x, 0), mask, len(x.shape))


@_converts(layers.BatchNormalization)
def _batch_normalization(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    gamma, beta = (np.asarray(each, np.float64) for each in layer._affine())
    scale = gamma / np.sqrt(np.asarray(layer.moving_variance, np.float64) + layer.epsilon)
    shape = (-1, *[1] * (len(x.shape) - 1 - layer.axis % len(x.shape)))
    scale, offset = (
        each.reshape(shape).astype(x.dtype) for each in (scale, beta - np.asarray(layer.moving_mean) * scale)
    )
    return x * scale + offset


@_converts(layers.GroupNormalization)
def _group_normalization(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    x = exporter.trace(ops.moveaxis, x, layer.axis, -1)
    rank, groups = len(x.shape), x.shape[-1] if layer.groups == -1 else layer.groups
    shape = (*x.shape[:-1], groups, x.shape[-1] // groups)
    grouped = x.reshape(*[0] * (rank - 1), *shape[-2:]).replace(shape=shape)
    y = exporter.trace(layer_normalization, grouped, axis=[*range(1, rank - 1), -1], epsilon=layer.epsilon)
    y = y.reshape(*[0] * (rank - 1), x.shape[-1])
    y = y if layer.gamma is None else y * np.asarray(layer.gamma)
    y = y if layer.beta is None else y + np.asarray(layer.beta)
    return exporter.trace(ops.moveaxis, y.replace(shape=x.shape), -1, layer.axis)


@_converts(Windowed)
def _windowed(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    return windows.windowed(layer, x, result.shape, exporter.trace)


@_converts(GlobalPooling)
def _global_pooling(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    return windows.global_pooling(layer, x)


@_converts(layers.KMaxPooling1D, layers.DynamicKMaxPooling1D)
def _k_max(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    return windows.k_max(layer, x)


@_converts(layers.RNN, layers.Bidirectional)
def _recurrent(exporter: Exporter, layer: Any, result: Any, x: Value, initial_state: Any = None) -> Any:
    convert = recurrent.rnn if isinstance(layer, layers.RNN) else recurrent.bidirectional
    return nest.pack_like(result, convert(layer, x, initial_state, exporter.trace))


@_converts(layers.Flatten)
def _flatten(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    x = exporter.trace(channels_last, x, layer.data_format) if len(x.shape) > 2 else x
    return x.op("Flatten", axis=1)


@_converts(layers.Reshape)
def _reshape(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    return x.reshape(0, *(size or -1 for size in result.shape[1:]))


@_converts(Respacing)
def _respacing(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    return exporter.trace(layer.call, x)


@_converts(ImageLayer)
def _at_inference(exporter: Exporter, layer: Any, result: Any, x: Value) -> Value:
    def apply(x: Any) -> Any:
        return restore_format(layer._apply(channels_last(x, layer.data_format), None, False), layer.data_format)

    return exporter.trace(apply, x.cast(result.dtype))


@_converts(Merge)
def _merge(exporter: Exporter, layer: Any, result: Any, inputs: list[Value]) -> Value:
    rank, masks = max(len(x.shape) for x in inputs), [x.mask for x in inputs if x.mask is not None]
    kinds = {x.mask_kind for x in inputs if x.mask is not None}
    joins_features = isinstance(layer, layers.Concatenate) and layer.axis % rank == rank - 1 > 1
    is_elementwise = not isinstance(layer, (layers.Concatenate, MergeOfReal))
    if masks and ("moved" in kinds or not (is_elementwise or joins_features)):
        raise Unsupported("it merges masked sequences in a way that depends on their masks")

    def raised(x: Value) -> Value:
        extra = rank - len(x.shape)
        return (
            x.cast(result.dtype)
            .expand(*range(1, extra + 1))
            .replace(shape=(x.shape[0], *[1] * extra, *x.shape[1:]), mask=None)
        )

    y = exporter.trace(layer._merge, list(map(raised, inputs)))
    if not masks or (len(masks) < len(inputs) and "window" not in kinds and not layer.respect_mask):
        return y
    mask = functools.reduce(lambda a, b: a.op("Or", b).replace(shape=a.shape), masks)
    return y.replace(mask=mask, mask_kind="window" if "window" in kinds else "plain")


@_converts(layers.Dot)
def _dot(exporter: Exporter, layer: Any, result: Any, inputs: list[Value]) -> Value:
    def rows(x: Value, axis: int) -> Value:
        if x.mask_kind == "moved":
            raise Unsupported("it merges masked sequences in a way that depends on their masks")
        if x.mask is not None and layer.respect_mask:
            if axis % len(x.shape) != 1 or len(x.mask.shape) != 2:
                raise Unsupported("its result has masked steps")
            x = x.mask.expand(*range(2, len(x.shape))).where(x, 0).replace(shape=x.shape)
        x = exporter.trace(ops.moveaxis, x, axis, -1)
        return exporter.trace(normalize, x) if layer.normalize else x

    a, b = (rows(x, axis) for x, axis in zip(inputs, layer._axes, strict=True))
    left, right = "cdefgh"[: len(a.shape) - 2], "ijklmn"[: len(b.shape) - 2]
    y = a.builder.einsum(f"a{left}b,a{right}b->a{left}{right}", a, b)
    return y if left or right else y.expand(1)


@_converts(layers.TimeDistributed)
def _time_distributed(exporter: Exporter, layer: Any, result: Any, x: Any) -> Any:
    if not isinstance(x, Value) or (x.mask is not None and len(x.mask.shape) > 2) or not hasattr(result, "shape"):
        raise Unsupported("it has several inputs or outputs, or a mask within its steps")
    b, sizes = x.builder, x.op("Shape", dtype="int64")
    folded = x.op("Reshape", b.add("Concat", b.value(ints([-1])), x.op("Shape", start=2, dtype="int64"), axis=0))
    y = exporter.call(layer.layer, folded.replace(shape=(None, *x.shape[2:])))
    if y.mask is not None:
        raise Unsupported("the layer inside makes a mask")
    leading = sizes.op("Slice", ints([0]), ints([2]))
    return y.op("Reshape", leading.op("Concat", y.op("Shape", start=1, dtype="int64"), axis=0)).replace(
        mask=x.mask, mask_kind=x.mask_kind
    )


# These give their output its mask themselves, or none.
SETTING_MASKS: tuple[type, ...] = (Merge, layers.RNN, layers.Bidirectional, layers.Embedding, layers.Masking, Spatial)
SETTING_MASKS += (Rearranging, layers.EinsumDense, Attending)
TRACED_UNMASKED = (Rearranging, layers.Softmax)  # they have a mask rule, and are refused under it
