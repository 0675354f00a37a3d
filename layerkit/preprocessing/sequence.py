"""Keras 2's tools for sequences."""

import copy
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.seeds import new_seed
from layerkit.utils import PyDataset, pad_sequences

__all__ = ["pad_sequences", "TimeseriesGenerator", "make_sampling_table", "skipgrams"]


class TimeseriesGenerator(PyDataset):
    """Batches of windows of a series, each with the target of the step that follows it.

    Args:
        data: The series, with time on its first axis.
        targets: A target for each step of `data`.
        length: The steps that a window spans.
        sampling_rate: The distance between the steps that are taken from it.
        stride: The distance between windows.
        start_index: The first step to use.
        end_index: The last step to use, as a target.
        shuffle: Whether each epoch has the windows in a new order. `predict` has them in the order of time.
        reverse: Whether each window runs backwards.
        batch_size: The windows in a batch.
        **kwargs: The arguments of `utils.PyDataset`.

    Examples:
        >>> from layerkit.preprocessing.sequence import TimeseriesGenerator
        >>> x, y = TimeseriesGenerator([1, 2, 3, 4], [10, 20, 30, 40], length=2)[0]
        >>> x.tolist(), y.tolist()
        ([[1, 2], [2, 3]], [30, 40])
    """

    def __init__(
        self,
        data: Any,
        targets: Any,
        length: int,
        sampling_rate: int = 1,
        stride: int = 1,
        start_index: int = 0,
        end_index: int | None = None,
        shuffle: bool = False,
        reverse: bool = False,
        batch_size: int = 128,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.data, self.targets, self.shuffle, self.reverse = np.asarray(data), np.asarray(targets), shuffle, reverse
        if len(self.data) != len(self.targets):
            raise ValueError(f"targets must have a row for each of {len(self.data)} steps, got {len(self.targets)}")
        self.length, self.batch_size = checks.integer("length", length), checks.integer("batch_size", batch_size)
        self.sampling_rate, self.stride = (
            checks.integer("sampling_rate", sampling_rate),
            checks.integer("stride", stride),
        )
        self.start_index = checks.integer("start_index", start_index, 0) + length
        self.end_index = len(self.data) - 1 if end_index is None else checks.integer("end_index", end_index, 0)
        if not self.start_index <= self.end_index < len(self.data):
            raise ValueError(
                f"The first target is at step {self.start_index} and the last at {self.end_index}, which leaves no"
                f" window in a series of {len(self.data)} steps"
            )
        self._ends = np.arange(self.start_index, self.end_index + 1, self.stride)
        self._random = np.random.default_rng(new_seed() if shuffle else 0)
        self.on_epoch_end()

    def __len__(self) -> int:
        return -(-len(self._ends) // self.batch_size)

    def __getitem__(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        ends = self._ends[range(len(self))[index] * self.batch_size :][: self.batch_size]
        steps = np.arange(-self.length, 0, self.sampling_rate)
        return self.data[ends[:, None] + (steps[::-1] if self.reverse else steps)], self.targets[ends]

    def on_epoch_end(self) -> None:
        if self.shuffle:
            self._ends = self._random.permutation(self._ends)

    def _for_predicting(self) -> "TimeseriesGenerator":
        in_order = copy.copy(self)
        in_order.shuffle, in_order._ends = False, np.sort(self._ends)
        return in_order


def make_sampling_table(size: int, sampling_factor: float = 1e-5) -> np.ndarray:
    """The chance that `skipgrams` keeps a word, by its rank: word2vec's rule, with frequencies from Zipf's law.

    Args:
        size: The number of words.
        sampling_factor: The frequency above which words are thinned out.

    Examples:
        >>> from layerkit.preprocessing.sequence import make_sampling_table
        >>> make_sampling_table(3).round(4).tolist()
        [0.0032, 0.0032, 0.0055]
    """
    rank = np.maximum(np.arange(checks.integer("size", size)), 1)
    rarity = rank * (np.log(rank) + 0.577) + 0.5 - 1 / (12 * rank)
    return np.minimum(np.sqrt(sampling_factor * rarity), 1)


def skipgrams(
    sequence: Sequence[int],
    vocabulary_size: int,
    window_size: int = 4,
    negative_samples: float = 1.0,
    shuffle: bool = True,
    categorical: bool = False,
    sampling_table: Any = None,
    seed: int | None = None,
) -> tuple[list[list[int]], list[Any]]:
    """Pairs of words, and for each a label: 1 if the second is near the first, and 0 if it was drawn at random.

    Args:
        sequence: The numbers of a text's words. 0 is no word.
        vocabulary_size: One more than the largest number.
        window_size: How far apart near words may be.
        negative_samples: How many random pairs to make for each true one.
        shuffle: Whether to shuffle the pairs.
        categorical: Whether the labels are one-hot.
        sampling_table: The chance that each word is kept as the first of pairs.
        seed: Fixes the result.

    Examples:
        >>> from layerkit.preprocessing.sequence import skipgrams
        >>> skipgrams([1, 2, 3], 4, window_size=1, negative_samples=0, shuffle=False)
        ([[1, 2], [2, 1], [2, 3], [3, 2]], [1, 1, 1, 1])
    """
    random, words = np.random.default_rng(new_seed() if seed is None else seed), list(map(int, sequence))
    pairs = []
    for place, word in enumerate(words):
        if word and (sampling_table is None or random.random() < sampling_table[word]):
            near = words[max(place - window_size, 0) : place] + words[place + 1 : place + window_size + 1]
            pairs += [[word, other] for other in near if other]
    labels = [1] * len(pairs)
    if count := int(len(pairs) * negative_samples):
        firsts = np.resize(random.permutation([word for word, _ in pairs]), count)
        pairs += np.stack([firsts, random.integers(1, vocabulary_size, count)], 1).tolist()
        labels += [0] * count
    order = random.permutation(len(pairs)) if shuffle else range(len(pairs))
    return [pairs[i] for i in order], [[1 - labels[i], labels[i]] if categorical else labels[i] for i in order]
