"""The places where Keras surprises people and layerkit does not, as docs/coming-from-keras.md lists them."""

import warnings

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, losses

SCORES = np.array([[2, 1, -1, -3], [-1, 0.2, 3, -2], [-2, -1, -3, -0.5]], "float32")
BITS = np.array([[1, 1, 0, 0], [0, 1, 1, 0], [1, 0, 0, 0]])
X = np.random.default_rng(0).normal(size=(60, 4))


def compiled(*stack, loss="mse", **options):
    model = keras.Sequential([keras.Input((4,)), *stack])
    model.compile("sgd", loss, **options)
    return model


@pytest.mark.parametrize(
    ("activation", "loss", "y", "expected"),
    [
        ("sigmoid", "binary_crossentropy", BITS, 11 / 12),
        ("sigmoid", "binary_focal_crossentropy", BITS, 11 / 12),
        (None, losses.BinaryCrossentropy(from_logits=True), BITS, 11 / 12),
        ("softmax", "binary_crossentropy", np.eye(4)[[0, 2, 1]], 2 / 3),
        ("softmax", "categorical_crossentropy", np.eye(4)[[0, 2, 1]], 2 / 3),
        ("softmax", "sparse_categorical_crossentropy", [0, 2, 1], 2 / 3),
        ("softmax", "sparse_categorical_crossentropy", [[0], [2], [1]], 2 / 3),
        ("sigmoid", "mse", np.eye(4)[[0, 2, 1]], 2 / 3),
    ],
)
def test_accuracy_follows_the_loss_and_the_shapes(activation, loss, y, expected):
    model = compiled(layers.Activation(activation), loss=loss, metrics=["accuracy"])
    assert model.evaluate(SCORES, y, verbose=0)[1] == pytest.approx(expected)


def test_validation_split_refuses_sorted_classes_and_warns_of_drifting_ones():
    model = compiled(layers.Dense(3, "softmax"), loss="sparse_categorical_crossentropy")
    for labels in np.arange(60) // 20, [0, 1] * 21 + [2] * 18:
        with pytest.raises(ValueError, match="sorted by class"):
            model.fit(X, np.array(labels), validation_split=0.3, verbose=0)
    with pytest.warns(UserWarning, match="validation_split"):
        model.fit(X, np.array([0, 1, 2] * 14 + [2] * 18), validation_split=0.3, verbose=0)
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "validation_split")
        model.fit(X, np.arange(60) % 3, validation_split=0.3, verbose=0)


def test_the_bar_ends_on_the_figure_in_history(capsys):
    history = compiled(layers.Dense(1)).fit(X, X[:, 0] * 5, batch_size=7, epochs=2).history
    shown = [float(line.split("loss: ")[1]) for line in capsys.readouterr().out.splitlines()]
    assert shown == pytest.approx(history["loss"], abs=5e-5)


@pytest.mark.parametrize(
    "stack",
    [
        lambda: [layers.Dense(1, "softmax")],
        lambda: [layers.Dense(1), layers.Activation("softmax")],
        lambda: [layers.Dense(1), layers.Softmax()],
        lambda: [layers.Reshape((2, 2)), layers.Conv1D(1, 1, activation="softmax")],
    ],
)
def test_a_softmax_over_one_unit_draws_a_warning(stack):
    with pytest.warns(UserWarning, match="softmax over one unit"):
        compiled(*stack()).predict(X, verbose=0)


@pytest.mark.parametrize(
    ("activation", "loss", "y"),
    [("softmax", losses.SparseCategoricalCrossentropy, [0, 2, 1]), ("sigmoid", losses.BinaryCrossentropy, BITS)],
)
def test_from_logits_after_an_activation_draws_a_warning_and_the_right_figures(activation, loss, y):
    right, mistaken = (compiled(layers.Activation(activation), loss=loss(flag), metrics=["acc"]) for flag in (0, 1))
    with pytest.warns(UserWarning, match="from_logits=True"):
        assert mistaken.evaluate(SCORES, y, verbose=0) == right.evaluate(SCORES, y, verbose=0)


@pytest.mark.parametrize("options", [{}, {"use_ema": True, "ema_overwrite_frequency": 1, "weight_decay": 0.1}])
def test_freezing_and_thawing_need_no_compile(options):
    model = compiled(layers.Dense(3), layers.Dense(1))
    model.compile(keras.optimizers.Adam(**options), "mse")
    for is_trainable in (False, True, False):
        model.layers[0].trainable, before = is_trainable, model.get_weights()[0]
        model.fit(X, X[:, 0], verbose=0)
        assert np.array_equal(model.get_weights()[0], before) != is_trainable
        assert np.abs(model.get_weights()[0] - before).max() < 0.01


def test_a_generator_that_runs_dry_says_so():
    with pytest.warns(UserWarning, match="ran out after 2 of the 5"):
        compiled(layers.Dense(4)).fit(((X, X) for _ in range(2)), steps_per_epoch=5, verbose=0)
