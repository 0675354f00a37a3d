"""Pending values: pointwise work waits until its values are needed, and then runs as one pass over memory.

Every instruction rounds its result, so waiting changes no bit. Only float32 waits: large arrays of the native engine,
and any on a GPU, where a launch costs more than putting an expression together.
"""

import math
import weakref
from typing import Any

import numpy as np

from layerkit._common.context import context
from layerkit.backend import devices, dispatch, frozen
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Deferred, ready, run
from layerkit.backend.expression import MAX_INPUTS, MAX_RESULTS, TESTS, Expr, Shape, broadcast, single
from layerkit.backend.matmul.mapping import FUNCTIONS, GATED, map_elements
from layerkit.backend.native import machine
from layerkit.backend.native.machine import FLOAT
from layerkit.backend.native.mapping import MAX_SIZE
from layerkit.backend.native.views import plain

LARGE = 16384  # with fewer elements, NumPy is done before an expression has been put together
_HUGE = 4 << 20  # elements, from which their memory matters more than one pass
_MAX_LENGTH = 40
_BOOL = np.dtype(bool)
_NUMBERS = (int, float)
_SMALL = {*_NUMBERS, *np.sctypeDict.values()}
# These cost more than reading their result would. Their last bits also differ from NumPy's, which therefore never
# stands in for them.
_DEAR = {"exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", *GATED, *(f"{name}_gradient" for name in GATED)}


class _Node:
    """An instruction on arrays and other nodes, or once it has run, its `result`."""

    __slots__ = ("name", "operands", "result", "length", "leaves", "holder")
    holder: "weakref.ref[Pending]"  # alive while anything but another node may want the values

    def __init__(self, name: str, operands: list[Any]) -> None:
        self.name = name
        self.result: Any = None
        self.operands: list[Any] | None = operands
        self.length, self.leaves = 1, 0  # at most, since what is used twice is counted twice
        for x in operands:
            is_node = type(x) is _Node
            self.length += is_node and x.length
            self.leaves += x.leaves if is_node else 1

    def fits(self) -> bool:
        """Whether one pass can run it."""
        if self.length > _MAX_LENGTH or self.leaves > MAX_INPUTS:
            seen, ahead, self.length = {id(self)}, [self], 0
            while ahead:
                if type(x := ahead.pop()) is _Node and (operands := x.operands) is not None:
                    self.length += 1
                    ahead += (new := {id(each): each for each in operands if id(each) not in seen}).values()
                    seen.update(new)
            self.leaves = len(seen) - self.length
        return self.length <= _MAX_LENGTH and self.leaves <= MAX_INPUTS


class Pending(Deferred):
    """Stands for an array, of which it knows the shape and the type."""

    __slots__ = ("node", "shape", "dtype", "size", "ndim", "__weakref__")

    def __init__(self, node: _Node, shape: Shape, dtype: np.dtype) -> None:
        self.node, self.shape, self.dtype, self.size, self.ndim = node, shape, dtype, math.prod(shape), len(shape)
        node.holder = weakref.ref(self)

    def values(self) -> Array:
        if self.node.result is None:
            _Pass(self.size, type(self) is _PendingOnGpu).run(self.node)
        return self.node.result


class _PendingOnGpu(Pending):
    __slots__ = ()


class Number(Deferred):
    """A float32 constant for a GPU. Pointwise work takes it as an argument, and only other work needs it there."""

    __slots__ = ("host",)
    shape, dtype, size, ndim = (), FLOAT, 1, 0

    def __init__(self, value: float) -> None:
        self.host = frozen.number(value)

    def values(self) -> Array:
        return devices.namespace().full((), self.host.item(), FLOAT)


