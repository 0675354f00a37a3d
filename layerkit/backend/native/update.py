"""The native kernels for the optimizer's step. Adam has a loop of its own, and any other rule is traced."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit.backend import matmul
from layerkit.backend.dispatch import Unsupported, register_kernel
from layerkit.backend.matmul.update import UpdateRule, adam
from layerkit.backend.native import machine
from layerkit.backend.native.machine import FLOAT, plain
from layerkit.backend.native.pointwise import over_elements
from layerkit.backend.native.routine import Buffer, Routine, remembered, table
from layerkit.backend.native.support import float32_only

# As in csrc/update.h.
_OPERATIONS = ("constant", "add", "subtract", "multiply", "divide", "maximum", "sqrt", "absolute")
_SLOTS = ("first_slot", "second_slot", "third_slot")
_INPUTS, _VECTORS = 2 + len(_SLOTS), 8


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


class _Program:
    def __init__(self) -> None:
        self.instructions: list[tuple[int, int, int]] = []
        self.constants: list[float] = []

    def emit(self, operation: str, a: int, b: int) -> int:
        if operation not in _OPERATIONS:
            raise Unsupported(f"this optimizer's rule uses {operation}")
        self.instructions.append((_OPERATIONS.index(operation), a, b))
        return _INPUTS + len(self.instructions) - 1

    def index_of(self, value: Any) -> int:
        if isinstance(value, _Value):
            return value.index
        self.constants.append(value)
        return self.emit("constant", len(self.constants) - 1, 0)


class _Value(np.lib.mixins.NDArrayOperatorsMixin):
    """Stands for an array, and writes down what NumPy is asked to do with it."""

    def __init__(self, program: _Program, index: int) -> None:
        self.program, self.index = program, index

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> "_Value":
        indices = [self.program.index_of(operand) for operand in operands]
        return _Value(self.program, self.program.emit(ufunc.__name__, indices[0], indices[-1]))

    def __array_function__(self, function: Any, *_: Any) -> Any:
        raise Unsupported(f"this optimizer's rule uses {function.__name__}")


@remembered
def _rule(
    instructions: tuple[tuple[int, ...], ...], results: tuple[int, ...], constant_count: int, *sizes: int
) -> Routine:
    constants, arguments, jobs = Buffer(constant_count), list[Buffer](), []
    program = {"constants": constants.read(), "program": table(instructions), "results": table(results)}
    for size in sizes:
        gradient, *state = (Buffer(size) for _ in range(1 + len(results)))
        written = dict.fromkeys(("weight", *_SLOTS))
        written.update(zip(list(written), (buffer.write() for buffer in state), strict=False))
        applying = over_elements(
            "rule", size, 4, {"gradient": gradient.read(), **program, **written}, length=len(instructions)
        )
        jobs.append(applying._replace(scratch=(_INPUTS + len(instructions)) * _VECTORS * machine.isa.lanes))
        arguments += gradient, *state
    return Routine([constants, *arguments], jobs)


@register_kernel("optimizer_step", "native", float32_only)
def optimizer_step(
    rule: UpdateRule,
    weights: list[np.ndarray],
    gradients: list[np.ndarray],
    slots: list[list[np.ndarray]],
    scalars: Sequence[float],
) -> None:
    if len(slots[0]) > len(_SLOTS) or any(weight.dtype != FLOAT for weight in weights):
        return matmul.update.optimizer_step(rule, weights, gradients, slots, scalars)
    arrays: list[np.ndarray] = []
    for weight, gradient, own_slots in zip(weights, gradients, slots, strict=True):
        arrays += plain(gradient), weight, *own_slots
    sizes = [weight.size for weight in weights]
    if rule is adam:
        routine = _adam(*sizes)
    else:
        program = _Program()
        values = rule(np, *(_Value(program, index) for index in range(2 + len(slots[0]))), *scalars)
        results, scalars = tuple(map(program.index_of, values)), program.constants
        routine = _rule(tuple(program.instructions), results, len(scalars), *sizes)
    routine(np.array(scalars, FLOAT), *arrays)
