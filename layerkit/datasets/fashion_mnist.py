"""Fashion-MNIST, by Zalando SE (MIT licence): 70,000 pictures of clothes in 10 classes."""

from pathlib import Path

from layerkit.datasets import _mnist_format
from layerkit.datasets._types import PathLike, TrainAndTest

__all__ = ["load_data"]

_DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
_CHECKSUMS = {
    "train-images-idx3-ubyte.gz": "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
    "train-labels-idx1-ubyte.gz": "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
    "t10k-images-idx3-ubyte.gz": "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
    "t10k-labels-idx1-ubyte.gz": "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
}


def load_data(path: PathLike | None = None) -> TrainAndTest:
    """Loads Fashion-MNIST from `path`, Debian's `dataset-fashion-mnist` or Keras's cache, or else downloads it.

    Args:
        path: An `.npz` file, or a folder that holds `fashion_mnist.npz` or the four idx files, gzipped or not.

    Returns:
        `(x_train, y_train), (x_test, y_test)`, with 60,000 and 10,000 samples: uint8 images `(n, 28, 28)` and
        uint8 labels `(n,)`.
    """
    if path is None and all((_DEBIAN_FOLDER / name).is_file() for name in _CHECKSUMS):
        path = _DEBIAN_FOLDER
    if path is not None:
        return _mnist_format.read(path, "fashion_mnist.npz")
    sources = [(name, name, checksum) for name, checksum in _CHECKSUMS.items()]
    return _mnist_format.read_cached(sources, "datasets/fashion-mnist")
