"""Matrix decompositions, and the norms and least squares that rest on them."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.complex import ComplexTensor
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record, record_joint
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace, to_device
from layerkit.ops.arrays.creation import arange, eye
from layerkit.ops.arrays.splitting import tril
from layerkit.ops.arrays.statistics import safe_sqrt
from layerkit.ops.basic.core import floating, promote_floating, stop_gradient, zeros, zeros_like
from layerkit.ops.basic.elementwise import absolute, divide_no_nan, record_unary, square, where
from layerkit.ops.basic.reductions import argmax, max, min
from layerkit.ops.basic.shapes import concatenate, kept_shape, moveaxis, pad, reshape, sum, take_along_axis
from layerkit.ops.linalg.solving import factor, matrices, right_sides, solve_triangular, transposed

__all__ = ["cholesky", "qr", "eig", "eigh", "lu_factor", "svd", "pinv", "lstsq", "matrix_rank", "norm", "cdist"]


def _symmetric(x: Tensor) -> Tensor:
    return (x + transposed(x)) / 2


def _mirrored(x: Tensor) -> Tensor:
    """The symmetric matrix with this lower triangle."""
    return tril(x) + transposed(tril(x, -1))


def _record_factors(x: Tensor, values: Sequence[Array], rule: Callable[..., Tensor]) -> list[Tensor]:
    """`record_joint` for a rule that takes the factors and then their gradients, each None if it has none."""
    factors = record_joint(values, [x], lambda upstream, _: [rule(*map(Tensor, values, keys), *upstream)])
    keys = [each.key for each in factors]
    return factors


def _without_derivative(x: Tensor, values: Array, refusal: str) -> Tensor:
    """Values that depend on `x` and have no derivative. A gradient that reaches them raises, and `jvp` gives NaN."""

    def rule(g: Tensor) -> Tensor:
        if g.data.any():
            raise ValueError(refusal)
        return record(zeros_like(x).data, (g, lambda _: zeros_like(g) + math.nan))

    return record(values, (x, rule))


def _completed(x: Tensor, columns: Tensor, basis: Array) -> Tensor:
    """Appends the rest of an orthonormal basis, which is arbitrary."""
    if columns.shape == basis.shape:
        return columns
    refusal = "The vectors that complete a basis have no gradient. Use full_matrices=False or mode='reduced'"
    return concatenate([columns, _without_derivative(x, basis[..., columns.shape[-1] :], refusal)], -1)


def _over_gaps(x: Tensor, values: Tensor) -> Tensor:
    """`x[i, j] / (values[j] - values[i])`, and 0 on the diagonal."""
    on_diagonal = eye(values.shape[-1], dtype="bool")
    return where(on_diagonal, 0, x / where(on_diagonal, 1, values[..., None, :] - values[..., None]))


@operation
def cholesky(x: Any, upper: bool = False) -> Tensor:
    """As NumPy's `linalg.cholesky`, but of `(x + x.T) / 2`."""
    x = _symmetric(matrices("cholesky", x))

    def rule(g: Tensor, root: Tensor) -> Tensor:
        half = solve_triangular(transposed(root), _mirrored(transposed(root) @ g) / 2)
        return solve_triangular(transposed(root), transposed(half))

    root = record_unary(x, factor("cholesky", "positive definite", x.data), rule)
    return transposed(root) if upper else root


def _qr_rule(q: Tensor, r: Tensor, dq: Tensor | None, dr: Tensor | None) -> Tensor:
    dq, dr = zeros_like(q) if dq is None else dq, zeros_like(r) if dr is None else dr
    return transposed(solve_triangular(r, transposed(dq + q @ _mirrored(r @ transposed(dr) - transposed(dq) @ q))))


@operation
def qr(x: Any, mode: str = "reduced") -> tuple[Tensor, Tensor]:
    """As NumPy's `linalg.qr`, in the mode "reduced" or "complete"."""
    x, mode = matrices("qr", x, square=False), check_choice("mode", mode, ("reduced", "complete"))
    rows, columns = x.shape[-2:]
    if rows < columns:
        q, r = qr(x[..., :rows])
        return q, concatenate([r, transposed(q) @ x[..., rows:]], -1)
    basis, triangle = namespace(x.data).linalg.qr(x.data, mode)
    q, r = _record_factors(x, [basis[..., :columns], triangle[..., :columns, :]], _qr_rule)
    return _completed(x, q, basis), pad(r, [*[(0, 0)] * (x.ndim - 2), (0, basis.shape[-1] - columns), (0, 0)])


