import numpy as np

from layerkit.datasets import digits
from tests.datasets.helpers import assert_same_data
from tests.support import require


def test_documented_sizes_and_range(server):
    (x_train, y_train), (x_test, y_test) = digits.load_data()
    assert (x_train.shape, y_train.shape, x_test.shape, y_test.shape) == ((1442, 8, 8), (1442,), (355, 8, 8), (355,))
    assert (x_train.dtype, y_train.dtype, x_train.min(), x_train.max()) == (np.uint8, np.uint8, 0, 16)
    assert np.bincount(np.r_[y_train, y_test]).tolist() == [178, 182, 177, 183, 181, 182, 181, 179, 174, 180]
    assert not server.requests


def test_is_scikit_learns_data_with_every_fifth_of_each_digit_held_out():
    original = require("sklearn.datasets").load_digits()
    seen, train, test = [0] * 10, [], []
    for row, label in enumerate(original.target):
        seen[label] += 1
        (train if seen[label] % 5 else test).append(row)
    expected = [(np.uint8(original.images[rows]), np.uint8(original.target[rows])) for rows in (train, test)]
    assert_same_data(digits.load_data(), expected)
