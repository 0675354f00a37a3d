"""Joins the routines that some eager code runs into one, which repeats that work with no Python in between.

It can do so only if every array that they read was declared, is frozen, or was written by an earlier routine.
So anything that NumPy computed on the way spoils the recording, and is never kept in it.
"""

import itertools
import operator
import weakref
from collections.abc import Collection, Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from layerkit._common.context import context
from layerkit.backend.frozen import is_frozen, owner_of
from layerkit.backend.native import routine
from layerkit.backend.native.routine import Buffer, Job, Routine


class Unrecordable(Exception):
    """The work was not all done by native kernels."""


class _Known(NamedTuple):
    owner: "weakref.ref[np.ndarray]"  # weak, so that recording takes no more memory than running
    address: int
    buffer: Buffer


class Recorder:
    """Inside its block it notes this thread's `jobs`, and the buffers of the random `keys` that they were given."""

    def __init__(self) -> None:
        self.jobs: list[Job] = []
        self.keys: dict[bytes, Buffer] = {}
        self._known: dict[int, list[_Known]] = {}
        self._written: set[Buffer] = set()

    def __enter__(self) -> Self:
        context.routine_listener = self._note
        return self

    def __exit__(self, *_: object) -> None:
        context.routine_listener = None

    def declare(self, array: np.ndarray) -> Buffer:
        if array.itemsize != 4 or not array.flags.c_contiguous:
            raise Unrecordable
        owner, buffer = owner_of(array), Buffer(array.size)
        self._known.setdefault(id(owner), []).append(_Known(weakref.ref(owner), array.ctypes.data, buffer))
        return buffer

    def _find(self, array: np.ndarray) -> tuple[Buffer, int]:
        owner = owner_of(array)
        for known in reversed(self._known.get(id(owner), ())):
            offset = (array.ctypes.data - known.address) // 4
            if known.owner() is owner and array.flags.c_contiguous and 0 <= offset <= known.buffer.size - array.size:
                return known.buffer, offset
        if is_frozen(array) and array.flags.c_contiguous:
            return Buffer(array.size, array.reshape(-1)), 0
        raise Unrecordable

    def take(self, array: np.ndarray) -> Buffer | None:
        """The buffer of an array that jobs have written whole, and that has not been taken as another result."""
        if not array.flags.c_contiguous or (buffer := self._find(array)[0]).size != array.size:
            return None
        if buffer not in self._written:
            return None
        self._written.remove(buffer)
        return buffer

    def seal(self) -> None:
        """What has been written so far can no longer be taken."""
        self._written.clear()

    def _note(self, called: Routine, arrays: Sequence[Any]) -> None:
        written, given = written_by(called.jobs), dict(zip(called.arguments, arrays, strict=True))
        places = {}
        for buffer in dict.fromkeys(span.buffer for job in called.jobs for span in job.spans):
            if buffer.values is not None:
                continue
            if buffer not in given:
                places[buffer] = Buffer(buffer.size), 0  # a temporary of this run's own
            elif isinstance(given[buffer], bytes):
                places[buffer] = self.keys.setdefault(given[buffer], Buffer(buffer.size)), 0
            else:
                places[buffer] = (self.declare(given[buffer]), 0) if buffer in written else self._find(given[buffer])
        self.jobs += (moved := [job.moved(places) for job in called.jobs])
        self._written |= written_by(moved)


def written_by(jobs: Sequence[Job]) -> set[Buffer]:
    return {span.buffer for job in jobs for span in job.spans if span.is_written}


def used_by(jobs: Sequence[Job]) -> set[Buffer]:
    return {span.buffer for job in jobs for span in job.spans}


def needed_for(results: Collection[Buffer], jobs: Sequence[Job]) -> list[Job]:
    """The jobs that the results depend on."""
    wanted, kept = set(results), []
    for job in reversed(jobs):
        if not wanted.isdisjoint(written_by([job])):
            kept.append(job)
            wanted |= used_by([job])
    return kept[::-1]


def split_constant(jobs: Sequence[Job], varying: Collection[Buffer]) -> tuple[list[Job], list[Job]]:
    """The jobs that touch nothing that varies from call to call, such as packing a kernel, and the others."""
    changing, count = set(varying), -1
    while count != len(changing):  # again, since a later job may add to a buffer that had seemed constant
        count = len(changing)
        for job in jobs:
            if not changing.isdisjoint(used_by([job])):
                changing |= written_by([job])
    is_constant = [changing.isdisjoint(used_by([job])) for job in jobs]
    return [*itertools.compress(jobs, is_constant)], [*itertools.compress(jobs, map(operator.not_, is_constant))]


def share_arena(stages: Sequence[Sequence[Job]], buffers: Collection[Buffer]) -> tuple[Buffer, list[list[Job]]]:
    """Moves these buffers into one that outlives the stages."""
    used = {span.buffer: None for stage in stages for job in stage for span in job.spans if span.buffer in buffers}
    offsets = [0, *itertools.accumulate(routine.aligned(buffer.size) for buffer in used)]
    arena = Buffer(offsets.pop())
    places = {buffer: (arena, offset) for buffer, offset in zip(used, offsets, strict=True)}
    return arena, [[job.moved(places) for job in stage] for stage in stages]
