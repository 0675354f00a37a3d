import numpy as np
import pytest

from layerkit.datasets import imdb
from tests.datasets.helpers import assert_same_data, keras_loader, npz_bytes

TRAIN, TEST = [[1, 2, 3], [9], [4, 1], [5, 6, 7, 8, 1]], [[2, 2], [3], [1, 7, 8]]


@pytest.fixture(autouse=True)
def published(server, monkeypatch):
    x_train, x_test = np.array(TRAIN, object), np.array(TEST, object)
    body = npz_bytes(x_train=x_train, y_train=[1, 0, 0, 1], x_test=x_test, y_test=[0, 1, 1])
    monkeypatch.setattr(imdb, "_CHECKSUM", server.publish("imdb.npz", body))


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, [([1, 2], 0), ([1, 4, 5, 6], 1), ([1, 7, 4], 0), ([1, 8, 9, 10, 11, 4], 1)]),
        ({"maxlen": 4, "num_words": 7}, [([1, 2], 0), ([1, 2, 4], 0)]),
        ({"maxlen": 3, "start_char": None, "oov_char": None, "skip_top": 5, "num_words": 99}, [([7], 0), ([12], 0)]),
    ],
)
def test_encodes_reviews_and_keeps_their_labels(options, expected):
    (x_train, y_train), _ = imdb.load_data(**options)
    assert sorted(zip(x_train.tolist(), y_train, strict=True)) == expected


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"path": "other.npz", "seed": 5},
        {"num_words": 7},
        {"num_words": 9, "skip_top": 5, "oov_char": None},
        {"maxlen": 4},
        {"maxlen": 2, "start_char": None},
        {"start_char": None, "index_from": 0},
        {"start_char": 0, "oov_char": 50, "index_from": 10},
    ],
)
def test_matches_keras(server, cache, monkeypatch, options):
    expected = keras_loader("imdb", monkeypatch, server, cache).load_data(**options)
    server.stop()
    assert_same_data(imdb.load_data(**options), expected)


@pytest.mark.parametrize("options", [{"maxlen": 2}, {"num_words": -1}, {"skip_top": 0.5}])
def test_bad_arguments_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        imdb.load_data(**options)


def test_word_index(server, monkeypatch):
    checksum = server.publish("imdb_word_index.json", '{"the": 1, "café": 2}'.encode())
    monkeypatch.setattr(imdb, "_WORD_INDEX_CHECKSUM", checksum)
    assert imdb.get_word_index() == {"the": 1, "café": 2}
