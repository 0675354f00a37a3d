"""Each GPU kernel against the matmul engine on the CPU, which other tests hold against plain loops."""

import re

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layerkit import backend
from layerkit.backend import devices, dispatch
from layerkit.backend.geometry import Axis, ConvSpec, NormSpec, PoolSpec, RecurrentSpec, pooling_axis
from layerkit.backend.matmul import normalization, pool, recurrent, update, warp
from tests.gpu.helpers import assert_close, compare_kernel, normal

pytestmark = pytest.mark.gpu
examples = settings(
    max_examples=60, deadline=None, derandomize=True, database=None, suppress_health_check=list(HealthCheck)
)
DTYPES = ["float32", "float64"]
PLANE = Axis(6, 3, 1, 1, 1, 1), Axis(7, 2, 2)


@st.composite
def axes(draw, pooling=False):
    drawn = []
    for _ in range(draw(st.integers(1, 3))):
        window, stride = draw(st.integers(1, 3)), draw(st.integers(1, 3))
        dilation = 1 if pooling else draw(st.integers(1, 2))
        before, after = (draw(st.integers(0, window - 1 if pooling else 3)) for _ in range(2))
        smallest = max((window - 1) * dilation + 1 - before - after, 1)
        drawn.append(Axis(smallest + draw(st.integers(0, 4)), window, stride, dilation, before, after))
    return tuple(drawn)


def assert_cudnn_had_its_turn(call):
    """A real cuDNN may refuse a case as it runs, or follow another convention. We must not have kept it back."""
    reason = call.passed_over.get("cudnn", "")
    is_cudnns_own = re.search("NOT_SUPPORTED|no deterministic algorithm|where the CPU gives", reason)
    assert call.engine == "cudnn" or is_cudnns_own, reason


def compare_convolution(spec, batch, dtype="float32"):
    x, dy = normal(batch, *spec.input_shape, dtype=dtype), normal(batch, *spec.output_shape, dtype=dtype, seed=1)
    kernel = normal(*spec.kernel_shape, dtype=dtype, seed=2)
    return [
        compare_kernel("conv", spec, x, kernel),
        compare_kernel("conv_input_gradient", spec, dy, kernel),
        compare_kernel("conv_kernel_gradient", spec, x, dy),
    ]


def test_the_usual_convolution_is_cudnns():
    calls = compare_convolution(ConvSpec((Axis(8, 3, 1, 1, 1, 1),) * 2, 16, 32), 4)
    assert [call.engine for call in calls] == ["cudnn"] * 3, [call.passed_over for call in calls]


def test_every_engine_passes_its_check():
    engines = backend.engines()
    assert engines["cudnn"] and engines["cuda"] and engines["matmul"], engines
    assert "LAYERKIT_DEVICE=cpu" in engines["native"].detail


@examples
@given(axes(), st.integers(1, 3), st.integers(1, 3), st.integers(1, 3), st.integers(0, 3))
def test_convolution(axes, groups, channels, filters, batch):
    for call in compare_convolution(ConvSpec(axes, groups * channels, groups * filters, groups), batch):
        assert_cudnn_had_its_turn(call)


@examples
@given(axes(pooling=True), st.integers(0, 2), st.sampled_from([None, 0.0, -np.inf, np.nan]))
def test_max_pooling(axes, batch, repeated):
    spec = PoolSpec(axes, 2)
    x, dy = normal(batch, *spec.input_shape), normal(batch, *spec.output_shape, seed=1)
    if repeated is not None:
        x[x < 0.5] = repeated
    compare_fused("max_pool", spec, x)
    compare_fused("max_pool_gradient", spec, dy, x, pool.max_pool(spec, x))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("size", "window", "stride"), [(5, 2, 2), (2, 4, 3), (7, 2, 3)])
