"""The kernel registry: which engine runs each kernel, and why.

A kernel is `function(spec, *arrays)`. Its first array decides the data type. It leaves its arguments unchanged,
`optimizer_step` aside.
"""

import math
import os
import time
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self, TypeVar

import numpy as np

from layerkit._common.context import context
from layerkit._common.names import check_choice
from layerkit.backend import devices
from layerkit.backend.devices import Array

Function = TypeVar("Function", bound=Callable[..., Any])
# Returns True if the kernel takes this spec and dtype; otherwise False, or the reason in words.
Supports = Callable[[Any, str], bool | str]
_MAX_REMEMBERED_CHOICES = 20_000
_MAX_REFUSED_BATCHES = 64  # of one choice
_AUTOTUNE_RUNS = 3


class Unsupported(Exception):
    """Raised by a kernel that finds only as it runs that it cannot take a case. The next engine gets it."""


class Deferred:
    """Stands for an array whose values are computed when they are first asked for."""

    __slots__ = ()
    shape: tuple[int, ...]
    dtype: Any

    def values(self) -> Array:
        raise NotImplementedError


class Later(Deferred):
    """What a function will give, if it is ever asked. Whatever that reads must stay as it is."""

    def __init__(self, compute: Callable[[], Array], shape: tuple[int, ...], dtype: Any) -> None:
        self._compute = compute
        self._values: Array = None
        self.shape, self.dtype, self.size, self.ndim = shape, np.dtype(dtype), math.prod(shape), len(shape)

    def values(self) -> Array:
        if self._values is None:
            values = self._compute()
            self._values = np.asarray(values) if isinstance(values, np.generic) else values
        return self._values


def ready(x: Any) -> Array:
    return x.values() if isinstance(x, Deferred) else x


@dataclass(frozen=True)
class EngineStatus:
    """Whether an engine can be used. `detail` is its version, or the reason that it cannot."""

    available: bool
    detail: str = ""
    declined: Mapping[str, str] = field(default_factory=dict, repr=False)  # kernels left to others, and why
    is_faulty: bool = field(default=False, repr=False)  # whether it failed its check against the CPU

    def __bool__(self) -> bool:
        return self.available


class Kernel(NamedTuple):
    engine: str
    function: Callable[..., Any]
    supports: Supports | None
    epilogue: bool  # whether it also takes `bias` and `relu`

    def objection(self, spec: Any, dtype: str) -> str | None:
        verdict = self.supports is None or self.supports(spec, dtype)
        if isinstance(verdict, str):
            return verdict
        return None if verdict else "does not support this case"


@dataclass
class Engine:
    priority: int
    status: Callable[[], EngineStatus]
    device_kinds: Collection[str]
    when_missed: Callable[[], None] | None  # called when a convolution has to do without it
    kernels: dict[str, Kernel] = field(default_factory=dict)


class Choice(NamedTuple):
    kernel: Kernel
    passed_over: dict[str, str]  # the reason for each engine that would otherwise have come first
    instead: "dict[int, Choice]"  # by rows, where the kernel refused as it ran: its limit may be on the batch


class Call(NamedTuple):
    """One run of a kernel, as a `Trace` saw it."""

    name: str
    spec: Any
    rows: int
    engine: str
    passed_over: dict[str, str]


_engines: dict[str, Engine] = {}
_choices: dict[Hashable, Choice] = {}
_forced: str | None = os.environ.get("LAYERKIT_ENGINE") or None
_tuned_engines: Callable[[str], bool] | None = None
generation = 0  # rises whenever choices may change, so that whoever keeps one can tell


def register_engine(
    name: str,
    priority: int,
    status: Callable[[], EngineStatus],
    device_kinds: Collection[str] = ("cpu",),
    when_missed: Callable[[], None] | None = None,
) -> None:
    _engines[name] = Engine(priority, status, device_kinds, when_missed)
    forget_choices()


