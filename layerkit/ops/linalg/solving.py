"""Linear systems, inverses and determinants. Axes in front of the last two are batch axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit.autodiff.symbolic import is_rehearsal, operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace, raising_linalg_errors
from layerkit.ops.arrays.creation import eye
from layerkit.ops.arrays.splitting import triu
from layerkit.ops.basic.core import as_tensor, floating, promote_floating
from layerkit.ops.basic.elementwise import record_unary, where
from layerkit.ops.basic.shapes import broadcast_to, flip, swapaxes

__all__ = ["solve", "solve_triangular", "inv", "cholesky_inverse", "det", "slogdet", "logdet", "matrix_power"]


def matrices(op: str, x: Any, square: bool = True) -> Tensor:
    x = floating(x)
    if x.ndim < 2 or (square and x.shape[-1] != x.shape[-2]):
        raise ValueError(f"{op} expects {'square ' * square}matrices in the last two axes, got shape {x.shape}")
    # The zeros that stand in for a symbolic tensor would be singular.
    return broadcast_to(eye(x.shape[-2], x.shape[-1], dtype=x.dtype), x.shape) if is_rehearsal() else x


def transposed(x: Tensor) -> Tensor:
    return swapaxes(x, -1, -2)


def factor(name: str, needs: str, *arrays: Array) -> Array:
    """Calls a function of `linalg` that may fail, by raising or by returning NaN."""
    xp = namespace(arrays[0])
    try:
        with raising_linalg_errors(arrays[0]):
            result = getattr(xp.linalg, name)(*arrays)
        if xp.isfinite(result).all() or not all(xp.isfinite(array).all() for array in arrays):
            return result
    except np.linalg.LinAlgError:
        pass
    raise ValueError(f"{name} expects matrices that are {needs}, and one in shape {arrays[0].shape} is not")


def _solve(a: Tensor, b: Tensor) -> Tensor:
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    a, b = (broadcast_to(each, (*batch, *each.shape[-2:])) for each in (a, b))
    value = factor("solve", "invertible", a.data, b.data)

    def for_matrix(g: Tensor) -> Tensor:
        return -_solve(transposed(a), g) @ transposed(Tensor(value, key))

    x = record(value, (a, for_matrix), (b, lambda g: _solve(transposed(a), g)))
    key = x.key
    return x


def right_sides(op: str, a: Tensor, b: Tensor) -> tuple[Tensor, Sequence[Any]]:
    """`b` as columns, and the index that gives the solution the same form as `b`."""
    is_vector = b.ndim == 1 or b.ndim == a.ndim - 1
    if not b.ndim or b.shape[-1 if is_vector else -2] != a.shape[-2]:
        raise ValueError(f"{op} expects b with {a.shape[-2]} rows, for a of shape {a.shape}, got shape {b.shape}")
    return (b[..., None], (..., 0)) if is_vector else (b, (...,))


@operation
def solve(a: Any, b: Any) -> Tensor:
    """As NumPy's `linalg.solve`. `b` holds vectors if it has one axis, or one fewer than `a`."""
    a, b = promote_floating(a, b)
    columns, index = right_sides("solve", a := matrices("solve", a), b)
    return _solve(a, columns)[index]


@operation
def solve_triangular(a: Any, b: Any, lower: bool = False) -> Tensor:
    """`solve`, reading only one triangle of `a`.

    Args:
        a: Square matrices.
        b: The right sides: matrices, or vectors if it has one axis, or one fewer than `a`.
        lower: Whether to read the lower triangle, and not the upper.

    Examples:
        >>> ops.solve_triangular([[2, 0], [1, 1]], [4, 5], lower=True).tolist()
        [2.0, 3.0]
    """
    a, b = promote_floating(a, b)
    columns, index = right_sides("solve_triangular", a := matrices("solve_triangular", a), b)
    if lower:  # on an upper triangle elimination exchanges no rows, so it is plain substitution
        return flip(_solve(triu(flip(a, (-2, -1))), flip(columns, -2)), -2)[index]
    return _solve(triu(a), columns)[index]


@operation
def inv(x: Any) -> Tensor:
    """The inverse. As NumPy's `linalg.inv`."""
    x = matrices("inv", x)
    return record_unary(x, factor("inv", "invertible", x.data), lambda g, y: -transposed(y) @ g @ transposed(y))


@operation
def cholesky_inverse(x: Any, upper: bool = False) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `x`.

    Args:
        x: What `cholesky` gave.
        upper: What it was given as `upper`.

    Examples:
        >>> ops.cholesky_inverse(ops.cholesky([[4, 0], [0, 16]])).tolist()
        [[0.25, 0.0], [0.0, 0.0625]]
    """
    x = matrices("cholesky_inverse", x)
    root = solve_triangular(transposed(x) if upper else x, broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape), True)
    return transposed(root) @ root


def _cofactors(x: Tensor, determinant: Tensor) -> Tensor:
    if not (determinant.data == 0).any():
        return determinant[..., None, None] * transposed(inv(x))
    size = x.shape[-1]  # there is no inverse, so each minor is worked out
    others = np.array([np.delete(np.arange(size), each) for each in range(size)])
    signs = as_tensor((-1) ** np.add.outer(np.arange(size), np.arange(size)), x.dtype)
    return signs * det(x[..., others[:, None, :, None], others[None, :, None, :]])


@operation
def det(x: Any) -> Tensor:
    """The determinant. As NumPy's `linalg.det`."""
    x = matrices("det", x)
    return record_unary(x, namespace(x.data).linalg.det(x.data), lambda g, y: g[..., None, None] * _cofactors(x, y))


@operation
def slogdet(x: Any) -> tuple[Tensor, Tensor]:
    """The sign of the determinant, and the logarithm of its size. As NumPy's `linalg.slogdet`."""
    x = matrices("slogdet", x)
    sign, logarithm = namespace(x.data).linalg.slogdet(x.data)
    return Tensor(sign), record(logarithm, (x, lambda g: g[..., None, None] * transposed(inv(x))))


@operation
def logdet(x: Any) -> Tensor:
    """The logarithm of the determinant, which may itself be too large or small to hold. It is NaN for a negative one.

    Args:
        x: Square matrices.

    Examples:
        >>> round(float(ops.logdet(np.e * np.eye(1000))))
        1000
    """
    sign, logarithm = slogdet(x)
    return where(sign < 0, math.nan, logarithm)


@operation
def matrix_power(x: Any, n: int) -> Tensor:
    """The product of `n` copies of a matrix, or of its inverse if `n` is negative. As NumPy's `linalg.matrix_power`."""
    x = as_tensor(x)
    if not checks.is_integer(n):
        raise TypeError(f"n must be an integer, got {n!r}")
    if x.ndim < 2 or x.shape[-1] != x.shape[-2]:
        raise ValueError(f"matrix_power expects square matrices, got shape {x.shape}")
    if n < 0:
        return matrix_power(inv(x), -n)
    if n < 2:
        return x if n else broadcast_to(eye(x.shape[-1], dtype=x.dtype), x.shape)
    half = matrix_power(x, n // 2)
    return half @ half @ x if n % 2 else half @ half
