"""Reading images at any coordinates, and the warps that are made of that."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import is_followed
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace, to_device
from layerkit.ops.arrays.creation import arange
from layerkit.ops.arrays.splitting import unstack
from layerkit.ops.basic.core import as_tensor, floating, promote_floating
from layerkit.ops.basic.elementwise import where
from layerkit.ops.basic.shapes import broadcast_to, concatenate, moveaxis, pad, reshape, stack, take
from layerkit.ops.image.filters import gaussian_window
from layerkit.ops.image.resampling import (
    FILL_MODES,
    IMAGE_ARGUMENTS,
    as_pixel,
    for_interpolation,
    multiply_along,
    on_images,
    restore_dtype,
)
from layerkit.ops.linalg.solving import solve

__all__ = ["map_coordinates", "affine_transform", "perspective_transform", "elastic_transform"]

_POINTS_AT_ONCE = 2**16  # what is worked on then stays in a CPU's cache
_ARGUMENTS = IMAGE_ARGUMENTS | {
    "interpolation": '"bilinear" or "nearest".',
    "fill_mode": 'What lies beyond the border: "constant", "nearest" (the edge), "wrap" (the other side), or a mirror\n'
    '        image that repeats the edge ("reflect") or does not ("mirror").',
    "fill_value": 'What lies beyond the border, for "constant".',
}


def _places(whole: Array, size: int, fill_mode: str) -> tuple[Array, np.ndarray]:
    """Whole coordinates as indices into a short table, and that table: the pixel of each, or `size` for the fill."""
    xp = namespace(whole)
    if fill_mode in ("constant", "nearest"):
        table = np.pad(np.arange(size), 2, "edge")
        if fill_mode == "constant":
            table[:2] = table[-2:] = size
        shifted = whole + 2
    else:
        period = {"wrap": size, "reflect": 2 * size, "mirror": max(2 * size - 2, 1)}[fill_mode]
        mode = {"wrap": "wrap", "reflect": "symmetric", "mirror": "reflect"}[fill_mode]
        table = np.pad(np.arange(size), (0, period + 1 - size), mode)  # type: ignore[call-overload]
        shifted = whole - xp.floor(whole / period) * period
    return xp.fmax(xp.fmin(shifted, len(table) - 2), 0).astype(np.intp), table


def _sample_at_once(x: Tensor, coordinates: Sequence[Tensor], order: int, fill_mode: str, fill_value: Any) -> Tensor:
    batch, *size, channels = x.shape
    # With the channels first, NumPy's inner loops run along the points.
    spare = [(0, 0), (0, 0), *[(0, 1)] * len(size)]
    padded = pad(moveaxis(x, -1, 0), spare, constant_values=as_pixel(fill_value, x.dtype))
    planes, xp = reshape(padded, (channels, math.prod(padded.shape[1:]))), namespace(x.data)
    axes = []
    for axis, (coordinate, length) in enumerate(zip(coordinates, size, strict=True)):
        values = coordinate.data
        whole = xp.floor(values) if order else xp.trunc(values + xp.copysign(values.dtype.type(0.5), values))
        places, table = _places(whole, length, fill_mode)
        offsets = to_device(table * math.prod(padded.shape[axis + 3 :]))
        fraction = as_tensor(coordinate - Tensor(whole), x.dtype) if order else None
        axes.append(([offsets[step:].take(places) for step in range(order + 1)], fraction))

    def read(start: Array, axis: int) -> Tensor:
        if axis == len(axes):
            return take(planes, Tensor(start), 1)
        neighbours, fraction = axes[axis]
        low, *high = (read(start + offsets, axis + 1) for offsets in neighbours)
        if fraction is None:
            return low
        if not math.isfinite(fill_value):  # it must not reach the last pixel through a weight of 0
            return low * (1 - fraction) + where(fraction == 0, 0, high[0]) * fraction
        return low + (high[0] - low) * fraction

    return moveaxis(read(xp.arange(batch)[:, None] * math.prod(padded.shape[2:]), 0), 0, -1)


def sample(x: Tensor, coordinates: Sequence[Tensor], interpolation: str, fill_mode: str, fill_value: Any) -> Tensor:
    """Reads `(batch, *size, channels)` at float coordinates `(batch or 1, *points)`, one tensor for each axis."""
    order = int(check_choice("interpolation", interpolation, ("nearest", "bilinear")) == "bilinear")
    check_choice("fill_mode", fill_mode, FILL_MODES)
    points = coordinates[0].shape[1:]
    flat = [reshape(each, (len(each), math.prod(points))) for each in coordinates]
    whole_batch = namespace(x.data) is not np or is_followed(x, *flat)
    step = max(len(x) if whole_batch else _POINTS_AT_ONCE // max(math.prod(points), 1), 1)
    parts, fill = [], fill_value if fill_mode == "constant" else 0
    for start in range(0, max(len(x), 1), step):
        images, *places = (each if len(each) == 1 else each[start : start + step] for each in (x, *flat))
        part = _sample_at_once(for_interpolation(images) if order else images, places, order, fill_mode, fill)
        part = restore_dtype(part, x.dtype) if order else part
        parts.append(stack(unstack(part, axis=-1), -1) if x.shape[-1] <= 4 else part)  # the faster way to interleave
    return reshape(concatenate(parts), (len(x), *points, x.shape[-1]))


@operation
@shares_arguments(_ARGUMENTS)
def map_coordinates(
    inputs: Any, coordinates: Any, order: int, fill_mode: str = "constant", fill_value: float = 0
) -> Tensor:
    """Reads a tensor between its elements.

    Args:
        inputs: A tensor with any number of axes.
        coordinates: `(inputs.ndim, *points)`: where to read, along each axis.
        order: 0 takes the nearest element, and 1 interpolates linearly.

    Examples:
        >>> ops.image.map_coordinates([10.0, 20.0, 40.0], [[0.5, 1.5]], order=1).tolist()
        [15.0, 30.0]
    """
    x, points = as_tensor(inputs), floating(coordinates)
    if order not in (0, 1):
        raise ValueError(f"order must be 0 or 1, got {order!r}")
    if points.ndim < 2 or len(points) != x.ndim:
        raise ValueError(f"coordinates must have shape ({x.ndim}, ...) for inputs of {x.shape}, got {points.shape}")
    by_axis = unstack(points[:, None])
    return sample(x[None, ..., None], by_axis, "bilinear" if order else "nearest", fill_mode, fill_value)[0, ..., 0]


@operation
@shares_arguments(_ARGUMENTS)
def affine_transform(
    images: Any,
    transform: Any,
    interpolation: str = "bilinear",
    fill_mode: str = "constant",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Warps images by a matrix, keeping their size and type.

    The pixel `(x, y)` is read from `((a0 x + a1 y + a2) / k, (b0 x + b1 y + b2) / k)`, where `k = c0 x + c1 y + 1`.

    Args:
        transform: `[a0, a1, a2, b0, b1, b2, c0, c1]`, one for all the images or one for each.

    Examples:
        >>> row = np.array([1, 2, 3]).reshape(1, 3, 1)
        >>> ops.image.affine_transform(row, [1, 0, 1, 0, 1, 0, 0, 0])[0, :, 0].tolist()
        [2, 3, 0]
    """
    transform = floating(transform)

    def warp(batch: Tensor) -> Tensor:
        count, height, width, _ = batch.shape
        if transform.shape not in ((8,), (1, 8), (count, 8)):
            raise ValueError(f"transform must have shape (8,) or ({count}, 8), got {transform.shape}")
        a0, a1, a2, b0, b1, b2, c0, c1 = unstack(reshape(transform, (-1, 8, 1, 1)), axis=1)
        x, y = arange(width, dtype=transform.dtype), arange(height, dtype=transform.dtype)[:, None]
        sources = [b0 * x + (b1 * y + b2), a0 * x + (a1 * y + a2)]
        may_look = namespace(transform.data) is np  # a GPU would have to wait
        if is_followed(transform) or not may_look or transform.data[..., 6:].any():
            k = c0 * x + (c1 * y + 1)
            sources = [each / k for each in sources]
        return sample(batch, sources, interpolation, fill_mode, fill_value)

    return on_images("affine_transform", images, data_format, warp)


