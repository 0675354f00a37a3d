"""Things that people do to models: each gives the right result or is refused, and no valid one is refused."""

import json
import threading
import tracemalloc

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, losses, metrics, ops

X = np.random.default_rng(0).normal(size=(4, 3)).astype("float32")
Y = X[:, :1]
PADDED = np.array([[2, 4, 5, 0, 0], [1, 3, 2, 4, 0]])


def chain(*parts, shape=(3,), dtype=None, **compiled):
    model = keras.Sequential([keras.Input(shape, dtype=dtype), *parts])
    model.compile(**{"optimizer": "sgd", "loss": "mse"} | compiled)
    return model


def summing():
    return layers.Dense(1, kernel_initializer="ones")


def custom(function):
    return type("Custom", (layers.Layer,), {"call": function})()


def reloaded(model, folder):
    model.save(folder / "m.keras")
    return keras.models.load_model(folder / "m.keras")


@pytest.mark.parametrize("convert", [np.asarray, ops.convert_to_tensor])
def test_values_set_in_place_of_a_weight_run_and_are_saved(convert, tmp_path):
    model = chain(summing())
    model.layers[0].kernel = convert(np.full((3, 1), 2, "float32"))
    for each in (model, reloaded(model, tmp_path)):
        np.testing.assert_allclose(each(X), 2 * X.sum(1, keepdims=True), 1e-5)


@pytest.mark.parametrize("make", [lambda: None, lambda: keras.Variable([1.0])])
def test_a_weight_cannot_be_removed_or_replaced(make):
    with pytest.raises(ValueError, match="bias is a weight"):
        chain(summing()).layers[0].bias = make()


def test_a_replaced_call_is_not_saved_as_the_original(tmp_path):
    model = chain(summing())
    model.layers[0].call = lambda x: x
    with pytest.raises(ValueError, match="has been replaced"):
        model.save(tmp_path / "m.keras")


def test_a_penalty_set_on_a_weight_is_saved(tmp_path):
    model = chain(summing())
    model.layers[0].kernel.regularizer = keras.regularizers.L2(0.5)
    assert float(sum(reloaded(model, tmp_path).losses)) == 1.5


def test_other_settings_take_effect():
    model, x = chain(layers.Bidirectional(layers.GRU(2), "sum"), shape=(3, 1)), X[..., None]
    total = model(x)
    model.layers[0].merge_mode, model.layers[0]._name, model.optimizer = "ave", "both", "adam"
    np.testing.assert_allclose(model(x), total / 2, 1e-5)
    assert model.get_layer("both") is model.layers[0] and type(model.optimizer) is keras.optimizers.Adam
    with pytest.raises(ValueError, match="would not follow a variable"):
        layers.Rescaling(keras.Variable(1.0))


def replacing(self, x):
    self.inner = layers.Dense(3)
    return self.inner(x)


@pytest.mark.parametrize(
    "call", [replacing, lambda self, x: x * keras.Variable(2.0), lambda self, x: x * self.add_weight((3,))]
)
@pytest.mark.filterwarnings("ignore:.*makes a new", "ignore:The loss does not depend")
def test_a_weight_made_at_each_call_is_refused(call):
    with pytest.raises(ValueError, match="makes a new"):
        chain(custom(call), summing()).fit(X, Y, epochs=2, verbose=0)


@pytest.mark.parametrize("read", [ops.convert_to_numpy, lambda x: x.tolist()])
def test_a_round_trip_that_leaves_weights_without_a_gradient_is_refused(read):
    model = chain(layers.Dense(3), custom(lambda self, x: ops.convert_to_tensor(read(x))), summing())
    with pytest.raises(ValueError, match="cannot learn through the layer 'custom"):
        model.fit(X, Y, verbose=0)


def logging_then_constants(self, x):
    self.offset, self.seen = getattr(self, "offset", np.ones(3, "float32")), np.mean(x)
    return x / np.sqrt(4) + self.offset


@ops.custom_gradient
def tanh_by_numpy(x):
    y = np.tanh(x)
    return ops.convert_to_tensor(y), lambda upstream: upstream * (1 - y * y)


def making_once(self, x):
    self.inner = getattr(self, "inner", None) or layers.Dense(3)
    return self.inner(x)


@pytest.mark.parametrize("call", [logging_then_constants, lambda self, x: tanh_by_numpy(x), making_once])
def test_a_valid_layer_lets_the_ones_before_it_learn(call):
    model = chain(first := layers.Dense(3), custom(call), summing())
    before = first.kernel.numpy()
    model.fit(X, Y, epochs=3, verbose=0)
    assert not np.allclose(first.kernel, before)


@pytest.mark.parametrize("wrap", [layers.Lambda, lambda function: custom(lambda self, x: function(x))])
@pytest.mark.parametrize(
    "function",
    [lambda x: ops.max(x, 1, keepdims=True), lambda x: ops.einsum("bti,btj->bij", x, x), lambda x: x[:, 0][:, None]],
)
def test_a_layer_may_sum_the_steps_away(function, wrap):
    x = layers.Embedding(6, 2, mask_zero=True)(PADDED)
    np.testing.assert_allclose(wrap(function)(x)[:1], function(ops.convert_to_tensor(x.numpy()[:1, :3])), 1e-5)


def test_differences_along_the_steps_keep_the_mask():
    words = layers.Embedding(6, 1, mask_zero=True, weights=[np.arange(6.0)[:, None]])
    assert layers.GlobalAveragePooling1D()(ops.diff(words(PADDED), axis=1)).tolist() == [[1.5], [1]]


