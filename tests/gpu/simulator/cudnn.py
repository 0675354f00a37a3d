"""Stands in for the cuDNN calls that need a GPU, as NVIDIA's reference describes them.

Descriptors are the real library's. Sizes, strides and padding are read back from them and applied to the raw pointers,
so a wrong layout gives wrong numbers. No arithmetic is shared with layerkit.
"""

import ctypes
import functools
import itertools
from ctypes import byref, c_int, c_void_p

import numpy as np

from layerkit.backend.cudnn import binding
from tests.gpu.simulator import device
from tests.gpu.simulator.memory import view

NOT_SUPPORTED, EXECUTION_FAILED = 3000, 5000
DEFAULT_MATH, ALLOW_CONVERSION, FMA_MATH = 0, 2, 3
# By algorithm, in the order of the heuristic's liking: status, whether deterministic, workspace, and time.
ALGORITHMS = {
    4: (NOT_SUPPORTED, True, 0, 0.1),
    0: (0, False, 0, 0.2),
    5: (0, True, 1 << 40, 0.3),
    1: (0, True, 4096, 0.9),
    2: (0, True, 0, 0.5),
}

_TYPES = {0: "float32", 2: "float16", 9: "bfloat16"}

handles: dict[int, int] = {}  # the GPU of each that is alive
convolutions: list[tuple[int, int]] = []  # the algorithm and math type of each that has run
_real, _numbers = ctypes.CDLL(next(binding._places())), itertools.count(1)


def _get(name, descriptor, *results):
    assert _real[name](c_void_p(descriptor), *results) == 0, name


def _lists(count):
    return [(c_int * 8)() for _ in range(count)]


def _tensor_layout(descriptor):
    kind, rank, (sizes, strides) = c_int(), c_int(), _lists(2)
    _get("cudnnGetTensorNdDescriptor", descriptor, 8, byref(kind), byref(rank), sizes, strides)
    assert rank.value in (4, 5)
    return sizes[: rank.value], strides[: rank.value], _TYPES[kind.value]


def _tensor(descriptor, address):
    """`(N, C, *spatial)`."""
    return view(address, *_tensor_layout(descriptor))


def _filters(descriptor, address):
    """`(K, C / groups, *window)`."""
    kind, layout, rank, (sizes,) = c_int(), c_int(), c_int(), _lists(1)
    _get("cudnnGetFilterNdDescriptor", descriptor, 8, byref(kind), byref(layout), byref(rank), sizes)
    count, channels, *window = sizes[: rank.value]
    if layout.value == 0:
        return view(address, (count, channels, *window), dtype=_TYPES[kind.value])
    return np.moveaxis(view(address, (count, *window, channels), dtype=_TYPES[kind.value]), -1, 1)


def _write(target, values, alpha, beta):
    assert target.shape == values.shape
    alpha, beta = view(alpha, (1,))[0], view(beta, (1,))[0]
    target[...] = alpha * values + (beta * target if beta else 0)


def _taps(x, y, window, padding, strides, dilation):
    """For each tap, earliest first: its place in the window, and the slices of x and of y that it joins."""
    axes = []
    for size, count, width, pad, stride, step in zip(
        x.shape[2:], y.shape[2:], window, padding, strides, dilation, strict=True
    ):
        assert count == 1 + (size + 2 * pad - ((width - 1) * step + 1)) // stride
        axes.append([])
        for tap in range(width):
            if outputs := [out for out in range(count) if 0 <= out * stride - pad + tap * step < size]:
                first, last = (out * stride - pad + tap * step for out in (outputs[0], outputs[-1]))
                axes[-1].append((tap, slice(first, last + 1, stride), slice(outputs[0], outputs[-1] + 1)))
    for combination in itertools.product(*axes):
        yield tuple((Ellipsis, *part) for part in zip(*combination, strict=True))


def _setting(name, convolution):
    value = c_int()
    _get(name, convolution, byref(value))
    return value.value


