"""The smaller ops of `ops.nn`: normalisations of each sample, attention, and changes of resolution."""

import math
from typing import Any

import numpy as np

from layerkit._common import checks, settings
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.activation import softmax
from layerkit.ops.convolution import channels_last, restore_format
from layerkit.ops.core import as_tensor, floating, promote_floating
from layerkit.ops.creation import tri
from layerkit.ops.crossentropy import one_hot
from layerkit.ops.elementwise import absolute, elementwise, maximum, rsqrt, square, tanh, where
from layerkit.ops.functions import log10
from layerkit.ops.products import einsum
from layerkit.ops.reductions import any, max, mean, var
from layerkit.ops.shapes import repeat, reshape, sum, swapaxes, take, transpose

__all__ = [
    *("normalize", "layer_normalization", "rms_normalization", "multi_hot", "psnr", "dot_product_attention"),
    *("depth_to_space", "space_to_depth", "adaptive_average_pool", "adaptive_max_pool"),
]


def _epsilon(given: float | None) -> float:
    return settings.epsilon() if given is None else given


@elementwise
def normalize(x: Any, axis: Any = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    """Divides by the norm along an axis, or by `epsilon` where the norm is smaller."""
    x, order, epsilon = floating(x), checks.integer("order", order), _epsilon(epsilon)
    x = x if x.ndim else x[None]
    if order == 2:
        return x * rsqrt(maximum(sum(square(x), axis, keepdims=True), epsilon * epsilon))
    total = sum(absolute(x) ** order, axis, keepdims=True)
    is_zero = total == 0
    return x / where(is_zero, epsilon, maximum(where(is_zero, 1, total) ** (1 / order), epsilon))


@elementwise
def layer_normalization(
    x: Any,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: float | None = None,
    *,
    rms_scaling: bool = False,
) -> Tensor:
    """Gives the axes a mean of 0 and a variance of 1, then scales and shifts. `rms_scaling` only divides and scales."""
    x = floating(x)
    axes = checks.axis_indices(axis, x.ndim)

    def lined_up(weight: Any) -> Tensor:
        weight = as_tensor(weight, x.dtype)
        shape = [size if each in axes else 1 for each, size in enumerate(x.shape)]
        return weight if weight.ndim in (0, x.ndim) else reshape(weight, shape)

    y = (x if rms_scaling else x - mean(x, axes, keepdims=True)) * rsqrt(var(x, axes, True) + _epsilon(epsilon))
    y = y if gamma is None else y * lined_up(gamma)
    return y if beta is None or rms_scaling else y + lined_up(beta)


@elementwise
def rms_normalization(x: Any, scale: Any = None, axis: Any = -1, epsilon: float | None = None) -> Tensor:
    """Divides by the root mean square along some axes, then scales."""
    x = floating(x)
    y = x * rsqrt(mean(square(x), axis, keepdims=True) + _epsilon(epsilon))
    return y if scale is None else y * as_tensor(scale, x.dtype)


@operation
def multi_hot(
    inputs: Any, num_classes: int | None = None, axis: int = -1, dtype: Any = None, sparse: bool = False, **kwargs: Any
) -> Tensor:
    """A 1 for each class that occurs in a vector, or in each row of a matrix."""
    x, count = as_tensor(inputs, "int32"), kwargs.pop("num_tokens", num_classes)
    checks.refuse_arguments(multi_hot, kwargs)
    return as_tensor(any(one_hot(x, count, axis, "bool", sparse), int(x.ndim > 1)), settings.standardize_dtype(dtype))


@operation
def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    """The peak signal-to-noise ratio in decibels, over all elements."""
    a, b = promote_floating(x1, x2)
    if a.shape != b.shape:
        raise ValueError(f"psnr expects two tensors of one shape, got {a.shape} and {b.shape}")
    return 20 * log10(as_tensor(max_val, a.dtype)) - 10 * log10(mean(square(a - b)))


@operation
def dot_product_attention(
    query: Any,
    key: Any,
    value: Any,
    bias: Any = None,
    mask: Any = None,
    scale: float | None = None,
    is_causal: bool = False,
    flash_attention: bool | None = None,
    attn_logits_soft_cap: float | None = None,
) -> Tensor:
    """`softmax(query . key * scale + bias) . value` on `(batch, steps, heads, dim)`, where `mask` is true.

    `bias` and `mask` broadcast to `(batch, heads, query_steps, key_steps)`. Groups of query heads may share a key head.
    """
    query, key, value = promote_floating(query, key, value)
    if (query.ndim, key.ndim, value.ndim) != (4, 4, 4) or query.shape[2] % key.shape[2]:
        raise ValueError(
            "dot_product_attention expects shapes (batch, steps, heads, dim), with the query's heads a multiple of the"
            f" key's, got {query.shape}, {key.shape} and {value.shape}"
        )
    if (group := query.shape[2] // key.shape[2]) > 1:
        key, value = repeat(key, group, 2), repeat(value, group, 2)
    logits = einsum("bthd,bshd->bhts", query, key) * (1 / math.sqrt(key.shape[3]) if scale is None else scale)
    if attn_logits_soft_cap is not None:
        logits = tanh(logits / attn_logits_soft_cap) * attn_logits_soft_cap
    if bias is not None:
        logits = logits + as_tensor(bias, logits.dtype)
    for allowed in (mask, tri(query.shape[1], key.shape[1], dtype="bool") if is_causal else None):
        if allowed is not None:  # a finite penalty, so that a row with nothing allowed is not NaN
            logits = where(allowed, logits, float(np.finfo(logits.dtype).min) / 2)
    return einsum("bhts,bshd->bthd", softmax(logits), value)


def _blocks(op: str, x: Any, block_size: int, data_format: str, divisors: tuple[int, int, int]) -> Tensor:
    x = as_tensor(x)
    if x.ndim == 4 and not np.mod((moved := channels_last(x, data_format)).shape[1:], divisors).any():
        return moved
    raise ValueError(
        f"{op} with block_size={block_size} expects a batch of images whose height, width and channels are multiples of"
        f" {divisors}, got shape {x.shape}"
    )


@operation
def depth_to_space(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    """Spreads each pixel's channels over a square block of pixels."""
    side = checks.integer("block_size", block_size)
    x = _blocks("depth_to_space", x, side, data_format, (1, 1, side * side))
    (*pixels, _), depth = x.shape, x.shape[3] // side**2
    if data_format == "channels_first":  # here the channel varies slowest, as in PyTorch's pixel shuffle
        blocks = transpose(reshape(x, (*pixels, depth, side, side)), (0, 1, 4, 2, 5, 3))
    else:
        blocks = swapaxes(reshape(x, (*pixels, side, side, depth)), 2, 3)
    return restore_format(reshape(blocks, (len(x), pixels[1] * side, pixels[2] * side, depth)), data_format)


@operation
def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    """The inverse of `depth_to_space`."""
    side = checks.integer("block_size", block_size)
    x = _blocks("space_to_depth", x, side, data_format, (side, side, 1))
    batch, height, width, depth = len(x), x.shape[1] // side, x.shape[2] // side, x.shape[3]
    order = (0, 1, 3, 5, 2, 4) if data_format == "channels_first" else (0, 1, 3, 2, 4, 5)
    blocks = transpose(reshape(x, (batch, height, side, width, side, depth)), order)
    return restore_format(reshape(blocks, (batch, height, width, depth * side**2)), data_format)


def _adaptive_pool(inputs: Any, output_size: Any, data_format: str | None, is_average: bool) -> Tensor:
    x = floating(inputs)
    if x.ndim < 3:
        raise ValueError(f"Adaptive pooling expects inputs of shape (batch, *size, channels), got {x.shape}")
    x = channels_last(x, data_format)
    # The last axis goes first, so that of equal maxima the earliest wins.
    for axis, count in reversed(list(enumerate(checks.integers("output_size", output_size, x.ndim - 2), 1))):
        edges = np.arange(count + 1)[:, None] * x.shape[axis]
        starts, stops = edges[:-1] // count, -(-edges[1:] // count)
        places = starts + np.arange((stops - starts).max())
        windows = take(x, np.minimum(places, stops - 1), axis)
        if is_average:
            weights = ((places < stops) / (stops - starts)).reshape(*places.shape, *[1] * (x.ndim - 1 - axis))
            x = sum(where(weights > 0, windows, 0) * as_tensor(weights, x.dtype), axis + 1)
        else:
            x = max(windows, axis + 1)
    return restore_format(x, data_format)


@operation
def adaptive_average_pool(inputs: Any, output_size: Any, data_format: str | None = None) -> Tensor:
    """The mean of each of `output_size` windows that cover the input evenly, overlapping where they must."""
    return _adaptive_pool(inputs, output_size, data_format, is_average=True)


@operation
def adaptive_max_pool(inputs: Any, output_size: Any, data_format: str | None = None) -> Tensor:
    """Like `adaptive_average_pool`, with the maximum."""
    return _adaptive_pool(inputs, output_size, data_format, is_average=False)
