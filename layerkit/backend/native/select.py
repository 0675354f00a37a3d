"""The native kernels for k-max and for the rows of a table."""

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.native import machine
from layerkit.backend.native.machine import INT, empty
from layerkit.backend.native.routine import (
    ABSENT,
    Buffer,
    Job,
    Routine,
    Span,
    ceiling,
    job,
    read,
    remembered,
    share_out,
)
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain

_CACHED_FLOATS = 32 << 10


@remembered
def _k_max(samples: int, steps: int, channels: int, width: int, has_counts: bool, has_mask: bool) -> Routine:
    lanes, x = machine.isa.lanes, Buffer(samples * steps * channels)
    y, positions = Buffer(samples * width * channels), Buffer(samples * width * channels)
    counts, mask = Buffer(samples) if has_counts else None, Buffer(samples * steps) if has_mask else None
    vectors = samples * ceiling(channels, lanes)
    tasks, each = share_out(vectors, steps * lanes * (1 if width == 1 else 16))
    operands = {
        "x": x.read(),
        "counts": read(counts),
        "mask": read(mask),
        "y": y.write(),
        "positions": positions.write(),
    }
    sizes = {"steps": steps, "channels": channels, "width": width, "vectors": vectors, "vectors_per_task": each}
    return Routine(
        [x, counts, mask, y, positions], [job("k_max", tasks, 2 * steps * lanes * (width > 1), **operands | sizes)]
    )


@register_kernel("k_max", "native", float32_only)
def k_max(
    width: int, x: np.ndarray, counts: np.ndarray | None, mask: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    y, positions = empty((len(x), width, x.shape[2])), empty((len(x), width, x.shape[2]), INT)
    choosers = (ABSENT if each is None else plain(each, INT) for each in (counts, mask))
    _k_max(*x.shape, width, counts is not None, mask is not None)(plain(x), *choosers, y, positions)
    return y, positions


@remembered
def _scatter_steps(samples: int, width: int, channels: int, steps: int) -> Routine:
    dy, positions, dx = (Buffer(samples * length * channels) for length in (width, width, steps))
    stretch = max(_CACHED_FLOATS // max(steps, 1) // 16 * 16, 16)
    tasks, each = share_out(samples, (steps + 4 * width) * channels)
    sizes = {"samples": samples, "steps": steps, "channels": channels, "width": width, "samples_per_task": each}
    operands = {"dy": dy.read(), "positions": positions.read(), "dx": dx.write()}
    scatter = job("scatter_steps", tasks * ceiling(channels, stretch), **operands | sizes, channels_per_task=stretch)
    return Routine([dy, positions, dx], [scatter])


@register_kernel("scatter_steps", "native", float32_only)
def scatter_steps(steps: int, dy: np.ndarray, positions: np.ndarray) -> np.ndarray:
    dx = empty((len(dy), steps, dy.shape[2]))
    _scatter_steps(*dy.shape, steps)(plain(dy), plain(positions, INT), dx)
    return dx


def gather_job(table: Buffer, ids: Span, rows: Buffer, width: int, allows_none: bool) -> Job:
    tasks, each = share_out(ids.size, width)
    sizes = {"table_rows": table.size // max(width, 1), "count": ids.size, "width": width, "rows_per_task": each}
    operands = {"table": table.read(), "ids": ids, "rows": rows.write()}
    return job("gather_rows", tasks if width else 0, **operands, **sizes, allows_none=allows_none)


@remembered
def _gather_rows(table_rows: int, width: int, count: int, allows_none: bool) -> Routine:
    table, ids, rows = Buffer(table_rows * width), Buffer(count), Buffer(count * width)
    return Routine([table, ids, rows], [gather_job(table, ids.read(), rows, width, allows_none)])


def _gather(table: np.ndarray, ids: np.ndarray, allows_none: bool) -> np.ndarray:
    rows = empty((*ids.shape, table.shape[1]))
    if _gather_rows(*table.shape, ids.size, allows_none)(plain(table), plain(ids, INT), rows):
        raise ValueError(f"expected row numbers from 0 to {len(table) - 1}, got {ids.min()} to {ids.max()}")
    return rows


@register_kernel("gather_rows", "native", float32_only)
def gather_rows(spec: None, table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return _gather(table, ids, False)


@register_kernel("move_rows", "native", float32_only)
def move_rows(spec: None, table: np.ndarray, ids: np.ndarray) -> np.ndarray:
    return _gather(table, ids, True)


@remembered
def _scatter_rows(table_rows: int, width: int, count: int) -> Routine:
    rows, ids, table = Buffer(count * width), Buffer(count), Buffer(table_rows * width)
    each = max(share_out(table_rows, width)[1], ceiling(table_rows, 16))  # every task reads all the ids
    sizes = {"table_rows": table_rows, "count": count, "width": width, "rows_per_task": each}
    scatter = job(
        "scatter_rows", ceiling(table_rows, each), rows=rows.read(), ids=ids.read(), table=table.write(), **sizes
    )
    return Routine([rows, ids, table], [scatter])


@register_kernel("scatter_rows", "native", float32_only)
def scatter_rows(row_count: int, dy: np.ndarray, ids: np.ndarray) -> np.ndarray:
    table = empty((row_count, dy.shape[-1]))
    _scatter_rows(row_count, dy.shape[-1], ids.size)(plain(dy), plain(ids, INT), table)
    return table
