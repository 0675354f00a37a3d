import math

import numpy as np
import pytest

from layerkit import activations

X = np.linspace(-7, 7.5, 24).reshape(4, 6)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def sparsemax(x):
    low, high = x.min(-1, keepdims=True) - 1, x.max(-1, keepdims=True)
    for _ in range(60):  # bisects for the shift that makes the positive parts sum to 1
        middle = (low + high) / 2
        is_low = np.maximum(x - middle, 0).sum(-1, keepdims=True) > 1
        low, high = np.where(is_low, middle, low), np.where(is_low, high, middle)
    return np.maximum(x - low, 0)


CASES = [
    ("linear", (), X),
    ("relu", (), np.maximum(X, 0)),
    ("relu", (0.1, 4, 1), np.where(X > 1, np.minimum(X, 4), 0.1 * (X - 1))),
    ("relu6", (), np.clip(X, 0, 6)),
    ("leaky_relu", (), np.maximum(X, 0.2 * X)),
    ("elu", (2,), np.where(X > 0, X, 2 * np.expm1(X))),
    ("celu", (2,), np.where(X > 0, X, 2 * np.expm1(X / 2))),
    ("selu", (), 1.05070098736 * np.where(X > 0, X, 1.67326324235 * np.expm1(X))),
    ("gelu", (), X * (1 + np.vectorize(math.erf)(X / 2**0.5)) / 2),
    ("gelu", (True,), X * (1 + np.tanh((2 / np.pi) ** 0.5 * (X + 0.044715 * X**3))) / 2),
    ("silu", (), X * sigmoid(X)),
    ("swish", (), X * sigmoid(X)),
    ("mish", (), X * np.tanh(np.log1p(np.exp(X)))),
    ("threshold", (1, 9), np.where(X > 1, X, 9)),
    ("sigmoid", (), sigmoid(X)),
    ("log_sigmoid", (), np.log(sigmoid(X))),
    ("hard_sigmoid", (), np.clip(X / 6 + 0.5, 0, 1)),
    ("sparse_sigmoid", (), np.clip((X + 1) / 2, 0, 1)),
    ("hard_silu", (), X * np.clip(X / 6 + 0.5, 0, 1)),
    ("hard_swish", (), X * np.clip(X / 6 + 0.5, 0, 1)),
    ("tanh", (), np.tanh(X)),
    ("hard_tanh", (), np.clip(X, -1, 1)),
    ("softplus", (), np.log1p(np.exp(X))),
    ("softsign", (), X / (1 + abs(X))),
    ("sparse_plus", (), np.where(abs(X) < 1, (X + 1) ** 2 / 4, np.maximum(X, 0))),
    ("squareplus", (), (X + np.sqrt(X**2 + 4)) / 2),
    ("hard_shrink", (), X * (abs(X) > 0.5)),
    ("soft_shrink", (), X - np.clip(X, -0.5, 0.5)),
    ("tanh_shrink", (), X - np.tanh(X)),
    ("exponential", (), np.exp(X)),
    ("softmax", (), np.exp(X) / np.exp(X).sum(-1, keepdims=True)),
    ("log_softmax", (0,), X - np.log(np.exp(X).sum(0))),
    ("sparsemax", (), sparsemax(X)),
    ("glu", (), X[:, :3] * sigmoid(X[:, 3:])),
]


@pytest.mark.parametrize(("name", "arguments", "expected"), CASES, ids=[name for name, *_ in CASES])
def test_formula(name, arguments, expected):
    activation = activations.get(name)
    np.testing.assert_allclose(activation(X, *arguments), expected, rtol=1e-7, atol=1e-9)
    assert activations.get(activations.serialize(activation)) is activation


def test_the_table_has_every_activation():
    assert {name for name, *_ in CASES} == set(activations.__all__) - {"get", "serialize", "deserialize"}
