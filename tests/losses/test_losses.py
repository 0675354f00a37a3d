import json

import numpy as np
import pytest

import layerkit as keras
from layerkit import losses, ops
from tests.losses.table import LOSSES, sample

every_loss = pytest.mark.parametrize(("name", "options", "kind"), LOSSES, ids=str)


def test_the_table_has_every_loss():
    assert {name for name, *_ in LOSSES} == {name for name in losses.__all__ if name[0].isupper()} - {"Loss"}


@pytest.mark.parametrize(
    ("name", "kind", "formula"),
    [
        ("mse", "real", lambda y, p: ((y - p) ** 2).mean(-1)),
        ("MAE", "real", lambda y, p: abs(y - p).mean(-1)),
        ("logcosh", "real", lambda y, p: np.log(np.cosh(y - p)).mean(-1)),
        ("bce", "binary", lambda y, p: -np.log(np.where(y, p, 1 - p)).mean(-1)),
        ("categorical_crossentropy", "one-hot", lambda y, p: -np.log((y * p).sum(-1))),
        ("sparse_categorical_crossentropy", "sparse", lambda y, p: -np.log((np.eye(5)[y] * p).sum(-1))),
        ("hinge", "signs", lambda y, p: np.maximum(1 - y * p, 0).mean(-1)),
    ],
)
def test_formula(name, kind, formula):
    y_true, y_pred = sample(kind)
    np.testing.assert_allclose(losses.get(name)(y_true, y_pred), formula(y_true, y_pred), rtol=1e-5, atol=1e-6)


def test_sparse_labels_with_the_classes_first():
    first = losses.sparse_categorical_crossentropy(*sample("sparse first"), ignore_class=1, axis=1)
    np.testing.assert_allclose(first, losses.sparse_categorical_crossentropy(*sample("sparse"), ignore_class=1), 1e-6)


@every_loss
def test_gradient_against_finite_differences(name, options, kind):
    loss, (y_true, y_pred) = getattr(losses, name)(**options | {"dtype": "float64"}), sample(kind)
    y_pred, direction = y_pred.astype(float), np.random.default_rng(1).normal(size=y_pred.shape) * 1e-7
    with keras.GradientTape() as tape:
        value = loss(y_true, outputs := keras.Variable(y_pred))
    change = float(ops.sum(loss(y_true, y_pred + direction) - loss(y_true, y_pred - direction))) / 2
    np.testing.assert_allclose(np.vdot(tape.gradient(value, outputs).numpy(), direction), change, rtol=1e-5)


@every_loss
def test_a_loss_survives_a_config(name, options, kind):
    loss = getattr(losses, name)(**options)
    rebuilt = losses.deserialize(json.loads(json.dumps(losses.serialize(loss))))
    np.testing.assert_array_equal(rebuilt(*sample(kind)), loss(*sample(kind)))


@pytest.mark.parametrize("name", ["mse", "mape", "msle", "huber", "hinge", "poisson", "kld", "bce", "dice", "tversky"])
def test_a_vector_is_never_broadcast_against_a_column(name):
    loss, (y_true, y_pred) = losses.get(name), sample("binary", (7, 1))
    np.testing.assert_array_equal(loss(y_true[:, 0], y_pred), loss(y_true, y_pred))
    np.testing.assert_array_equal(loss(y_true, y_pred[:, 0]), loss(y_true, y_pred))
    with pytest.raises(ValueError, match=r"\(7, 3\), got \(7, 1\)"):
        loss(y_true, np.tile(y_pred, 3))


@pytest.mark.parametrize(
    ("loss", "activation", "y_true", "expected"),
    [
        (losses.BinaryCrossentropy(), ops.sigmoid, [[0, 1]], 100),
        (losses.BinaryFocalCrossentropy(gamma=0.5), ops.sigmoid, [[1, 1]], 50),
        (losses.CategoricalCrossentropy(), ops.softmax, [[0, 1]], 200),
        (losses.CategoricalFocalCrossentropy(1, 0.5), ops.softmax, [[0, 1]], 200),
        (losses.SparseCategoricalCrossentropy(), ops.softmax, [1], 200),
    ],
)
def test_a_saturated_activation_still_gives_the_loss_and_a_gradient(loss, activation, y_true, expected):
    with keras.GradientTape() as tape:
        value = loss(y_true, activation(logits := keras.Variable([[100.0, -100.0]])))
    assert float(value) == pytest.approx(expected) and float(tape.gradient(value, logits)[0, 1]) < -0.4


@pytest.mark.parametrize(
    "name",
    [
        "mse", "mae", "mape", "msle", "log_cosh", "huber", "hinge", "squared_hinge", "poisson", "kld", "bce",
        "binary_focal_crossentropy", "cosine_similarity", "dice", "tversky", "ctc",
    ],
)  # fmt: skip
def test_padding_changes_nothing_when_the_loss_spans_the_steps(name):
    loss, kept = losses.get(name), np.array([False, True, True, True, False])
    y_true, y_pred = sample("text", (1, 5, 4)) if name == "ctc" else sample("binary", (1, 5))
    padded = ops.convert_to_tensor(y_pred).with_mask(ops.convert_to_tensor(kept[None]))
    alone = loss(y_true if name == "ctc" else y_true[:, kept], y_pred[:, kept])
    np.testing.assert_allclose(loss(y_true, padded), alone, rtol=1e-6)


@pytest.mark.parametrize(
    ("name", "option", "kind"),
    [("Huber", "delta", "real"), ("CategoricalCrossentropy", "label_smoothing", "one-hot"),
     ("BinaryFocalCrossentropy", "gamma", "binary")],
)  # fmt: skip
def test_an_option_follows_a_variable(name, option, kind):
    loss = getattr(losses, name)(**{option: (setting := keras.Variable(0.9, trainable=False))})
    setting.assign(0.25)
    expected = getattr(losses, name)(**{option: 0.25})(*sample(kind))
    for each in (loss, losses.deserialize(json.loads(json.dumps(losses.serialize(loss))))):
        np.testing.assert_allclose(each(*sample(kind)), expected, rtol=1e-6)


def test_a_users_subclass_gets_weights_and_a_reduction():
    class Scaled(losses.Loss):
        def __init__(self, factor, **kwargs):
            super().__init__(**kwargs)
            self.factor = factor

        def call(self, y_true, y_pred):
            return self.factor * ops.abs(y_true - y_pred)

    loss = Scaled.from_config(Scaled(3, reduction="sum").get_config())
    assert float(loss([1, 2], [[0.0], [0.0]], sample_weight=[1, 10])) == 63


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: losses.get("mean_square_error"), "'mean_squared_error'"),
        (lambda: losses.Huber(0), "delta"),
        (lambda: losses.Hinge(reduction="average"), "reduction"),
        (lambda: losses.Huber()(*sample("real"), sample_weight=np.ones(3)), r"sample_weight of shape \(3,\)"),
        (lambda: losses.CategoricalFocalCrossentropy([1, 2])(*sample("one-hot")), "5 classes"),
        (lambda: losses.SparseCategoricalFocalCrossentropy()([7], [[0.5, 0.5]]), "got 7"),
        (lambda: losses.ctc([[0, 1]], np.zeros((1, 3, 2))), "label after a 0"),
    ],
)
def test_bad_input(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
