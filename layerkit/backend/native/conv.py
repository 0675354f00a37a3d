"""The native kernels for Dense and convolution."""

import math
from typing import Any

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import ConvSpec
from layerkit.backend.native import depthwise, direct, few_rows, winograd
from layerkit.backend.native.machine import empty
from layerkit.backend.native.routine import ABSENT, Buffer, Routine, read, remembered
from layerkit.backend.native.support import MAX_OFFSET, float32_only
from layerkit.backend.native.views import plain

_MAX_TABLE_ROWS = 1 << 24


def _supports(spec: ConvSpec, dtype: str) -> bool | str:
    sizes = [math.prod(shape) for shape in (spec.input_shape, spec.output_shape, spec.kernel_shape)]
    if min(sizes) == 0 or max(sizes) > MAX_OFFSET:
        return "a sample or the kernel is empty, or too large for 32-bit offsets"
    borders = math.prod(
        min(2 * axis.window + axis.stride, axis.padded_size) for axis in spec.axes if axis.before + axis.after
    )
    if borders * sizes[2] // spec.out_channels > _MAX_TABLE_ROWS:
        return "the window is too large to tabulate its borders"
    return float32_only(spec, dtype)


def _method(spec: ConvSpec, batch: int, result: str) -> Any:
    if depthwise.pays(spec, result):
        return depthwise
    if few_rows.pays(spec, batch, result):
        return few_rows
    return winograd if result in spec.may_transform and winograd.pays(spec, result) else direct


def buffers(spec: ConvSpec, batch: int) -> tuple[Buffer, Buffer, Buffer]:
    """The input, the kernel and the output."""
    x, kernel, y = (math.prod(shape) for shape in (spec.input_shape, spec.kernel_shape, spec.output_shape))
    return Buffer(batch * x), Buffer(kernel), Buffer(batch * y)


@remembered
def _forward(spec: ConvSpec, batch: int, has_bias: bool, relu: bool) -> Routine:
    x, kernel, y = buffers(spec, batch)
    bias = Buffer(math.prod(spec.output_shape[len(spec.axes) :])) if has_bias else None
    return Routine(
        [x, kernel, bias, y], _method(spec, batch, "output").slide(spec, batch, x, kernel, y, False, (read(bias), relu))
    )


@remembered
def _input_gradient(spec: ConvSpec, batch: int) -> Routine:
    dx, kernel, dy = buffers(spec, batch)
    return Routine(
        [dy, kernel, dx], _method(spec, batch, "input").slide(spec, batch, dy, kernel, dx, True, (None, False))
    )


@remembered
def _kernel_gradient(spec: ConvSpec, batch: int) -> Routine:
    x, gradient, dy = buffers(spec, batch)
    return Routine([x, dy, gradient], _method(spec, batch, "kernel").kernel_gradient(spec, batch, x, dy, gradient))


@register_kernel("conv", "native", _supports, epilogue=True)
def conv(
    spec: ConvSpec, x: np.ndarray, kernel: np.ndarray, bias: np.ndarray | None = None, relu: bool = False
) -> np.ndarray:
    y = empty((len(x), *spec.output_shape))
    if len(x):
        routine = _forward(spec, len(x), bias is not None, relu)
        routine(plain(x), plain(kernel), ABSENT if bias is None else plain(bias), y)
    return y


@register_kernel("conv_input_gradient", "native", _supports)
@register_kernel("rowwise_conv_input_gradient", "native", _supports)
def conv_input_gradient(spec: ConvSpec, dy: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    dx = empty((len(dy), *spec.input_shape))
    if len(dy):
        _input_gradient(spec, len(dy))(plain(dy), plain(kernel), dx)
    return dx


@register_kernel("conv_kernel_gradient", "native", _supports)
@register_kernel("rowwise_conv_kernel_gradient", "native", _supports)
def conv_kernel_gradient(spec: ConvSpec, x: np.ndarray, dy: np.ndarray) -> np.ndarray:
    if not len(x):
        return np.zeros(spec.kernel_shape, x.dtype)
    gradient = empty(spec.kernel_shape)
    _kernel_gradient(spec, len(x))(plain(x), plain(dy), gradient)
    return gradient


register_kernel("rowwise_conv", "native", _supports)(conv)
