"""CIFAR-100, by Alex Krizhevsky, Vinod Nair and Geoffrey Hinton: 60,000 small colour photographs in 100 classes."""

from layerkit.datasets import _cifar_format, _download
from layerkit.datasets._types import TrainAndTest

__all__ = ["load_data"]

_CHECKSUM = "85cd44d02ba6437773c5bbd22e183051d648de2e7d6b014e1ef29b855ba677a7"


def load_data(label_mode: str = "fine") -> TrainAndTest:
    """Loads CIFAR-100 from Keras's cache, downloading it if need be.

    Args:
        label_mode: `"fine"` for the 100 classes, or `"coarse"` for their 20 groups.

    Returns:
        `(x_train, y_train), (x_test, y_test)`, with 50,000 and 10,000 samples: uint8 images `(n, 32, 32, 3)` and
        int64 labels `(n, 1)`. The images are `(n, 3, 32, 32)` if `image_data_format()` is channels-first.
    """
    if label_mode not in ("fine", "coarse"):
        raise ValueError(f"cifar100.load_data: `label_mode` must be 'fine' or 'coarse'; got {label_mode!r}.")
    archive = _download.get_dataset_file("cifar-100-python-target_archive", "cifar-100-python.tar.gz", _CHECKSUM)
    return _cifar_format.read(archive, ["train"], "test", f"{label_mode}_labels", "int64")
