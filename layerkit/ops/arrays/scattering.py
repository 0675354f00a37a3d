"""Ops that put values at indices, and totals by segment."""

import builtins
import math
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import operation, sized_by_values
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace, to_device
from layerkit.ops.arrays.creation import full
from layerkit.ops.arrays.splitting import ravel
from layerkit.ops.basic.core import as_tensor, ones, promote, sizes, zeros_like
from layerkit.ops.basic.elementwise import maximum, minimum, multiply, where
from layerkit.ops.basic.integers import check_total, exactly_as, whole_numbers
from layerkit.ops.basic.shapes import broadcast_to, place, reshape

__all__ = [
    "scatter", "scatter_update", "slice", "slice_update", "segment_sum", "segment_max", "segment_min", "segment_prod",
    "bincount", "nonzero", "unravel_index",
]  # fmt: skip


def _host_indices(argument: str, values: Any) -> np.ndarray:
    """Indices on the host, where they can be checked: a GPU lets one that is out of range wrap round."""
    return whole_numbers(argument, values).on_host().astype("int64")


def _as_rows(indices: Any, values: Tensor, shape: tuple[int, ...]) -> tuple[np.ndarray, Tensor, tuple[int, ...]]:
    """Makes the indexed axes of `shape` into one. Gives each index's row, the values by row, and the new shape."""
    points = _host_indices("indices", indices)
    if not points.ndim or not 0 < points.shape[-1] <= len(shape):
        raise ValueError(f"indices must have shape (..., n), for n axes of shape {shape}, got {points.shape}")
    indexed, rest = shape[: points.shape[-1]], shape[points.shape[-1] :]
    if (outside := ((points < np.negative(indexed)) | (points >= indexed)).any(-1)).any():
        raise ValueError(f"indices must lie within the shape {shape}, got {points[outside][0].tolist()}")
    rows = np.ravel_multi_index(tuple((points % indexed).reshape(-1, len(indexed)).T), indexed)
    values = reshape(broadcast_to(values, (*points.shape[:-1], *rest)), (len(rows), *rest))
    return rows, values, (math.prod(indexed), *rest)


def _add_rows(op: str, rows: np.ndarray, values: Tensor, shape: tuple[int, ...]) -> Tensor:
    index = (to_device(rows),)
    check_total(op, lambda wide: place(Tensor(wide), index, shape).data, values)
    return place(values, index, shape)


def _replace_rows(x: Tensor, rows: np.ndarray, values: Tensor) -> Tensor:
    """For rows that do not repeat."""
    return _replace(x, (to_device(rows),), values)


def _replace(x: Tensor, index: tuple[Any, ...], values: Tensor) -> Tensor:
    result = x.data.copy()
    result[index] = values.data
    return record(result, (x, lambda g: _replace(g, index, zeros_like(values))), (values, lambda g: g[index]))


def _combine_rows(x: Tensor, rows: np.ndarray, values: Tensor, combine: Any) -> Tensor:
    """Combines each row of `x` with all the values meant for it, in their order, halving their number each round."""
    order = np.argsort(rows, kind="stable")
    rows, values = rows[order], values[order]
    while (has_next := rows[:-1] == rows[1:]).any():
        leads = np.flatnonzero((np.arange(len(rows)) - np.searchsorted(rows, rows)) % 2 == 0)
        pairs = leads[np.append(has_next, False)[leads]]
        rows, values = rows[leads], _replace_rows(values, pairs, combine(values[pairs], values[pairs + 1]))[leads]
    return _replace_rows(x, rows, combine(x[rows], values))


@operation
def scatter(indices: Any, values: Any, shape: Any) -> Tensor:
    """Zeros of this shape, with each value added at its index.

    Args:
        indices: `(..., n)` integers. Each row is a place along the first `n` axes.
        values: For each row of `indices`, what goes there.
        shape: The shape of the result.

    Examples:
        >>> ops.scatter([[0], [2], [2]], [5, 1, 1], (4,)).tolist()
        [5, 0, 2, 0]
    """
    rows, values, flat = _as_rows(indices, as_tensor(values), sizes(shape))
    return reshape(_add_rows("scatter", rows, values, flat), shape)


