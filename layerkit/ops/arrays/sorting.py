"""Ops that depend on the order of values. NaN counts as the largest, and of equal values the earliest comes first."""

import math
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import operation, sized_by_values
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import is_on_gpu, namespace
from layerkit.ops.arrays.creation import full
from layerkit.ops.arrays.elementary import ceil, floor, isfinite, isnan, round
from layerkit.ops.arrays.splitting import ravel
from layerkit.ops.arrays.statistics import as_lines
from layerkit.ops.basic.core import as_tensor, floating, sizes, stop_gradient
from layerkit.ops.basic.elementwise import maximum, minimum, where
from layerkit.ops.basic.integers import promote_to_compare
from layerkit.ops.basic.shapes import concatenate, moveaxis, reshape, sum, take, take_along_axis

__all__ = [
    "sort", "argsort", "argpartition", "top_k", "in_top_k", "searchsorted", "digitize", "isin", "median", "quantile",
    "percentile", "nanmedian", "nanquantile", "nanpercentile", "unique", "histogram",
]  # fmt: skip


class TopK(NamedTuple):
    values: Tensor
    indices: Tensor


@operation
def argsort(x: Any, axis: int | None = -1) -> Tensor:
    """As NumPy's `argsort`."""
    x = as_tensor(x)
    x, axis = (ravel(x), 0) if axis is None or not x.ndim else (x, checks.axis_index(axis, x.ndim))
    values, xp = x.data, namespace(x.data)
    if is_on_gpu(values) and values.dtype.kind == "f":  # a radix sort puts a NaN first if its sign bit is set
        values = xp.where(xp.isnan(values), xp.nan, values)
    return Tensor(xp.argsort(values, axis, kind="stable").astype("int32"))


@operation
def sort(x: Any, axis: int | None = -1) -> Tensor:
    """Each line along an axis, or the flattened tensor, in ascending order. As NumPy's `sort`."""
    return take_along_axis(x, argsort(x, axis), axis)


@operation
def argpartition(x: Any, kth: int, axis: int | None = -1) -> Tensor:
    """As NumPy's `argpartition`."""
    order = argsort(x, axis)
    if not checks.is_integer(kth) or not -order.shape[axis or 0] <= kth < order.shape[axis or 0]:
        raise ValueError(f"kth must be an index into {order.shape[axis or 0]} values, got {kth}")
    return order


@operation
def top_k(x: Any, k: int, sorted: bool = True, is_stable: bool = True) -> TopK:
    """The `k` largest values along the last axis, largest first, as `(values, indices)`.

    Args:
        x: A tensor with at least `k` values along its last axis.
        k: How many to keep.
        sorted: Changes nothing: the result is always sorted.
        is_stable: Changes nothing: of equal values the earliest always comes first.

    Examples:
        >>> values, indices = ops.top_k([3, 9, 5], 2)
        >>> values.tolist(), indices.tolist()
        ([9, 5], [1, 2])
    """
    x, count = as_tensor(x), checks.integer("k", sizes(k)[0], 0)
    if not x.ndim or count > x.shape[-1]:
        raise ValueError(f"top_k expects at least k={count} values along the last axis, got shape {x.shape}")
    # Sorting the reversed line and reading it backwards keeps ties in order, and negates nothing that is unsigned.
    indices = x.shape[-1] - 1 - argsort(x[..., ::-1])[..., ::-1][..., :count]
    return TopK(take_along_axis(x, indices, -1), indices)


@operation
def in_top_k(targets: Any, predictions: Any, k: int) -> Tensor:
    """Whether fewer than `k` classes score higher than the target. A target whose score is NaN is never among them.

    Args:
        targets: The class of each sample.
        predictions: `(..., classes)`: the scores.
        k: How many of the best classes count.

    Examples:
        >>> ops.in_top_k([0, 2], [[1, 5, 3], [1, 5, 3]], 2).tolist()
        [False, True]
    """
    targets, scores = as_tensor(targets), stop_gradient(predictions)
    if not scores.ndim or targets.shape != scores.shape[:-1]:
        raise ValueError(f"in_top_k expects one target for each row of shape {scores.shape}, got {targets.shape}")
    checks.indices("target", targets.on_host(), scores.shape[-1])
    own = take_along_axis(scores, targets[..., None], -1)
    return (sum(scores > own, -1) < k) & ~isnan(own[..., 0])


@operation
def searchsorted(sorted_sequence: Any, values: Any, side: str = "left") -> Tensor:
    """As NumPy's `searchsorted`."""
    check_choice("side", side, ("left", "right"))
    sequence, values = promote_to_compare(sorted_sequence, values)
    if sequence.ndim != 1:
        raise ValueError(f"searchsorted expects a vector to search in, got shape {sequence.shape}")
    return Tensor(namespace(values.data).searchsorted(sequence.data, values.data, side).astype("int32"))


@operation
def digitize(x: Any, bins: Any) -> Tensor:
    """The bin that each value is in, given edges that rise or fall. As NumPy's `digitize`."""
    x, bins = promote_to_compare(x, bins)
    return Tensor(namespace(x.data).digitize(x.data, bins.data).astype("int32"))


