"""Resizing, and what all the image ops share."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import is_symbolic, operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.backend.dispatch import run
from layerkit.backend.matmul.banded import Band
from layerkit.backend.pending import is_native
from layerkit.ops.arrays.creation import arange
from layerkit.ops.arrays.elementary import round, saturate_cast, sinc
from layerkit.ops.basic.core import as_tensor, floating, sizes
from layerkit.ops.basic.elementwise import absolute, maximum, square, where
from layerkit.ops.basic.products import matmul
from layerkit.ops.basic.shapes import pad, sum, swapaxes, take
from layerkit.ops.nn.convolution import channels_last, restore_format

__all__ = ["resize", "scale_and_translate"]

FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
IMAGE_ARGUMENTS = {
    "images": "One image `(height, width, channels)`, or a batch of them.",
    "data_format": '"channels_last" or "channels_first". None means `config.image_data_format()`.',
}
# The weight of a pixel at a distance `d`.
FILTERS: dict[str, Callable[[Tensor], Tensor]] = {
    "bilinear": lambda d: maximum(1 - d, 0),
    "bicubic": lambda d: where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * square(d - 2) * (d < 2)),
    "lanczos3": lambda d: sinc(d) * sinc(d / 3) * (d < 3),
    "lanczos5": lambda d: sinc(d) * sinc(d / 5) * (d < 5),
}
_OTHER_NAMES = dict.fromkeys(("linear", "trilinear", "triangle"), "bilinear")
_OTHER_NAMES |= dict.fromkeys(("cubic", "tricubic"), "bicubic")
INTERPOLATIONS = ("nearest", *FILTERS)


def on_images(op: str, images: Any, data_format: str | None, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of a channels-last batch to one image or a batch, in either format."""
    x = images if is_symbolic([images]) else as_tensor(images)  # export follows `resize` step by step
    if x.ndim not in (3, 4):
        raise ValueError(f"{op} expects an image with 3 axes or a batch with 4, got shape {x.shape}")
    y = restore_format(function(channels_last(x if x.ndim == 4 else x[None], data_format)), data_format)
    return y if x.ndim == 4 else y[0]


def for_interpolation(x: Tensor) -> Tensor:
    """The pixels in a float type that holds them all."""
    return x.astype("float64") if x.dtype in ("int32", "uint32", "int64", "uint64") else floating(x)


def restore_dtype(y: Tensor, dtype: str) -> Tensor:
    """Interpolated values in the type that the image came in."""
    return as_tensor(y, dtype) if "float" in dtype else saturate_cast(round(y), dtype)


def as_pixel(value: Any, dtype: str) -> Tensor:
    """The nearest value that an image of this type can hold."""
    return restore_dtype(as_tensor(value, "float64"), dtype)


def multiply_along(x: Tensor, axis: int, matrix: Any) -> Tensor:
    """Takes an axis through a matrix `(old size, new size)`."""
    return swapaxes(matmul(swapaxes(x, axis, -1), matrix), axis, -1)


def _weights(old: int, new: int, step: Any, shift: Any, interpolation: str, antialias: bool) -> Tensor:
    """The matrix for new pixels that are `step` old ones wide, and moved by `shift` new ones."""
    centers = (arange(new, dtype="float64") + 0.5 - shift) * step
    distances = absolute(arange(old, dtype="float64")[:, None] + 0.5 - centers)
    weights = FILTERS[interpolation](distances / maximum(as_tensor(step, "float64"), 1) if antialias else distances)
    is_inside = (centers >= 0) & (centers <= old)
    return where(is_inside, weights / where(is_inside, sum(weights, 0), 1), 0)


@functools.lru_cache(maxsize=16)
def _resizing_matrix(old: int, new: int, interpolation: str, antialias: bool, dtype: str) -> np.ndarray:
    with devices.on_host():
        return _weights(old, new, old / new, 0, interpolation, antialias).numpy().astype(dtype)


@functools.lru_cache(maxsize=64)
def _resizing_band(axis: int, old: int, new: int, interpolation: str, antialias: bool) -> Band:
    return Band(_resizing_matrix(old, new, interpolation, antialias, "float32"), axis)


def _banded_product(x: Tensor, band: Band) -> Tensor:
    return record(run("banded_product", band, x.data), (x, lambda g: _banded_product(g, band.transposed)))