def register_kernel(
    name: str, engine: str, supports: Supports | None = None, *, epilogue: bool = False
) -> Callable[[Function], Function]:
    """A decorator that offers `function(spec, *arrays)` as an engine's way to compute the kernel `name`.

    An engine that is new comes before the built-in ones, on the CPU. `supports(spec, dtype)` returns True for the cases
    that the function takes, and otherwise False or a reason. With `epilogue`, a convolution also gets the
    arguments `bias` (or None) and `relu`, and applies them itself.
    """
    if engine != "matmul":
        check_choice("kernel", name, _engines["matmul"].kernels)

    def register(function: Function) -> Function:
        if engine not in _engines:
            register_engine(engine, 100 + len(_engines), lambda: EngineStatus(True, "registered by the user"))
        _engines[engine].kernels[name] = Kernel(engine, function, supports, epilogue)
        forget_choices()
        return function

    return register


def kernels_of(engine: str) -> dict[str, Kernel]:
    return _engines[engine].kernels


def forget_choices() -> None:
    global generation
    generation += 1
    _choices.clear()


def _status(engine: Engine) -> EngineStatus:
    if devices.device().partition(":")[0] in engine.device_kinds:
        return engine.status()
    if (reason := devices.why_not_gpu()) is not None:
        return EngineStatus(False, f"needs a GPU, and {reason}")
    return EngineStatus(False, f"runs on the CPU, and the device is {devices.device()}. Set LAYERKIT_DEVICE=cpu")


def engines() -> dict[str, EngineStatus]:
    """Each engine, best first, with whether it is available and, if not, why."""
    return {name: _status(_engines[name]) for name in sorted(_engines, key=lambda name: -_engines[name].priority)}


def forced_engine() -> str | None:
    return _forced


def _require(name: str) -> None:
    status = _status(_engines[check_choice("engine", name, _engines)])
    if not status:
        raise RuntimeError(f"The engine {name!r} was asked for, but is not available: {status.detail}")


class _Setting:
    """A change that holds from now on, or to the end of the block if it is used in `with`."""

    def __init__(self, forced: str | None, tuned_engines: Callable[[str], bool] | None) -> None:
        self._before = _forced, _tuned_engines
        self._apply(forced, tuned_engines)

    @staticmethod
    def _apply(forced: str | None, tuned_engines: Callable[[str], bool] | None) -> None:
        global _forced, _tuned_engines
        _forced, _tuned_engines = forced, tuned_engines
        forget_choices()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._apply(*self._before)


def use(name: str | None) -> _Setting:
    """Puts an engine first, or with None restores the usual order. Also works in a `with` statement.

    Raises if the engine is not available. A case that it does not support still goes to the next one.
    """
    if name is not None:
        _require(name)
    return _Setting(name, _tuned_engines)


def autotune(
    enabled: bool = True, *, include: Iterable[str] | str | None = None, exclude: Iterable[str] | str | None = None
) -> _Setting:
    """Times the engines the first time that each convolution or pooling kernel meets a spec, and keeps the fastest.

    `include` and `exclude` limit the engines that compete. Results may then differ in their last bits from one run
    to the next. A forced engine still comes first. cuDNN times its own algorithms too. Also works in `with`.
    """

    def names(given: Iterable[str] | str) -> set[str]:
        return {check_choice("engine", name, _engines) for name in ([given] if isinstance(given, str) else given)}

    included, excluded = None if include is None else names(include), names(exclude or ())

    def competes(name: str) -> bool:
        return (included is None or name in included) and name not in excluded

    if enabled and not any(competes(name) and status for name, status in engines().items()):
        raise ValueError(f"autotune needs an available engine, but include={include!r}, exclude={exclude!r} leave none")
    return _Setting(_forced, competes if enabled else None)


def is_autotuning() -> bool:
    return _tuned_engines is not None


def _objection(engine: Engine, name: str, spec: Any, dtype: str) -> str | None:
    if not (status := engine.status()):
        if engine.when_missed is not None and (name, dtype) == ("conv", "float32"):
            engine.when_missed()
        return status.detail
    if name in status.declined:
        return status.declined[name]
    return engine.kernels[name].objection(spec, dtype) if name in engine.kernels else f"has no {name} kernel"