class _Pass:
    """Puts nodes together as an expression. It also stores those that are still wanted, and dear to find again."""

    def __init__(self, size: int, is_on_gpu: bool) -> None:
        self._size, self._is_on_gpu = size, is_on_gpu
        self._inputs: list[np.ndarray] = []
        self._instructions: list[tuple[str, tuple[int, ...]]] = []
        self._stored: dict[int, _Node] = {}
        # By identity: the value's number, and what computing it again would read whole or, if None, that it is dear.
        self._seen: dict[int, tuple[int, frozenset[int] | None]] = {}

    def _visit(self, x: Any) -> tuple[int, frozenset[int] | None]:
        operands = None
        if type(x) is _Node and (operands := x.operands) is None:
            x = x.result if x.name not in TESTS else _as_floats(x.result)
        if (known := self._seen.get(id(x))) is not None:
            return known
        if operands is None:
            index, reads = ~len(self._inputs), frozenset([~len(self._inputs)] if x.size == self._size else ())
            self._inputs.append(x)
            return self._seen.setdefault(id(x), (index, reads))
        numbers, parts = zip(*map(self._visit, operands), strict=True)
        index = len(self._instructions)
        self._instructions.append((x.name, numbers))
        cost = None if x.name in _DEAR or None in parts else frozenset().union(*parts)
        is_wanted = x.name not in TESTS and x.holder() is not None
        if is_wanted and (cost is None or len(cost) > 1) and len(self._stored) < MAX_RESULTS - 1:
            self._stored[index], cost = x, frozenset([index])
        return self._seen.setdefault(id(x), (index, cost))

    def run(self, root: _Node) -> None:
        if (index := self._visit(root)[0]) < 0:
            return  # another thread has done it meanwhile
        self._stored[index] = root
        expr = Expr(tuple(self._instructions), tuple(self._stored))
        results = run("map", expr, *self._inputs) if self._is_here() else self._run_elsewhere(expr)
        for node, result in zip(self._stored.values(), results, strict=True):
            node.result = result.astype(bool, copy=False) if node.name in TESTS else result
            node.operands = None  # after the result, which another thread then reads in their place

    def _gpu(self) -> Any:
        return next(x.device for x in self._inputs if type(x) is not np.ndarray)

    def _is_here(self) -> bool:
        """Whether the inputs are on the current device, which may have changed while they waited."""
        return devices.device() == (f"gpu:{self._gpu().id}" if self._is_on_gpu else "cpu")

    def _run_elsewhere(self, expr: Expr) -> list[Array]:
        with self._gpu() if self._is_on_gpu else devices.on_host():
            return map_elements(expr, *self._inputs) if self._is_on_gpu else run("map", expr, *self._inputs)


def to_keep(x: Any) -> Any:
    """`x`, for a gradient rule. A huge activation is computed again, from the input that its own rule keeps."""
    if type(x) is Pending and x.size >= _HUGE and x.node.name in GATED and (operands := x.node.operands):
        return Pending(_Node(x.node.name, operands), x.shape, x.dtype)
    return x


def is_native(x: Any) -> bool:
    """Whether the native engine does the pointwise work on this array."""
    return type(x) in (Pending, np.ndarray) and x.dtype == FLOAT and has_engine()


def is_worth_a_kernel(x: Any) -> bool:
    """For work that NumPy would do to the same bits. While kernels are traced, all of it is theirs."""
    return (x.size >= LARGE or (context.kernel_calls is not None and x.size > 0)) and is_native(x)


def has_engine() -> bool:
    return machine.extension is not None and dispatch.forced_engine() in (None, "native") and devices.device() == "cpu"


def converted(x: Array, dtype: str) -> Array:
    """`astype`. Many floats go to the engine's memory, whose pages are reused, and on which work may wait."""
    is_for_engine = dtype == "float32" and type(x) is np.ndarray and x.size >= LARGE and has_engine()
    return plain(x) if is_for_engine else x.astype(dtype)