def _convolve(direction, alpha, a_desc, a, b_desc, b, convolution, algorithm, workspace, size, beta, c_desc, c):
    status, _, needed, _ = ALGORITHMS[algorithm]
    if status:
        return status
    view(workspace, (size,), dtype="uint8")[:] = 1
    assert size >= needed
    convolutions.append((algorithm, _setting("cudnnGetConvolutionMathType", convolution)))
    roles = {"Forward": "xwy", "BackwardData": "wyx", "BackwardFilter": "xyw"}[direction]
    given = dict(zip(roles, [(a_desc, a), (b_desc, b), (c_desc, c)], strict=True))
    arrays = {"x": _tensor(*given["x"]), "w": _filters(*given["w"]), "y": _tensor(*given["y"])}
    (dtype,) = {array.dtype.name for array in arrays.values()}
    device.traffic.product_types.append(dtype)
    target, arrays = arrays[roles[2]], {role: array.astype("float64") for role, array in arrays.items()}
    arrays[roles[2]] = np.zeros(target.shape)
    x, w, y = arrays.values()

    rank, mode, kind, geometry = c_int(), c_int(), c_int(), _lists(3)
    _get("cudnnGetConvolutionNdDescriptor", convolution, 3, byref(rank), *geometry, byref(mode), byref(kind))
    groups = _setting("cudnnGetConvolutionGroupCount", convolution)
    assert kind.value == 0 and len(x) == len(y) and (x.shape[1], y.shape[1]) == (w.shape[1] * groups, len(w))
    if mode.value == 0:
        w = np.flip(w, range(2, w.ndim))
    x, y = (each.reshape(len(each), groups, -1, *each.shape[2:], copy=False) for each in (x, y))
    w = w.reshape(groups, -1, *w.shape[1:], copy=False)
    for tap, into, out in _taps(arrays["x"], arrays["y"], w.shape[3:], *(each[: rank.value] for each in geometry)):
        if direction == "Forward":
            y[out] += np.einsum("ngc...,gkc->ngk...", x[into], w[tap], dtype="float64")
        elif direction == "BackwardData":
            x[into] += np.einsum("ngk...,gkc->ngc...", y[out], w[tap], dtype="float64")
        else:
            flat_x, flat_y = (each.reshape(*each.shape[:3], -1) for each in (x[into], y[out]))
            w[tap] += np.einsum("ngcp,ngkp->gkc", flat_x, flat_y, dtype="float64")
    _write(target, arrays[roles[2]], alpha, beta)


def _propose(order, convolution, room, count, proposals):
    allows_tf32 = _setting("cudnnGetConvolutionMathType", convolution) != FMA_MATH
    count[0] = min(room, len(order))
    for index, algorithm in enumerate(order[:room]):
        status, is_deterministic, memory, time = ALGORITHMS[algorithm]
        math_type = ALLOW_CONVERSION if allows_tf32 else DEFAULT_MATH
        proposals[index] = binding.AlgoPerf(algorithm, status, time, memory, is_deterministic, math_type)


def _guess(a_desc, b_desc, convolution, c_desc, *ranking):
    _propose(list(ALGORITHMS), convolution, *ranking)


def _find(a_desc, a, b_desc, b, convolution, c_desc, c, room, count, proposals, workspace, size):
    view(workspace, (size,), dtype="uint8")[:] = 1
    _propose(sorted(ALGORITHMS, key=lambda each: ALGORITHMS[each][3]), convolution, room, count, proposals)


def _workspace_size(a_desc, b_desc, convolution, c_desc, algorithm, size):
    status, _, size[0], _ = ALGORITHMS[algorithm]
    return status


def _pooling(descriptor, x, y):
    """The taps, and the divisor of an average."""
    mode, nan, rank, geometry = c_int(), c_int(), c_int(), _lists(3)
    _get("cudnnGetPoolingNdDescriptor", descriptor, 3, byref(mode), byref(nan), byref(rank), *geometry)
    window, padding, strides = (each[: rank.value] for each in geometry)
    assert mode.value in (1, 2), "cuDNN's maximum starts at -FLT_MAX, and so is not ours"
    assert x.shape[:2] == y.shape[:2] and all(np.less(padding, window))
    taps, inside = list(_taps(x, y, window, padding, strides, [1] * rank.value)), np.zeros(y.shape)
    for _, _, out in taps:
        inside[out] += 1
    return taps, np.prod(window) if mode.value == 1 else inside


def _pool(descriptor, alpha, x_desc, x, beta, y_desc, y):
    x, y = _tensor(x_desc, x), _tensor(y_desc, y)
    (taps, divisor), result = _pooling(descriptor, x, y), np.zeros(y.shape)
    for _, into, out in taps:
        result[out] += x[into]
    _write(y, result / divisor, alpha, beta)


def _pool_backward(descriptor, alpha, y_desc, y, dy_desc, dy, x_desc, x, beta, dx_desc, dx):
    x, dy = _tensor(x_desc, x), _tensor(dy_desc, dy)
    (taps, divisor), result = _pooling(descriptor, x, _tensor(y_desc, y)), np.zeros(x.shape)
    for _, into, out in taps:
        result[into] += (dy / divisor)[out]
    _write(_tensor(dx_desc, dx), result, alpha, beta)


def _shared_axes(mode):
    return (0,) if mode == 0 else (0, 2, 3)


