"""Average pooling and its gradient."""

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
    if spec.divisor == "one":
        return "has no sum pooling"
    if not spec.ignore_border:
        return "has no partial windows (ignore_border=False)"
    return float32_only(spec, dtype) if len(spec.axes) <= 3 else "pools along at most three axes"


@functools.lru_cache(CACHE_SIZE)
def _pooling(spec: PoolSpec) -> Resource:
    axes, descriptor = split_padding(spec).axes, Resource("PoolingDescriptor")
    geometry = [integers(getattr(axis, field) for axis in axes) for field in ("window", "before", "stride")]
    call(
        "cudnnSetPoolingNdDescriptor",
        descriptor,
        _average_mode(spec),
        binding.CUDNN_PROPAGATE_NAN,
        len(axes),
        *geometry,
    )
    return descriptor


def _average_mode(spec: PoolSpec) -> int:
    if spec.divisor == "inside" and split_padding(spec).is_even:
        return binding.CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING
    return binding.CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING


def _recount(spec: PoolSpec, averages: Array) -> Array:
    """cuDNN cannot leave out padding that we have added. It then counts whole windows, which this puts right."""
    if spec.divisor == "window" or split_padding(spec).is_even:
        return averages
    return divide(spec, averages * math.prod(spec.window))


@register_kernel("average_pool", "cudnn", _supports)
def average_pool(spec: PoolSpec, x: Array) -> Array:
    x, y = packed(pad(split_padding(spec).extra, x)), cupy.empty((len(x), *spec.output_shape), x.dtype)
    if y.size:
        call("cudnnPoolingForward", handle(), _pooling(spec), ONE, *described(x), ZERO, *described(y))
    return _recount(spec, y)


@register_kernel("average_pool_gradient", "cudnn", _supports)
def average_pool_gradient(spec: PoolSpec, dy: Array) -> Array:
    # cuDNN asks for the forward pass's input and output, though an average's gradient depends on neither.
    x = cupy.zeros((len(dy), *split_padding(spec).extra.output_size, spec.in_channels), dy.dtype)
    dy, dx = packed(_recount(spec, dy)), cupy.empty_like(x)
    if dx.size:
        inputs = *described(dy), *described(dy), *described(x)
        call("cudnnPoolingBackward", handle(), _pooling(spec), ONE, *inputs, ZERO, *described(dx))
    return interior(split_padding(spec).extra, dx)
