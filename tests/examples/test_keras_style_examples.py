"""A few steps of each example of the wider Keras API, and the parts of them that have a known answer."""

import math

import numpy as np
import pytest

import layerkit as keras
from examples import deep_q_learning, grad_cam, japanese_vowels, residual_network, sentence_cnn, variational_autoencoder
from tests.support import require, require_fashion_mnist, shared


def test_sentence_cnn():
    losses = sentence_cnn.main(shared("data/trec"), epochs=3, samples=200)["loss"]
    assert losses[-1] < losses[0]


def test_residual_network():
    require_fashion_mnist()
    losses = residual_network.main(epochs=4, samples=128)["loss"]
    assert losses[-1] < losses[0]


def test_japanese_vowels():
    assert japanese_vowels.main(shared("data/ucr"), epochs=8) > 0.9


def test_variational_autoencoder():
    require_fashion_mnist()
    results = variational_autoencoder.main(epochs=4, samples=512)
    assert results["loss"] == pytest.approx(results["reconstruction"] + results["divergence"])
    assert results["loss"] < 0.9 * 28 * 28 * math.log(2)  # what guessing 0.5 for every pixel costs


def test_grad_cam_saves_a_picture(tmp_path):
    require("PIL")
    require_fashion_mnist()
    assert grad_cam.main(tmp_path / "maps.png", epochs=4, samples=512) > 0.6
    assert keras.utils.load_img(tmp_path / "maps.png").size == (3 * 2 * 58, 3 * 4 * 28)


def test_grad_cam_before_global_pooling_weights_the_channels_by_the_dense_kernel():
    keras.utils.set_random_seed(0)
    model, classes = grad_cam.build_model(), np.array([3, 0, 7])
    images = np.random.default_rng(0).normal(size=(3, 12, 16, 1)).astype("float32")
    features = keras.Model(model.input, model.get_layer("features_64").output).predict_on_batch(images)
    heat = np.einsum("nhwc,cn->nhw", features, model.layers[-1].kernel.numpy()[:, classes]).clip(0)
    heat = keras.ops.image.resize(heat[..., None], (12, 16)).numpy()
    assert heat.any()
    expected = heat / heat.max((1, 2), keepdims=True).clip(1e-30)
    np.testing.assert_allclose(grad_cam.grad_cam(model, "features_64", images, classes), expected, atol=1e-4)


def test_deep_q_learning():
    assert deep_q_learning.main(rounds=80) > 0.4  # random moves catch a fifth


@pytest.mark.parametrize(("paddle", "action", "reward"), [(6, 1, 1), (7, 1, 1), (5, 1, -1), (8, 1, -1), (6, 0, -1)])
def test_the_ball_bounces_and_lands_in_column_7(paddle, action, reward):
    game = deep_q_learning.Game(ball=2, drift=-1, paddle=paddle)
    assert [game.step(action) for _ in range(9)] == [0] * 8 + [reward]
