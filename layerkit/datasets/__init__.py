"""Small public data sets. Each module's `load_data()` returns `(x_train, y_train), (x_test, y_test)`."""

from layerkit import legacy
from layerkit.datasets import cifar10, cifar100, digits, fashion_mnist, imdb, mnist

__all__ = ["cifar10", "cifar100", "digits", "fashion_mnist", "imdb", "mnist"]

__getattr__ = legacy.hook(__name__)
