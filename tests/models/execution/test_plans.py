"""Fusions and plans against layer-by-layer execution, and the traps that plans are known for."""

import copy
import gc
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers as L
from layerkit._common.context import ALWAYS_EAGER
from layerkit.backend import dispatch
from layerkit.models.execution import segments
from layerkit.models.training import planned_step
from tests.models.execution.helpers import plans

pytestmark = pytest.mark.skipif(
    not keras.backend.engines()["native"] or ALWAYS_EAGER, reason="plans need the native engine"
)


def block(layer):
    return [layer, L.BatchNormalization(momentum=0.5), L.ReLU()]


def residual(x):
    x, shared = L.Conv2D(40, 3, padding="same")(x), L.BatchNormalization()
    y = shared(L.Conv2D(40, 3, padding="same", activation="relu")(shared(x)))
    inner = keras.Sequential([L.Activation("relu"), L.AveragePooling2D(3, 2, "same"), L.Dropout(0.2)])
    return L.Flatten()(inner(L.Add()([x, y]) + x))


# The input's shape, and the layers before the last.
BODIES = {
    "dense": ((19,), lambda: [L.Rescaling(2, 1), L.Dense(33, "relu"), L.Dropout(0.3), L.Dense(9, "sigmoid")]),
    "pooled": (
        (23, 21, 1),
        lambda: [
            L.Conv2D(20, 3, activation="relu"),
            L.MaxPool2D(),
            L.Conv2D(9, 2),
            L.ReLU(),
            L.MaxPool2D(3, 2, "same"),
            L.Flatten(),
        ],
    ),
    "normalised": (
        (24, 24, 3),
        lambda: [*block(L.Conv2D(48, 3, padding="same")), *block(L.Conv2D(50, 3, use_bias=False)), L.GlobalAvgPool2D()],
    ),
    "separable": (
        (12, 12, 5),
        lambda: [*block(L.SeparableConv2D(17, 3)), *block(L.DepthwiseConv2D(3, 2)), L.GlobalMaxPool2D()],
    ),
    "transposed": (
        (9, 6),
        lambda: [L.Conv1DTranspose(8, 3, 2, activation="relu"), L.Conv1D(6, 3, groups=2), L.Flatten()],
    ),
    "text": (
        (40,),
        lambda: [L.Embedding(50, 64), L.Conv1D(70, 5, padding="same", activation="relu"), L.GlobalMaxPool1D()],
    ),
    "k-max": (
        (30,),
        lambda: [L.Embedding(50, 12), L.Conv1D(20, 4), L.KMaxPooling1D(7), L.Activation("tanh"), L.Flatten()],
    ),
    "residual": ((12, 12, 2), lambda: [residual]),
}


def make(name, loss="sparse_categorical_crossentropy", **options):
    keras.utils.set_random_seed(1)
    shape, body = BODIES[name]
    stack = body()
    y = x = keras.Input(shape, dtype="int32" if isinstance(stack[0], L.Embedding) else "float32")
    for layer in [*stack, L.Dense(4, "softmax", name="last")]:
        y = layer(y)
    model = keras.Model(x, y)
    model.compile(keras.optimizers.SGD(0.002, momentum=0.5), loss, metrics=["accuracy"], **options)
    return model


def data(model, size, seed):
    rng, x = np.random.default_rng(seed), model.input
    values = rng.integers(0, 50, (size, *x.shape[1:])) if x.dtype == "int32" else rng.normal(size=(size, *x.shape[1:]))
    return values.astype(x.dtype), rng.integers(0, 4, size)


def planned(model):
    kinds = {"TrainingPlan": "training", "InferencePlan": "call"}
    return {kinds[type(plan).__name__] if key[2] else "predict" for key, plan in plans(model)}


def warmed(name="dense", size=6):
    model = make(name)
    x, y = data(model, size, 0)
    for _ in range(2):
        model.train_on_batch(x, y), model.predict_on_batch(x), model(x)
    assert planned(model) == {"training", "predict", "call"}
    return model, x, y


