"""MNIST, by Yann LeCun and Corinna Cortes (CC BY-SA 3.0): 70,000 handwritten digits."""

import os

from layerkit.datasets import _mnist_format
from layerkit.datasets._types import PathLike, TrainAndTest

__all__ = ["load_data"]

_NAME = "mnist.npz"
_CHECKSUM = "731c5ac602752760c8e48fbffcf8c3b850d9dc2a2aedcf2cc48468fc17b673d1"


def load_data(path: PathLike = _NAME) -> TrainAndTest:
    """Loads MNIST from your own copy, or from Keras's cache, downloading it if need be.

    Args:
        path: An `.npz` file, or a folder that holds `mnist.npz` or the four idx files, gzipped or not. The default,
            and any other bare name that the working directory lacks, names the file in the cache.

    Returns:
        `(x_train, y_train), (x_test, y_test)`, with 60,000 and 10,000 samples: uint8 images `(n, 28, 28)` and
        uint8 labels `(n,)`.
    """
    name = os.path.expanduser(path)
    if os.path.dirname(name) or (path != _NAME and os.path.exists(name)):
        return _mnist_format.read(name, _NAME)
    return _mnist_format.read_cached([(name, _NAME, _CHECKSUM)], "datasets")
