"""The native convolutions against matmul's, which tests/ops holds against plain loops."""

import dataclasses
from unittest import mock

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from layerkit.backend import geometry
from layerkit.backend.geometry import Axis, ConvSpec, RowwiseSpec
from layerkit.backend.native import depthwise, few_rows, routine, winograd
from tests.backend.native.helpers import check, examples, natively, normal

pytestmark = pytest.mark.usefixtures("instruction_set")
EVERYTHING = ("output", "input", "kernel")
WIDTHS = st.sampled_from([1, 2, 3, 4, 5, 8, 15, 16, 17, 20, 33, 50, 64, 70, 100])


def check_all(spec, batch):
    x, kernel, dy = (
        normal(batch, *spec.input_shape),
        normal(*spec.kernel_shape),
        normal(batch, *spec.output_shape, seed=1),
    )
    check(spec.family, spec, x, kernel)
    if spec.family == "conv":
        check("conv", spec, x, kernel, bias=normal(spec.out_channels), relu=True)
    check(spec.family + "_input_gradient", spec, dy, kernel)
    check(spec.family + "_kernel_gradient", spec, x, dy)


@st.composite
def axes(draw, ranks=(0, 1, 1, 2, 2, 2, 3)):
    rank = draw(st.sampled_from(ranks))
    limits = [(1, (0, 60, 16, 7)[rank]), (1, (0, 9, 5, 3)[rank]), (1, 3), (1, 2), (0, 4), (0, 4)]
    found = tuple(Axis(*(draw(st.integers(*limit)) for limit in limits)) for _ in range(rank))
    assume(all(axis.output_size for axis in found))
    return found


@examples(60)
@given(axes(), WIDTHS, WIDTHS, st.sampled_from([1, 1, 1, 2, 3]), st.integers(0, 13))
def test_random_geometry(axes, inputs, outputs, groups, batch):
    groups = groups if axes and inputs < 30 else 1
    check_all(ConvSpec(axes, inputs * groups, outputs * groups, groups), batch)


@examples(30)
@given(axes(ranks=(1, 2, 3)), WIDTHS, st.sampled_from([1, 1, 2, 4, 8]), st.integers(1, 13))
def test_random_depthwise_and_narrow_groups(axes, groups, members, batch):
    check_all(ConvSpec(axes, groups * members, groups * members, groups), batch)


@pytest.mark.parametrize("window", [3, 5, 7])
@pytest.mark.parametrize("stride", [1, 2])
@examples(6)
@given(axes(ranks=(0, 1, 1, 2)), st.integers(15, 30), st.integers(0, 8), st.integers(0, 8), WIDTHS, st.integers(1, 3))
def test_depthwise_by_stretches(window, stride, outer, size, before, after, channels, batch):
    channels += channels == 1
    spec = ConvSpec((*outer, Axis(size, window, stride, 1, before, after)), channels, channels, channels)
    assert depthwise.pays(spec, "input")
    check_all(spec, batch)


@examples(20)
@given(axes(ranks=(1, 2, 2, 3)), st.integers(1, 4), st.sampled_from([16, 32, 48, 64]), st.integers(1, 5))
def test_very_few_channels(axes, few, many, batch):
    check_all(ConvSpec(axes, few, many), batch)
    check_all(ConvSpec(axes, many, few), batch)


@pytest.mark.parametrize(("inputs", "outputs", "batch"), [(2100, 270, 13), (520, 1030, 17), (1500, 600, 48)])
def test_a_large_dense_of_few_rows(inputs, outputs, batch):
    spec, x, kernel = geometry.dense_spec(inputs, outputs), normal(60, inputs), normal(inputs, outputs)
    assert few_rows.pays(spec, batch, "output")
    assert not few_rows.pays(spec, len(x), "output")
    check_all(spec, batch)
    few, many = (natively("conv", spec, rows, kernel, bias=kernel[0]) for rows in (x[:batch], x))
    np.testing.assert_array_equal(few, many[:batch])


@examples(30)
@given(axes(ranks=(1,)), st.integers(1, 6), st.integers(1, 9), WIDTHS, st.integers(1, 7))
def test_random_rowwise(axes, maps_in, maps_out, rows, batch):
    check_all(RowwiseSpec(axes, maps_in, maps_out, rows=rows), batch)


@examples(40)
@given(st.data(), st.integers(1, 2), WIDTHS, WIDTHS, st.integers(1, 9))
def test_random_winograd(data, rank, inputs, outputs, batch):
    limits = (1, 60 if rank == 1 else 18), (2, 5), (1, 1), (1, 1), (0, 6), (0, 6)
    axes = tuple(Axis(*(data.draw(st.integers(*limit)) for limit in limits)) for _ in range(rank))
    assume(all(axis.output_size for axis in axes))
    with mock.patch.object(winograd, "pays", return_value=True) as pays:
        routine.forget_routines()
        check_all(ConvSpec(axes, inputs, outputs, may_transform=EVERYTHING), batch)
    routine.forget_routines()
    assert pays.called