@operation
def isin(x1: Any, x2: Any, assume_unique: bool = False, invert: bool = False) -> Tensor:
    """Whether each element of `x1` is somewhere in `x2`. As NumPy's `isin`."""
    a, b = promote_to_compare(x1, x2)
    return Tensor(namespace(a.data).isin(a.data, b.data, invert=invert))


def _quantile(x: Any, q: Any, whole: int, axis: Any, method: str, keepdims: bool, skip_nan: bool) -> Tensor:
    check_choice("method", method, ("linear", "lower", "higher", "midpoint", "nearest"))
    (lines, shape), shares = as_lines(floating(x), axis, keepdims), as_tensor(q, "float64")
    if not lines.shape[-1] or not all(0 <= share <= whole for share in shares.on_host().flat):
        raise ValueError(f"Expected some values, and q from 0 to {whole}, got {lines.shape[-1]} values and q={q!r}")
    ordered = sort(lines)
    places = ravel(shares) / whole * maximum(sum(~isnan(ordered), -1, keepdims=True) - 1, 0)
    lower, higher = floor(places), ceil(places)
    places = {"lower": lower, "higher": higher, "midpoint": (lower + higher) / 2, "nearest": round(places)}.get(
        method, places
    )
    # At a value itself, the slope for q is that of the step to the next.
    steps = as_tensor(floor(places), "int32")
    below, above = (take_along_axis(ordered, minimum(steps + i, lines.shape[-1] - 1), -1) for i in (0, 1))
    weight = as_tensor(places - floor(places), lines.dtype)
    is_idle = (weight == 0) & ~(isfinite(below) & isfinite(above))  # then an infinity is not multiplied by 0
    values = where(is_idle, below, where(is_idle, 0, below) * (1 - weight) + where(is_idle, 0, above) * weight)
    values = values if skip_nan else where(isnan(ordered[..., -1:]), math.nan, values)
    return reshape(moveaxis(values, -1, 0), (*shares.shape, *shape))


@operation
def quantile(x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Tensor:
    """As NumPy's `quantile`, by the method "linear", "lower", "higher", "midpoint" or "nearest"."""
    return _quantile(x, q, 1, axis, method, keepdims, skip_nan=False)


@operation
def nanquantile(x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Tensor:
    """As NumPy's `nanquantile`, by one of the methods of `quantile`."""
    return _quantile(x, q, 1, axis, method, keepdims, skip_nan=True)


@operation
def percentile(x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Tensor:
    """As NumPy's `percentile`, by one of the methods of `quantile`."""
    return _quantile(x, q, 100, axis, method, keepdims, skip_nan=False)


@operation
def nanpercentile(x: Any, q: Any, axis: Any = None, method: str = "linear", keepdims: bool = False) -> Tensor:
    """As NumPy's `nanpercentile`, by one of the methods of `quantile`."""
    return _quantile(x, q, 100, axis, method, keepdims, skip_nan=True)


@operation
def median(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """As NumPy's `median`."""
    return quantile(x, 0.5, axis, keepdims=keepdims)


@operation
def nanmedian(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """As NumPy's `nanmedian`."""
    return nanquantile(x, 0.5, axis, keepdims=keepdims)


@operation
def histogram(x: Any, bins: Any = 10, range: tuple[float, float] | None = None) -> tuple[Tensor, Tensor]:
    """The counts in a number of equal bins, or between the edges given, and the edges. As NumPy's `histogram`."""
    x = as_tensor(x)
    counts, edges = np.histogram(x.on_host() + 0, np.asarray(bins), range)  # adding 0 makes booleans numbers
    return as_tensor(counts, "int32"), as_tensor(edges, floating(x).dtype)


@sized_by_values(axis=None, unless="size")
def unique(
    x: Any,
    sorted: bool = True,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
    size: int | None = None,
    fill_value: Any = None,
) -> Any:
    """The distinct values in ascending order, followed by any extras that are asked for. Each NaN is distinct.

    Args:
        x: A tensor.
        sorted: Changes nothing: the result is always sorted.
        return_index: Whether to give where each first occurs.
        return_inverse: Whether to give, for each element of `x`, its index among them.
        return_counts: Whether to give how often each occurs.
        axis: Compare whole slices along this axis. None compares elements.
        size: Cut the result to this many, or fill it up to that.
        fill_value: What fills it up. None means 0.

    Examples:
        >>> [each.tolist() for each in ops.unique([7, 3, 7], return_counts=True)]
        [[3, 7], [1, 2]]
    """
    x = as_tensor(x)
    _, first, inverse, counts = np.unique(x.on_host(), True, True, True, axis, equal_nan=False)
    inverse = inverse.reshape(x.shape if axis is None else -1)
    x, axis = (ravel(x), 0) if axis is None else (x, checks.axis_index(axis, x.ndim))
    values = take(x, first[:size], axis)
    if size is not None:
        spare = size - values.shape[axis]
        filler = full((*x.shape[:axis], spare, *x.shape[axis + 1 :]), 0 if fill_value is None else fill_value, x.dtype)
        values = concatenate([values, filler], axis)
        first, counts = np.append(first[:size], np.resize(first[:1], spare)), np.pad(counts[:size], (0, spare))
    extras = [(first, return_index), (inverse, return_inverse), (counts, return_counts)]
    wanted = [as_tensor(extra, "int32") for extra, is_wanted in extras if is_wanted]
    return (values, *wanted) if wanted else values
