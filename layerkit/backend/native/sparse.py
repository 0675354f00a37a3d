"""The native kernels for the gradients of a convolution that is followed by a global maximum."""

import math

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import ConvSpec
from layerkit.backend.native import neighbours, products
from layerkit.backend.native.conv import buffers
from layerkit.backend.native.machine import INT, empty
from layerkit.backend.native.routine import Buffer, Job, Routine, job, remembered, share_out, table
from layerkit.backend.native.support import MAX_OFFSET, float32_only
from layerkit.backend.native.views import plain


def _supports(spec: ConvSpec, dtype: str) -> bool | str:
    if spec.groups > 1 or max(math.prod(spec.input_shape), math.prod(spec.output_size + spec.window)) > MAX_OFFSET // 4:
        return "takes neither groups nor very large samples"
    return float32_only(spec, dtype)


def _transposed(source: Buffer, target: Buffer, rows: int, columns: int) -> Job:
    """Makes `target`, of `(rows, columns)`, the transpose of `source`."""
    pieces = [(start, start * columns, min(rows - start, 64), columns, columns) for start in range(0, rows, 64)]
    return products.pack(source, pieces, target, rows, transposes=True)


@remembered
def _gradient(spec: ConvSpec, batch: int, for_input: bool) -> Routine:
    (x, kernel, _), filters, taps = buffers(spec, batch), spec.out_channels, neighbours.windows(spec.axes)
    depth = kernel.size // filters
    dy, winners, by_filter = Buffer(batch * filters), Buffer(batch * filters), Buffer(filters * depth)
    tasks, each = share_out(batch, filters * depth) if for_input else share_out(filters, batch * depth, multiple=8)
    fields = {
        "dy": dy.read(),
        "winners": winners.read(),
        "taps": table(np.where(taps < 0, -1, taps * spec.in_channels)),
    }
    fields |= {
        "input": x.write() if for_input else x.read(),
        "filters": by_filter.read() if for_input else by_filter.write(),
    }
    sizes = {"samples": batch, "filter_count": filters, "tap_count": taps.shape[1], "channels": spec.in_channels}
    sizes |= {"input_floats": math.prod(spec.input_shape), "for_input": for_input, "per_task": each}
    adding = job("winners_gradient", tasks, **fields, **sizes)
    if for_input:
        return Routine([dy, winners, kernel, x], [_transposed(kernel, by_filter, filters, depth), adding])
    return Routine([dy, winners, x, kernel], [adding, _transposed(by_filter, kernel, depth, filters)])


@register_kernel("winners_input_gradient", "native", _supports)
def winners_input_gradient(spec: ConvSpec, dy: np.ndarray, winners: np.ndarray, kernel: np.ndarray) -> np.ndarray:
    dx = empty((len(dy), *spec.input_shape))
    _gradient(spec, len(dy), True)(plain(dy), plain(winners, INT), plain(kernel), dx)
    return dx


@register_kernel("winners_kernel_gradient", "native", _supports)
def winners_kernel_gradient(spec: ConvSpec, dy: np.ndarray, winners: np.ndarray, x: np.ndarray) -> np.ndarray:
    gradient = empty(spec.kernel_shape)
    _gradient(spec, len(dy), False)(plain(dy), plain(winners, INT), plain(x), gradient)
    return gradient