@operation
@shares_arguments(scatter)
def scatter_update(inputs: Any, indices: Any, updates: Any, reduction: str | None = None) -> Tensor:
    """A copy with other values at some indices.

    Args:
        inputs: The tensor to copy. The result has its type.
        updates: For each row of `indices`, what goes there.
        reduction: "add", "mul", "max" or "min" combines them with what is there. With None the last for an index wins.

    Examples:
        >>> ops.scatter_update([[1, 2], [3, 4]], [[0, 1]], [9]).tolist()
        [[1, 9], [3, 4]]
    """
    x = as_tensor(inputs)
    updates = exactly_as("updates", updates, x.dtype)
    if reduction == "add":
        return x + scatter(indices, updates, x.shape)
    if reduction is not None:
        check_choice("reduction", reduction, ("add", "mul", "max", "min"))
    combine = {None: lambda _, later: later, "mul": multiply, "max": maximum, "min": minimum}[reduction]
    rows, updates, flat = _as_rows(indices, updates, x.shape)
    return reshape(_combine_rows(reshape(x, flat), rows, updates, combine), x.shape)


def _box(x: Tensor, start_indices: Any, shape: Any) -> tuple[Any, ...]:
    starts, extents = sizes(start_indices), sizes(shape)
    if len(starts) == len(extents) == x.ndim:
        starts = tuple(start + size if start < 0 else start for start, size in zip(starts, x.shape, strict=True))
        stops = [size if n == -1 else start + n for start, n, size in zip(starts, extents, x.shape, strict=True)]
        if all(0 <= start <= stop <= size for start, stop, size in zip(starts, stops, x.shape, strict=True)):
            return tuple(map(builtins.slice, starts, stops))
    raise ValueError(f"A slice of shape {extents} that starts at {starts} does not fit in the shape {x.shape}")


@operation
def slice(inputs: Any, start_indices: Any, shape: Any) -> Tensor:
    """The block of this shape that starts at `start_indices`.

    Args:
        inputs: A tensor.
        start_indices: Where the block starts along each axis.
        shape: Its size along each axis. -1 goes to the end.

    Examples:
        >>> ops.slice([[1, 2, 3], [4, 5, 6]], (1, 1), (1, -1)).tolist()
        [[5, 6]]
    """
    x = as_tensor(inputs)
    return x[_box(x, start_indices, shape)]


@operation
@shares_arguments(slice)
def slice_update(inputs: Any, start_indices: Any, updates: Any) -> Tensor:
    """A copy with `updates` in place of the block that starts at `start_indices`.

    Args:
        updates: The new block. It takes the type of `inputs`.

    Examples:
        >>> ops.slice_update([0, 0, 0, 0], [1], [7, 8]).tolist()
        [0, 7, 8, 0]
    """
    x = as_tensor(inputs)
    updates = exactly_as("updates", updates, x.dtype)
    return _replace(x, _box(x, start_indices, updates.shape), updates)


def _segments(data: Any, segment_ids: Any, num_segments: int | None) -> tuple[np.ndarray, Tensor, tuple[int, ...]]:
    values, ids = as_tensor(data), _host_indices("segment_ids", segment_ids)
    if ids.ndim != 1 or ids.shape != values.shape[:1]:
        raise ValueError(f"segment_ids must have one id for each row of shape {values.shape}, got {ids.shape}")
    count = int(ids.max(initial=-1)) + 1 if num_segments is None else int(num_segments)
    if len(kept := np.flatnonzero((ids >= 0) & (ids < count))) < len(ids):
        ids, values = ids[kept], values[kept]
    return ids, values, (count, *values.shape[1:])


def _extremes(dtype: np.dtype) -> tuple[Any, Any]:
    return (np.iinfo(dtype).min, np.iinfo(dtype).max) if dtype.kind in "iu" else (-math.inf, math.inf)


