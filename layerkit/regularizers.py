"""Penalties on weights and activations, which are added to the loss."""

import sys
from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit._common.config import Catalog, Configurable
from layerkit._common.names import check_choice
from layerkit.ops.arrays.splitting import triu
from layerkit.ops.nn.normalization import normalize

__all__ = [
    "Regularizer", "L1", "L2", "L1L2", "OrthogonalRegularizer", "l1", "l2", "l1_l2", "orthogonal_regularizer", "get",
    "serialize", "deserialize",
]  # fmt: skip


class Regularizer(Configurable):
    """A function from a tensor to its penalty. A subclass overrides `__call__`."""

    def __call__(self, x: Any) -> Any:
        return 0.0


def _strength(argument: str, value: Any, default: float) -> float:
    return default if value is None else checks.number(argument, value, 0, sys.float_info.max)


class L1(Regularizer):
    """`l1 * sum(abs(x))`."""

    def __init__(self, l1: float = 0.01) -> None:
        self.l1 = _strength("l1", l1, 0.01)

    def __call__(self, x: Any) -> Any:
        return ops.sum(ops.abs(x)) * self.l1


class L2(Regularizer):
    """`l2 * sum(square(x))`."""

    def __init__(self, l2: float = 0.01) -> None:
        self.l2 = _strength("l2", l2, 0.01)

    def __call__(self, x: Any) -> Any:
        return ops.sum(ops.square(x)) * self.l2


class L1L2(Regularizer):
    """The sum of `L1` and `L2`."""

    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = _strength("l1", l1, 0.0), _strength("l2", l2, 0.0)

    def __call__(self, x: Any) -> Any:
        return L1(self.l1)(x) + L2(self.l2)(x)


class OrthogonalRegularizer(Regularizer):
    """`factor` times the mean absolute cosine between the "rows" or the "columns" of a matrix."""

    def __init__(self, factor: float = 0.01, mode: str = "rows") -> None:
        self.factor, self.mode = _strength("factor", factor, 0.01), check_choice("mode", mode, ("rows", "columns"))

    def __call__(self, x: Any) -> Any:
        if ops.ndim(x) != 2:
            raise ValueError(f"OrthogonalRegularizer expects a matrix, got shape {ops.shape(x)}")
        vectors = normalize(x if self.mode == "rows" else ops.transpose(x))
        count = vectors.shape[0]
        cosines = triu(ops.matmul(vectors, ops.transpose(vectors)), 1)
        return ops.sum(ops.abs(cosines)) * (self.factor / max(count * (count - 1) // 2, 1))


l1, l2, l1_l2, orthogonal_regularizer = L1, L2, L1L2, OrthogonalRegularizer

_catalog = Catalog("regularizer", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
