"""Bilinear reading of images through a transform each, where no gradient is wanted."""

from typing import NamedTuple

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel

FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")  # csrc/warp.h has them in this order


class Border(NamedTuple):
    fill_mode: str
    fill_value: float  # finite


def _pixels(whole: Array, size: int, fill_mode: str) -> Array:
    """The pixel that stands at each whole coordinate, or `size` for the constant."""
    xp = namespace(whole)
    if fill_mode == "constant":
        return xp.where((whole >= 0) & (whole < size), whole, size)
    if fill_mode == "nearest":
        return whole.clip(0, size - 1)
    period = {"wrap": size, "mirror": max(2 * size - 2, 1), "reflect": 2 * size}[fill_mode]
    whole = whole % period
    return xp.where(whole < size, whole, period - whole - (fill_mode == "reflect"))


@register_kernel("warp", "matmul")
def warp(border: Border, x: Array, transforms: Array) -> Array:
    """`ops.image.affine_transform` of `(batch, height, width, channels)` by `(batch, 8)`."""
    xp, (count, height, width, channels) = namespace(x), x.shape
    a0, a1, a2, b0, b1, b2, c0, c1 = transforms.T[..., None, None]
    across, down = xp.arange(width, dtype=x.dtype), xp.arange(height, dtype=x.dtype)[:, None]
    k, axes = c0 * across + (c1 * down + 1), []
    for source, size in (((b0 * across + (b1 * down + b2)) / k, height), ((a0 * across + (a1 * down + a2)) / k, width)):
        whole = xp.floor(xp.fmin(xp.fmax(source, -1e9), 1e9))
        pixels = [_pixels(whole.astype("int64") + step, size, border.fill_mode) for step in (0, 1)]
        axes.append((pixels, (source - whole)[..., None]))
    (rows, lower), (columns, right) = axes
    padded = xp.pad(x, [(0, 0), (0, 1), (0, 1), (0, 0)], constant_values=border.fill_value)
    pixels, starts = (
        padded.reshape(count * (height + 1) * (width + 1), channels),
        xp.arange(count)[:, None, None] * (height + 1),
    )
    a, b, c, d = (pixels.take((starts + row) * (width + 1) + column, 0) for row in rows for column in columns)
    top = a + (b - a) * right
    return top + (c + (d - c) * right - top) * lower
