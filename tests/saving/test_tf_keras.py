"""Models that tf.keras saves, held against what it computes itself."""

import os
import subprocess
import sys

import numpy as np
import pytest

import layerkit as lk
from layerkit.formats.old.tensorflow_functions import FUNCTIONS
from tests.saving.models import data
from tests.support import ROOT, require, shared

KERNEL = data(4, 2, seed=3).tolist()
# Each is a function of `tf` and of an image x, (batch, 4, 6, 4).
CALLS = """
    tf.math.squared_difference(x, x[..., :1]) / (1 + tf.abs(x)) ** 2 // 0.25 % 3
    tf.math.divide_no_nan(tf.maximum(x, 0.1), tf.nn.relu(x)) + tf.atan2(x, 2 + x) + tf.add_n([x, x, -x])
    tf.where(tf.logical_and(x > 0, tf.not_equal(x, 1.0)), tf.asinh(x), tf.cast(x <= -1, "float32"))
    tf.nn.gelu(x) + tf.nn.gelu(x, True) + tf.nn.leaky_relu(x, 0.3) + tf.nn.silu(x) + tf.nn.softplus(x)
    tf.nn.softmax(x, 1) + tf.nn.log_softmax(x) + tf.math.l2_normalize(x, [1, 2]) + tf.clip_by_value(x, -1, 0.5)
    tf.reduce_mean(x, [1, 2], True) + tf.math.reduce_std(x, 1, keepdims=True) + tf.reduce_logsumexp(x, -1, True)
    tf.reduce_mean(tf.cast(x * 9, "int32"), 1)
    tf.norm(x, axis=-1) + tf.norm(x, 1, -1) + tf.nn.moments(x, [3])[1]
    tf.cumsum(x, 2, exclusive=True, reverse=True) + tf.sort(x, 1, "DESCENDING") + tf.roll(x, 1, 2)
    tf.one_hot(tf.argmax(x, -1) - 1, 3, axis=1)
    tf.math.top_k(x, 2)[0]
    tf.matmul(x, x, transpose_b=True) + tf.linalg.band_part(tf.matmul(x, x, adjoint_b=True), 1, 0)
    tf.tensordot(x, KERNEL, 1)
    tf.nn.bias_add(x[..., ::-1], [1.0, 2, 3, 4])[:, None, 1:, 2]
    tf.pad(x, [[0, 0], [1, 2], [0, 1], [0, 0]], "REFLECT")
    tf.pad(x, [[0, 0], [3, 0], [1, 0], [0, 0]], constant_values=2)
    tf.concat([tf.split(x, [1, -1, 2], 2)[1], tf.split(x, 2, 2)[1]], -1)
    tf.stack(tf.unstack(x, axis=1)[::2], -1)
    tf.stack([tf.squeeze(tf.slice(x, [0, 1, 2, 0], [-1, 1, 3, -1]), 1)], 1)
    tf.gather(x, [2, 0], axis=2)
    tf.gather(x, tf.math.top_k(x[..., 0], 2)[1], batch_dims=2)
    tf.tile(tf.reverse(tf.transpose(x, [0, 2, 1, 3]), [1]), [1, 2, 1, 1])
    tf.repeat(tf.reshape(x, (-1, 6, 4, 4)), 2, 1)
    tf.nn.depth_to_space(tf.nn.space_to_depth(x, 2)[..., 4:12], 2)
    tf.nn.max_pool(x, 3, 2, "SAME") + tf.nn.avg_pool(x, [1, 2, 2, 1], [1, 2, 2, 1], "VALID")
    tf.image.resize(x, (7, 5)) + tf.image.resize(x, (7, 5), "nearest") + tf.image.resize(x, (7, 5), "bicubic")
    tf.image.per_image_standardization(tf.image.flip_left_right(tf.image.rgb_to_grayscale(x[..., :3])))
    tf.nn.sigmoid_cross_entropy_with_logits(tf.sigmoid(x), x) + tf.ones_like(x)
    tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[1] * tf.shape(x)[2], -1])[:, : tf.shape(x)[1] // 2]
    tf.image.resize(x, tf.shape(x)[1:3] * 2) / tf.sqrt(tf.cast(tf.shape(x)[-1], "float32"))
    x[:, 0, 0] + tf.cast(tf.range(tf.shape(x)[0]), "float32")[:, None] + tf.zeros((tf.shape(x)[0], 4))
""".strip().splitlines()


@pytest.fixture(scope="module")
def tf():
    return require("tensorflow")


@pytest.fixture(scope="module")
def keras():
    return require("tf_keras")


def check(model, x, folder, suffix="h5"):
    """The file gives tf.keras's result, and so does our own file of it."""
    model.save(folder / f"theirs.{suffix}")
    loaded = lk.models.load_model(folder / f"theirs.{suffix}")
    loaded.save(folder / "ours.keras")
    for each in (loaded, lk.models.load_model(folder / "ours.keras")):
        expected, got = model(x).numpy(), each.predict(x, verbose=0)
        assert (got.shape, got.dtype) == (expected.shape, expected.dtype)
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-4)
    return loaded


pytestmark = pytest.mark.filterwarnings("ignore:You are saving your model as an HDF5")


