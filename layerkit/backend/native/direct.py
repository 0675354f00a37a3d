"""Direct convolution and its two gradients as sums of products, and how that work is cut up, by shapes alone."""

import math
from collections.abc import Iterator

import numpy as np

from layerkit.backend.geometry import ConvSpec
from layerkit.backend.native import machine, neighbours, products
from layerkit.backend.native.layouts import Layout, prepared_kernel
from layerkit.backend.native.neighbours import Neighbours
from layerkit.backend.native.products import (
    NOWHERE,
    ONE_NUMBER,
    PASS_DEPTH,
    SHARED_VECTOR,
    TILE_ROWS,
    Strides,
    Tables,
    stretches,
)
from layerkit.backend.native.routine import CORES, Buffer, Job, Span, ceiling
from layerkit.backend.native.support import MAX_OFFSET

_FLOPS_PER_TASK = 600_000  # a few microseconds
_FLOPS_PER_FLOAT = 16  # what reading a float costs, in multiplications and additions
_MAX_TASKS = 32  # that a job aims for; the cache may ask for more
_CACHED_FLOATS = 64 << 10  # a quarter to a half of a level-2 cache
LARGE_KERNEL = 512 << 10  # beyond any level-2 cache
_GRADIENT_DEPTH = 128
_MANY_ROWS = 96  # enough to pay for packing a kernel, or for reading a large one
_BORDER_SAMPLES = 6
_GRADIENT_BLOCK_FLOATS = 1 << 20

# The bias, if there is one, and whether ReLU follows.
Ending = tuple[Span | None, bool]


