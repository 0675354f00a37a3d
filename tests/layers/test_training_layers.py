"""What only shows in training: schedules, LoRA, and the layers that change their own weights or round them."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from tests.layers.cases import assert_close, randomize

X = np.random.default_rng(0).standard_normal((8, 6, 4)).astype("float32")


def model_of(layer, *after, shape=X.shape[1:]):
    x = keras.Input(shape)
    y = layer(x, x) if isinstance(layer, layers.MultiHeadAttention) else layer(x)
    for each in after:
        y = each(y)
    return keras.Model(x, y)


def reloaded(model, path):
    model.save(path)
    return keras.models.load_model(path)


SCHEDULED = {
    "Dropout": lambda rate: layers.Dropout(rate),
    "SpatialDropout1D": lambda rate: layers.SpatialDropout1D(rate),
    "AlphaDropout": lambda rate: layers.AlphaDropout(rate),
    "GaussianDropout": lambda rate: layers.GaussianDropout(rate),
    "GaussianNoise": lambda rate: layers.GaussianNoise(rate),
    "MultiHeadAttention": lambda rate: layers.MultiHeadAttention(1, 2, dropout=rate),
    "GRU": lambda rate: layers.GRU(2, dropout=rate),
    "Bidirectional": lambda rate: layers.Bidirectional(layers.LSTM(2, recurrent_dropout=rate)),
}


@pytest.mark.parametrize("make", SCHEDULED.values(), ids=SCHEDULED)
def test_a_rate_in_a_variable_is_followed_and_is_no_weight(make, tmp_path):
    rate = keras.Variable(0.0)
    model = model_of(make(rate), layers.Flatten(), layers.Dense(1))
    assert len(model.weights) == len(model_of(make(0.0)).weights) + 2
    model.compile(keras.optimizers.SGD(0.0), "mse")

    def losses(model):
        return {float(model.train_on_batch(X, np.zeros(8))) for _ in range(4) if not model.reset_metrics()}

    assert np.ptp(list(losses(model))) < 1e-5  # by now there is a plan, if there can be one
    rate.assign(0.5)
    assert len(losses(model)) == len(losses(reloaded(model, tmp_path / "m.keras"))) == 4
    rate.assign(-1)
    with pytest.raises(ValueError, match=r"must be .* got -1"):
        losses(model)


@pytest.mark.parametrize("is_set_later", [False, True])
def test_a_momentum_in_a_variable_is_followed(is_set_later):
    momentum = keras.Variable(1.0)
    norm = layers.BatchNormalization(momentum=keras.Variable(0.5) if is_set_later else momentum)
    model = model_of(norm)
    if is_set_later:
        norm.momentum = momentum
    model.compile("sgd", "mse")
    for value, expected in [(1, np.zeros(4))] * 3 + [(0, X.mean((0, 1)))]:
        momentum.assign(value)
        model.train_on_batch(X, X)
        assert_close(norm.moving_mean, expected, 1e-6)


@pytest.mark.parametrize(
    "ending",
    [
        lambda: [layers.Dense(1, "softmax")],
        lambda: [layers.Conv1D(1, 1, activation="softmax")],
        lambda: [layers.Dense(1), layers.Activation("softmax")],
        lambda: [layers.Dense(1), layers.Softmax()],
    ],
)
def test_a_softmax_over_one_unit_predicts_and_does_not_train(ending):
    with pytest.warns(UserWarning, match="always 1"):
        model = model_of(*ending())
    model.compile("sgd", "mse")
    assert model.predict_on_batch(X).min() == 1
    with pytest.raises(ValueError, match="cannot learn"):
        model.fit(X, X[..., :1], verbose=0)


def test_a_softmax_over_steps_trains_on_a_sequence_of_one():
    model = model_of(layers.Dense(1), layers.Flatten(), layers.Softmax(), shape=(None, 4))
    model.compile("sgd", "mse")
    assert model.train_on_batch(X[:, :1], np.zeros((8, 1))) == 1


ADAPTABLE = {
    "Dense": (lambda: layers.Dense(3), X),
    "Conv1D": (lambda: layers.Conv1D(3, 2, activation="relu"), X),
    "EinsumDense": (lambda: layers.EinsumDense("abc,cde->abde", (6, 2, 3), bias_axes="e"), X),
    "Embedding": (lambda: layers.Embedding(5, 3), (abs(X) % 5).astype("int32")),
}


@pytest.mark.parametrize(("make", "x"), ADAPTABLE.values(), ids=ADAPTABLE)
def test_lora_trains_only_its_factors_and_goes_on_after_a_load(make, x, tmp_path):
    model, plain = model_of(layer := make()), model_of(make())
    before, frozen = model.predict_on_batch(x), layer.get_weights()[0]
    layer.enable_lora(2)
    assert_close(model.predict_on_batch(x), before, 1e-6)
    model.compile(keras.optimizers.SGD(0.1), "mse")
    model.fit(x, before + 1, epochs=5, verbose=0)
    np.testing.assert_array_equal(layer.get_weights()[0], frozen)
    assert all(factor.numpy().any() for factor in layer._factors())
    with keras.GradientTape():  # layer by layer
        after = layer(x)
    model.save_weights(tmp_path / "m.weights.h5")
    plain.load_weights(tmp_path / "m.weights.h5")
    again = reloaded(model, tmp_path / "m.keras")
    for each in (model, plain, again):
        assert_close(each.predict_on_batch(x), after, 1e-6)
    again.train_on_batch(x, before + 1)
    assert again.layers[-1]._factors()[1].numpy().any()


def test_lora_is_refused_where_it_cannot_work():
    constrained, adapted = layers.Dense(2, kernel_constraint="non_neg"), layers.Dense(2, lora_rank=1)
    constrained(X), adapted(X)
    for layer, reason in (layers.Dense(2), "built"), (constrained, "kernel_constraint"), (adapted, "already"):
        with pytest.raises(ValueError, match=reason):
            layer.enable_lora(2)


@pytest.mark.parametrize("make", [ADAPTABLE["Dense"][0], ADAPTABLE["Conv1D"][0]])
def test_spectral_normalization_brings_the_largest_singular_value_to_one(make):
    model = model_of(layer := layers.SpectralNormalization(make(), 20))
    first = randomize(model)[0]

    def largest():
        return np.linalg.norm(layer.layer.kernel.numpy().reshape(-1, 3), 2)

    model.compile(keras.optimizers.SGD(0.01), "mse")
    y = model.predict_on_batch(X)
    layer.trainable = False
    layer(X, training=True)
    np.testing.assert_array_equal(layer.kernel, first)
    layer.trainable = True
    model.fit(X, y, epochs=5, verbose=0)
    assert abs(largest() - 1) < 0.02 < abs(np.linalg.norm(first.reshape(-1, 3), 2) - 1)
    layer(X, training=True)
    assert abs(largest() - 1) < 1e-4


def test_spectral_normalization_leaves_a_kernel_of_zeros():
    layer = layers.SpectralNormalization(layers.Dense(2, kernel_initializer="zeros"))
    assert not layer(X, training=True).numpy().any() and layer.vector_u.numpy().all()


def test_a_ternary_kernel_gets_the_gradient_of_its_rounded_self():
    layer = layers.TernaryDense(2, threshold=0.3)
    with keras.GradientTape() as tape:
        total = ops.sum(layer(X))
    assert_close(tape.gradient(total, layer.kernel), np.tile(X.sum((0, 1))[:, None], 2), 1e-6)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.TernaryDense(3),
        lambda: layers.BatchNormalization(renorm=True),
        lambda: layers.Conv1D(2, 2, lora_rank=1),
    ],
)
def test_plans_do_not_freeze_a_weight_that_is_worked_out_in_the_call(make):
    results = []
    for is_eager in (True, False):
        randomize(model := model_of(make()))
        model.compile(keras.optimizers.SGD(0.1), "mse", run_eagerly=is_eager)
        for _ in range(6):
            model.train_on_batch(X, model.predict_on_batch(X) + 1)
        results.append(model.predict_on_batch(X))
    assert_close(*results, 1e-5)
