"""What the rest of the library asks about ranks. In one process each answer is immediate."""

import contextlib
import dataclasses
import math
import threading
from collections.abc import Iterator, Sequence

import numpy as np

from layerkit.backend import devices
from layerkit.backend.devices import Array
from layerkit.distribution.world import World

_BUFFER_BYTES = 32 * 2**20

world: World | None = None  # set only while there are several ranks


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


class _Step(threading.local):
    is_joint = False  # whether all ranks are in the same step, with the same batch
    share: Share | None = None  # set while a model is running on this rank's rows of that batch


step = _Step()


def is_parallel() -> bool:
    return world is not None


def is_first() -> bool:
    """Whether this process is the one that prints and writes."""
    return world is None or world.rank == 0


def say(message: str) -> None:
    """Prints, on rank 0."""
    if is_first():
        print(message, flush=True)


@contextlib.contextmanager
def writing() -> Iterator[bool]:
    """Gives whether this rank is to write a file. The others wait at the block's end, and so can then read it."""
    yield is_first()
    if world is not None:
        world.announce_file()


def first_index(shape: Sequence[int]) -> int:
    """Where a tensor of this shape starts among the elements of the whole batch's, if its first axis is a share."""
    share = step.share
    if share is None or not shape or shape[0] % share.count:
        return 0
    return math.prod(shape) // share.count * share.rows.start


def averaged(gradients: list[Array]) -> list[Array]:
    """The mean of each gradient over the ranks, which is sent in a few large buffers."""
    if world is None:
        return gradients
    results = list(gradients)
    for group in _groups(gradients):
        xp = devices.namespace(gradients[group[0]])
        flat = devices.to_host(xp.concatenate([gradients[index].ravel() for index in group]))
        flat *= 1 / world.size
        means = xp.asarray(world.sum(flat, "the gradients"))
        for index, end in zip(group, np.cumsum([gradients[index].size for index in group]).tolist(), strict=True):
            results[index] = means[end - gradients[index].size : end].reshape(gradients[index].shape)
    return results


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