def _eigh_rule(w: Tensor, v: Tensor, dw: Tensor | None, dv: Tensor | None) -> Tensor:
    left = zeros_like(v) if dw is None else v * dw[..., None, :]
    return (left if dv is None else left + v @ _over_gaps(transposed(v) @ dv, w)) @ transposed(v)


@operation
def eigh(x: Any) -> tuple[Tensor, Tensor]:
    """As NumPy's `linalg.eigh`, but of `(x + x.T) / 2`."""
    x = _symmetric(matrices("eigh", x))
    values, vectors = _record_factors(x, tuple(namespace(x.data).linalg.eigh(x.data)), _eigh_rule)
    return values, vectors


@operation
def eig(x: Any) -> tuple[ComplexTensor, ComplexTensor]:
    """As NumPy's `linalg.eig`, always complex. Only the eigenvalues have a gradient, and only a first."""
    x = matrices("eig", x)
    values, vectors = np.linalg.eig(x.on_host())

    def parts(z: np.ndarray) -> list[Array]:
        return [to_device(np.array(part, x.dtype)) for part in (z.real, z.imag)]

    def fixed(z: np.ndarray) -> ComplexTensor:
        refusal = "eig has only the first derivative of its eigenvalues. For a symmetric matrix use eigh"
        return ComplexTensor(*(_without_derivative(x, part, refusal) for part in parts(z)))

    def rule(upstream: list[Any], _: list[bool]) -> list[Tensor]:
        a, b = (0 if g is None else g[..., None] for g in upstream)
        left, right = fixed(factor("inv", "diagonalisable", vectors)), fixed(vectors)
        return [transposed(right.real @ (left.real * a + left.imag * b) - right.imag @ (left.imag * a - left.real * b))]

    return ComplexTensor(*record_joint(parts(values), [x], rule)), fixed(vectors)


@operation
def lu_factor(x: Any) -> tuple[Tensor, Tensor]:
    """Gaussian elimination with row exchanges, as `(lu, pivots)`.

    `lu` holds U on and above its diagonal, and below it L, whose own diagonal is 1. Step `i` exchanged the rows `i`
    and `pivots[i]`.

    Args:
        x: A matrix, or a batch of them.

    Examples:
        >>> lu, pivots = ops.lu_factor([[1, 2], [2, 2]])
        >>> lu.tolist(), pivots.tolist()
        ([[2.0, 2.0], [0.5, 1.0]], [1, 1])
    """
    x = matrices("lu_factor", x, square=False)
    rows, columns, pivots = arange(x.shape[-2])[:, None], arange(x.shape[-1]), [zeros((*x.shape[:-2], 0), "int32")]
    for step in range(sorted(x.shape[-2:])[0]):
        pivot = step + argmax(absolute(x[..., step:, step, None]), -2, keepdims=True)
        x = take_along_axis(x, where(rows == step, pivot, where(rows == pivot, step, rows)), -2)
        ratios = where(rows > step, divide_no_nan(x[..., step, None], x[..., step, step, None, None]), 0)
        remainder = where(columns == step, ratios, x - ratios * x[..., step, None, :])
        x = where((rows > step) & (columns >= step), remainder, x)
        pivots.append(pivot[..., 0])
    return x, concatenate(pivots, -1)


def _through_vectors(u: Tensor, s: Tensor, v: Tensor, du: Tensor) -> Tensor:
    """The gradient of `u @ diag(s) @ v.T` that comes through `u`."""
    inside, row = transposed(u) @ du, s[..., None, :]
    turned = u @ (_over_gaps(inside - transposed(inside), square(s)) * row)
    return (turned if u.shape[-1] == u.shape[-2] else turned + (du - u @ inside) / row) @ transposed(v)


def _svd_rule(u: Tensor, s: Tensor, v: Tensor, du: Tensor | None, ds: Tensor | None, dv: Tensor | None) -> Tensor:
    total = (u * (zeros_like(s) if ds is None else ds)[..., None, :]) @ transposed(v)
    if du is not None:
        total = total + _through_vectors(u, s, v, du)
    return total if dv is None else total + transposed(_through_vectors(v, s, u, dv))


