"""The IMDB reviews of Andrew Maas and colleagues: 50,000 film reviews as word ids, labelled by sentiment."""

from numbers import Integral

import numpy as np

from layerkit.datasets import _download, _pickles
from layerkit.datasets._types import PathLike, TrainAndTest

__all__ = ["load_data", "get_word_index"]

_CHECKSUM = "69664113be75683a8fe16e3ed0ab59fda8886cb3cd7ada244f7d9544e4676b9f"
_WORD_INDEX_CHECKSUM = "bfafd718b763782e994055a2d397834f"


def load_data(
    path: PathLike = "imdb.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    seed: int | None = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> TrainAndTest:
    """Loads the reviews from Keras's cache, downloading them if need be.

    Args:
        path: The file's name in the cache.
        num_words: Ids from this one up are out of vocabulary. As in Keras, the default is the highest id present.
        skip_top: Ids below this one are out of vocabulary.
        maxlen: Only reviews shorter than this, counting `start_char`, are kept. None is cut short.
        seed: Fixes the order of the reviews.
        start_char: The id that opens each review, or None for none.
        oov_char: The id that stands for those out of vocabulary, or None to drop them.
        index_from: Added to a word's rank by frequency, which starts at 1, to give its id.

    Returns:
        `(x_train, y_train), (x_test, y_test)`: object arrays of lists of ids, and labels (1 is positive).
    """
    counts = {"num_words": num_words or 0, "skip_top": skip_top, "maxlen": maxlen or 0, "index_from": index_from}
    for name, value in counts.items():
        if not isinstance(value, Integral) or value < 0:
            raise ValueError(f"imdb.load_data: `{name}` must be an integer of at least 0; got {value!r}.")
    random = np.random.RandomState(seed)  # Keras's generator, for Keras's order.
    arrays = _read(path)
    start = [] if start_char is None else [start_char]

    def shuffled(part: str) -> tuple[list[list[int]], np.ndarray]:
        ranks, labels = arrays[f"x_{part}"], arrays[f"y_{part}"]
        order = [i for i in random.permutation(len(ranks)) if not maxlen or len(start) + len(ranks[i]) < maxlen]
        if not order:
            raise ValueError(f"imdb.load_data: no review in the {part} set is shorter than maxlen={maxlen}.")
        return [start + [rank + index_from for rank in ranks[i]] for i in order], labels[order]

    (x_train, y_train), (x_test, y_test) = shuffled("train"), shuffled("test")
    limit = num_words or max(max(review) for review in x_train + x_test)

    def within_vocabulary(reviews: list[list[int]]) -> np.ndarray:
        if oov_char is None:
            return np.array([[i for i in review if skip_top <= i < limit] for review in reviews], object)
        return np.array([[i if skip_top <= i < limit else oov_char for i in review] for review in reviews], object)

    return (within_vocabulary(x_train), y_train), (within_vocabulary(x_test), y_test)


def get_word_index(path: PathLike = "imdb_word_index.json") -> dict[str, int]:
    """Each word's rank by frequency; add `index_from` for its id. `path` is the file's name in the cache."""
    import json

    return json.loads(_download.get_dataset_file(path, "imdb_word_index.json", _WORD_INDEX_CHECKSUM).read_bytes())


def _read(name: PathLike) -> dict[str, np.ndarray]:
    import zipfile

    arrays = {}
    with zipfile.ZipFile(_download.get_dataset_file(name, "imdb.npz", _CHECKSUM)) as npz:
        for member in npz.namelist():
            with npz.open(member) as stream:
                arrays[member.removesuffix(".npy")] = _pickles.load_npy(stream)
    return arrays
