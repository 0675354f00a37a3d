"""The check at first use: tiny cases that an engine runs on a GPU, against the matmul engine on the CPU."""

import math
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import nest
from layerkit.backend import devices, dispatch
from layerkit.backend.dispatch import EngineStatus, Unsupported
from layerkit.backend.errors import Faulty, Unavailable
from layerkit.backend.expression import Expr
from layerkit.backend.geometry import Axis, ConvSpec, NormSpec, PoolSpec, RecurrentSpec
from layerkit.backend.gpus import one_line
from layerkit.backend.matmul import normalization, pointwise, pool, recurrent, update

# Of the largest expected value. The check looks for faults, which are gross, and must let any algorithm's rounding by.
_TOLERANCE, _HALF_TOLERANCE = 1e-3, 2e-2
_BATCH = 2
_CAPABILITY = 75, 76  # the values of cudaDeviceAttr for its major and minor number


class Case(NamedTuple):
    kernel: str
    title: str
    spec: Hashable
    arguments: tuple[Any, ...]
    # NaN and infinities, where libraries differ without being at fault. A mismatch costs only this kernel.
    is_convention: bool = False


class Report(NamedTuple):
    agreed: int
    declined: dict[str, str]  # the kernels that follow another convention, and how
    refused: list[str]  # the cases that it would not run, and why


reports: dict[tuple[str, int], Report] = {}  # by engine and GPU, for those that passed
_statuses: dict[tuple[str, int], EngineStatus] = {}


def _values(*shape: int) -> np.ndarray:
    """Distinct numbers from -2 to 2, with so few bits that TF32 holds them exactly."""
    size = math.prod(shape)
    ranks = np.random.default_rng(shape).permutation(size) - size // 2
    return (ranks / 2 ** max(size.bit_length() - 2, 0)).astype("float32").reshape(shape)


def _convolution(title: str, spec: ConvSpec) -> Iterator[Case]:
    x, kernel, dy = _values(_BATCH, *spec.input_shape), _values(*spec.kernel_shape), _values(_BATCH, *spec.output_shape)
    yield Case("conv", title, spec, (x, kernel))
    yield Case("conv_input_gradient", title, spec, (dy, kernel))
    yield Case("conv_kernel_gradient", title, spec, (x, dy))


def _max_pooling(title: str, spec: PoolSpec, change: Callable[[np.ndarray], Any] | None = None) -> Iterator[Case]:
    x, dy = _values(_BATCH, *spec.input_shape), _values(_BATCH, *spec.output_shape)
    x = x if change is None else change(x).astype("float32")
    yield Case("max_pool", title, spec, (x,))
    yield Case("max_pool_gradient", title, spec, (dy, x, pool.max_pool(spec, x)))


def _average_pooling(title: str, spec: PoolSpec) -> Iterator[Case]:
    yield Case("average_pool", title, spec, (_values(_BATCH, *spec.input_shape),))
    yield Case("average_pool_gradient", title, spec, (_values(_BATCH, *spec.output_shape),))


def _recurrence(cell: str) -> Iterator[Case]:
    spec = RecurrentSpec(cell, 3, 2, 4, saves=True)
    given = _values(_BATCH, 3, 2), np.array([[True, False, True], [True, True, True]]), None
    weights = _values(2, spec.width), _values(4, spec.width) / 4, _values(spec.width)
    yield Case("recur", cell, spec, (*given, None, None, *weights))
    saved = recurrent.recur(spec, *given, None, None, *weights)[3:]
    upstream, wanted = (_values(_BATCH, 3, 4), None, None), (True, True, cell == "lstm", True, True, True)
    yield Case("recur_gradient", cell, spec, (*given, upstream, saved, wanted, *weights))


_PLANE = Axis(5, 3, 1, 1, 1, 1), Axis(6, 2, 2)
_PLAIN = ConvSpec(_PLANE, 3, 4)  # an engine that refuses this convolution is of no use
_VOLUME = Axis(3, 2), Axis(4, 3, 2, 1, 0, 1), Axis(5, 2, 1, 1, 1, 1)


