"""Keras's applications have its arguments, layers and files, and give its outputs from weights that it saved."""

import contextlib
import importlib
import inspect
import pkgutil

import numpy as np
import pytest

import layerkit
from layerkit import applications
from layerkit._common.allocation import Allocator
from tests.applications.helpers import check_onnx, lively_weights
from tests.support import require

keras = require("keras")

NETWORKS = [name for name in applications.__all__ if name[0].isupper()]
MODULES = [each.name for each in pkgutil.iter_modules(keras.applications.__path__) if each.name != "nasnet"]


def public(module):
    return {name for name in dir(module) if not name.startswith("_") and "nasnet" not in name.lower()}


def parameters(function):
    return [(each.name, each.default) for each in inspect.signature(function).parameters.values()]


def test_each_network_has_the_arguments_of_keras():
    assert public(keras.applications) <= set(applications.__all__)
    for name in NETWORKS:
        assert parameters(getattr(applications, name)) == parameters(getattr(keras.applications, name)), name


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("name", MODULES)
def test_each_module_has_the_names_and_the_preprocessing_of_keras(name, data_format):
    ours, theirs = (importlib.import_module(f"{each}.applications.{name}") for each in ("layerkit", "keras"))
    assert public(theirs) <= set(ours.__all__)
    pixels = np.random.default_rng(0).integers(0, 256, (2, 3, 4, 3), "uint8")
    for x in pixels, pixels[..., :3, :][0]:
        expected = theirs.preprocess_input(x, data_format)
        for given in x, x.astype("float32"), layerkit.ops.convert_to_tensor(x):
            np.testing.assert_allclose(ours.preprocess_input(given, data_format), expected, atol=1e-5)


@contextlib.contextmanager
def data_format_of_both(data_format):
    try:
        for library in keras, layerkit:
            library.config.set_image_data_format(data_format)
        yield
    finally:
        for library in keras, layerkit:
            library.config.set_image_data_format("channels_last")


@pytest.fixture(autouse=True)
def no_first_values(monkeypatch):
    """JAX would compile a program for each shape."""
    for cls in (keras.initializers.VarianceScaling, keras.initializers.Zeros, keras.initializers.Ones):
        monkeypatch.setattr(cls, "__call__", lambda self, shape, dtype=None: np.zeros(shape, dtype))


def built_by(library, network, /, **arguments):
    library.backend.clear_session()
    return getattr(library.applications, network)(**arguments)


def outline(model):
    settings = ("epsilon", "momentum", "rate")
    return [
        (layer.name, type(layer).__name__, [tuple(weight.shape) for weight in layer.weights],
         [round(getattr(layer, name, 0), 9) for name in settings])
        for layer in model.layers
    ]  # fmt: skip


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


BARE = {"include_top": False}
CASES = [
    ("MobileNet", {"alpha": 0.25}),
    slow("MobileNet", {"alpha": 0.3, "depth_multiplier": 2, "pooling": "max", **BARE}),
    slow("MobileNetV2", {"alpha": 0.35}),
    slow("MobileNetV2", {"alpha": 1.3, "pooling": "avg", **BARE}),
    slow("MobileNetV3Small", {}),
    slow("MobileNetV3Small", {"minimalistic": True, "alpha": 1.2, "include_preprocessing": False}),
    slow("MobileNetV3Large", {"alpha": 0.75, "pooling": "max", **BARE}),
    slow("VGG16", {}),
    slow("VGG19", {"pooling": "avg", **BARE}),
    slow("ResNet50", {}),
    slow("ResNet50V2", {"pooling": "max", **BARE}),
    slow("DenseNet121", {}),
    slow("EfficientNetB0", {}),
    slow("EfficientNetB2", BARE),
    slow("EfficientNetV2B3", {}),
    slow("EfficientNetV2S", BARE),
    slow("ConvNeXtTiny", {}),
    slow("ConvNeXtTiny", {"pooling": "avg", "name": "mine", **BARE}),
    slow("InceptionV3", {}),
    slow("InceptionResNetV2", BARE),
    slow("Xception", {}),
    *(slow(name, {"first": True}) for name in ("MobileNetV3Small", "EfficientNetV2B0", "VGG16", "InceptionV3")),
]