def _choose(name: str, spec: Any, arrays: tuple[Any, ...], dtype: str, refused: dict[str, str]) -> Choice:
    if _forced is not None and not devices.is_held_on_host():
        _require(_forced)
    device_kind = devices.device().partition(":")[0]
    competes = _tuned_engines if hasattr(spec, "axes") or name == "k_max" else None
    candidates, passed_over = [], {}
    for label in sorted(_engines, key=lambda label: (label != _forced, -_engines[label].priority)):
        engine = _engines[label]
        if device_kind not in engine.device_kinds:
            continue
        if objection := refused.get(label) or _objection(engine, name, spec, dtype):
            passed_over[label] = objection
        elif competes is None or label == _forced:
            return Choice(engine.kernels[name], passed_over, {})
        elif competes(label):
            candidates.append(engine.kernels[name])
        else:
            passed_over[label] = "left out of autotuning"
    seconds = {kernel: _time(kernel, spec, arrays) for kernel in candidates} if len(candidates) > 1 else {}
    # When no competitor takes the case, matmul does.
    winner = min(candidates or [_engines["matmul"].kernels[name]], key=lambda kernel: seconds.get(kernel, 0))
    passed_over.update({k.engine: f"autotuning timed it at {seconds[k] * 1e3:.3g} ms" for k in seconds})
    passed_over.pop(winner.engine, None)
    return Choice(winner, passed_over, {})


def _time(kernel: Kernel, spec: Any, arrays: tuple[Any, ...]) -> float:
    best = float("inf")
    for _ in range(_AUTOTUNE_RUNS):
        devices.synchronize()
        start = time.perf_counter()
        try:
            kernel.function(spec, *arrays)
        except Unsupported:
            break
        devices.synchronize()
        best = min(best, time.perf_counter() - start)
    return best


def _rows(array: Array) -> int:
    return len(array) if array.ndim else 1


def run(name: str, spec: Hashable, *arrays: Any, bias: Array | None = None, relu: bool = False) -> Any:
    """Runs the best kernel for this case. A convolution's `bias` and `relu` go into its own pass where it can."""
    for each in (*arrays, bias):
        if isinstance(each, Deferred):
            arrays, bias = tuple(map(ready, arrays)), ready(bias)
            break
    first = arrays[0][0] if type(arrays[0]) is list else arrays[0]
    key = name, spec, first.dtype, context.is_on_host
    if (usual := _choices.get(key)) is None:
        if len(_choices) >= _MAX_REMEMBERED_CHOICES:
            _choices.clear()
        usual = _choices[key] = _choose(name, spec, arrays, first.dtype.name, {})
    choice = usual.instead.get(_rows(first), usual) if usual.instead else usual
    while True:
        kernel = choice.kernel
        try:
            result = kernel.function(spec, *arrays, bias, relu) if kernel.epilogue else kernel.function(spec, *arrays)
            break
        except Unsupported as error:
            if kernel.engine == "matmul":
                raise
            refused = {**choice.passed_over, kernel.engine: str(error) or "refused this case"}
            if len(usual.instead) >= _MAX_REFUSED_BATCHES:
                usual.instead.clear()
            choice = usual.instead[_rows(first)] = _choose(name, spec, arrays, first.dtype.name, refused)
    if context.kernel_calls is not None:
        context.kernel_calls.append(Call(name, spec, _rows(first), kernel.engine, choice.passed_over))
    if (relu or bias is not None) and not kernel.epilogue:
        return run("bias_activation", relu, result, bias)
    return result


def is_tracing() -> bool:
    return context.kernel_calls is not None


class Trace:
    """Lists the kernels that this thread runs inside the block."""

    def __enter__(self) -> list[Call]:
        self._outer, self._calls = context.kernel_calls, list[Call]()
        context.kernel_calls = self._calls
        return self._calls

    def __exit__(self, *_: object) -> None:
        context.kernel_calls = self._outer
        if self._outer is not None:
            self._outer += self._calls
