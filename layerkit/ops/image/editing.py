"""Changing an image's borders, colours and sharpness."""

from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.splitting import tile, unstack
from layerkit.ops.basic.core import as_tensor, floating, sizes
from layerkit.ops.basic.elementwise import clip, divide_no_nan, exp, minimum, square, where
from layerkit.ops.basic.reductions import max, min
from layerkit.ops.basic.shapes import broadcast_to, pad, stack, sum
from layerkit.ops.image.resampling import on_images, restore_dtype
from layerkit.ops.nn.convolution import depthwise_conv

__all__ = ["pad_images", "crop_images", "rgb_to_grayscale", "rgb_to_hsv", "hsv_to_rgb", "gaussian_blur"]


def _margins(op: str, size: int, before: Any, after: Any, target: Any) -> tuple[int, int]:
    """What is added or removed on each side of an axis, given two of that and the size to reach."""
    if [each is None for each in (before, after, target)].count(True) != 1:
        raise ValueError(f"{op} expects two of an axis's two sides and its target size, got {(before, after, target)}")
    if target is not None:
        change = int(target) - size if op == "pad_images" else size - int(target)
        before, after = (change - after, after) if before is None else (before, change - before)
    before, after = sizes((before, after))
    if before < 0 or after < 0 or (op == "crop_images" and before + after > size):
        raise ValueError(f"{op} cannot change an axis of size {size} by {before} before and {after} after")
    return before, after


@operation
def pad_images(
    images: Any,
    top_padding: int | None = None,
    left_padding: int | None = None,
    bottom_padding: int | None = None,
    right_padding: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Pads with zeros. For each axis, give two of its paddings and its target size."""

    def pad_batch(x: Tensor) -> Tensor:
        rows = _margins("pad_images", x.shape[1], top_padding, bottom_padding, target_height)
        columns = _margins("pad_images", x.shape[2], left_padding, right_padding, target_width)
        return pad(x, [(0, 0), rows, columns, (0, 0)])

    return on_images("pad_images", images, data_format, pad_batch)


@operation
def crop_images(
    images: Any,
    top_cropping: int | None = None,
    left_cropping: int | None = None,
    bottom_cropping: int | None = None,
    right_cropping: int | None = None,
    target_height: int | None = None,
    target_width: int | None = None,
    data_format: str | None = None,
) -> Tensor:
    """Removes borders. For each axis, give two of its croppings and its target size."""

    def crop_batch(x: Tensor) -> Tensor:
        top, bottom = _margins("crop_images", x.shape[1], top_cropping, bottom_cropping, target_height)
        left, right = _margins("crop_images", x.shape[2], left_cropping, right_cropping, target_width)
        return x[:, top : x.shape[1] - bottom, left : x.shape[2] - right]

    return on_images("crop_images", images, data_format, crop_batch)


def _colors(op: str, x: Tensor) -> Tensor:
    if x.shape[-1] != 3 or x.data.dtype.kind != "f":
        raise ValueError(f"{op} expects 3 channels of floats, got {x.shape[-1]} of {x.dtype}")
    return x


@operation
def rgb_to_grayscale(images: Any, data_format: str | None = None) -> Tensor:
    """The luminance, in one channel and the same type. A gray image stays as it is."""

    def convert(x: Tensor) -> Tensor:
        if x.shape[-1] == 1:
            return x
        colors = _colors("rgb_to_grayscale", floating(x))
        return sum(colors * as_tensor([0.2989, 0.587, 0.114], colors.dtype), -1, keepdims=True).astype(x.dtype)

    return on_images("rgb_to_grayscale", images, data_format, convert)


@operation
def rgb_to_hsv(images: Any, data_format: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1 for colors from 0 to 1."""

    def convert(x: Tensor) -> Tensor:
        red, green, blue = unstack(_colors("rgb_to_hsv", x), axis=-1)
        value = max(x, -1)
        spread = value - min(x, -1)
        from_green = where(value == green, blue - red + 2 * spread, red - green + 4 * spread)
        hue = divide_no_nan(where(value == red, green - blue, from_green), 6 * spread) % 1
        return stack([hue, divide_no_nan(spread, value), value], -1)

    return on_images("rgb_to_hsv", images, data_format, convert)


@operation
def hsv_to_rgb(images: Any, data_format: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`."""

    def convert(x: Tensor) -> Tensor:
        hue, saturation, value = unstack(_colors("hsv_to_rgb", x)[..., None], axis=-2)
        sector = (6 * hue + as_tensor([5, 3, 1], x.dtype)) % 6
        return value * (1 - saturation * clip(minimum(sector, 4 - sector), 0, 1))

    return on_images("hsv_to_rgb", images, data_format, convert)


@operation
def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: str | None = None
) -> Tensor:
    """Smooths each channel with a Gaussian of this size and `sigma`, each `(height, width)`. Outside is zeros."""
    window = checks.integers("kernel_size", kernel_size, 2)

    def blur(x: Tensor) -> Tensor:
        y = floating(x)
        rows, columns = (
            exp(-square(as_tensor(np.arange(size) - (size - 1) / 2, y.dtype) / spread) / 2)
            for size, spread in zip(window, broadcast_to(as_tensor(sigma, y.dtype), 2), strict=True)
        )
        kernel = tile((rows[:, None] * columns / (sum(rows) * sum(columns)))[..., None, None], (x.shape[-1], 1))
        return restore_dtype(depthwise_conv(y, kernel, padding="same", data_format="channels_last"), x.dtype)

    return on_images("gaussian_blur", images, data_format, blur)