def _infer(mode, alpha, beta, x_desc, x, y_desc, y, vector, *rest):
    *addresses, epsilon = rest
    scale, bias, mean, variance = (_tensor(vector, address) for address in addresses)
    _write(_tensor(y_desc, y), bias + scale * (_tensor(x_desc, x) - mean) / np.sqrt(epsilon + variance), alpha, beta)


def _train(mode, alpha, beta, x_desc, x, y_desc, y, vector, scale, bias, factor, mean, variance, epsilon, *saved):
    assert mean is None and variance is None, "running statistics are not simulated"
    x = _tensor(x_desc, x).astype("float64")
    mean, variance = x.mean(_shared_axes(mode), keepdims=True), x.var(_shared_axes(mode), keepdims=True)
    normal = (x - mean) / np.sqrt(variance + epsilon)
    _write(_tensor(y_desc, y), normal * _tensor(vector, scale) + _tensor(vector, bias), alpha, beta)
    _tensor(vector, saved[0])[...], _tensor(vector, saved[1])[...] = mean, 1 / np.sqrt(variance + epsilon)


def _train_backward(mode, alpha, beta, vector_alpha, vector_beta, x_desc, x, dy_desc, dy, dx_desc, dx, vector, *rest):
    scale, dscale, dbias, mean, inverse = (_tensor(vector, address) for address in (*rest[:3], *rest[4:]))
    dy, normal = _tensor(dy_desc, dy).astype("float64"), (_tensor(x_desc, x) - mean) * inverse
    total = functools.partial(np.sum, axis=_shared_axes(mode), keepdims=True)
    _write(dscale, total(dy * normal), vector_alpha, vector_beta)
    _write(dbias, total(dy), vector_alpha, vector_beta)
    centered = dy - (total(dy) + normal * total(dy * normal)) * scale.size / dy.size
    _write(_tensor(dx_desc, dx), scale * inverse * centered, alpha, beta)


def _softmax(algorithm, mode, alpha, x_desc, x, beta, y_desc, y):
    x, axes = _tensor(x_desc, x), (1,) if mode else (1, 2, 3)
    assert algorithm != 2
    exponentials = np.exp(x - x.max(axes, keepdims=True) if algorithm else x)
    _write(_tensor(y_desc, y), exponentials / exponentials.sum(axes, keepdims=True), alpha, beta)


def _softmax_backward(algorithm, mode, alpha, y_desc, y, dy_desc, dy, beta, dx_desc, dx):
    y, dy = _tensor(y_desc, y), _tensor(dy_desc, dy)
    _write(_tensor(dx_desc, dx), y * dy - y * (y * dy).sum((1,) if mode else (1, 2, 3), keepdims=True), alpha, beta)


def _create(handle):
    handle[0] = next(_numbers)
    handles[handle[0]] = device.cupy.cuda.runtime.getDevice()
    return 0


def _destroy(handle):
    del handles[handle]
    return 0


def as_c_function(name, body):
    """Arguments reach `body` as they would reach C."""
    return ctypes.PYFUNCTYPE(c_int, *binding.SIGNATURES[name])(device.guarded(body, EXECUTION_FAILED))


def _with_handle(name, body, is_launch):
    def call(handle, *arguments):
        assert handles[handle] == device.cupy.cuda.runtime.getDevice()
        if is_launch:
            device.traffic.launches.append(name)
        with np.errstate(all="ignore"):
            return (body(*arguments) or 0) if device.computes or not is_launch else 0

    return as_c_function(name, call)


def install():
    queries = {"cudnnSetStream": lambda stream: 0}
    launches = {
        "cudnnPoolingForward": _pool,
        "cudnnPoolingBackward": _pool_backward,
        "cudnnBatchNormalizationForwardInference": _infer,
        "cudnnBatchNormalizationForwardTraining": _train,
        "cudnnBatchNormalizationBackward": _train_backward,
        "cudnnSoftmaxForward": _softmax,
        "cudnnSoftmaxBackward": _softmax_backward,
    }
    for direction in ("Forward", "BackwardData", "BackwardFilter"):
        launches[f"cudnnConvolution{direction}"] = functools.partial(_convolve, direction)
        queries[f"cudnnGetConvolution{direction}Algorithm_v7"] = _guess
        queries[f"cudnnFindConvolution{direction}AlgorithmEx"] = _find
        queries[f"cudnnGetConvolution{direction}WorkspaceSize"] = _workspace_size
    binding.library().functions.update(
        {name: _with_handle(name, body, name in launches) for name, body in (queries | launches).items()},
        cudnnCreate=as_c_function("cudnnCreate", _create),
        cudnnDestroy=as_c_function("cudnnDestroy", _destroy),
    )
