"""A Dense whose kernel is too large for the cache, on so few rows that packing it would cost more than using it.

All three products go through the kernel once, in the order of its memory, and fetch ahead while they multiply.
"""

import numpy as np

from layerkit.backend.geometry import ConvSpec
from layerkit.backend.native import products
from layerkit.backend.native.direct import LARGE_KERNEL, Ending
from layerkit.backend.native.layouts import Layout
from layerkit.backend.native.machine import FLOAT
from layerkit.backend.native.products import (
    NOWHERE,
    ONE_NUMBER,
    PASS_DEPTH,
    TILE_ROWS,
    Panel,
    Strides,
    Tables,
    stretches,
)
from layerkit.backend.native.routine import CORES, Buffer, Job, aligned, ceiling, table
from layerkit.backend.native.support import MAX_OFFSET

_FEWEST_ROWS, _MOST_ROWS = 13, 48  # with fewer, the output only waits for memory, and direct.py is as fast
_FLOATS_PER_TASK = 32 << 10  # of the kernel
_CHUNK = 32  # rows of the kernel that are in use together


def pays(spec: ConvSpec, batch: int, result: str) -> bool:
    """The input's gradient gains soonest, since it would otherwise turn the whole kernel."""
    if spec.axes or spec.groups > 1 or Layout.of(spec).is_narrow or Layout.of(spec, True).is_narrow:
        return False
    partial_sums = ceiling(spec.in_channels, PASS_DEPTH) * batch * spec.out_channels
    fits = max(partial_sums, batch * spec.in_channels) <= MAX_OFFSET
    smallest = products.STREAMED_FLOATS if result == "input" else LARGE_KERNEL
    fewest = _FEWEST_ROWS if result == "output" else 1
    return fits and fewest <= batch <= _MOST_ROWS and spec.in_channels * spec.out_channels >= smallest


def _panels(columns: int, b_step: int) -> list[Panel]:
    return [Panel(0, at, b_step, at, *shape) for at, *shape in products.column_groups(columns)]


def _run(tables: Tables, a: int, b: int, length: int) -> tuple[int, int]:
    return tables.add_runs(np.array([[a, b, length]]))


def _bands(rows: int, width: int) -> list[tuple[int, int]]:
    """The kernel's rows, cut up for tasks."""
    each = ceiling(ceiling(_FLOATS_PER_TASK, width), TILE_ROWS) * TILE_ROWS
    return [(first, min(first + each, rows)) for first in range(0, rows, each)]


def _output(spec: ConvSpec, batch: int, x: Buffer, kernel: Buffer, y: Buffer, ending: Ending) -> list[Job]:
    """Each pass is a task's. The sums are those of direct.py, to the bit, so the batch's size changes no result."""
    depth, width = spec.in_channels, spec.out_channels
    passes, panels, tables = stretches(depth, ceiling(depth, PASS_DEPTH)), _panels(width, width), Tables()
    # The kernel's rows are read fastest whole, but there must be tasks to share, whose sums stay in the cache.
    for_cores = min(ceiling(CORES, len(passes)), width // 64) if len(passes) < 4 else 1
    cuts = max(for_cores, ceiling(y.size, 2 * _FLOATS_PER_TASK))
    panel_ranges, samples = stretches(len(panels), cuts), np.arange(batch)
    for index, (start, end) in enumerate(passes):
        rows = tables.add_rows(samples * depth, index * y.size + samples * width)
        for at in range(start, end, _CHUNK):
            run = _run(tables, at, at, min(_CHUNK, end - at))
            tables.add_segment(rows, run, adds=False, finishes=at + _CHUNK >= end, resumes=at > start)
        next_chunks = ((start + _CHUNK) * width, (end - start) * width) if len(panel_ranges) == 1 else NOWHERE
        tables.add_parts(panel_ranges, [NOWHERE, next_chunks, NOWHERE])
    sums, own_ending = (y, ending) if len(passes) == 1 else (Buffer(len(passes) * y.size), (None, False))
    operands = x.read(), kernel.read(), sums.write()
    jobs = [tables.job(operands, panels, ONE_NUMBER, 1, 1, Strides(0, 0, 0, 1), own_ending, _CHUNK, by_segments=True)]
    if sums is y:
        return jobs
    # Adding up the passes is a product with ones.
    tables = Tables()
    rows = tables.add_rows(samples * width, samples * width)
    tables.add_segment(rows, _run(tables, 0, 0, len(passes)), adds=False, finishes=True)
    tables.add_parts(stretches(len(panels), sums.size // _FLOATS_PER_TASK))
    operands = sums.read(), table(np.ones(64), FLOAT), y.write()
    panels = [panel._replace(a=panel.c, b=0, b_step=0) for panel in panels]
    return [*jobs, tables.job(operands, panels, products.SAME_COLUMNS, 1, 1, Strides(0, 0, 0, y.size), ending)]


def _input_gradient(spec: ConvSpec, batch: int, dy: Buffer, kernel: Buffer, dx: Buffer) -> list[Job]:
    """The kernel times dy's transpose, which gives dx's. Those two are cheaper to turn than the kernel."""
    height, depth, pitch = spec.in_channels, spec.out_channels, aligned(batch)
    turned_dy, turned_dx, tables = Buffer(depth * pitch), Buffer(height * pitch), Tables()
    passes = [_run(tables, at, at, end - at) for at, end in stretches(depth, ceiling(depth, PASS_DEPTH))]
    panels = _panels(pitch, pitch)
    for first, end in _bands(height, depth):
        for at in range(first, end, TILE_ROWS):
            own = np.arange(at, min(at + TILE_ROWS, end))
            rows = tables.add_rows(own * depth, own * pitch)
            for index, run in enumerate(passes):
                tables.add_segment(rows, run, adds=index > 0)
        tables.add_parts([(0, len(panels))])
    operands = kernel.read(), turned_dy.read(), turned_dx.write()
    return [
        products.pack(dy, [(0, 0, depth, batch, pitch)], turned_dy, depth, transposes=True),
        tables.job(operands, panels, ONE_NUMBER, 1, 1, Strides(0, 0, 0, 1), by_segments=True),
        products.pack(turned_dx, [(0, 0, batch, height, height)], dx, pitch, transposes=True),
    ]


def slide(
    spec: ConvSpec, batch: int, source: Buffer, kernel: Buffer, target: Buffer, is_backward: bool, ending: Ending
) -> list[Job]:
    if is_backward:
        return _input_gradient(spec, batch, source, kernel, target)
    return _output(spec, batch, source, kernel, target, ending)


def kernel_gradient(spec: ConvSpec, batch: int, x: Buffer, dy: Buffer, gradient: Buffer) -> list[Job]:
    height, width, tables = spec.in_channels, spec.out_channels, Tables()
    panels, run = _panels(width, width), _run(tables, 0, 0, batch)
    for first, end in _bands(height, width):
        own = np.arange(first, end)
        tables.add_segment(tables.add_rows(own, own * width), run, adds=False)
        tables.add_parts([(0, len(panels))], [NOWHERE, NOWHERE, (end * width, (end - first) * width)])
    operands = x.read(), dy.read(), gradient.write()
    return [tables.job(operands, panels, ONE_NUMBER, 1, 1, Strides(0, 0, 0, height), copied_depth=batch)]
