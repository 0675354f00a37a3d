"""The UCI optical digits, by E. Alpaydin and C. Kaynak: 1,797 small images, shipped here (see `digits.txt`)."""

import numpy as np

from layerkit.datasets._types import TrainAndTest

__all__ = ["load_data"]


def load_data() -> TrainAndTest:
    """Loads the digits, with no download. Every fifth image of each digit, in the set's own order, is a test image.

    Returns:
        `(x_train, y_train), (x_test, y_test)`, with 1,442 and 355 samples: uint8 images `(n, 8, 8)`, **whose pixels
        run from 0 to 16**, and uint8 labels `(n,)`.
    """
    from importlib.resources import files

    with (files("layerkit.datasets") / "digits.npz").open("rb") as stream, np.load(stream) as npz:
        images, labels = npz["images"], npz["labels"]
    is_test = np.zeros(len(labels), bool)
    for digit in range(10):
        is_test[np.flatnonzero(labels == digit)[4::5]] = True
    return (images[~is_test], labels[~is_test]), (images[is_test], labels[is_test])
