"""The sets that come in one piece, and are split as they are loaded."""

import numpy as np
import pytest

from layerkit import datasets
from tests.datasets.helpers import assert_same_data, keras_loader, npz_bytes

ROWS = np.arange(700)
TEXTS = np.array([[row + 1] * (row % 4 + 1) for row in ROWS.tolist()], object)


def published(name, server, monkeypatch):
    body = npz_bytes(x=TEXTS if name == "reuters" else ROWS[:, None] + 4.0, y=ROWS)
    monkeypatch.setattr(module := getattr(datasets, name), "_CHECKSUM", server.publish(f"{name}.npz", body))
    return module


CASES = [
    ("reuters", {"num_words": 999}, (560, 140)),
    ("reuters", {"num_words": 999, "maxlen": 4, "test_split": 0.5, "seed": 1}, (175, 175)),
    ("boston_housing", {"test_split": 0}, (700, 0)),
    ("california_housing", {"version": "small"}, (480, 120)),
]


@pytest.mark.parametrize(("name", "options", "sizes"), CASES)
def test_rows_keep_their_labels_in_one_part(server, monkeypatch, name, options, sizes):
    train, test = published(name, server, monkeypatch).load_data(**options)
    assert (len(train[0]), len(test[0])) == sizes and not set(train[1]) & set(test[1])
    assert all(row[-1] == label + 4 for x, y in (train, test) for row, label in zip(x, y, strict=True))


@pytest.mark.parametrize(("name", "options"), [("reuters", {}), *(case[:2] for case in CASES)])
def test_matches_keras(server, cache, monkeypatch, name, options):
    ours = published(name, server, monkeypatch).load_data(**options)
    assert_same_data(ours, keras_loader(name, monkeypatch, server, cache).load_data(**options))
