"""What the loaders return: a sequence of elements that can be read many times, with the usual methods of tf.data."""

import itertools
import math
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit._common.seeds import new_seed
from layerkit.data import background
from layerkit.data.arrays import as_batch, count_samples, to_arrays
from layerkit.data.source import Batches, Counts, CyclicSource, unpack_x_y_sample_weight
from layerkit.ops.basic.core import as_tensor

# Which pass this is. The same lap gives the same order, which is what lets an interrupted run resume.
Lap = tuple[int, ...]
# From a lap, and how many elements to skip, to the rest of them: structures of NumPy arrays.
Reader = Callable[[Lap, int], Iterable[Any]]

_ENDLESS, _UNKNOWN = -1, -2  # lengths, as in tf.data


def _leaves(function: Callable[[Any], Any], element: Any) -> Any:
    return nest.map_leaves(lambda leaf: None if leaf is None else function(leaf), element)


def _stacked(elements: list[Any]) -> Any:
    columns = list(zip(*map(nest.flatten, elements), strict=True))
    for column in columns:
        if len(shapes := {np.shape(each) for each in column}) > 1:
            raise ValueError(f"batch needs elements of one shape, got {sorted(shapes)}")
    return nest.pack_like(elements[0], [None if column[0] is None else np.stack(column) for column in columns])


