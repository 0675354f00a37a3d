"""Half precision on a GPU."""

import numpy as np
import pytest

from layerkit import mixed_precision, ops, optimizers
from layerkit.backend import devices, dispatch
from layerkit.backend.geometry import Axis, ConvSpec
from tests.gpu.helpers import assert_close, normal, on_cpu
from tests.gpu.networks import NETWORKS, build

pytestmark = pytest.mark.gpu
STEP = {"float16": 2**-10, "bfloat16": 2**-7}  # between 1 and the next number


@pytest.fixture(params=STEP)
def half(request):
    mixed_precision.set_global_policy(f"mixed_{request.param}")
    yield request.param
    mixed_precision.set_global_policy("float32")


def compare(name, spec, half, *arrays):
    """The factors are halves already, so only the result is rounded. Returns the engine."""
    arrays = [array.astype(half).astype("float32") for array in arrays]
    with dispatch.Trace() as calls:
        result = dispatch.run(name, spec, *map(devices.to_device, arrays))
    assert_close(result.get(), dispatch.kernels_of("matmul")[name].function(spec, *arrays), STEP[half])
    return calls[0].engine


@pytest.mark.parametrize(
    ("axes", "engine"), [((), "cuda"), ((Axis(6, 3, 1, 1, 1, 1), Axis(7, 2, 2, 1, 0, 1)), "cudnn")]
)
def test_convolutions_and_products(axes, engine, half):
    spec = ConvSpec(axes, 8, 16, half=half)
    x, dy, kernel = normal(3, *spec.input_shape), normal(3, *spec.output_shape), normal(*spec.kernel_shape)
    passes = {"conv": (x, kernel), "conv_input_gradient": (dy, kernel), "conv_kernel_gradient": (x, dy)}
    assert {compare(name, spec, half, *arrays) for name, arrays in passes.items()} == {engine}


@pytest.mark.parametrize("shapes", [((2, 3, 4), (2, 4, 5)), ((2, 1, 3, 1), (4, 1, 5)), ((2, 3, 0), (2, 0, 5))])
def test_batched_products(shapes, half):
    assert compare("batched_product", half, half, *(normal(*shape) for shape in shapes)) == "cuda"


def test_sums_are_float32(half):
    ones = ops.ones((2, 1, 4096), half)  # a half stops counting at 2,048 or before
    assert ops.matmul(ones, ops.swapaxes(ones, 1, 2)).numpy().astype("float32").ravel().tolist() == [4096] * 2


@pytest.mark.parametrize("name", NETWORKS)
def test_training(name, half):
    def train():
        model, x, y = build(name, optimizers.SGD(0.05))
        with dispatch.Trace() as calls:
            model.fit(x, y, batch_size=6, verbose=0)
        assert {call.spec.half for call in calls if call.name.startswith("conv")} == {half}
        return model.predict(x, verbose=0)

    with on_cpu():
        expected = train()
    actual = train()
    assert actual.dtype == half
    np.testing.assert_allclose(actual.astype("float32"), expected.astype("float32"), atol=8 * STEP[half])
