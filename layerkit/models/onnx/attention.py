"""Attention layers as ONNX nodes."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import layers, ops
from layerkit.layers.attention import Projecting
from layerkit.models.onnx import operations, spans
from layerkit.models.onnx.builder import Unsupported, Value, ints
from layerkit.models.onnx.exporter import Exporter


def _steps_mask(x: Value, given: Value | None = None) -> Value | None:
    mask = x.mask if given is None else given.cast("bool")
    if mask is not None and (len(x.shape) != 3 or len(mask.shape) != 2):
        raise Unsupported("a mask reaches it along more than one axis")
    return mask


def _lags(query: Value, value: Value) -> Value:
    """How far each step of the value lies before each step of the query. Padding in front of them does not count."""
    b, is_masked = query.builder, [x.mask is not None for x in (query, value)]

    def places(x: Value) -> Value:
        steps = b.steps(x.size(1)).expand(0)
        if x.mask is None:
            return steps
        first, length = spans.first_and_length(x.mask)
        counted = (steps - first).op("Max", -1).op("Min", length - 1)
        # With one mask, inputs of one length are taken to be the same steps.
        return counted if all(is_masked) else query.size(1).op("Equal", value.size(1)).where(steps, counted)

    return places(query).expand(2) - places(value).expand(1)


def _all_of(masks: list[Value | None]) -> Value | None:
    given = [mask for mask in masks if mask is not None]
    return functools.reduce(Value.__and__, given) if given else None


def _shares(scores: Value, allowed: Value | None, axis: Any, or_even: bool = False) -> Value:
    limited = scores if allowed is None else allowed.where(scores, -1e9).replace(shape=scores.shape)
    shares = operations.CONVERTERS["softmax"](scores.builder, scores, limited, axis)
    return shares if allowed is None or or_even else allowed.where(shares, 0)


def _projecting(
    exporter: Exporter,
    layer: Any,
    result: Any,
    query: Value,
    value: Value,
    key: Value | None = None,
    query_mask: Value | None = None,
    value_mask: Value | None = None,
    key_mask: Value | None = None,
    attention_mask: Any = None,
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
) -> Any:
    b, key = query.builder, value if key is None else key
    (q, k, s), count = layer._letters(len(query.shape)), len(layer._axes)
    asking, *offered = map(_steps_mask, (query, value, key), (query_mask, value_mask, key_mask))
    real = _all_of([mask and mask.expand(1, 2) for mask in offered])
    limits = [] if attention_mask is None else [b.value(attention_mask, "bool")]
    if use_causal_mask or layer.sliding_window:
        lags = _lags(query, value)
        limits += [(lags >= 0).replace(shape=(None,) * 3)] if use_causal_mask else []
        limits += [(lags.op("Abs") < layer.sliding_window).replace(shape=(None,) * 3)] if layer.sliding_window else []
    for index, limit in enumerate(limits):
        front = max(len(limit.shape) - 2 * count, 0)
        limits[index] = limit.expand(*range(front, front + len(s) - len(limit.shape)))

    def project(name: str, x: Value) -> Value:
        return exporter.call(getattr(layer, f"_{name}_dense"), x.replace(mask=None))

    queries, keys, values = project("query", query), project("key", key), project("value", value)
    if (repeats := queries.shape[-2] // keys.shape[-2]) > 1:
        keys, values = (exporter.call(ops.repeat, x, repeats, -2) for x in (keys, values))
    scores = b.einsum(f"{q},{k}->{s}", queries / math.sqrt(queries.shape[-1]), keys).replace(shape=(None,) * len(s))
    or_even = len(query.shape) == 3 and not (layer.dropout or return_attention_scores)
    shares = _shares(scores, _all_of([asking and asking.expand(1, 3), real, *limits]), tuple(range(-count, 0)), or_even)
    if or_even and real is not None:
        shares = real.cast("int32").op("ReduceMax", ints([-1])).cast("bool").where(shares, 0)
    y = b.einsum(f"{s},{k}->{q}", shares, values)
    y = y * project("gate", query) if layer.use_gate else y
    y = project("output", y.replace(shape=(*queries.shape[:-1], values.shape[-1]))).replace(
        mask=asking, mask_kind=query.mask_kind
    )
    return (y, shares) if return_attention_scores else y


def _plain(
    exporter: Exporter,
    layer: Any,
    result: Any,
    inputs: list[Value],
    return_attention_scores: bool = False,
    use_causal_mask: bool = False,
) -> Any:
    asking, *offered = map(_steps_mask, inputs)
    query, value, key = (inputs[index].replace(mask=None) for index in (0, 1, -1))
    causal = _lags(*inputs[:2]) >= 0 if use_causal_mask else None
    scale = 1.0 if layer.scale is None else np.asarray(layer.scale)
    if isinstance(layer, layers.AdditiveAttention):
        scores = ((query.expand(-2) + key.expand(-3)).op("Tanh") * scale).op("ReduceSum", ints([-1]), keepdims=0)
    elif layer.score_mode == "dot":
        scores = query.builder.einsum("...ac,...bc->...ab", query, key) * scale
    else:
        scores = ((query.expand(-2) + key.expand(-3)) * scale).op("Tanh").op("ReduceSum", ints([-1]), keepdims=0)
        scores = scores * np.asarray(layer.concat_score_weight)
    scores = scores.replace(shape=(*query.shape[:-1], key.shape[-2]))
    shares = _shares(scores, _all_of([*(mask and mask.expand(1) for mask in offered), causal]), -1)
    y = shares.op("MatMul", value)
    y = y if asking is None else asking.expand(2).where(y, 0).replace(mask=asking, mask_kind=inputs[0].mask_kind)
    return (y, shares) if return_attention_scores else y


CONVERTERS: dict[type, Callable[..., Any]] = {Projecting: _projecting, layers.Attention: _plain}
