"""Segments against the steps that they stand for, in random graphs and under each kind of tape."""

import contextlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerkit as keras
from layerkit import layers as L
from layerkit import ops
from layerkit._common.context import ALWAYS_EAGER
from layerkit.backend import dispatch
from tests.models.execution.helpers import plans

pytestmark = pytest.mark.skipif(
    not keras.backend.engines()["native"] or ALWAYS_EAGER, reason="plans need the native engine"
)


class Swish(keras.Layer):
    def call(self, x):
        self.seen = x
        return x * ops.sigmoid(x)


def gate(x):
    return L.Multiply()([x, L.Conv2D(6, 1, activation="sigmoid")(L.GlobalAveragePooling2D(keepdims=True)(x))])


# Each takes two tensors of shape (batch, 6, 6, 6), and gives a third.
PIECES = [
    lambda x, _: L.Conv2D(6, 3, padding="same", activation="relu")(x),
    lambda x, _: L.Conv2D(6, 3, trainable=False)(L.ZeroPadding2D()(x)),
    lambda x, _: L.ReLU(6.0)(L.BatchNormalization()(L.DepthwiseConv2D(3, padding="same")(x))),
    lambda x, _: L.BatchNormalization(scale=False)(x),
    lambda x, _: L.LayerNormalization()(L.Dense(6, "gelu")(x)),
    lambda x, _: L.GroupNormalization(2)(x),
    lambda x, _: L.UpSampling2D()(L.MaxPooling2D()(x)),
    lambda x, _: L.Permute((2, 3, 1))(L.LeakyReLU()(x)),
    lambda x, _: L.ZeroPadding2D()(L.Cropping2D()(x)),
    lambda x, _: L.Dropout(0.3)(x),
    lambda x, _: L.Identity()(x),
    lambda x, _: L.Activation("sigmoid")(x),
    lambda x, _: L.Softmax(axis=0)(x),
    lambda x, _: L.Rescaling([1, 2, 3, 4, 5, 6], 0.5)(x),
    lambda x, _: keras.Sequential([L.Dense(6), L.PReLU(), L.Dropout(0.1)])(x),
    lambda x, _: Swish()(x),
    lambda x, _: gate(x),
    lambda x, _: ops.sin(x),
    lambda x, _: x - ops.mean(x, 0),
    lambda x, _: ops.flip(x, 0),
    lambda x, y: L.MultiHeadAttention(2, 3, dropout=0.2)(x, y),
    lambda x, y: L.Add()([x, y, x]),
    lambda x, y: ops.where(x > y, x * 0.5, ops.tanh(y)),
    lambda x, y: L.Conv2D(6, 1)(L.Concatenate()([x, y])),
]
CHOICES = st.lists(
    st.tuples(st.integers(0, len(PIECES) - 1), st.integers(1, 2), st.integers(1, 9)), min_size=1, max_size=7
)


