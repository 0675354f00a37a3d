"""Texts as lists of word ids, the form that IMDB and Reuters come in."""

from pathlib import Path

import numpy as np

from layerkit._common import checks
from layerkit.datasets import _pickles
from layerkit.datasets._types import Split


def read(file: Path) -> dict[str, np.ndarray]:
    import zipfile

    arrays = {}
    with zipfile.ZipFile(file) as npz:
        for member in npz.namelist():
            with npz.open(member) as stream:
                arrays[member.removesuffix(".npy")] = _pickles.load_npy(stream)
    return arrays


class Coding:
    """How words' ranks by frequency become ids. `imdb.load_data` explains the arguments."""

    def __init__(
        self,
        num_words: int | None,
        skip_top: int,
        maxlen: int | None,
        start_char: int | None,
        oov_char: int | None,
        index_from: int,
    ) -> None:
        self._num_words, self._maxlen = (
            checks.integer("num_words", num_words or 0, 0),
            checks.integer("maxlen", maxlen or 0, 0),
        )
        self._skip_top, self._index_from = (
            checks.integer("skip_top", skip_top, 0),
            checks.integer("index_from", index_from, 0),
        )
        self._start, self._oov_char = [] if start_char is None else [start_char], oov_char

    def encode(self, parts: list[Split], seed: int | None) -> list[tuple[list[list[int]], np.ndarray]]:
        """Each part's ids and labels, shuffled."""
        random = np.random.RandomState(seed)  # Keras's generator, for Keras's order
        shuffled = []
        for ranks, labels in parts:
            room = (self._maxlen or np.inf) - len(self._start)
            if not (order := [index for index in random.permutation(len(ranks)) if len(ranks[index]) < room]):
                raise ValueError(f"No text of the set is shorter than maxlen={self._maxlen}")
            texts = [self._start + [rank + self._index_from for rank in ranks[index]] for index in order]
            shuffled.append((texts, labels[order]))
        limit = self._num_words or max(max(text) for texts, _ in shuffled for text in texts)
        return [([self._within(text, limit) for text in texts], labels) for texts, labels in shuffled]

    def _within(self, text: list[int], limit: int) -> list[int]:
        if self._oov_char is None:
            return [word for word in text if self._skip_top <= word < limit]
        return [word if self._skip_top <= word < limit else self._oov_char for word in text]
