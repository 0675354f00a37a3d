"""What the rest of the library asks about ranks. In one process each answer is immediate."""

import contextlib
import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from layerkit._common import printing
from layerkit._common.context import context
from layerkit.backend import devices
from layerkit.backend.devices import Array
from layerkit.distribution.world import World

_BUFFER_BYTES = 32 * 2**20

world: World | None = None  # set only while there are several ranks
_buffers: dict[int, np.ndarray] = {}


@dataclasses.dataclass(frozen=True)
class Share:
    """How a batch is divided: each rank takes a run of rows."""

    world: World
    total: int

    @property
    def counts(self) -> list[int]:
        each, spare = divmod(self.total, self.world.size)
        return [each + (rank < spare) for rank in range(self.world.size)]

    @property
    def count(self) -> int:
        return self.counts[self.world.rank]

    @property
    def rows(self) -> slice:
        start = sum(self.counts[: self.world.rank])
        return slice(start, start + self.count)


def is_first() -> bool:
    """Whether this process is the one that prints and writes."""
    return world is None or world.rank == 0


def say(message: str) -> None:
    """Prints, on rank 0."""
    if is_first():
        printing.show(message)


@contextlib.contextmanager
def writing() -> Iterator[bool]:
    """Gives whether this rank is to write a file. The others wait at the block's end, and so can then read it."""
    yield is_first()
    if world is not None:
        world.announce_file()


def first_index(shape: Sequence[int]) -> int:
    """Where a tensor of this shape starts among the elements of the whole batch's, if its first axis is a share."""
    share = context.share
    if share is None or not shape or shape[0] % share.count:
        return 0
    return math.prod(shape) // share.count * share.rows.start


def averaged(gradients: list[Array]) -> list[Array]:
    """The mean of each gradient over the ranks, in a few large buffers that the next call overwrites."""
    if world is None:
        return gradients
    results = list(gradients)
    for number, group in enumerate(_groups(gradients)):
        ends = list(itertools.accumulate(gradients[index].size for index in group))
        places = {index: slice(end - gradients[index].size, end) for index, end in zip(group, ends, strict=True)}
        flat = _buffer(number, ends[-1], gradients[group[0]].dtype)
        for index, place in places.items():
            np.multiply(devices.to_host(gradients[index]).ravel(), 1 / world.size, out=flat[place])
        means = devices.to_device(world.sum(flat, "the gradients"))
        for index, place in places.items():
            results[index] = means[place].reshape(gradients[index].shape)
    return results


def _buffer(number: int, size: int, dtype: np.dtype) -> np.ndarray:
    """Reused, since new pages cost several times as much as the exchange itself."""
    if number not in _buffers or _buffers[number].size < size * dtype.itemsize:
        _buffers[number] = np.empty(size * dtype.itemsize, "uint8")
    return _buffers[number][: size * dtype.itemsize].view(dtype)


def _groups(arrays: list[Array]) -> Iterator[list[int]]:
    """The indices of arrays of one type that fill a buffer together."""
    for dtype in sorted({array.dtype for array in arrays}):
        group, size = list[int](), 0
        for index, array in enumerate(arrays):
            if array.dtype == dtype:
                if group and size + array.nbytes > _BUFFER_BYTES:
                    yield group
                    group, size = [], 0
                group.append(index)
                size += array.nbytes
        yield group
