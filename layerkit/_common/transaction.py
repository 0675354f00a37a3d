"""Makes a training step happen whole or not at all.

What the forward pass changes (moving statistics, random counters, metric totals) is replaced and never overwritten,
so undoing it takes a reference to the old value and no copy. The optimizer writes in place, and so writes last.
"""

import contextlib
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from layerkit._common.context import context


class Transaction:
    """Undoes the remembered changes if its block raises, or always if it is a `rehearsal`."""

    def __init__(self, rehearsal: bool = False) -> None:
        self.rehearsal = rehearsal
        self.changes: list[tuple[object, str, Any]] = []
        self.losses: list[Any] = []  # must be finite, or the optimizer refuses the step
        self.held_interrupts: contextlib.AbstractContextManager[None] | None = None

    def undo(self, is_chosen: Callable[[object], bool]) -> None:
        """Takes back the changes to some owners."""
        for owner, attribute, value in reversed(self.changes):
            if is_chosen(owner):
                setattr(owner, attribute, value)

    def __enter__(self) -> "Transaction":
        self._outer, context.transaction = context.transaction, self
        return self

    def __exit__(self, error_type: type | None, *_: object) -> None:
        context.transaction = None
        try:
            if error_type is not None or self.rehearsal:
                self.undo(lambda _: True)
            elif self._outer is not None:
                self._outer.changes += self.changes
        finally:
            context.transaction = self._outer
            if self.held_interrupts is not None:
                self.held_interrupts.__exit__(None, None, None)


@contextlib.contextmanager
def permanent() -> Iterator[None]:
    """A block whose changes no transaction undoes."""
    outer, context.transaction = context.transaction, None
    try:
        yield
    finally:
        context.transaction = outer


@contextlib.contextmanager
def supposing(variables: Sequence[Any], values: Sequence[Any]) -> Iterator[None]:
    """A rehearsal in which the variables have these values."""
    if len(values) != len(variables):
        raise ValueError(f"Expected a value for each of {len(variables)} variables, got {len(values)}")
    with Transaction(rehearsal=True):
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        yield


def current() -> Transaction | None:
    return context.transaction


def change(owner: object, attribute: str, value: Any) -> None:
    """Sets an attribute in a way that the open transaction, if there is one, can undo."""
    if context.transaction is not None:
        context.transaction.changes.append((owner, attribute, getattr(owner, attribute)))
    setattr(owner, attribute, value)


def commit() -> None:
    """Keeps what has changed so far. With no way back, Ctrl-C then waits for the rest, such as a second optimizer."""
    if (step := context.transaction) is not None and not step.rehearsal:
        step.changes.clear()
        if step.held_interrupts is None:
            step.held_interrupts = uninterrupted()
            step.held_interrupts.__enter__()


class _Interrupts:
    """A SIGINT handler that holds the signal back while the main thread is in an `uninterrupted` block."""

    def __init__(self, handler: Any) -> None:
        self.handler, self.depth = handler, 0
        self.pending: tuple[Any, ...] | None = None

    def __call__(self, *signal_arguments: Any) -> None:
        if self.depth:
            self.pending = signal_arguments
        else:
            self.handler(*signal_arguments)

    def __enter__(self) -> None:
        self.depth += 1

    def __exit__(self, *_: object) -> None:
        self.depth -= 1
        if self.pending and not self.depth:
            pending, self.pending = self.pending, None
            self.handler(*pending)


_interrupts: _Interrupts | None = None


@contextlib.contextmanager
def watching_interrupts() -> Iterator[None]:
    """Installs the handler for a whole loop, which makes each `uninterrupted` block inside it cheap."""
    global _interrupts
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or _interrupts is not None or not callable(handler := signal.getsignal(signal.SIGINT)):
        yield
        return
    outer, before = context.transaction, vars(context).copy()
    try:
        _interrupts = _Interrupts(handler)
        signal.signal(signal.SIGINT, _interrupts)
        yield
    except KeyboardInterrupt:
        while context.transaction is not None and context.transaction is not outer:
            context.transaction.__exit__(KeyboardInterrupt)
        vars(context).clear()  # Ctrl-C can leave a block open, by striking in its `__enter__` or `__exit__`
        vars(context).update(before)
        raise
    finally:
        installed, _interrupts = _interrupts, None
        if signal.getsignal(signal.SIGINT) is installed:
            signal.signal(signal.SIGINT, handler)


def uninterrupted() -> contextlib.AbstractContextManager[None]:
    """A block that Ctrl-C waits for."""
    if threading.current_thread() is not threading.main_thread():
        return contextlib.nullcontext()
    return _interrupts or _uninterrupted_once()


@contextlib.contextmanager
def _uninterrupted_once() -> Iterator[None]:
    with watching_interrupts(), _interrupts or contextlib.nullcontext():
        yield
