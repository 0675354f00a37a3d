"""The op table on a GPU: values and gradients are the CPU's, and are on the device."""

import numpy as np
import pytest

from layerkit import GradientTape, ops, random
from layerkit._common import nest
from tests.gpu.helpers import assert_close, normal, on_cpu
from tests.gradients import float_outputs
from tests.ops.table import CASES

pytestmark = pytest.mark.gpu


def values_and_gradients(case):
    inputs = [ops.convert_to_tensor(each) for each in case.inputs("float32")]
    with GradientTape() as tape:
        tape.watch(inputs)
        outputs = case.call(*inputs)
    results, targets = nest.flatten(outputs), float_outputs(outputs)
    if case.order and inputs and targets:
        results += tape.gradient(targets, inputs, [normal(*target.shape) for target in targets], "zero")
    return [result for result in results if ops.is_tensor(result)]


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_op(case, engine):
    with on_cpu():
        expected = [result.numpy() for result in values_and_gradients(case)]
    for result, wanted in zip(values_and_gradients(case), expected, strict=True):
        assert result.dtype == "string" or not isinstance(result.data, np.ndarray)
        assert_close(result.numpy(), wanted, 1e-4)


@pytest.mark.parametrize("key", [[0, 3], [-4], (..., [5]), (None, slice(1), [0, 4]), (np.ones((3, 4), bool), [5])])
def test_an_index_out_of_range_does_not_wrap_around(key):
    with pytest.raises(IndexError, match="out of bounds"):
        ops.zeros((3, 4, 5))[key]


DRAWS = {
    "uniform": ((40,),),
    "normal": ((40,),),
    "truncated_normal": ((40,),),
    "randint": ((40,), -3, 1000),
    "categorical": (normal(3, 5), 9),
    "shuffle": (normal(9, 2),),
    "dropout": (normal(40), 0.3),
    "gamma": ((40,), 0.7),
    "beta": ((40,), 2.0, 3.0),
    "binomial": ((40,), 50, 0.3),
}


@pytest.mark.parametrize("name", DRAWS)
def test_a_seed_draws_the_same_on_every_device(name):
    with on_cpu():
        expected = getattr(random, name)(*DRAWS[name], seed=1).numpy()
    assert_close(getattr(random, name)(*DRAWS[name], seed=1).data.get(), expected)


def test_cholesky_refuses_what_the_cpu_refuses():
    with pytest.raises(ValueError, match="positive definite"):
        ops.linalg.cholesky(np.float32([[1, 2], [2, 1]]))


def test_nan_sorts_last_whatever_its_sign():
    x = np.float32([2, np.copysign(np.nan, -1), 1])
    np.testing.assert_array_equal(ops.sort(x).numpy(), [1, 2, np.nan])
    assert np.isnan(ops.median(x).numpy())


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "bool"])
def test_small_types_scatter(dtype):
    total = ops.scatter([[0], [2], [2]], np.ones(3, dtype), (3,))
    assert_close(total.numpy(), np.array([1, 0, 2]).astype(dtype))