def apply(name: str, *operands: Any) -> Any:
    """An instruction's result, as an array or pending. The operands are those too, or after the first, numbers."""
    if name not in _DEAR and context.kernel_calls is None:
        for x in operands:
            if x.size >= LARGE if type(x) is np.ndarray else type(x) not in _SMALL:
                break
        else:
            return FUNCTIONS[name](*operands)
    given = [frozen.number(x) if type(x) in _NUMBERS else x for x in operands]
    if not _suits_engine(name, given) or math.prod(shape := broadcast(*[x.shape for x in given])) > MAX_SIZE:
        context.values_read += 1
        is_for_gpu = _suits_gpu(name, operands)
        return _apply_on_gpu(name, given) if is_for_gpu else FUNCTIONS[name](*map(ready, operands))
    is_planned = context.routine_listener is not None
    if name in _DEAR and not is_planned and math.prod(shape) < LARGE:
        return run("map", single(name, len(given)), *given)[0]
    node = _Node(name, inputs := [_operand(x, shape, is_planned) for x in given])
    if not node.fits():
        node = _Node(
            name, [_as_floats(ready(x)) if type(y) is _Node else y for x, y in zip(given, inputs, strict=True)]
        )
    result = Pending(node, shape, _BOOL if name in TESTS else FLOAT)
    may_wait = is_planned or (context.defers and context.kernel_calls is None and all(map(_is_safe, inputs)))
    return result if may_wait else result.values()


def _suits_engine(name: str, operands: list[Any]) -> bool:
    """Truth values alone are NumPy's, unless they are pending."""
    has_floats = False
    for x in operands:
        if type(x) is Pending or (type(x) is np.ndarray and x.dtype == FLOAT):
            has_floats = True
        elif type(x) is not np.ndarray or x.dtype != _BOOL:
            return False
    takes_truths = name in TESTS or name == "identity" or operands[0].dtype == FLOAT
    return has_floats and takes_truths and has_engine()


def _suits_gpu(name: str, operands: tuple[Any, ...]) -> bool:
    arrays = [x for x in operands if type(x) not in _NUMBERS]
    if not all(type(x) in (_PendingOnGpu, Number) or devices.is_on_gpu(x) for x in arrays):
        return False
    takes_truths = name in TESTS or name == "identity" or arrays[0].dtype == FLOAT
    return takes_truths and all(x.dtype in (FLOAT, _BOOL) for x in arrays) and dispatch.forced_engine() != "matmul"


def _apply_on_gpu(name: str, operands: list[Any]) -> Any:
    """Any array there stays as it is: a caller's is copied as it comes in, and a variable's before it is written."""
    given: list[Any] = [x.host if type(x) is Number else x for x in operands]
    if all(type(x) is np.ndarray for x in given):
        if name not in TESTS:
            with np.errstate(all="ignore"):
                return Number(float(FUNCTIONS[name](*given)))
        given[0] = ready(operands[0])
    shape = broadcast(*[x.shape for x in given])
    waits = [type(x) is _PendingOnGpu and x.shape == shape and x.node.result is None for x in given]
    node = _Node(name, [x.node if is_waiting else ready(x) for x, is_waiting in zip(given, waits, strict=True)])
    result = _PendingOnGpu(
        node if node.fits() else _Node(name, [*map(ready, given)]), shape, _BOOL if name in TESTS else FLOAT
    )
    return result if context.defers and context.kernel_calls is None else result.values()


def _operand(x: Any, shape: Shape, is_planned: bool) -> Any:
    if type(x) is Pending:
        if x.shape == shape and x.node.result is None:
            return x.node
        x = x.values()
    x = _as_floats(x)
    return x if is_planned or x.size >= LARGE or _is_safe(x) else frozen.frozen(x)


def _as_floats(x: np.ndarray) -> np.ndarray:
    if x.dtype == FLOAT or type(x) is not np.ndarray:  # a GPU reads truth values as they are
        return x
    if frozen.is_frozen(x):  # a plan may keep it
        return frozen.frozen(x.astype(FLOAT))
    return plain(x)


def _is_safe(x: Any) -> bool:
    """Whether it will stay as it is. Memory that the engine did not allocate may be a caller's, who may rewrite it."""
    return type(x) is _Node or type(frozen.owner_of(x).base) is machine.BLOCK or frozen.is_frozen(x)