@sized_by_values(unless="num_segments")
def segment_sum(data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False) -> Tensor:
    """The sum of the rows that have each id.

    Args:
        data: `(rows, ...)`.
        segment_ids: An integer for each row. A row whose id is negative, or not below `num_segments`, is left out.
        num_segments: The rows of the result. None means one more than the largest id.
        sorted: A hint that the ids ascend, which changes nothing.

    Examples:
        >>> ops.segment_sum([1, 2, 4], [0, 2, 0]).tolist()
        [5, 0, 2]
    """
    ids, values, shape = _segments(data, segment_ids, num_segments)
    return _add_rows("segment_sum", ids, promote(values, 0)[0], shape)


@sized_by_values(unless="num_segments")
@shares_arguments(segment_sum)
def segment_prod(data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False) -> Tensor:
    """The product of the rows that have each id.

    Examples:
        >>> ops.segment_prod([3, 2, 4], [0, 2, 0]).tolist()
        [12, 1, 2]
    """
    ids, values, shape = _segments(data, segment_ids, num_segments)
    check_total("segment_prod", lambda wide: segment_prod(Tensor(wide), ids, shape[0]).data, values)
    return _combine_rows(ones(shape, values.dtype), ids, values, multiply)


@sized_by_values(unless="num_segments")
@shares_arguments(segment_sum)
def segment_max(data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False) -> Tensor:
    """The maximum of the rows that have each id. An empty segment gives the lowest value of the type.

    Examples:
        >>> ops.segment_max([3.0, 2.0, 4.0], [0, 2, 0]).tolist()
        [4.0, -inf, 2.0]
    """
    ids, values, shape = _segments(data, segment_ids, num_segments)
    return _combine_rows(full(shape, _extremes(values.storage.dtype)[0], values.dtype), ids, values, maximum)


@sized_by_values(unless="num_segments")
@shares_arguments(segment_sum)
def segment_min(data: Any, segment_ids: Any, num_segments: int | None = None, sorted: bool = False) -> Tensor:
    """The minimum of the rows that have each id. An empty segment gives the highest value of the type.

    Examples:
        >>> ops.segment_min([3.0, 2.0, 4.0], [0, 2, 0]).tolist()
        [3.0, inf, 2.0]
    """
    ids, values, shape = _segments(data, segment_ids, num_segments)
    return _combine_rows(full(shape, _extremes(values.storage.dtype)[1], values.dtype), ids, values, minimum)


@sized_by_values(axis=-1)
def bincount(x: Any, weights: Any = None, minlength: int = 0, sparse: bool = False) -> Tensor:
    """How often each integer from 0 up occurs, in a vector or in each row of a matrix.

    Args:
        x: Integers that are not negative.
        weights: What each occurrence counts for, in the shape of `x`. None means 1.
        minlength: The fewest bins to give.
        sparse: Only False.

    Examples:
        >>> ops.bincount([[0, 2, 2], [1, 1, 1]]).tolist()
        [[1, 0, 2], [0, 3, 0]]
    """
    if sparse:
        raise ValueError("Sparse tensors are not supported")
    ids = _host_indices("x", x)
    weights = ones(ids.shape, "int32") if weights is None else promote(weights, 0)[0]
    if ids.ndim not in (1, 2) or weights.shape != ids.shape:
        raise ValueError(f"bincount expects a vector or matrix, and weights like it, got {ids.shape}, {weights.shape}")
    if (ids < 0).any():
        raise ValueError(f"bincount expects no negative values, got {ids.min()}")
    rows, count = np.atleast_2d(ids), max(int(ids.max(initial=-1)) + 1, checks.integer("minlength", minlength, 0))
    bins = (rows + count * np.arange(len(rows))[:, None]).ravel()
    return reshape(_add_rows("bincount", bins, ravel(weights), (len(rows) * count,)), (*ids.shape[:-1], count))


@sized_by_values()
def nonzero(x: Any) -> tuple[Tensor, ...]:
    """For each axis, the indices of the elements that are not zero. As NumPy's `nonzero`."""
    return where(x)


@operation
def unravel_index(indices: Any, shape: Any) -> tuple[Tensor, ...]:
    """As NumPy's `unravel_index`."""
    flat = whole_numbers("indices", indices)
    return tuple(
        Tensor(each.astype(flat.dtype)) for each in namespace(flat.data).unravel_index(flat.data, sizes(shape))
    )
