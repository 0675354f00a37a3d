"""The digits example whole, and a few steps of the other examples of convolution and k-max pooling."""

import numpy as np
import pytest

from examples import digits, dynamic_cnn, fashion_mnist, patch_matching
from tests.support import require_fashion_mnist, shared


def test_digits():
    assert digits.main() > 0.95


def test_fashion_mnist(tmp_path):
    require_fashion_mnist()
    assert fashion_mnist.main(epochs=2, samples=1024, weights=tmp_path / "model.weights.h5") > 0.4


@pytest.mark.parametrize("task", ["trec", "sst"])
def test_dynamic_cnn(task):
    losses = dynamic_cnn.main(task, shared(f"data/{task}"), epochs=4, samples=200)["loss"]
    assert losses[-1] < losses[0]


def test_patch_matching_finds_a_moved_copy():
    require_fashion_mnist()
    assert patch_matching.main(side=1) > 0.9


def test_patch_matching_agrees_with_trying_every_pair():
    image, other = np.random.default_rng(0).random((2, 6, 7, 2), "float32")
    places, scores = patch_matching.match(image, other, 3)
    assert scores.shape == (4, 5)
    for row, column in np.ndindex(4, 5):
        patch = image[row : row + 3, column : column + 3].ravel()
        found = {(r, c): np.corrcoef(patch, other[r : r + 3, c : c + 3].ravel())[0, 1] for r, c in np.ndindex(4, 5)}
        assert tuple(places[row, column]) == max(found, key=found.get)
        assert scores[row, column] == pytest.approx(max(found.values()), abs=1e-5)
