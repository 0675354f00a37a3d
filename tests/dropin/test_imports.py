from tests.dropin.processes import WITHOUT_PEERS, passes, python


def test_every_spelling_of_keras_is_layerkit():
    passes(f"""{WITHOUT_PEERS}
import importlib.util, sys
import layerkit
assert "keras" not in sys.modules and importlib.util.find_spec("tensorflow") is None
layerkit.replace_keras()
finders = len(sys.meta_path)
layerkit.replace_keras()
assert len(sys.meta_path) == finders

for root in "keras", "tensorflow.keras", "keras.api", "keras.src", "keras._tf_keras.keras":
    for path in "", ".layers", ".datasets.mnist", ".optimizers.schedules", ".preprocessing.image", ".utils.np_utils":
        module = importlib.import_module(root + path)
        assert module is sys.modules["layerkit" + path] and module.__spec__.name == "layerkit" + path, root + path

import tensorflow as tf, keras.backend as K
from tensorflow import keras
from tensorflow.keras.layers import Dense
from keras.layers.core import Dropout
assert keras is tf.keras is layerkit and K is layerkit.backend
assert (Dense, Dropout) == (layerkit.layers.Dense, layerkit.layers.Dropout)

for statement, words in [
    ("from keras.layers import Merge", "Concatenate"),
    ("import keras.distillation", "layerkit does not have"),
    ("import keras_like_name", "keras_like_name"),
    ("tf.saved_model", "needs TensorFlow"),
]:
    try:
        exec(statement)
        raise SystemExit(statement)
    except (ImportError, AttributeError) as error:
        assert words in str(error), error
""")


def test_it_is_too_late_once_keras_is_imported(tmp_path):
    (tmp_path / "keras.py").touch()
    code = """
import sys, layerkit, keras
finders = list(sys.meta_path)
try:
    layerkit.replace_keras()
finally:
    print(keras is not layerkit, sys.modules["keras"] is keras, sys.meta_path == finders)
"""
    result = python("-c", code, cwd=tmp_path)
    assert result.stdout == "True True True\n"
    assert "RuntimeError: Keras has already been imported" in result.stderr and "Restart" in result.stderr


def test_common_tensorflow_code_runs_without_tensorflow():
    passes(f"""{WITHOUT_PEERS}
import layerkit
layerkit.replace_keras()
import numpy as np
import tensorflow as tf

dense = tf.keras.layers.Dense(1, tf.nn.relu, use_bias=False, kernel_initializer="ones")
model = tf.keras.Sequential([tf.keras.Input((1,), dtype=tf.float32), dense])
optimizer, scale = tf.optimizers.SGD(0.1), tf.Variable(1.0)

@tf.function
def step(x, y):
    with tf.GradientTape() as tape:
        loss = tf.reduce_mean(tf.math.square(model(x) * scale - tf.reshape(y, (tf.shape(x)[0], 1))), name="loss")
    weights = [*model.trainable_weights, scale]
    optimizer.apply_gradients(zip(tape.gradient(loss, weights), weights))

pairs = tf.data.Dataset.from_tensor_slices((tf.ones((2, 1)), tf.constant(3.0, shape=(2,))))
for x, y in pairs.map(lambda x, y: (tf.cast(x, tf.float32), y), tf.data.AUTOTUNE).batch(1):
    step(x, y)
np.testing.assert_allclose([model.get_weights()[0].item(), float(scale)], 1.6912, rtol=1e-5)  # worked out by hand
assert dense.get_config()["activation"] == "relu"
assert tf.random.normal((2,), seed=1).tolist() != tf.random.normal((2,), seed=1).tolist()
""")
