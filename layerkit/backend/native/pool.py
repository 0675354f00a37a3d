"""The native kernels for pooling."""

import math

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import PoolSpec
from layerkit.backend.native import neighbours
from layerkit.backend.native.machine import FLOAT, empty
from layerkit.backend.native.routine import ABSENT, Buffer, Routine, Span, job, read, remembered, share_out, table
from layerkit.backend.native.support import MAX_OFFSET, float32_only
from layerkit.backend.native.views import plain

_MAX_TAPS = 1 << 25


def _supports(spec: PoolSpec, dtype: str) -> bool | str:
    if math.prod(spec.input_shape) > MAX_OFFSET or math.prod(spec.output_size) * math.prod(spec.window) > _MAX_TAPS:
        return "the windows are too many to tabulate"
    return float32_only(spec, dtype) if math.prod(spec.input_shape) else "the input is empty"


def _taps(spec: PoolSpec) -> np.ndarray:
    """The positions in each window, followed by -1 for those that are padding."""
    taps = neighbours.windows(spec.axes)
    return np.take_along_axis(taps, np.argsort(taps < 0, 1, kind="stable"), 1) if (taps < 0).any() else taps


def _shape(spec: PoolSpec, taps: np.ndarray) -> dict[str, int]:
    windows, count = taps.shape
    return {
        "windows": windows,
        "tap_count": count,
        "channels": spec.in_channels,
        "input_floats": math.prod(spec.input_shape),
    }


def _factors(spec: PoolSpec, is_max: bool) -> Span | None:
    return None if is_max else table(1 / spec.divisors(), FLOAT)


@remembered
def _forward(spec: PoolSpec, batch: int, is_max: bool) -> Routine:
    taps, x, y = _taps(spec), Buffer(batch * math.prod(spec.input_shape)), Buffer(batch * math.prod(spec.output_shape))
    tasks, each = share_out(batch * len(taps), taps.shape[1] * max(spec.in_channels, 16))
    operands = {
        "x": x.read(),
        "taps": table(taps * spec.in_channels),
        "factors": _factors(spec, is_max),
        "y": y.write(),
    }
    counts = {"total_windows": batch * len(taps), "windows_per_task": each}
    return Routine([x, y], [job("pool", tasks, **operands | _shape(spec, taps) | counts)])


@remembered
def _gradient(spec: PoolSpec, batch: int, is_max: bool) -> Routine:
    taps, dx, dy = (
        _taps(spec),
        Buffer(batch * math.prod(spec.input_shape)),
        Buffer(batch * math.prod(spec.output_shape)),
    )
    x, y = (Buffer(dx.size), Buffer(dy.size)) if is_max else (None, None)
    uses = np.bincount(taps[taps >= 0], minlength=math.prod(spec.input_size))
    overlaps = bool((uses > 1).any())
    gaps = np.flatnonzero((uses == 0) & (not overlaps))
    tasks, each = share_out(batch, taps.size * max(spec.in_channels, 16))
    tables = {
        "taps": table(taps * spec.in_channels),
        "gaps": table(gaps * spec.in_channels),
        "factors": _factors(spec, is_max),
    }
    operands = {"dy": dy.read(), "x": read(x), "y": read(y), **tables, "dx": dx.write()}
    counts = {"samples": batch, "samples_per_task": each, "gap_count": len(gaps), "overlaps": overlaps}
    return Routine([dy, x, y, dx], [job("pool_gradient", tasks, **operands | _shape(spec, taps) | counts)])


def _pool(spec: PoolSpec, x: np.ndarray, is_max: bool) -> np.ndarray:
    y = empty((len(x), *spec.output_shape))
    _forward(spec, len(x), is_max)(plain(x), y)
    return y


@register_kernel("max_pool", "native", _supports)
def max_pool(spec: PoolSpec, x: np.ndarray) -> np.ndarray:
    return _pool(spec, x, True)


@register_kernel("average_pool", "native", _supports)
def average_pool(spec: PoolSpec, x: np.ndarray) -> np.ndarray:
    return _pool(spec, x, False)


@register_kernel("max_pool_gradient", "native", _supports)
def max_pool_gradient(spec: PoolSpec, dy: np.ndarray, x: np.ndarray, y: np.ndarray) -> np.ndarray:
    dx = empty(x.shape)
    _gradient(spec, len(dy), True)(plain(dy), plain(x), plain(y), dx)
    return dx


@register_kernel("average_pool_gradient", "native", _supports)
def average_pool_gradient(spec: PoolSpec, dy: np.ndarray) -> np.ndarray:
    dx = empty((len(dy), *spec.input_shape))
    _gradient(spec, len(dy), False)(plain(dy), ABSENT, ABSENT, dx)
    return dx
