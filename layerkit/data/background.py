"""Preparing items while the caller is busy with earlier ones. Closing one of these generators ends its workers."""

import collections
import contextlib
import itertools
import pickle
import queue
import random
import signal
import threading
import time
import traceback
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from layerkit._common import seeds, settings, transaction
from layerkit.backend import devices, dispatch

Items = Generator[Any, None, None]

_END = object()
_PATIENCE_SECONDS = 5  # for a thread to finish the item in hand, since a thread cannot be killed


class _Thread:
    """Keeps up to `depth` items of a generator ready."""

    def __init__(self, items: Items, depth: int) -> None:
        self._ready: queue.SimpleQueue[tuple[Any, BaseException | None]] = queue.SimpleQueue()
        self._permits: queue.SimpleQueue[None] = queue.SimpleQueue()
        self._is_stopped = False
        for _ in range(depth):
            self._permits.put(None)
        self._thread = threading.Thread(target=self._work, args=(items,), name="layerkit-data", daemon=True)
        self._thread.start()

    def _work(self, items: Items) -> None:
        try:
            self._permits.get()
            for item in items:
                self._ready.put((item, None))
                self._permits.get()
                if self._is_stopped:
                    return
        except BaseException as error:
            self._ready.put((None, error))
        else:
            self._ready.put((_END, None))
        finally:
            items.close()  # a traceback may keep it alive, and with it any workers of its own

    def get(self) -> Any:
        while True:
            with contextlib.suppress(queue.Empty):  # a wait without a limit can miss a signal that another thread got
                item, error = self._ready.get(timeout=0.1)
                break
        if error is not None:
            raise error
        self._permits.put(None)
        return item

    def stop(self) -> None:
        self._is_stopped = True
        self._permits.put(None)

    def join(self, deadline: float) -> None:
        if self._thread is not threading.current_thread():  # the garbage collector may close us from anywhere
            self._thread.join(max(deadline - time.monotonic(), 0))


def _in_turn(parts: Sequence[Items], depth: int, interrupt: Callable[[], None] | None = None) -> Items:
    """An item from each part in turn, until one ends. Each part has a thread."""
    threads: list[_Thread] = []
    try:
        threads.extend(_Thread(part, max(depth // len(parts), 1)) for part in parts)
        for thread in itertools.cycle(threads):
            if (item := thread.get()) is _END:
                return
            yield item
    finally:
        for thread in threads:
            thread.stop()
        if interrupt is not None:
            interrupt()
        deadline = time.monotonic() + _PATIENCE_SECONDS
        for thread in threads:
            thread.join(deadline)


def prefetched(items: Items, depth: int = 2) -> Items:
    """The same items, read ahead by a thread. An error comes in its item's place, with its traceback."""
    return _in_turn([items], depth)


def mapped(
    function: Callable[[int], Any], indices: Sequence[int], workers: int, depth: int, in_processes: bool = False
) -> Items:
    """`map(function, indices)`, in order, computed by several threads or processes."""
    parts = [indices[first::workers] for first in range(min(workers, len(indices)))]
    if not in_processes:
        yield from _in_turn([_applied(function, part) for part in parts], depth)
        return
    with contextlib.ExitStack() as processes:
        # All are forked before any thread starts, since a fork copies the locks that threads hold.
        with transaction.uninterrupted():  # Python loses a KeyboardInterrupt that comes during a fork
            streams = [processes.enter_context(_process(function, part)) for part in parts]
        yield from _in_turn(streams, depth, processes.close)


def pooled(function: Callable[[Any], Any], items: Iterable[Any], workers: int) -> Items:
    """`map(function, items)`, in order, with up to `workers` calls under way."""
    if workers == 1:
        yield from _applied(function, items)
        return
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(workers, "layerkit-data") as pool:
        calls = (pool.submit(function, item) for item in items)
        under_way = collections.deque(itertools.islice(calls, workers - 1))
        for call in calls:
            under_way.append(call)
            yield under_way.popleft().result()
        for call in under_way:
            yield call.result()


def _applied(function: Callable[[Any], Any], indices: Iterable[Any]) -> Items:
    for index in indices:  # with `map`, a StopIteration from the function would pass for the end of the data
        yield function(index)


@contextlib.contextmanager
def _process(function: Callable[[int], Any], indices: Sequence[int]) -> Iterator[Items]:
    import multiprocessing

    receiver, sender = multiprocessing.Pipe(duplex=False)
    arguments = (
        function,
        indices,
        receiver,
        sender,
        seeds.new_seed(),
        (settings.policy_name(None), settings.epsilon(), settings.image_data_format()),
        multiprocessing.get_start_method() == "fork",
    )
    process = multiprocessing.Process(target=_serve, args=arguments, name="layerkit-data", daemon=True)

    def results() -> Items:
        with receiver:
            for index in indices:
                try:
                    item, error = receiver.recv()
                except (EOFError, OSError):
                    raise RuntimeError(
                        f"The worker process died while it prepared batch {index}. It may have run out of memory"
                    ) from None
                if error is not None:
                    raise error
                yield item

    with sender:
        process.start()
    try:
        yield results()
    finally:
        process.kill()
        process.join()


def _serve(
    function: Callable[[int], Any],
    indices: Sequence[int],
    receiver: Any,
    sender: Any,
    seed: int,
    defaults: tuple[str, float, str],
    is_forked: bool,
) -> None:
    devices.stay_on_host(is_forked)
    dispatch.forget_choices()
    settings.set_policy(defaults[0])  # only a forked process has them already
    settings.set_epsilon(defaults[1])
    settings.set_image_data_format(defaults[2])
    receiver.close()  # so that sending fails, and this process ends, if the parent is killed
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent hears it too, and ends this process
    for reseed in (random.seed, np.random.seed, seeds.reseed):  # or every worker would draw the same numbers
        reseed(seed)
    with contextlib.suppress(BrokenPipeError):
        try:
            for item in _applied(function, indices):
                sender.send((item, None))
        except Exception as error:
            sender.send((None, _portable(error)))


def _portable(error: Exception) -> Exception:
    """The error in a form that survives pickling, with its traceback as a note."""
    trace = "".join(traceback.format_exception(error))
    try:
        error = pickle.loads(pickle.dumps(error))
    except Exception:
        error = RuntimeError(f"{type(error).__name__}: {error}")
    error.add_note(f"In the worker process:\n{trace}")
    return error
