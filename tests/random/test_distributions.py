"""Each distribution against its own distribution function, and what seeds promise."""

import math
from functools import partial
from statistics import NormalDist

import numpy as np
import pytest

from layerkit import ops, random
from layerkit._common import seeds
from layerkit._common.transaction import Transaction
from layerkit.random.distributions import standard_normal, unit
from layerkit.random.generator import draw_key

COUNT = 40_000
# A right sampler's distribution function strays further than this once in 1,000 seeds (Dvoretzky-Kiefer-Wolfowitz).
STRAY = math.sqrt(math.log(2 / 1e-3) / (2 * COUNT))
PHI = NormalDist().cdf


def binomial_cdf(n, p):
    return lambda x: sum(math.comb(n, k) * p**k * (1 - p) ** (n - k) for k in range(int(x) + 1))


def categorical(shape, **options):
    logits = np.log([[0.1, 0.4, 0.2, 0.25, 0.05]]) + 500
    return ops.reshape(random.categorical(logits, math.prod(shape), **options), shape)


DISTRIBUTIONS = {
    "uniform": (partial(random.uniform, minval=-1, maxval=3), lambda x: (x + 1) / 4),
    "normal": (partial(random.normal, mean=2, stddev=3), NormalDist(2, 3).cdf),
    "truncated": (
        partial(random.truncated_normal, mean=1, stddev=2),
        lambda x: (PHI(x / 2 - 0.5) - PHI(-2)) / (1 - 2 * PHI(-2)),
    ),
    "gamma below 1": (partial(random.gamma, alpha=0.5), lambda x: math.erf(math.sqrt(x))),
    "gamma": (partial(random.gamma, alpha=3), lambda x: 1 - math.exp(-x) * (1 + x + x * x / 2)),
    "beta": (partial(random.beta, alpha=0.2, beta=2), lambda x: x**0.2 * (1.2 - 0.2 * x)),
    "binomial": (partial(random.binomial, counts=13, probabilities=0.3), binomial_cdf(13, 0.3)),
    "randint": (partial(random.randint, minval=-2, maxval=5), lambda x: (x + 3) / 7),
    "categorical": (categorical, lambda x: [0.1, 0.5, 0.7, 0.95, 1][int(x)]),
}
each_draw = pytest.mark.parametrize("draw", [draw for draw, _ in DISTRIBUTIONS.values()], ids=DISTRIBUTIONS)


