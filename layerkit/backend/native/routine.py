"""Routines: lists of jobs for the C kernels, worked out once for a shape and then run in one call.

Every size and offset here counts 4-byte elements. csrc/module.c describes the encoding.
"""

import bisect
import functools
import struct
import sys
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from layerkit._common.context import context
from layerkit.backend.native import machine

_NO_BUFFER, _TEMPORARY, _TABLES = -1, -2, 0
_ALIGNMENT = 16
_KERNELS = {name: number for number, name in enumerate(machine.extension.kernel_names() if machine.extension else ())}
_MAX_REMEMBERED_BYTES, _MAX_REMEMBERED_ROUTINES = 256 << 20, 4096
_FLOATS_PER_TASK = 16384  # a few microseconds of memory traffic; less is not worth handing to another thread
_MAX_TASKS = 256
CORES = (
    16  # that a heavy job should keep busy. Its few large tasks come in multiples of this, so that none is left over
)


class Buffer:
    """Stands for an array: an argument of the routine, a constant table, or else a temporary."""

    def __init__(self, size: int, values: np.ndarray | None = None) -> None:
        self.size, self.values = size, values

    def read(self, offset: int = 0) -> "Span":
        return Span(self, offset, self.size - offset, False)

    def write(self, offset: int = 0) -> "Span":
        return Span(self, offset, self.size - offset, True)


class Span(NamedTuple):
    buffer: Buffer
    offset: int
    size: int
    is_written: bool


def table(values: Any, dtype: np.dtype = machine.INT) -> Span:
    array = np.ascontiguousarray(values, dtype).reshape(-1)
    return Buffer(array.size, array).read()


def read(buffer: Buffer | None) -> Span | None:
    return None if buffer is None else buffer.read()


def write(buffer: Buffer | None) -> Span | None:
    return None if buffer is None else buffer.write()


class Job(NamedTuple):
    kernel: str
    tasks: int
    fields: dict[str, Any]  # as in the kernel's struct: spans or None, and then numbers
    scratch: int = 0  # for each thread
    in_place: tuple[str, ...] = ()  # a field that it writes, and then those that the result may overwrite
    # Gives `(tasks, pieces, 2)`: the stretches of its one result that each task finishes. Or None, if they are many.
    pieces: Callable[[], np.ndarray | None] | None = None
    follows: bool = False  # whether each task runs straight after the same task of the job before, on its thread

    @property
    def spans(self) -> list[Span]:
        return [value for value in self.fields.values() if isinstance(value, Span)]

    def moved(self, places: Mapping[Buffer, tuple[Buffer, int]]) -> "Job":
        """The same job, with each of these buffers now at an offset in another."""
        fields = dict(self.fields)
        for name, span in fields.items():
            if isinstance(span, Span) and span.buffer in places:
                buffer, offset = places[span.buffer]
                fields[name] = span._replace(buffer=buffer, offset=offset + span.offset)
        return self._replace(fields=fields)


def job(kernel: str, tasks: int, scratch: int = 0, /, **fields: Any) -> Job:
    return Job(kernel, tasks, fields, scratch)


