"""The convolutions and patches over random geometry, on each engine."""

from functools import partial

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from layerkit import GradientTape, ops
from layerkit.backend.dispatch import Trace
from tests import references
from tests.gradients import check_gradients
from tests.ops.engines import DTYPES, channels_first, check_against_loops, normal, seeded

NAMES = ("valid", "same", "causal", "full", "half")
CONV = ("conv", "conv_input_gradient", "conv_kernel_gradient")
batches, seeds = st.sampled_from([2, 1, 3, 0]), st.integers(0, 2**16)
widths = st.sampled_from([1, 2, 3, 5, 8, 17, 33])  # on both sides of each vector register's


@st.composite
def geometries(draw, ranks=(1, 2, 3), must_fit=True):
    """An input's size, a window, and the arguments that slide it."""
    rank = draw(st.sampled_from(ranks))

    def per_axis(low, high):
        return draw(st.tuples(*[st.integers(low, high)] * rank))

    size, window = per_axis(1, (19, 8, 4)[rank - 1]), per_axis(1, (6, 4, 3)[rank - 1])
    pairs = st.tuples(*[st.tuples(st.integers(0, 4), st.integers(0, 4))] * rank)
    options = {
        "strides": per_axis(1, 3),
        "dilation_rate": per_axis(1, draw(st.sampled_from([1, 3]))),
        "padding": draw(st.sampled_from(NAMES) | st.integers(0, 2) | pairs),
    }
    assume(not must_fit or 0 not in references.taps(size, window, **options)[0])
    return size, window, options


def in_either_format(op, is_first, **options):
    return channels_first(op, **options) if is_first else partial(op, **options)


@seeded
@given(geometries(), batches, widths, widths, st.sampled_from([1, 1, 2, 3]), st.booleans(), st.booleans(), seeds)
def test_conv(engine, geometry, batch, reads, writes, groups, flip, is_first, seed):
    size, window, options = geometry
    arrays = normal(seed, (batch, *size, reads * groups), (*window, reads, writes * groups))
    function = in_either_format(ops.conv, is_first, flip_kernel=flip, **options)
    check_against_loops(engine, function, arrays, references.conv(*arrays, flip_kernel=flip, **options), CONV)


@seeded
@given(geometries(), batches, widths, st.integers(1, 3), st.booleans(), st.booleans(), seeds)
def test_depthwise_conv(engine, geometry, batch, channels, multiplier, flip, is_first, seed):
    size, window, options = geometry
    arrays = normal(seed, (batch, *size, channels), (*window, channels, multiplier))
    function = in_either_format(ops.depthwise_conv, is_first, flip_kernel=flip, **options)
    check_against_loops(engine, function, arrays, references.depthwise_conv(*arrays, flip_kernel=flip, **options), CONV)


@seeded
@given(geometries(must_fit=False), batches, widths, widths, st.none() | st.integers(0, 2), st.booleans(), seeds)
def test_conv_transpose(engine, geometry, batch, reads, writes, extra, flip, seed):
    size, window, options = geometry
    extra = extra if extra is None else [extra % stride for stride in options["strides"]]
    options = {**options, "output_padding": extra, "flip_kernel": flip}
    assume(min(references.transposed_size(size, window, **options)[0]) > 0)
    arrays = normal(seed, (batch, *size, reads), (*window, writes, reads))
    function = in_either_format(ops.conv_transpose, seed % 2, **options)
    check_against_loops(engine, function, arrays, references.conv_transpose(*arrays, **options), CONV)


@seeded
@given(geometries(), batches, st.integers(1, 3), st.integers(1, 3), st.booleans(), st.booleans(), seeds)
def test_local_conv(engine, geometry, batch, reads, writes, flip, is_first, seed):
    size, window, options = geometry
    output, _ = references.taps(size, window, **options)
    arrays = normal(seed, (batch, *size, reads), (*output, *window, reads, writes))
    function = in_either_format(ops.local_conv, is_first, flip_kernel=flip, **options)
    check_against_loops(engine, function, arrays, references.local_conv(*arrays, flip_kernel=flip, **options))


@seeded
@given(geometries(ranks=[1]), batches, st.integers(1, 5), st.integers(1, 7), widths, st.booleans(), seeds)
def test_rowwise_conv(engine, geometry, batch, reads, writes, rows, flip, seed):
    size, window, options = geometry
    options = {"padding": options["padding"], "flip_kernel": flip}
    assume(0 not in references.taps(size, window, padding=options["padding"])[0])
    arrays = normal(seed, (batch, *size, reads, rows), (*window, reads, writes, rows))
    function, kernels = partial(ops.rowwise_conv, **options), [f"rowwise_{name}" for name in CONV]
    check_against_loops(engine, function, arrays, references.rowwise_conv(*arrays, **options), kernels)


@seeded
@given(geometries(), batches, st.integers(1, 3), st.booleans(), seeds)
def test_extract_patches(engine, geometry, batch, channels, is_first, seed):
    size, window, options = geometry
    arrays = normal(seed, (batch, *size, channels))
    function = in_either_format(ops.image.extract_patches, is_first, size=window, **options)
    check_against_loops(engine, function, arrays, references.extract_patches(*arrays, window, **options))


def test_patches_wrap_around_the_border():
    patches = ops.image.extract_patches(np.arange(4)[:, None], [3], 1, padding="same", fill_mode="wrap")
    assert patches.tolist() == [[3, 0, 1], [0, 1, 2], [1, 2, 3], [2, 3, 0]]


