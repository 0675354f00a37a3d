"""An argument that is changed on a layer takes effect, and is saved, or else is refused at once."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, regularizers
from layerkit._common import nest
from tests.layers.cases import Inner, flatten, randomize
from tests.layers.table import CASES

CHANGES = [
    (layers.Conv1D, {"filters": 2, "kernel_size": 3, "padding": "same"}, "padding", "causal"),
    (layers.Conv1D, {"filters": 2, "kernel_size": 3, "padding": "same"}, "dilation_rate", 2),
    (layers.Conv1D, {"filters": 2, "kernel_size": 3}, "flip_kernel", True),
    (layers.DepthwiseConv1D, {"kernel_size": 3}, "activation", "tanh"),
    (layers.Dense, {"units": 2, "activation": "softmax"}, "activation", None),
    (layers.Dense, {"units": 2}, "kernel_regularizer", "l2"),
    (layers.Dense, {"units": 2, "kernel_regularizer": "l1"}, "kernel_regularizer", None),
    (layers.LSTM, {"units": 2}, "activation", "relu"),
    (layers.LSTM, {"units": 2}, "recurrent_regularizer", regularizers.L1(0.5)),
    (layers.GRU, {"units": 2}, "go_backwards", True),
    (layers.BatchNormalization, {}, "epsilon", 0.5),
    (layers.LayerNormalization, {}, "epsilon", 0.5),
    (layers.MaxPooling1D, {"pool_size": 2, "strides": 1, "padding": "same"}, "pool_size", 3),
    (layers.ZeroPadding1D, {"padding": 1}, "padding", (2, 0)),
    (layers.Rescaling, {"scale": 2}, "scale", 3),
    (layers.LeakyReLU, {}, "negative_slope", 0.9),
    (layers.Softmax, {}, "axis", 1),
]
REFUSED = [
    (layers.Conv1D, {"filters": 2, "kernel_size": 3}, "strides", 2, "shape"),
    (layers.Conv1D, {"filters": 2, "kernel_size": 3}, "padding", "same", "shape"),
    (layers.Conv1D, {"filters": 2, "kernel_size": 3}, "padding", "sane", "padding"),
    (layers.Conv1D, {"filters": 2, "kernel_size": 3}, "use_bias", False, "weights"),
    (layers.Dense, {"units": 2}, "units", 3, "weights"),
    (layers.Dense, {"units": 2}, "dtype", "float64", "weights"),
    (layers.LSTM, {"units": 2}, "return_sequences", True, "shape"),
    (layers.Dropout, {"rate": 0.5}, "rate", 1.5, "rate"),
    (layers.TimeDistributed, {"layer": layers.Dense(2)}, "layer", layers.Dense(2), "around"),
]
X = np.random.default_rng(0).normal(size=(2, 6, 3)).astype("float32")


def around(layer):
    model = keras.Sequential([keras.Input((6, 3)), layer])
    for _ in range(3):  # so that it has a plan
        model.predict_on_batch(X)
    return model


def behaviour(model):
    return model.predict_on_batch(X).tolist(), [float(loss) for loss in model.losses]


@pytest.mark.parametrize(("cls", "arguments", "name", "value"), CHANGES)
def test_a_change_gives_the_layer_that_the_argument_makes(cls, arguments, name, value, tmp_path):
    model, expected = around(layer := cls(**arguments)), around(cls(**arguments | {name: value}))
    expected.set_weights(model.get_weights())
    before = behaviour(model)
    setattr(layer, name, value)
    model.save(tmp_path / "m.keras")
    assert before != behaviour(model) == behaviour(expected)
    np.testing.assert_allclose(keras.models.load_model(tmp_path / "m.keras")(X), expected(X), atol=1e-6)


@pytest.mark.parametrize(("cls", "arguments", "name", "value", "cause"), REFUSED)
def test_a_change_that_cannot_hold_is_refused(cls, arguments, name, value, cause):
    model = around(layer := cls(**arguments))
    before = behaviour(model), layer.get_config()
    with pytest.raises(ValueError, match=f"{cls.__name__}.*{cause}"):
        setattr(layer, name, value)
    assert (behaviour(model), layer.get_config()) == before


def test_a_layer_in_no_model_may_change_its_shape():
    layer = layers.Conv1D(1, 2, kernel_initializer="ones")
    layer(x := np.arange(6.0).reshape(1, 6, 1))
    layer.strides = 2
    assert layer(x)[0, :, 0].tolist() == [1, 5, 9]


def test_a_change_draws_no_seed():
    def weights(is_changed):
        keras.utils.set_random_seed(0)
        dropout = layers.Dropout(0.5)
        if is_changed:
            dropout.rate = 0.1
        return around(layers.Dense(1)).get_weights()[0].tolist()

    assert weights(True) == weights(False)


class Scaled(layers.Layer):
    def __init__(self, scale, offset=0):
        super().__init__()
        self.scale, self.offset = scale, offset
        self.scale *= 1

    def call(self, x):
        return x * self.scale + self.offset


def test_a_users_layer_saves_what_was_changed():
    layer = Scaled(2)
    layer.scale, layer.offset = 3, 1
    assert Scaled.from_config(layer.get_config())(np.ones((1, 1))).tolist() == [[4]]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_each_argument_of_each_layer_changes_rightly_or_not_at_all(case):
    for name in case.arguments:
        if isinstance(case.arguments[name], (Inner, list)) or name.endswith(
            ("initializer", "pool_size")
        ):  # strides follow it
            continue
        try:
            start = case._replace(arguments={key: value for key, value in case.arguments.items() if key != name})
            layer, expected = start.layer(), case.layer()
            start.apply(layer, case.arrays())
            setattr(layer, name, case.arguments[name])
        except (TypeError, ValueError):  # the argument is needed, or the change is refused
            continue
        case.apply(expected, case.arrays())
        expected.set_weights(randomize(layer))
        found, wanted = ([*flatten(case.apply(each, case.arrays())), *each.losses] for each in (layer, expected))
        for one, other in zip(nest.flatten(found), nest.flatten(wanted), strict=True) if not case.is_random else ():
            np.testing.assert_array_equal(one, other, name)
        assert layer.get_config().get(name) == expected.get_config().get(name)
