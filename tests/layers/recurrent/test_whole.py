"""All the steps as one op, against the loop of ops that any cell of a user's gets."""

import functools

import numpy as np
import pytest

from layerkit import GradientTape, Input, Model, activations, backend, layers, ops, utils
from layerkit._common import nest
from layerkit.backend import dispatch
from layerkit.layers.recurrent import rnn
from tests.layers.cases import assert_close, randomize

KINDS = pytest.mark.parametrize("kind", [layers.SimpleRNN, layers.LSTM, layers.GRU])
X = np.random.default_rng(0).standard_normal((4, 6, 5))
REAL = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 0, 1, 1], [1, 1, 1, 1, 1, 1], [0, 0, 0, 0, 0, 0]], bool)
SEQUENCES, STATES = {"return_sequences": True}, {"return_state": True}
DROPOUT = {"dropout": 0.3, "recurrent_dropout": 0.4, "seed": 1}

# The layer's arguments; None, or those of a Bidirectional around it; whether it gets states; and the ops that it takes.
CASES = {
    "last": ({}, None, False, 1),
    "sequences and states": (SEQUENCES | STATES, None, True, 1),
    "backwards": (SEQUENCES | {"go_backwards": True}, None, True, 1),
    "zeros where masked": (SEQUENCES | STATES | {"zero_output_for_mask": True, "go_backwards": True}, None, True, 1),
    "a last output of zeros": ({"zero_output_for_mask": True, "respect_mask": False}, None, False, 0),
    "relu without a bias": (SEQUENCES | {"activation": "relu", "use_bias": False}, None, False, 1),
    "dropout": (SEQUENCES | DROPOUT, None, True, 1),
    "both ways": (SEQUENCES, {}, False, 1),
    "both ways to the ends": ({}, {}, False, 1),
    "both ways, turned": (SEQUENCES | {"go_backwards": True}, {}, False, 2),
    "both ways, summed": (SEQUENCES, {"merge_mode": "sum"}, False, 2),
    "both ways from states": (SEQUENCES, {}, True, 2),
    "both ways to states": (STATES, {}, False, 2),
    "both ways with dropout": (DROPOUT, {}, False, 2),
}


def made(kind, case, dtype):
    arguments, around, has_states, _ = CASES[case]
    layer = kind(3, dtype=dtype, **arguments)
    count = len(layer.state_size) * (1 if around is None else 2) * has_states
    layer = layer if around is None else layers.Bidirectional(layer, dtype=dtype, **around)
    layer.build(X.shape)
    randomize(layer)
    states = np.random.default_rng(1).standard_normal((count, len(X), 3))
    return layer, [ops.convert_to_tensor(each, dtype) for each in (X, *states)]


def total(tensors):
    return sum(ops.sum(y.with_mask(None) * np.cos(np.arange(y.size)).reshape(y.shape)) for y in tensors)


def results(kind, case, dtype, mask, order):
    """The outputs and the gradients of this order, and the kernels that ran."""
    layer, (x, *states) = made(kind, case, dtype)
    sources = [x, *states, *layer.weights]

    def differentiated(order):
        if not order:
            return nest.flatten(layer(x, initial_state=states or None, mask=mask, training=True))
        with GradientTape() as tape:
            tape.watch(sources)
            lower = differentiated(order - 1)
            loss = total(lower)
        return [*lower, *tape.gradient(loss, sources, unconnected_gradients="zero")]

    with dispatch.Trace() as calls:
        return differentiated(order), [call.name for call in calls]


@KINDS
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(
    ("dtype", "mask", "order"),
    [("float32", None, 1), ("float32", REAL, 0), ("float32", REAL, 1), ("float64", REAL, 1), ("float64", REAL, 2)],
    ids=["plain", "inference", "masked", "float64", "second derivatives"],
)
def test_against_the_loop(kind, case, dtype, mask, order, monkeypatch):
    actual, kernels = results(kind, case, dtype, mask, order)
    assert kernels.count("recur") == CASES[case][3]
    assert order != 1 or kernels.count("recur_gradient") == CASES[case][3]
    monkeypatch.setattr(rnn, "cell_spec", lambda *_: None)
    expected, kernels = results(kind, case, dtype, mask, order)
    assert "recur" not in kernels
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair, 2e-5 if dtype == "float32" else 1e-11)


