"""`from_pretrained` gives timm's numbers, from real checkpoints and from random ones."""

import contextlib
import re
import subprocess
import sys

import numpy as np
import pytest

import layerkit as keras
from layerkit.applications import decode_predictions, from_pretrained
from layerkit.applications.checkpoints import loading, tensors
from tests.applications.helpers import (
    as_timm_input,
    check_onnx,
    photographs,
    random_checkpoint,
    require_timm,
    timm_output,
)
from tests.support import ROOT, require

timm, torch = require_timm(), require("torch")


def slow(*case):
    return pytest.param(*case, marks=pytest.mark.slow)


REAL = [
    "resnet18.a1_in1k", "resnet50.a1_in1k", "mobilenetv2_100.ra_in1k", "mobilenetv3_large_100.ra_in1k",
    "efficientnet_b0.ra_in1k", "tf_efficientnet_b0.ns_jft_in1k", "convnext_atto.d2_in1k", "convnext_tiny.fb_in1k",
    "densenet121.ra_in1k", "vit_tiny_patch16_224.augreg_in21k_ft_in1k",
]  # fmt: skip


@pytest.mark.parametrize("name", ["mobilenetv3_small_100.lamb_in1k", *map(slow, REAL)])
def test_a_real_checkpoint(name, tmp_path):
    require("huggingface_hub")
    for size in (224, 224), (160, 272):
        model = from_pretrained(f"timm/{name}", input_shape=(*size, 3), classifier_activation=None)
        theirs = timm.create_model(name, pretrained=True, **{"img_size": size} if name.startswith("vit") else {})
        pixels = photographs(*size)
        logits = model.predict_on_batch(pixels)
        np.testing.assert_allclose(logits, timm_output(theirs, pixels), atol=2e-3)
    names = timm.data.ImageNetInfo()
    for row, ((identifier, name, _),) in zip(logits, decode_predictions(logits, top=1), strict=True):
        assert identifier == names.index_to_label_name(row.argmax())
        assert names.index_to_description(row.argmax()).startswith(name.replace("_", " "))
    assert model.license == "apache-2.0"
    check_onnx(model, pixels, logits, tmp_path, 2e-3)


SHALLOW = {"layers": (1, 2, 1, 1), "channels": (16, 32, 48, 64)}
NARROW = {"depths": (1, 1, 2, 1), "dims": (16, 24, 32, 48)}
SMALL_VIT = {"depth": 2, "embed_dim": 48, "img_size": (75, 106)}
RANDOM = [
    ("resnet18", SHALLOW),
    slow("resnext50d_32x4d", SHALLOW),
    slow("ecaresnet26t", SHALLOW | {"global_pool": "catavgmax"}),
    ("test_efficientnet", {"pad_type": "same"}),
    ("densenet121", {"block_config": (1, 2, 1, 1), "growth_rate": 8}),
    ("convnext_atto_ols", NARROW),
    ("convnextv2_tiny", NARROW),
    ("vit_tiny_patch16_224", SMALL_VIT),
    ("vit_small_patch14_reg4_dinov2", SMALL_VIT | {"num_classes": 5}),
    *(slow(name, SHALLOW) for name in ("wide_resnet50_2", "resnet50c", "resnetblur50d", "resnetrs50")),
    slow("senet154", {"layers": (1, 1, 1, 1)}),
    slow("vit_tiny_patch16_224", SMALL_VIT | {"global_pool": "avg"}),
    slow("resnet50_gn", {"layers": (1, 1, 1, 1)}),
    slow("resnet18", SHALLOW | {"act_layer": "silu", "global_pool": "max"}),
    slow("seresnextaa101d_32x8d", SHALLOW),
    *(slow(name, {}) for name in (
        "mobilenetv1_100h", "mobilenetv2_110d", "mobilenetv3_rw", "tf_mobilenetv3_small_minimal_100",
        "tf_mobilenetv3_large_075", "tf_efficientnet_b1", "efficientnet_b1_pruned", "tf_efficientnet_lite1",
        "efficientnet_es", "tf_efficientnetv2_b1", "efficientnetv2_rw_s", "tinynet_e", "densenetblur121d", "vgg11",
        "vgg13_bn", "test_convnext",
    )),
    *(slow(name, NARROW) for name in ("convnext_tiny_hnf", "convnext_large_mlp", "convnext_xxlarge")),
    *(slow(name, SMALL_VIT) for name in (
        "vit_base_patch32_clip_quickgelu_224", "vit_base_patch16_224_miil", "vit_wee_patch16_reg1_gap_256",
        "vit_medium_patch16_gap_256", "deit3_small_patch16_224",
    )),
]  # fmt: skip


@pytest.mark.parametrize(("name", "arguments"), RANDOM, ids=lambda value: value if isinstance(value, str) else "")
def test_a_random_checkpoint(name, arguments, tmp_path):
    pixels = photographs(64, 96) if "aa" in name else photographs(75, 106)
    theirs = random_checkpoint(tmp_path, name, pixels, **arguments)
    expected, shape = timm_output(theirs, pixels), pixels.shape[1:]
    assert abs(expected[0] - expected[1]).max() > 2e-3, "the input must matter"
    model = from_pretrained(tmp_path, input_shape=shape, classifier_activation=None)
    np.testing.assert_allclose(model.predict_on_batch(pixels), expected, atol=5e-5)

    features = timm_output(theirs, pixels, "forward_features")
    features = features.transpose(0, 2, 3, 1) if features.ndim == 4 else features
    np.testing.assert_allclose(from_pretrained(tmp_path, include_top=False)(pixels), features, atol=3e-4)
    pooled = from_pretrained(tmp_path, include_top=False, pooling="max")(pixels)
    np.testing.assert_allclose(pooled, features.max(tuple(range(1, features.ndim - 1))), atol=3e-4)

    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "model.keras")(pixels), model(pixels))
    check_onnx(model, pixels, expected, tmp_path, 5e-5)


