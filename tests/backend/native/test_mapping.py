"""The kernel `map` against NumPy and the standard library, and the strided copies."""

import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerkit.backend.expression import Expr, single
from layerkit.backend.matmul.mapping import FUNCTIONS, GATED
from tests.backend.native.helpers import check, examples, natively, normal

pytestmark = pytest.mark.usefixtures("instruction_set")
AWKWARD = np.float32([-np.inf, -3e38, -6, -1, -1e-40, -0.0, 0, 1e-45, 1e-20, 0.5, 1, 6, 7, 3e38, np.inf, np.nan])
EXACT = {
    1: "identity negative absolute sign sqrt logical_not relu relu6",
    2: """add subtract multiply divide maximum minimum equal not_equal less less_equal greater greater_equal logical_and
        logical_or logical_xor relu_gradient relu6_gradient""",
    3: "where",
}


def mapped(name, *arrays):
    return natively("map", single(name, len(arrays)), *arrays)[0]


@pytest.mark.parametrize(("name", "count"), [(name, count) for count in EXACT for name in EXACT[count].split()])
def test_arithmetic_is_numpys_to_the_bit(name, count):
    for arrays in np.meshgrid(*[AWKWARD] * count), [normal(1001, seed=seed) for seed in range(count)]:
        with np.errstate(all="ignore"):
            np.testing.assert_array_equal(mapped(name, *arrays), FUNCTIONS[name](*arrays))


@pytest.mark.parametrize(
    ("name", "exact", "smallest"),
    [
        *[(name, getattr(np, name), 2e-45) for name in ("exp", "expm1", "log", "log1p", "tanh")],
        ("sigmoid", lambda x: np.exp(-np.logaddexp(0, -x)), 2e-38),
        ("erf", np.vectorize(math.erf), 2e-45),
    ],
)
def test_functions_keep_their_digits_at_every_size(name, exact, smallest):
    sizes = np.concatenate([np.geomspace(1e-44, 3e38, 9999), np.linspace(0, 2, 2001), np.linspace(0, 110, 2001)])
    x = np.concatenate([sizes, -sizes, AWKWARD]).astype("float32")
    with np.errstate(all="ignore"):
        expected = exact(x.astype("float64")).astype("float32")
    np.testing.assert_allclose(mapped(name, x), expected, rtol=5e-7, atol=smallest)


@pytest.mark.parametrize("name", GATED)
def test_activations(name):
    for x in normal(7, 3) * 4, normal(1001, 50) * 4, np.linspace(-8, 8, 33, dtype="float32"):
        check("map", single(name, 1), x, tolerance=3e-7)
        check("map", single(f"{name}_gradient", 2), normal(*x.shape, seed=1), x, tolerance=3e-6)
    np.testing.assert_array_equal(mapped(name, np.float32([np.nan, -1e4])), [np.nan, 0])


SHAPES = st.lists(st.sampled_from([1, 2, 3, 16, 37, 600]), max_size=6).filter(lambda shape: math.prod(shape) < 200_000)


@examples(60)
@given(st.data(), SHAPES)
def test_any_broadcast_with_several_results(data, shape):
    def drawn(seed):
        own = [size if data.draw(st.booleans()) else 1 for size in shape]
        x = normal(*own[data.draw(st.integers(0, len(shape) // 2)) :], seed=seed)
        return np.broadcast_to(x, shape) if data.draw(st.booleans()) else np.asarray(x)

    a, b, c = np.asarray(normal(*shape)), drawn(1), drawn(2)
    expr = Expr((("multiply", (~0, ~1)), ("add", (0, ~2)), ("negative", (1,)), ("maximum", (2, 0))), (1, 3))
    check("map", expr, a, b, c)
    np.testing.assert_array_equal(natively("map", expr, a, b, c), [a * b + c, np.maximum(-(a * b + c), a * b)])


@examples(60)
@given(st.data(), SHAPES.filter(len))
def test_copies(data, shape):
    x = normal(*shape)
    steps = tuple(slice(None, None, data.draw(st.sampled_from([1, 1, 2, -1]))) for _ in shape)
    view = x[steps].transpose(data.draw(st.permutations(range(x.ndim))))
    for each in view, np.broadcast_to(view[..., None], (*view.shape, 3)):
        assert check("contiguous", None, each, tolerance=0).flags.c_contiguous
    axis = data.draw(st.integers(0, x.ndim - 1))
    check("concatenate", axis, x, -x.take([0], axis), x[::-1], tolerance=0)
    if x.ndim < 6:
        pairs = tuple(data.draw(st.tuples(st.integers(0, 2), st.integers(0, 1))) for _ in shape)
        np.testing.assert_array_equal(check("pad", pairs, x, 1.5), np.pad(x, pairs, constant_values=1.5))