@pytest.mark.parametrize(
    ("op", "shapes", "options"),
    [
        (ops.conv, [(2, 7, 3), (3, 3, 4)], {"padding": "causal", "dilation_rate": 2}),
        (ops.conv, [(2, 6, 5, 4), (3, 2, 2, 6)], {"strides": (2, 1), "padding": "same"}),
        (ops.conv, [(1, 4, 3, 4, 2), (2, 2, 3, 2, 3)], {"strides": 2, "padding": "full", "flip_kernel": True}),
        (ops.conv_transpose, [(2, 3, 4, 2), (3, 2, 3, 2)], {"strides": 2, "padding": "same"}),
        (ops.depthwise_conv, [(2, 5, 4, 3), (3, 2, 3, 2)], {"padding": "half"}),
        (ops.separable_conv, [(2, 6, 3), (3, 3, 2), (1, 6, 4)], {"strides": 2}),
        (ops.local_conv, [(2, 5, 2), (3, 3, 2, 3)], {}),
        (ops.rowwise_conv, [(2, 5, 2, 3), (3, 2, 4, 3)], {}),
        (ops.image.extract_patches, [(2, 5, 4, 2)], {"size": 3, "strides": 2, "padding": 2, "fill_mode": "wrap"}),
        (ops.matmul, [(2, 3, 5), (5, 4)], {}),
    ],
)
def test_second_derivatives_and_jvp(engine, op, shapes, options):
    for dtype in DTYPES[engine]:
        check_gradients(lambda *xs: ops.sin(op(*xs, **options) / 2), *normal(0, *shapes), dtype=dtype)


@pytest.mark.parametrize("op", [ops.conv, ops.depthwise_conv])
def test_nan_reaches_only_the_windows_that_hold_it(engine, op):
    x, kernel = normal(0, (2, 6, 7, 3), (3, 3, 3, 2))
    x[1, 0, 4, 1] = np.nan
    reference = getattr(references, op.__name__)(x, kernel, padding="same")
    assert 0 < np.isnan(reference[0]).mean() < 0.1
    check_against_loops(engine, partial(op, padding="same"), [x, kernel], reference, CONV)


@pytest.mark.parametrize("dtype", ["uint8", "bool", "float16", "int64", ">f4"])
def test_any_array_is_taken(engine, dtype):
    x = np.arange(120).reshape(2, 3, 5, 4).astype(dtype).transpose(0, 3, 2, 1)[:, ::-1]
    x.flags.writeable = False
    kernel = ops.convert_to_tensor(normal(0, (2, 2, 3, 4))[0], "float32")
    np.testing.assert_allclose(ops.conv(x, kernel), references.conv(x, kernel.numpy())[0], atol=2e-4)


def test_only_the_gradients_asked_for_are_computed(engine):
    x, kernel = (ops.convert_to_tensor(each, "float32") for each in normal(0, (2, 6, 3), (3, 3, 4)))
    with Trace() as calls:
        with GradientTape() as tape:
            tape.watch([x, kernel])
            y = ops.conv(x, kernel)
        tape.gradient(y, kernel)
    assert [call.name for call in calls] == ["conv", "conv_kernel_gradient"]


@pytest.mark.parametrize(
    ("op", "shapes", "options", "message"),
    [
        (ops.conv, [(1, 5, 5), (3, 2, 4)], {}, "multiple of 2 channels, got 5"),
        (ops.conv, [(1, 5, 4), (3, 2, 3)], {}, "groups=2 must divide.*3 filters"),
        (ops.conv, [(1, 4, 2), (3, 2, 3)], {"dilation_rate": 2}, "spans 5 is larger than its input of size 4"),
        (ops.conv, [(1, 5, 2), (0, 2, 3)], {}, "size must be an integer of at least 1"),
        (ops.conv, [(1, 5, 5, 2), (3, 2, 3)], {}, r"got \(1, 5, 5, 2\) and \(3, 2, 3\)"),
        (ops.conv, [(1, 5, 2), (3, 2, 3)], {"strides": 0}, "strides.*got 0"),
        (ops.conv, [(1, 5, 2), (3, 2, 3)], {"strides": (1, 1)}, r"strides.*got \(1, 1\)"),
        (ops.conv, [(1, 5, 2), (3, 2, 3)], {"dilation_rate": 1.5}, "dilation_rate.*1.5"),
        (ops.conv, [(1, 5, 2), (3, 2, 3)], {"padding": -1}, "padding.*-1"),
        (ops.conv, [(1, 5, 2), (3, 2, 3)], {"padding": "sane"}, "same"),
        (ops.conv, [(1, 5, 2), (3, 2, 3)], {"data_format": "NWC"}, "data_format"),
        (ops.conv_transpose, [(1, 5, 2), (3, 2, 3)], {}, "expects 3 input channels, got 2"),
        (ops.conv_transpose, [(1, 5, 2), (3, 3, 2)], {"strides": 2, "output_padding": 2}, "smaller than the stride 2"),
        (ops.conv_transpose, [(1, 1, 2), (3, 3, 2)], {"padding": 2}, "crop 4 steps"),
        (ops.depthwise_conv, [(1, 5, 4), (3, 2, 1)], {}, "expects 2 input channels, got 4"),
        (ops.local_conv, [(1, 5, 2), (4, 3, 2, 3)], {}, r"needs a kernel of shape \(3, 3, 2, 3\)"),
        (ops.rowwise_conv, [(1, 5, 2, 3), (3, 2, 4, 4)], {}, r"got \(1, 5, 2, 3\) and \(3, 2, 4, 4\)"),
        (ops.image.extract_patches, [(5, 5)], {"size": 2}, r"got \(5, 5\)"),
        (ops.matmul, [(2, 3), (4, 5)], {}, r"got \(2, 3\) and \(4, 5\)"),
    ],
)
def test_bad_input(op, shapes, options, message):
    with pytest.raises(ValueError, match=message):
        op(*map(np.ones, shapes), **options)
