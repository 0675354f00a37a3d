"""Quantized layers: near their float selves, small, and stored as Keras stores them."""

import numpy as np
import pytest

import layerkit
from layerkit import layers, ops, quantizers
from tests.layers.cases import assert_close, drawn, randomize, row
from tests.layers.table import attend, there_and_back
from tests.support import require

IDS = drawn(range(7), 4)
ROWS = {
    "Dense": row("Dense", (3, 21), units=7, activation="tanh"),
    "EinsumDense": row("EinsumDense", (3, 21), equation="abc,cde->abde", output_shape=(3, 2, 5), bias_axes="e"),
    "EinsumDense turned": row("EinsumDense", (4, 3), equation="abc,edcb->ade", output_shape=(2, 5)),
    "EinsumDense with dots": row("EinsumDense", (2, 3, 21), equation="...c,cd->...d", output_shape=5),
    "Embedding": row("Embedding", IDS, input_dim=7, output_dim=21),
    "tied": row("ReversibleEmbedding", IDS, input_dim=7, output_dim=21, call=there_and_back),
    "untied": row("ReversibleEmbedding", IDS, input_dim=7, output_dim=21, tie_weights=False, call=there_and_back),
}
ATTENTION = row("MultiHeadAttention", (3, 8), (4, 8), num_heads=2, key_dim=3, call=attend())
# The config's class and arguments, and the most that it may change a result, as a share of the largest.
MODES = {
    "int8": ("Int8QuantizationConfig", {}, 0.03),
    "int8 weights": ("Int8QuantizationConfig", {"activation_quantizer": None}, 0.03),
    "int4": ("Int4QuantizationConfig", {"block_size": None}, 0.4),
    "int4 blocks": ("Int4QuantizationConfig", {"block_size": 8}, 0.4),
}


def config_of(mode, framework=layerkit):
    return getattr(framework.quantizers, MODES[mode][0])(**MODES[mode][1])


def reloaded(model, path):
    model.save(path)
    return layerkit.models.load_model(path)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("case", [*ROWS.values(), ATTENTION], ids=[*ROWS, "attention"])
def test_a_quantized_layer_stays_near_and_its_file_is_exact(case, mode, tmp_path):
    randomize(model := case.model())
    x = case.arrays()
    before = [model.predict_on_batch(x) for _ in range(3)][-1]  # by now by a plan, if there can be one
    model.quantize(config=config_of(mode))
    after = [model.predict_on_batch(x) for _ in range(3)][-1]
    assert (after != before).any()
    assert_close(after, before, MODES[mode][2])
    assert all(weight.name == "bias" for weight in model.trainable_weights)
    np.testing.assert_array_equal(reloaded(model, tmp_path / "m.keras").predict_on_batch(x), after)


@pytest.mark.parametrize("threshold", [None, 0.3])
def test_a_ternary_layer_loses_nothing(threshold, tmp_path):
    case = row("TernaryDense", (7,), units=11, threshold=threshold)
    randomize(model := case.model())
    before = model.predict_on_batch(case.arrays())
    model.quantize("ternary")
    assert model.non_trainable_weights[0].shape == (7, 3)
    assert_close(reloaded(model, tmp_path / "m.keras").predict_on_batch(case.arrays()), before, 1e-6)


def test_the_gradient_passes_the_rounding_of_the_input():
    layer, x = layers.Dense(3, dtype="int8_from_float32"), ops.convert_to_tensor(np.float32([[0.3, -1, 2]]))
    with layerkit.GradientTape() as tape:
        tape.watch(x)
        total = ops.sum(layer(x))
    assert_close(tape.gradient(total, x)[0], layer.kernel.numpy().sum(1), 1e-6)


@pytest.mark.parametrize("mode", ["int8", "int4"])
@pytest.mark.parametrize("name", ["Dense", "EinsumDense", "Embedding"])
def test_lora_on_quantized_weights_learns_and_is_saved_exactly(name, mode, tmp_path):
    model, x = ROWS[name].model(), ROWS[name].arrays(8)
    model.compile("adam", "mse")
    y = model.predict_on_batch(x) + 0.1
    model.train_on_batch(x, y)
    model.quantize(mode)
    model.layers[-1].enable_lora(2)
    losses = model.fit(x, y, epochs=5, verbose=0).history["loss"]
    assert losses[-1] < losses[0] and model.layers[-1]._factors()[1].numpy().any()
    again = reloaded(model, tmp_path / "m.keras")
    np.testing.assert_array_equal(again.predict_on_batch(x), model.predict_on_batch(x))


def test_filters_choose_the_layers_and_the_rest_are_left():
    body = [layers.Conv1D(2, 1), layers.Dense(2, name="body"), layers.Dense(2, name="head")]
    layerkit.Sequential([layerkit.Input((3, 2)), *body]).quantize("int8", filters="^bo")
    assert [layer.quantization_mode for layer in body[1:]] == ["int8", None]


def built(layer):
    layer.build((None, 4))
    return layer


@pytest.mark.parametrize(
    ("layer", "arguments", "message"),
    [
        (layers.Dense(2), {"mode": "int8"}, "built"),
        (built(layers.Dense(2)), {"mode": "float8"}, "float8"),
        (built(layers.Embedding(3, 2)), {"mode": "ternary"}, "ternary"),
        (built(layers.Dense(2, dtype="int4_from_float32")), {"mode": "int8"}, "already"),
        (built(layers.Dense(2)), {"mode": "int8", "config": config_of("int4")}, "of the mode 'int8'"),
        (built(layers.Dense(2)), {"config": quantizers.Int8QuantizationConfig(quantizers.AbsMaxQuantizer(1))}, "axis"),
    ],
)
def test_a_refusal_changes_nothing(layer, arguments, message):
    weights, config = layer.get_weights(), layer.get_config()
    with pytest.raises(ValueError, match=message):
        layer.quantize(**arguments)
    np.testing.assert_equal((layer.get_weights(), layer.get_config()), (weights, config))


SHARED = [(name, mode) for name in ROWS for mode in MODES]


@pytest.mark.parametrize(
    ("name", "mode"),
    [pytest.param(*pair, marks=[pytest.mark.slow] * (pair[0] != "Dense")) for pair in [*SHARED, ("Dense", "ternary")]],
)
def test_keras_makes_the_same_codes_and_each_reads_the_others_file(name, mode, tmp_path):
    keras = require("keras")
    ours, theirs, x = ROWS[name].model(), ROWS[name].model(keras), ROWS[name].arrays()
    theirs.set_weights(randomize(ours))
    for model, framework in (ours, layerkit), (theirs, keras):
        model.layers[-1].quantize(**{"config": config_of(mode, framework)} if mode in MODES else {"mode": mode})
    for found, expected in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        assert found.dtype == expected.dtype
        assert_close(found, expected, 1e-5)
    expected = np.asarray(theirs(x))
    ours.save(tmp_path / "ours.keras"), theirs.save(tmp_path / "theirs.keras")
    assert_close(layerkit.models.load_model(tmp_path / "theirs.keras")(x), expected, 2e-5)
    assert_close(keras.models.load_model(tmp_path / "ours.keras")(x), expected, 2e-5)
