"""Reductions and running totals that are built from the basic ones."""

import math
from typing import Any

from layerkit._common import checks
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.elementary import isfinite, isnan
from layerkit.ops.arrays.splitting import along, ravel
from layerkit.ops.basic.core import as_tensor, floating, ones, promote_floating, stop_gradient
from layerkit.ops.basic.elementwise import clip, exp, log, sqrt, square, where
from layerkit.ops.basic.integers import check_total
from layerkit.ops.basic.products import matmul
from layerkit.ops.basic.reductions import all, argmax, max, mean, min, var
from layerkit.ops.basic.shapes import LONG_SUM, broadcast_to, concatenate, flip, kept_shape, moveaxis, reshape, sum

__all__ = [
    "amax", "amin", "ptp", "prod", "std", "average", "logsumexp", "count_nonzero", "cov", "corrcoef", "cumsum",
    "cumprod", "diff", "nansum", "nanmean", "nanvar", "nanstd", "nanmax", "nanmin", "nanprod", "nancumsum",
    "nancumprod", "nanargmax", "nanargmin", "trapezoid", "vander",
]  # fmt: skip


def as_lines(x: Tensor, axis: Any, keepdims: bool) -> tuple[Tensor, tuple[int, ...]]:
    """The tensor with the axes to reduce made into one last axis, and the shape of the reduction."""
    axes = checks.axis_indices(axis, x.ndim)
    others = tuple(size for each, size in enumerate(x.shape) if each not in axes)
    moved = moveaxis(x, axes, tuple(range(len(others), x.ndim)))
    lines = reshape(moved, (*others, math.prod(x.shape[each] for each in axes)))
    return lines, kept_shape(x.shape, axes) if keepdims else others


def safe_sqrt(x: Tensor) -> Tensor:
    """The square root, with a gradient of 0 at 0: the spread of equal values must not put NaN into a model."""
    is_zero = x == 0
    return where(is_zero, 0, sqrt(where(is_zero, 1, x)))


def _accumulator(x: Any, dtype: Any) -> Tensor:
    x = as_tensor(x)
    if dtype is None and x.storage.dtype.kind != "f" and x.storage.dtype.itemsize < 4:
        dtype = "int32"
    return x if dtype is None else as_tensor(x, standardize_dtype(dtype))


@operation
def ptp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The largest value less the smallest. As NumPy's `ptp`."""
    return max(x, axis, keepdims) - min(x, axis, keepdims)


@operation
def prod(x: Any, axis: Any = None, keepdims: bool = False, dtype: Any = None) -> Tensor:
    """The product along the given axes, or of everything. As NumPy's `prod`."""
    lines, shape = as_lines(_accumulator(x, dtype), axis, keepdims)
    check_total("prod", lambda wide: wide.prod(-1), lines)
    # Multiplying by halves needs no division in the gradient, which is therefore right where there are zeros.
    while (count := lines.shape[-1]) > 1:
        half = count // 2
        lines = concatenate([lines[..., :half] * lines[..., half : 2 * half], lines[..., 2 * half :]], -1)
    return reshape(lines, shape) if count else ones(shape, lines.dtype)


