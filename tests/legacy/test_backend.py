import numpy as np
import pytest

import layerkit as keras
from layerkit import backend as K
from layerkit._common import nest
from tests.support import require

ARRAYS = {
    name: np.random.default_rng(seed).normal(size=shape).astype("float32")
    for seed, (name, shape) in enumerate(
        {"v": (3,), "m": (2, 3), "t": (2, 3, 3), "x": (2, 4, 4, 3), "volume": (1, 3, 3, 3, 3)}.items()
    )
}
CALLS = """
K.argmax(t); K.argmin(t); K.expand_dims(m); K.cumsum(t); K.cumprod(t); K.concatenate([m, m]); K.gather(t, [1, 0, 1])
K.reverse(t, [0, 2]); K.repeat(m, 2); K.repeat_elements(t, 2, 1); K.flatten(t); K.batch_flatten(x); K.arange(1, 7, 2)
K.switch(t > 0, t, -t); K.switch(v[0] > 0, lambda: m, lambda: -m); K.clip(m, 0, None); K.clip(m, 0.5, 0.1)
K.sqrt(m); K.relu(m, alpha=0.1, max_value=0.5); K.hard_sigmoid(m * 3); K.l2_normalize(t, 1); K.l2_normalize(t)
K.dot(t, t[0]); K.dot(m, t); K.batch_dot(m, m); K.batch_dot(t, t); K.batch_dot(t, m); K.batch_dot(x, t, (3, 1))
K.batch_dot(t, t, 2); K.bias_add(x, v); K.bias_add(t, v, "channels_first"); K.batch_normalization(t, v, v * v, v, None)
K.in_top_k(m, [0, 1], 1); K.temporal_padding(t, (1, 2)); K.spatial_2d_padding(x, ((1, 0), (0, 2)), "channels_first")
K.spatial_3d_padding(volume); K.resize_images(x, 2, 3, "channels_last"); K.conv1d(t, t, 1, "causal")
K.pool2d(x, (2, 2)); K.pool2d(x, (3, 3), (2, 2), "same", pool_mode="avg"); K.constant(1, shape=(2,)); K.eye(2)
K.zeros((2,)); K.ones((2,), "int32"); K.cast_to_floatx([1]); K.count_params(t); K.elu(m, 0.5); K.std(t, 1)
K.moving_average_update(K.variable(v), v * 3, 0.9); K.batch_get_value([K.variable(1)]); K.stop_gradient(m)
K.ctc_batch_cost([[0, 1], [1, 7]], K.softmax(t), [[3], [2]], [[2], [1]])
K.categorical_crossentropy(m * m, K.softmax(-m)); K.conv2d(x, volume[0])
K.permute_dimensions(t, (1, 0, 2)); K.one_hot([0, 2], 3); K.tile(m, [2, 1]); K.squeeze(volume, 0); K.mean(m > 0)
"""


@pytest.mark.parametrize("call", CALLS.strip().replace("\n", "; ").split("; "))
def test_it_means_what_it_does_in_tf_keras(call):
    tf, theirs = require("tensorflow"), require("keras.src.legacy.backend")
    found, expected = (
        nest.map_leaves(np.asarray, eval(call, {"K": module, **nest.map_leaves(convert, ARRAYS)}))
        for module, convert in ((K, keras.ops.convert_to_tensor), (theirs, tf.constant))
    )
    assert np.shape(found) == np.shape(expected)
    np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("draw", [K.random_normal, K.random_uniform, K.truncated_normal])
def test_a_seed_starts_a_stream(draw):
    assert draw((3,), seed=1).tolist() != draw((3,), seed=1).tolist()


def test_random_masks():
    assert float(K.mean(K.random_bernoulli((2000,), 0.2))) == pytest.approx(0.2, abs=0.05)
    assert set(K.dropout(np.ones(99), 0.5).tolist()) == {0, 2}


def test_counts_by_prefix():
    K.clear_session()
    assert [K.get_uid(prefix) for prefix in ("dense", "dense", "Dense", "")] == [1, 2, 1, 1]
    assert keras.layers.Dense(1).name == "dense"


def test_questions_about_types():
    assert [K.is_float_dtype(each) for each in ("float16", "bfloat16", "int8", "string")] == [True, True, False, False]
    assert [K.is_int_dtype(each) for each in ("uint8", np.int64, "bool", "bfloat16")] == [True, True, False, False]
    pairs = ("int8", int), ("int32", float), ("float32", "int64"), ("uint8", "int8"), ()
    assert [K.result_type(*each) for each in pairs] == ["int8", "float32", "float32", "int16", "float32"]
    assert K.is_keras_tensor(keras.Input((1,))) and not K.is_keras_tensor(K.ones(1))


def test_a_condition_is_lined_up_with_the_leading_axes():
    assert K.switch([True, False], np.ones((2, 2)), np.zeros((2, 2))).tolist() == [[1, 1], [0, 0]]