def test_max_pooling_with_partial_windows(size, window, stride, dtype):
    spec = PoolSpec((pooling_axis(size, window, stride, "valid", False),), 2, ignore_border=False)
    x, dy = normal(3, *spec.input_shape, dtype=dtype), normal(3, *spec.output_shape, dtype=dtype)
    compare_fused("max_pool", spec, x)
    compare_fused("max_pool_gradient", spec, dy, x, pool.max_pool(spec, x))


@examples
@given(axes(pooling=True), st.integers(0, 2), st.sampled_from(["inside", "window"]))
def test_average_pooling(axes, batch, divisor):
    spec = PoolSpec(axes, 2, divisor)
    assert_cudnn_had_its_turn(compare_kernel("average_pool", spec, normal(batch, *spec.input_shape)))
    assert_cudnn_had_its_turn(compare_kernel("average_pool_gradient", spec, normal(batch, *spec.output_shape)))


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("shape", [(5, 3), (2, 4, 3), (2, 3, 4, 5), (2, 2, 3, 2, 4), (1, 3), (0, 2, 3), (70_000, 1)])
def test_batch_normalization(shape, relu):
    spec, x, dy = NormSpec(1e-3, relu), normal(*shape) * 2 + 1, normal(*shape, seed=1)
    gamma, beta = normal(shape[-1], seed=2), normal(shape[-1], seed=3)
    _, mean, variance = normalization.batch_norm(spec, x, gamma, beta)
    assert_cudnn_had_its_turn(compare_kernel("batch_norm", spec, x, gamma, beta))
    assert_cudnn_had_its_turn(compare_kernel("batch_norm_gradient", spec, dy, x, gamma, beta, mean, variance))
    assert_cudnn_had_its_turn(compare_kernel("normalize", spec, x, gamma, beta, beta, variance + 1))


@pytest.mark.parametrize("fill_mode", warp.FILL_MODES)
def test_warp(fill_mode):
    transforms = np.float32([[0.9, 0.3, -4, -0.2, 1.1, 3, 0, 0], [1, 0, 0.5, 0, 1, -9, 0.01, 0.02]])
    compare_kernel("warp", warp.Border(fill_mode, 0.5), normal(2, 5, 7, 3), transforms)


def test_a_constant_channel_has_no_negative_variance():
    x, ones = devices.to_device(np.full((4, 64), 3, "float32")), devices.to_device(np.ones(64, "float32"))
    for epsilon in (1e-5, 1e-3, 0.3):
        variance = dispatch.run("batch_norm", NormSpec(epsilon), x, ones, ones)[2].get()
        assert 0 <= variance.min() <= variance.max() < 1e-5


@pytest.mark.parametrize("shape", [(4,), (3, 1), (2, 3, 10), (0, 4)])
def test_softmax(shape):
    x = normal(*shape) * 30
    assert_cudnn_had_its_turn(compare_kernel("softmax", None, x))
    assert_cudnn_had_its_turn(compare_kernel("softmax_gradient", None, normal(*shape), np.abs(normal(*shape, seed=1))))


def test_views_are_read_as_they_lie():
    spec = ConvSpec(PLANE, 3, 2)
    x, kernel = normal(3, 7, 6, 3), normal(1 + 3 * 2 * 3 * 2)
    arguments = lambda x, kernel: (x.swapaxes(1, 2)[::-2], kernel[1:].reshape(spec.kernel_shape))  # noqa: E731
    y = dispatch.run("conv", spec, *arguments(devices.to_device(x), devices.to_device(kernel)))
    assert_close(y.get(), dispatch.kernels_of("matmul")["conv"].function(spec, *arguments(x, kernel)))


PARTIAL = PoolSpec((pooling_axis(5, 2, 2, "valid", False),), 2, ignore_border=False)


