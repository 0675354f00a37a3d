"""Holds an op on one engine against its plain loops."""

import numpy as np
from hypothesis import HealthCheck, settings

from layerkit import GradientTape, ops
from layerkit.backend.dispatch import Trace
from tests.ops.cases import TOLERANCE, assert_same

DTYPES = {"matmul": ("float32", "float64"), "native": ("float32",)}
# The forced engine is the same for every example, so its fixture need not run again.
seeded = settings(
    max_examples=60, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)


def normal(seed, *shapes):
    """Arrays of values that float32 holds exactly."""
    rng = np.random.default_rng(seed)
    return [rng.standard_normal(shape, "float32").astype("float64") for shape in shapes]


def check_against_loops(engine, function, arrays, reference, kernels=()):
    """Compares the shape, values and every gradient, and asserts that the engine ran these kernels itself."""
    expected, expected_gradients = reference
    (upstream,) = normal(1, expected.shape)
    for dtype in DTYPES[engine]:
        tensors = [ops.convert_to_tensor(array, dtype) for array in arrays]
        with Trace() as calls:
            with GradientTape() as tape:
                tape.watch(tensors)
                result = function(*tensors)
            gradients = tape.gradient(result, tensors, upstream)
        assert {each.dtype for each in (result, *gradients)} == {dtype}
        assert_same([result, function(*tensors)], [expected, expected], TOLERANCE[dtype])
        assert_same(gradients, expected_gradients(upstream), TOLERANCE[dtype])
        ran = {(call.name, call.engine) for call in calls if call.name in kernels}
        assert ran == {(kernel, engine) for kernel in kernels}, [call.passed_over for call in calls]


def channels_first(function, **options):
    """The same function of channels-last tensors, by way of the op's other data format."""
    return lambda x, *rest: ops.moveaxis(
        function(ops.moveaxis(x, -1, 1), *rest, data_format="channels_first", **options), 1, -1
    )
