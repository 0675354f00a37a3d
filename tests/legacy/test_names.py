import importlib

import numpy as np
import pytest

import layerkit as keras
from layerkit import backend as K
from layerkit.legacy import modules, old_names
from tests.keras_api.signatures import find
from tests.support import require


def small_model():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.compile("sgd", "mse")
    return model


@pytest.mark.parametrize("path", [path for path in modules.keras_names() if hasattr(find(keras, path), "__all__")])
def test_every_public_name_can_be_imported_from_its_module(path):
    if path == "wrappers":
        require("sklearn")
    module, namespace = importlib.import_module(f"layerkit.{path}".rstrip(".")), {}
    exec(f"from {module.__name__} import *", namespace)
    assert set(module.__all__) <= set(namespace) and "__getattr__" in vars(module)


@pytest.mark.parametrize("path", list(old_names.ALIASES))
def test_an_alias_leads_somewhere(path):
    module, name = path.rsplit(".", 1)
    exec(f"from layerkit.{module} import {name} as found", namespace := {})
    assert callable(namespace["found"]) or namespace["found"] is keras.utils


def test_old_backend_code_runs():
    def root_mean_square(y_true, y_pred):
        return K.sqrt(K.mean(K.pow(K.abs(y_true - y_pred), 2), axis=-1) + K.epsilon())

    model = small_model()
    model.compile("sgd", root_mean_square, metrics=[keras.metrics.MAE])
    assert model.evaluate(np.zeros((1, 3)), [[3, -3]], verbose=0) == pytest.approx([3, 3])
    K.set_value(model.optimizer.lr, K.get_value(model.optimizer.lr) * 50)
    assert float(model.optimizer.learning_rate) == pytest.approx(0.5)
    model.optimizer.lr = 0.25
    assert float(model.optimizer.learning_rate) == 0.25


def test_old_backend_functions_keep_their_old_meaning():
    assert K.sqrt(K.constant([-1, 4])).tolist() == [0, 2]
    assert (K.constant(1, shape=(2,)).dtype, K.constant([1, 2], shape=(2, 1)).shape) == ("float32", (2, 1))
    assert float(K.mean(K.equal([1, 2], [1, 3]))) == 0.5


def test_a_layer_has_its_old_shapes_and_may_still_use_their_names():
    layer = small_model().layers[0]
    assert (layer.input_shape, layer.output_shape) == ((None, 3), (None, 2))
    layer.output_shape = layer.quantize = 5
    assert layer.output_shape == layer.quantize == 5


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("keras.optimizers.Adam(lr=0.1)", ValueError, "use learning_rate"),
        ("keras.optimizers.SGD(decay=1e-6)", ValueError, "InverseTimeDecay"),
        ("model.fit([[0, 0, 0]], [[0, 0]], nb_epoch=2)", ValueError, "use epochs"),
        ("model.fit(iter([]), workers=2)", ValueError, "PyDataset"),
        ("keras.layers.Convolution2D(8, 3, 3, border_mode='same')", ValueError, "use padding"),
        ("keras.layers.Dense(output_dim=3)", ValueError, "use units"),
        ("keras.layers.Dense(3, W_regularizer='l2')", ValueError, "use kernel_regularizer"),
        ("keras.layers.Dropout(p=0.5)", ValueError, "use rate"),
        ("keras.Model(input=model.input, output=model.output)", ValueError, "use inputs"),
        ("keras.callbacks.ModelCheckpoint('a.h5', period=2)", ValueError, "use save_freq"),
        ("model.fit_generator", AttributeError, "Use fit,"),
        ("model.predict_classes", AttributeError, "argmax"),
        ("K.argmax", AttributeError, r"axis=-1"),
        ("K.cumsum", AttributeError, r"ops\.cumsum"),
        ("keras.preprocessing.image.ImageDataGenerator", AttributeError, "RandomFlip"),
        ("from layerkit.preprocessing.image import ImageDataGenerator", ImportError, "image_dataset_from_directory"),
        ("from layerkit.preprocessing.text import Tokenizer", ImportError, "TextVectorization"),
        ("from layerkit.layers.advanced_activations import ReLU", ImportError, r"from layerkit\.layers$"),
        ("from layerkit.engine.topology import Layer", ImportError, r"from layerkit\.layers$"),
        ("from layerkit.layers import Merge", ImportError, "Concatenate"),
        ("keras.optimizers.legacy.Adam", AttributeError, r"from layerkit\.optimizers$"),
        ("keras.layers.Conv2d", AttributeError, "Did you mean 'Conv2D'"),
    ],
)
def test_an_old_name_gives_its_replacement(code, error, message):
    with pytest.raises(error, match=message):
        exec(code, {"keras": keras, "K": K, "model": small_model()})


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("keras.quantizers", AttributeError),
        ("keras.optimizers.Ftrl", AttributeError),
        ("model.quantize", AttributeError),
        ("from layerkit import quantizers", ImportError),
        ("from layerkit.initializers import STFT", ImportError),
        ("from layerkit.quantizers import AbsMaxQuantizer", ImportError),
        ("import layerkit.datasets.reuters", ImportError),
    ],
)
def test_a_part_of_keras_that_we_lack_says_so(code, error):
    with pytest.raises(error, match=r"part of Keras that layerkit does not have.*docs/keras-coverage\.md"):
        exec(code, {"keras": keras, "model": small_model()})


def test_probing_for_a_name_still_works():
    assert not any(hasattr(keras.layers, name) for name in ("Merge", "STFTSpectrogram", "__wrapped__", "nonsense"))
    assert not hasattr(small_model(), "fit_generator")


def test_an_old_module_path_that_still_exists_has_the_old_names():
    from layerkit.layers.merge import Dense

    assert Dense is keras.layers.Dense
