"""Max and average pooling, and their gradients."""

import functools
import math

import cupy

from layerkit.backend.cudnn import binding
from layerkit.backend.cudnn.binding import call
from layerkit.backend.cudnn.descriptors import (
    CACHE_SIZE,
    ONE,
    ZERO,
    Resource,
    described,
    float32_only,
    handle,
    integers,
    packed,
    split_padding,
)
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import PoolSpec
from layerkit.backend.matmul.pool import divide
from layerkit.backend.matmul.windows import interior, pad


def _supports(spec: PoolSpec, dtype: str) -> bool | str:
    if not spec.ignore_border:
        return "has no partial windows (ignore_border=False)"
    return float32_only(spec, dtype) if len(spec.axes) <= 3 else "pools along at most three axes"


def _supports_max(spec: PoolSpec, dtype: str) -> bool | str:
    # Padding that we add is data to cuDNN, and at the front it would win a tie with minus infinity.
    if any(axis.before for axis in split_padding(spec).extra.axes):
        return "cannot pad more before an axis than after it"
    return _supports(spec, dtype)


def _supports_average(spec: PoolSpec, dtype: str) -> bool | str:
    return "has no sum pooling" if spec.divisor == "one" else _supports(spec, dtype)


@functools.lru_cache(CACHE_SIZE)
def _pooling(spec: PoolSpec, mode: int) -> Resource:
    axes, descriptor = split_padding(spec).axes, Resource("PoolingDescriptor")
    geometry = [integers(getattr(axis, field) for axis in axes) for field in ("window", "before", "stride")]
    call("cudnnSetPoolingNdDescriptor", descriptor, mode, binding.CUDNN_PROPAGATE_NAN, len(axes), *geometry)
    return descriptor


def _forward(spec: PoolSpec, mode: int, x: Array, fill: float) -> Array:
    x, y = packed(pad(split_padding(spec).extra, x, fill)), cupy.empty((len(x), *spec.output_shape), x.dtype)
    if y.size:
        call("cudnnPoolingForward", handle(), _pooling(spec, mode), ONE, *described(x), ZERO, *described(y))
    return y


def _backward(spec: PoolSpec, mode: int, dy: Array, padded_x: Array, y: Array) -> Array:
    dy, x, y, dx = packed(dy), packed(padded_x), packed(y), cupy.empty(padded_x.shape, dy.dtype)
    if dx.size:
        inputs = *described(y), *described(dy), *described(x)
        call("cudnnPoolingBackward", handle(), _pooling(spec, mode), ONE, *inputs, ZERO, *described(dx))
    return interior(split_padding(spec).extra, dx)


@register_kernel("max_pool", "cudnn", _supports_max)
def max_pool(spec: PoolSpec, x: Array) -> Array:
    return _forward(spec, binding.CUDNN_POOLING_MAX_DETERMINISTIC, x, -math.inf)


@register_kernel("max_pool_gradient", "cudnn", _supports_max)
def max_pool_gradient(spec: PoolSpec, dy: Array, x: Array, y: Array) -> Array:
    return _backward(spec, binding.CUDNN_POOLING_MAX_DETERMINISTIC, dy, pad(split_padding(spec).extra, x, -math.inf), y)


def _average_mode(spec: PoolSpec) -> int:
    if spec.divisor == "inside" and split_padding(spec).is_even:
        return binding.CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
    return binding.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING


def _recount(spec: PoolSpec, averages: Array) -> Array:
    """cuDNN cannot leave out padding that we have added. It then counts whole windows, which this puts right."""
    if spec.divisor == "window" or split_padding(spec).is_even:
        return averages
    return divide(spec, averages * math.prod(spec.window))


@register_kernel("average_pool", "cudnn", _supports_average)
def average_pool(spec: PoolSpec, x: Array) -> Array:
    return _recount(spec, _forward(spec, _average_mode(spec), x, 0))


@register_kernel("average_pool_gradient", "cudnn", _supports_average)
def average_pool_gradient(spec: PoolSpec, dy: Array) -> Array:
    # cuDNN asks for the forward pass's input and output, though an average's gradient depends on neither.
    x = cupy.zeros((len(dy), *split_padding(spec).extra.output_size, spec.in_channels), dy.dtype)
    dy = packed(_recount(spec, dy))
    return _backward(spec, _average_mode(spec), dy, x, dy)