@KINDS
def test_against_finite_differences(kind):
    layer, (x,) = made(kind, "both ways", "float64")
    with GradientTape() as tape:
        tape.watch(x)
        loss = total([layer(x, mask=REAL)])
    gradients, weights, rng = tape.gradient(loss, [x, *layer.weights]), layer.get_weights(), np.random.default_rng(2)
    directions = [rng.standard_normal(each.shape) for each in gradients]

    def moved(distance):
        x, *own = (each + distance * direction for each, direction in zip([X, *weights], directions, strict=True))
        layer.set_weights(own)
        return float(total([layer(x, mask=REAL)]))

    slope = sum(np.vdot(gradient.numpy(), direction) for gradient, direction in zip(gradients, directions, strict=True))
    assert slope == pytest.approx((moved(1e-6) - moved(-1e-6)) / 2e-6, rel=1e-6)


@KINDS
def test_a_gradient_may_be_taken_again_and_by_another_engine(kind):
    layer, (x,) = made(kind, "both ways", "float32")
    with GradientTape(persistent=True) as tape:
        loss = total([layer(x, mask=REAL)])
    first, (bias,) = tape.gradient(loss, layer.weights), tape.gradient(loss, layer.weights[-1:])
    assert bias.tolist() == first[-1].tolist()
    with backend.use("matmul"):
        for pair in zip(tape.gradient(loss, layer.weights), first, strict=True):
            assert_close(*pair, 2e-5)


def noting(function, notes):
    @functools.wraps(function)
    def noted(*args, **kwargs):
        notes.append(function)
        return function(*args, **kwargs)

    return noted


@pytest.mark.parametrize(
    ("owner", "name", "calls"),
    [
        (lambda layer: layers.LSTMCell, "call", 12),
        (lambda layer: layer.cell, "call", 6),
        (lambda layer: layer.cell, "activation", 12),
        (lambda layer: layer.cell, "recurrent_activation", 18),
        (lambda layer: layer.cell, "get_initial_state", 1),
        (lambda layer: layer, "get_initial_state", 1),
        (lambda layer: layer, "call", 1),
    ],
)
def test_a_users_code_runs(owner, name, calls, monkeypatch):
    layer, notes = layers.Bidirectional(layers.LSTM(3)), []
    expected, patched = layer(X), owner(layer.backward_layer)
    assert layer.backward_layer.cell.activation is activations.tanh
    monkeypatch.setattr(patched, name, noting(getattr(patched, name), notes))
    assert_close(layer(X), expected, 1e-5)
    assert len(notes) == calls


def history(kind, case, is_eager, **arguments):
    """The results of some steps of training and prediction, and the model."""
    utils.set_random_seed(0)
    own, around, *_ = CASES[case]
    layer = kind(3, **own, **arguments)
    x = Input(batch_shape=X.shape)
    y = nest.flatten((layer if around is None else layers.Bidirectional(layer, **around))(layers.Conv1D(4, 2)(x)))[0]
    model = Model(x, layers.Dense(2)(y))
    model.compile("sgd", "mse", run_eagerly=is_eager)
    batches = [np.float32(X * scale) for scale in (1, -1, 0.5, 2)]
    losses = [model.train_on_batch(each, np.ones(model.output_shape)) for each in batches]
    return [*losses, *map(model.predict_on_batch, batches), *model.get_weights()], model


@KINDS
@pytest.mark.parametrize("case", ["last", "backwards", "dropout", "both ways", "both ways, summed"])
@pytest.mark.parametrize("stateful", [False, True])
def test_a_model_is_one_plan_unless_it_is_stateful(kind, case, stateful):
    (actual, model), (expected, _) = (history(kind, case, is_eager, stateful=stateful) for is_eager in (False, True))
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair, 1e-5)
    if backend.engines()["native"] and dispatch.forced_engine() != "matmul":
        for step in ("predict", "training"):
            assert (model._planner.find(model, step, np.float32(X))[0] is None) == stateful
