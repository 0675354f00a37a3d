"""Turns an optimizer's rule into an `Expr`, by running it on stand-ins that write down what is done to them."""

from collections.abc import Collection, Sequence
from typing import Any, NoReturn

import numpy as np

from layerkit.backend.dispatch import Unsupported
from layerkit.backend.expression import Expr
from layerkit.backend.matmul.update import UpdateRule


class _Tracing:
    """An expression in the making. Its inputs are the arrays, and then the `numbers`."""

    def __init__(self, arrays: int, known: Collection[str]) -> None:
        self.arrays, self.numbers, self._known = arrays, list[float](), known
        self.instructions: list[tuple[str, tuple[int, ...]]] = []

    def emit(self, name: str, *operands: Any) -> "_Value":
        if name not in self._known:
            raise Unsupported(f"this optimizer's rule uses {name}")
        self.instructions.append((name, tuple(map(self._index_of, operands))))
        return _Value(self, len(self.instructions) - 1)

    def _index_of(self, value: Any) -> int:
        if isinstance(value, _Value):
            return value.index
        self.numbers.append(value)
        return ~(self.arrays + len(self.numbers) - 1)


class _Value(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array, and writes down what NumPy is asked to do with it."""

    def __init__(self, tracing: _Tracing, index: int) -> None:
        self.tracing, self.index = tracing, index

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "_Value":
        return self * self if ufunc is np.square else self.tracing.emit(ufunc.__name__, *operands)

    def __array_function__(self, function: Any, types: Any, args: Sequence[Any], kwargs: Any) -> "_Value":
        if function is np.where:
            return self.tracing.emit("where", *args[1:], args[0])
        if function is np.clip:
            return np.minimum(np.maximum(args[0], args[1]), args[2])
        raise Unsupported(f"this optimizer's rule uses {function.__name__}")

    def __bool__(self) -> NoReturn:
        raise Unsupported("this optimizer's rule branches on a value")


def traced(rule: UpdateRule, slots: int, scalars: Sequence[float], known: Collection[str]) -> tuple[Expr, list[float]]:
    """The rule in the `known` instructions, and the numbers that follow the weight, gradient and slots as inputs."""
    tracing = _Tracing(2 + slots, known)
    values = rule(np, *(_Value(tracing, ~index) for index in range(2 + slots)), *scalars)
    # The results overwrite the inputs, so all are set aside before the first is written.
    aside = [tracing.emit("identity", value) for value in values]
    results = tuple(tracing.emit("identity", value).index for value in aside)
    return Expr(tuple(tracing.instructions), results), tracing.numbers