class Dataset:
    """Iterating gives tensors, usually in batches `(x, y)`. Each method returns a new dataset."""

    file_paths: list[str]

    def __init__(self, read: Reader, length: int, class_names: list[str] | None = None) -> None:
        self._read, self._length, self.class_names = read, length, class_names
        self._laps = itertools.count()

    @classmethod
    def _of_samples(
        cls, load: Callable[[np.ndarray], Any], count: int, batch_size: int | None, seed: int | None
    ) -> "Dataset":
        """`load` gives the batch for some of the numbers below `count`. With a `seed`, each lap has a new order."""
        size = 1 if batch_size is None else checks.integer("batch_size", batch_size)

        def read(lap: Lap, start: int) -> Iterator[Any]:
            order = np.arange(count) if seed is None else np.random.default_rng((seed, *lap)).permutation(count)
            for first in range(start * size, count, size):
                batch = load(order[first : first + size])
                yield batch if batch_size else _leaves(lambda array: array[0, ...], batch)

        return cls(read, math.ceil(count / size))

    def _derive(self, read: Reader, length: int | None = None) -> "Dataset":
        return Dataset(read, self._length if length is None else length, self.class_names)

    def _rework(self, rework: Callable[[Lap], Iterable[Any]], length: int | None = None) -> "Dataset":
        """`_derive`, for elements that can be skipped only by making them."""
        return self._derive(lambda lap, start: itertools.islice(rework(lap), start, None), length)

    def __iter__(self) -> Iterator[Any]:
        return (_leaves(as_tensor, element) for element in self._read((next(self._laps),), 0))

    def as_numpy_iterator(self) -> Iterator[Any]:
        """The elements as NumPy arrays."""
        return (_leaves(np.array, element) for element in self._read((next(self._laps),), 0))

    def cardinality(self) -> int:
        """The number of elements: -1 if there is no end, and -2 if it is not known."""
        return self._length

    def __len__(self) -> int:
        if self._length < 0:
            raise TypeError(f"The dataset's length is {'infinite' if self._length == _ENDLESS else 'unknown'}")
        return self._length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Dataset cardinality={self._length}, class_names={self.class_names}>"

    def map(
        self, map_func: Callable[..., Any], num_parallel_calls: int | None = None, deterministic: bool | None = None
    ) -> "Dataset":
        """Calls a function on each element's tensors, as `map_func(x, y)`. The other arguments change nothing."""

        def read(lap: Lap, start: int) -> Iterator[Any]:
            for element in self._read(lap, start):
                tensors = _leaves(as_tensor, element)
                result = map_func(*tensors) if isinstance(tensors, tuple) else map_func(tensors)
                parts = result if isinstance(result, (tuple, list)) else (result,)
                arrays = tuple(to_arrays(part, "the result of map") for part in parts)
                yield arrays if parts is result else arrays[0]

        return self._derive(read)

    def take(self, count: int) -> "Dataset":
        """The first `count` elements: the same at each pass, and never those of `skip`. -1 changes nothing."""
        if checks.integer("count", count, -1) == -1:
            return self._derive(self._read)
        length = _UNKNOWN if self._length == _UNKNOWN else count if self._length < 0 else min(count, self._length)
        return self._derive(lambda _, start: itertools.islice(self._read((0,), start), max(count - start, 0)), length)

    def skip(self, count: int) -> "Dataset":
        """All but the elements of `take(count)`."""
        if checks.integer("count", count, -1) == -1:
            return self.take(0)
        length = self._length if self._length < 0 else max(self._length - count, 0)
        return self._derive(lambda _, start: self._read((0,), start + count), length)

    def shuffle(self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True) -> "Dataset":
        """Draws each element from the next `buffer_size`. Where the elements are batches, they stay whole."""
        size = checks.integer("buffer_size", buffer_size)
        entropy = new_seed() if seed is None else checks.integer("seed", seed, 0)

        def shuffled(lap: Lap) -> Iterator[Any]:
            # The 1 keeps these draws apart from those of a loader that has the same seed.
            generator = np.random.default_rng((1, entropy, *(lap if reshuffle_each_iteration else ())))
            elements = iter(self._read(lap, 0))
            buffer = list(itertools.islice(elements, size))
            while buffer:
                index = generator.integers(len(buffer))
                buffer[index], buffer[-1] = buffer[-1], buffer[index]
                yield buffer.pop()
                buffer.extend(itertools.islice(elements, 1))

        return self._rework(shuffled)

    def cache(self, filename: str = "") -> "Dataset":
        """Keeps the elements in memory once a whole pass has been made. Their order is fixed from then on."""
        if filename:
            raise ValueError(f"cache keeps elements only in memory: expected no filename, got {filename!r}")
        kept: list[Any] = []

        def cached(_: Lap) -> Iterator[Any]:
            if kept:
                yield from kept
                return
            seen = []
            for element in self._read((0,), 0):
                seen.append(element)
                if len(seen) == self._length:  # a reader that knows the length need not ask for more
                    kept[:] = seen
                yield element
            kept[:] = seen

        return self._rework(cached)

    def prefetch(self, buffer_size: int = -1) -> "Dataset":
        """Has a thread keep elements ready, for a loop of your own. `fit` does so anyway. -1 means 2."""
        depth = 2 if checks.integer("buffer_size", buffer_size, -1) < 1 else buffer_size
        return self._derive(lambda lap, start: background.prefetched((e for e in self._read(lap, start)), depth))

    def repeat(self, count: int | None = None) -> "Dataset":
        """`count` passes, or with None passes without end."""
        passes = None if count in (None, -1) else checks.integer("count", count, 0)

        def repeated(lap: Lap) -> Iterator[Any]:
            for index in itertools.islice(itertools.count(), passes):
                is_empty = True
                for element in self._read((*lap, index), 0):
                    is_empty = False
                    yield element
                if is_empty:
                    return

        if 0 in (passes, self._length):
            return self.take(0)
        if passes is None or self._length < 0:
            return self._rework(repeated, _ENDLESS if passes is None else None)
        return self._rework(repeated, self._length * passes)

    def batch(self, batch_size: int, drop_remainder: bool = False) -> "Dataset":
        """Stacks consecutive elements."""
        size = checks.integer("batch_size", batch_size)

        def read(lap: Lap, start: int) -> Iterator[Any]:
            elements = iter(self._read(lap, start * size))
            while len(group := list(itertools.islice(elements, size))) >= (size if drop_remainder else 1):
                yield _stacked(group)

        rounded = math.floor if drop_remainder else math.ceil
        return self._derive(read, None if self._length < 0 else rounded(self._length / size))

    def unbatch(self) -> "Dataset":
        """The samples of each batch, one by one."""

        def samples(lap: Lap) -> Iterator[Any]:
            for batch in self._read(lap, 0):
                for row in range(count_samples((batch, None, None))):
                    yield _leaves(lambda array: array[row, ...], batch)  # noqa: B023 (called at once)

        return self._rework(samples, _ENDLESS if self._length == _ENDLESS else _UNKNOWN)


class DatasetSource(CyclicSource):
    """A dataset of known length. Whether it is shuffled is its own affair."""

    def __init__(self, dataset: Dataset, counts: Counts, steps: int | None) -> None:
        self._dataset, self._counts = dataset, counts
        self._set_length(len(dataset), steps)

    def _lap(self, lap: int, seed: int | None, start: int, stop: int) -> Batches:
        def batches() -> Batches:
            for element in itertools.islice(self._dataset._read((lap,), start), stop - start):
                batch = as_batch(*unpack_x_y_sample_weight(element), self._counts)
                count_samples(batch)
                yield batch

        return background.prefetched(batches())
