"""Direct convolution and its two gradients as sums of products, and how that work is cut up, by shapes alone."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from layerkit.backend.geometry import ConvSpec, RowwiseSpec
from layerkit.backend.native import machine, neighbours, products
from layerkit.backend.native.products import ONE_NUMBER, SAME_COLUMNS, SHARED_VECTOR, Panel, Tables, stretches
from layerkit.backend.native.routine import Buffer, Job, Span, ceiling

_FLOPS_PER_TASK = 600_000  # a few microseconds
_MAX_TASKS = 32  # that a job aims for; the cache may ask for more
_CACHED_FLOATS = 64 << 10  # a quarter to a half of a level-2 cache
_FORWARD_DEPTH = 1024  # terms of a sum that one pass over a tile takes
_GRADIENT_DEPTH = 128
_ROWS_WORTH_PACKING = 96
_FLOPS_PER_FLOAT = 16  # what reading a float costs, in multiplications and additions

# The bias, if there is one, and whether ReLU follows.
Ending = tuple[Span | None, bool]


class Layout(NamedTuple):
    """How one position's channels lie in the source and in the target, and how they meet."""

    kind: int
    groups: int
    source_channels: int  # in a group
    target_channels: int
    unit: int  # the floats in a channel

    @classmethod
    def of(cls, spec: ConvSpec, is_backward: bool = False) -> "Layout":
        source, target = (spec.out_channels, spec.in_channels) if is_backward else (spec.in_channels, spec.out_channels)
        if isinstance(spec, RowwiseSpec):
            return cls(SHARED_VECTOR, 1, source, target, spec.rows)
        if 1 < spec.groups == source == target:
            return cls(SAME_COLUMNS, 1, 1, 1, source)
        return cls(ONE_NUMBER, spec.groups, source // spec.groups, target // spec.groups, 1)

    @property
    def source_width(self) -> int:
        return self.groups * self.source_channels * self.unit

    @property
    def target_width(self) -> int:
        return self.groups * self.target_channels * self.unit

    def panels(self, b_step: int, b_vector: int) -> list[Panel]:
        """The panels of a matrix b that is read where it lies."""
        lanes, found = machine.isa.lanes, []
        if self.kind == SAME_COLUMNS:
            return [Panel(at, at, b_step, at, *shape) for at, *shape in products.column_groups(self.unit)]
        if self.kind == SHARED_VECTOR:
            for at in range(0, self.unit, lanes):
                for first, end in products.vector_groups(self.target_channels):
                    shape = [end - first, min(self.unit - at, lanes)]
                    found.append(Panel(at, first * b_vector + at, b_step, first * self.unit + at, *shape))
            return found
        for group in range(self.groups):
            for at, *shape in products.column_groups(self.target_channels):
                column = group * self.target_channels + at
                found.append(Panel(group * self.source_channels, column, b_step, column, *shape))
        return found


def _task_count(flops: int) -> int:
    return min(max(flops // _FLOPS_PER_TASK, 1), _MAX_TASKS)


def _blocks(batch: int, wanted: int) -> Iterator[tuple[int, int, int]]:
    """`(first sample, samples in a block, blocks)`: equal blocks of about the size wanted, and then any remainder."""
    wanted = min(max(wanted, 1), batch)
    divisors = [size for size in range(ceiling(wanted * 2, 3), wanted * 3 // 2 + 1) if batch % size == 0]
    size = min(divisors, key=lambda size: abs(size - wanted), default=wanted)
    yield 0, size, batch // size
    if batch % size:
        yield batch - batch % size, batch % size, 1


def _packed(spec: ConvSpec, layout: Layout, kernel: Buffer, is_backward: bool) -> tuple[Job, Buffer, list[Panel]]:
    """Copies the kernel into panels `(taps, source channels, columns)`."""
    taps, depth, lanes = math.prod(spec.window), layout.source_channels, machine.isa.lanes
    panels, pieces, size = [], list[tuple[int, ...]](), 0
    for panel in layout.panels(0, 0):
        step = panel.vectors * lanes
        if is_backward:
            start = (panel.c % layout.target_channels) * spec.out_channels + panel.a
            starts = [
                (start + tap * layout.target_channels * spec.out_channels, tap * depth, depth) for tap in range(taps)
            ]
        else:
            chunks = stretches(taps * depth, ceiling(taps * depth, 256))
            starts = [(first * spec.out_channels + panel.c, first, end - first) for first, end in chunks]
        pieces += [(source, size + row * step, rows, panel.columns, step) for source, row, rows in starts]
        panels.append(panel._replace(b=size, b_step=step))
        size += taps * depth * step
    packed = Buffer(size)
    return products.pack(kernel, pieces, packed, spec.out_channels, is_backward), packed, panels


def slide(
    spec: ConvSpec, batch: int, source: Buffer, kernel: Buffer, target: Buffer, is_backward: bool, ending: Ending
) -> list[Job]:
    """The convolution, or backward the gradient for its input."""
    layout, classes = Layout.of(spec, is_backward), neighbours.classes(spec.axes, is_backward)
    sources, targets = source.size // batch // layout.source_width, target.size // batch // layout.target_width
    jobs, rows = [], batch * targets
    b_vector = layout.unit * (spec.out_channels if is_backward else 1)
    if layout.kind == ONE_NUMBER and (is_backward or rows >= _ROWS_WORTH_PACKING):
        packing, kernel, panels = _packed(spec, layout, kernel, is_backward)
        jobs.append(packing)
    else:
        is_transposed = layout.kind == SHARED_VECTOR and is_backward
        panels = layout.panels(layout.unit if is_transposed else layout.target_width, b_vector)
    b_rows_per_tap = layout.source_channels * (
        layout.target_channels if layout.kind == SHARED_VECTOR and is_backward else 1
    )
    a_step = layout.unit
    if layout.source_channels == 1 and len(classes[0].offsets) > 1:  # a run then goes from tap to tap
        a_step = int(classes[0].offsets[1] - classes[0].offsets[0]) * layout.source_width

    # Cut by rows while that leaves enough of them to pay for reading the kernel, and then by panels.
    tasks = _task_count(batch * spec.flops + _FLOPS_PER_FLOAT * (source.size + kernel.size + target.size))
    fewest = 96 if kernel.size > _CACHED_FLOATS else 24
    most = _CACHED_FLOATS // (layout.target_width + layout.source_width * sources // targets)
    rows_per_task = min(max(min(ceiling(rows, tasks), most), fewest), rows)
    panel_ranges = stretches(len(panels), max(tasks * rows_per_task // rows, kernel.size // (2 * _CACHED_FLOATS)))
    # A border class has few positions in a sample, so it takes several samples to fill its tiles.
    samples = max(rows_per_task // targets, 8 if len(classes) > 1 and rows_per_task >= 96 else 1)
    for first, size, blocks in _blocks(batch, samples):
        tables, bands = Tables(), min(max(round(size * targets / rows_per_task), 1), targets)
        all_runs = []
        for each in classes:
            runs = products.runs_of(
                each.offsets * layout.source_width, each.taps * b_rows_per_tap, layout.source_channels, a_step
            )
            all_runs.append([tables.add_runs(part) for part in products.limit_depth(runs, _FORWARD_DEPTH, a_step)])
        in_block = np.arange(size)[:, None]
        for band in stretches(targets, bands):
            for each, passes in zip(classes, all_runs, strict=True):
                chosen = slice(*np.searchsorted(each.targets, band))
                if chosen.start < chosen.stop:
                    a = (in_block * sources + each.bases[chosen]) * layout.source_width
                    own_rows = tables.add_rows(a, (in_block * targets + each.targets[chosen]) * layout.target_width)
                    for index, own_runs in enumerate(passes):
                        tables.add_segment(own_rows, own_runs, adds=index > 0, finishes=index == len(passes) - 1)
            tables.add_parts(panel_ranges)
        a_block, c_block = sources * layout.source_width, targets * layout.target_width
        operands = source.read(first * a_block), kernel.read(), target.write(first * c_block)
        strides = {"a_block": size * a_block, "b_block": 0, "c_chain": size * c_block, "a_step": a_step}
        strides |= {"b_vector": b_vector, "c_vector": layout.unit}
        jobs.append(tables.job(operands, panels, layout.kind, blocks, 1, strides, ending))
    return jobs


def kernel_gradient(spec: ConvSpec, batch: int, x: Buffer, dy: Buffer, gradient: Buffer) -> list[Job]:
    """The rows are the kernel's, and the sums run over positions. Tasks that share rows leave partial sums."""
    layout, classes = Layout.of(spec), neighbours.classes(spec.axes)
    sources, targets, taps = math.prod(spec.input_size), math.prod(spec.output_size), math.prod(spec.window)
    channels, panels = layout.source_channels, layout.panels(layout.target_width, layout.unit)
    a_step = layout.source_width * (spec.axes[-1].stride if spec.axes else 1)
    tasks = _task_count(batch * spec.flops + _FLOPS_PER_FLOAT * (x.size + dy.size + gradient.size))
    layouts = list(_blocks(batch, (8 if len(classes) > 1 else 2) * _GRADIENT_DEPTH // targets))
    # Partial sums cost memory traffic, so a large kernel is cut up instead.
    chains = max(min(layouts[0][2], tasks, tasks * _CACHED_FLOATS // 4 // gradient.size), 1)
    parts = max(tasks // chains, ceiling(gradient.size, _CACHED_FLOATS))
    panel_ranges = stretches(len(panels), parts if channels < 2 * layout.target_channels else 1)
    channel_ranges = stretches(ceiling(channels, 24), ceiling(parts, len(panel_ranges)))
    chain_length = ceiling(layouts[0][2], chains)
    count = sum(ceiling(blocks, chain_length) for _, _, blocks in layouts)
    partials, jobs, done = gradient if count == 1 else Buffer(count * gradient.size), [], 0
    for first, size, blocks in layouts:
        tables, in_block, all_runs = Tables(), np.arange(size)[:, None], []
        for each in classes:
            a = ((in_block * sources + each.bases) * layout.source_width).reshape(-1)
            runs = products.runs_of(a, (in_block * targets + each.targets).reshape(-1), 1, a_step)
            all_runs.append([tables.add_runs(part) for part in products.limit_depth(runs, _GRADIENT_DEPTH, a_step)])
        for start, end in channel_ranges:
            own = np.arange(start * 24, min(end * 24, channels))
            is_started = len(classes[0].taps) < taps
            if is_started:  # no class writes every row, so all begin as zeros
                c = (np.arange(taps)[:, None] * channels + own) * layout.target_width
                tables.add_segment(tables.add_rows(np.zeros_like(c), c), (0, 0), adds=False)
            for each, passes in zip(classes, all_runs, strict=True):
                a = each.offsets[:, None] * layout.source_width + own * layout.unit
                own_rows = tables.add_rows(a, (each.taps[:, None] * channels + own) * layout.target_width)
                for own_runs in passes:
                    tables.add_segment(own_rows, own_runs, adds=is_started)
                    is_started = True
            tables.add_parts(panel_ranges)
        a_block, b_block = sources * layout.source_width, targets * layout.target_width
        operands = x.read(first * a_block), dy.read(first * b_block), partials.write(done * gradient.size)
        strides = {"a_block": size * a_block, "b_block": size * b_block, "c_chain": gradient.size, "a_step": a_step}
        strides |= {"b_vector": layout.unit, "c_vector": layout.unit}
        jobs.append(tables.job(operands, panels, layout.kind, blocks, chain_length, strides))
        done += ceiling(blocks, chain_length)
    return jobs if count == 1 else [*jobs, products.add_partials(partials, gradient, count)]
