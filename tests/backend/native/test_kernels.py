"""The other native kernels against matmul's."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from layerkit.backend import geometry
from layerkit.backend.geometry import NormSpec
from layerkit.backend.matmul.update import adam
from tests.backend.native.helpers import check, examples, natively, normal

pytestmark = pytest.mark.usefixtures("instruction_set")
WIDTHS = st.sampled_from([1, 3, 4, 8, 15, 16, 17, 50, 64, 100])
MATRICES = [(0, 5), (1, 1), (7, 3), (9, 16), (1001, 50), (40_000, 2), (3, 1000)]


def awkward(*shape):
    """Few distinct values, so that there are many ties."""
    values = np.array([-np.inf, -2, -1, -0.0, 0, 0, 1, 1, 2, 3, np.inf, np.nan], "float32")
    return np.random.default_rng(shape).choice(values, shape)


@examples(60)
@given(st.data(), st.integers(1, 3), WIDTHS, st.integers(0, 9), st.sampled_from([normal, awkward]))
def test_pooling(data, rank, channels, batch, values):
    sizes, window, strides = (data.draw(st.tuples(*[st.integers(1, top)] * rank)) for top in (30 // rank, 4, 4))
    padding, ignore_border = data.draw(
        st.sampled_from([("valid", True), ("valid", False), ("same", True), ("full", True)])
    )
    assume(padding != "valid" or not ignore_border or all(np.greater_equal(sizes, window)))
    slide = geometry.pool_sliding(window, rank, strides, padding, ignore_border)
    spec = geometry.pool_spec(slide, sizes, channels, data.draw(st.sampled_from(["inside", "window", "one"])))
    x, dy = values(batch, *spec.input_shape), normal(batch, *spec.output_shape)
    check("max_pool_gradient", spec, dy, x, check("max_pool", spec, x, tolerance=0))
    check("average_pool", spec, x)
    check("average_pool_gradient", spec, dy)


@examples(80)
@given(st.integers(0, 9), st.integers(0, 90), WIDTHS, st.integers(1, 70), st.booleans(), st.booleans(), st.booleans())
def test_k_max(batch, steps, channels, width, has_ties, has_counts, has_mask):
    rng, x = np.random.default_rng(steps), (awkward if has_ties else normal)(batch, steps, channels)
    counts = rng.integers(1, width + 1, batch).astype("int32") if has_counts else None
    mask = rng.random((batch, steps)) < rng.random((batch, 1)) if has_mask else None
    for k in (width, 1):
        _, positions = check("k_max", k, x, counts if k == width else None, mask, tolerance=0)
        check("scatter_steps", steps, normal(*positions.shape), positions, tolerance=0)


def test_k_max_of_a_long_axis():
    _, positions = check("k_max", 1500, normal(2, 4000, 40), None, None, tolerance=0)
    check("scatter_steps", 4000, normal(*positions.shape), positions, tolerance=0)


@pytest.mark.parametrize("shape", MATRICES)
@pytest.mark.parametrize("relu", [False, True])
def test_bias_and_normalisation(shape, relu):
    x, dy, (gamma, beta, bias) = normal(*shape) * 3 + 5, normal(*shape, seed=1), normal(3, shape[1])
    y = check("bias_activation", relu, x - 5, bias)
    check("bias_activation", True, awkward(*shape), None, tolerance=0)
    for for_bias in (False, True):
        check("bias_activation_gradient", for_bias, dy, y if relu else None)
    spec = NormSpec(1e-3, relu)
    _, mean, variance = check("batch_norm", spec, x, gamma, beta)
    check("normalize", spec, x, gamma, beta, mean, variance)
    check("batch_norm_gradient", spec, dy, x, gamma, beta, mean, variance)
    check("normalize_gradient", spec, dy, x, gamma, beta, mean, variance)
    check("fold_norm", spec, x, bias if relu else None, gamma, beta, mean, variance)


def test_variance_far_from_zero():
    x = normal(20_000, 5) + 10_000
    _, _, variance = natively("batch_norm", NormSpec(1e-3), x, *np.ones((2, 5), "float32"))
    np.testing.assert_allclose(variance, x.astype("float64").var(0), rtol=1e-5)


@pytest.mark.parametrize("shape", MATRICES)
def test_rows_and_elements(shape):
    rng, x = np.random.default_rng(0), normal(*shape)
    check("global_average", None, normal(3, *shape))
    check("sum", None, normal(3, *shape))
    check("sum", None, normal(*shape, 1))
    check("dropout", None, x, 0.3, (2**32 - 5, 77, 3))
    check("softmax", None, x * 30)
    check("softmax_crossentropy", None, x * 30, rng.integers(0, shape[1], shape[0]).astype("int32"))
    ids = rng.integers(0, max(len(x), 1), 2 * len(x)).astype("int32")
    rows = check("gather_rows", None, x, ids, tolerance=0)
    check("move_rows", None, x, ids - 1, tolerance=0)
    check("scatter_rows", len(x), rows, ids)


def test_softmax_of_infinities_and_nan():
    check("softmax", None, awkward(200, 3))


@pytest.mark.parametrize("name", ["gather_rows", "softmax_crossentropy"])
@pytest.mark.parametrize("index", [-1, 4])
def test_an_index_out_of_range_is_refused(name, index):
    with pytest.raises(ValueError, match="from 0 to 3"):
        natively(name, None, normal(4, 4), np.array([0, 1, index, 2], "int32"))


@pytest.mark.parametrize("size", [1, 17, 100_003])
def test_all_finite(size):
    x = np.full(size, np.finfo("float32").max)
    assert natively("all_finite", None, [x, -x])
    for place, value in [(0, np.nan), (size // 2, np.inf), (-1, -np.inf)]:
        spoilt = x.copy()
        spoilt[place] = value
        assert not natively("all_finite", None, [x, spoilt])


def test_adam():
    states = [[normal(size, seed=seed) ** (1 + (seed == 3)) for seed in range(4)] for size in (1, 19, 50_001)]
    scalars = 0.01, 0.1, 0.001, 1e-7
    expected = [adam(np, *(array.astype("float64") for array in state), *scalars) for state in states]
    weights, gradients = ([state[index] for state in states] for index in (0, 1))
    natively("optimizer_step", adam, weights, gradients, [state[2:] for state in states], scalars)
    for (weight, _, *slots), wanted in zip(states, expected, strict=True):
        np.testing.assert_allclose([weight, *slots], wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("slot_count", range(4))
def test_a_traced_rule(slot_count):
    def rule(xp, weight, gradient, *rest):
        *slots, rate = rest
        slots = [xp.maximum(slot * 0.9, abs(gradient)) + index for index, slot in enumerate(slots)]
        return weight - np.float64(rate) * gradient / (1 + xp.sqrt(sum(slots, gradient * gradient))), *slots

    states = [[normal(size, seed=seed) for seed in range(2 + slot_count)] for size in (1, 131, 50_001)]
    for rate in (0.1, 0.7):
        expected = [rule(np, *(array.astype("float64") for array in state), rate) for state in states]
        weights, gradients = ([state[index] for state in states] for index in (0, 1))
        natively("optimizer_step", rule, weights, gradients, [state[2:] for state in states], [rate])
        for (weight, _, *slots), wanted in zip(states, expected, strict=True):
            np.testing.assert_allclose([weight, *slots], wanted, rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("shape", MATRICES[1:])
def test_layer_normalisation(shape):
    x, dy, (gamma, beta) = normal(*shape) * 3 + 5, normal(*shape, seed=1), normal(2, shape[1])
    check("layer_norm", 0.1, x, gamma, beta)
    check("layer_norm_gradient", 0.1, dy, x, gamma)
    np.testing.assert_array_equal(natively("layer_norm", 1e-12, x * 0 + 1000.1, gamma, beta), x * 0 + beta)


@pytest.mark.parametrize("shape", [*MATRICES, (3, 5, 37)])
def test_softmax_gradient(shape):
    check("softmax_gradient", None, normal(*shape, seed=1), natively("softmax", None, normal(*shape)))
