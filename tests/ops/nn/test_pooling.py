"""Pooling and k-max over random geometry, with ties and NaN, on each engine."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from layerkit import ops
from tests import references
from tests.gradients import check_gradients
from tests.ops.engines import DTYPES, channels_first, check_against_loops, normal, seeded

batches, seeds, widths = st.sampled_from([2, 1, 3, 0]), st.integers(0, 2**16), st.sampled_from([1, 3, 8, 17])
# What the values are drawn from. All but the first are full of ties.
palettes = st.sampled_from([None, (-2, -1), (0, 1, 2), (-np.inf, -np.inf, -1), (np.nan, np.inf, 0, 1, -np.inf)])


def values(seed, shape, palette):
    return normal(seed, shape)[0] if palette is None else np.random.default_rng(seed).choice(palette, shape) * 1.0


@st.composite
def geometries(draw):
    rank = draw(st.integers(1, 3))

    def per_axis(high):
        return draw(st.tuples(*[st.integers(1, high)] * rank))

    size, window = per_axis((15, 7, 4)[rank - 1]), per_axis((5, 4, 3)[rank - 1])
    options = {"pool_size": window, "strides": per_axis(4) if draw(st.booleans()) else None}
    if draw(st.integers(0, 3)) == 3:
        return size, {**options, "ignore_border": False}
    pairs = st.tuples(*(st.tuples(st.integers(0, width - 1), st.integers(0, width - 1)) for width in window))
    padding = draw(st.sampled_from(["valid", "same", "full", "half"]) | pairs)
    assume(0 not in references.taps(size, window, options["strides"] or window, padding)[0])
    return size, {**options, "padding": padding}


@seeded
@given(geometries(), batches, widths, palettes, st.booleans(), seeds)
def test_max_pool(engine, geometry, batch, channels, palette, is_first, seed):
    size, options = geometry
    x = values(seed, (batch, *size, channels), palette)
    function = channels_first(ops.max_pool, **options) if is_first else partial(ops.max_pool, **options)
    check_against_loops(engine, function, [x], references.pool("max", x, **options), ["max_pool", "max_pool_gradient"])


@seeded
@given(geometries(), batches, widths, st.sampled_from(["average", "sum"]), st.booleans(), seeds)
def test_average_and_sum_pool(engine, geometry, batch, channels, kind, counts_padding, seed):
    size, options = geometry
    options = {**options, "count_include_pad": counts_padding} if kind == "average" else options
    (x,), op = normal(seed, (batch, *size, channels)), getattr(ops, f"{kind}_pool")
    function = channels_first(op, **options) if seed % 2 else partial(op, **options)
    check_against_loops(engine, function, [x], references.pool(kind, x, **options))


@seeded
@given(
    batches,
    st.integers(0, 40),
    st.lists(widths, max_size=2),
    st.integers(1, 12),
    palettes,
    st.booleans(),
    st.booleans(),
    seeds,
)
def test_k_max_pool(engine, batch, steps, rest, k, palette, is_masked, is_dynamic, seed):
    rng, x = np.random.default_rng(seed), values(seed, (batch, steps, *rest), palette)
    options = {
        "k": rng.integers(1, k + 1, batch) if is_dynamic else k,
        "mask": rng.random((batch, steps)) < rng.choice([0, 0.3, 0.8, 1], (batch, 1)) if is_masked else None,
    }
    check_against_loops(engine, partial(ops.k_max_pool, **options), [x], references.k_max_pool(x, **options), ["k_max"])


@pytest.mark.parametrize("axis", [0, 2, -1])
def test_k_max_along_another_axis(engine, axis):
    x = normal(0, (4, 3, 5, 6))[0].astype("float32")
    expected = references.k_max_pool(np.moveaxis(x, axis, 0)[None], 3)[0][0]
    np.testing.assert_array_equal(ops.k_max_pool(x, 3, axis), np.moveaxis(expected, 0, axis))


@pytest.mark.parametrize("leading", [(), (2, 3), (2, 0, 1)])
def test_leading_axes_are_batch_axes(engine, leading):
    x = normal(0, (*leading, 5, 4, 3))[0].astype("float32")
    expected = references.pool("max", x.reshape(-1, 5, 4, 3), (2, 2))[0].reshape(*leading, 2, 2, 3)
    np.testing.assert_array_equal(ops.max_pool(x, (2, 2)), expected)
    first = ops.max_pool(np.moveaxis(x, -1, -3), (2, 2), data_format="channels_first")
    np.testing.assert_array_equal(first, np.moveaxis(expected, -1, -3))


@pytest.mark.parametrize(
    "function",
    [
        partial(ops.max_pool, pool_size=3, strides=2, padding="same"),
        partial(ops.max_pool, pool_size=(2, 4), ignore_border=False),
        partial(ops.average_pool, pool_size=3, strides=1, padding=1),
        partial(ops.sum_pool, pool_size=2, strides=3),
        partial(ops.k_max_pool, k=3),
        partial(ops.k_max_pool, k=[4, 2], mask=[[1, 0, 0, 1, 1], [0, 1, 1, 1, 0]]),
    ],
)
def test_second_derivatives_and_jvp(engine, function):
    for dtype in DTYPES[engine]:
        check_gradients(lambda x: ops.sin(function(x)), *normal(0, (2, 5, 6, 3)), dtype=dtype)


@pytest.mark.parametrize("function", [partial(ops.max_pool, pool_size=4), partial(ops.k_max_pool, k=1)])
def test_jvp_follows_the_earliest_maximum(engine, function):
    x, tangent = np.float32([0, 7, 7, 7]).reshape(1, 4, 1), np.float32([1, 2, 3, 4]).reshape(1, 4, 1)
    assert ops.jvp(function, [x], [tangent])[1].item() == 2


@pytest.mark.parametrize(
    ("op", "options", "message"),
    [
        (ops.max_pool, {"pool_size": 0}, "pool_size.*got 0"),
        (ops.max_pool, {"pool_size": 6}, "spans 6 is larger than its input of size 5"),
        (ops.max_pool, {"pool_size": (2, 2, 2)}, r"3 axes to pool.*\(2, 5, 3\)"),
        (ops.average_pool, {"pool_size": 2, "strides": 0}, "strides.*got 0"),
        (ops.average_pool, {"pool_size": 2, "padding": 2}, r"smaller than the pooling window 2, got \(2, 2\)"),
        (ops.sum_pool, {"pool_size": 3, "padding": 1, "ignore_border": False}, "ignore_border=False"),
        (ops.max_pool, {"pool_size": 1, "padding": "same", "ignore_border": False}, "ignore_border=False"),
        (ops.k_max_pool, {"k": 0}, "k must be.*got 0"),
        (ops.k_max_pool, {"k": 1.5}, "k must be.*got 1.5"),
        (ops.k_max_pool, {"k": [1, 2, 3]}, "one for each of 2 samples"),
        (ops.k_max_pool, {"k": 2, "axis": 3}, "axis.*got 3"),
        (ops.k_max_pool, {"k": 2, "mask": np.ones((2, 4))}, r"mask must have shape \(2, 5\)"),
    ],
)
def test_bad_input(op, options, message):
    with pytest.raises(ValueError, match=message):
        op(np.ones((2, 5, 3)), **options)