@pytest.mark.parametrize(
    ("name", "spec", "arguments", "reason"),
    [
        ("average_pool", PARTIAL, [normal(2, 5, 2)], "ignore_border=False"),
        ("average_pool", PoolSpec(PLANE, 1, "one"), [normal(2, 6, 7, 1)], "sum pooling"),
        ("average_pool", PoolSpec((Axis(2, 2),) * 4, 1), [normal(1, 2, 2, 2, 2, 1)], "at most three axes"),
        ("k_max", 3, [normal(2, 9, 2), None, None], "k-max"),
        ("conv", ConvSpec(PLANE, 1, 1), [normal(1, 6, 7, 1, dtype="d"), normal(3, 2, 1, 1, dtype="d")], "float64"),
    ],
)
def test_what_cudnn_cannot_do_goes_to_matmul_with_a_reason(name, spec, arguments, reason):
    call = compare_kernel(name, spec, *arguments)
    assert call.engine == "matmul"
    assert reason in call.passed_over["cudnn"] or "where the CPU gives" in call.passed_over["cudnn"]


def test_autotuning_keeps_the_numbers():
    with backend.autotune():
        calls = compare_convolution(ConvSpec(PLANE, 3, 4), 2)
    assert all(any("timed" in reason for reason in call.passed_over.values()) for call in calls)


def compare_fused(name, spec, *arguments):
    assert compare_kernel(name, spec, *arguments).engine == "cuda"


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1,), (3, 5), (2, 3, 300), (0, 4), (4, 0), (30_001, 3), (2, 70_000)])
def test_bias_and_activation(shape, dtype):
    x, bias = normal(*shape, dtype=dtype), normal(shape[-1], dtype=dtype, seed=1)
    x.flat[1:2] = np.nan
    for relu, given_bias in [(True, bias), (False, bias), (True, None)]:
        compare_fused("bias_activation", relu, x, given_bias)
    for for_bias, y in [(True, x), (False, x), (True, None)]:
        compare_fused("bias_activation_gradient", for_bias, normal(*shape, dtype=dtype, seed=2), y)


def test_relu_of_a_scalar():
    compare_kernel("bias_activation_gradient", False, np.array(2, "float32"), np.array(1, "float32"))
    assert dispatch.run("bias_activation", True, devices.to_device(np.array(-1, "float32")), None).get() == 0


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(("rows", "classes"), [(0, 3), (4, 1), (5, 10), (4, 33), (4, 256), (4, 1001)])
def test_softmax_crossentropy(rows, classes, dtype):
    logits = normal(rows, classes, dtype=dtype) * 40
    logits[1:2, -1], logits[2:3, 0] = np.nan, -np.inf
    labels = np.linspace(0, classes - 1, rows).astype("int32")
    compare_fused("softmax_crossentropy", None, logits, labels)


@pytest.mark.parametrize("dtype", DTYPES)
def test_dropout_drops_the_same_elements_as_the_cpu(dtype):
    compare_fused("dropout", None, normal(7, 300, dtype=dtype), 0.3, (2**32 - 5, 2**31 + 9, 2**33 + 1))


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(0,), (1,), (40,), (5, 60), (128,), (2000,)])
def test_scatter_rows(shape, dtype):
    ids = np.random.default_rng(0).integers(-9, 9, shape, "int32").clip(0)  # most are padding
    compare_fused("scatter_rows", 11, normal(*shape, 3, dtype=dtype), ids)


def many_weights(seed):
    """More than one launch's table holds, of both types, with an empty one and one larger than the grid."""
    shapes = [(3, 2), (), (0,), *[(size,) for size in range(1, 225)], (140_000,)]
    return [np.asarray(normal(*shape, dtype=DTYPES[index == 5], seed=seed)) for index, shape in enumerate(shapes)]


def test_optimizer_step_on_many_weights():
    slots = [[mean, np.asarray(mean**2)] for mean in many_weights(2)]
    compare_fused("optimizer_step", update.adam, many_weights(0), many_weights(1), slots, (0.1, 0.2, 0.3, 1e-3))


