"""Limits that the optimizer puts on a weight after each step."""

from collections.abc import Callable
from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit._common.config import Catalog, Configurable
from layerkit._common.settings import epsilon
from layerkit._common.tunable import Tunable, between, checking

__all__ = [
    "Constraint", "NonNeg", "MaxNorm", "UnitNorm", "MinMaxNorm", "non_neg", "max_norm", "unit_norm", "min_max_norm",
    "get", "serialize", "deserialize",
]  # fmt: skip


class Constraint(Configurable):
    """A function from a weight to the nearest value allowed. A subclass overrides `__call__`.

    Examples:
        >>> from layerkit import constraints
        >>> class Clipped(constraints.Constraint):
        ...     def __call__(self, w):
        ...         return ops.clip(w, -1, 1)
        >>> Clipped()([-3.0, 0.5]).tolist()
        [-1.0, 0.5]
    """

    def __call__(self, w: Any) -> Any:
        return w


class NonNeg(Constraint):
    """Sets negative values to zero.

    Examples:
        >>> from layerkit import constraints
        >>> constraints.NonNeg()([-3.0, 2.0]).tolist()
        [0.0, 2.0]
    """

    def __call__(self, w: Any) -> Any:
        return ops.maximum(w, 0)


def _with_norms(w: Any, axis: Any, wanted: Callable[[Any], Any]) -> Any:
    norms = ops.sqrt(ops.sum(ops.square(w), axis, keepdims=True))
    return ops.multiply(w, wanted(norms) / (norms + epsilon()))


class _OfNorms(Constraint, Tunable):
    """What the limits on norms share.

    Args:
        max_value: The largest norm.
        axis: The axes of one norm: 0 for each unit of a Dense, and `[0, 1, 2]` for each filter of a Conv2D.
    """

    _checks = checking(min_value=checks.number, max_value=between(0), rate=between(0, 1))


class MaxNorm(_OfNorms):
    """Limits the norm over `axis`.

    Examples:
        >>> from layerkit import constraints
        >>> [round(each, 2) for each in constraints.MaxNorm(2.5)([3.0, 4.0]).tolist()]
        [1.5, 2.0]
    """

    def __init__(self, max_value: float = 2, axis: Any = 0) -> None:
        self.max_value, self.axis = max_value, axis

    def __call__(self, w: Any) -> Any:
        return _with_norms(w, self.axis, lambda norms: ops.minimum(norms, self.max_value))


class UnitNorm(_OfNorms):
    """Makes the norm over `axis` 1.

    Examples:
        >>> from layerkit import constraints
        >>> [round(each, 2) for each in constraints.UnitNorm()([3.0, 4.0]).tolist()]
        [0.6, 0.8]
    """

    def __init__(self, axis: Any = 0) -> None:
        self.axis = axis

    def __call__(self, w: Any) -> Any:
        return _with_norms(w, self.axis, lambda norms: 1)


class MinMaxNorm(_OfNorms):
    """Moves the norm over `axis` into a range.

    Args:
        min_value: The smallest norm.
        rate: The share of the way that each step moves it.

    Examples:
        >>> from layerkit import constraints
        >>> [round(each, 2) for each in constraints.MinMaxNorm(15, 20, rate=0.5)([3.0, 4.0]).tolist()]
        [6.0, 8.0]
    """

    def __init__(self, min_value: float = 0.0, max_value: float = 1.0, rate: float = 1.0, axis: Any = 0) -> None:
        self.min_value, self.max_value, self.rate, self.axis = min_value, max_value, rate, axis
        checks.number("max_value", float(max_value), float(min_value))

    def __call__(self, w: Any) -> Any:
        low, high, rate = self.min_value, self.max_value, self.rate
        return _with_norms(w, self.axis, lambda norms: rate * ops.clip(norms, low, high) + (1 - rate) * norms)


non_neg, max_norm, unit_norm, min_max_norm = NonNeg, MaxNorm, UnitNorm, MinMaxNorm

_catalog = Catalog("constraint", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