def _basic_cases() -> Iterator[Case]:
    """All that matmul is asked. Its code is the same on the CPU, and CuPy takes a while to compile each new line."""
    yield from _convolution("a matrix product", ConvSpec((), 5, 3))
    yield from _convolution("two dimensions", _PLAIN)
    yield from _max_pooling("two dimensions", PoolSpec(_PLANE, 3))
    yield Case("softmax_crossentropy", "7 classes", None, (_values(3, 7), np.array([6, 0, 2], "int32")))


def _all_cases() -> Iterator[Case]:
    yield from _basic_cases()
    yield from _convolution("one dimension, dilated and causal", ConvSpec((Axis(9, 3, 1, 2, 4, 0),), 2, 3))
    yield from _convolution("three dimensions", ConvSpec(_VOLUME, 2, 3))
    yield from _convolution("groups", ConvSpec(_PLANE, 4, 6, 2))
    yield from _convolution("depthwise", ConvSpec(_PLANE, 4, 4, 4))
    yield from _convolution("float16", ConvSpec(_PLANE, 8, 8, half="float16"))
    yield from _convolution("a matrix product in float16", ConvSpec((), 5, 3, half="float16"))
    yield Case("batched_product", "float16", "float16", (_values(2, 3, 4), _values(2, 4, 5)))
    yield from _max_pooling("ties", PoolSpec(_PLANE, 3), np.sign)
    yield from _max_pooling("nan", PoolSpec(_PLANE, 3), lambda x: np.where(x < 1, np.nan, x))
    yield from _max_pooling("-inf", PoolSpec(_PLANE, 3), lambda x: np.where(x < 1, -np.inf, x))
    yield from _max_pooling("three dimensions", PoolSpec(_VOLUME, 2))
    yield from _average_pooling("padding left out", PoolSpec(_PLANE, 3))
    yield from _average_pooling("padding counted", PoolSpec(_PLANE, 3, "window"))
    yield from _average_pooling("three dimensions", PoolSpec(_VOLUME, 2))

    x, dy, gamma, beta = _values(2, 3, 5), _values(5, 3, 2).T.copy(), _values(5) + 3, _values(5)
    for spec in (NormSpec(1e-3), NormSpec(0.5, relu=True)):
        _, mean, variance = normalization.batch_norm(spec, x, gamma, beta)
        yield Case("batch_norm", str(spec), spec, (x, gamma, beta))
        yield Case("batch_norm_gradient", str(spec), spec, (dy, x, gamma, beta, mean, variance))
        yield Case("normalize", str(spec), spec, (x, gamma, beta, mean + 1, variance))
    yield Case("softmax", "large logits", None, (x + 500,))
    yield Case("softmax", "-inf", None, (np.where(np.arange(5) % 2, -np.inf, x).astype("float32"),), True)
    yield Case("softmax", "nan", None, (np.where(x < -1.5, np.nan, x),), True)
    yield Case("softmax_gradient", "5 classes", None, (dy, pointwise.softmax(None, x)))
    yield Case("softmax_crossentropy", "700 classes", None, (_values(2, 700) * 9, np.array([699, 3], "int32")))

    yield Case("bias_activation", "a bias and ReLU", True, (np.where(x < -1.5, np.nan, x), beta))
    yield Case("bias_activation_gradient", "a bias and ReLU", True, (dy, np.maximum(x, 0)))
    scaled = Expr((("multiply", (~0, ~1)), ("round_float16", (0,)), ("less", (1, ~2))), (1, 2))
    yield Case("map", "a broadcast and a test", scaled, (x / 3, gamma, dy))
    for cell in ("lstm", "gru"):
        yield from _recurrence(cell)
    yield Case("dropout", "a rate of 0.4", None, (x, 0.4, (0x9E3779B9, 0xFEDCBA98, 7)))
    yield Case("scatter_rows", "repeated rows", 4, (_values(6, 5), np.array([3, 0, 3, 1, 0, 3], "int32")))
    yield Case("all_finite", "finite values", None, ([x, beta],))
    yield Case("all_finite", "an infinity", None, ([x, np.append(_values(600), np.float32("inf"))],))
    weights = [_values(600), x]
    slots = [[weight / 2, weight**2 + 1] for weight in weights]
    yield Case("optimizer_step", "Adam", update.adam, (weights, [1 - w for w in weights], slots, (0.5, 0.1, 0.2, 0.3)))