@pytest.mark.parametrize(
    ("name", "arguments", "first"),
    [
        ("resnet18", SHALLOW, "conv1"),
        ("convnextv2_atto", NARROW, "stem.0"),
        ("deit3_small_patch16_224", SMALL_VIT, "patch_embed.proj"),
    ],
)
def test_training_has_the_gradients_and_statistics_of_timm(name, arguments, first, tmp_path):
    pixels = photographs(75, 106)
    theirs = random_checkpoint(tmp_path, name, pixels[::-1] * 0.5, **arguments)
    model = from_pretrained(tmp_path, input_shape=pixels.shape[1:])
    norms = {name: layer for name, layer in theirs.named_modules() if isinstance(layer, torch.nn.BatchNorm2d)}
    for layer in norms.values():
        layer.momentum = 0.1
    torch.nn.functional.cross_entropy(theirs.train()(as_timm_input(theirs, pixels)), torch.tensor([3, 4])).backward()
    before = model.get_layer(first).kernel.numpy().copy()
    model.compile(keras.optimizers.SGD(1.0), "sparse_categorical_crossentropy")
    model.train_on_batch(pixels, np.array([3, 4]))
    expected = theirs.get_submodule(first).weight.grad.numpy().transpose(2, 3, 1, 0)
    np.testing.assert_allclose(
        before - model.get_layer(first).kernel.numpy(), expected, atol=1e-3 * abs(expected).max()
    )
    for name, layer in norms.items():
        np.testing.assert_allclose(model.get_layer(name).moving_mean, layer.running_mean, atol=1e-4)


def test_a_transformer_at_another_size_resamples_its_positions(tmp_path):
    theirs = random_checkpoint(tmp_path, "test_vit", photographs(160, 160), depth=1)
    for size in (48, 96), (240, 176):
        model, pixels = (
            from_pretrained(tmp_path, input_shape=(*size, 3), classifier_activation=None),
            photographs(*size),
        )
        np.testing.assert_allclose(model(pixels), timm_output(theirs, pixels), atol=5e-5)
    first = from_pretrained(tmp_path, False, "token", (*size, 3))(pixels)
    np.testing.assert_allclose(first, timm_output(theirs, pixels, "forward_features")[:, 0], atol=5e-5)
    with pytest.raises(ValueError, match="height and width are known"):
        from_pretrained(tmp_path, input_shape=(None, None, 3))


def test_a_saved_model_loads_without_the_extra_or_the_package(tmp_path):
    random_checkpoint(tmp_path, "deit3_small_patch16_224", photographs(75, 106), **SMALL_VIT)
    from_pretrained(tmp_path).save(tmp_path / "model.keras")
    script = "import sys, layerkit; layerkit.models.load_model(sys.argv[1]); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, tmp_path / "model.keras"], cwd=ROOT, text=True)
    assert not {"layerkit.applications", "safetensors", "huggingface_hub"} & set(loaded.split())


class ShapesAlone(tensors.Tensors):
    """Serves zeros that take no memory."""

    def __init__(self, state):
        self._path, self._architecture, self.prepared, self._names = "timm", "", {}, set(state)
        self._state, self._unused = state, {name for name in state if "num_batches" not in name}

    def shape(self, name):
        return tuple(self._state[name].shape)

    def take(self, name, *shapes):
        assert self.shape(name) in map(tuple, shapes), name
        self._unused.discard(name)
        return np.broadcast_to(np.float32(0), shapes[0])


def is_known(name):
    with contextlib.suppress(ValueError):
        return loading.network_named(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in timm.list_models() if is_known(name)])
def test_each_name_that_is_accepted_means_what_it_does_in_timm(name, monkeypatch):
    def variable(value, shape, *args, name):
        made = keras.Variable(0.0, (), *args, name=name)
        made.storage = value
        return made

    monkeypatch.setattr(tensors, "Variable", variable)
    with contextlib.nullcontext() if "pruned" in name else torch.device("meta"):
        theirs = timm.create_model(name, num_classes=3)
    size = theirs.pretrained_cfg["input_size"][1:]
    network, given = loading.network_named(name).overridden({"trained_size": size}), ShapesAlone(theirs.state_dict())
    net, images = network.builder(given), keras.Input((*size, 3))
    with given.supplied():
        x = network.embed(net, network.features(net, images, given), given)
        model = keras.Model(images, net.dense(x, network.classifier, 3))
    given.check_all_used([])
    for layer in model.layers:
        if isinstance(layer, keras.layers.MultiHeadAttention):
            assert layer.num_heads == theirs.get_submodule(layer.name).num_heads
        elif hasattr(layer, "epsilon"):
            assert layer.epsilon == theirs.get_submodule(layer.name).eps
        elif hasattr(layer, "kernel_size") and not re.search("conv_head|pre_logits", layer.name):
            assert layer.strides == theirs.get_submodule(layer.name).stride
    if hasattr(theirs, "pos_embed"):
        assert (network.global_pool, network.no_embed_class) == (theirs.global_pool, theirs.no_embed_class)
        assert type(theirs.blocks[0].mlp.act).__name__.lower() == network.act_layer.replace("_", "")
