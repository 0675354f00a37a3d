"""Trading resolution for channels, and comparing images."""

from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.elementary import log10
from layerkit.ops.basic.core import as_tensor, promote_floating
from layerkit.ops.basic.elementwise import square
from layerkit.ops.basic.reductions import mean
from layerkit.ops.basic.shapes import reshape, swapaxes, transpose
from layerkit.ops.nn.convolution import channels_last, restore_format

__all__ = ["psnr", "depth_to_space", "space_to_depth"]


@operation
def psnr(x1: Any, x2: Any, max_val: Any) -> Tensor:
    """The peak signal-to-noise ratio in decibels, over all elements."""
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