def every_operation(xp, weight, gradient, slot, a, b):
    clipped = xp.clip(gradient, -a, 1) - xp.minimum(weight, b) * xp.maximum(0.5, slot) + xp.sign(weight) / (1 - b**2)
    smooth = xp.log(1 + xp.exp(-abs(slot))) + xp.sqrt(xp.square(weight) + 2**a) + xp.power(xp.abs(slot), np.float32(3))
    tests = (weight < a) * slot + (weight <= b) * slot - (slot >= 0) * slot + (slot != gradient) * slot
    return xp.where(gradient > 0, clipped, 2 / smooth), xp.where(slot == gradient, 1.0, tests)


@pytest.mark.parametrize("dtype", DTYPES)
def test_a_traced_rule_computes_what_numpy_does(dtype):
    weight, gradient, slot = (normal(200, dtype=dtype, seed=seed) for seed in range(3))
    slot[:9], weight[9:12], gradient[12] = gradient[:9], 0, np.nan
    compare_fused("optimizer_step", every_operation, [weight], [gradient], [[slot]], (0.3, -0.5))


@pytest.mark.parametrize(
    ("rule", "reason"),
    [
        (lambda xp, weight, gradient, rate: (weight - xp.cos(gradient) * rate,), "uses cos"),
        (lambda xp, weight, gradient, rate: (weight - gradient if weight > 0 else weight,), "branches"),
    ],
)
def test_a_rule_that_cannot_be_traced_goes_to_matmul(rule, reason):
    call = compare_kernel("optimizer_step", rule, [normal(1)], [normal(1, seed=1)], [[]], (0.1,))
    assert call.engine == "matmul" and reason in call.passed_over["cuda"]


@pytest.mark.parametrize(("where", "value"), [(0, 1e38), (1, np.nan), (-1, np.inf), (5, -np.inf), (-2, np.nan)])
def test_all_finite(where, value):
    arrays = many_weights(0)
    arrays[where].reshape(-1)[-1] = value
    compare_fused("all_finite", None, arrays)


@pytest.mark.parametrize("cell", ["simple", "gru", "lstm"])
@pytest.mark.parametrize(
    ("options", "batch", "is_given", "dtype"),
    [
        ({}, 3, False, "float32"),
        ({}, 0, True, "float32"),
        ({"directions": 2, "zeroes_masked": True}, 3, True, "float32"),
        ({"backwards": True, "relu": True}, 3, True, "float64"),
        ({"gives_sequences": False}, 1, True, "float32"),
    ],
)
def test_recurrent_cells(cell, options, batch, is_given, dtype):
    spec, seeds = RecurrentSpec(cell, 5, 2, 3, saves=True, **options), iter(range(99))

    def drawn(*shape, is_there=True):
        return normal(*shape, dtype=dtype, seed=next(seeds)) / 2 if is_there else None

    def states():
        return [drawn(batch, spec.directions * 3, is_there=is_given and index < spec.state_count) for index in (0, 1)]

    given = drawn(batch, 5, 2), drawn(batch, 5) > -0.2 if is_given else None, states()[0]
    shapes = (2, spec.width), (3, spec.width), (2, spec.width) if cell == "gru" else (spec.width,)
    weights, first = [drawn(*shape) for shape in shapes * spec.directions], states()
    compare_fused("recur", spec._replace(saves=False), *given, *first, *weights)
    compare_fused("recur", spec, *given, *first, *weights)
    saved = recurrent.recur(spec, *given, *first, *weights)[3:]
    upstream = drawn(batch, 5, spec.directions * 3, is_there=spec.gives_sequences), *states()
    wanted = True, True, cell == "lstm", *[True] * len(weights)
    compare_fused("recur_gradient", spec, *given, upstream, saved, wanted, *weights)


@pytest.mark.parametrize("shape", [(1, 1001, 3), (3, 700, 2), (2, 5, 4)])
def test_sums_in_two_stages(shape):
    for name in ("sum", "global_average", "moments"):
        compare_kernel(name, None, normal(*shape) + 1)
