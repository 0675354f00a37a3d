"""Each row of the layer table that Keras has, built in both with the same weights: outputs, masks and training."""

import numpy as np
import pytest

import layerkit
from tests.layers.cases import assert_close, flatten, randomize
from tests.layers.table import CASES, TOKENS
from tests.support import require

keras = require("keras")
jax = require("jax")

SHARED = {name: case for name, case in CASES.items() if case.in_keras}
ON_NUMBERS = {name: case for name, case in SHARED.items() if case not in TOKENS}
ON_TOKENS = {name: case for name, case in SHARED.items() if case in TOKENS}
TOLERANCE = 2e-5
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:keras")


@pytest.fixture(autouse=True)
def quick_compilation():
    jax.config.update("jax_disable_most_optimizations", True)
    yield
    jax.config.update("jax_disable_most_optimizations", False)


def gain(framework):
    """A weight for each element of an input, through which the input's gradient shows in the weights."""

    class Gain(framework.Layer):
        def build(self, input_shape):
            self.gain = self.add_weight(shape=input_shape[1:], initializer=lambda s, dtype: np.ones(s, "float32"))

        def call(self, inputs):
            return inputs * (1 + self.gain)

    return Gain()


def build(case, framework):
    inputs = [framework.Input(feed.shape, dtype=feed.type("float32")) for feed in case.inputs]
    scaled = [gain(framework)(x) if x.dtype == "float32" else x for x in inputs]
    layer = case.layer(framework)
    if framework is keras and isinstance(layer, (keras.layers.RNN, keras.layers.Bidirectional, keras.layers.Wrapper)):
        layer.supports_masking = True  # Keras 3.16 has these layers' mask rules, but switched off
    if any(feed.is_masked for feed in case.inputs):
        layer.activity_regularizer = None  # Keras's counts the padding
    outputs = flatten(case.apply(layer, scaled, framework))
    model = framework.Model(inputs, outputs)
    # XLA may round an input again for the gradient of its maximum, which then matches no element.
    is_eager = framework is keras and case.name == "AutoContrast"
    model.compile(framework.optimizers.SGD(0.1), ["mse"] * len(outputs), run_eagerly=is_eager)
    return model


def shown_mask(y):
    mask = getattr(y, "_keras_mask", None)
    return None if mask is None else mask.shape


@pytest.mark.parametrize("case", ON_NUMBERS.values(), ids=ON_NUMBERS)
def test_outputs_and_weights_after_training(case):
    ours, theirs, x = build(case, layerkit), build(case, keras), case.arrays(5)
    assert [(w.shape, w.trainable) for w in ours.weights] == [(tuple(w.shape), w.trainable) for w in theirs.weights]
    assert [(y.shape, shown_mask(y)) for y in ours.outputs] == [(y.shape, shown_mask(y)) for y in theirs.outputs]
    theirs.set_weights(first := randomize(ours))
    for layer in theirs.layers:
        if isinstance(layer, keras.layers.Normalization):
            layer.finalize_state()  # it computes with a copy of its weights
    expected = flatten(theirs.predict_on_batch(x))
    for found, wanted in zip(flatten(ours.predict_on_batch(x)), expected, strict=True):
        assert_close(found, wanted, TOLERANCE)
    if case.is_random:
        return
    targets = [np.random.default_rng(1).standard_normal(y.shape).astype("float32") for y in expected]
    for _ in range(3):
        losses = [model.train_on_batch(x, targets, return_dict=True)["loss"] for model in (ours, theirs)]
        assert_close(*losses, TOLERANCE)
        theirs.reset_metrics()
        ours.reset_metrics()
    assert any((before != after).any() for before, after in zip(first, ours.get_weights(), strict=True))
    for found, wanted in zip(ours.get_weights(), theirs.get_weights(), strict=True):
        assert_close(found, wanted, TOLERANCE)


def as_array(y):
    array = np.asarray(y)
    return np.char.decode(array.astype(bytes)) if array.dtype.kind in "OS" else array


@pytest.mark.parametrize("case", ON_TOKENS.values(), ids=ON_TOKENS)
def test_outputs_on_tokens(case):
    tf = require("tensorflow")  # Keras looks tokens up with it, and gives strings only as its tensors
    x = case.arrays(9) if len(case.inputs) > 1 else case.arrays(9)[0]
    expected = case.layer(keras)(tf.constant(x, "int64") if case.arguments.get("invert") else x)
    assert_close(case.layer()(x), as_array(expected), TOLERANCE)


CORPUS = ["The cat sat on the mat.", "Él y ÉL: it's a b c", "b a\u00a0c, the END", "", "[UNK] cat  cat\nmat", "?!"]


@pytest.mark.parametrize("output_mode", ["int", "multi_hot", "count", "tf_idf"])
@pytest.mark.parametrize(
    "arguments",
    [{}, {"max_tokens": 6, "ngrams": (1, 3)}, {"standardize": None}, {"split": "character", "max_tokens": 9}],
    ids=str,
)
def test_adapted_text(output_mode, arguments):
    require("tensorflow")
    ours = layerkit.layers.TextVectorization(output_mode=output_mode, keras_rules=True, **arguments)
    theirs = keras.layers.TextVectorization(output_mode=output_mode, **arguments)
    for layer in (ours, theirs):
        layer.adapt(CORPUS)
    assert ours.get_vocabulary() == theirs.get_vocabulary()
    texts = [*CORPUS, "a new cat"]
    assert_close(ours(texts), theirs(texts), TOLERANCE)


@pytest.mark.parametrize("output_mode", ["int", "tf_idf"])
def test_a_vocabulary_that_keras_saved_is_read(output_mode, tmp_path):
    require("tensorflow")
    theirs, store = keras.layers.TextVectorization(20, output_mode=output_mode, pad_to_max_tokens=True), {}
    theirs.adapt(CORPUS)
    theirs.save_own_variables(store)
    theirs.save_assets(str(tmp_path))
    ours = layerkit.layers.TextVectorization.from_config(theirs.get_config())
    ours.load_own_variables(store)
    ours.load_assets(tmp_path)
    assert_close(ours(CORPUS), theirs(CORPUS), TOLERANCE)


@pytest.mark.parametrize("fill_mode", ["reflect", "wrap", "constant", "nearest"])
@pytest.mark.parametrize(
    ("name", "factors"),
    [("RandomTranslation", [0.23, -0.31]), ("RandomRotation", [0.13]), ("RandomZoom", [0.37, -0.21])],
)
def test_warps_by_a_range_of_one_value(name, factors, fill_mode):
    x = np.random.default_rng(0).standard_normal((2, 7, 9, 3)).astype("float32")
    ranges = [(factor, factor) for factor in factors]
    found, expected = (getattr(f.layers, name)(*ranges, fill_mode, fill_value=0.5)(x) for f in (layerkit, keras))
    assert_close(found, expected, TOLERANCE)


@pytest.mark.parametrize("name", ["SimpleRNN", "LSTM", "GRU"])
def test_stateful_layers_carry_their_states(name):
    def model(framework):
        layer = framework.layers.Bidirectional(getattr(framework.layers, name)(3, stateful=True))
        return framework.Sequential([framework.Input(batch_shape=(2, 4, 5)), layer])

    ours, theirs = model(layerkit), model(keras)
    theirs.set_weights(randomize(ours))
    x = np.random.default_rng(0).standard_normal((6, 4, 5)).astype("float32")
    # Keras's own predict loses the states between batches on JAX.
    expected = np.concatenate([theirs(batch) for batch in np.split(x, 3)])
    assert_close(ours.predict(x, batch_size=2, verbose=0), expected, TOLERANCE)
