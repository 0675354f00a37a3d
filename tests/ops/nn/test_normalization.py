"""The fused batch normalisation that the layer trains with, on each engine."""

import numpy as np
import pytest

from layerkit import GradientTape, ops
from layerkit.backend.geometry import NormSpec
from layerkit.ops.nn.normalization import normalize_batch, normalize_with
from tests import references
from tests.gradients import check_gradients
from tests.ops.engines import DTYPES, check_against_loops, normal

with_and_without_relu = pytest.mark.parametrize("spec", [NormSpec(0.01), NormSpec(0.01, relu=True)])


def tensors(*arrays):
    return [ops.convert_to_tensor(array, "float32") for array in arrays]


@with_and_without_relu
@pytest.mark.parametrize("shape", [(1, 3), (7, 1), (3, 5, 17), (2, 3, 4, 32), (300, 9)])
def test_values_and_gradients(engine, spec, shape):
    arrays = normal(0, shape, shape[-1:], shape[-1:])
    reference = references.batch_norm(*arrays, *spec)
    kernels = ["moments" if engine == "native" and not spec.relu else "batch_norm", "batch_norm_gradient"]
    check_against_loops(engine, lambda *xs: normalize_batch(spec, *xs)[0], arrays, reference, kernels)


@with_and_without_relu
def test_second_derivatives_and_jvp(engine, spec):
    for dtype in DTYPES[engine]:
        check_gradients(lambda *xs: ops.sin(normalize_batch(spec, *xs)[0]), *normal(0, (3, 4, 5), 5, 5), dtype=dtype)


@with_and_without_relu
def test_given_statistics_with_and_without_a_tape(engine, spec):
    x, gamma, beta, mean, deviation = normal(0, (3, 4, 19), 19, 19, 19, 19)
    expected = np.maximum((x - mean) / np.sqrt(deviation**2 + 0.01) * gamma + beta, 0 if spec.relu else -np.inf)
    arguments = tensors(x, gamma, beta, mean, deviation**2)
    np.testing.assert_allclose(normalize_with(spec, *arguments), expected, atol=2e-5)
    with GradientTape():
        np.testing.assert_allclose(normalize_with(spec, *arguments), expected, atol=2e-5)


def test_statistics_are_accurate_far_from_zero(engine):
    x = (normal(0, (20000, 3))[0] + 1000).astype("float32")
    _, mean, variance = normalize_batch(NormSpec(0.01), *tensors(x, np.ones(3), np.zeros(3)))
    np.testing.assert_allclose(mean, x.mean(0, "float64"), rtol=1e-6)
    np.testing.assert_allclose(variance, x.var(0, "float64"), rtol=1e-4)


@with_and_without_relu
def test_nan_stays_in_its_channel(engine, spec):
    x, gamma, beta = normal(0, (6, 3), 3, 3)
    x[2, 1] = np.nan
    assert ops.isnan(normalize_batch(spec, *tensors(x, gamma, beta))[0]).tolist() == [[False, True, False]] * 6


def test_no_rows(engine):
    inputs = tensors(*normal(0, (0, 4, 3), 3, 3))
    with GradientTape() as tape:
        tape.watch(inputs)
        y = normalize_batch(NormSpec(0.01), *inputs)[0]
    dx, dgamma, dbeta = tape.gradient(y, inputs)
    assert y.shape == dx.shape == (0, 4, 3)
    assert dgamma.tolist() == dbeta.tolist() == [0, 0, 0]