def ceiling(amount: int, unit: int) -> int:
    return -(-amount // unit)


def share_out(count: int, floats_each: int, multiple: int = 1) -> tuple[int, int]:
    """The number of tasks for `count` items, and the items in each. Like every split, it depends on shapes alone."""
    wanted = min(max(count * floats_each // _FLOATS_PER_TASK, 1), _MAX_TASKS)
    each = ceiling(max(ceiling(count, wanted), 1), multiple) * multiple
    return ceiling(count, each), each


def aligned(size: int) -> int:
    return ceiling(size, _ALIGNMENT) * _ALIGNMENT


def place_temporaries(jobs: Sequence[Job], placed: Collection[Buffer]) -> tuple[dict[Buffer, int], int]:
    """An offset for each temporary, and their total size. Those that are never needed together share memory."""
    ends = [index + (index + 1 < len(jobs) and jobs[index + 1].follows) for index in range(len(jobs))]
    last_use = {span.buffer: end for end, each in zip(ends, jobs, strict=True) for span in each.spans}
    spent: list[list[Buffer]] = [[] for _ in jobs]
    for buffer, index in last_use.items():
        spent[index] += [buffer] if buffer not in placed and buffer.size else []
    offsets: dict[Buffer, int] = {}
    gaps = [(0, sys.maxsize)]  # the start and end of each free stretch, in order
    for each, done in zip(jobs, spent, strict=True):
        new = [buffer for buffer in dict.fromkeys(span.buffer for span in each.spans) if buffer not in placed]
        result, *operands = [each.fields[name].buffer for name in each.in_place] or [None]
        for buffer in (buffer for buffer in new if buffer not in offsets):
            reusable = [x for x in operands if x in done and x.size == buffer.size] if buffer is result else []
            if reusable:  # memory that was just read is the quickest to write
                offsets[buffer] = offsets[reusable[0]]
                done.remove(reusable[0])
                continue
            first = next(place for place, (start, end) in enumerate(gaps) if start + buffer.size <= end)
            offsets[buffer], end = gaps[first]
            start = offsets[buffer] + aligned(buffer.size)
            gaps[first : first + 1] = [(start, end)] if start < end else []
        for buffer in done:
            _free(gaps, offsets[buffer], offsets[buffer] + aligned(buffer.size))
    return offsets, max((offset + aligned(buffer.size) for buffer, offset in offsets.items()), default=0)


def _free(gaps: list[tuple[int, int]], start: int, end: int) -> None:
    first = last = bisect.bisect(gaps, (start, end))
    if first and gaps[first - 1][1] == start:
        first -= 1
        start = gaps[first][0]
    if gaps[last][0] == end:
        end = gaps[last][1]
        last += 1
    gaps[first:last] = [(start, end)]


def _encode(each: Job, places: dict[Buffer, tuple[int, int]], strided: Collection[Buffer]) -> Iterator[bytes]:
    spans = [value for value in each.fields.values() if value is None or isinstance(value, Span)]
    numbers = list(each.fields.values())[len(spans) :]
    yield struct.pack("5q", _KERNELS[each.kernel], each.tasks, each.follows, len(spans), len(numbers))
    for span in spans:
        if span is None:
            yield struct.pack("5q", _NO_BUFFER, 0, 0, 0, 0)
            continue
        (slot, start), stride = places[span.buffer], span.buffer.size * (span.buffer in strided)
        yield struct.pack("5q", slot, start + span.offset, span.size, span.is_written, stride)
    for number in numbers:
        yield struct.pack("d" if isinstance(number, (float, np.floating)) else "q", number)


class Routine:
    """Call it with an array for each of `arguments`, or ABSENT for None. It returns True if a job refused the data.

    With `repeats`, the arrays for the `strided` buffers are that many times as long, and each stretch gets a run.
    """

    def __init__(
        self,
        arguments: Sequence[Buffer | None],
        jobs: Sequence[Job],
        repeats: int = 1,
        strided: Collection[Buffer] = (),
    ) -> None:
        self.arguments = list(arguments)
        self.jobs = [each for each in jobs if each.tasks]
        places = {buffer: (slot, 0) for slot, buffer in enumerate(self.arguments, 1) if buffer is not None}
        tables = {span.buffer: None for each in self.jobs for span in each.spans if span.buffer.values is not None}
        self._tables, start = np.empty(sum(buffer.size for buffer in tables), machine.INT), 0
        for buffer in tables:
            assert buffer.values is not None
            self._tables[start : start + buffer.size] = buffer.values.view(machine.INT)
            places[buffer], start = (_TABLES, start), start + buffer.size
        offsets, self.temporary_size = place_temporaries(self.jobs, set(places))
        places |= {buffer: (_TEMPORARY, offset) for buffer, offset in offsets.items()}
        scratch = aligned(max((each.scratch for each in self.jobs), default=0))
        header = struct.pack("5q", machine.isa.number, len(self.jobs), self.temporary_size, scratch, repeats)
        self._code = header + b"".join(part for each in self.jobs for part in _encode(each, places, strided))
        self.nbytes = 2 * self._tables.nbytes + len(self._code)

    @property
    def signature(self) -> tuple[bytes, bytes]:
        """Equal for routines that do the same."""
        return self._code, self._tables.tobytes()

    def __call__(self, *arrays: Any) -> bool:
        if context.routine_listener is not None:
            context.routine_listener(self, arrays)
        return machine.extension.run(self._code, self._tables, *arrays)


ABSENT = b""  # to pass for an argument that is None
_routines: dict[Any, Routine] = {}
_remembered_bytes = 0


def remembered(build: Callable[..., Routine]) -> Callable[..., Routine]:
    """Keeps the routines that a function builds. When they have grown too many, all are forgotten."""

    @functools.wraps(build)
    def find(*key: Any) -> Routine:
        global _remembered_bytes
        routine = _routines.get((build, key))
        if routine is None:
            routine = build(*key)
            if _remembered_bytes > _MAX_REMEMBERED_BYTES or len(_routines) >= _MAX_REMEMBERED_ROUTINES:
                forget_routines()
            _routines[build, key] = routine
            _remembered_bytes += routine.nbytes
        return routine

    return find


def forget_routines() -> None:
    global _remembered_bytes
    _routines.clear()
    _remembered_bytes = 0
