"""The native kernels for the optimizer's step. Adam has a loop of its own, and any other rule becomes an `Expr`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit.backend import matmul
from layerkit.backend.dispatch import Unsupported, register_kernel
from layerkit.backend.expression import MAX_INPUTS, MAX_RESULTS, Expr, Shape
from layerkit.backend.matmul.update import UpdateRule, adam
from layerkit.backend.native.machine import FLOAT
from layerkit.backend.native.mapping import OPERATIONS, map_job
from layerkit.backend.native.pointwise import over_elements
from layerkit.backend.native.routine import Buffer, Routine, Span, remembered
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain


@remembered
def _require_finite(*sizes: int) -> Routine:
    arrays = [Buffer(size) for size in sizes]
    return Routine(arrays, [over_elements("require_finite", x.size, 1, {"x": x.read()}) for x in arrays])


@register_kernel("all_finite", "native", float32_only)
def all_finite(spec: None, arrays: list[np.ndarray]) -> bool:
    if any(array.dtype != FLOAT for array in arrays):
        return matmul.update.all_finite(spec, arrays)
    return not _require_finite(*[array.size for array in arrays])(*map(plain, arrays))


@remembered
def _adam(*sizes: int) -> Routine:
    scalars, arguments, jobs = Buffer(4), list[Buffer](), []
    for size in sizes:
        gradient, weight, mean, square = (Buffer(size) for _ in range(4))
        state = {"weight": weight.write(), "mean": mean.write(), "square": square.write()}
        jobs.append(over_elements("adam", size, 4, {"gradient": gradient.read(), "scalars": scalars.read(), **state}))
        arguments += gradient, weight, mean, square
    return Routine([scalars, *arguments], jobs)


class _Tracing:
    """An expression in the making. Its inputs are the arrays, and then the `numbers`."""

    def __init__(self, arrays: int) -> None:
        self.arrays, self.numbers = arrays, list[float]()
        self.instructions: list[tuple[str, tuple[int, ...]]] = []

    def emit(self, name: str, *operands: Any) -> int:
        if name not in OPERATIONS:
            raise Unsupported(f"this optimizer's rule uses {name}")
        self.instructions.append((name, tuple(map(self._index_of, operands))))
        return len(self.instructions) - 1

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
        return _Value(self.tracing, self.tracing.emit(ufunc.__name__, *operands))

    def __array_function__(self, function: Any, *_: Any) -> Any:
        raise Unsupported(f"this optimizer's rule uses {function.__name__}")


@remembered
def _rule(expr: Expr, number_count: int, *sizes: int) -> Routine:
    numbers, arguments, jobs = Buffer(number_count), list[Buffer](), []
    for size in sizes:
        gradient, weight, *slots = (Buffer(size) for _ in range(1 + len(expr.results)))
        inputs: list[tuple[Span, Shape]] = [(each.read(), (size,)) for each in (weight, gradient, *slots)]
        inputs += [(numbers.read(index), ()) for index in range(number_count)]
        jobs.append(map_job(expr, (size,), inputs, [each.write() for each in (weight, *slots)], False))
        arguments += gradient, weight, *slots
    return Routine([numbers, *arguments], jobs)


def _traced(rule: UpdateRule, slots: int, scalars: Sequence[float]) -> tuple[Expr, list[float]]:
    tracing = _Tracing(2 + slots)
    values = rule(np, *(_Value(tracing, ~index) for index in range(2 + slots)), *scalars)
    # The results overwrite the inputs, so all are set aside before the first is written.
    aside = [_Value(tracing, tracing.emit("identity", value)) for value in values]
    results = tuple(tracing.emit("identity", value) for value in aside)
    if tracing.arrays + len(tracing.numbers) > MAX_INPUTS or len(results) > MAX_RESULTS:
        raise Unsupported("this optimizer's rule has too many numbers or slots")
    return Expr(tuple(tracing.instructions), results), tracing.numbers


@register_kernel("optimizer_step", "native", float32_only)
def optimizer_step(
    rule: UpdateRule,
    weights: list[np.ndarray],
    gradients: list[np.ndarray],
    slots: list[list[np.ndarray]],
    scalars: Sequence[float],
) -> None:
    if any(weight.dtype != FLOAT for weight in weights):
        return matmul.update.optimizer_step(rule, weights, gradients, slots, scalars)
    arrays: list[np.ndarray] = []
    for weight, gradient, own_slots in zip(weights, gradients, slots, strict=True):
        arrays += plain(gradient), weight, *own_slots
    sizes = [weight.size for weight in weights]
    if rule is adam:
        routine = _adam(*sizes)
    else:
        expr, scalars = _traced(rule, len(slots[0]), scalars)
        routine = _rule(expr, len(scalars), *sizes)
    routine(np.array(scalars, FLOAT), *arrays)
