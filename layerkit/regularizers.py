"""Penalties on weights and activations, which are added to the loss."""

import sys
from typing import Any

from layerkit import ops
from layerkit._common.config import Catalog, Configurable
from layerkit._common.tunable import Tunable, between, checking, one_of
from layerkit.ops.arrays.splitting import triu
from layerkit.ops.nn.normalization import normalize

__all__ = [
    "Regularizer", "L1", "L2", "L1L2", "OrthogonalRegularizer", "l1", "l2", "l1_l2", "orthogonal_regularizer", "get",
    "serialize", "deserialize",
]  # fmt: skip


class Regularizer(Configurable):
    """A function from a tensor to its penalty. A subclass overrides `__call__`.

    Examples:
        >>> from layerkit import regularizers
        >>> class Largest(regularizers.Regularizer):
        ...     def __call__(self, x):
        ...         return ops.max(x)
        >>> float(Largest()([1.0, 3.0]))
        3.0
    """

    def __call__(self, x: Any) -> Any:
        return 0.0


class _Penalty(Regularizer, Tunable):
    """What the built-in regularizers share.

    Args:
        l1: The factor of the absolute values. It may be a `Variable`, or be changed, during training.
        l2: The factor of the squares. It may be a `Variable`, or be changed, during training.
    """

    _checks = checking(
        **dict.fromkeys(("l1", "l2", "factor"), between(0, sys.float_info.max)), mode=one_of("rows", "columns")
    )


def _or(value: Any, default: float) -> Any:
    return default if value is None else value


class L1(_Penalty):
    """`l1 * sum(abs(x))`.

    Examples:
        >>> from layerkit import regularizers
        >>> float(regularizers.L1(0.5)([3.0, -1.0]))
        2.0
    """

    def __init__(self, l1: float = 0.01) -> None:
        self.l1 = _or(l1, 0.01)

    def __call__(self, x: Any) -> Any:
        return ops.sum(ops.abs(x)) * self.l1


class L2(_Penalty):
    """`l2 * sum(square(x))`.

    Examples:
        >>> from layerkit import regularizers
        >>> float(regularizers.L2(0.5)([3.0, -1.0]))
        5.0
    """

    def __init__(self, l2: float = 0.01) -> None:
        self.l2 = _or(l2, 0.01)

    def __call__(self, x: Any) -> Any:
        return ops.sum(ops.square(x)) * self.l2


class L1L2(_Penalty):
    """The sum of `L1` and `L2`.

    Examples:
        >>> from layerkit import regularizers
        >>> float(regularizers.L1L2(l1=1, l2=0.5)([3.0, -1.0]))
        9.0
    """

    def __init__(self, l1: float = 0.0, l2: float = 0.0) -> None:
        self.l1, self.l2 = _or(l1, 0.0), _or(l2, 0.0)

    def __call__(self, x: Any) -> Any:
        return ops.sum(ops.abs(x)) * self.l1 + ops.sum(ops.square(x)) * self.l2


class OrthogonalRegularizer(_Penalty):
    """`factor` times the mean absolute cosine between the rows or the columns of a matrix.

    Args:
        factor: The penalty when all are parallel.
        mode: "rows" or "columns".

    Examples:
        >>> from layerkit import regularizers
        >>> [float(regularizers.OrthogonalRegularizer(1.0)(x)) for x in (ops.eye(2), ops.array([[2.0, 0], [4, 0]]))]
        [0.0, 1.0]
    """

    def __init__(self, factor: float = 0.01, mode: str = "rows") -> None:
        self.factor, self.mode = _or(factor, 0.01), mode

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
