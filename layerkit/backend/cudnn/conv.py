"""Convolution and its two gradients. Transposed and depthwise convolutions are made of these."""

import cupy

from layerkit.backend.cudnn import algorithms
from layerkit.backend.cudnn.descriptors import float32_only, packed, split_padding
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import ConvSpec
from layerkit.backend.matmul.windows import interior, pad


def _supports(spec: ConvSpec, dtype: str) -> bool | str:
    if not spec.axes:
        return "leaves plain matrix products to cuBLAS"
    return float32_only(spec, dtype) if len(spec.axes) <= 3 else "convolves along at most three axes"


def _filters(spec: ConvSpec, kernel: Array) -> Array:
    """The kernel as cuDNN lays it out: `(out_channels, *window, in_channels / groups)`."""
    return packed(cupy.moveaxis(kernel, -1, 0), spec.factor_type)


def _padded(spec: ConvSpec, x: Array) -> Array:
    return packed(pad(split_padding(spec).extra, x), spec.factor_type)


@register_kernel("conv", "cudnn", _supports)
def conv(spec: ConvSpec, x: Array, kernel: Array) -> Array:
    y = cupy.empty((len(x), *spec.output_shape), spec.factor_type)
    if len(x):
        algorithms.run("Forward", spec, len(x), _padded(spec, x), _filters(spec, kernel), y)
    return y.astype(x.dtype, copy=False)


@register_kernel("conv_input_gradient", "cudnn", _supports)
def conv_input_gradient(spec: ConvSpec, dy: Array, kernel: Array) -> Array:
    extra = split_padding(spec).extra
    dx = cupy.empty((len(dy), *extra.output_size, spec.in_channels), spec.factor_type)
    if len(dy):
        algorithms.run("BackwardData", spec, len(dy), _filters(spec, kernel), packed(dy, spec.factor_type), dx)
    return interior(extra, dx).astype(dy.dtype, copy=False)


@register_kernel("conv_kernel_gradient", "cudnn", _supports)
def conv_kernel_gradient(spec: ConvSpec, x: Array, dy: Array) -> Array:
    if not len(x):
        return cupy.zeros(spec.kernel_shape, x.dtype)
    filters = cupy.empty((spec.out_channels, *spec.kernel_shape[:-1]), spec.factor_type)
    algorithms.run("BackwardFilter", spec, len(x), _padded(spec, x), packed(dy, spec.factor_type), filters)
    return packed(cupy.moveaxis(filters, 0, -1))