@pytest.mark.parametrize("metric", ["accuracy", metrics.Recall, metrics.BinaryIoU, metrics.AUC, metrics.Accuracy])
def test_metrics_see_that_a_function_takes_logits(metric):
    loss = lambda y, logits: losses.binary_crossentropy(y, logits, from_logits=True)  # noqa: E731
    model = chain(layers.Identity(), shape=(1,), loss=loss, metrics=[metric() if callable(metric) else metric])
    assert model.evaluate(np.array([[-5], [-4], [0.2], [0.4]]), np.array([0, 0, 1, 1]), verbose=0)[1] == 1


def test_accuracy_of_averaged_probabilities():
    assert float(metrics.Accuracy()([[1, 0], [0, 1]], [[0.75, 0.25], [0.6, 0.4]])) == 0.5


def test_kl_divergence_of_logits_is_refused():
    with pytest.raises(ValueError, match="expects probabilities"):
        chain(layers.Dense(2, kernel_initializer="ones"), loss="kld").fit(X, np.full((4, 2), 0.5), verbose=0)


def test_a_metric_that_the_property_leaves_out_is_reset():
    class Counting(keras.Model):
        metrics = property(lambda self: [])

        def train_step(self, data):
            return {"steps": self.steps(1.0)}

    model = Counting()
    model.steps = metrics.Sum()
    model.compile("sgd")
    assert model.fit(X, Y, epochs=2, verbose=0).history["steps"] == [1, 1]


@pytest.mark.parametrize(
    "make",
    [
        lambda ones: layers.Normalization(mean=ones, variance=1),
        lambda ones: keras.Model(x := keras.Input((3,)), x - ones),
        lambda ones: layers.Dense(3, None, True, "identity", keras.initializers.Constant(np.negative(ones, ones))),
    ],
)
def test_a_layer_keeps_its_own_copy_of_an_array(make):
    layer = make(given := np.ones(3, "float32"))
    given[:] = 7
    np.testing.assert_allclose(layer(X), X - 1, 1e-5)


def test_threads_take_turns_with_the_metrics():
    model, found = chain(summing(), loss="mae"), []
    other = threading.Thread(target=lambda: found.append(model.evaluate(0 * X, 0 * Y + 5, verbose=0)))
    start = keras.callbacks.LambdaCallback(on_test_batch_end=lambda *_: (other.start(), other.join(0.1)))
    assert model.evaluate(0 * X, 0 * Y + 1, verbose=0, callbacks=[start]) == 1
    other.join()
    assert found == [5]


def test_a_constant_channel_is_only_centred():
    generator = keras.preprocessing.image.ImageDataGenerator(True, featurewise_std_normalization=True)
    generator.fit(np.ones((3, 2, 2, 1)))
    assert generator.standardize(np.full((2, 2, 1), 2.0)).max() == 1


def test_a_few_bytes_cannot_ask_for_long_tables():
    config = json.loads(chain(layers.StringLookup(vocabulary=["a"]), dtype="string").to_json())
    config["config"]["layers"][1]["config"]["num_oov_indices"] = 10**7
    tracemalloc.start()
    model = keras.models.model_from_json(json.dumps(config))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7 and model.layers[0].vocabulary_size() == 10**7 + 1
    with pytest.raises(ValueError, match="num_thresholds"):
        metrics.AUC(10**9)


def test_word_vectors_are_no_vocabulary(tmp_path):
    (tmp_path / "glove.txt").write_text("the 0.1 -2e-3\ncat 0.3 -0.4\n")
    with pytest.raises(ValueError, match="second column"):
        layers.StringLookup(vocabulary=tmp_path / "glove.txt")


@pytest.mark.parametrize(("last", "tokens"), [("   ", ["a"]), (" ", ["a", " "])])
def test_a_space_is_a_token_and_a_last_line_of_several_is_none(last, tokens, tmp_path):
    (tmp_path / "v.txt").write_text(f"a\n{last}\n")
    assert layers.StringLookup(vocabulary=tmp_path / "v.txt").get_vocabulary(False) == tokens


def test_plain_lists_are_taken():
    model = chain(layers.Dense(1, kernel_initializer=[[1], [0], [0]]))
    np.testing.assert_allclose(model(X), Y)
    assert model.predict([], verbose=0).shape == (0, 1)


def test_positions_from_a_short_table_fit_a_length_that_is_left_open():
    table = layers.Embedding(5, 1, weights=[np.arange(5.0)[:, None]], trainable=False)
    model = chain(layers.Lambda(lambda x: x + table(ops.arange(ops.shape(x)[1]))), shape=(None, 1))
    assert model(np.zeros((1, 3, 1)))[0, :, 0].tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="from 0 to 4"):
        model(np.zeros((1, 6, 1)))


@pytest.mark.parametrize("make", [lambda: layers.IntegerLookup(vocabulary=[2**24 + 1]), lambda: layers.Hashing(9)])
def test_ids_that_a_float_input_has_rounded_are_refused(make):
    with pytest.raises(ValueError, match="float32 rounds"):
        chain(make(), shape=(1,)).predict(np.array([[2**24 + 1]]), verbose=0)


def test_text_as_targets_is_named():
    with pytest.raises(ValueError, match=r"targets y .* got text"):
        chain(summing()).fit(X, np.array(list("abab")), verbose=0)


def test_a_tuple_of_outputs_stays_one_through_a_config():
    model = keras.Model(x := keras.Input((3,)), (summing()(x), summing()(x)))
    assert type(keras.Model.from_config(model.get_config())(X)) is tuple
