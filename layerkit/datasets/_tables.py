"""Tables of numbers that come in one piece."""

import numpy as np

from layerkit._common import checks
from layerkit.datasets import _download
from layerkit.datasets._types import PathLike, TrainAndTest

ARGUMENTS = {
    "path": "The file's name in the cache.",
    "test_split": "The share that is set aside for testing.",
    "seed": "Fixes the order of the rows, and so the split.",
}


def load(
    path: PathLike, remote_name: str, checksum: str, test_split: float, seed: int | None, rows: int | None = None
) -> TrainAndTest:
    """The first `rows`, shuffled and split as Keras does it."""
    share = 1 - checks.fraction("test_split", test_split)
    with np.load(_download.get_dataset_file(path, remote_name, checksum)) as npz:
        x, y = npz["x"][:rows], npz["y"][:rows]
    train, test = np.split(np.random.RandomState(seed).permutation(len(x)), [int(len(x) * share)])
    return (x[train], y[train]), (x[test], y[test])
