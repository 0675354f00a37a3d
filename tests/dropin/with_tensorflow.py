"""The checks of `test_bridge.py`, which runs this file with `python -m layerkit run`.

Expected gradients are finite differences, or worked out by hand.
"""

import json
import traceback

import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.nn import relu

ops, layers = keras.ops, keras.layers
X = np.random.default_rng(0).uniform(0.2, 1, (2, 4, 4, 2))
KERNEL = tf.constant(np.random.default_rng(1).normal(size=(3, 3, 2, 2)))


@tf.custom_gradient
def cube(x):
    return x**3, lambda upstream: 3 * upstream * tf.square(x)


FUNCTIONS = {
    "a skip connection": lambda x: x + relu(x - 0.5),
    "operators": lambda x: (KERNEL[0, 0, 0] * x - x / KERNEL[1, 1, 1]) @ KERNEL[0, 0],
    "convolution": lambda x: tf.nn.conv2d(x, KERNEL, 1, "SAME") ** 2,
    "several results": lambda x: tf.nn.moments(x, [1])[1] + tf.math.top_k(x, 1).values[:, 0],
    "lists": lambda x: tf.concat([x, tf.stack(tf.unstack(x * x, axis=1), 1)], 0),
    "sparse gradients": lambda x: tf.gather(x, [1, 1, 0]) ** 2,
    "shapes": lambda x: tf.reshape(x, (tf.shape(x)[0], -1)) ** 2 * tf.ones((tf.shape(x)[0], 1), x.dtype),
    "complex numbers": lambda x: tf.abs(tf.signal.fft2d(tf.cast(x, tf.complex128))[..., 1:] * 2),
    "images": lambda x: tf.image.flip_left_right(x) * ops.exp(x),
    "cond": lambda x: tf.cond(tf.reduce_sum(x) > 0, lambda: x * x, lambda: x),
    "while_loop": lambda x: tf.while_loop(lambda i, y: i < 2, lambda i, y: (i + 1, y * x), (0, x))[1],
    "map_fn": lambda x: tf.map_fn(lambda row: ops.sin(row) * row, x),
    "custom_gradient": cube,
    "function": tf.function(lambda x: ops.tanh(tf.square(x))),
    "a second derivative": lambda x: gradient(lambda y: tf.tanh(y) * y, x) ** 2,
}


def gradient(function, x):
    with tf.GradientTape() as tape:
        tape.watch(x)
        y = tf.reduce_sum(function(x))
    return tape.gradient(y, x)


def agrees_with_differences(function):
    direction = np.random.default_rng(2).normal(size=X.shape)
    above, below = (np.sum(function(ops.array(X + step * direction)).numpy()) for step in (1e-6, -1e-6))
    for make in ops.array, tf.Variable, tf.constant:
        found = gradient(function, make(X)).numpy()
        assert np.sum(found * direction) == pytest.approx((above - below) / 2e-6, rel=1e-5), make


def check_names():
    assert tf.keras is keras is tf.compat.v1.keras and tf.optimizers.Adam is keras.optimizers.Adam
    assert keras.__name__ == "layerkit"


def check_tensorflow_alone_is_as_it_was():
    assert type(tf.square(tf.constant(2.0)) + 1) is type(tf.constant(0.0))
    counter = tf.Variable(0)
    assert isinstance(counter, tf.Variable) and not isinstance(counter, keras.Variable)
    doubled = tf.function(lambda x: x * 2 if x > 0 else x - 1)
    assert list(tf.data.Dataset.range(3).map(doubled).as_numpy_iterator()) == [-1, 2, 4]


def check_a_step_of_ones_own():
    class Scale(layers.Layer):
        def build(self, input_shape):
            self.factor = tf.Variable(1.0)

        def call(self, x):
            return tf.multiply(x, self.factor)

    class Trained(keras.Sequential):
        @tf.function
        def train_step(self, data):
            with tf.GradientTape() as tape:
                loss = tf.reduce_mean(tf.square(self(data[0]) - data[1]))
            self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
            return {"loss": loss}

    model = Trained([keras.Input((1,)), layers.Dense(1, use_bias=False, kernel_initializer="ones"), Scale()])
    model.compile(keras.optimizers.SGD(0.1))
    model.fit(tf.data.Dataset.from_tensors(([[1.0]], [[3.0]])).repeat(2), verbose=0)
    # Both weights go from 1 to 1.4, and then by 0.1 * 2 * (3 - 1.96) * 1.4.
    assert [each.item() for each in model.get_weights()] == pytest.approx([1.6912, 1.6912])


def check_a_watched_tensor_of_tensorflows_goes_through_a_model():
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1, kernel_initializer=keras.initializers.Constant(3))])
    assert gradient(lambda x: model(x) + x[:, :1], tf.ones((1, 2))).tolist() == [[4, 3]]


def check_stop_gradient():
    assert gradient(lambda x: x * tf.stop_gradient(x), ops.array(3.0)) == 3


def check_a_function_in_a_functional_model():
    inputs = keras.Input((2,))
    model = keras.Model(inputs, layers.Activation(tf.nn.relu)(tf.reduce_sum(inputs, 1, keepdims=True)))
    assert model.output_shape == (None, 1)
    assert model.predict(np.array([[1, 2], [1, -2]]), verbose=0).tolist() == [[3], [0]]
    assert keras.Model.from_config(model.get_config())(np.array([[1, 2]])).tolist() == [[3]]
    assert keras.Model(inputs, tf.math.bessel_i0(inputs))(np.zeros((1, 2))).tolist() == [[1, 1]]


def check_common_functions_carry_masks():
    x = layers.Embedding(3, 2, mask_zero=True)(tf.constant([[1, 2, 0]]))
    assert tf.concat([tf.square(x), x], -1)._keras_mask.tolist() == [[True, True, False]]
    assert tf.reshape(x, tf.shape(x)).shape == (1, 3, 2) and tf.shape(x).numpy().tolist() == [1, 3, 2]


def check_activations_mean_the_same_and_are_saved():
    x = tf.constant([[-7.0, -0.5, 0.5, 7]])
    names = "relu relu6 leaky_relu elu selu gelu swish softmax log_softmax softplus softsign sigmoid tanh"
    for name in names.split():
        layer = layers.Activation(getattr(tf.nn, name))
        for each in layer, layers.deserialize(layers.serialize(layer)):
            np.testing.assert_allclose(each(x), getattr(tf.nn, name)(x), atol=1e-6)


def check_a_pipeline_reads_a_variable_anew():
    shift = tf.Variable(1.0)
    data = tf.data.Dataset.from_tensors(1.0).map(lambda x: tf.add(x, shift) + shift)
    shift.assign(5.0)
    assert list(data.as_numpy_iterator()) == [11]


def check_a_gradient_that_would_be_lost_is_refused():
    x = ops.ones(2)
    for function in (
        lambda x: tf.TensorArray(tf.float32, 1).write(0, x).stack(),
        lambda x: tf.scan(lambda total, each: total + each, x),
        lambda x: tf.cast(x, tf.bfloat16),
    ):
        function(x)
        with pytest.raises(ValueError, match="gradient"):
            gradient(function, x)


if __name__ == "__main__":
    checks = {name: each for name, each in dict(globals()).items() if name.startswith("check_")}
    checks |= {name: lambda each=each: agrees_with_differences(each) for name, each in FUNCTIONS.items()}
    failures = {}
    for name, check in checks.items():
        try:
            check()
        except BaseException:
            failures[name] = traceback.format_exc()
    print(json.dumps({"ran": len(checks), "failures": failures}))