def _resize_axis(x: Tensor, axis: int, new: int, interpolation: str, antialias: bool) -> Tensor:
    if (old := x.shape[axis]) == new:
        return x
    if interpolation == "nearest":
        return take(x, (2 * np.arange(new) + 1) * old // (2 * new), axis)
    x = for_interpolation(x)
    if not is_symbolic([x]) and is_native(x.storage):
        return _banded_product(x, _resizing_band(axis, old, new, interpolation, antialias))
    return multiply_along(x, axis, _resizing_matrix(old, new, interpolation, antialias, x.dtype))


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def resize(
    images: Any,
    size: Any,
    interpolation: str = "bilinear",
    antialias: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    fill_mode: str = "constant",
    fill_value: float = 0.0,
    data_format: str | None = None,
) -> Tensor:
    """Gives images another size, keeping their type.

    Args:
        size: `(height, width)`.
        interpolation: "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5".
        antialias: Whether to smooth when shrinking.
        crop_to_aspect_ratio: Whether to cut two sides off first, so that nothing is stretched.
        pad_to_aspect_ratio: Whether to add to two sides instead.
        fill_mode: Only "constant".
        fill_value: What is added.

    Examples:
        >>> row = np.array([0, 8], "uint8").reshape(1, 2, 1)
        >>> ops.image.resize(row, (1, 4))[0, :, 0].tolist()
        [0, 2, 6, 8]
    """
    check_choice("interpolation", interpolation, INTERPOLATIONS)
    check_choice("fill_mode", fill_mode, ("constant",))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("resize takes crop_to_aspect_ratio or pad_to_aspect_ratio, and got both")
    height, width = checks.integers("size", sizes(size), 2)

    def resize_batch(x: Tensor) -> Tensor:
        # How far each side is from the length that would give the new aspect ratio with the other side as it is.
        spare = x.shape[1] - max(x.shape[2] * height // width, 1), x.shape[2] - max(x.shape[1] * width // height, 1)
        if crop_to_aspect_ratio:
            rows, columns = (max(each, 0) for each in spare)
            x = x[:, rows // 2 : x.shape[1] - (rows + 1) // 2, columns // 2 : x.shape[2] - (columns + 1) // 2]
        elif pad_to_aspect_ratio:
            margins = [(max(-each, 0) // 2,) * 2 for each in spare]
            x = pad(x, [(0, 0), *margins, (0, 0)], constant_values=as_pixel(fill_value, x.dtype))
        y = _resize_axis(_resize_axis(x, 1, height, interpolation, antialias), 2, width, interpolation, antialias)
        return y if y.dtype == x.dtype else restore_dtype(y, x.dtype)

    return on_images("resize", images, data_format, resize_batch)


@operation
def scale_and_translate(
    images: Any,
    output_shape: Any,
    scale: Any,
    translation: Any,
    spatial_dims: Sequence[int],
    method: str,
    antialias: bool = True,
) -> Tensor:
    """Zooms and moves along any axes: what was at `x` comes to `x * scale + translation`. Outside are zeros.

    Args:
        images: A tensor with any number of axes. It keeps its type.
        output_shape: The whole shape of the result.
        scale: A factor for each of `spatial_dims`.
        translation: A shift for each, in pixels of the result.
        spatial_dims: The axes to change.
        method: "linear", "cubic", "lanczos3" or "lanczos5".
        antialias: Whether to smooth when shrinking.

    Examples:
        >>> ops.image.scale_and_translate([1, 2, 3], (4,), [1.0], [1.0], (0,), "linear").tolist()
        [0, 1, 2, 3]
    """
    method = _OTHER_NAMES.get(check_choice("method", method, (*FILTERS, *_OTHER_NAMES)), method)
    x, scales, shifts = as_tensor(images), as_tensor(scale, "float64"), as_tensor(translation, "float64")
    axes = checks.axis_indices(spatial_dims, x.ndim)
    if len(output_shape) != x.ndim or not scales.shape == shifts.shape == (len(axes),):
        raise ValueError(
            f"scale_and_translate expects an output_shape of {x.ndim} axes, and a scale and a translation for each of"
            f" {len(axes)} spatial_dims, got {tuple(output_shape)} and shapes {scales.shape} and {shifts.shape}"
        )
    if any(axis not in axes and size not in (None, x.shape[axis]) for axis, size in enumerate(output_shape)):
        raise ValueError(f"output_shape must equal {x.shape} outside spatial_dims={axes}, got {tuple(output_shape)}")
    y = for_interpolation(x)
    for axis, factor, shift in zip(axes, scales, shifts, strict=True):
        matrix = _weights(x.shape[axis], int(output_shape[axis]), 1 / factor, shift, method, antialias)
        y = multiply_along(y, axis, as_tensor(matrix, y.dtype))
    return restore_dtype(y, x.dtype)