@pytest.mark.parametrize("name", DISTRIBUTIONS)
@pytest.mark.parametrize("width", [32, 64])
def test_distribution(name, width):
    (draw, cdf), dtype = DISTRIBUTIONS[name], f"{'int' if name in ('randint', 'categorical') else 'float'}{width}"
    values = draw((COUNT // 8, 8), dtype=dtype, seed=width).numpy()
    assert (values.shape, values.dtype) == ((COUNT // 8, 8), dtype)
    for point in np.sort(values, None)[:: COUNT // 50]:
        assert abs((values <= point).mean() - cdf(float(point))) < STRAY


@each_draw
def test_seeds(draw):
    one, twin = random.SeedGenerator(5), random.SeedGenerator(5)
    first, second = draw((40,), seed=one).tolist(), draw((40,), seed=one).tolist()
    assert first != second
    assert [draw((40,), seed=twin).tolist() for _ in range(2)] == [first, second]
    assert draw((40,), seed=1).tolist() == draw((40,), seed=1).tolist() != draw((40,), seed=2).tolist()
    seeds.reseed(3)
    unseeded = draw((40,)).tolist()
    assert draw((40,)).tolist() != unseeded
    seeds.reseed(3)
    assert draw((40,)).tolist() == unseeded


@each_draw
def test_an_element_depends_only_on_its_index(draw):
    whole = draw((300,), seed=1).tolist()
    assert [draw((6,), seed=1).tolist(), draw((), seed=1).item(), draw((0,), seed=1).tolist()] == [
        whole[:6],
        whole[0],
        [],
    ]


@pytest.mark.parametrize("source", [unit, standard_normal])
def test_a_key_can_start_in_the_middle_of_a_batch(source):
    key = draw_key(1)
    np.testing.assert_array_equal(source((*key[:2], 5), (4,)), source(key, (9,))[5:])


def test_weights_are_uncorrelated():
    """Rows, columns, neighbouring seeds and successive draws: any pattern would raise the largest singular value."""
    generator = random.SeedGenerator(0)
    for draw in (random.normal, random.truncated_normal, partial(random.uniform, minval=-1)):
        by_seed, by_draw = ([draw(256, seed=seed) for seed in each] for each in (range(256), [generator] * 256))
        for matrix in map(np.array, (draw((256, 256), seed=0), by_seed, by_draw)):
            assert np.linalg.norm(matrix / matrix.std(), 2) < 2 * math.sqrt(256) * 1.04


def test_bounds():
    assert np.abs(random.truncated_normal(COUNT, seed=0)).max() <= 2
    assert set(random.uniform(99, 2**23, 2**23 + 2, seed=0).tolist()) == {2**23, 2**23 + 1}
    assert set(random.randint(99, 254, 256, "uint8", seed=0).tolist()) == {254, 255}
    assert random.randint(99, 0, 2**62, "int64", seed=0).numpy().max() > 2**61
    assert set(random.categorical([[-np.inf, 0, -np.inf, 0, -np.inf]], 99, seed=0)[0].tolist()) == {1, 3}
    assert random.binomial(3, [0, 9, 9], [0.5, 0, 1], seed=0).tolist() == [0, 0, 9]
    assert np.isfinite(random.beta(999, 1e-3, 1e-3, seed=0)).all()
    assert abs(random.binomial((), 10**12, 0.25, "int64", seed=0).item() - 10**12 / 4) < 5 * math.sqrt(10**12 * 3 / 16)


def test_parameters_broadcast():
    assert random.randint((2, 2), [0, 7], [1, 8]).tolist() == [[0, 7], [0, 7]]
    assert random.categorical([[0, 99], [99, 0]], 2).tolist() == [[1, 1], [0, 0]]
    np.testing.assert_allclose(ops.mean(random.gamma((COUNT, 2), [1, 50], seed=0), 0), [1, 50], rtol=0.02)


@pytest.mark.parametrize("draw", [random.normal, random.truncated_normal, random.uniform])
def test_location_and_scale_have_gradients(draw):
    noise = draw(5, dtype="float64", seed=1).numpy()
    first, second = ops.grad(lambda a, b: draw(5, a, b, "float64", seed=1), (0, 1))(np.zeros(5), np.full(5, 2.0))
    np.testing.assert_allclose(first, 1 - noise if draw is random.uniform else 1)
    np.testing.assert_allclose(second, noise)


@pytest.mark.parametrize("alpha", [0.3, 4.0, 200.0])
def test_gamma_and_beta_have_unbiased_gradients(alpha):
    for draw, expected in [
        (lambda a: random.gamma(len(a), a, "float64", 0) ** 2, 2 * alpha + 1),  # the mean is a * (a + 1)
        (lambda a: random.beta(len(a), a, 2, "float64", 0), 2 / (alpha + 2) ** 2),  # the mean is a / (a + 2)
    ]:
        slopes = ops.grad(draw)(np.full(5000, alpha)).numpy()
        assert abs(slopes.mean() - expected) < 4 * slopes.std() / math.sqrt(len(slopes)) < expected / 2


def test_shuffle_moves_whole_slices_and_favours_no_order():
    x, generator = np.array([[0.0, 1, 2], [3, 4, 5]]), random.SeedGenerator(0)
    shuffled = np.array([random.shuffle(x, 1, generator) for _ in range(600)])
    assert (shuffled[:, 1] == shuffled[:, 0] + 3).all()
    orders, counts = np.unique(shuffled[:, 0], axis=0, return_counts=True)
    assert (np.sort(orders) == x[0]).all() and len(orders) == 6 and counts.min() > 65
    np.testing.assert_array_equal(ops.grad(lambda x: random.shuffle(x) ** 2)(x), 2 * x)


def test_a_failed_step_gives_its_draws_back():
    generator = random.SeedGenerator(1)
    with pytest.raises(FloatingPointError), Transaction():
        first = random.normal(3, seed=generator)
        raise FloatingPointError
    assert random.normal(3, seed=generator).tolist() == first.tolist()


def test_dropout(engine):
    x = np.full((COUNT // 8, 8), 3, "float32")
    dropped = random.dropout(x, 0.25, seed=1).numpy()
    assert set(dropped.flat) == {0, 4} and abs((dropped == 0).mean() - 0.25) < STRAY
    np.testing.assert_allclose(ops.grad(lambda x: random.dropout(x, 0.25, seed=1))(x), dropped / 3, rtol=1e-6)
    np.testing.assert_array_equal(random.dropout(x.astype("float64"), 0.25, seed=1), dropped)  # always by matmul
    by_row = random.dropout(x, 0.25, (None, 1), seed=1).numpy()
    assert (by_row == by_row[:, :1]).all() and set(by_row.flat) == {0, 4}
    assert [random.dropout(x, rate).numpy().mean() for rate in (0, 1)] == [3, 0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: random.normal((-1,)), "shape.*-1"),
        (lambda: random.normal((None, 2)), "shape of integers"),
        (lambda: random.normal(2, np.ones((3, 2))), r"mean must broadcast to the shape \(2,\)"),
        (lambda: random.uniform(2, dtype="int32"), "int32"),
        (lambda: random.uniform(2, seed=0.5), "seed.*0.5"),
        (lambda: random.randint(2, 3, 3), "minval below maxval"),
        (lambda: random.randint(2, 0, 257, "uint8"), "range of uint8"),
        (lambda: random.randint(2, 0, 2, "float32"), "integer dtype"),
        (lambda: random.categorical([1, 2], 1), r"\(batch, classes\)"),
        (lambda: random.categorical([[1, np.nan]], 1), "NaN"),
        (lambda: random.gamma(2, 0), "alpha must be positive"),
        (lambda: random.beta(2, 1, np.nan), "beta must be positive"),
        (lambda: random.binomial(2, 1.5, 0.5), "whole counts"),
        (lambda: random.dropout([1.0], 1.5), "rate"),
        (lambda: random.dropout([1.0, 2.0], 0.5, (3,)), "noise_shape"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()
