"""Trading resolution for channels, cutting images into columns, and comparing images."""

import math
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.ops.arrays.elementary import log10
from layerkit.ops.basic.core import as_tensor, promote_floating
from layerkit.ops.basic.elementwise import square
from layerkit.ops.basic.integers import check_total
from layerkit.ops.basic.reductions import mean
from layerkit.ops.basic.shapes import moveaxis, reshape, swapaxes, transpose
from layerkit.ops.nn.convolution import channels_last, patches, restore_format, sum_patches

__all__ = ["psnr", "depth_to_space", "space_to_depth", "unfold", "fold"]


@operation
def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    """The peak signal-to-noise ratio in decibels, over all elements.

    Args:
        x1: A signal, such as a batch of images.
        x2: Another of the same shape.
        max_val: The largest possible value, such as 1 or 255.

    Examples:
        >>> round(ops.psnr([0, 50], [1, 51], 100).item())
        40
    """
    a, b = promote_floating(x1, x2)
    if a.shape != b.shape:
        raise ValueError(f"psnr expects two tensors of one shape, got {a.shape} and {b.shape}")
    return 20 * log10(as_tensor(max_val, a.dtype)) - 10 * log10(mean(square(a - b)))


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
    """Spreads each pixel's channels over a square block of pixels.

    Args:
        x: A batch of images, whose channels are a multiple of `block_size ** 2`.
        block_size: The side of a block.
        data_format: "channels_last" orders the channels as TensorFlow does, and "channels_first" as PyTorch does.

    Examples:
        >>> ops.depth_to_space([[[[1, 2, 3, 4]]]], 2)[0, ..., 0].tolist()
        [[1, 2], [3, 4]]
    """
    side = checks.integer("block_size", block_size)
    x = _blocks("depth_to_space", x, side, data_format, (1, 1, side * side))
    (*pixels, _), depth = x.shape, x.shape[3] // side**2
    if data_format == "channels_first":  # here the channel varies slowest, as in PyTorch's pixel shuffle
        blocks = transpose(reshape(x, (*pixels, depth, side, side)), (0, 1, 4, 2, 5, 3))
    else:
        blocks = swapaxes(reshape(x, (*pixels, side, side, depth)), 2, 3)
    return restore_format(reshape(blocks, (len(x), pixels[1] * side, pixels[2] * side, depth)), data_format)


@operation
@shares_arguments(depth_to_space)
def space_to_depth(x: Any, block_size: int, data_format: str = "channels_last") -> Tensor:
    """The inverse of `depth_to_space`.

    Args:
        x: A batch of images, whose height and width are multiples of `block_size`.

    Examples:
        >>> ops.space_to_depth([[[[1], [2]], [[3], [4]]]], 2).tolist()
        [[[[1, 2, 3, 4]]]]
    """
    side = checks.integer("block_size", block_size)
    x = _blocks("space_to_depth", x, side, data_format, (side, side, 1))
    batch, height, width, depth = len(x), x.shape[1] // side, x.shape[2] // side, x.shape[3]
    order = (0, 1, 3, 5, 2, 4) if data_format == "channels_first" else (0, 1, 3, 2, 4, 5)
    blocks = transpose(reshape(x, (batch, height, side, width, side, depth)), order)
    return restore_format(reshape(blocks, (batch, height, width, depth * side**2)), data_format)


def _windows(
    size: Any, channels: int, kernel_size: Any, dilation: Any, padding: Any, stride: Any
) -> geometry.WindowSpec:
    window, margins = checks.integers("kernel_size", kernel_size, 2), checks.integers("padding", padding, 2, 0)
    slide = geometry.sliding(window, stride, dilation, [(each, each) for each in margins])
    return geometry.WindowSpec(slide.axes(tuple(size)), channels)


@operation
def unfold(x: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Each window of an image as a column: `(batch, channels * window's height * window's width, windows)`.

    Args:
        x: `(batch, channels, height, width)`, whatever the default data format is.
        kernel_size: The window's `(height, width)`, or one number for both.
        dilation: The step between the pixels of a window, given likewise.
        padding: The zeros to add on each side, given likewise.
        stride: The step from a window to the next, given likewise.

    Examples:
        >>> ops.unfold(np.arange(4).reshape(1, 1, 1, 4), (1, 2)).tolist()
        [[[0, 1, 2], [1, 2, 3]]]
    """
    x = as_tensor(x)
    if x.ndim != 4:
        raise ValueError(f"unfold expects shape (batch, channels, height, width), got {x.shape}")
    spec = _windows(x.shape[2:], x.shape[1], kernel_size, dilation, padding, stride)
    columns = transpose(patches(spec, moveaxis(x, 1, -1)), (0, 5, 3, 4, 1, 2))
    return reshape(columns, (len(x), math.prod(columns.shape[1:4]), math.prod(spec.output_size)))


@operation
@shares_arguments(unfold)
def fold(x: Any, output_size: Any, kernel_size: Any, dilation: Any = 1, padding: Any = 0, stride: Any = 1) -> Tensor:
    """Puts the columns of `unfold` back in their places, adding them where they overlap.

    Args:
        x: What `unfold` gave.
        output_size: The `(height, width)` of the image.

    Examples:
        >>> ops.fold([[[0, 1, 2], [1, 2, 3]]], (1, 4), (1, 2)).tolist()
        [[[[0, 2, 4, 3]]]]
    """
    x, size = as_tensor(x), checks.integers("output_size", output_size, 2)
    spec = _windows(size, 1, kernel_size, dilation, padding, stride)
    area, count = math.prod(spec.window), math.prod(spec.output_size)
    if x.ndim != 3 or x.shape[1] % area or x.shape[2] != count:
        raise ValueError(f"fold expects shape (batch, channels * {area}, {count}) for a size of {size}, got {x.shape}")
    spec = geometry.WindowSpec(spec.axes, x.shape[1] // area)
    windows = transpose(reshape(x, (len(x), spec.in_channels, *spec.window, *spec.output_size)), (0, 4, 5, 2, 3, 1))
    check_total("fold", lambda wide: sum_patches(spec, Tensor(wide)).data, windows)
    return moveaxis(sum_patches(spec, windows), -1, 1)
