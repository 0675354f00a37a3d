"""Changing an image's borders and colours."""

from typing import Any

from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.creation import copy
from layerkit.ops.arrays.elementary import floor
from layerkit.ops.arrays.splitting import unstack
from layerkit.ops.basic.core import floating, sizes
from layerkit.ops.basic.elementwise import absolute, clip, divide_no_nan, maximum, minimum, where
from layerkit.ops.basic.shapes import pad, stack
from layerkit.ops.image.resampling import IMAGE_ARGUMENTS, on_images, restore_dtype

__all__ = ["pad_images", "crop_images", "rgb_to_grayscale", "rgb_to_hsv", "hsv_to_rgb"]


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
@shares_arguments(IMAGE_ARGUMENTS)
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
    """Adds borders of zeros. For each axis, give two of its two paddings and its target size.

    Args:
        top_padding: Rows to add above.
        left_padding: Columns to add on the left.
        bottom_padding: Rows to add below.
        right_padding: Columns to add on the right.
        target_height: The height of the result.
        target_width: The width of the result.

    Examples:
        >>> ops.image.pad_images([[[7]]], 0, 1, target_height=2, target_width=3)[..., 0].tolist()
        [[0, 7, 0], [0, 0, 0]]
    """

    def pad_batch(x: Tensor) -> Tensor:
        rows = _margins("pad_images", x.shape[1], top_padding, bottom_padding, target_height)
        columns = _margins("pad_images", x.shape[2], left_padding, right_padding, target_width)
        return pad(x, [(0, 0), rows, columns, (0, 0)])

    return on_images("pad_images", images, data_format, pad_batch)


@operation
@shares_arguments(pad_images)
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
    """Removes borders. For each axis, give two of its two croppings and its target size.

    Args:
        top_cropping: Rows to remove above.
        left_cropping: Columns to remove on the left.
        bottom_cropping: Rows to remove below.
        right_cropping: Columns to remove on the right.

    Examples:
        >>> image = np.arange(9).reshape(3, 3, 1)
        >>> ops.image.crop_images(image, 1, 1, target_height=1, target_width=2)[..., 0].tolist()
        [[4, 5]]
    """

    def crop_batch(x: Tensor) -> Tensor:
        top, bottom = _margins("crop_images", x.shape[1], top_cropping, bottom_cropping, target_height)
        left, right = _margins("crop_images", x.shape[2], left_cropping, right_cropping, target_width)
        return x[:, top : x.shape[1] - bottom, left : x.shape[2] - right]

    return on_images("crop_images", images, data_format, crop_batch)


def _colors(op: str, x: Tensor) -> list[Tensor]:
    """The three channels, each on its own: NumPy is slow along an axis this short."""
    if x.shape[-1] != 3 or x.storage.dtype.kind != "f":
        raise ValueError(f"{op} expects 3 channels of floats, got {x.shape[-1]} of {x.dtype}")
    return [copy(channel) for channel in unstack(x, axis=-1)]


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def rgb_to_grayscale(images: Any, data_format: str | None = None) -> Tensor:
    """The luminance, in one channel and the same type. A gray image stays as it is.

    Examples:
        >>> ops.image.rgb_to_grayscale([[[100, 0, 0], [0, 100, 0]]]).tolist()
        [[[30], [59]]]
    """

    def convert(x: Tensor) -> Tensor:
        if x.shape[-1] == 1:
            return x
        red, green, blue = _colors("rgb_to_grayscale", floating(x))
        return restore_dtype((0.2989 * red + 0.587 * green + 0.114 * blue)[..., None], x.dtype)

    return on_images("rgb_to_grayscale", images, data_format, convert)


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def rgb_to_hsv(images: Any, data_format: str | None = None) -> Tensor:
    """Hue, saturation and value, each from 0 to 1 for floats from 0 to 1.

    Examples:
        >>> ops.image.rgb_to_hsv([[[0.0, 1.0, 1.0]]]).tolist()
        [[[0.5, 1.0, 1.0]]]
    """

    def convert(x: Tensor) -> Tensor:
        red, green, blue = _colors("rgb_to_hsv", x)
        value = maximum(maximum(red, green), blue)
        spread = value - minimum(minimum(red, green), blue)
        from_green = where(value == green, blue - red + 2 * spread, red - green + 4 * spread)
        hue = divide_no_nan(where(value == red, green - blue, from_green), 6 * spread)
        return stack([hue - floor(hue), divide_no_nan(spread, value), value], -1)

    return on_images("rgb_to_hsv", images, data_format, convert)


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def hsv_to_rgb(images: Any, data_format: str | None = None) -> Tensor:
    """The inverse of `rgb_to_hsv`. The hue goes round, so 1.5 is 0.5.

    Examples:
        >>> ops.image.hsv_to_rgb([[[0.5, 1.0, 1.0]]]).tolist()
        [[[0.0, 1.0, 1.0]]]
    """

    def convert(x: Tensor) -> Tensor:
        hue, saturation, value = _colors("hsv_to_rgb", x)
        sector, chroma = 6 * (hue - floor(hue)), value * saturation
        lacks = 2 - absolute(sector - 3), absolute(sector - 2) - 1, absolute(sector - 4) - 1
        return stack([value - chroma * clip(lack, 0, 1) for lack in lacks], -1)

    return on_images("hsv_to_rgb", images, data_format, convert)
