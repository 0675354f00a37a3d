"""Pending values: how many passes they take, and that waiting changes nothing."""

import pickle
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import layerkit as keras
from layerkit import ops
from layerkit._common.context import ALWAYS_EAGER, context
from layerkit.backend import pending

pytestmark = pytest.mark.skipif(
    not keras.backend.engines()["native"] or ALWAYS_EAGER, reason="pending values need the native engine"
)
X = np.random.default_rng(0).normal(size=(300, 70)).astype("float32")


@pytest.fixture
def passes(monkeypatch):
    """The expressions that are run."""
    found, run = [], pending.run
    monkeypatch.setattr(pending, "run", lambda name, expr, *arrays: found.append(expr) or run(name, expr, *arrays))
    return found


def own_gelu(x):
    return 0.5 * x * (1 + ops.tanh(0.7978845608 * (x + 0.044715 * x**3)))


@pytest.mark.parametrize("function", [own_gelu, lambda x: x * ops.sigmoid(x), ops.leaky_relu, ops.elu, ops.softplus])
def test_a_function_of_ops_is_one_pass_each_way_with_the_same_bits(function, passes):
    x, dy = keras.Variable(X), keras.Variable(X[::-1]).value

    def both_ways():
        with keras.GradientTape() as tape:
            y = function(x)
        return y.numpy(), tape.gradient(y, x, dy).numpy()

    fused = both_ways()
    assert len(passes) <= 2
    with context.changed(defers=False):
        np.testing.assert_array_equal(both_ways(), fused)
    x, dy = keras.Variable(X[:2]), dy[:2]  # which NumPy takes
    np.testing.assert_array_equal(both_ways(), [each[:2] for each in fused])


def test_a_chain_of_residual_sums_is_not_done_again(passes):
    x = keras.Variable(X).value
    for _ in range(10):
        x = x + keras.Variable(X)
        ops.relu(x).numpy()
    assert [len(expr.instructions) for expr in passes] == [2] * 10


def test_a_long_chain_is_cut_into_pieces(passes):
    x, expected = keras.Variable(X).value, X
    for step in range(2000):
        x, expected = x * 0.5 + step, expected * np.float32(0.5) + np.float32(step)
    np.testing.assert_array_equal(x, expected)
    assert 100 < len(passes) < 400


@pytest.mark.parametrize("size", [70, X.size])
def test_a_result_keeps_the_values_that_its_operands_had(size):
    given, weight, kept = X.reshape(-1)[:size].copy(), keras.Variable(X), []

    class Keeping(keras.Layer):
        def call(self, inputs):
            kept.append(weight * ops.reshape(inputs, (-1, 70)) + 1)
            return ops.zeros(1)

    Keeping()(given)
    expected = X * given.reshape(-1, 70) + 1
    given[:] = 0
    keras.optimizers.SGD(1.0).apply([np.ones_like(X)], [weight])
    np.testing.assert_array_equal(kept[0], expected)


def test_an_unpickled_array_may_be_rewritten_too():
    given = pickle.loads(pickle.dumps(X, protocol=4))  # it lies in a `bytes`, and yet is writable
    doubled, copied = ops.multiply(given, 2), ops.convert_to_tensor(given)
    given[:] = 0
    np.testing.assert_array_equal(doubled, X * 2)
    np.testing.assert_array_equal(copied, X)


def test_truth_values():
    x = keras.Variable(X).value
    inside = ops.logical_and(x > -1, ops.logical_not(x >= 1))
    expected = (X > -1) & (X < 1)
    np.testing.assert_array_equal(ops.cast(inside, "float32") * x, expected * X)
    np.testing.assert_array_equal(ops.where(inside, 1, 0), expected.astype("int32"), strict=True)
    np.testing.assert_array_equal(inside, expected, strict=True)
    np.testing.assert_array_equal(ops.where(inside, x, 2), np.where(expected, X, 2))
    np.testing.assert_array_equal(ops.sum(x > 0), (X > 0).sum())


def test_threads_may_ask_for_one_value_at_once():
    with ThreadPoolExecutor(3) as pool:
        for _ in range(30):
            inner = ops.exp(keras.Variable(X).value)
            results = list(pool.map(np.asarray, [inner * 2, inner, inner * 2 + 0]))
            np.testing.assert_array_equal(results, [results[1] * 2, results[1], results[1] * 2])


def test_run_eagerly_leaves_nothing_waiting():
    seen = []
    model = keras.Sequential([keras.layers.Dense(70), keras.layers.Lambda(lambda x: seen.append(x * 2) or x)])
    model(X)
    assert type(seen[-1].storage) is pending.Pending
    model.run_eagerly = True
    model(X)
    assert type(seen[-1].storage) is np.ndarray


def test_the_gradients_of_slices_are_added_into_one_array(monkeypatch):
    x, made, zeros = keras.Variable(X), [], np.zeros
    with keras.GradientTape() as tape:
        total = sum(ops.sum(x[:, step] * step) for step in range(70)) + ops.sum(x) + ops.sum(x[:2])
    monkeypatch.setattr(np, "zeros", lambda shape, *others: made.append(shape) or zeros(shape, *others))
    expected = np.arange(70) + 1 + (np.arange(300) < 2)[:, None]
    np.testing.assert_array_equal(tape.gradient(total, x), expected)
    assert made == [X.shape]


def test_a_fused_gradient_takes_a_pending_one():
    logits, weights = keras.Variable(X.reshape(-1, 1) * [1, -1], dtype="float32"), np.arange(X.size) % 2
    with keras.GradientTape() as tape:
        losses = ops.sparse_categorical_crossentropy(np.zeros(X.size, int), logits, from_logits=True) * weights
    np.testing.assert_allclose(tape.gradient(losses, logits)[:, 1], weights / (1 + np.exp(2 * X.ravel())), atol=1e-6)


def test_a_huge_activation_is_computed_again_and_not_kept_for_normalisation(monkeypatch):
    def gradient():
        x, norm = keras.Variable(X), keras.layers.BatchNormalization()
        with keras.GradientTape() as tape:
            y = norm(activated := ops.gelu(x), training=True) * X
        y.numpy()
        held = weakref.ref(activated.data)
        del activated
        return held() is not None, tape.gradient(y, x).numpy()

    is_held, expected = gradient()
    monkeypatch.setattr(pending, "_HUGE", X.size)
    is_still_held, found = gradient()
    assert is_held and not is_still_held
    np.testing.assert_array_equal(found, expected)
