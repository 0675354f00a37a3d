"""The native kernels for a convolution that is followed by a global maximum."""

import math
from typing import Any

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import ConvSpec
from layerkit.backend.native import machine, neighbours, products
from layerkit.backend.native.conv import buffers
from layerkit.backend.native.machine import FLOAT, INT, empty
from layerkit.backend.native.routine import (
    ABSENT,
    Buffer,
    Job,
    Routine,
    ceiling,
    job,
    read,
    remembered,
    share_out,
    table,
)
from layerkit.backend.native.support import MAX_OFFSET, float32_only
from layerkit.backend.native.views import plain

_WINDOWS_AT_ONCE = 96  # as in csrc/sparse.h
_FLOPS_PER_FLOAT = 64  # that take as long as one float of memory traffic


def _supports(spec: ConvSpec, dtype: str) -> bool | str:
    padded = (*(axis.padded_size for axis in spec.axes), spec.in_channels)
    if (
        spec.groups > 1
        or max(map(math.prod, (padded, spec.kernel_shape, spec.output_size + spec.window))) > MAX_OFFSET // 4
    ):
        return "takes neither groups nor very large samples"
    return float32_only(spec, dtype)


@remembered
def _masked_maximum(spec: ConvSpec, batch: int) -> Routine:
    (x, kernel, _), (axis,), channels, filters = buffers(spec, batch), spec.axes, spec.in_channels, spec.out_channels
    real, (y, found, winners) = Buffer(batch * axis.size), (Buffer(batch * filters) for _ in range(3))
    depth, lanes, taps = axis.window * channels, machine.isa.lanes, np.arange(axis.window) * channels
    panels = [
        products.Panel(0, first * depth, vectors * lanes, first, vectors, last)
        for first, vectors, last in products.column_groups(filters)
    ]
    packed, runs = (
        Buffer(ceiling(filters, lanes) * lanes * depth),
        products.runs_of(taps * axis.dilation, taps, channels, 1),
    )
    pieces = [(panel.c, panel.b, depth, panel.columns, panel.b_step) for panel in panels]
    groups, each = share_out(batch, spec.flops // len(panels) // _FLOPS_PER_FLOAT)
    fields = {"x": x.read(), "packed": packed.read(), "real": real.read(), "runs": table(runs), "panels": table(panels)}
    fields |= {"y": y.write(), "found": found.write(), "winners": winners.write()}
    sizes = {"samples": batch, "steps": axis.size, "channels": channels, "filters": filters, "run_count": len(runs)}
    sizes |= {"span": axis.span, "before": axis.before, "growth": axis.output_size - axis.size}
    staged = (min(_WINDOWS_AT_ONCE, axis.output_size) + axis.span - 1) * channels
    scratch = _WINDOWS_AT_ONCE * max(panel.b_step for panel in panels) + staged
    finding = job(
        "masked_maximum", groups * len(panels), scratch, **fields, **sizes, groups=groups, samples_per_task=each
    )
    return Routine(
        [x, kernel, real, y, winners, found], [products.pack(kernel, pieces, packed, filters, False), finding]
    )


@register_kernel("masked_maximum", "native", _supports)
def masked_maximum(spec: ConvSpec, x: np.ndarray, kernel: np.ndarray, real: np.ndarray) -> tuple[np.ndarray, ...]:
    results = tuple(empty((len(x), 1, spec.out_channels), dtype) for dtype in (FLOAT, INT, FLOAT))
    _masked_maximum(spec, len(x))(plain(x), plain(kernel), plain(real, INT), *results)
    return results


def _transposed(source: Buffer, target: Buffer, rows: int, columns: int) -> Job:
    """Makes `target`, of `(rows, columns)`, the transpose of `source`."""
    pieces = [(start, start * columns, min(rows - start, 64), columns, columns) for start in range(0, rows, 64)]
    return products.pack(source, pieces, target, rows, transposes=True)


@remembered
def _gradient(spec: ConvSpec, batch: int, for_input: bool, is_masked: bool) -> Routine:
    (x, kernel, _), filters, taps = buffers(spec, batch), spec.out_channels, neighbours.windows(spec.axes)
    depth, positions = kernel.size // filters, x.size // batch // spec.in_channels
    real = Buffer(batch * positions) if is_masked else None
    dy, winners, by_filter = Buffer(batch * filters), Buffer(batch * filters), Buffer(filters * depth)
    tasks, each = share_out(batch, filters * depth) if for_input else share_out(filters, batch * depth, multiple=8)
    fields = {
        "dy": dy.read(),
        "winners": winners.read(),
        "real": read(real),
        "taps": table(taps),
    }
    fields |= {
        "input": x.write() if for_input else x.read(),
        "filters": by_filter.read() if for_input else by_filter.write(),
    }
    sizes = {"samples": batch, "filter_count": filters, "tap_count": taps.shape[1], "channels": spec.in_channels}
    sizes |= {"positions": positions, "for_input": for_input, "per_task": each}
    adding = job("winners_gradient", tasks, **fields, **sizes)
    if for_input:
        return Routine([dy, winners, real, kernel, x], [_transposed(kernel, by_filter, filters, depth), adding])
    return Routine([dy, winners, real, x, kernel], [adding, _transposed(by_filter, kernel, depth, filters)])


def _run_gradient(
    spec: ConvSpec,
    for_input: bool,
    dy: np.ndarray,
    winners: np.ndarray,
    other: np.ndarray,
    real: np.ndarray | None = None,
) -> np.ndarray:
    result = empty((len(dy), *spec.input_shape) if for_input else spec.kernel_shape)
    flags = ABSENT if real is None else plain(real, INT)
    _gradient(spec, len(dy), for_input, real is not None)(plain(dy), plain(winners, INT), flags, plain(other), result)
    return result


@register_kernel("winners_input_gradient", "native", _supports)
def winners_input_gradient(spec: ConvSpec, *arrays: Any) -> np.ndarray:
    return _run_gradient(spec, True, *arrays)


@register_kernel("winners_kernel_gradient", "native", _supports)
def winners_kernel_gradient(spec: ConvSpec, *arrays: Any) -> np.ndarray:
    return _run_gradient(spec, False, *arrays)
