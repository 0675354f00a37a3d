"""No weight or gradient vanishes without a word, and no result shares its caller's memory."""

import collections
import threading

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops

X = np.ones((2, 3), "float32")


@pytest.mark.parametrize(
    "hold",
    [
        lambda layer: [None] * 200 + [layer],
        lambda layer: {**dict.fromkeys(range(200), 0), "last": (1, [layer])},
        lambda layer: collections.deque([layer]),
    ],
)
def test_a_layer_owns_all_that_its_containers_hold(hold):
    owner, inner = layers.Layer(), layers.Dense(1)
    inner(X)
    owner.parts = hold(inner)
    owner.circle = [owner.parts]
    owner.circle.append(owner.circle)
    assert len(owner.trainable_weights) == 2


class Borrowed(layers.Layer):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def call(self, x):
        return self.function(x)


@pytest.mark.parametrize("function", [np.tanh, lambda x: x + np.tanh(x), lambda x: np.tanh(x.numpy())])
def test_numpy_in_a_layer_predicts_and_is_refused_where_a_gradient_would_be_lost(function):
    x = keras.Input((3,))
    model = keras.Model(x, layers.Add()([x, Borrowed(function)(layers.Dense(3, kernel_initializer="ones")(x))]))
    np.testing.assert_allclose(model(X), 1 + np.asarray(function(ops.convert_to_tensor(3 * X))))
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"Borrowed.*No gradient.*layerkit\.ops"):
        model.fit(X, X, verbose=0)


@pytest.mark.parametrize(
    "function", [lambda x: x * ops.convert_to_tensor(np.sign(x.numpy())), lambda x: x * (np.asarray(x) > 0)]
)
def test_numpy_may_be_used_where_no_gradient_is_meant(function):
    x = ops.convert_to_tensor(X)
    with keras.GradientTape() as tape:
        tape.watch(x)
        y = Borrowed(function)(x)
    np.testing.assert_array_equal(tape.gradient(y, x), 1)


def test_a_layer_made_in_call_cannot_be_trained():
    model = keras.Sequential([layers.Dense(3), Borrowed(lambda x: layers.Dense(3)(x))])
    model.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"new Dense at each call.*__init__ or build"):
        model.fit(X, X, verbose=0)


@pytest.mark.parametrize("dtype", ["uint8", "int64", "bool"])
def test_the_gradient_for_an_integer_input_is_not_rounded(dtype):
    x, dense = (
        ops.convert_to_tensor(np.eye(3, dtype=dtype)),
        layers.Dense(1, kernel_initializer=keras.initializers.Constant(0.25)),
    )
    with keras.GradientTape() as tape:
        tape.watch(x)
        y = dense(x)
    np.testing.assert_array_equal(tape.gradient(y, x), 0.25)


def test_the_output_of_a_frozen_layer_has_a_gradient():
    with keras.GradientTape() as tape:
        features = layers.Dense(2, trainable=False)(X)
        score = 3 * features
    np.testing.assert_array_equal(tape.gradient(score, features), 3)


@pytest.mark.parametrize(
    "function",
    [layers.Flatten(), layers.Identity(), layers.Dropout(0.5), lambda x: ops.reshape(x, -1), ops.transpose,
     lambda x: ops.split(x, 2)[0], lambda x: ops.cast(x, "float32"), lambda x: ops.softmax(x).logits[1],
     ops.stop_gradient, lambda x: ops.reshape(memoryview(x), -1)],
)  # fmt: skip
def test_a_result_does_not_change_with_its_input(function):
    y = function(x := X.copy())
    x[:] = 7
    np.testing.assert_array_equal(y, 1)


@pytest.mark.parametrize("wrap", [lambda layer: layer, lambda layer: keras.Sequential([layer])])
def test_two_threads_build_a_layer_once(wrap):
    entered, shapes = threading.Event(), []

    class Slow(layers.Layer):
        def build(self, input_shape):
            super().build(input_shape)
            shapes.append(input_shape)
            entered.set()
            other.join(0.1)  # it would be done by now, if it did not wait
            self.scale = self.add_weight((), "ones")

        def call(self, x):
            return x * self.scale

    layer, results = wrap(Slow()), []
    other = threading.Thread(target=lambda: entered.wait() and results.append(layer(X)))
    other.start()
    results.append(layer(X))
    other.join()
    assert len(shapes) == len(layer.weights) == 1 and len(results) == 2
