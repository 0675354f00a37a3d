"""Changes to one image in a NumPy array. As in Keras, the channels come first unless the axes say otherwise."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import floatx

__all__ = [
    "apply_affine_transform", "apply_brightness_shift", "apply_channel_shift", "random_rotation", "random_shift",
    "random_shear", "random_zoom", "random_brightness", "random_channel_shift",
]  # fmt: skip


def _floats(x: Any) -> np.ndarray:
    x = np.asarray(x)
    return x if x.dtype.kind == "f" else x.astype(floatx())


def apply_affine_transform(
    x: Any,
    theta: float = 0,
    tx: float = 0,
    ty: float = 0,
    shear: float = 0,
    zx: float = 1,
    zy: float = 1,
    row_axis: int = 1,
    col_axis: int = 2,
    channel_axis: int = 0,
    fill_mode: str = "nearest",
    cval: float = 0.0,
    order: int = 1,
) -> np.ndarray:
    """Turns, shifts, shears and zooms an image about its centre.

    Args:
        x: One image, with three axes.
        theta: The turn, in degrees.
        tx: How many pixels the picture moves to the left.
        ty: How many pixels it moves up.
        shear: The shear, in degrees.
        zx: The zoom across. Above 1, the picture gets smaller.
        zy: The zoom down.
        row_axis: The axis of the rows.
        col_axis: The axis of the columns.
        channel_axis: The axis of the channels.
        fill_mode: What lies beyond the border: "nearest", "constant", "reflect" or "wrap".
        cval: The value for "constant".
        order: 0 takes the nearest pixel, and 1 interpolates linearly.

    Examples:
        >>> from layerkit.preprocessing.image import apply_affine_transform
        >>> apply_affine_transform(np.array([[[1, 2, 3]]]), tx=1).tolist()
        [[[2, 3, 3]]]
    """
    x, axes = np.asarray(x), (row_axis, col_axis, channel_axis)
    if x.ndim != 3 or sorted(axes) != [0, 1, 2]:
        raise ValueError(f"x must be one image with the axes 0, 1 and 2, got the shape {x.shape} and the axes {axes}")
    if order not in (0, 1):
        raise ValueError(f"The order of interpolation must be 0 or 1, got {order!r}")
    if (theta, tx, ty, shear, zx, zy) == (0, 0, 0, 0, 1, 1):
        return x
    image, (turn, slant) = x.transpose(axes), np.deg2rad([theta, shear])
    rotation = np.array([[np.cos(turn), -np.sin(turn)], [np.sin(turn), np.cos(turn)]])
    matrix = rotation @ [[1, -np.sin(slant)], [0, np.cos(slant)]] @ np.diag([zx, zy])
    centre = (np.array(image.shape[1::-1]) - 1) / 2
    offset = centre - matrix @ centre + rotation @ [tx, ty]
    transform = np.array([*matrix[0], offset[0], *matrix[1], offset[1], 0, 0], _floats(x).dtype)
    interpolation = ("nearest", "bilinear")[order]
    result = ops.image.affine_transform(image, transform, interpolation, fill_mode, cval, "channels_last")
    return result.numpy().transpose(np.argsort(axes))


@shares_arguments(apply_affine_transform)
def apply_channel_shift(x: Any, intensity: float, channel_axis: int = 0) -> np.ndarray:
    """Adds a number to every value, within the range that the image already has.

    Args:
        intensity: What to add.

    Examples:
        >>> from layerkit.preprocessing.image import apply_channel_shift
        >>> apply_channel_shift(np.array([[[0, 5, 9]]]), 2).tolist()
        [[[2.0, 7.0, 9.0]]]
    """
    x = _floats(x)
    return np.clip(x + x.dtype.type(intensity), x.min(), x.max())


@shares_arguments(apply_affine_transform)
def apply_brightness_shift(x: Any, brightness: float, scale: bool = True) -> np.ndarray:
    """Multiplies an image, and clips it at white: 1 if no value is above that, and otherwise 255.

    An image with values below 0 or above 255 has its own darkest value as black, and its brightest as white.

    Args:
        brightness: The factor.
        scale: Whether to stretch the values to run from 0 to 255 first.

    Examples:
        >>> from layerkit.preprocessing.image import apply_brightness_shift
        >>> apply_brightness_shift(np.array([[[0, 100, 200]]]), 1.5, scale=False).tolist()
        [[[0.0, 150.0, 255.0]]]
    """
    x = _floats(x)
    black, white = x.min(), x.max()
    if scale:
        x, black, white = (x - black) / ((white - black) or 1) * 255, 0, 255
    elif black >= 0 and white <= 255:
        black, white = 0, 1 if white <= 1 else 255
    return np.clip(black + (x - black) * float(brightness), black, white)


_PLACING = ("row_axis", "col_axis", "channel_axis", "fill_mode", "cval", "interpolation_order")
_random_warp = shares_arguments(
    apply_affine_transform,
    {
        "*placing": f"{', '.join(f'`{name}`' for name in _PLACING)}, as for `apply_affine_transform`.",
        "**named": "The same, by name.",
    },
)


def _placing(placing: Sequence[Any], named: dict[str, Any]) -> dict[str, Any]:
    options = dict(zip(_PLACING[: len(placing)], placing, strict=True), **named)
    return {name.removeprefix("interpolation_"): value for name, value in options.items()}


@_random_warp
def random_rotation(x: Any, rg: float, *placing: Any, **named: Any) -> np.ndarray:
    """Turns an image by an angle from NumPy's global generator.

    Args:
        rg: The largest turn either way, in degrees.

    Examples:
        >>> from layerkit.preprocessing.image import random_rotation
        >>> random_rotation(np.ones((3, 4, 5)), 30).shape
        (3, 4, 5)
    """
    return apply_affine_transform(x, theta=np.random.uniform(-rg, rg), **_placing(placing, named))


@_random_warp
def random_shift(x: Any, wrg: float, hrg: float, *placing: Any, **named: Any) -> np.ndarray:
    """Moves an image by distances from NumPy's global generator.

    Args:
        wrg: The largest move across, as a share of the width.
        hrg: The largest move up or down, as a share of the height.

    Examples:
        >>> from layerkit.preprocessing.image import random_shift
        >>> random_shift(np.array([[[1.0, 2, 3]]]), 0, 0.5).round().tolist()
        [[[1.0, 2.0, 3.0]]]
    """
    options, shape = _placing(placing, named), np.shape(x)
    tx = np.random.uniform(-wrg, wrg) * shape[options.get("col_axis", 2)]
    ty = np.random.uniform(-hrg, hrg) * shape[options.get("row_axis", 1)]
    return apply_affine_transform(x, tx=tx, ty=ty, **options)


@_random_warp
def random_shear(x: Any, intensity: float, *placing: Any, **named: Any) -> np.ndarray:
    """Shears an image by an angle from NumPy's global generator.

    Args:
        intensity: The largest angle either way, in degrees.

    Examples:
        >>> from layerkit.preprocessing.image import random_shear
        >>> random_shear(np.ones((4, 5, 3)), 10, row_axis=0, col_axis=1, channel_axis=2).shape
        (4, 5, 3)
    """
    return apply_affine_transform(x, shear=np.random.uniform(-intensity, intensity), **_placing(placing, named))


@_random_warp
def random_zoom(x: Any, zoom_range: Sequence[float], *placing: Any, **named: Any) -> np.ndarray:
    """Zooms each axis of an image by a factor from NumPy's global generator.

    Args:
        zoom_range: The least and the greatest factor. Below 1, the picture gets larger.

    Examples:
        >>> from layerkit.preprocessing.image import random_zoom
        >>> random_zoom(np.array([[[0.0, 2, 4]]]), (0.5, 0.5)).tolist()
        [[[1.0, 2.0, 3.0]]]
    """
    zx, zy = np.random.uniform(*bounds("zoom_range", zoom_range), 2)
    return apply_affine_transform(x, zx=zx, zy=zy, **_placing(placing, named))


@shares_arguments(apply_channel_shift)
def random_channel_shift(x: Any, intensity_range: float, channel_axis: int = 0) -> np.ndarray:
    """`apply_channel_shift` by a number from NumPy's global generator.

    Args:
        intensity_range: The most to add or take away.

    Examples:
        >>> from layerkit.preprocessing.image import random_channel_shift
        >>> float(random_channel_shift(np.array([[[0, 5, 9]]]), 100).max()) <= 9
        True
    """
    return apply_channel_shift(x, np.random.uniform(-intensity_range, intensity_range), channel_axis)


@shares_arguments(apply_brightness_shift)
def random_brightness(x: Any, brightness_range: Sequence[float], scale: bool = True) -> np.ndarray:
    """`apply_brightness_shift` by a factor from NumPy's global generator.

    Args:
        brightness_range: The least and the greatest factor.

    Examples:
        >>> from layerkit.preprocessing.image import random_brightness
        >>> random_brightness(np.array([[[0, 100]]]), (0.5, 0.5), scale=False).tolist()
        [[[0.0, 50.0]]]
    """
    return apply_brightness_shift(x, np.random.uniform(*bounds("brightness_range", brightness_range)), scale)


def bounds(argument: str, value: Any) -> tuple[float, float]:
    if np.shape(value) != (2,):
        raise ValueError(f"{argument} must be two numbers, the least and the greatest factor, got {value!r}")
    return checks.number(argument, value[0]), checks.number(argument, value[1])