@operation
def std(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The square root of `var`. Its gradient is 0 where the values are all equal. As NumPy's `std`."""
    return safe_sqrt(var(x, axis, keepdims))


@operation
def average(x: Any, axis: Any = None, weights: Any = None) -> Tensor:
    """The mean, with weights of the shape of `x` or one for each entry along `axis`. As NumPy's `average`."""
    if weights is None:
        return mean(x, axis)
    x, weights = promote_floating(x, weights)
    lines, _ = as_lines(x, axis, False)
    if weights.shape == x.shape:
        weights, _ = as_lines(weights, axis, False)
    elif axis is None or weights.shape != tuple(x.shape[each] for each in checks.axis_indices(axis, x.ndim)):
        raise ValueError(f"average expects weights of shape {x.shape}, or along axis={axis}, got {weights.shape}")
    else:
        weights = ravel(weights)
    return sum(lines * weights, -1) / sum(weights, -1)


@operation
def logsumexp(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """`log(sum(exp(x)))`, without overflow.

    Args:
        x: A tensor.
        axis: The axis or axes to sum over. None means all.
        keepdims: Whether they stay, with size 1.

    Examples:
        >>> ops.logsumexp([1000.0, 0.0]).item()
        1000.0
    """
    x = floating(x)
    peak = max(stop_gradient(x), axis, keepdims=True, initial=-math.inf)
    peak = where(isfinite(peak), peak, 0)
    total = sum(exp(x - peak), axis, keepdims)
    is_zero = total == 0
    return where(is_zero, -math.inf, log(where(is_zero, 1, total)) + reshape(peak, total.shape))


@operation
def count_nonzero(x: Any, axis: Any = None) -> Tensor:
    """How many values are not zero. As NumPy's `count_nonzero`."""
    return sum(as_tensor(x, "bool"), axis)


@operation
def cov(x: Any) -> Tensor:
    """The unbiased covariances of the rows of a matrix, or the variance of a vector. As NumPy's `cov`."""
    x = floating(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"cov expects a vector or a matrix with a variable in each row, got shape {x.shape}")
    x = x[0] if x.shape[:-1] == (1,) else x
    centered = x - mean(x, -1, keepdims=True)
    return matmul(centered, centered.T) / (x.shape[-1] - 1)


@operation
def corrcoef(x: Any) -> Tensor:
    """The correlations of the rows of a matrix. As NumPy's `corrcoef`."""
    x = floating(x)
    return clip(cov(x / std(x, -1, keepdims=True)) * ((x.shape[-1] - 1) / x.shape[-1]), -1, 1)


def _running(x: Any, axis: Any, dtype: Any) -> tuple[Tensor, int]:
    x = _accumulator(ravel(x) if axis is None else x, dtype)
    if len(axes := checks.axis_indices(axis, x.ndim)) != 1:
        raise ValueError(f"A running total expects one axis, got axis={axis!r}")
    return x, axes[0]


@operation
def cumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running sum along an axis, or of the flattened tensor. As NumPy's `cumsum`."""
    x, axis = _running(x, axis, dtype)
    check_total("cumsum", lambda wide: wide.cumsum(axis), x)
    is_long = x.dtype == "float32" and x.shape[axis] > LONG_SUM
    totals = x.data.cumsum(axis, "float64" if is_long else x.storage.dtype).astype(x.storage.dtype, copy=False)
    return record(totals, (x, lambda g: flip(cumsum(flip(g, axis), axis), axis)))


@operation
def cumprod(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """The running product along an axis, or of the flattened tensor. As NumPy's `cumprod`."""
    (x, axis), reach = _running(x, axis, dtype), 1
    check_total("cumprod", lambda wide: wide.cumprod(axis), x)
    while reach < x.shape[axis]:  # each round doubles the terms that an entry covers; as in `prod`, nothing divides
        extended = x[along(axis, slice(reach, None))] * x[along(axis, slice(-reach))]
        x, reach = concatenate([x[along(axis, slice(reach))], extended], axis), 2 * reach
    return x


@operation
def diff(a: Any, n: int = 1, axis: int = -1) -> Tensor:
    """The differences of neighbours along an axis, taken `n` times. As NumPy's `diff`."""
    x = as_tensor(a)
    axis = checks.axis_index(axis, x.ndim)
    for _ in range(checks.integer("n", n, 0)):
        later, earlier = x[along(axis, slice(1, None))], x[along(axis, slice(-1))]
        x = later != earlier if x.dtype == "bool" else later - earlier
    return x


@operation
def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Tensor:
    """As NumPy's `trapezoid`."""
    y, widths = promote_floating(y, dx if x is None else x)
    if x is not None:
        widths = diff(widths) if widths.ndim == 1 else diff(moveaxis(widths, axis, -1))
    elif widths.ndim:
        widths = moveaxis(widths[(None,) * (y.ndim - widths.ndim)], axis, -1)
    y = moveaxis(y, axis, -1)
    return sum((y[..., 1:] + y[..., :-1]) * widths, -1) / 2


@operation
def vander(x: Any, N: int | None = None, increasing: bool = False) -> Tensor:
    """As NumPy's `vander`."""
    x = as_tensor(x)
    if x.ndim != 1:
        raise ValueError(f"vander expects a vector, got shape {x.shape}")
    count = len(x) if N is None else checks.integer("N", N, 0)
    factors = concatenate([ones((len(x), 1), x.dtype), broadcast_to(x[:, None], (len(x), count))], 1)
    powers = cumprod(factors[:, :count], 1, x.dtype)
    return powers if increasing else flip(powers, 1)


def _nan_as(value: float, x: Any) -> Tensor:
    x = as_tensor(x)
    return where(isnan(x), value, x) if x.storage.dtype.kind == "f" else x


@operation
def nanprod(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """As NumPy's `nanprod`."""
    return prod(_nan_as(1, x), axis, keepdims)


@operation
def nancumsum(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """As NumPy's `nancumsum`."""
    return cumsum(_nan_as(0, x), axis, dtype)


@operation
def nancumprod(x: Any, axis: int | None = None, dtype: Any = None) -> Tensor:
    """As NumPy's `nancumprod`."""
    return cumprod(_nan_as(1, x), axis, dtype)


@operation
def nansum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The sum of the values that are not NaN. As NumPy's `nansum`."""
    return sum(_nan_as(0, x), axis, keepdims)


@operation
def nanmean(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The mean of the values that are not NaN. As NumPy's `nanmean`."""
    return nansum(floating(x), axis, keepdims) / sum(~isnan(x), axis, keepdims)


@operation
def nanvar(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The biased variance of the values that are not NaN. As NumPy's `nanvar`."""
    x, missing = floating(x), isnan(x)
    deviations = where(missing, 0, x - nanmean(x, axis, keepdims=True))
    return sum(square(deviations), axis, keepdims) / sum(~missing, axis, keepdims)


@operation
def nanstd(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The square root of `nanvar`. As NumPy's `nanstd`."""
    return safe_sqrt(nanvar(x, axis, keepdims))


def _nan_extreme(extreme: Any, worst: float, x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    if x.storage.dtype.kind != "f":
        return extreme(x, axis, keepdims)
    return where(all(isnan(x), axis, keepdims), math.nan, extreme(_nan_as(worst, x), axis, keepdims))


@operation
def nanmax(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The largest value that is not NaN. As NumPy's `nanmax`."""
    return _nan_extreme(max, -math.inf, as_tensor(x), axis, keepdims)


@operation
def nanmin(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The smallest value that is not NaN. As NumPy's `nanmin`."""
    return _nan_extreme(min, math.inf, as_tensor(x), axis, keepdims)


def _index_of(extreme: Any, x: Tensor, axis: int | None, keepdims: bool) -> Tensor:
    return where(all(isnan(x), axis, keepdims), -1, argmax(x == extreme(x, axis, keepdims=True), axis, keepdims))


@operation
def nanargmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """As NumPy's `nanargmax`, but -1 where every value is NaN."""
    return _index_of(nanmax, as_tensor(x), axis, keepdims)


@operation
def nanargmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """As NumPy's `nanargmin`, but -1 where every value is NaN."""
    return _index_of(nanmin, as_tensor(x), axis, keepdims)


amax = max
amin = min
