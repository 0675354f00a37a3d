"""Building Sequential and functional models."""

import numpy as np
import pytest

from layerkit import GradientTape, Input, Model, Sequential, layers, ops
from tests.models.helpers import X, classifier


@pytest.mark.parametrize(
    ("first", "input_shape"),
    [
        (lambda: layers.Dense(2, input_dim=4), (None, 4)),
        (lambda: layers.Dense(2, input_shape=[4]), (None, 4)),
        (lambda: layers.Dense(2, batch_input_shape=(8, 4)), (8, 4)),
        (lambda: layers.Conv2D(2, 3, input_shape=(None, None, 1)), (None, None, None, 1)),
        (lambda: layers.Conv1D(2, 3, input_dim=4), (None, None, 4)),
        (lambda: layers.Conv1D(2, 3, input_dim=4, input_length=9), (None, 9, 4)),
        (lambda: layers.Embedding(9, 2, input_length=7), (None, 7)),
        (lambda: layers.InputLayer(input_shape=(4,)), (None, 4)),
        (classifier, (None, 5)),
    ],
)
def test_the_first_layer_builds_a_sequential_and_later_shapes_are_accepted(first, input_shape):
    model = Sequential([first(), layers.Dense(3, input_dim=99), layers.Dropout(0.1, input_shape=(1, 2))])
    assert (model.built, model.input_shape, model.output_shape[-1]) == (True, input_shape, 3)


def test_a_layer_that_does_not_fit_leaves_the_sequential_as_it_was():
    model = classifier()
    with pytest.raises(ValueError, match="4 axes"):
        model.add(layers.Conv2D(2, 3))
    model.add(last := layers.Dense(7))
    assert (len(model.layers), model(X).shape) == (2, (24, 7))
    assert (model.pop(), model(X).shape) == (last, (24, 3))


def test_free_sizes_stay_free():
    model = Sequential([Input((None, None, 1)), layers.Conv2D(2, 3), layers.MaxPooling2D(), layers.GlobalMaxPool2D()])
    assert model.layers[1].output.shape == (None, None, None, 2)
    assert [model(np.ones((1, size, size + 1, 1))).shape for size in (4, 9)] == [(1, 2)] * 2


@pytest.mark.parametrize("start", [[Input((5,))], []], ids=["declared", "built by a call"])
def test_features_come_from_the_middle_of_a_sequential(start):
    model = Sequential([*start, layers.Dense(4, activation="relu", name="hidden"), layers.Dense(2)])
    y, hidden = model(X), model.get_layer("hidden")
    kernel, bias = hidden.get_weights()
    features = Model(model.inputs, hidden.output).predict(X, verbose=0)
    np.testing.assert_allclose(features, np.maximum(X @ kernel + bias, 0), atol=1e-6)
    np.testing.assert_array_equal(Model(hidden.output, model.output)(features), y)


def difference_model():
    a, b, shared = Input((5,), name="a"), Input((5,), name="b"), layers.Dense(2, kernel_initializer="ones")
    return Model([b, a], {"difference": shared(a) - shared(b), "largest": ops.max(a, axis=1)})


@pytest.mark.parametrize("inputs", [[X, 3 * X], (X, 3 * X), {"a": 3 * X, "b": X}, [X.tolist(), (3 * X).tolist()]])
def test_inputs_go_by_position_or_by_name(inputs):
    model = difference_model()
    for y in model(inputs), model.predict(inputs, batch_size=7, verbose=0), model.predict_on_batch(inputs):
        np.testing.assert_allclose(y["difference"][:, 0], 2 * X.sum(1), atol=1e-5)
        np.testing.assert_array_equal(y["largest"], (3 * X).max(1))
    assert model.count_params() == 12


def test_a_nested_model_can_be_used_twice_and_keeps_its_own_graph():
    inner, x = difference_model(), Input((5,))
    outer = Model(x, inner([x, 2 * x])["difference"] + inner({"a": 4 * x, "b": x})["difference"])
    np.testing.assert_allclose(outer(X)[:, 0], 4 * X.sum(1), atol=1e-5)
    assert (outer.count_params(), [tensor.name for tensor in inner.inputs]) == (12, ["b", "a"])


@pytest.mark.parametrize("depth", [1, 2])
def test_the_last_map_of_a_frozen_nested_model_has_a_gradient(depth):
    base = Sequential([Input((5,)), layers.Dense(3), last := layers.ReLU()])
    base = base if depth == 1 else Sequential([Input((5,)), base])
    base.trainable = False
    model = Sequential([Input((5,)), base, head := layers.Dense(1)])
    both = Model(model.inputs, [last.output, model.outputs[0]])
    for _ in range(3):
        with GradientTape() as tape:
            features, score = both(X)
        np.testing.assert_allclose(tape.gradient(score, features), np.tile(head.kernel.numpy().T, (len(X), 1)))


def test_depth_is_no_limit():
    y = x = Input((5,))
    for _ in range(1200):
        y = layers.ReLU()(y)
    np.testing.assert_array_equal(Model(x, y)(X), np.maximum(X, 0))


def same_names():
    x = Input((5,))
    return Model(x, layers.ReLU(name="twin")(layers.ReLU(name="twin")(x)))


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda: Model(Input((5,)), layers.ReLU()(Input((5,), name="lost"))), "depend on.*lost.*not among the inputs"),
        (lambda: Model(X, X), "inputs must be symbolic"),
        (same_names, "2 are called 'twin'"),
        (lambda: difference_model()(X), r"2 input.*\['b', 'a'\], got 1"),
        (lambda: difference_model()({"a": X, "c": X}), r"\['b', 'a'\], got \['a', 'c'\]"),
        (lambda: difference_model()([X, X[:, :4]]), r"'a' to have shape \(None, 5\), got \(24, 4\)"),
        (lambda: Sequential([Input((5,), dtype="int32"), layers.Flatten()])(X), "expected int32 values"),
        (lambda: Sequential([layers.Dense]), "expects a layer.*by calling it"),
        (lambda: Sequential([layers.Dense(2), Input((5,))]), "Input must come first"),
        (lambda: Sequential([layers.Dense(2, name="hidden")]).get_layer("hiden"), "'hiden'.*'hidden'"),
    ],
)
def test_mistakes_are_named(mistake, message):
    with pytest.raises(ValueError, match=message):
        mistake()
