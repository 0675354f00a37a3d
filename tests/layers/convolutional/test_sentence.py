"""Dynamic k-max pooling and folding."""

import math
from fractions import Fraction

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers
from tests import references


def kept(y):
    """How many steps each sample has."""
    return [y.shape[1]] * len(y) if y.mask is None else y.mask.numpy().sum(1).tolist()


@pytest.mark.parametrize("number", [float, np.float32])
def test_rounding_never_changes_k(number):
    lengths = np.arange(1, 301)
    x = np.zeros((len(lengths), 1, 1), "float32")
    for factor in [*(Fraction(n, 100) for n in range(1, 101)), Fraction(1, 3), Fraction(2, 3), Fraction(5, 7)]:
        y = layers.DynamicKMaxPooling1D(number(factor))(x, lengths=lengths)
        assert kept(y) == [math.ceil(factor * int(length)) for length in lengths]


@pytest.mark.parametrize(("factor", "k"), [(0.28, 7), (0.6, 15), (0.01, 3)])
def test_k_follows_the_length_at_the_input_and_not_at_the_layer(factor, k):
    stack = [layers.Embedding(9, 4), layers.RowwiseConv1D(2, 7), layers.DynamicKMaxPooling1D(factor, 3)]
    assert keras.Sequential([keras.Input((25,)), *stack]).output_shape == (None, k, 2, 4)
    model = keras.Sequential([keras.Input((None,)), *stack])
    assert model.output_shape == (None, None, 2, 4)
    assert model(np.ones((1, 25))).shape == (1, k, 2, 4)


REAL = np.arange(10) < np.array([[10], [5], [1]])


def wide_then_pooled():
    return [layers.Conv1D(2, 4, padding="full"), layers.Activation("tanh"), layers.DynamicKMaxPooling1D(0.5, 2)]


class OwnMasking(layers.Layer):
    def call(self, inputs):
        return inputs * 2

    def compute_mask(self, inputs, mask=None):
        return keras.ops.any(keras.ops.not_equal(inputs, 0), -1)


@pytest.mark.parametrize(
    "run",
    [
        lambda: keras.Sequential([layers.Embedding(2, 3, mask_zero=True), *wide_then_pooled()])(REAL[:, ::-1] * 1),
        lambda: keras.Sequential([layers.Masking(), *wide_then_pooled()])(REAL[..., None] * 1.0),
        lambda: keras.Sequential([OwnMasking(), *wide_then_pooled()])(REAL[..., None] * 1.0),
        lambda: keras.Sequential(wide_then_pooled())(np.ones((3, 10, 1)), mask=REAL),
        lambda: wide_then_pooled()[2](wide_then_pooled()[0](np.ones((3, 10, 1)), mask=REAL)),
        lambda: wide_then_pooled()[2](np.ones((3, 10, 1)), mask=REAL),
        lambda: wide_then_pooled()[2](np.ones((3, 10, 1)), lengths=[10, 5, 1]),
    ],
    ids=["embedding", "masking", "own layer", "model's mask", "convolution's mask", "own mask", "lengths"],
)
def test_each_sample_has_its_own_k(run):
    assert kept(run()) == [5, 3, 2]


def test_lengths_as_a_second_input(engine):
    steps, lengths = keras.Input((10, 3)), keras.Input((), dtype="int32")
    model = keras.Model([steps, lengths], layers.DynamicKMaxPooling1D(0.5, 2)(steps, lengths=lengths))
    x = np.random.default_rng(0).random((3, 10, 3), "float32")
    y = model.predict([x, np.array([10, 5, 1])], batch_size=2, verbose=0)
    np.testing.assert_array_equal(y, references.k_max_pool(x, [5, 3, 2])[0])


def test_each_branch_follows_its_own_input():
    inputs = [keras.Input((width,)) for width in (10, 20)]
    shared = keras.Sequential([layers.Embedding(2, 3, mask_zero=True), *wide_then_pooled()])
    model = keras.Model(inputs, [shared(x) for x in inputs])
    assert model.output_shape == [(None, 5, 2), (None, 10, 2)]
    assert [kept(y) for y in model([REAL * 1, np.tile(REAL, 2).cumprod(1)])] == [[5, 3, 2], [10, 3, 2]]


def test_folding_adds_neighbours():
    assert layers.Folding()([[[1, 2, 4, 8]]]).numpy().tolist() == [[[3, 12]]]
