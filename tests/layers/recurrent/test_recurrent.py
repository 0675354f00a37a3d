"""Recurrent layers: masks, states, dropout, and cells of a user's own."""

import numpy as np
import pytest

import layerkit
from layerkit import Input, Sequential, layers, ops
from tests.layers.cases import assert_close, randomize

KINDS = pytest.mark.parametrize("kind", [layers.SimpleRNN, layers.LSTM, layers.GRU])
X = np.random.default_rng(0).standard_normal((3, 6, 4)).astype("float32")
REAL = np.array([[1, 1, 1, 0, 0, 0], [0, 0, 1, 0, 1, 1], [1, 1, 1, 1, 1, 1]], bool)


def test_lstm_against_a_plain_loop():
    layer = layers.LSTM(2)
    layer.build(X.shape)
    assert layer.get_weights()[2].tolist() == [0, 0, 1, 1, 0, 0, 0, 0]
    kernel, recurrent_kernel, bias = randomize(layer)
    h = c = np.zeros((3, 2))
    for step in range(6):
        z = X[:, step] @ kernel + h @ recurrent_kernel + bias
        i, f, _, o = np.split(1 / (1 + np.exp(-z)), 4, 1)
        c = f * c + i * np.tanh(z[:, 4:6])
        h = o * np.tanh(c)
    assert_close(layer(X), h, 1e-5)


@KINDS
def test_masked_steps_change_nothing_through_a_stack(kind):
    model = Sequential([Input((None, 4)), layers.Masking(), layers.Bidirectional(kind(3, return_sequences=True))])
    model.add(kind(2, go_backwards=True))
    randomize(model)
    alone = [model(x[real][None])[0] for x, real in zip(X, REAL, strict=True)]
    assert_close(model(X * REAL[..., None]), np.stack(alone), 1e-5)


@KINDS
def test_a_sequence_may_be_run_in_two_parts(kind):
    layer, stateful = kind(3, return_state=True), kind(3, stateful=True)
    whole = layer(X, mask=REAL)[0]
    _, *states = layer(X[:, :2], mask=REAL[:, :2])
    assert_close(layer(X[:, 2:], initial_state=states, mask=REAL[:, 2:])[0], whole, 1e-5)
    stateful(X)
    stateful.set_weights(layer.get_weights())
    stateful.reset_state()
    stateful(X[:, :2], mask=REAL[:, :2])
    assert_close(stateful(X[:, 2:], mask=REAL[:, 2:]), whole, 1e-5)
    with pytest.raises(ValueError, match="every batch to have 3 samples, got 2"):
        stateful(X[:2])


def test_a_failed_step_leaves_the_states():
    layer = layers.GRU(1, stateful=True)
    model = Sequential([Input(batch_shape=X.shape), layer])
    model.compile("sgd", "mse")
    model.train_on_batch(X, np.ones(3))
    before = layer.states[0].numpy()
    with pytest.raises(FloatingPointError):
        model.train_on_batch(X, np.full(3, 1e30))
    assert before.any() and (layer.states[0].numpy() == before).all()


def test_dropout_is_the_same_at_every_step():
    layer = layers.SimpleRNN(50, None, False, "identity", "zeros", dropout=0.5, return_sequences=True, seed=0)
    y = layer(np.ones((2, 3, 50)), training=True).numpy()
    assert set(y.flat) == {0, 2} and (y == y[:, :1]).all() and (y[0] != y[1]).any()


def test_the_directions_start_from_different_weights():
    layer = layers.Bidirectional(layers.GRU(3, activation=lambda x: x / 2, name="g"))
    layer(X)
    assert (layer.forward_layer.name, layer.backward_layer.name) == ("forward_g", "backward_g")
    assert (layer.forward_layer.cell.kernel.numpy() != layer.backward_layer.cell.kernel.numpy()).all()


class Total(layerkit.Layer):
    state_size = 4

    def call(self, inputs, states):
        return 2 * (states[0] + inputs), [states[0] + inputs]


def test_a_users_cell():
    y = layers.RNN(Total(), return_sequences=True)(X, mask=REAL)
    assert_close(y, 2 * np.cumsum(X * REAL[..., None], 1), 1e-5)


def test_a_subclass_of_a_built_in_cell_runs_as_written():
    class Silent(layers.LSTMCell):
        def call(self, inputs, states, training=False):
            output, states = super().call(inputs, states, training)
            return ops.zeros_like(output), states

    output, h, _ = layers.RNN(Silent(2), return_state=True)(X)
    assert not output.numpy().any() and h.numpy().all()


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.RNN(layers.GRUCell(2), trainable=False),
        lambda: layers.Bidirectional(layers.GRU(2), trainable=False),
    ],
)
def test_freezing_reaches_the_cells(make):
    model = Sequential([Input((6, 4)), make()])
    assert model.weights and not model.trainable_weights
