"""11,228 newswires of Reuters-21578, by Reuters, the Carnegie Group and David Lewis, as word ids in 46 topics."""

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit.datasets import _download, _word_ids, imdb
from layerkit.datasets._types import PathLike, TrainAndTest

__all__ = ["load_data", "get_word_index", "get_label_names"]

_CHECKSUM = "d6586e694ee56d7a4e65172e12b3e987c03096cb01eab99753921ef915959916"
_WORD_INDEX_CHECKSUM = "4d44cc38712099c9e383dc6e5f11a921"
_TOPICS = (
    "cocoa grain veg-oil earn acq wheat copper housing money-supply coffee sugar trade reserves ship cotton carcass"
    " crude nat-gas cpi money-fx interest gnp meal-feed alum oilseed gold tin strategic-metal livestock retail ipi"
    " iron-steel rubber heat jobs lei bop zinc orange pet-chem dlr gas silver wpi hog lead"
)


@shares_arguments(imdb.load_data)
def load_data(
    path: PathLike = "reuters.npz",
    num_words: int | None = None,
    skip_top: int = 0,
    maxlen: int | None = None,
    test_split: float = 0.2,
    seed: int | None = 113,
    start_char: int | None = 1,
    oov_char: int | None = 2,
    index_from: int = 3,
) -> TrainAndTest:
    """Loads the newswires from Keras's cache, downloading them if need be.

    Args:
        test_split: The share that is set aside for testing.

    Returns:
        `(x_train, y_train), (x_test, y_test)`: object arrays of lists of ids, and the numbers of their topics.
    """
    coding = _word_ids.Coding(num_words, skip_top, maxlen, start_char, oov_char, index_from)
    share = 1 - checks.fraction("test_split", test_split)
    arrays = _word_ids.read(_download.get_dataset_file(path, "reuters.npz", _CHECKSUM))
    ((x, y),) = coding.encode([(arrays["x"], arrays["y"])], seed)
    cut = int(len(x) * share)
    return (np.array(x[:cut], object), y[:cut]), (np.array(x[cut:], object), y[cut:])


def get_word_index(path: PathLike = "reuters_word_index.json") -> dict[str, int]:
    """Each word's rank by frequency; add `index_from` for its id. `path` is the file's name in the cache."""
    import json

    return json.loads(_download.get_dataset_file(path, "reuters_word_index.json", _WORD_INDEX_CHECKSUM).read_bytes())


def get_label_names() -> tuple[str, ...]:
    """The topics, in the order of their numbers."""
    return tuple(_TOPICS.split())
