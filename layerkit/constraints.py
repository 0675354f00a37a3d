"""Limits that the optimizer puts on a weight after each step."""

from collections.abc import Callable
from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit._common.config import Catalog, Configurable
from layerkit._common.settings import epsilon

__all__ = [
    "Constraint", "NonNeg", "MaxNorm", "UnitNorm", "MinMaxNorm", "non_neg", "max_norm", "unit_norm", "min_max_norm",
    "get", "serialize", "deserialize",
]  # fmt: skip


class Constraint(Configurable):
    """A function from a weight to the nearest value allowed. A subclass overrides `__call__`."""

    def __call__(self, w: Any) -> Any:
        return w


class NonNeg(Constraint):
    """Sets negative values to zero."""

    def __call__(self, w: Any) -> Any:
        return ops.maximum(w, 0)


def _with_norms(w: Any, axis: Any, wanted: Callable[[Any], Any]) -> Any:
    norms = ops.sqrt(ops.sum(ops.square(w), axis, keepdims=True))
    return ops.multiply(w, wanted(norms) / (norms + epsilon()))


class MaxNorm(Constraint):
    """Limits the norm over `axis`. For each filter of a Conv2D, that is `axis=[0, 1, 2]`."""

    def __init__(self, max_value: float = 2, axis: Any = 0) -> None:
        self.max_value, self.axis = checks.number("max_value", max_value, 0), axis

    def __call__(self, w: Any) -> Any:
        return _with_norms(w, self.axis, lambda norms: ops.minimum(norms, self.max_value))


class UnitNorm(Constraint):
    """Makes the norm over `axis` 1."""

    def __init__(self, axis: Any = 0) -> None:
        self.axis = axis

    def __call__(self, w: Any) -> Any:
        return _with_norms(w, self.axis, lambda norms: 1)


class MinMaxNorm(Constraint):
    """Moves the norm over `axis` the share `rate` of the way into a range."""

    def __init__(self, min_value: float = 0.0, max_value: float = 1.0, rate: float = 1.0, axis: Any = 0) -> None:
        self.min_value = checks.number("min_value", min_value)
        self.max_value = checks.number("max_value", max_value, min_value)
        self.rate, self.axis = checks.number("rate", rate, 0, 1), axis

    def __call__(self, w: Any) -> Any:
        low, high, rate = self.min_value, self.max_value, self.rate
        return _with_norms(w, self.axis, lambda norms: rate * ops.clip(norms, low, high) + (1 - rate) * norms)


non_neg, max_norm, unit_norm, min_max_norm = NonNeg, MaxNorm, UnitNorm, MinMaxNorm

_catalog = Catalog("constraint", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
