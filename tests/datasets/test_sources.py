import inspect

import pytest

from layerkit import datasets
from layerkit.datasets._download import DATASETS_URL
from tests.support import require


@pytest.mark.parametrize(
    ("name", "checksums"),
    [
        ("mnist", [datasets.mnist._CHECKSUM]),
        ("fashion_mnist", list(datasets.fashion_mnist._CHECKSUMS.values())),
        ("cifar10", [datasets.cifar10._CHECKSUM]),
        ("cifar100", [datasets.cifar100._CHECKSUM]),
        ("imdb", [datasets.imdb._CHECKSUM, datasets.imdb._WORD_INDEX_CHECKSUM]),
        (
            "reuters",
            [datasets.reuters._CHECKSUM, datasets.reuters._WORD_INDEX_CHECKSUM, *datasets.reuters.get_label_names()],
        ),
        ("boston_housing", [datasets.boston_housing._CHECKSUM]),
        ("california_housing", [datasets.california_housing._CHECKSUM]),
    ],
)
def test_the_address_and_checksums_are_those_that_keras_uses(name, checksums):
    require("keras")
    source = inspect.getsource(require(f"keras.src.datasets.{name}"))
    for fact in [DATASETS_URL, *checksums]:
        assert f'"{fact}"' in source
