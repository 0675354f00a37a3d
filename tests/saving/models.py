"""Models that are hard on a file format. Each function takes the framework to build in, and gives `(model, x)`."""

import numpy as np

from tests.layers.cases import flatten


def data(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype("float32")


def branched(keras):
    """Every Dense has one shape, so only their order tells them apart."""
    x = keras.Input((4,))
    a, b = (keras.layers.Dense(4, "tanh")(x) for _ in range(2))
    b = keras.layers.BatchNormalization()(keras.layers.Dense(4)(keras.layers.Dense(4, "relu")(b)))
    a = keras.layers.Dense(4)(a)
    return keras.Model(x, [keras.layers.Concatenate()([b, a]), keras.layers.Dense(4)(a)]), data(3, 4)


def sequential(keras):
    layers = keras.layers
    body = [
        layers.Conv2D(3, 3, padding="same"),
        layers.BatchNormalization(),
        layers.MaxPooling2D(),
        layers.Dropout(0.3),
    ]
    return keras.Sequential([keras.Input((6, 6, 2)), *body, layers.Flatten(), layers.Dense(2)]), data(3, 6, 6, 2)


def built_by_data(keras):
    model, x = keras.Sequential([keras.layers.Conv1D(2, 2), keras.layers.GlobalMaxPooling1D()]), data(3, 5, 2)
    model(x)
    return model, x


def nested(keras):
    """A graph and a Sequential inside another, each used twice, with a frozen layer among trainable ones."""
    x = keras.Input((3,))
    frozen = keras.layers.Dense(3, trainable=False)
    inner = keras.Model(x, keras.layers.Dense(3)(keras.layers.BatchNormalization()(frozen(x))))
    row = keras.Sequential([keras.layers.BatchNormalization(), keras.layers.Dense(3)])
    a, b = keras.Input((3,)), keras.Input((3,))
    return keras.Model([a, b], [row(inner(a)), inner(row(b))]), [data(3, 3), data(3, 3, seed=1)]


def named(keras):
    inputs = {"z": keras.Input((2,), name="z"), "a": keras.Input((2,), name="a")}
    shared = keras.layers.Dense(2)
    outputs = {"second": shared(shared(inputs["a"])), "first": keras.layers.Dense(2)(shared(inputs["z"]))}
    return keras.Model(inputs, outputs), {"a": data(3, 2), "z": data(3, 2, seed=1)}


def with_ops(keras):
    ops, x = keras.ops, keras.Input((4, 3))
    y = keras.layers.Dense(3)(1 - x * 2) / np.array([1, 2, 3], "float32")
    left, right = ops.split(ops.pad(y, [(0, 0), (1, 1), (0, 0)], constant_values=2.0), 2, axis=1)
    y = ops.concatenate([ops.softmax(left, axis=1), ops.where(right > 0, right, -right)[:, ::-1]], axis=-1)
    y = ops.reshape(ops.mean(y[..., 1:, None], axis=1, keepdims=True), (-1, 5))
    return keras.Model(x, keras.layers.Dense(2)(ops.clip(y, 0.1, 2))), data(3, 4, 3)


GRAPHS = [branched, sequential, built_by_data, nested, named, with_ops]


def subclassed(keras):
    class Net(keras.Model):
        def __init__(self, width, **kwargs):
            super().__init__(**kwargs)
            self.width = width
            self.stem, self.blocks = keras.layers.Dense(width), [keras.layers.Dense(width) for _ in range(2)]
            self.end = keras.layers.Dense(width)
            self.gain = self.add_weight(shape=(width,), initializer="ones")

        def get_config(self):
            return {**super().get_config(), "width": self.width}

        def call(self, x):
            return self.end(self.blocks[1](self.blocks[0](self.stem(x)))) * self.gain

    model, x = Net(3), data(2, 3)
    model(x)
    return model, x


def outputs(model, x):
    y = model(x, training=False)
    return [np.asarray(each) for each in flatten([y[key] for key in sorted(y)] if isinstance(y, dict) else y)]


def assert_same(model, other, x, tolerance=0):
    for expected, got in zip(outputs(model, x), outputs(other, x), strict=True):
        if tolerance and expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=tolerance, atol=tolerance)
        else:
            np.testing.assert_array_equal(got, expected)
