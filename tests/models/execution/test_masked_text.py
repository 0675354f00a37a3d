"""Padded text through fusions and plans, against the layers one by one."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers as L
from layerkit import ops
from layerkit._common.context import ALWAYS_EAGER
from layerkit.backend import dispatch

pytestmark = pytest.mark.skipif(
    not keras.backend.engines()["native"] or ALWAYS_EAGER, reason="plans need the native engine"
)

# Padding at the end, at the front, in holes, nowhere and everywhere, and a sample that fills no window.
REAL = np.array([[*map(int, row)] for row in ("1111100", "0011111", "0110110", "1111111", "0000000", "0001000")])


def text(seed):
    return np.int32(np.random.default_rng(seed).integers(1, 30, REAL.shape) * np.roll(REAL, seed, 0))


def maximum(x, size=3, pooling=L.GlobalMaxPooling1D, **arguments):
    return pooling()(L.Conv1D(5, size, bias_initializer="random_normal", **arguments)(x))


# What uses the mask up; whether it gets the sparse gradient; and whether the model is one plan.
CASES = {
    "valid": (lambda x: maximum(x, activation="relu"), True, True),
    "same": (lambda x: maximum(x, 4, padding="same"), True, True),
    "causal": (lambda x: maximum(x, padding="causal", dilation_rate=2, use_bias=False), True, True),
    "full": (lambda x: maximum(x, padding="full"), True, True),
    "uneven": (lambda x: maximum(x, padding=(0, 2)), True, True),
    "branches": (lambda x: L.Concatenate()([maximum(x, 2), maximum(L.Dropout(0.3)(x))]), True, True),
    "a relu layer": (lambda x: L.GlobalMaxPooling1D()(L.ReLU()(L.Conv1D(4, 2)(x))), True, True),
    "kept axes": (lambda x: L.Flatten()(L.GlobalMaxPooling1D(keepdims=True)(L.Conv1D(4, 2)(x))), True, True),
    "after a convolution": (lambda x: maximum(L.Conv1D(4, 2)(x)), True, False),
    "strided": (lambda x: maximum(x, strides=2, padding="same"), False, False),
    "grouped": (lambda x: L.GlobalMaxPooling1D()(L.Conv1D(4, 2, groups=2)(x)), False, False),
    "joined": (lambda x: maximum(L.Concatenate(1)([x, x])), False, False),
    "a convolution like Keras's": (lambda x: maximum(x, respect_mask=False), False, True),
    "a pooling like Keras's": (lambda x: L.GlobalMaxPooling1D(respect_mask=False)(L.Conv1D(4, 2)(x)), False, False),
    "an average": (lambda x: maximum(x, pooling=L.GlobalAveragePooling1D), False, False),
    "recurrent": (lambda x: L.GRU(3)(L.Bidirectional(L.LSTM(3, return_sequences=True))(x)), False, True),
    "backwards": (lambda x: L.GRU(3)(L.LSTM(3, return_sequences=True, go_backwards=True)(x)), False, False),
}


def made(case, is_eager=False):
    keras.utils.set_random_seed(0)
    ids = keras.Input((None,), dtype="int32")
    model = keras.Model(
        ids, L.Dense(2, "softmax")(CASES[case][0](L.Embedding(30, 4, "random_normal", mask_zero=True)(ids)))
    )
    model.compile(keras.optimizers.SGD(0.5), "sparse_categorical_crossentropy", run_eagerly=is_eager)
    return model


def history(model):
    seen = []
    for seed in range(4):
        seen += model.train_on_batch(text(seed), np.arange(len(REAL)) % 2), model.predict_on_batch(text(seed))
        # A dynamic k-max further on measures the text as it came in.
        seen.append(L.DynamicKMaxPooling1D(1, 1)(L.RepeatVector(7)(model(text(seed)))).numpy())
    return [*seen, *model.get_weights()]


@pytest.mark.parametrize("case", CASES)
def test_against_the_layers_one_by_one(case):
    planned, (_, is_sparse, is_one_plan) = history(model := made(case)), CASES[case]
    with dispatch.Trace() as calls:  # which keeps plans out
        unplanned = history(made(case))
    for ours, same, close in zip(planned, unplanned, history(made(case, is_eager=True)), strict=True):
        np.testing.assert_array_equal(ours, same)
        np.testing.assert_allclose(ours, close, rtol=0, atol=1e-5 * np.abs(close).max())
    assert any(call.name == "winners_kernel_gradient" for call in calls) == is_sparse
    for step in ("predict", "training"):
        assert (model._planner.find(model, step, text(0))[0] is not None) == is_one_plan


@pytest.mark.parametrize("case", ["valid", "same", "recurrent"])
def test_second_derivatives(case):
    def second(model):
        with keras.GradientTape() as outer:
            with keras.GradientTape() as inner:
                loss = ops.sum(ops.log(model(text(0))[:, 0]))
            size = sum(ops.sum(each**2) for each in inner.gradient(loss, model.weights))
        return outer.gradient(size, model.weights)

    for ours, close in zip(second(made(case)), second(made(case, is_eager=True)), strict=True):
        np.testing.assert_allclose(ours, close, rtol=0, atol=1e-5 * np.abs(close).max())


def test_a_plan_refuses_a_bad_id():
    history(model := made("valid"))
    with pytest.raises(ValueError, match="token id for input_dim=30"):
        model.predict_on_batch(text(0) + 30)


def test_text_narrower_than_the_window_gives_zeros():
    np.testing.assert_array_equal(made("valid").predict_on_batch(text(0)[:, :2]), 0.5)  # the softmax of no bias
