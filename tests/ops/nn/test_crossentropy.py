"""The cross-entropies on each engine: their values, and their work from logits."""

import math

import numpy as np
import pytest

from layerkit import ops
from tests.gradients import check_gradients
from tests.ops.engines import DTYPES, check_against_loops, normal


def from_logits(labels, logits):
    losses, slopes = np.zeros(labels.shape), np.zeros(logits.shape)
    for place in np.ndindex(labels.shape):
        total = math.fsum(map(math.exp, logits[place]))
        losses[place] = math.log(total) - logits[place][labels[place]]
        slopes[place] = np.exp(logits[place]) / total - np.eye(logits.shape[-1])[labels[place]]
    return losses, lambda dy: [slopes * dy[..., None]]


LOSSES = {
    "sparse from logits": lambda labels, x: ops.sparse_categorical_crossentropy(labels, x, from_logits=True),
    "sparse after softmax": lambda labels, x: ops.sparse_categorical_crossentropy(labels[..., None], ops.softmax(x)),
    "sparse along axis 0": lambda labels, x: ops.sparse_categorical_crossentropy(
        labels, ops.moveaxis(x, -1, 0), True, 0
    ),
    "one-hot after softmax": lambda labels, x: ops.categorical_crossentropy(
        np.eye(x.shape[-1])[labels], ops.softmax(x)
    ),
}
each_loss = pytest.mark.parametrize("loss", LOSSES.values(), ids=LOSSES)


@each_loss
@pytest.mark.parametrize("shape", [(5, 2), (3, 10), (2, 3, 37), (4,), (0, 3)])
@pytest.mark.parametrize("scale", [1, 64])  # with 64, probabilities are far below what clipping allows
def test_values_and_gradients(engine, loss, shape, scale):
    logits, labels = (
        normal(0, shape)[0] * scale,
        np.asarray(np.random.default_rng(0).integers(0, shape[-1], shape[:-1])),
    )
    check_against_loops(engine, lambda x: loss(labels, x), [logits], from_logits(labels, logits))


@each_loss
def test_second_derivatives_and_jvp(engine, loss):
    for dtype in DTYPES[engine]:
        check_gradients(lambda x: loss(np.array([2, 0, 1]), x) ** 2, *normal(0, (3, 4)), dtype=dtype)


@each_loss
def test_nan_stays_in_its_row_and_minus_infinity_rules_a_class_out(engine, loss):
    logits = ops.convert_to_tensor([[0, np.nan, 1], [0, -np.inf, 0]])
    np.testing.assert_allclose(loss(np.array([0, 0]), logits), [np.nan, math.log(2)], rtol=1e-6)


def test_binary_works_from_the_logits_of_a_sigmoid():
    targets, logits = np.float32([0, 1, 1, 0.25]), np.float32([80, -80, 80, 0])

    def loss(x):
        return ops.binary_crossentropy(targets, ops.sigmoid(x))

    np.testing.assert_allclose(loss(logits), [80, 80, 0, math.log(2)], atol=1e-6)
    np.testing.assert_allclose(ops.grad(loss)(logits), [1, -1, 0, 0.25], atol=1e-6)


def test_from_logits_after_a_softmax_warns_and_is_still_right():
    labels, logits = np.array([1]), np.array([[0.0, 2, 1]])
    with pytest.warns(UserWarning, match="from_logits=True"):
        loss = ops.sparse_categorical_crossentropy(labels, ops.softmax(logits), from_logits=True)
    np.testing.assert_allclose(loss, from_logits(labels, logits)[0])


@pytest.mark.parametrize(
    ("op", "target", "message"),
    [
        (ops.sparse_categorical_crossentropy, [0, 3], "from 0 to 2, got 3"),
        (ops.sparse_categorical_crossentropy, [0, -1], "got -1"),
        (ops.sparse_categorical_crossentropy, [0, 0.5], "got 0.5"),
        (ops.sparse_categorical_crossentropy, [0, np.nan], "got nan"),
        (ops.sparse_categorical_crossentropy, [0, 1, 2], r"shape \(2,\).*got \(3,\)"),
        (ops.sparse_categorical_crossentropy, np.eye(2, 3), "use categorical_crossentropy"),
        (ops.categorical_crossentropy, [0, 1], "use sparse_categorical_crossentropy"),
        (ops.categorical_crossentropy, np.eye(2, 4), r"\(2, 3\), got \(2, 4\)"),
        (ops.binary_crossentropy, np.ones((2, 1)), r"\(2, 3\), got \(2, 1\)"),
    ],
)
def test_bad_targets(op, target, message):
    with pytest.raises(ValueError, match=message):
        op(target, np.full((2, 3), 1 / 3))
