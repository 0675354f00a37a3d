from tests.dropin.processes import WITHOUT_PEERS, passes, python


def test_every_spelling_of_keras_is_layerkit():
    passes(f"""{WITHOUT_PEERS}
import importlib, sys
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
