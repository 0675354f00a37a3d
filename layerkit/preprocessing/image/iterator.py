"""The order in which `ImageDataGenerator`'s flows give their samples."""

import copy
import threading
from collections import Counter
from typing import Any, Self

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import Documented
from layerkit._common.seeds import new_seed
from layerkit.data.py_dataset import PyDataset

_counting = threading.Lock()


class Iterator(PyDataset, Documented):
    """Batches by number, and from `next` without end. A subclass defines `_get_batches_of_transformed_samples(rows)`.

    `predict` goes through the samples in the order in which they were listed, so its rows match `classes`.

    Args:
        n: The number of samples.
        batch_size: The samples in a batch. The last batch of a pass may have fewer.
        shuffle: Whether each pass has a new order.
        seed: Two flows with one seed have the same order and the same random changes, as images and masks must.
        **kwargs: The arguments of `utils.PyDataset`.

    Examples:
        >>> from layerkit.preprocessing.image import Iterator
        >>> class Rows(Iterator):
        ...     _get_batches_of_transformed_samples = staticmethod(np.ndarray.tolist)
        >>> Rows(3, batch_size=2, shuffle=False, seed=None)[1]
        [2]
    """

    def __init__(self, n: int, batch_size: int, shuffle: bool, seed: int | None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.n, self.batch_size = checks.integer("the number of samples", n), checks.integer("batch_size", batch_size)
        self.shuffle, self.seed = shuffle, new_seed() if seed is None else checks.integer("seed", seed, 0)
        self.batch_index = self.total_batches_seen = self._lap = 0
        self._keeps_order = self._is_in_epoch = self._was_read_shuffled = False
        self._begin_lap()

    def _begin_lap(self) -> None:
        self._lap, self._is_lap_begun = self._lap + 1, False
        self._reads: Counter[int] = Counter()
        self._read_by_user: set[int] = set()
        is_shuffled = self.shuffle and not self._keeps_order
        generator = np.random.default_rng([self.seed, self._lap])
        self.index_array = generator.permutation(self.n) if is_shuffled else np.arange(self.n)

    def _random_for(self, row: int) -> np.random.Generator:
        """Where a sample's changes come from. It does not depend on which worker asks, or when."""
        with _counting:
            self._reads[row] += 1
            return np.random.default_rng([self.seed, self._lap, row, self._reads[row]])

    def _get_batches_of_transformed_samples(self, index_array: np.ndarray) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define _get_batches_of_transformed_samples(rows)")

    def __len__(self) -> int:
        return -(-self.n // self.batch_size)

    def __getitem__(self, index: int) -> Any:
        if not -len(self) <= index < len(self):
            raise IndexError(f"There are {len(self)} batches, and no batch {index}")
        return self._get_batches_of_transformed_samples(self._rows(index % len(self)))

    def _rows(self, index: int) -> np.ndarray:
        self.total_batches_seen += 1
        if self.shuffle and not (self._is_in_epoch or self._keeps_order):
            self._read_by_user.add(index)
            self._was_read_shuffled |= len(self._read_by_user) == len(self)
        return self.index_array[index * self.batch_size :][: self.batch_size]

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Any:
        with _counting:
            if self.batch_index == 0 and self._is_lap_begun:
                self._begin_lap()
            self._is_lap_begun = True
            rows = self._rows(self.batch_index)
            self.batch_index = (self.batch_index + 1) % len(self)
        return self._get_batches_of_transformed_samples(rows)

    def next(self) -> Any:
        """The next batch."""
        return next(self)

    def reset(self) -> None:
        """Makes `next` start a new pass."""
        self.batch_index = 0

    def on_epoch_begin(self) -> None:
        self._is_in_epoch = True
        if self._keeps_order:
            self._keeps_order = False
            self._begin_lap()

    def on_epoch_end(self) -> None:
        self._is_in_epoch = False
        self._begin_lap()

    def _for_predicting(self) -> Self:
        if self._was_read_shuffled:
            raise ValueError(
                "This flow has been read to its end in a shuffled order, so predictions could be matched with that"
                " order or with the listed one. Make it with shuffle=False"
            )
        self._keeps_order = True  # so that labels which are collected afterwards match too
        self.reset()
        self._begin_lap()
        listed = copy.copy(self)
        listed.shuffle = False
        return listed