def _results(engine: str, case: Case, xp: Any) -> list[np.ndarray]:
    arguments = nest.map_leaves(lambda leaf: xp.array(leaf) if devices.is_array(leaf) else leaf, case.arguments)
    results = dispatch.kernels_of(engine)[case.kernel].function(case.spec, *arguments)
    # The arguments count too: the optimizer writes to them, and no other kernel may.
    return [np.asarray(devices.to_host(leaf)) for leaf in nest.flatten([results, arguments]) if leaf is not None]


def _difference(actual: np.ndarray, expected: np.ndarray, tolerance: float) -> str | None:
    if (actual.shape, actual.dtype) != (expected.shape, expected.dtype):
        return f"{actual.dtype}{actual.shape} where the CPU gives {expected.dtype}{expected.shape}"
    allowed = tolerance * float(np.abs(expected[np.isfinite(expected)]).max(initial=0))
    wrong = ~np.isclose(actual, expected, 0, allowed, equal_nan=True)
    if not wrong.any():
        return None
    return (
        f"{wrong.sum()} of {wrong.size} values wrong, the first {actual[wrong][0]:.6g}"
        f" where the CPU gives {expected[wrong][0]:.6g}"
    )


def _mismatch(engine: str, case: Case, cupy: Any) -> str | None:
    pairs = zip(_results(engine, case, cupy), _results("matmul", case, np), strict=True)
    tolerance = _HALF_TOLERANCE if getattr(case.spec, "half", None) else _TOLERANCE
    difference = next(filter(None, (_difference(*pair, tolerance) for pair in pairs)), None)
    return difference and f"{case.kernel} ({case.title}) gave {difference}"


def _cure(engine: str, cupy: Any, index: int, error: Exception | None = None) -> str:
    if isinstance(error, MemoryError):
        return "Free some of the GPU's memory"
    if engine == "cudnn" and [cupy.cuda.runtime.deviceGetAttribute(each, index) for each in _CAPABILITY] < [7, 5]:
        return "cuDNN 9.11 dropped GPUs this old: pip install 'nvidia-cudnn-cu12<9.11'"
    return "See that the driver, CuPy and cuDNN are for one version of CUDA"


def verify(engine: str, cupy: Any, index: int) -> Report:
    """Runs the cases that the engine takes on one GPU, and raises `Faulty` at the first that goes wrong."""
    kernels, agreed, declined, refused = dispatch.kernels_of(engine), 0, dict[str, str](), list[str]()

    def fault(problem: str, error: Exception | None = None) -> Faulty:
        return Faulty(f"{engine} failed its check on gpu:{index}: {problem}. {_cure(engine, cupy, index, error)}")

    with np.errstate(all="ignore"):
        for case in _basic_cases() if engine == "matmul" else _all_cases():
            if case.kernel not in kernels or kernels[case.kernel].objection(case.spec, "float32"):
                continue
            try:
                with cupy.cuda.Device(index):
                    mismatch = _mismatch(engine, case, cupy)
            except Unsupported as error:
                refused.append(f"{case.kernel} ({case.title}): {error}")
                if (case.kernel, case.spec) == ("conv", _PLAIN):
                    raise fault(f"it refused {refused[-1]}") from None
                continue
            except Exception as error:
                raise fault(f"{case.kernel} ({case.title}) raised {one_line(error)}", error) from None
            if mismatch is None:
                agreed += 1
            elif case.is_convention:
                declined.setdefault(case.kernel, mismatch)
            else:
                raise fault(mismatch)
    if not agreed:
        raise fault("it refused every case")
    reports[engine, index] = Report(agreed, declined, refused)
    return reports[engine, index]


def checked_status(engine: str, load: Callable[[], str], lacks: dict[str, str]) -> EngineStatus:
    """The status of an engine on the current GPU.

    `load` registers its kernels and returns its version. `lacks` explains, for users, kernels that it does not have.
    """
    cupy = devices.namespace()
    key = engine, cupy.cuda.runtime.getDevice()
    if key not in _statuses:
        try:
            version = load()
            _statuses[key] = EngineStatus(True, version, lacks | verify(engine, cupy, key[1]).declined)
        except Unavailable as error:
            _statuses[key] = EngineStatus(False, str(error), is_faulty=isinstance(error, Faulty))
            if isinstance(error, Faulty):
                warnings.warn(f"The next engine takes over, because {error}", RuntimeWarning, stacklevel=2)
    return _statuses[key]