def random_model(choices):
    keras.utils.set_random_seed(0)
    tensors = [keras.Input((6, 6, 6))]
    for piece, first, second in choices:
        tensors.append(PIECES[piece](tensors[-first % len(tensors)], tensors[-second % len(tensors)]))
    head = L.Dense(3)(L.Flatten()(tensors[-1]))
    return keras.Model(tensors[0], [head, tensors[len(tensors) // 2]])


def by_hand(model, batch):
    """All that a few steps of a loop give."""
    seen, optimizer = [], keras.optimizers.SGD(0.01)
    for seed in range(4):
        x = ops.convert_to_tensor(np.random.default_rng(seed).normal(size=(batch, 6, 6, 6)), "float32")
        with keras.GradientTape() as tape:
            tape.watch(x)
            head, middle = model(x, training=True)
            loss = ops.mean(head**2) + ops.mean(middle)
        *gradients, by_input, by_middle = tape.gradient(loss, [*model.trainable_weights, x, middle])
        optimizer.apply(gradients, model.trainable_weights)
        seen += by_input, by_middle, *model.predict_on_batch(x.numpy()), *model(x, training=True)
    return [*seen, *model.get_weights()]


@settings(max_examples=40, derandomize=True, deadline=None, database=None)
@given(CHOICES, st.sampled_from([3, 96]))
def test_random_graphs_give_the_same_bits_planned_or_not(choices, batch):
    planned = by_hand(model := random_model(choices), batch)
    assert plans(model)
    with dispatch.Trace():  # which keeps plans and pending values out
        unplanned = by_hand(random_model(choices), batch)
    (eager := random_model(choices)).run_eagerly = True
    for ours, same, close in zip(planned, unplanned, by_hand(eager, batch), strict=True):
        np.testing.assert_array_equal(ours, same)
        np.testing.assert_allclose(ours, close, rtol=1e-3, atol=1e-3 * np.abs(close).max())


ATTENTION = {
    "layer": lambda x: L.MultiHeadAttention(2, 4, dropout=0.1)(x, x),
    "causal": lambda x: L.MultiHeadAttention(2, 4, sliding_window=3)(x, x, use_causal_mask=True),
    "causal op": lambda x: ops.dot_product_attention(*[L.Reshape((5, 2, 4))(x)] * 3, is_causal=True),
    "one head": lambda x: L.MultiHeadAttention(1, 3)(x, x),
    "op": lambda x: ops.dot_product_attention(*[L.EinsumDense("abc,cde->abde", (5, 2, 4))(x) for _ in range(3)]),
    "matmul": lambda x: ops.matmul(ops.softmax(ops.matmul(x, ops.swapaxes(x, 1, 2))), x),
}


@pytest.mark.parametrize("name", ATTENTION)
def test_attention_is_part_of_one_segment(name):
    x = keras.Input((5, 8))
    model = keras.Model(x, L.Dense(1)(L.Flatten()(ATTENTION[name](L.Dense(8)(x)))))
    model.compile("sgd", "mse")
    data = np.random.default_rng(0).normal(size=(12, 5, 8)).astype("float32")
    model.fit(data, data[:, 0, 0], batch_size=4, verbose=0)
    together = model.predict(data, batch_size=4, verbose=0)
    assert [type(plan).__name__ for _, plan in plans(model)] == ["TrainingPlan", "InferencePlan"]
    np.testing.assert_array_equal(together[:1], model(data[:1]))


MIXING = {
    "attention without steps": lambda x: L.Attention()([x, x]),
    "an axis that NumPy gave": lambda x: L.UnitNormalization(axis=np.int64(0))(x),
    "all axes": lambda x: L.UnitNormalization(axis=None)(x),
    "softmax of all axes": lambda x: L.Softmax(axis=None)(x),
    "softmax of one axis": lambda x: L.Multiply()([x, L.Activation("softmax")(ops.sum(x, 1))]),
}


@pytest.mark.parametrize("name", MIXING)
def test_a_layer_that_mixes_samples_sees_the_whole_batch(name):
    x = keras.Input((16,))
    model = keras.Model(x, L.Dense(4)(MIXING[name](L.Dense(2048)(x))))
    data = np.random.default_rng(0).normal(size=(128, 16)).astype("float32")
    first, *later = (model.predict_on_batch(data) for _ in range(3))
    np.testing.assert_array_equal(later, [first] * 2)


@pytest.mark.parametrize("make", [keras.Variable, ops.convert_to_tensor])
@pytest.mark.parametrize("is_nested", [False, True])
def test_a_tensor_from_outside_the_graph_gets_its_gradient(make, is_nested):
    x, scale = keras.Input((2,)), make(np.ones(2, "float32"))
    model = keras.Model(x, L.ReLU()(x * scale))
    model = keras.Sequential([keras.Input((2,)), model]) if is_nested else model
    for _ in range(3):
        with keras.GradientTape() as tape:
            tape.watch(scale)
            y = model(np.array([[1, 2], [3, -4]], "float32"))
        np.testing.assert_array_equal(tape.gradient(y, scale), [4, 2])


def two_heads():
    keras.utils.set_random_seed(0)
    x = keras.Input((5,))
    shared = L.Dense(7, "tanh")(x)
    hidden = L.Dropout(0.3)(L.BatchNormalization()(L.Dense(7)(shared)))
    return keras.Model(x, [L.Dense(2, "softmax")(hidden + Swish(name="own")(shared)), L.Dense(1)(hidden)])


def of_a_tensor_that_a_layer_kept(model, x):
    with keras.GradientTape() as tape:
        y = model(x, training=True)
    return [tape.gradient([y[0][:, 0], y[1]], model.get_layer("own").seen)]


def of_one_output(model, x):
    with keras.GradientTape() as tape:
        y = model(x, training=True)[1]
    return tape.gradient(y, model.trainable_weights)


def twice(model, x):
    with keras.GradientTape(persistent=True) as tape:
        y = model(x, training=True)
        loss = ops.sum(y[0] ** 2) + ops.sum(y[1])
    return tape.gradient(loss, model.trainable_weights[:1]) + tape.gradient(loss, model.trainable_weights)


def by_a_later_tape(model, x):
    with keras.GradientTape() as first:
        first.watch(x)
        y = model(x, training=True)
    seeds = [ops.ones_like(each) for each in y]
    with keras.GradientTape() as second:
        second.watch(seeds)
        size = ops.sum(first.gradient(y, x, seeds) ** 2)
    return second.gradient(size, seeds)


def of_a_frozen_weight(model, x):
    weight = model.layers[1].kernel
    weight.trainable = False
    with keras.GradientTape() as tape:
        tape.watch(weight)
        y = model(x, training=True)
    return [tape.gradient([y[0][:, 0], y[1]], weight)]


@pytest.mark.parametrize(
    "gradients", [of_a_tensor_that_a_layer_kept, of_one_output, twice, by_a_later_tape, of_a_frozen_weight]
)
def test_every_use_of_a_tape(gradients):
    results = []
    for block in contextlib.nullcontext(), dispatch.Trace():
        model, x = two_heads(), ops.convert_to_tensor(np.random.default_rng(0).normal(size=(4, 5)), "float32")
        with block:
            results.append([each for _ in range(4) for each in [*gradients(model, x), *model.get_weights()]])
    for ours, theirs in zip(*results, strict=True):
        assert (ours is None) == (theirs is None)
        np.testing.assert_array_equal(ours, theirs)


def test_a_users_layer_ends_a_segment_and_not_the_plan():
    model, x = two_heads(), np.ones((4, 5), "float32")
    for _ in range(2):
        model.predict_on_batch(x)
    assert len(plans(model)) == 2


def test_a_frozen_base_runs_in_training_as_it_predicts():
    model = keras.Sequential([keras.Input((5,)), L.Dense(4, trainable=False), L.ReLU(), L.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(np.ones((8, 5)), np.ones(8), 2, verbose=0)
    assert [type(plan).__name__ for _, plan in plans(model)] == ["InferencePlan", "TrainingPlan"]


def test_a_constant_that_the_caller_rewrites_stays_what_it_was():
    x, scale = keras.Input((2,)), np.ones(2, "float32")
    model = keras.Model(x, L.Identity()(x) * scale)
    for scale[0] in range(4):
        assert model.predict_on_batch(np.ones((1, 2), "float32")).tolist() == [[1, 1]]


def test_heavy_weights_take_the_whole_batch_with_the_same_bits():
    model = keras.Sequential(
        [keras.Input((40, 40, 3)), L.Conv2D(16, 3), L.Flatten(), L.Dense(32), L.Dense(2, "softmax")]
    )
    x = np.random.default_rng(0).normal(size=(8, 40, 40, 3)).astype("float32")
    first, *later = (model.predict_on_batch(x) for _ in range(5))
    assert len(plans(model)) == 2
    np.testing.assert_array_equal(later, [first] * 4)


def test_an_array_that_goes_straight_to_the_steps():
    class Penalised(keras.Layer):
        def call(self, x, training=None):
            self.add_loss(ops.sum(x))
            return x + (training is not False)

    x = np.ones((2, 3), "float32")
    for middle in Penalised(), Swish():
        model = keras.Sequential([keras.Input((3,)), L.Dense(3), middle, L.Dense(2, "softmax")])
        np.testing.assert_array_equal([model.predict_on_batch(x) for _ in range(5)], [model(x, training=False)] * 5)
        model.predict_on_batch(x), model.predict_on_batch(x)
        assert len(model.losses) == isinstance(middle, Penalised)


class Subclassed(keras.Model):
    def __init__(self):
        super().__init__()
        self.conv, self.dense = L.Conv2D(32, 3, padding="same", activation="relu"), L.Dense(3, "softmax")

    def call(self, x):
        return self.dense(ops.mean(self.conv(x), (1, 2)))


LONE_CHANGES = {
    "weights": lambda model, _: model.conv.kernel.assign(model.conv.kernel * 2),
    "a setting": lambda model, _: setattr(model.conv, "activation", keras.activations.tanh),
    "its call": lambda model, _: setattr(model.conv, "call", lambda x: x),
    "its class": lambda _, monkeypatch: monkeypatch.setattr(L.Dense, "call", lambda self, x: x[:, :3]),
}


@pytest.mark.parametrize("change", LONE_CHANGES)
def test_the_layers_of_a_subclassed_model_get_plans_that_follow_every_change(change, monkeypatch):
    model, x = Subclassed(), np.random.default_rng(0).normal(size=(2, 16, 16, 32)).astype("float32")
    before = [model.predict_on_batch(x) for _ in range(3)][-1]
    assert all(ways.without_tape.runners for _, ways in model._planner.lone_layers._known.values())
    LONE_CHANGES[change](model, monkeypatch)
    after = [model.predict_on_batch(x) for _ in range(3)]
    model.run_eagerly = True
    expected = model.predict_on_batch(x)
    assert not np.allclose(before, expected, atol=1e-4)
    np.testing.assert_allclose(after, [expected] * 3, atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 64, 64, 8), (64, 9, 7, 8)])
def test_pointwise_work_follows_a_product_and_spares_what_it_still_reads(shape):
    def made():
        keras.utils.set_random_seed(0)
        x = L.Conv2D(24, 1, activation="silu")(inputs := keras.Input(shape[1:]))
        x = ops.tanh(L.Conv2D(24, 3, padding="same", dilation_rate=2)(x) + x)  # x is spent, but not by other tasks
        x = L.Activation("gelu")(L.BatchNormalization()(L.DepthwiseConv2D(3, padding="same")(x)))
        return keras.Model(inputs, L.Dense(2)(x))

    def results(model):
        model.compile("sgd", "mse")
        seen = [(model.predict_on_batch(x), model.train_on_batch(x, x[..., :2]))[0] for _ in range(4)]
        return [*seen, *model.get_weights()]

    x = np.random.default_rng(0).normal(size=shape).astype("float32")
    planned = results(model := made())
    assert any(job.follows for _, plan in plans(model) if hasattr(plan, "_routine") for job in plan._routine.jobs)
    with dispatch.Trace():
        for ours, same in zip(planned, results(made()), strict=True):
            np.testing.assert_array_equal(ours, same)


def test_a_shape_that_comes_once_gets_no_plan():
    model = keras.Sequential([keras.Input((5,)), L.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(np.ones((11, 5)), np.ones(11), 4, verbose=0)
    assert [key[3] for key, _ in plans(model)] == [(4, 5)]
