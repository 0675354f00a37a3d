"""Data that comes already in batches, from a dataset, a generator or anything else that can be iterated."""

import contextlib
import itertools
import warnings
from collections.abc import Iterator
from typing import Any

from layerkit.data import background
from layerkit.data.arrays import as_batch, count_samples, own_batch
from layerkit.data.dataset import Dataset
from layerkit.data.elements import INFINITE_CARDINALITY
from layerkit.data.orders import Lap
from layerkit.data.source import Batches, Counts, CyclicSource, ShuffleKey, Source, unpack_x_y_sample_weight


class StreamSource(Source):
    """With `steps`, each epoch goes on where the last one stopped. Nothing beyond the epoch's end is read ahead."""

    def __init__(self, stream: Any, counts: Counts, steps: int | None) -> None:
        self._stream, self._counts, self._wanted = stream, counts, steps
        self._iterator: Iterator[Any] = iter(())
        self._running: Batches | None = None
        self.steps = steps
        if steps is None:
            with contextlib.suppress(TypeError):  # a DataLoader has `__len__` even when it has no length
                self.steps = len(stream)

    def _open(self, number: int) -> Iterator[Any]:
        """A new pass, which starts in this epoch."""
        return iter(self._stream)

    def _items(self, number: int) -> Iterator[Any]:
        """What the last epoch left, and then a new pass. `yield from` would close the user's generator."""
        for item in self._iterator:
            yield item
        self._iterator = self._open(number)
        for item in self._iterator:
            yield item

    def epoch(self, number: int, shuffle_key: ShuffleKey = None, first_step: int = 0) -> Batches:
        if self._wanted is None or number == 0:
            self.close()
        self._running = batches = background.prefetched(
            own_batch(item, self._counts) for item in itertools.islice(self._items(number), first_step, self._wanted)
        )
        done = first_step
        with contextlib.closing(batches):
            for batch in batches:
                done += 1
                yield batch
        if not done:
            raise ValueError(
                "The data ran out: expected at least one batch, got none. A generator can be read only once, so for"
                " several epochs make it loop for ever and pass steps_per_epoch (or validation_steps)"
            )
        if self._wanted is not None and done < self._wanted:
            warnings.warn(
                f"The data ran out after {done} of the {self._wanted} steps asked for. Make it repeat, or lower"
                " steps_per_epoch (or validation_steps, or steps)",
                stacklevel=2,
            )

    def close(self) -> None:
        if self._running is not None:
            self._running.close()
        self._iterator = iter(())  # a DataLoader's workers end with its iterator


class DatasetStream(StreamSource):
    """A dataset whose length is not known, or that has no end. `lap` is the order to keep to, if there is one."""

    def __init__(self, dataset: Dataset, counts: Counts, steps: int | None, lap: Lap | None) -> None:
        super().__init__(dataset, counts, steps)
        self._held = lap

    def _open(self, number: int) -> Iterator[Any]:
        if self._stream.cardinality() == INFINITE_CARDINALITY:  # a resumed run goes on where it was
            return iter(self._stream._read(self._held or (0,), number * (self._wanted or 0)))
        return iter(self._stream._read(self._held or (number,), 0))


class DatasetSource(CyclicSource):
    """A dataset of known length. Whether it is shuffled is its own affair."""

    def __init__(self, dataset: Dataset, counts: Counts, steps: int | None, lap: Lap | None) -> None:
        self._dataset, self._counts, self._held = dataset, counts, lap
        self._set_length(len(dataset), steps)

    def _lap(self, lap: int, seed: int | None, start: int, stop: int) -> Batches:
        def batches() -> Batches:
            remaining = iter(self._dataset._read(self._held or (lap,), start))
            for step in range(start, stop):
                if (element := next(remaining, None)) is None:
                    raise ValueError(f"The data ran out: expected {self._length} batches, got {step}")
                batch = as_batch(*unpack_x_y_sample_weight(element), self._counts)
                count_samples(batch)
                yield batch

        return background.prefetched(batches())
