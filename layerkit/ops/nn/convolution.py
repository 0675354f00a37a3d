"""Convolution in its variants: plain, transposed, depthwise, unshared and row-wise."""

import math
from typing import Any

from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import RowwiseSpec, Sliding, WindowSpec
from layerkit.ops.basic.core import promote_floating
from layerkit.ops.basic.products import convolve, input_gradient, matmul
from layerkit.ops.basic.shapes import flip, moveaxis, repeat, reshape, swapaxes

__all__ = ["conv", "conv_transpose", "depthwise_conv", "separable_conv", "local_conv", "rowwise_conv"]


def patches(spec: WindowSpec, x: Tensor) -> Tensor:
    """Every window's contents: `(batch, *output_size, *window, channels)`."""
    return record(run("patches", spec, x.storage), (x, lambda g: sum_patches(spec, g)))


def sum_patches(spec: WindowSpec, windows: Tensor) -> Tensor:
    """Puts `patches` back in their places, adding them where they overlap."""
    return record(run("patches_gradient", spec, windows.storage), (windows, lambda g: patches(spec, g)))


# The variants, on channels-last tensors of one type. Layers call these.


def slide_kernel(slide: Sliding, x: Tensor, kernel: Tensor, bias: Tensor | None = None, relu: bool = False) -> Tensor:
    channels, (group_channels, filters) = x.shape[-1], kernel.shape[-2:]
    if not (channels and group_channels and filters) or channels % group_channels:
        raise ValueError(
            f"a kernel of shape {kernel.shape} expects a multiple of {group_channels} channels, got {channels}"
        )
    spec = geometry.conv_spec(slide, x.shape[1:-1], channels, filters, channels // group_channels)
    return convolve(spec, x, kernel, bias, relu)


def slide_transposed(slide: Sliding, x: Tensor, kernel: Tensor) -> Tensor:
    _check_channels(kernel, kernel.shape[-1], x)
    return input_gradient(geometry.conv_spec(slide, x.shape[1:-1], kernel.shape[-2], kernel.shape[-1], 1), x, kernel)


def slide_depthwise(
    slide: Sliding, x: Tensor, kernel: Tensor, bias: Tensor | None = None, relu: bool = False
) -> Tensor:
    *window, channels, multiplier = kernel.shape
    _check_channels(kernel, channels, x)
    if multiplier > 1 and channels > 1:
        x = repeat(x, multiplier, axis=-1)  # one filter a channel is the case that engines do well
    return slide_kernel(slide, x, reshape(kernel, (*window, 1, channels * multiplier)), bias, relu)


def slide_unshared(slide: Sliding, x: Tensor, kernel: Tensor) -> Tensor:
    spec, filters = WindowSpec(slide.axes(x.shape[1:-1]), x.shape[-1]), kernel.shape[-1]
    if kernel.shape != (expected := (*spec.output_size, *spec.window, spec.in_channels, filters)):
        raise ValueError(f"an input of shape {x.shape} needs a kernel of shape {expected}, got {kernel.shape}")
    places, depth = math.prod(spec.output_size), math.prod(spec.window) * spec.in_channels
    by_place = swapaxes(reshape(patches(spec, x), (len(x), places, depth)), 0, 1)
    y = matmul(by_place, reshape(kernel, (places, depth, filters)))
    return reshape(swapaxes(y, 0, 1), (len(x), *spec.output_size, filters))


def slide_rowwise(slide: Sliding, x: Tensor, kernel: Tensor) -> Tensor:
    if x.ndim != 4 or kernel.ndim != 4 or x.shape[2:] != (kernel.shape[1], kernel.shape[3]):
        raise ValueError(
            "expected x of shape (batch, steps, maps_in, dim) and a kernel of shape (width, maps_in, maps_out, dim),"
            f" got {x.shape} and {kernel.shape}"
        )
    _, maps_in, maps_out, rows = kernel.shape
    return convolve(RowwiseSpec(slide.axes(x.shape[1:2]), maps_in, maps_out, rows=rows), x, kernel)


def _check_channels(kernel: Tensor, expected: int, x: Tensor) -> None:
    if x.shape[-1] != expected:
        raise ValueError(f"a kernel of shape {kernel.shape} expects {expected} input channels, got {x.shape[-1]}")


def channels_last(x: Tensor, data_format: str | None) -> Tensor:
    return moveaxis(x, 1, -1) if standardize_data_format(data_format) == "channels_first" else x


def restore_format(y: Tensor, data_format: str | None) -> Tensor:
    return moveaxis(y, -1, 1) if standardize_data_format(data_format) == "channels_first" else y


def _operands(
    inputs: Any, kernel: Any, data_format: str | None, flip_kernel: bool, unshared: bool = False
) -> tuple[Tensor, Tensor, tuple[int, ...]]:
    """The input channels-last, the kernel ready for cross-correlation, and the window."""
    x, kernel = promote_floating(inputs, kernel)
    rank = x.ndim - 2
    if rank < 1 or kernel.ndim != (2 * rank if unshared else rank) + 2:
        raise ValueError(
            "expected inputs of shape (batch, *size, channels) and a kernel of shape"
            f" ({'*output_size, ' * unshared}*window, in, out), got {x.shape} and {kernel.shape}"
        )
    if flip_kernel:
        kernel = flip(kernel, range(-2 - rank, -2))
    return channels_last(x, data_format), kernel, kernel.shape[-2 - rank : -2]


@operation
def conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    flip_kernel: bool = False,
) -> Tensor:
    """Slides a kernel over any number of axes. It is a cross-correlation, as in Keras.

    Args:
        inputs: `(batch, *size, channels)`.
        kernel: `(*window, channels / groups, filters)`. The number of groups follows from this.
        strides: The step from a window to the next: an integer, or one for each axis.
        padding: "valid", "same", "causal", "full", "half", an integer, or for each axis one or a `(before, after)`.
        data_format: "channels_last" or "channels_first". None means `config.image_data_format()`.
        dilation_rate: The step between the taps of the kernel: an integer, or one for each axis.
        flip_kernel: Whether to reverse the window, which gives a true convolution.

    Examples:
        >>> x, kernel = np.array([1, 2, 4]).reshape(1, 3, 1), np.array([-1, 1]).reshape(2, 1, 1)
        >>> ops.conv(x, kernel)[0, :, 0].tolist()
        [1.0, 2.0]
    """
    x, kernel, window = _operands(inputs, kernel, data_format, flip_kernel)
    return restore_format(
        slide_kernel(geometry.sliding(window, strides, dilation_rate, padding), x, kernel), data_format
    )


