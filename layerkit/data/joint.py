"""Making sure that every rank has the same batch."""

import contextlib
import warnings
import zlib

import numpy as np

from layerkit._common import nest
from layerkit.data.arrays import ArraySource, count_samples, take
from layerkit.data.source import Batches, ShuffleKey, Source
from layerkit.distribution.world import World

_ROWS_COMPARED = 256


class BroadcastSource(Source):
    """Rank 0 reads the batches and sends them to the others, whose own generators might shuffle differently."""

    def __init__(self, source: Source, world: World) -> None:
        self._source, self._world, self.steps = source, world, source.steps

    def epoch(self, number: int, shuffle_key: ShuffleKey = None, first_step: int = 0) -> Batches:
        with contextlib.closing(self._source.epoch(number, shuffle_key, first_step)) as batches:
            while batch := self._world.broadcast(None if self._world.rank else next(batches, None), "the next batch"):
                yield batch


def _fingerprint(source: ArraySource) -> list[object]:
    samples = count_samples(source.arrays)
    found: list[object] = [samples, source.steps, source.batch_size]
    for row in np.unique(np.linspace(0, samples - 1, _ROWS_COMPARED).astype(int)):
        for array in nest.flatten(take(source.arrays, slice(row, row + 1))):
            if array is not None:
                found.append(zlib.crc32(repr(array.tolist()).encode() if array.dtype.hasobject else array.tobytes()))
    return found


def joint_source(source: Source, world: World) -> Source:
    """Arrays that are the same on every rank need not be sent."""
    own = _fingerprint(source) if isinstance(source, ArraySource) else None
    first = world.broadcast(own, "the start of fit")
    if first is not None and not world.any(own != first, "the start of fit"):
        return source
    if first is not None and world.rank == 0:
        warnings.warn(
            "The ranks were given different arrays or batch sizes, so only rank 0's are used, and sent to the others."
            " Give every rank all the data, with the same seed wherever you shuffle or split it.",
            stacklevel=4,
        )
    return BroadcastSource(source, world)
