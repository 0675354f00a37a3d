"""Bias with activation, softmax cross-entropy, dropout and an embedding's gradient. None depends on threads' order."""

import cupy
import numpy as np

from layerkit.backend.cuda.launch import THREADS, Program, blocks_for, contiguous, floats_only
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.matmul.conv import sum_rows
from layerkit.backend.matmul.random import Key, drop_threshold

_PARTIAL_SUMS = 1 << 16  # about as many threads as keep a GPU busy
_RUN = 128  # as many terms as one thread adds in about the time of a launch

_BIAS_ACTIVATION = Program(
    "bias_activation",
    "const T* x, const T* bias, T* y, Index size, Index channels, Index relu",
    """
    FOR_EACH(i, size) {
        T value = bias ? x[i] + bias[i % channels] : x[i];
        y[i] = relu ? maximum(value, (T)0) : value;
    }
    """,
)


@register_kernel("bias_activation", "cuda", floats_only)
def bias_activation(relu: bool, x: Array, bias: Array | None) -> Array:
    x, y = contiguous(x, x.dtype), cupy.empty(x.shape, x.dtype)
    bias, channels = (None, 1) if bias is None else (contiguous(bias, x.dtype), bias.size)
    _BIAS_ACTIVATION.launch(x.dtype, (blocks_for(x.size),), x, bias, y, x.size, channels, int(relu))
    return y


# `lanes` is a multiple of the number of channels, so each lane stays in one channel.
_BIAS_ACTIVATION_GRADIENT = Program(
    "bias_activation_gradient",
    "const T* dy, const T* y, T* dx, T* sums, Index size, Index lanes",
    """
    FOR_EACH(lane, lanes) {
        double sum = 0;
        for (Index i = lane; i < size; i += lanes) {
            T gradient = !y || y[i] > 0 ? dy[i] : (T)0;
            if (y) dx[i] = gradient;
            sum += gradient;
        }
        if (sums) sums[lane] = (T)sum;
    }
    """,
)


