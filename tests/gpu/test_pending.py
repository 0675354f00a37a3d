"""Pointwise work as CUDA source, and indices that were computed on the GPU."""

import numpy as np
import pytest

import layerkit
from layerkit import backend, layers, ops
from layerkit.backend import devices, dispatch
from layerkit.backend.expression import Expr
from layerkit.backend.matmul.mapping import FUNCTIONS
from tests.gpu.helpers import assert_close, compare_kernel, normal, on_cpu

pytestmark = pytest.mark.gpu
_BINARY = (
    "add",
    "subtract",
    "multiply",
    "divide",
    "maximum",
    "minimum",
    "power",
    "_gradient",
    "equal",
    "less",
    "greater",
)


def test_every_instruction():
    def operands(name):
        return (~0, ~1, ~2)[: 3 if name == "where" else 1 + name.endswith((*_BINARY, "_and", "or"))]

    expr = Expr(tuple((name, operands(name)) for name in FUNCTIONS), tuple(range(len(FUNCTIONS))))
    x, y = normal(200) * 3, normal(200, seed=1) * 3
    x[:4], y[:6] = (0, np.nan, 6, -3), (0, 1, 6, -3, np.nan, 3)
    assert compare_kernel("map", expr, x, y, normal(200, seed=2) > 0).engine == "cuda"


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_rounding_is_exact(half):
    ties = (np.arange(0x3300, 0x4800, dtype="uint32") << 16 | np.uint32([[0], [0x1000], [0x3000], [0x8000]])).view("f")
    x = np.concatenate([ties.ravel(), -ties.ravel(), np.float32([65519, 65520, 3.4e38, np.inf, np.nan])])
    (rounded,) = dispatch.run("map", Expr(((f"round_{half}", (~0,)),), (0,)), devices.to_device(x))
    with np.errstate(over="ignore"):
        np.testing.assert_array_equal(rounded.get(), x.astype(backend.standardize_dtype(half)).astype("float32"))


@pytest.mark.parametrize(
    "arrange",
    [
        lambda x: (x, x[0, 0]),
        lambda x: (x[:, :1], x[:1, :, :1]),
        lambda x: (x.transpose(2, 0, 1), x[::-1, :, 0]),
        lambda x: (x[:0], x[0]),
        lambda x: (x[0, 0, :1].reshape(()), x[1:, 2:, 3:4]),
    ],
)
def test_views_and_broadcasts(arrange):
    x, expr = normal(2, 3, 4), Expr((("subtract", (~0, ~1)),), (0,))
    assert_close(dispatch.run("map", expr, *arrange(devices.to_device(x)))[0].get(), np.subtract(*arrange(x)))


def test_a_caller_may_rewrite_an_array_while_work_waits():
    given = devices.namespace().ones(3, "float32")
    y = ops.multiply(given, 2.0)
    given[...] = 0
    assert y.tolist() == [2, 2, 2]


def test_waiting_work_survives_a_change_of_device():
    with on_cpu(), backend.use(None):
        from_cpu = ops.ones(20_000) + 1
    from_gpu = ops.ones(3) + 1
    assert from_cpu.numpy().min() == 2
    with on_cpu():
        assert from_gpu.tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("key", "message"),
    [
        (lambda i: i + 2, "index 3 is out of bounds for axis 0 with size 3"),
        (lambda i: (..., i - 6), "index -6 is out of bounds for axis 2 with size 5"),
        (lambda i: (None, 0, (i * 4).data), "index 4 is out of bounds for axis 1 with size 4"),
    ],
)
def test_an_index_from_the_gpu_raises_at_the_next_read(key, message):
    x, indices = ops.ones((3, 4, 5)), ops.arange(2)
    with pytest.raises(IndexError, match=message):
        x[key(indices)].numpy()
    assert x[indices - 3].numpy().shape == (2, 4, 5)


def test_an_index_out_of_range_refuses_the_step(engine):
    pick = layers.Lambda(lambda x: ops.take(x, ops.cast(x[0, :1] * 0, "int32") + 2, 1))
    (dense := layers.Dense(2)).build((None, 3))
    before, optimizer = dense.get_weights(), layerkit.optimizers.SGD()
    with layerkit.GradientTape() as tape:
        loss = ops.sum(pick(dense(normal(4, 3))))
    with pytest.raises(IndexError, match="index 2 is out of bounds for axis 1 with size 2"):
        optimizer.apply(tape.gradient(loss, dense.weights), dense.weights)
    np.testing.assert_equal(dense.get_weights(), before)
