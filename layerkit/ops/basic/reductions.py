"""Ops that reduce along axes. `sum` is with the shape ops, because it is the gradient of a broadcast."""

import math
from typing import Any

from layerkit._common import checks
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.ops.basic.core import as_tensor, floating
from layerkit.ops.basic.elementwise import maximum, minimum, square, where
from layerkit.ops.basic.shapes import kept_shape, reshape, sum

__all__ = ["mean", "var", "max", "min", "argmax", "argmin", "any", "all"]


@operation
def mean(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The mean along the given axes, or of everything. As NumPy's `mean`."""
    x = floating(x)
    return sum(x, axis, keepdims) / math.prod(x.shape[each] for each in checks.axis_indices(axis, x.ndim))


@operation
def var(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The biased variance. As NumPy's `var`."""
    x = floating(x)
    return mean(square(x - mean(x, axis, keepdims=True)), axis, keepdims)


def _extreme(name: str, x: Tensor, axis: Any, keepdims: bool) -> Tensor:
    xp, axes = namespace(x.data), sorted(checks.axis_indices(axis, x.ndim))

    def to_earliest(g: Tensor) -> Tensor:
        last = range(x.ndim - len(axes), x.ndim)
        moved = xp.moveaxis(x.data, axes, last)
        lines = moved.reshape(*moved.shape[: last.start], math.prod(moved.shape[last.start :]))
        is_winner = getattr(lines, "arg" + name)(-1)[..., None] == xp.arange(lines.shape[-1])
        return where(
            Tensor(xp.moveaxis(is_winner.reshape(moved.shape), last, axes)), reshape(g, kept_shape(x.shape, axes)), 0
        )

    return record(getattr(x.data, name)(tuple(axes), keepdims=keepdims), (x, to_earliest))


def _bounded_extreme(name: str, x: Tensor, axis: Any, keepdims: bool, initial: float | None) -> Tensor:
    if initial is None:
        return _extreme(name, x, axis, keepdims)
    initial = bool(initial) if x.dtype == "bool" and initial in (0, 1) else initial
    if not x.size:
        return sum(x, axis, keepdims).astype(x.dtype) + initial
    return (maximum if name == "max" else minimum)(_extreme(name, x, axis, keepdims), initial)


@operation
def max(x: Any, axis: Any = None, keepdims: bool = False, initial: float | None = None) -> Tensor:
    """The largest value. At a tie the gradient goes to the earliest. As NumPy's `max`."""
    return _bounded_extreme("max", as_tensor(x), axis, keepdims, initial)


@operation
def min(x: Any, axis: Any = None, keepdims: bool = False, initial: float | None = None) -> Tensor:
    """The smallest value. At a tie the gradient goes to the earliest. As NumPy's `min`."""
    return _bounded_extreme("min", as_tensor(x), axis, keepdims, initial)


@operation
def argmax(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the earliest largest value. As NumPy's `argmax`."""
    return Tensor(as_tensor(x).data.argmax(axis, keepdims=keepdims).astype("int32"))


@operation
def argmin(x: Any, axis: int | None = None, keepdims: bool = False) -> Tensor:
    """The index of the earliest smallest value. As NumPy's `argmin`."""
    return Tensor(as_tensor(x).data.argmin(axis, keepdims=keepdims).astype("int32"))


@operation
def any(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Whether any value is true. As NumPy's `any`."""
    x = as_tensor(x)
    return Tensor(x.data.any(checks.axis_indices(axis, x.ndim), keepdims=keepdims))


@operation
def all(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """Whether every value is true. As NumPy's `all`."""
    x = as_tensor(x)
    return Tensor(x.data.all(checks.axis_indices(axis, x.ndim), keepdims=keepdims))