def _task_count(spec: ConvSpec, batch: int, *buffers: Buffer) -> int:
    work = batch * spec.flops + _FLOPS_PER_FLOAT * sum(buffer.size for buffer in buffers)
    return min(max(work // _FLOPS_PER_TASK, 1), _MAX_TASKS)


def _waits_for_memory(spec: ConvSpec, batch: int, source: Buffer, target: Buffer) -> bool:
    floats = source.size + target.size
    return floats > products.STREAMED_FLOATS and batch * spec.flops < 8 * _FLOPS_PER_FLOAT * floats


def _blocks(batch: int, wanted: int) -> Iterator[tuple[int, int, int]]:
    """`(first sample, samples in a block, blocks)`: equal blocks of about the size wanted, and then any remainder."""
    wanted = min(max(wanted, 1), batch)
    divisors = [size for size in range(ceiling(wanted * 2, 3), wanted * 3 // 2 + 1) if batch % size == 0]
    size = min(divisors, key=lambda size: abs(size - wanted), default=wanted)
    yield 0, size, batch // size
    if batch % size:
        yield batch - batch % size, batch % size, 1


def _passes(
    tables: Tables, a: np.ndarray, b: np.ndarray, length: int, a_step: int, deepest: int
) -> list[tuple[int, int]]:
    """Adds the runs that start at these offsets, and returns those of each pass over the tiles."""
    return [
        tables.add_runs(runs) for runs in products.limit_depth(products.runs_of(a, b, length, a_step), deepest, a_step)
    ]


def _lead(classes: list[Neighbours], layout: Layout) -> int:
    """About how far windows reach into the source, beyond their own place."""
    return int(np.ptp(classes[0].offsets)) // 2 * layout.source_width if len(classes[0].offsets) else 0


def slide(
    spec: ConvSpec, batch: int, source: Buffer, kernel: Buffer, target: Buffer, is_backward: bool, ending: Ending
) -> list[Job]:
    """The convolution, or backward the gradient for its input. The rows are the target's positions."""
    layout, classes = Layout.for_sliding(spec, is_backward), neighbours.classes(spec.axes, is_backward)
    source_floats, target_floats = source.size // batch, target.size // batch
    targets = target_floats // layout.target_width
    rows, tasks = batch * targets, _task_count(spec, batch, source, kernel, target)
    # A convolution of few rows is usually a prediction, whose plan packs only once. A Dense has as few in training.
    is_large = kernel.size > (_CACHED_FLOATS if spec.axes else LARGE_KERNEL)
    packs = rows >= (TILE_ROWS if is_large else _MANY_ROWS)
    jobs, kernel, panels = prepared_kernel(spec, kernel, is_backward, packs)
    a_step = layout.unit
    if layout.depth == 1 and len(classes[0].offsets) > 1:  # a run then goes from tap to tap
        a_step = int(classes[0].offsets[1] - classes[0].offsets[0]) * layout.source_width

    # Cut by rows while that leaves enough of them to pay for reading the kernel, and then by panels.
    fewest = _MANY_ROWS if kernel.size > _CACHED_FLOATS else TILE_ROWS
    most = _CACHED_FLOATS * targets // (source_floats + target_floats)
    rows_per_task = min(max(min(ceiling(rows, tasks), most), fewest), rows)
    panel_ranges = stretches(len(panels), max(tasks * rows_per_task // rows, kernel.size // (2 * _CACHED_FLOATS)))
    # A border class has few positions in a sample, so it takes several samples to fill its tiles.
    border_rows = sum(len(each.targets) for each in classes if len(each.targets) < TILE_ROWS)
    samples = max(rows_per_task // targets, _BORDER_SAMPLES if border_rows * 16 > targets else 1)
    is_streamed = len(panel_ranges) == 1 and _waits_for_memory(spec, batch, source, target)
    for first, size, blocks in _blocks(batch, min(samples, 8 * MAX_OFFSET // max(source_floats, target_floats))):
        tables, in_block = Tables(), np.arange(size)[:, None]
        passes = [
            _passes(
                tables,
                each.offsets * layout.source_width,
                each.taps * layout.depth,
                layout.depth,
                a_step,
                PASS_DEPTH,
            )
            for each in classes
        ]
        for band in stretches(targets, round(size * targets / rows_per_task)):
            for each, own_passes in zip(classes, passes, strict=True):
                chosen = slice(*np.searchsorted(each.targets, band))
                if chosen.start == chosen.stop:
                    continue
                a = in_block * source_floats + each.bases[chosen] * layout.source_width
                own_rows = tables.add_rows(a, in_block * target_floats + each.targets[chosen] * layout.target_width)
                for index, runs in enumerate(own_passes):
                    tables.add_segment(own_rows, runs, adds=index > 0, finishes=index == len(own_passes) - 1)
            # What follows this band, if that is one stretch of memory.
            if is_streamed and (size == 1 or band == (0, targets)):
                lead = _lead(classes, layout) * (band[1] < targets)
                start, length = (size * each / targets for each in (band[1], band[1] - band[0]))
                next_a, next_c = ((int(start * each), int(length * each)) for each in (source_floats, target_floats))
                tables.add_parts(panel_ranges, [(next_a[0] + lead, next_a[1]), NOWHERE, next_c])
            else:
                tables.add_parts(panel_ranges)
        operands = source.read(first * source_floats), kernel.read(), target.write(first * target_floats)
        strides = Strides(
            size * source_floats, 0, size * target_floats, a_step, machine.isa.lanes, layout.unit, layout.depth
        )
        jobs.append(tables.job(operands, panels, layout.kind, blocks, 1, strides, ending))
    return jobs


def _add_kernel_rows(
    tables: Tables,
    layout: Layout,
    taps: int,
    channels: np.ndarray,
    classes: list[tuple[Neighbours, list[tuple[int, int]]]],
) -> None:
    """The segments that sum these source channels of the kernel over each class's passes."""
    is_started = len(classes[0][0].taps) < taps
    if is_started:  # no class writes every row, so all begin as zeros
        c = (np.arange(taps)[:, None] * layout.depth + channels) * layout.target_width
        tables.add_segment(tables.add_rows(np.zeros_like(c), c), (0, 0), adds=False)
    for each, passes in classes:
        a = each.offsets[:, None] * layout.source_width + channels * layout.unit
        c = (each.taps[:, None] * layout.depth + channels) * layout.target_width
        # A tile's rows should share cache lines: those of neighbouring channels, or of one row-wise channel's taps.
        rows = tables.add_rows(a.T, c.T) if layout.kind == SHARED_VECTOR else tables.add_rows(a, c)
        for runs in passes:
            tables.add_segment(rows, runs, adds=is_started)
            is_started = True


def kernel_gradient(spec: ConvSpec, batch: int, x: Buffer, dy: Buffer, gradient: Buffer) -> list[Job]:
    """With very few filters, x and dy change places so that the input's channels fill the vectors."""
    channels, filters = spec.in_channels, spec.out_channels
    if not Layout.of(spec).is_narrow or channels < 4 * filters or any(axis.stride > 1 for axis in spec.axes):
        return _sums_over_positions(spec, batch, x, dy, gradient, False)
    turned = Buffer(gradient.size)
    pieces = [(at, at, channels, filters, filters) for at in range(0, gradient.size, channels * filters)]
    turning = products.pack(turned, pieces, gradient, channels, transposes=True)
    return [*_sums_over_positions(spec, batch, dy, x, turned, True), turning]


def _sums_over_positions(
    spec: ConvSpec, batch: int, x: Buffer, dy: Buffer, gradient: Buffer, is_backward: bool
) -> list[Job]:
    """The rows are the kernel's, and the sums run over positions. Tasks that share rows leave partial sums."""
    layout, classes = Layout.of(spec, is_backward), neighbours.classes(spec.axes, is_backward)
    x_floats, dy_floats, taps = x.size // batch, dy.size // batch, math.prod(spec.window)
    targets = dy_floats // layout.target_width
    panels, tasks = layout.panels(), _task_count(spec, batch, x, dy, gradient)
    a_step = layout.source_width * (spec.axes[-1].stride if spec.axes else 1)
    # Each class is a pass over the kernel's gradient, which takes a block of some depth to pay for.
    wanted = max((len(classes) + 1) * _GRADIENT_DEPTH // targets, 1)
    # Partial sums cost memory traffic, so a large kernel is cut up instead.
    affordable = max(tasks * _CACHED_FLOATS // 4, (x.size + dy.size) // 16) // gradient.size
    affordable = ceiling(affordable, CORES) * CORES if affordable > CORES else max(affordable, 1)
    # One that is too small to be cut up for all the cores needs more blocks.
    most_parts = len(panels) * ceiling(layout.depth, TILE_ROWS)
    if tasks == _MAX_TASKS and most_parts * (batch // wanted) < CORES:
        wanted = min(wanted, ceiling(batch, min(affordable, ceiling(tasks, most_parts))))
    blockings = list(_blocks(batch, min(wanted, max(_GRADIENT_BLOCK_FLOATS // (x_floats + dy_floats), 1))))
    chains = max(min(blockings[0][2], tasks, affordable), 1)
    parts = max(tasks // chains, ceiling(gradient.size, _CACHED_FLOATS))
    if layout.kind == SHARED_VECTOR and chains >= _MAX_TASKS // 4:
        parts = 1  # its panels are narrow, and read memory well only one after another
    is_tall = layout.kind == ONE_NUMBER and layout.depth * layout.groups >= 2 * layout.target_width
    panel_ranges = stretches(len(panels), 1 if is_tall else parts)
    channel_ranges = stretches(ceiling(layout.depth, TILE_ROWS), ceiling(parts, len(panel_ranges)))
    is_scattered = len(panels) > 1 or layout.kind == SHARED_VECTOR
    copies_dy = is_scattered and taps * layout.depth // len(channel_ranges) >= _MANY_ROWS
    is_whole = len(panel_ranges) == len(channel_ranges) == 1 and layout.kind != SHARED_VECTOR
    is_streamed = is_whole and _waits_for_memory(spec, batch, x, dy)
    chain_length = ceiling(blockings[0][2], chains)
    count = sum(ceiling(blocks, chain_length) for _, _, blocks in blockings)
    partials, jobs, done = gradient if count == 1 else Buffer(count * gradient.size), [], 0
    for first, size, blocks in blockings:
        tables, in_block, passes = Tables(), np.arange(size)[:, None], []
        for each in classes:
            a, b = in_block * x_floats + each.bases * layout.source_width, in_block * targets + each.targets
            passes.append((each, _passes(tables, a.reshape(-1), b.reshape(-1), 1, a_step, _GRADIENT_DEPTH)))
        for start, end in channel_ranges:
            _add_kernel_rows(
                tables, layout, taps, np.arange(start * TILE_ROWS, min(end * TILE_ROWS, layout.depth)), passes
            )
            ahead = [NOWHERE] * 3
            if is_streamed:  # a pass ahead
                ahead[0] = _GRADIENT_DEPTH * x_floats // targets + _lead(classes, layout), size * x_floats
                ahead[1] = _GRADIENT_DEPTH * layout.target_width, size * dy_floats
            tables.add_parts(panel_ranges, ahead)
        operands = x.read(first * x_floats), dy.read(first * dy_floats), partials.write(done * gradient.size)
        strides = Strides(
            size * x_floats, size * dy_floats, gradient.size, a_step, layout.unit, layout.unit, layout.depth
        )
        copied_depth = _GRADIENT_DEPTH if copies_dy else 0
        jobs.append(
            tables.job(
                operands, panels, layout.kind, blocks, chain_length, strides, (None, False), copied_depth, is_streamed
            )
        )
        done += ceiling(blocks, chain_length)
    return jobs if count == 1 else [*jobs, products.add_partials(partials, gradient, count)]