@operation
def svd(x: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    """As NumPy's `linalg.svd`."""
    x = matrices("svd", x, square=False)
    left, values, right = namespace(x.data).linalg.svd(x.data, full_matrices and compute_uv)
    right, count = right.swapaxes(-1, -2), values.shape[-1]
    u, s, v = _record_factors(x, [left[..., :count], values, right[..., :count]], _svd_rule)
    return (_completed(x, u, left), s, transposed(_completed(x, v, right))) if compute_uv else s


def _rounding(x: Tensor) -> float:
    """The share of the largest singular value below which another is rounding error."""
    return float(np.finfo(x.dtype).eps) * sorted(x.shape[-2:])[1]


@operation
def pinv(x: Any, rcond: float | None = None) -> Tensor:
    """The pseudo-inverse. Singular values up to `rcond` times the largest count as zero. As NumPy's `linalg.pinv`."""
    x = matrices("pinv", x, square=False)
    u, s, vh = svd(stop_gradient(x), full_matrices=False)
    kept = where(s > s[..., :1] * (10 * _rounding(x) if rcond is None else rcond), s, 0)

    def rule(g: Tensor, p: Tensor) -> Tensor:  # Golub and Pereyra's, for a constant rank
        left, right = transposed(g) @ p @ transposed(p), transposed(p) @ p @ transposed(g)
        return left - x @ (p @ left) + right - (right @ p) @ x - transposed(p) @ g @ transposed(p)

    return record_unary(x, transposed(divide_no_nan(u, kept[..., None, :]) @ vh).data, rule)


@operation
def lstsq(a: Any, b: Any, rcond: float | None = None) -> Tensor:
    """The shortest `x` that brings `a @ x` nearest to `b`.

    Args:
        a: Matrices `(..., m, n)`.
        b: The right sides: vectors `(..., m)` or matrices `(..., m, k)`.
        rcond: Singular values up to this share of the largest count as zero. None means rounding error.

    Examples:
        >>> round(ops.lstsq([[1], [1]], [2, 4]).item(), 4)
        3.0
    """
    a, b = promote_floating(a, b)
    columns, index = right_sides("lstsq", a := matrices("lstsq", a, square=False), b)
    return (pinv(a, _rounding(a) if rcond is None else rcond) @ columns)[index]


@operation
def matrix_rank(x: Any, tol: float | None = None) -> Tensor:
    """The number of singular values above `tol`, or above rounding error. As NumPy's `linalg.matrix_rank`."""
    x = stop_gradient(matrices("matrix_rank", x, square=False))
    s = svd(x, compute_uv=False)
    return sum(s > (s[..., :1] * _rounding(x) if tol is None else tol), -1)


def _vector_norm(x: Tensor, order: Any, axis: Any) -> Tensor:
    if order in (None, 2):
        return safe_sqrt(sum(square(x), axis))
    if isinstance(order, str):
        raise ValueError(f"ord must be a number for the norm of a vector, got {order!r}")
    if order == 0:
        return sum(x != 0, axis).astype(x.dtype)
    if math.isinf(order):
        return (max if order > 0 else min)(absolute(x), axis)
    total = sum(absolute(x) ** order, axis)
    return where(total == 0, 0, where(total == 0, 1, total) ** (1 / order))


def _matrix_norm(x: Tensor, order: Any) -> Tensor:
    if order in (None, "fro"):
        return _vector_norm(x, 2, (-2, -1))
    if order == "nuc":
        return sum(svd(x, compute_uv=False), -1)
    if isinstance(order, str) or abs(order) not in (1, 2, math.inf):
        raise ValueError(f"ord must be 'fro', 'nuc', or plus or minus 1, 2 or inf for a matrix, got {order!r}")
    sizes = svd(x, compute_uv=False) if abs(order) == 2 else sum(absolute(x), -2 if abs(order) == 1 else -1)
    return (max if order > 0 else min)(sizes, -1)


@operation
def norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Tensor:
    """A vector or matrix norm, as NumPy's `linalg.norm`. The gradient at a norm of 0 is 0."""
    x = floating(x)
    axes = checks.axis_indices(axis, x.ndim)
    if len(axes) == 1 or (ord is None and axis is None):
        result = _vector_norm(x, ord, axes)
    elif len(axes) == 2:
        result = _matrix_norm(moveaxis(x, axes, (-2, -1)), ord)
    else:
        raise ValueError(f"norm expects one axis or two, got axis={axis!r} and ord={ord!r} for shape {x.shape}")
    return reshape(result, kept_shape(x.shape, axes)) if keepdims else result


@operation
def cdist(x: Any, y: Any) -> Tensor:
    """The Euclidean distance from each row of `x` to each row of `y`.

    Args:
        x: `(..., m, d)`.
        y: `(..., n, d)`.

    Examples:
        >>> ops.cdist([[0, 0]], [[3, 4], [0, 1]]).tolist()
        [[5.0, 1.0]]
    """
    x, y = promote_floating(x, y)
    if x.ndim < 2 or y.ndim < 2 or x.shape[-1] != y.shape[-1]:
        raise ValueError(f"cdist expects shapes (..., m, d) and (..., n, d), got {x.shape} and {y.shape}")
    return norm(x[..., None, :] - y[..., None, :, :], axis=-1)
