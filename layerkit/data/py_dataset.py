"""Data whose batches can be asked for by number."""

import functools
import itertools
import sys
from collections.abc import Iterator, Sequence
from typing import Any

from layerkit._common import checks
from layerkit.data import background
from layerkit.data.arrays import own_batch
from layerkit.data.source import Batches, Counts, CyclicSource, ShuffleKey, permutation


class PyDataset:
    """Data whose batches are made as they are needed.

    A subclass defines `__getitem__(index)`, which gives a whole batch, and `__len__`, the number of batches.

    Args:
        workers: How many threads make batches. With 0, the training thread does.
        use_multiprocessing: Whether the workers are processes, which suits plain Python.
        max_queue_size: About how many batches are kept ready.

    Examples:
        >>> from layerkit import Sequential, utils
        >>> class Counting(utils.PyDataset):
        ...     def __len__(self): return 3
        ...     def __getitem__(self, index): return (np.array([index]),)
        >>> Sequential([layers.Rescaling(10)]).predict(Counting(workers=2), verbose=0).tolist()
        [0.0, 10.0, 20.0]
    """

    # For subclasses that do not call `__init__`, as was usual with Keras 2.
    workers, use_multiprocessing, max_queue_size = 1, False, 10

    def __init__(self, workers: int = 1, use_multiprocessing: bool = False, max_queue_size: int = 10) -> None:
        self.workers, self.use_multiprocessing = checks.integer("workers", workers, 0), use_multiprocessing
        self.max_queue_size = checks.integer("max_queue_size", max_queue_size)

    def __getitem__(self, index: int) -> Any:
        """`(x,)`, `(x, y)` or `(x, y, sample_weight)`."""
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__(index), which returns a batch")

    def __iter__(self) -> Iterator[Any]:
        for index in itertools.islice(itertools.count(), _length(self)):
            yield self[index]

    @property
    def num_batches(self) -> int | None:
        """The number of batches. Override it to return None for data without end."""
        if not hasattr(self, "__len__"):
            raise NotImplementedError(f"{type(self).__name__} must define __len__ or the property num_batches")
        return self.__len__()

    def _for_predicting(self) -> "PyDataset":
        """The same samples, in the order that the user can match predictions with."""
        return self

    def on_epoch_begin(self) -> None:
        """Called before any of an epoch's batches is asked for."""

    def on_epoch_end(self) -> None:
        """Called after the last of an epoch's batches has been used."""


def _length(dataset: PyDataset) -> int | None:
    length = dataset.num_batches
    return None if length is None else checks.integer(f"the length of {type(dataset).__name__}", length, 0)


def _fetch(dataset: PyDataset, counts: Counts, index: int) -> Any:
    return own_batch(dataset[index], counts)


class PyDatasetSource(CyclicSource):
    """Shuffling changes the order of the batches, and not what is in them."""

    def __init__(self, dataset: PyDataset, counts: Counts, steps: int | None) -> None:
        self._dataset, self._fetch = dataset, functools.partial(_fetch, dataset, counts)
        self._wanted = steps
        self._measure()

    def _measure(self) -> None:
        length = _length(self._dataset)
        self._is_endless = length is None
        if length is None and self._wanted is None:
            name = type(self._dataset).__name__
            raise ValueError(f"{name} has no end, so it needs steps_per_epoch, validation_steps or steps")
        self._set_length(sys.maxsize if length is None else length, self._wanted)

    def epoch(self, number: int, shuffle_key: ShuffleKey = None, first_step: int = 0) -> Batches:
        self._dataset.on_epoch_begin()
        if not self._is_endless and _length(self._dataset) != self._length:
            self._measure()
        yield from super().epoch(number, shuffle_key, first_step)
        self._dataset.on_epoch_end()

    def _lap(self, lap: int, seed: int | None, start: int, stop: int) -> Batches:
        dataset = self._dataset
        indices: Sequence[int] = range(start, stop)
        if seed is not None and not self._is_endless:
            indices = permutation(seed, lap, self._length)[start:stop].tolist()
        if not dataset.workers:
            yield from (self._fetch(index) for index in indices)
            return
        arguments = dataset.workers, dataset.max_queue_size, dataset.use_multiprocessing
        yield from background.mapped(self._fetch, indices, *arguments)