@register_kernel("bias_activation_gradient", "cuda", floats_only)
def bias_activation_gradient(sum_for_bias: bool, dy: Array, y: Array | None) -> tuple[Array, Array | None]:
    dx = dy = contiguous(dy, dy.dtype)
    if y is not None:
        y, dx = contiguous(y, dy.dtype), cupy.empty(dy.shape, dy.dtype)
    sums, lanes = None, dy.size
    if sum_for_bias:
        channels = max(dy.shape[-1], 1)
        rows = dy.size // channels
        parts = 1 if rows <= _RUN else min(rows, -(-_PARTIAL_SUMS // channels))
        sums = cupy.empty((parts, dy.shape[-1]), dy.dtype)
        lanes = sums.size
    _BIAS_ACTIVATION_GRADIENT.launch(dy.dtype, (blocks_for(lanes),), dy, y, dx, sums, dy.size, lanes)
    return dx, None if sums is None else sums[0] if len(sums) == 1 else sum_rows(sums)


# A block, of a power of two threads, takes one row.
_SOFTMAX_CROSSENTROPY = Program(
    "softmax_crossentropy",
    "const T* logits, const int* labels, T* losses, T* slopes, Index classes",
    """
    const T* row = logits + blockIdx.x * classes;
    T largest = row[0], total = 0;
    for (Index i = threadIdx.x; i < classes; i += blockDim.x) largest = maximum(largest, row[i]);
    largest = across_block(largest, true);
    for (Index i = threadIdx.x; i < classes; i += blockDim.x) total += exp(row[i] - largest);
    total = across_block(total, false);
    for (Index i = threadIdx.x; i < classes; i += blockDim.x) {
        bool is_label = i == labels[blockIdx.x];
        slopes[blockIdx.x * classes + i] = exp(row[i] - largest) / total - (T)is_label;
        if (is_label) losses[blockIdx.x] = log(total) - (row[i] - largest);
    }
    """,
    f"""
    __device__ T across_block(T value, bool is_maximum) {{
        __shared__ T values[{THREADS}];
        values[threadIdx.x] = value;
        __syncthreads();
        for (unsigned half = blockDim.x / 2; half > 0; half /= 2) {{
            if (threadIdx.x < half) {{
                T a = values[threadIdx.x], b = values[threadIdx.x + half];
                values[threadIdx.x] = is_maximum ? maximum(a, b) : a + b;
            }}
            __syncthreads();
        }}
        value = values[0];
        __syncthreads();
        return value;
    }}
    """,
)


@register_kernel("softmax_crossentropy", "cuda", floats_only)
def softmax_crossentropy(spec: None, logits: Array, labels: Array) -> tuple[Array, Array]:
    (rows, classes), dtype = logits.shape, logits.dtype
    losses, slopes = cupy.empty(rows, dtype), cupy.empty((rows, classes), dtype)
    arguments = contiguous(logits, dtype), contiguous(labels, "int32"), losses, slopes, classes
    _SOFTMAX_CROSSENTROPY.launch(dtype, (rows,), *arguments, threads=32 if classes <= THREADS else THREADS)
    return losses, slopes


_DROPOUT = Program(
    "dropout",
    "const T* x, T* y, Index size, unsigned first, unsigned second, unsigned threshold, T scale",
    "FOR_EACH(i, size) y[i] = mix(mix((unsigned)i + first) ^ second) >= threshold ? x[i] * scale : (T)0;",
    """
    __device__ unsigned mix(unsigned bits) {
        bits = (bits ^ bits >> 16) * 0x85EBCA6Bu;
        bits = (bits ^ bits >> 13) * 0xC2B2AE35u;
        return bits ^ bits >> 16;
    }
    """,
)


@register_kernel("dropout", "cuda", floats_only)
def dropout(spec: None, x: Array, rate: float, key: Key) -> Array:
    x, y, (first, second, start) = contiguous(x, x.dtype), cupy.empty(x.shape, x.dtype), key
    words = map(np.uint32, ((start + first) & 0xFFFFFFFF, second, drop_threshold(rate)))
    _DROPOUT.launch(x.dtype, (blocks_for(x.size),), x, y, x.size, *words, x.dtype.type(1 / (1 - rate)))
    return y


# Atomic additions would come in any order. So the ids are sorted, and the first of each adds up its rows. For a common
# id, such as padding, a first launch has added them in runs.
_SCATTER_ROWS = Program(
    "scatter_rows",
    "const T* dy, const int* ids, const Index* order, T* runs, T* table, Index count, Index width",
    """
    const Index step = table ? 1 : RUN;
    FOR_EACH(i, (count + step - 1) / step * width) {
        Index place = i / width * step, column = i % width, id = ids[order[place]];
        if (table && place > 0 && ids[order[place - 1]] == id) continue;
        T sum = 0;
        do sum += dy[order[place++] * width + column];
        while (place % RUN && place < count && ids[order[place]] == id);
        if (!table) { runs[i] = sum; continue; }
        for (; place < count && ids[order[place]] == id; place += RUN) sum += runs[place / RUN * width + column];
        table[id * width + column] = sum;
    }
    """,
    f"const Index RUN = {_RUN};",
)


@register_kernel("scatter_rows", "cuda", floats_only)
def scatter_rows(row_count: int, dy: Array, ids: Array) -> Array:
    dy, ids, width = contiguous(dy, dy.dtype), contiguous(ids, "int32").ravel(), dy.shape[-1]
    table, order = cupy.zeros((row_count, width), dy.dtype), contiguous(cupy.argsort(ids, kind="stable"), "int64")
    runs = cupy.empty((-(-ids.size // _RUN), width), dy.dtype)
    _SCATTER_ROWS.launch(dy.dtype, (blocks_for(runs.size),), dy, ids, order, runs, None, ids.size, width)
    _SCATTER_ROWS.launch(dy.dtype, (blocks_for(dy.size),), dy, ids, order, runs, table, ids.size, width)
    return table