def eagerly(model, x):
    twin = copy.deepcopy(model)
    twin.run_eagerly = True
    return twin.predict_on_batch(x)


def assert_close(ours, theirs):
    for one, other in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(one, other, rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("name", BODIES)
def test_training_and_inference_match_eager_execution(name):
    fast, eager = make(name), make(name, run_eagerly=True)
    for seed, size in enumerate([8, 8, 3, 8, 3, 3]):
        x, y = data(fast, size, seed)
        assert_close([fast.train_on_batch(x, y)], [eager.train_on_batch(x, y)])
        assert_close([fast.predict_on_batch(x), fast.test_on_batch(x, y)], [eager(x), eager.test_on_batch(x, y)])
    assert_close(fast.get_weights(), eager.get_weights())
    assert planned(fast) == {"training", "predict", "call"}
    assert "_planner" not in vars(eager)


@pytest.mark.parametrize("name", BODIES)
def test_a_plan_gives_the_bits_of_the_run_that_it_replaces(name):
    with_plans, without = make(name), make(name)
    x, y = data(without, 24, 0)
    history = with_plans.fit(x, y, batch_size=6, verbose=0).history
    with dispatch.Trace():  # which keeps plans out
        assert without.fit(x, y, batch_size=6, verbose=0).history == history
        expected = without.predict_on_batch(x)
    assert planned(with_plans) and not planned(without)
    for ours, theirs in zip(with_plans.get_weights(), without.get_weights(), strict=True):
        np.testing.assert_array_equal(ours, theirs)
    for size in (24, 24, 24, 1):  # the large batch goes through a few samples at a time
        np.testing.assert_array_equal(with_plans.predict(x, batch_size=size, verbose=0), expected)


def test_other_losses_weights_and_penalties():
    def trained(**options):
        keras.utils.set_random_seed(0)
        x = [keras.Input((5,)), keras.Input((7,))]
        hidden = L.Add()([L.Dense(8, "relu", kernel_regularizer="l2")(each) for each in x])
        y = {"a": L.Dense(1, "sigmoid")(hidden), "b": L.Dense(3)(hidden)}
        model, rng = keras.Model(x, y), np.random.default_rng(0)
        model.compile("adam", {"a": "binary_crossentropy", "b": "mse"}, {"a": 2, "b": 0.5}, {"a": "acc"}, **options)
        targets = {"a": rng.integers(0, 2, 30), "b": rng.random((30, 3))}
        history = model.fit([rng.random((30, 5)), rng.random((30, 7))], targets, 4, 2, 0, sample_weight=rng.random(30))
        return model, [*model.get_weights(), *history.history.values()]

    (fast, ours), (_, theirs) = trained(), trained(run_eagerly=True)
    assert "training" in planned(fast)
    assert_close(ours, theirs)


CHANGES = {
    "assign": lambda model: model.layers[1].kernel.assign(model.layers[1].kernel * 2),
    "statistics": lambda model: model.layers[2].moving_mean.assign_add(1.0),
    "set_weights": lambda model: model.set_weights([weight * 1.5 for weight in model.get_weights()]),
    "in place": lambda model: keras.optimizers.Adam(0.1).apply(
        [w * 0 + 1 for w in model.trainable_weights], model.trainable_weights
    ),
    "epsilon": lambda model: setattr(model.layers[2], "epsilon", 5.0),
    "activation": lambda model: setattr(model.layers[4], "activation", keras.activations.tanh),
    "call": lambda model: setattr(model.layers[3], "call", lambda x: x * 3),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_plan_follows_every_change(change):
    model, x, _ = warmed("normalised")
    before = model.predict_on_batch(x)
    CHANGES[change](model)
    after = [model.predict_on_batch(x) for _ in range(3)]
    assert np.abs(after[0] - before).max() > 1e-4
    assert_close(after, [eagerly(model, x)] * 3)


def test_freezing_takes_effect_at_once():
    model, x, y = warmed("normalised")
    for layer in model.layers[:-1]:
        layer.trainable = False
    before = model.get_weights()
    for _ in range(3):
        model.train_on_batch(x, y)
    changed = [not np.array_equal(old, new) for old, new in zip(before, model.get_weights(), strict=True)]
    assert changed == [False] * (len(before) - 2) + [True, True]


def test_dropout_is_new_at_each_step_and_in_training_alone():
    model, x, y = warmed()
    model.optimizer.learning_rate, model.optimizer.momentum = 0.0, 1e-30
    assert len({model.train_on_batch(x, y)[0] for _ in range(4)}) == 4
    assert not np.array_equal(model(x, training=True), model(x, training=True))
    np.testing.assert_array_equal(model(x), model(x))


def test_an_output_outlives_the_next_call():
    model, x, _ = warmed()
    first, tensor = model.predict_on_batch(x), model(x)
    kept = first.copy()
    model.predict_on_batch(-x), model(-x)
    np.testing.assert_array_equal(first, kept)
    np.testing.assert_array_equal(tensor, kept)


def test_threads_share_a_plan():
    model, x, _ = warmed("pooled", 16)
    batches = [x * scale for scale in range(1, 41)]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(model.predict_on_batch, batches))
    np.testing.assert_array_equal(results, [model.predict_on_batch(batch) for batch in batches])


def test_arrays_of_any_kind_take_the_plan():
    model, x, _ = warmed()
    for given in (np.asfortranarray(x), x.astype("float64"), x.tolist(), x.astype(">f4"), np.repeat(x, 2, 1)[:, ::2]):
        np.testing.assert_array_equal(model.predict_on_batch(given), model.predict_on_batch(x))


def test_bad_data_gets_the_eager_error_and_changes_nothing():
    model, x, y = warmed("text")
    before = model.get_weights()
    with pytest.raises(ValueError, match=r"Embedding.*got 50"):
        model.predict_on_batch(np.full_like(x, 50))
    with pytest.raises(ValueError, match=r"Embedding.*got -1"):
        model.train_on_batch(np.full_like(x, -1), y)
    for label in (4, -1, 2**32):
        with pytest.raises(ValueError, match=f"class label.*got {label}"):
            model.train_on_batch(x, np.full_like(y, label))
    assert all(map(np.array_equal, before, model.get_weights()))


def test_a_step_that_is_not_finite_is_undone():
    model, x, y = warmed("normalised")
    before = model.get_weights()
    with pytest.raises(FloatingPointError, match="inputs contain NaN"):
        model.train_on_batch(np.where(x > 2, np.float32("nan"), x), y)
    assert all(map(np.array_equal, before, model.get_weights()))


def test_what_a_user_wrote_runs_every_time():
    calls = []

    class Counted(L.Dense):
        def call(self, inputs):
            calls.append("layer")
            return super().call(inputs)

    for layer in (Counted(3), L.Dense(3, lambda x: calls.append("activation") or x)):
        model = keras.Sequential([keras.Input((2,)), layer])
        calls.clear()
        for _ in range(4):
            model.predict_on_batch(np.ones((1, 2), "float32"))
        assert len(calls) == 4


def test_work_that_numpy_does_is_never_frozen():
    model = keras.Sequential([keras.Input((4,)), L.Dense(3, "sparsemax"), L.Dense(2)])
    for seed in range(4):
        x = np.random.default_rng(seed).random((2, 4), "float32")
        assert_close([model.predict_on_batch(x)], [eagerly(model, x)])
    assert len(plans(model)) == 1  # of the last layer


def test_plans_do_not_pile_up():
    model = make("dense")
    for size in range(1, 50):
        for _ in range(2):
            model.predict_on_batch(data(model, size, 0)[0])
    assert len(plans(model)) == segments.MAX_PLANS


def test_training_writes_in_place_and_plans_keep_nothing_alive():
    model, x, y = warmed("normalised")
    arrays = [weakref.ref(weight.data) for weight in model.trainable_weights]
    gc.disable()
    try:
        model.train_on_batch(x, y), model.predict_on_batch(x), model.train_on_batch(x, y)
    finally:
        gc.enable()
    assert all(array() is weight.data for array, weight in zip(arrays, model.trainable_weights, strict=True))


def test_second_derivatives_through_fusions():
    results = []
    for options in ({}, {"run_eagerly": True}):
        for name in ("text", "normalised"):
            model = make(name, **options)
            with keras.GradientTape() as outer:
                with keras.GradientTape() as inner:
                    loss = keras.ops.sum(model(data(model, 3, 0)[0], training=True) ** 2)
                size = sum(keras.ops.sum(each**2) for each in inner.gradient(loss, model.trainable_weights))
            results.append(outer.gradient(size, model.trainable_weights))
    for ours, theirs in zip(results[:2], results[2:], strict=True):
        assert_close(ours, theirs)


def test_a_black_background_keeps_the_relu_shut():
    x, gradients = np.zeros((4, 20, 20, 64), "float32"), []
    x[:, 7:13, 6:11] = np.random.default_rng(0).random((4, 6, 5, 64))
    model = keras.Sequential([keras.Input(x.shape[1:]), L.Conv2D(64, 3, padding="same", activation="relu")])
    for model.run_eagerly in (False, True):
        with keras.GradientTape() as tape:
            y = model(x)
        gradients.append(tape.gradient(y, model.layers[0].bias))
    assert_close(gradients[:1], gradients[1:])


@pytest.mark.parametrize(
    "front", [lambda: [L.Conv1D(96, 3, padding="causal")], lambda: [L.ZeroPadding1D((2, 0)), L.Conv1D(96, 3)]]
)
def test_the_future_changes_nothing_in_a_causal_convolution(front):
    model, x = keras.Sequential([keras.Input((64, 96)), *front()]), np.random.default_rng(0).random((2, 64, 96))
    before = model.predict_on_batch(x)
    x[:, 30:] = np.nan
    np.testing.assert_array_equal(model.predict_on_batch(x)[:, :30], before[:, :30])


def test_plans_share_their_packed_weights():
    model = make("normalised")
    for size in [*range(1, 9)] * 2:
        model.predict_on_batch(data(model, size, 0)[0])
    assert len(plans(model)) >= 8
    assert len(model._planner.stores) == 1


@pytest.mark.parametrize("method", ["apply", "apply_gradients"])
def test_an_optimizer_of_the_users_is_asked_at_every_step(method):
    calls = []

    def counted(self, *args):
        calls.append(method)
        return getattr(keras.optimizers.SGD, method)(self, *args)

    model = make("dense")
    model.compile(type("Counted", (keras.optimizers.SGD,), {method: counted})(), "sparse_categorical_crossentropy")
    model.fit(*data(model, 8, 0), batch_size=2, verbose=0)
    assert len(calls) == 4


@pytest.mark.parametrize("first", [lambda: L.Dense(4), lambda: L.Conv1D(4, 2, activation="relu"), lambda: L.GRU(4)])
def test_a_standard_step_goes_straight_to_its_plan(first):
    model = keras.Sequential([keras.Input((5, 3)), first(), L.Flatten(), L.Dense(2)])
    model.compile("sgd", "mse")
    batch = np.ones((4, 5, 3), "float32"), np.ones((4, 2), "float32"), None
    for _ in range(2):
        model.train_on_batch(*batch)
    assert planned_step.take(model, batch)


@pytest.mark.parametrize("method", ["call", "__call__"])
def test_a_patched_loss_runs_at_every_step(method, monkeypatch):
    loss = keras.losses.SparseCategoricalCrossentropy
    original = getattr(loss, method)
    monkeypatch.setattr(loss, method, lambda *args, **kwargs: 3 * original(*args, **kwargs))
    model = keras.Sequential([keras.Input((2,)), L.Dense(2, "softmax", kernel_initializer="zeros")])
    model.compile("sgd", loss())
    for _ in range(4):
        assert model.train_on_batch(np.zeros((2, 2), "float32"), np.arange(2)) == pytest.approx(3 * np.log(2))
