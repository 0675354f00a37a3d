"""Data that comes already in batches, from a generator or anything else that can be iterated."""

import itertools
import warnings
from collections.abc import Iterable, Iterator, Sized
from typing import Any

from layerkit.data.arrays import count_samples, to_arrays
from layerkit.data.source import Batch, Source, unpack_x_y_sample_weight


class StreamSource(Source):
    """With `steps`, each epoch goes on where the last one stopped."""

    def __init__(self, stream: Iterable[Any], steps: int | None) -> None:
        self._stream, self._wanted = stream, steps
        self._iterator: Iterator[Any] = iter(())
        self.steps = steps or (len(stream) if isinstance(stream, Sized) else None)

    def _items(self) -> Iterator[Any]:
        if self._wanted is None:
            yield from self._stream
            return
        for item in self._iterator:
            yield item
        self._iterator = iter(self._stream)
        for item in self._iterator:
            yield item

    def epoch(self, number: int, shuffle_key: tuple[int, int] | None = None, first_step: int = 0) -> Iterator[Batch]:
        done = first_step
        for item in itertools.islice(self._items(), first_step, self._wanted):
            x, y, sample_weight = unpack_x_y_sample_weight(item)
            batch = to_arrays(x, "x"), to_arrays(y, "y"), to_arrays(sample_weight, "sample_weight")
            count_samples(batch)
            done += 1
            yield batch
        if not done:
            raise ValueError(
                "The data ran out: expected at least one batch, got none. A generator can be read only once"
            )
        if self._wanted is not None and done < self._wanted:
            warnings.warn(f"The data ran out after {done} of the {self._wanted} steps asked for", stacklevel=2)