@pytest.mark.parametrize("call", [call.strip() for call in CALLS], ids=range(len(CALLS)))
def test_functions_as_layers(call, tf, keras, tmp_path):
    x = keras.Input((4, 6, 4))
    check(keras.Model(x, eval(call)), data(5, 4, 6, 4), tmp_path)


def test_functions_of_one_number_are_tensorflow_s(tf):
    x = np.linspace(-0.9, 2.5, 18, dtype="float32")
    unary = {
        key: getattr(tf.math, key, None) or getattr(tf.nn, key, None)
        for key in FUNCTIONS
        if FUNCTIONS[key].__dict__.get("__signature__") and len(FUNCTIONS[key].__signature__.parameters) == 1
    }
    del unary["logical_not"], unary["identity"], unary["stop_gradient"]
    for key, function in unary.items():
        with np.errstate(all="ignore"):
            np.testing.assert_allclose(FUNCTIONS[key](x).numpy(), function(x).numpy(), 1e-4, 1e-6, err_msg=key)


def test_a_function_without_a_translation_is_named(tf, keras):
    text = keras.Model(x := keras.Input((3, 3)), tf.linalg.det(x)).to_json()
    with pytest.raises(ValueError, match=r"tf\.linalg\.det has no translation"):
        lk.models.model_from_json(text)


@pytest.mark.parametrize("suffix", ["h5", "keras"])
def test_added_losses_and_metrics_train_as_they_did(suffix, tf, keras, tmp_path):
    x, values = keras.Input((3,)), data(8, 3)
    code = keras.layers.Dense(2)(x)
    y = keras.layers.Dense(3)(code + tf.random.normal(tf.shape(code), stddev=1e-7))
    model = keras.Model(x, y)
    model.add_loss(tf.reduce_mean(keras.losses.mse(x, y)) + tf.reduce_mean(code**2))
    model.add_metric(tf.reduce_max(code, -1), name="peak")
    model.compile(keras.optimizers.SGD(0.1))
    loaded = check(model, values, tmp_path, suffix)
    theirs, ours = (
        each.fit(values, batch_size=2, epochs=3, shuffle=False, verbose=0).history for each in (model, loaded)
    )
    assert list(ours) == list(theirs)
    np.testing.assert_allclose(list(ours.values()), list(theirs.values()), rtol=1e-4)


def test_noise_is_drawn_anew_for_each_sample_and_call(tf, keras):
    x = keras.Input((50,))
    model = lk.models.model_from_json(keras.Model(x, x + tf.random.normal((tf.shape(x)[0], 50), 3, 2)).to_json())
    y = model.predict(np.zeros((40, 50)), batch_size=4, verbose=0)
    assert len(np.unique(y[:, 0])) == 40 and abs(y.mean() - 3) < 0.3 and abs(y.std() - 2) < 0.3


IDS = [
    np.array([[0, 0, 1, 2], [3, 1, 0, 0], [0, 0, 0, 0]], "int32"),
    np.array([[0, 2, 2, 0], [1, 0, 3, 1], [1, 1, 0, 0]], "int32"),
]
JOINS = {
    **{
        name: lambda layers, a, b, name=name: getattr(layers, name)()([a, b])
        for name in ("Add", "Multiply", "Maximum", "Concatenate")
    },
    "one mask": lambda layers, a, b: layers.Average()([a, b * 1]),
    "one mask, joined": lambda layers, a, b: layers.Concatenate()([a * 1, b]),
    "along the steps": lambda layers, a, b: layers.Concatenate(1)([a, b]),
    "an op drops masks": lambda layers, a, b: (a + b)[:, 1:],
    **{
        f"initial state, {backwards=}": lambda layers, a, b, backwards=backwards: layers.Flatten()(
            layers.GRU(2, return_sequences=True, go_backwards=backwards)(a, initial_state=b[:, 1])
        )[:, :, None]
        for backwards in (False, True)
    },
    "last output": lambda layers, a, b: layers.LSTM(2)(a, initial_state=[b[:, 1], b[:, 0]])[:, None],
}


@pytest.mark.parametrize("join", JOINS)
def test_masks_go_where_they_went(join, keras, tmp_path):
    ids = [keras.Input((4,), dtype="int32") for _ in range(2)]
    a, b = (keras.layers.Embedding(4, 2, "random_normal", mask_zero=True)(each) for each in ids)
    model = keras.Model(ids, keras.layers.SimpleRNN(2)(JOINS[join](keras.layers, a, b)))
    model.set_weights([data(*each.shape, seed=index) for index, each in enumerate(model.get_weights())])
    check(model, IDS, tmp_path)


def test_random_sizes_act_only_in_training(keras, tmp_path):
    model = keras.Sequential(
        [keras.Input((10, 10, 1)), keras.layers.RandomHeight((0.5, 0.6)), keras.layers.RandomWidth((-0.5, -0.41))]
    )
    model.save(tmp_path / "m.h5")
    loaded, x = lk.models.load_model(tmp_path / "m.h5"), data(2, 10, 10, 1)
    assert loaded(x, training=True).shape == (2, 15, 5, 1)
    np.testing.assert_array_equal(loaded.predict(x, verbose=0), x)


def test_the_reference_files(tmp_path):
    command = [sys.executable, shared("reference/tf_keras_files.py"), tmp_path, "--check"]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stdout.count("ok  ") == 16, result.stdout + result.stderr
