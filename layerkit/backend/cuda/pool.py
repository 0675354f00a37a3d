"""Max pooling and its gradient. cuDNN's starts each maximum at the least finite number, and pads only evenly."""

import functools
from typing import Any

import cupy
import numpy as np

from layerkit.backend.cuda.launch import Program, blocks_for, contiguous, floats_only
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Unsupported, register_kernel
from layerkit.backend.geometry import Axis, PoolSpec

_RANK = 3
_WINDOWS = """
struct Axis { int size, count, window, stride, before; };  // `count` is that of the windows
struct Windows { Axis axes[3]; int channels; };
struct Box { int first[3], end[3]; };
#define FOR_BOX(box, a, b, c) \\
    for (int a = box.first[0]; a < box.end[0]; a++) \\
        for (int b = box.first[1]; b < box.end[1]; b++) \\
            for (int c = box.first[2]; c < box.end[2]; c++)
// The place of an element of the input (`size`) or output (`count`), and where an element at a place lies.
#define FIND(i, extent) \\
    int at[3]; \\
    unsigned sample = (unsigned)i / w.channels; \\
    const unsigned channel = (unsigned)i % w.channels; \\
    for (int k = 2; k >= 0; k--) at[k] = sample % w.axes[k].extent, sample /= w.axes[k].extent;
#define OFFSET(extent, a, b, c) \\
    ((((sample * w.axes[0].extent + a) * w.axes[1].extent + b) * w.axes[2].extent + c) * w.channels + channel)

// The part of a window that is not padding.
__device__ Box window_at(const Windows& w, int a, int b, int c) {
    const int at[3] = {a, b, c};
    Box box;
    for (int k = 0; k < 3; k++) {
        const int start = at[k] * w.axes[k].stride - w.axes[k].before;
        box.first[k] = max(start, 0), box.end[k] = min(start + w.axes[k].window, w.axes[k].size);
    }
    return box;
}
"""
_MAX_POOL = Program(
    "max_pool",
    "const T* x, T* y, Index size, const Windows w",
    """
    FOR_EACH(i, size) {
        FIND(i, count)
        const Box window = window_at(w, at[0], at[1], at[2]);
        T largest = -__uint_as_float(0x7F800000);
        FOR_BOX(window, a, b, c) largest = maximum(largest, x[OFFSET(size, a, b, c)]);
        y[i] = largest;
    }
    """,
    _WINDOWS,
)
# Each input gathers from the windows that it wins, so no two threads add to one place.
_MAX_POOL_GRADIENT = Program(
    "max_pool_gradient",
    "const T* dy, const T* x, const T* y, T* dx, Index size, const Windows w",
    """
    FOR_EACH(i, size) {
        FIND(i, size)
        Box covering;
        for (int k = 0; k < 3; k++) {
            const int padded = at[k] + w.axes[k].before, stride = w.axes[k].stride;
            covering.first[k] = max(padded - w.axes[k].window + stride, 0) / stride;
            covering.end[k] = min(padded / stride + 1, w.axes[k].count);
        }
        T sum = 0;
        FOR_BOX(covering, a, b, c) {
            const unsigned out = OFFSET(count, a, b, c);
            if (wins(x[i], y[out]) && winner(w, window_at(w, a, b, c), x, y[out], sample, channel) == i) sum += dy[out];
        }
        dx[i] = sum;
    }
    """,
    _WINDOWS
    + """
    __device__ bool wins(T value, T largest) { return value == largest || value != value; }
    __device__ Index winner(const Windows& w, Box window, const T* x, T largest, unsigned sample, unsigned channel) {
        FOR_BOX(window, a, b, c) if (wins(x[OFFSET(size, a, b, c)], largest)) return OFFSET(size, a, b, c);
        return -1;
    }
    """,
)


def _supports(spec: PoolSpec, dtype: str) -> bool | str:
    if len(spec.axes) > _RANK or any(axis.dilation != 1 for axis in spec.axes):
        return "pools along at most three axes, without dilation"
    return floats_only(spec, dtype)


@functools.lru_cache(maxsize=2048)
def _windows(spec: PoolSpec) -> Any:
    axes = [Axis(1, 1)] * (_RANK - len(spec.axes)) + list(spec.axes)
    words = [n for axis in axes for n in (axis.size, axis.output_size, axis.window, axis.stride, axis.before)]
    return np.array([([*words, spec.in_channels],)], [("words", "int32", len(words) + 1)])


def _launch(program: Program, spec: PoolSpec, shape: tuple[int, ...], *inputs: Array) -> Array:
    result = cupy.empty((len(inputs[0]), *shape), inputs[0].dtype)
    if max(array.size for array in (result, *inputs)) >= 2**32:
        raise Unsupported("takes fewer than 2**32 elements")
    arrays = [contiguous(array, result.dtype) for array in inputs]
    program.launch(result.dtype, (blocks_for(result.size),), *arrays, result, result.size, _windows(spec))
    return result


@register_kernel("max_pool", "cuda", _supports)
def max_pool(spec: PoolSpec, x: Array) -> Array:
    return _launch(_MAX_POOL, spec, spec.output_shape, x)


@register_kernel("max_pool_gradient", "cuda", _supports)
def max_pool_gradient(spec: PoolSpec, dy: Array, x: Array, y: Array) -> Array:
    return _launch(_MAX_POOL_GRADIENT, spec, spec.input_shape, dy, x, y)
