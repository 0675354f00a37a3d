"""The IMDB reviews of Andrew Maas and colleagues: 50,000 film reviews as word ids, labelled by sentiment."""

import numpy as np

from layerkit.datasets import _download, _word_ids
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
        maxlen: Only texts shorter than this, counting `start_char`, are kept. None is cut short.
        seed: Fixes their order.
        start_char: The id that opens each text, or None for none.
        oov_char: The id that stands for those out of vocabulary, or None to drop them.
        index_from: Added to a word's rank by frequency, which starts at 1, to give its id.

    Returns:
        `(x_train, y_train), (x_test, y_test)`: object arrays of lists of ids, and labels (1 is positive).
    """
    coding = _word_ids.Coding(num_words, skip_top, maxlen, start_char, oov_char, index_from)
    arrays = _word_ids.read(_download.get_dataset_file(path, "imdb.npz", _CHECKSUM))
    parts = [(arrays["x_train"], arrays["y_train"]), (arrays["x_test"], arrays["y_test"])]
    (x_train, y_train), (x_test, y_test) = coding.encode(parts, seed)
    return (np.array(x_train, object), y_train), (np.array(x_test, object), y_test)


def get_word_index(path: PathLike = "imdb_word_index.json") -> dict[str, int]:
    """Each word's rank by frequency; add `index_from` for its id. `path` is the file's name in the cache."""
    import json

    return json.loads(_download.get_dataset_file(path, "imdb_word_index.json", _WORD_INDEX_CHECKSUM).read_bytes())