def homography(start_points: Any, end_points: Any) -> Tensor:
    """The `transform` of `affine_transform` that shows at four end points `(x, y)` what was at the start points."""
    start, end = promote_floating(start_points, end_points)
    if start.shape != end.shape or start.shape[-2:] != (4, 2) or start.ndim > 3:
        raise ValueError(
            f"start_points and end_points must both have shape (4, 2) or (batch, 4, 2), got {start.shape}, {end.shape}"
        )
    (u, v), (x, y) = (unstack(as_tensor(points, "float64"), axis=-1) for points in (start, end))
    zero, one = (broadcast_to(as_tensor(value, "float64"), x.shape) for value in (0, 1))
    across = stack([x, y, one, zero, zero, zero, -u * x, -u * y], -1)
    down = stack([zero, zero, zero, x, y, one, -v * x, -v * y], -1)
    try:
        return as_tensor(solve(concatenate([across, down], -2), concatenate([u, v], -1)), start.dtype)
    except ValueError:
        raise ValueError("No perspective maps start_points to end_points: three of them may be in line") from None


@operation
@shares_arguments(_ARGUMENTS)
def perspective_transform(
    images: Any,
    start_points: Any,
    end_points: Any,
    interpolation: str = "bilinear",
    fill_value: float = 0,
    data_format: str | None = None,
) -> Tensor:
    """Warps images so that four points move to four others, and straight lines stay straight.

    Args:
        start_points: `(4, 2)` or `(batch, 4, 2)`: points `(x, y)` in the input.
        end_points: Where they are in the result.
        fill_value: What lies beyond the border.

    Examples:
        >>> image, corners = np.array([[[1], [2]], [[3], [4]]]), np.array([[0, 0], [1, 0], [1, 1], [0, 1]])
        >>> ops.image.perspective_transform(image, corners, corners[::-1])[..., 0].tolist()
        [[3, 4], [1, 2]]
    """
    transform = homography(start_points, end_points)
    return affine_transform(images, transform, interpolation, "constant", fill_value, data_format)