@pytest.mark.parametrize(("size", "inputs", "outputs", "batch"), [((16, 16), 128, 100, 13), ((300,), 64, 80, 30)])
def test_winograd_where_it_pays(size, inputs, outputs, batch):
    spec = dataclasses.replace(spec_of(size, (3,) * len(size), inputs, outputs), may_transform=EVERYTHING)
    assert winograd.pays(spec)
    check_all(spec, batch)


@examples(30)
@given(axes(ranks=(1, 1, 2, 3)), WIDTHS, WIDTHS, st.integers(1, 9))
def test_gradients_of_the_winning_windows(axes, inputs, outputs, batch):
    spec, dy = ConvSpec(axes, inputs, outputs), np.maximum(normal(batch, 1, outputs), 0)
    winners = np.random.default_rng(0).integers(0, np.prod(spec.output_size), dy.shape).astype("int32")
    check("winners_input_gradient", spec, dy, winners, normal(*spec.kernel_shape))
    check("winners_kernel_gradient", spec, dy, winners, normal(batch, *spec.input_shape))


@examples(60)
@given(axes(ranks=(1,)), st.sampled_from([0, 0, 200]), WIDTHS, WIDTHS, st.integers(1, 9))
def test_the_maxima_of_padded_sequences(axes, longer, inputs, outputs, batch):
    axis, rng = axes[0]._replace(size=axes[0].size + longer, stride=1), np.random.default_rng(batch)
    spec, ends = ConvSpec((axis,), inputs, outputs), np.sort(rng.integers(0, axis.size + 1, (2, batch, 1)), 0)
    inside = (ends[0] <= np.arange(axis.size)) & (np.arange(axis.size) < ends[1])
    ids, kernel = np.int32(rng.integers(0, 5, inside.shape) * inside), normal(*spec.kernel_shape)
    x = np.where(ids[:, :, None], normal(batch, *spec.input_shape), np.float32("nan"))
    y, winners, _ = check("masked_maximum", spec, x, kernel, ids)
    check("winners_input_gradient", spec, normal(*y.shape), winners, kernel, ids)
    check("winners_kernel_gradient", spec, normal(*y.shape), winners, x, ids)


def spec_of(size, window, inputs, outputs, strides=1, padding="same", groups=1):
    return geometry.conv_spec(geometry.sliding(window, strides, 1, padding), size, inputs, outputs, groups)


# Large enough to be cut into blocks, bands, passes and partial sums.
LARGE = {
    "deep dense": (geometry.dense_spec(2500, 130), 33),
    "large dense of one row": (geometry.dense_spec(1100, 500), 1),
    "wide dense": (geometry.dense_spec(70, 3000), 1),
    "tall dense": (geometry.dense_spec(20, 10), 5003),
    "large image": (spec_of((90, 70), (3, 3), 3, 24), 1),
    "prime batch": (spec_of((9, 9), (3, 3), 40, 36), 37),
    "large kernel": (spec_of((4, 4), (3, 3), 200, 150), 5),
    "strided": (spec_of((40, 40), (8, 8), 4, 16, 4, "valid"), 9),
    "long signal": (spec_of((3000,), (9,), 12, 20), 3),
    "three filters": (spec_of((40, 40), (3, 3), 32, 3), 5),
    "narrow pointwise": (spec_of((50, 50), (1, 1), 16, 40), 3),
    "depthwise": (spec_of((30, 30), (5, 5), 72, 72, 2, groups=72), 11),
}


@pytest.mark.parametrize("name", LARGE)
def test_large(name):
    check_all(*LARGE[name])


def test_a_nan_reaches_only_the_windows_that_hold_it():
    spec, x = spec_of((16, 16), (3, 3), 64, 64), normal(8, 16, 16, 64)
    x[3, 5, 6, 7] = np.nan
    y = check("conv", spec, x, normal(*spec.kernel_shape), relu=True)
    assert np.isnan(y).sum() == 9 * 64


def test_an_infinity_reaches_only_the_depthwise_taps_that_meet_it():
    spec, x = spec_of((5, 9), (3, 3), 4, 4, padding="valid", groups=4), normal(1, 5, 9, 4)
    x[0, 2, 8, 1] = np.inf
    assert np.isfinite(check("conv_kernel_gradient", spec, x, normal(1, 3, 7, 4))[:, :2]).all()


def test_arrays_of_any_layout():
    spec, kernel = geometry.dense_spec(6, 5), normal(5, 6).T
    unaligned = np.frombuffer(b"\0" + normal(4, 6).tobytes(), "float32", offset=1).reshape(4, 6)
    for x in (normal(8, 12)[::2, ::2], np.broadcast_to(normal(6), (4, 6)), unaligned):
        np.testing.assert_allclose(natively("conv", spec, x, kernel), x @ kernel, atol=1e-5)


def test_a_buffer_that_is_too_small_is_refused():
    with pytest.raises(ValueError, match="too small"):
        natively("conv", geometry.dense_spec(6, 5), normal(4, 6), normal(6, 4))
