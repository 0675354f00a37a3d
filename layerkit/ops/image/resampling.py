"""Reading images between their pixels: resizing and warping."""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import is_symbolic, operation
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.ops.arrays.creation import arange
from layerkit.ops.arrays.elementary import round, saturate_cast
from layerkit.ops.arrays.splitting import unstack
from layerkit.ops.basic.core import as_tensor, floating, sizes
from layerkit.ops.basic.elementwise import where
from layerkit.ops.basic.products import matmul
from layerkit.ops.basic.shapes import pad, reshape, swapaxes, take
from layerkit.ops.nn.convolution import channels_last, restore_format
from layerkit.ops.nn.pooling import gather_rows

FILL_MODES = ("constant", "nearest", "wrap", "mirror", "reflect")
# The weight of a pixel at a distance `d`.
_FILTERS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "bilinear": lambda d: np.maximum(1 - d, 0),
    "bicubic": lambda d: np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * (d - 2) ** 2 * (d < 2)),
    "lanczos3": lambda d: np.sinc(d) * np.sinc(d / 3) * (d < 3),
    "lanczos5": lambda d: np.sinc(d) * np.sinc(d / 5) * (d < 5),
}
INTERPOLATIONS = ("nearest", *_FILTERS)


def on_images(op: str, images: Any, data_format: str | None, function: Callable[[Tensor], Tensor]) -> Tensor:
    """Applies a function of a channels-last batch to one image or a batch, in either format."""
    x = images if is_symbolic([images]) else as_tensor(images)  # export follows `resize` step by step
    if x.ndim not in (3, 4):
        raise ValueError(f"{op} expects an image with 3 axes or a batch with 4, got shape {x.shape}")
    y = restore_format(function(channels_last(x if x.ndim == 4 else x[None], data_format)), data_format)
    return y if x.ndim == 4 else y[0]


def restore_dtype(y: Tensor, dtype: str) -> Tensor:
    """Interpolated values in the type that the image came in."""
    return as_tensor(y, dtype) if dtype.startswith("float") else saturate_cast(round(y), dtype)


@functools.lru_cache(maxsize=16)
def _resizing_matrix(old: int, new: int, interpolation: str, antialias: bool, dtype: str) -> np.ndarray:
    distances = np.abs(np.arange(old)[:, None] + 0.5 - (np.arange(new) + 0.5) * old / new)
    weights = _FILTERS[interpolation](distances / (max(old / new, 1) if antialias else 1))
    return (weights / weights.sum(0)).astype(dtype)