def elastic_shifts(noise: Tensor, alpha: Any, sigma: float) -> Tensor:
    """How far `elastic_transform` moves each pixel, given standard normal `noise` of shape `(..., height, width)`."""
    window = gaussian_window(reach := int(6 * sigma) | 1, sigma, noise.dtype)
    for axis in (-2, -1):  # a window this wide is faster as a matrix
        steps = np.arange(noise.shape[axis])
        places = np.clip(steps[:, None] - steps + reach // 2, -1, reach)
        noise = multiply_along(noise, axis, take(pad(window, (0, 1)), places))
    return noise * sigma * alpha


@operation
@shares_arguments(_ARGUMENTS)
def elastic_transform(
    images: Any,
    alpha: Any = 20.0,
    sigma: Any = 5.0,
    interpolation: str = "bilinear",
    fill_mode: str = "reflect",
    fill_value: float = 0.0,
    seed: Any = None,
    data_format: str | None = None,
) -> Tensor:
    """Bends each image by its own smooth random field.

    Args:
        alpha: The strength. A pixel moves by about `0.28 * alpha` along each axis.
        sigma: The distance in pixels over which the field is smoothed.
        seed: An integer or a `SeedGenerator`. The same integer bends a mask as it bent the image.

    Examples:
        >>> ops.image.elastic_transform(np.full((2, 2, 1), 7), seed=0)[..., 0].tolist()
        [[7, 7], [7, 7]]
    """
    spread = checks.positive("sigma", float(sigma))

    def warp(batch: Tensor) -> Tensor:
        count, height, width, _ = batch.shape
        noise = OPS["normal"]((count, 2, height, width), seed=seed)  # `layerkit.random` stands on the ops
        noise = as_tensor(noise, "float64") if batch.dtype == "float64" else noise
        down, across = unstack(elastic_shifts(noise, alpha, spread), axis=1)
        sources = down + arange(height)[:, None], across + arange(width)
        return sample(batch, sources, interpolation, fill_mode, fill_value)

    return on_images("elastic_transform", images, data_format, warp)
