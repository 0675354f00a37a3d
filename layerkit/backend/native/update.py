"""The native kernels for the optimizer's step. Adam has a loop of its own, and any other rule becomes an `Expr`."""

from collections.abc import Sequence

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
from layerkit.backend.rules import traced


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
        expr, scalars = traced(rule, len(slots[0]), scalars, OPERATIONS)
        if 2 + len(slots[0]) + len(scalars) > MAX_INPUTS or len(expr.results) > MAX_RESULTS:
            raise Unsupported("this optimizer's rule has too many numbers or slots")
        routine = _rule(expr, len(scalars), *sizes)
    routine(np.array(scalars, FLOAT), *arrays)