def _resize_axis(x: Tensor, axis: int, new: int, interpolation: str, antialias: bool) -> Tensor:
    if (old := x.shape[axis]) == new:
        return x
    if interpolation == "nearest":
        return take(x, (2 * np.arange(new) + 1) * old // (2 * new), axis)
    x = floating(x)
    matrix = _resizing_matrix(old, new, interpolation, antialias, x.dtype)
    return swapaxes(matmul(swapaxes(x, axis, -1), matrix), axis, -1)


@operation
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
    """Resizes to `(height, width)` by "nearest", "bilinear", "bicubic", "lanczos3" or "lanczos5", keeping the type."""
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
            x = pad(x, [(0, 0), *((max(-each, 0) // 2,) * 2 for each in spare), (0, 0)], constant_values=fill_value)
        y = _resize_axis(_resize_axis(x, 1, height, interpolation, antialias), 2, width, interpolation, antialias)
        return y if y.dtype == x.dtype else restore_dtype(y, x.dtype)

    return on_images("resize", images, data_format, resize_batch)


def _fold_index(index: Array, size: int, fill_mode: str) -> Array:
    """Brings indices from beyond the border back inside."""
    xp = namespace(index)
    if fill_mode in ("constant", "nearest") or size == 1:
        return xp.clip(index, 0, size - 1)
    if fill_mode == "wrap":
        return index % size
    repeats_edge = int(fill_mode == "reflect")
    period = 2 * (size - 1 + repeats_edge)
    index = index % period
    return xp.minimum(index, period - repeats_edge - index)


def _neighbours(coordinate: Tensor, order: int) -> list[tuple[Array, Tensor | None]]:
    """The indices to read along one axis, each with its weight."""
    xp, values = namespace(coordinate.data), coordinate.data
    if order == 0:
        return [(xp.trunc(values + xp.copysign(xp.full_like(values, 0.5), values)).astype("int32"), None)]
    lower = xp.floor(values)
    index, fraction = lower.astype("int32"), coordinate - Tensor(lower)
    return [(index, 1 - fraction), (index + 1, fraction)]


def _sample(x: Tensor, coordinates: Sequence[Tensor], order: int, fill_mode: str, fill_value: Any) -> Tensor:
    """Reads `(batch, *size, channels)` at one coordinate `(batch or 1, points)` for each axis of `size`."""
    check_choice("fill_mode", fill_mode, FILL_MODES)
    batch, *size, channels = x.shape
    table = reshape(floating(x) if order else x, (batch * math.prod(size), channels))
    choices = [
        [(_fold_index(index, length, fill_mode), index, weight) for index, weight in _neighbours(coordinate, order)]
        for coordinate, length in zip(coordinates, size, strict=True)
    ]
    total = None
    for corner in itertools.product(*choices):
        rows, inside, weight = arange(batch).data[:, None], True, None
        for (folded, index, factor), length in zip(corner, size, strict=True):
            rows = rows * length + folded
            inside = inside & (folded == index) if fill_mode == "constant" else True
            weight = factor if weight is None else weight * factor
        values = gather_rows(table, rows)
        if fill_mode == "constant":
            values = where(Tensor(inside)[..., None], values, as_tensor(fill_value, table.dtype))
        if weight is None:
            return values
        values = values * as_tensor(weight, table.dtype)[..., None]
        total = values if total is None else total + values
    assert total is not None
    return restore_dtype(total, x.dtype)


@operation
def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: float = 0
) -> Tensor:
    """Reads a tensor at `coordinates`, `(inputs.ndim, ...)`: the nearest element for order 0, or linearly for 1.

    Beyond the border is `fill_value` ("constant"), the edge ("nearest"), the other side ("wrap"), or a mirror image
    that repeats the edge ("reflect") or does not ("mirror").
    """
    x, points = as_tensor(inputs), floating(coordinates)
    if order not in (0, 1):
        raise ValueError(f"order must be 0 or 1, got {order!r}")
    if points.ndim < 2 or len(points) != x.ndim:
        raise ValueError(f"coordinates must have shape ({x.ndim}, ...) for inputs of {x.shape}, got {points.shape}")
    by_axis = unstack(reshape(points, (x.ndim, 1, math.prod(points.shape[1:]))))
    return reshape(_sample(x[None, ..., None], by_axis, order, fill_mode, fill_value), points.shape[1:])


@operation
def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Warps images by `[a0, a1, a2, b0, b1, b2, c0, c1]`, one for all or one each. See `map_coordinates` for borders.

    The pixel `(x, y)` is read from `((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k)`, where `k = c0 x + c1 y + 1`.
    """
    order = int(check_choice("interpolation", interpolation, ("nearest", "bilinear")) == "bilinear")
    transform = floating(transform)

    def warp(batch: Tensor) -> Tensor:
        count, height, width, _ = batch.shape
        if transform.shape not in ((8,), (1, 8), (count, 8)):
            raise ValueError(f"transform must have shape (8,) or ({count}, 8), got {transform.shape}")
        a0, a1, a2, b0, b1, b2, c0, c1 = unstack(reshape(transform, (-1, 8, 1, 1)), axis=1)
        x, y = arange(width, dtype=transform.dtype), arange(height, dtype=transform.dtype)[:, None]
        k = c0 * x + (c1 * y + 1)
        sources = (b0 * x + b1 * y + b2) / k, (a0 * x + a1 * y + a2) / k
        points = [reshape(each, (len(each), height * width)) for each in sources]
        return reshape(_sample(batch, points, order, fill_mode, fill_value), batch.shape)

    return on_images("affine_transform", images, data_format, warp)
