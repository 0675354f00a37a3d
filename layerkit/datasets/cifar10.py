"""CIFAR-10, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton: 60,000 small colour photographs in 10 classes."""

from layerkit.datasets import _cifar_format, _download
from layerkit.datasets._types import TrainAndTest

__all__ = ["load_data"]

_CHECKSUM = "6d958be074577803d12ecdefd02955f39262c83c16fe9348329d7fe0b5c001ce"


def load_data() -> TrainAndTest:
    """Loads CIFAR-10 from Keras's cache, downloading it if need be.

    Returns:
        `(x_train, y_train), (x_test, y_test)`, with 50,000 and 10,000 samples: uint8 images `(n, 32, 32, 3)` and
        uint8 labels `(n, 1)`. The images are `(n, 3, 32, 32)` if `image_data_format()` is channels-first.
    """
    archive = _download.get_dataset_file("cifar-10-batches-py-target_archive", "cifar-10-python.tar.gz", _CHECKSUM)
    return _cifar_format.read(archive, [f"data_batch_{i}" for i in range(1, 6)], "test_batch", "labels", "uint8")
