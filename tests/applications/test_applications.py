"""Keras's applications, as far as they can be checked without Keras."""

import pickle

import numpy as np
import pytest

import layerkit as keras
from layerkit import applications, layers
from layerkit.applications import assembly, imagenet_utils
from tests.applications.helpers import lively_weights
from tests.support import require

SMALL = {"alpha": 0.25, "weights": None}


@pytest.mark.parametrize(
    ("name", "arguments", "message"),
    [
        ("ResNet50", {"weights": "imagenet.h5"}, "file that exists, got 'imagenet.h5'"),
        ("ResNet50", {"classes": 10}, "1000 classes.*include_top=False"),
        ("ResNet50", {"classifier_activation": "sigmoid"}, "'softmax' or None"),
        ("ResNet50", {"include_top": False, "pooling": "average"}, "pooling 'average'"),
        ("ResNet50", {"input_shape": (224, 224, 1)}, r"\(height, width, 3\)"),
        ("ResNet50", {"input_tensor": np.zeros((1, 32, 32, 3))}, "symbolic"),
        ("Xception", {"input_shape": (64, 64, 3)}, "at least 71"),
        ("VGG16", {"input_shape": (128, 128, 3)}, "224 by 224"),
        ("VGG16", {"input_shape": (None, None, 3), "weights": None}, "is known"),
        ("MobileNet", {"alpha": 0.3}, "alpha to be one of"),
        ("MobileNet", {"depth_multiplier": 2}, "depth_multiplier of 1"),
        ("MobileNetV3Small", {"alpha": 0.75, "minimalistic": True}, "alpha to be one of"),
    ],
)
def test_a_bad_argument_is_refused_before_any_download(name, arguments, message, monkeypatch):
    monkeypatch.delattr(assembly, "_download")
    with pytest.raises(ValueError, match=message):
        getattr(applications, name)(**arguments)


def test_a_model_on_a_tensor_begins_at_its_input():
    images = keras.Input((32, 40, 1))
    model = applications.MobileNet(input_tensor=layers.Concatenate()([images] * 3), **SMALL)
    assert model.input is images
    with pytest.raises(ValueError, match="differs from input_tensor's"):
        applications.MobileNet((40, 32, 1), input_tensor=images, **SMALL)


def test_imagenet_weights_come_from_the_cache_of_keras(tmp_path, monkeypatch):
    monkeypatch.setenv("KERAS_HOME", str(tmp_path))
    monkeypatch.setattr(assembly, "SERVER", f"{tmp_path.as_uri()}/")
    with pytest.raises(OSError, match=r"mobilenet_2_5_224_tf_no_top\.h5"):
        applications.MobileNet(alpha=0.25, include_top=False)
    saved = applications.MobileNet(include_top=False, **SMALL)
    saved.save(tmp_path / "models/mobilenet_2_5_224_tf_no_top.h5")
    for found, expected in zip(
        applications.MobileNet(alpha=0.25, include_top=False).weights, saved.weights, strict=True
    ):
        np.testing.assert_array_equal(found, expected)


@pytest.mark.slow
def test_an_efficientnet_that_began_from_imagenet_reloads_from_its_weights(tmp_path, monkeypatch):
    plain = applications.EfficientNetB0(False, None)
    plain.layers[2].set_weights([np.array(imagenet_utils.MEAN), np.array(imagenet_utils.STD), np.array(0)])
    plain.save(tmp_path / "published.h5")
    monkeypatch.setattr(assembly, "_download", lambda _: tmp_path / "published.h5")
    applications.EfficientNetB0(False).save_weights(tmp_path / "mine.weights.h5")
    pixels = np.random.default_rng(0).uniform(0, 255, (1, 32, 32, 3))
    for weights in "imagenet", tmp_path / "published.h5", tmp_path / "mine.weights.h5":
        model = applications.EfficientNetB0(False, weights)
        scaled = keras.Model(model.input, model.get_layer("stem_conv_pad").input)(pixels)
        np.testing.assert_allclose(scaled, (pixels / 255 - imagenet_utils.MEAN) / imagenet_utils.STD, atol=1e-5)


@pytest.mark.parametrize("mode", ["caffe", "tf", "torch"])
def test_preprocessing_is_the_same_in_a_model_and_on_any_array(mode):
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), "uint8")
    expected = {
        "caffe": pixels[..., [2, 1, 0]] - [103.939, 116.779, 123.68],
        "tf": pixels / 127.5 - 1,
        "torch": (pixels / 255 - [0.485, 0.456, 0.406]) / [0.229, 0.224, 0.225],
    }[mode]
    frozen = np.broadcast_to(pixels.astype("float32"), pixels.shape)
    for given in pixels, pixels.tolist(), frozen:
        np.testing.assert_allclose(imagenet_utils.preprocess_input(given, mode=mode), expected, atol=1e-5)
    images = keras.Input((4, 5, 3), dtype="uint8")
    model = keras.Model(images, imagenet_utils.preprocess_input(images, mode=mode))
    np.testing.assert_allclose(keras.Model.from_config(model.get_config())(pixels), expected, atol=1e-5)


@pytest.mark.slow
def test_preprocessing_works_in_a_tf_data_pipeline():
    tf = require("tensorflow")
    pixels = np.random.default_rng(0).integers(0, 256, (2, 4, 5, 3), "uint8")
    for module in applications.vgg16, applications.xception, applications.densenet:
        for given in pixels, pixels.astype("float32"):
            (found,) = tf.data.Dataset.from_tensors(given).map(module.preprocess_input)
            np.testing.assert_allclose(found, module.preprocess_input(pixels), atol=1e-5)


def test_decoding_names_the_best_classes_first():
    scores = np.zeros((2, 1000), "float32")
    scores[0, [0, 999]], scores[1, [207, 285]] = (0.25, 0.5), (-1, 1)
    first, second = applications.decode_predictions(keras.ops.convert_to_tensor(scores), top=2)
    assert first == [("n15075141", "toilet_tissue", 0.5), ("n01440764", "tench", 0.25)]
    assert second[0] == ("n02124075", "Egyptian_cat", 1.0)
    for bad in scores[0], scores[:, :10]:
        with pytest.raises(ValueError, match=r"shape \(pictures, 1000\).*class_names"):
            applications.decode_predictions(bad)


def test_the_functions_can_be_sent_to_worker_processes():
    for function in applications.ResNet50, applications.vgg16.preprocess_input, applications.xception.preprocess_input:
        assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.slow
@pytest.mark.parametrize("name", ["ResNet50", "MobileNetV3Small", "EfficientNetB0", "EfficientNetV2B0", "ConvNeXtTiny"])
def test_files_in_the_format_of_the_published_ones(name, tmp_path, monkeypatch):
    """They are tf.keras 2's, which pair weights by position."""
    arguments = {"include_top": False, "input_shape": (40, 48, 3)}  # the padding depends on the size that is given
    theirs = getattr(require("tf_keras").applications, name)(weights=None, **arguments)
    ours = getattr(applications, name)(weights=None, **arguments)
    x = np.random.default_rng(0).uniform(0, 255, (4, 40, 48, 3)).astype("float32")
    theirs.set_weights(lively_weights(ours, x))
    theirs.save_weights(tmp_path / "published.h5")
    monkeypatch.setattr(assembly, "_download", lambda _: tmp_path / "published.h5")
    weights = tmp_path / "published.h5" if name == "EfficientNetB0" else "imagenet"  # which would add a layer
    expected, found = theirs(x).numpy(), getattr(applications, name)(weights=weights, **arguments)(x)
    np.testing.assert_allclose(found, expected, atol=1e-4 * abs(expected).max())