@operation
@shares_arguments(conv)
def conv_transpose(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    output_padding: Any = None,
    data_format: str | None = None,
    dilation_rate: Any = 1,
    flip_kernel: bool = False,
) -> Tensor:
    """The transpose of `conv`: each input adds a copy of the kernel to the result.

    Args:
        kernel: `(*window, filters, channels)`.
        strides: The step from a copy to the next: an integer, or one for each axis.
        padding: What the `conv` that this transposes would add.
        output_padding: Extra steps at the end of each axis, fewer than the stride. None picks them as Keras does.

    Examples:
        >>> x = np.array([1, 2]).reshape(1, 2, 1)
        >>> ops.conv_transpose(x, np.ones((2, 1, 1)), strides=2)[0, :, 0].tolist()
        [1.0, 1.0, 2.0, 2.0]
    """
    x, kernel, window = _operands(inputs, kernel, data_format, flip_kernel)
    slide = geometry.transposed_sliding(window, strides, dilation_rate, padding, output_padding)
    return restore_format(slide_transposed(slide, x, kernel), data_format)


@operation
@shares_arguments(conv)
def depthwise_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    flip_kernel: bool = False,
) -> Tensor:
    """Convolves each channel on its own.

    Args:
        kernel: `(*window, channels, depth_multiplier)`.

    Examples:
        >>> x = np.array([[[1, 10], [2, 20]]])
        >>> ops.depthwise_conv(x, np.ones((2, 2, 1))).tolist()
        [[[3.0, 30.0]]]
    """
    x, kernel, window = _operands(inputs, kernel, data_format, flip_kernel)
    y = slide_depthwise(geometry.sliding(window, strides, dilation_rate, padding), x, kernel)
    return restore_format(y, data_format)


@operation
@shares_arguments(conv)
def separable_conv(
    inputs: Any,
    depthwise_kernel: Any,
    pointwise_kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    flip_kernel: bool = False,
) -> Tensor:
    """A depthwise convolution, and then one with a window of size 1 that mixes the channels.

    Args:
        depthwise_kernel: `(*window, channels, depth_multiplier)`.
        pointwise_kernel: `(1, ..., 1, channels * depth_multiplier, filters)`.

    Examples:
        >>> x = np.array([[[1, 10], [2, 20]]])
        >>> ops.separable_conv(x, np.ones((2, 2, 1)), np.ones((1, 2, 1))).tolist()
        [[[33.0]]]
    """
    y = depthwise_conv(inputs, depthwise_kernel, strides, padding, data_format, dilation_rate, flip_kernel)
    return conv(y, pointwise_kernel, data_format=data_format)


@operation
@shares_arguments(conv)
def local_conv(
    inputs: Any,
    kernel: Any,
    strides: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    dilation_rate: Any = 1,
    flip_kernel: bool = False,
) -> Tensor:
    """Like `conv`, with weights of its own at each position.

    Args:
        kernel: `(*output_size, *window, channels, filters)`.

    Examples:
        >>> kernel = np.array([[1, 1], [10, 10]]).reshape(2, 2, 1, 1)
        >>> ops.local_conv(np.ones((1, 3, 1)), kernel)[0, :, 0].tolist()
        [2.0, 20.0]
    """
    x, kernel, window = _operands(inputs, kernel, data_format, flip_kernel, unshared=True)
    y = slide_unshared(geometry.sliding(window, strides, dilation_rate, padding), x, kernel)
    return restore_format(y, data_format)


@operation
@shares_arguments(conv)
def rowwise_conv(x: Any, kernel: Any, padding: Any = "full", flip_kernel: bool = False) -> Tensor:
    """One 1-D convolution for each embedding row, summed over the input maps.

    Args:
        x: `(batch, steps, maps_in, dim)`.
        kernel: `(width, maps_in, maps_out, dim)`.

    Examples:
        >>> x = np.array([[1, 10], [2, 20]]).reshape(1, 2, 1, 2)
        >>> ops.rowwise_conv(x, np.ones((2, 1, 1, 2)))[0, :, 0].tolist()
        [[1.0, 10.0], [3.0, 30.0], [2.0, 20.0]]
    """
    x, kernel = promote_floating(x, kernel)
    slide = geometry.sliding(kernel.shape[:1], 1, 1, padding)
    return slide_rowwise(slide, x, flip(kernel, 0) if flip_kernel else kernel)
