import importlib

import numpy as np
import pytest

import layerkit as keras
from layerkit import backend as K
from layerkit.legacy import lookup, old_names
from tests.keras_api.signatures import find
from tests.support import require


def small_model():
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(2)])
    model.compile("sgd", "mse")
    return model


@pytest.mark.parametrize("path", [path for path in lookup.keras_names() if hasattr(find(keras, path), "__all__")])
def test_every_public_name_can_be_imported_from_its_module(path):
    if path == "wrappers":
        require("sklearn")
    module, namespace = importlib.import_module(f"layerkit.{path}".rstrip(".")), {}
    exec(f"from {module.__name__} import *", namespace)
    assert set(module.__all__) <= set(namespace) and hasattr(module, "__getattr__")


@pytest.mark.parametrize("path", list(old_names.ALIASES))
def test_an_alias_leads_somewhere(path):
    module, name = path.rsplit(".", 1)
    exec(f"from layerkit.{module} import {name} as found", namespace := {})
    assert callable(namespace["found"])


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
        ("K.gradients", AttributeError, "GradientTape"),
        ("K.sinh", AttributeError, r"ops\.sinh"),
        ("keras.utils.multi_gpu_model", AttributeError, "distribution"),
        ("from layerkit.backend import function", ImportError, "predict_on_batch"),
        ("from layerkit.layers.core import Merge", ImportError, "Concatenate"),
        ("from layerkit.wrappers.scikit_learn import KerasClassifier", ImportError, "SKLearnClassifier"),
        ("from layerkit.layers import Merge", ImportError, "Concatenate"),
        ("keras.layers.Conv2d", AttributeError, "Did you mean 'Conv2D'"),
    ],
)
def test_an_old_name_gives_its_replacement(code, error, message):
    with pytest.raises(error, match=message):
        exec(code, {"keras": keras, "K": K, "model": small_model()})


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("keras.distillation", AttributeError),
        ("keras.layers.JaxLayer", AttributeError),
        ("model.make_train_function", AttributeError),
        ("from layerkit import distillation", ImportError),
        ("from layerkit.layers import JaxLayer", ImportError),
        ("from layerkit.distillation import Distiller", ImportError),
    ],
)
def test_a_part_of_keras_that_we_lack_says_so(code, error):
    with pytest.raises(error, match=r"part of Keras that layerkit does not have.*docs/coming-from-keras\.md"):
        exec(code, {"keras": keras, "model": small_model()})


def test_probing_for_a_name_still_works():
    assert not any(hasattr(keras.layers, name) for name in ("Merge", "JaxLayer", "__wrapped__", "nonsense"))
    assert not hasattr(small_model(), "fit_generator")


@pytest.mark.parametrize(("path", "home"), old_names.MERGED_MODULES.items())
def test_an_old_module_path_has_the_names_of_its_new_home(path, home):
    old, new = importlib.import_module(f"layerkit.{path}"), find(keras, home)
    assert find(keras, path) is old
    assert all(getattr(old, name) is getattr(new, name) for name in new.__all__ if name[0].isupper())


def test_importing_patches_no_class():
    for cls in keras.Layer, keras.Model, keras.Optimizer, keras.Metric, keras.Tensor:
        homes = {getattr(each, "__module__", None) or "" for each in vars(cls).values()}
        assert not any(home.startswith(("layerkit.legacy", "layerkit.dropin")) for home in homes)
