"""A step happens whole or not at all."""

import signal
import sys

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from tests.models.helpers import LABELS, SPARSE, X, assert_same_arrays, classifier, fit


def stateful(loss=SPARSE):
    hidden = [layers.Dense(4), layers.BatchNormalization(), layers.Dropout(0.3, seed=1)]
    return classifier(loss, optimizer="adam", hidden=hidden)


def state(model):
    return [*model.get_weights(), *(variable.numpy() for variable in model.optimizer.variables)]


def after_steps(count):
    model = stateful()
    model.optimizer.build(model.trainable_weights)
    for start in range(0, 8 * count, 8):
        model.train_on_batch(X[start : start + 8], LABELS[start : start + 8])
    return model


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_batch_that_is_not_finite_changes_nothing(engine, value):
    x, model, twin = X.copy(), stateful(), after_steps(2)
    x[20, 1] = value
    with pytest.raises(FloatingPointError, match=r"Epoch 1, batch 3.*inputs contain NaN or infinity"):
        fit(model, x, LABELS, batch_size=8, shuffle=False)
    assert_same_arrays(state(model), state(twin))
    assert model.train_on_batch(X, LABELS) == twin.train_on_batch(X, LABELS)  # dropout's counter has not moved either


def test_a_finite_loss_with_an_infinite_gradient_changes_nothing(engine):
    model = stateful(lambda y, prediction: ops.sum(ops.sqrt(prediction - ops.stop_gradient(prediction))))
    with pytest.raises(FloatingPointError, match=r"gradient of 'dense.*root"):
        model.train_on_batch(X, LABELS)
    assert_same_arrays(state(model), state(after_steps(0)))


@pytest.mark.parametrize("steps", [0, 2])
def test_a_variance_that_overflows_changes_nothing(engine, steps):
    model, twin = after_steps(steps), after_steps(steps)
    with pytest.raises(FloatingPointError, match=r"moving_variance.*inputs need scaling"):
        model.train_on_batch(X[:8] * 1e25, LABELS[:8])
    assert_same_arrays(state(model), state(twin))


def test_divergence_blames_the_learning_rate(engine):
    model = classifier("mse", 1, None, keras.optimizers.SGD(1e4))
    with pytest.raises(FloatingPointError, match=r"Epoch \d+, batch 1.*learning rate"):
        fit(model, epochs=50)
    assert all(np.isfinite(weights).all() for weights in model.get_weights())


def run_with_sigint(work, at_call):
    """Sends this process a real SIGINT at that call of a function. Returns whether the work got so far."""
    calls = 0

    def count(frame, event, _):
        nonlocal calls
        calls += event in ("call", "c_return")
        if calls == at_call:
            sys.setprofile(None)
            signal.raise_signal(signal.SIGINT)

    # Python itself drops an interrupt that comes while it frees a generator, and reports it to this hook.
    hook, sys.unraisablehook = sys.unraisablehook, (dropped := []).append
    usual = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        sys.setprofile(count)
        work()
        assert calls < at_call or dropped, "the interrupt was lost"
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, usual)
        sys.unraisablehook = hook
    return bool(dropped)


def test_ctrl_c_at_any_moment_leaves_a_whole_number_of_steps(engine):
    expected, reached = [state(after_steps(count)) for count in range(3)], set()
    for at_call in range(1, 10**6, 97):
        model = after_steps(0)
        if not run_with_sigint(lambda: fit(model, X[:16], LABELS[:16], batch_size=8, shuffle=False), at_call):  # noqa: B023
            break
        reached.add(steps := int(model.optimizer.iterations))
        assert_same_arrays(state(model), expected[steps])
    assert reached >= {0, 1}


class TwoPlayers(keras.Model):
    def __init__(self):
        super().__init__()
        self.players = [(keras.Variable(0.0), keras.optimizers.SGD(1.0)) for _ in range(2)]
        self.compile("sgd")

    def train_step(self, data):
        for variable, optimizer in self.players:
            optimizer.apply([-1.0], [variable])
        return {}


@pytest.mark.parametrize("train", [lambda model: fit(model, X, batch_size=12), lambda model: model.train_on_batch(X)])
def test_ctrl_c_never_falls_between_two_optimizers(train):
    for at_call in range(1, 10**6, 23):
        model = TwoPlayers()
        if not run_with_sigint(lambda: train(model), at_call):  # noqa: B023
            break
        assert len({float(variable) for variable in model.weights}) == 1
    assert float(model.weights[0]) > 0
