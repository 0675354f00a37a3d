"""Changes to the values of pixels. Each takes a channels-last batch, amounts `(batch, 1, 1, 1)` and value_range."""

import numpy as np

from layerkit import ops
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.basic.core import as_tensor

_LUMINANCE = (0.2989, 0.587, 0.114)


def along_rows(values: Tensor, x: Tensor) -> Tensor:
    """A value for each image and channel, repeated along a row: NumPy is slow to broadcast along a short last axis."""
    return ops.take(values, np.zeros(x.shape[2], int), 2)


def _has_colors(x: Tensor) -> bool:
    if x.shape[-1] not in (1, 3):
        raise ValueError(f"expected RGB or gray images, with 3 channels or 1, got {x.shape[-1]}")
    return x.shape[-1] == 3


def brighten(x: Tensor, share: Tensor, low: float, high: float) -> Tensor:
    return ops.clip(x + share * (high - low), low, high)


def stretch_contrast(x: Tensor, factor: Tensor, low: float, high: float) -> Tensor:
    mean = along_rows(ops.mean(ops.mean(x, 1, keepdims=True), 2, keepdims=True), x)
    return ops.clip((x - mean) * factor + mean, low, high)


def gray(x: Tensor, share: Tensor, low: float, high: float) -> Tensor:
    """Goes a share of the way to the luminance."""
    if not _has_colors(x):
        return x
    mixture = (1 - share[:, 0]) * ops.eye(3, dtype=x.dtype) + share[:, 0] * as_tensor(_LUMINANCE, x.dtype)[:, None]
    return ops.reshape(ops.reshape(x, (len(x), x.shape[1] * x.shape[2], 3)) @ mixture, x.shape)


def fade(x: Tensor, share: Tensor, low: float, high: float) -> Tensor:
    return ops.clip(gray(x, share, low, high), low, high)


def _planes(x: Tensor) -> tuple[Tensor, ...]:
    """Red, green and blue, and each pixel's largest and smallest. All keep a last axis of one."""
    planes = ops.ravel(ops.moveaxis(x, -1, 0))  # one copy, where slices would be gathered at each use
    red, green, blue = ops.unstack(ops.reshape(planes, (3, *x.shape[:-1], 1)))
    return red, green, blue, ops.maximum(ops.maximum(red, green), blue), ops.minimum(ops.minimum(red, green), blue)


def saturate(x: Tensor, level: Tensor, low: float, high: float) -> Tensor:
    """A level of 0 leaves no colour, 0.5 changes nothing, and 1 makes each colour pure. Hue and value stay."""
    if not _has_colors(x):
        return x
    level, (*_, largest, smallest) = ops.maximum(level, 0), _planes(x)
    most = (largest - low) / ops.maximum(largest - smallest, (high - low) * 1e-12)
    return ops.clip(largest + (x - largest) * ops.minimum(level / ops.maximum(1 - level, 1e-7), most), low, high)


def turn_hue(x: Tensor, turns: Tensor, low: float, high: float) -> Tensor:
    if not _has_colors(x):
        return x
    red, green, blue, largest, smallest = _planes(x)
    spread = largest - smallest
    # In sixths of a turn from red: the distance, and then the side.
    distance = (green + blue + largest - red - 2 * smallest) / ops.maximum(spread, (high - low) * 1e-12)
    hue = ops.where(green < blue, 6 - distance, distance) + 6 * (turns - ops.floor(turns))
    hue = ops.where(hue < 6, hue, hue - 6)
    # How much each channel lacks of the largest falls or rises with the distance from a hue of its own.
    centres, widths, signs = as_tensor([[3, 2, 4], [2, 1, 1], [-1, 1, 1]], x.dtype)
    return ops.clip(largest - spread * ops.clip((ops.absolute(hue - centres) - widths) * signs, 0, 1), low, high)


def invert(x: Tensor, is_chosen: Tensor, low: float, high: float) -> Tensor:
    return x * (1 - 2 * is_chosen) + is_chosen * (low + high)


def solarize(x: Tensor, threshold: Tensor, low: float, high: float) -> Tensor:
    """Inverts the values from a share of the range up."""
    return invert(x, ops.cast(x >= low + threshold * (high - low), x.dtype), low, high)


def levels(x: Tensor, count: int, low: float, high: float) -> Tensor:
    """Each value's whole step, of `count` from the lowest to the highest."""
    steps = (x - low) * ((count - 1) / (high - low)) + 1e-4  # 3 / 255 * 255 may be rounded to below 3
    return ops.floor(ops.clip(steps, 0, count - 1))


def posterize(x: Tensor, bits: Tensor, low: float, high: float) -> Tensor:
    step = ops.round(2 ** (8 - bits))
    return ops.floor(levels(x, 256, low, high) / step) * step * (high - low) / 255 + low


def sharpen(x: Tensor, level: Tensor, low: float, high: float) -> Tensor:
    """A level of 0 smooths, 0.5 changes nothing, and 1 sharpens by as much."""
    padded = ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "edge")
    columns = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    around = columns[:, :, :-2] + columns[:, :, 1:-1] + columns[:, :, 2:]
    return ops.clip(x + (around - 9 * x) * ((1 - 2 * level) / 13), low, high)
