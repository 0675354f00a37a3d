import numpy as np
import pytest

import layerkit
from tests.losses.table import LOSSES, sample
from tests.support import require

keras, jax = require("keras"), require("jax")


@pytest.mark.parametrize(("name", "options", "kind"), LOSSES, ids=str)
def test_values_and_gradients(name, options, kind):
    ours, theirs = (getattr(each.losses, name)(**options) for each in (layerkit, keras))
    y_true, y_pred = sample(kind)
    shape = ours.call(y_true, y_pred).shape
    weights = np.random.default_rng(1).random(shape, "float32")

    def results(outputs):
        weighted, pull_back = jax.vjp(lambda y: theirs(y_true, y, weights), outputs)
        return theirs(y_true, outputs), weighted, *pull_back(jax.numpy.ones_like(weighted))

    with layerkit.GradientTape() as tape:
        outputs = layerkit.Variable(y_pred)
        weighted = ours(y_true, outputs, weights)
    found = ours(y_true, y_pred), weighted, tape.gradient(weighted, outputs)
    for value, expected in zip(found, jax.jit(results)(y_pred), strict=True):
        assert value.shape == expected.shape
        np.testing.assert_allclose(value, expected, rtol=1e-4, atol=1e-6)
    assert ours.name == theirs.name
    assert layerkit.losses.deserialize(keras.losses.serialize(theirs)).name == ours.name
    assert keras.losses.deserialize(layerkit.losses.serialize(ours)).get_config() == theirs.get_config()


def test_masks():
    (y_true, y_pred), mask = sample("real"), np.arange(3) < np.arange(7)[:, None] % 4
    masked = keras.ops.convert_to_tensor(y_pred)
    require("keras.src.backend.common.masking").set_keras_mask(masked, mask)
    ours = layerkit.ops.convert_to_tensor(y_pred).with_mask(layerkit.ops.convert_to_tensor(mask))
    np.testing.assert_allclose(layerkit.losses.Huber()(y_true, ours), keras.losses.Huber()(y_true, masked), 1e-6)


def test_every_string_that_keras_knows_means_the_same():
    for name, theirs in keras.src.losses.ALL_OBJECTS_DICT.items():
        if theirs.__name__ in layerkit.losses.__all__:
            ours = layerkit.losses.get(name)
            assert getattr(ours, "__name__", type(ours).__name__) == theirs.__name__