@pytest.mark.parametrize(("name", "arguments"), CASES, ids=str)
def test_weights_that_keras_saved_give_its_outputs(name, arguments, tmp_path):
    arguments = {"classifier_activation": None, "classes": 7} | arguments
    is_first = arguments.pop("first", False)
    shape = (3, 75, 86) if is_first else (75, 86, 3)
    x = np.random.default_rng(0).uniform(0, 255, (4, *shape)).astype("float32")
    x = getattr(keras.applications, name).__globals__["preprocess_input"](x, "channels_first" if is_first else None)
    with data_format_of_both("channels_first" if is_first else "channels_last"):
        ours, theirs = (
            built_by(each, name, weights=None, input_shape=shape, **arguments) for each in (layerkit, keras)
        )
        assert (ours.name, outline(ours)) == (theirs.name, outline(theirs))
        theirs.set_weights(lively_weights(ours, x))
        for layer in theirs.layers:
            if isinstance(layer, keras.layers.Normalization):
                layer.finalize_state()  # or Keras would go on with the statistics that it was built with
        expected = theirs.predict_on_batch(x)
        size = abs(expected).max()
        assert abs(expected[0] - expected[1]).max() > 1e-3 * size, "the input must matter"
        theirs.save_weights(tmp_path / "model.weights.h5")
        theirs.save(tmp_path / "model.keras")
        loaded = getattr(applications, name)(weights=tmp_path / "model.weights.h5", input_shape=shape, **arguments)
        for model in loaded, ours, layerkit.models.load_model(tmp_path / "model.keras"):
            np.testing.assert_allclose(model.predict_on_batch(x), expected, atol=1e-4 * size)
        check_onnx(loaded, x, expected, tmp_path, 1e-4 * size)


@pytest.fixture
def without_values(monkeypatch):
    """Both libraries build the largest networks in no memory, and record the downloads that they would make."""
    asked = []

    def get_file(name, origin, file_hash=None, cache_subdir=None):
        asked.append((name, origin, file_hash, cache_subdir))

    def make_weight(layer, initializer, shape, *args, **kwargs):
        variable = layerkit.Variable(0.0, (), *args, **kwargs)
        variable.storage = np.broadcast_to(variable.data, shape)
        return variable

    monkeypatch.setattr(layerkit.utils, "get_file", get_file)
    monkeypatch.setattr(keras.src.utils.file_utils, "get_file", get_file)
    for library in keras, layerkit:
        monkeypatch.setattr(library.Model, "load_weights", lambda *_, **__: None)
    with keras.StatelessScope(initialize_variables=False), Allocator(make_weight).active():
        yield asked


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:`input_shape` is undefined")
@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        *((name, {"include_top": top}) for name in NETWORKS for top in (True, False)),
        ("MobileNet", {"alpha": 0.75, "input_shape": (128, 128, 3)}),
        ("MobileNetV2", {"alpha": 1, "input_shape": (96, 96, 3), **BARE}),
        ("MobileNetV2", {"alpha": 0.5, "input_shape": (96, 128, 3), **BARE}),
        ("MobileNetV3Large", {"minimalistic": True}),
        ("MobileNetV3Small", {"alpha": 0.75, **BARE}),
    ],
    ids=str,
)
def test_imagenet_means_the_file_and_the_layers_of_keras(name, arguments, without_values):
    found = []
    for library in layerkit, keras:
        model = built_by(library, name, **arguments)
        found.append((without_values.pop(), model.name, model.input_shape, model.output_shape, outline(model)))
    assert found[0] == found[1]
