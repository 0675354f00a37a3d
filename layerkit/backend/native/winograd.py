"""Winograd's convolution (Lavin and Gray, 2016) and its gradients, in 1-D and 2-D, for windows of 2 to 5.

Along an axis, a window of r gives 7 - r outputs from 6 products. It is polynomial multiplication, transposed: by
values at five points and at infinity. csrc/winograd.h applies the matrices made here.
"""

import functools
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from layerkit.backend.geometry import Axis, ConvSpec
from layerkit.backend.native import machine, neighbours, products
from layerkit.backend.native.direct import Ending
from layerkit.backend.native.machine import FLOAT
from layerkit.backend.native.products import ONE_NUMBER, Panel, Strides, Tables, stretches
from layerkit.backend.native.routine import CORES, Buffer, Job, Span, aligned, ceiling, job, share_out, table

_POINTS = 6
_FINITE_POINTS = np.array([0, 0.625, -0.625, 1.5, -1.5])  # these round several times less than 0, 1, -1, 2, -2
# For a point of a channel, in multiplications. The kernel's gradient pays more, as its transforms leave the cache.
_TRANSFORM_COST = {"output": 20, "input": 20, "kernel": 45}
_SCRATCH_FLOATS = 96 << 10
_GRADIENT_FLOATS = 768 << 10  # of transformed tiles at a time


def pays(spec: ConvSpec, result: str = "output") -> bool:
    """Whether it applies and saves enough. The batch plays no part, so that a sample's result never depends on it."""
    is_simple = all(axis.stride == axis.dilation == 1 and 2 <= axis.window <= 5 for axis in spec.axes)
    if len(spec.axes) not in (1, 2) or spec.groups > 1 or not is_simple:
        return False
    sizes = spec.input_size if result == "input" else spec.output_size
    tiles = math.prod(ceiling(size, _POINTS + 1 - window) for size, window in zip(sizes, spec.window, strict=True))
    channels, filters = spec.in_channels, spec.out_channels
    cost = tiles * _POINTS ** len(spec.axes) * (channels * filters + _TRANSFORM_COST[result] * (channels + filters))
    return tiles >= 6 and cost < 0.85 * spec.flops / 2


@functools.cache
def _evaluation(length: int) -> np.ndarray:
    """From a polynomial's coefficients to its values."""
    return np.vstack([_FINITE_POINTS[:, None] ** np.arange(length), np.eye(length)[-1]])


class _Transform(NamedTuple):
    """A matrix for each axis. In 1-D a tile is one row."""

    matrices: list[np.ndarray]

    @property
    def transposed(self) -> "_Transform":
        return _Transform([matrix.T for matrix in self.matrices])

    def encoded(self) -> tuple[np.ndarray, list[int]]:
        pair, padded = [np.eye(1), *self.matrices][-2:], np.zeros((2, _POINTS, _POINTS))
        for square, matrix in zip(padded, pair, strict=True):
            square[: matrix.shape[0], : matrix.shape[1]] = matrix
        return padded, [matrix.shape[side] for side in (1, 0) for matrix in pair]


def _transforms(axes: Sequence[Axis]) -> tuple[_Transform, _Transform, _Transform]:
    """To the points, from a tile of the input, from the kernel, and from a tile of the output."""
    return (
        _Transform([np.linalg.inv(_evaluation(_POINTS)).T for _ in axes]),
        _Transform([_evaluation(axis.window) for axis in axes]),
        _Transform([_evaluation(_POINTS + 1 - axis.window) for axis in axes]),
    )


def _offsets(positions: np.ndarray, shape: Sequence[int], step: int) -> np.ndarray:
    """Tiles of positions `(tiles, *shape)` as C wants them: 6 x 6 offsets, or -1."""
    height, width = (1, *shape)[-2:]
    padded = np.full((positions.size // (height * width), _POINTS, _POINTS), -1)
    padded[:, :height, :width] = np.where(positions < 0, -1, positions * step).reshape(-1, height, width)
    return padded


def _tile_offsets(axes: Sequence[Axis], channels: int, filters: int) -> tuple[np.ndarray, np.ndarray]:
    """Where the elements of each tile of the input and of the output are."""
    inputs, outputs = [], []
    for axis in axes:
        step = _POINTS + 1 - axis.window
        spare = -axis.output_size % step
        inputs.append(axis._replace(window=_POINTS, stride=step, after=axis.after + spare))
        outputs.append(Axis(axis.output_size, step, step, after=spare))
    return (
        _offsets(neighbours.windows(inputs), [_POINTS] * len(axes), channels),
        _offsets(neighbours.windows(outputs), [axis.window for axis in outputs], filters),
    )


def _planes(rank: int, step: int, start: int = 0) -> np.ndarray:
    """The offsets of a transformed tile, whose points lie `step` apart."""
    planes = _offsets(np.arange(_POINTS**rank), [_POINTS] * rank, step)
    return np.where(planes < 0, -1, planes + start)


def _plane_size(rows: int, channels: int) -> int:
    """An odd number of cache lines, so that the points do not all fall in one set of the cache."""
    return (rows * aligned(channels) // 16 | 1) * 16


def _transform(
    how: _Transform,
    source: tuple[Span, np.ndarray, int],
    target: tuple[Span, np.ndarray, int],
    channels: int,
    tiles: range,
) -> Job:
    """Source and target are each a span, the offsets of its tiles, and the floats from one set of them to the next."""
    (matrices, shape), (tasks, each) = how.encoded(), share_out(len(tiles), 2 * _POINTS ** len(how.matrices) * channels)
    fields = {"from": source[0], "matrices": table(matrices, FLOAT), "shape": table(shape)}
    fields |= {"sources": table(source[1]), "targets": table(target[1]), "to": target[0]}
    sizes = {
        "source_tiles": len(source[1]),
        "source_floats": source[2],
        "target_floats": target[2],
        "channels": channels,
    }
    return job("transform", tasks, **fields, **sizes, first=tiles.start, count=len(tiles), tiles_per_task=each)


def _transformed_kernel(spec: ConvSpec, kernel: Buffer, is_backward: bool) -> tuple[list[Job], Buffer, list[Panel]]:
    """The kernel at the points, in panels `(points, source channels, columns)`."""
    taps, rank, jobs = range(math.prod(spec.window)), len(spec.axes), []
    channels, filters, pitch = spec.in_channels, spec.out_channels, spec.out_channels
    if is_backward:  # that is a convolution with the kernel flipped, and its channels exchanged
        channels, filters, pitch = filters, channels, aligned(channels)
        pieces = [
            (tap * channels * filters, (taps[-1] - tap) * channels * pitch, channels, filters, pitch) for tap in taps
        ]
        source, kernel = kernel, Buffer(len(taps) * channels * pitch)
        jobs.append(products.pack(source, pieces, kernel, channels, transposes=True))
    panels, size = [], 0
    for column, vectors, lanes in products.column_groups(filters):
        panels.append(Panel(0, size, vectors * machine.isa.lanes, column, vectors, lanes))
        size += _POINTS**rank * channels * panels[-1].b_step
    transformed, offsets = Buffer(size), _offsets(np.array(taps), spec.window, channels * pitch)
    for panel in panels:
        target = transformed.write(panel.b), _planes(rank, channels * panel.b_step), panel.b_step
        how = _transforms(spec.axes)[1]
        jobs.append(_transform(how, (kernel.read(panel.c), offsets, pitch), target, panel.columns, range(channels)))
    return jobs, transformed, panels


def _reversed(axis: Axis) -> Axis:
    """The axis of the convolution that gives the input's gradient. Its padding may be negative."""
    return Axis(axis.output_size, axis.window, before=axis.window - 1 - axis.before, after=axis.window - 1 - axis.after)


def slide(
    spec: ConvSpec, batch: int, source: Buffer, kernel: Buffer, target: Buffer, is_backward: bool, ending: Ending
) -> list[Job]:
    """The convolution, or backward the gradient for its input."""
    axes, rank = [_reversed(axis) for axis in spec.axes] if is_backward else spec.axes, len(spec.axes)
    channels, filters = (spec.out_channels, spec.in_channels) if is_backward else (spec.in_channels, spec.out_channels)
    jobs, transformed, panels = _transformed_kernel(spec, kernel, is_backward)
    (inputs, outputs), points = _tile_offsets(axes, channels, filters), _POINTS**rank
    count = batch * len(inputs)
    # As many tiles as stay in the cache; or, if the kernel cannot stay there too, enough to pay for reading it.
    enough = 12 if transformed.size < 2 * _SCRATCH_FLOATS else 48
    tasks = ceiling(count, max(_SCRATCH_FLOATS // (points * (channels + filters)) // 12 * 12, enough))
    if tasks < 4 * CORES:
        tasks = max(tasks, min(ceiling(tasks, CORES) * CORES, count // enough), min(count // 8, 2))
    each = ceiling(count, tasks)
    in_plane, out_plane = _plane_size(each, channels), _plane_size(each, filters)
    from_input, _, from_output = _transforms(axes)
    matrices, shapes = zip(from_input.encoded(), from_output.transposed.encoded(), strict=True)
    fields = {"x": source.read(), "kernel": transformed.read(), "shift": ending[0], "matrices": table(matrices, FLOAT)}
    fields |= {"shapes": table(shapes), "inputs": table(inputs), "outputs": table(outputs)}
    fields |= {"planes": table([_planes(rank, in_plane), _planes(rank, out_plane, points * in_plane)])}
    fields |= {"rows": table(np.outer(range(each), [aligned(channels), aligned(filters)])), "panels": table(panels)}
    sizes = {"tiles": len(inputs), "count": count, "tiles_per_task": each}
    sizes |= {"input_floats": source.size // batch, "output_floats": target.size // batch}
    sizes |= {"channels": channels, "filters": filters, "panel_count": len(panels), "points": points}
    sizes |= {"input_pitch": aligned(channels), "output_pitch": aligned(filters), "relu": ending[1]}
    scratch = points * (in_plane + out_plane)
    return [*jobs, job("winograd", ceiling(count, each), scratch, **fields, y=target.write(), **sizes)]


def kernel_gradient(spec: ConvSpec, batch: int, x: Buffer, dy: Buffer, gradient: Buffer) -> list[Job]:
    """At each point, the sum over tiles of the input's value times the output's. That is then transformed back."""
    channels, filters, rank = spec.in_channels, spec.out_channels, len(spec.axes)
    (inputs, outputs), points = _tile_offsets(spec.axes, channels, filters), _POINTS**rank
    from_input, from_kernel, from_output = _transforms(spec.axes)
    count = batch * len(inputs)
    groups = stretches(count, ceiling(count, max(_GRADIENT_FLOATS // (points * (channels + filters)), 96)))
    most = max(end - start for start, end in groups)
    in_plane, out_plane, sum_plane = (
        _plane_size(most, channels),
        _plane_size(most, filters),
        _plane_size(channels, filters),
    )
    x_points, dy_points, sums = Buffer(points * in_plane), Buffer(points * out_plane), Buffer(points * sum_plane)
    panels = [Panel(0, column, aligned(filters), column, *shape) for column, *shape in products.column_groups(filters)]
    strides = Strides(in_plane, out_plane, sum_plane, aligned(channels))
    jobs = []
    for start, end in groups:
        tables, tiles = Tables(), range(start, end)
        rows = tables.add_rows(np.arange(channels), np.arange(channels) * aligned(filters))
        for first, last in stretches(len(tiles), ceiling(len(tiles), 128)):
            run = tables.add_runs(np.array([[first * aligned(channels), first, last - first]]))
            tables.add_segment(rows, run, adds=start + first > 0)
        tables.add_parts([(0, len(panels))])
        x_target = x_points.write(), _planes(rank, in_plane), aligned(channels)
        dy_target = dy_points.write(), _planes(rank, out_plane), aligned(filters)
        jobs += [
            _transform(from_input, (x.read(), inputs, x.size // batch), x_target, channels, tiles),
            _transform(from_output, (dy.read(), outputs, dy.size // batch), dy_target, filters, tiles),
            tables.job((x_points.read(), dy_points.read(), sums.write()), panels, ONE_NUMBER, points, 1, strides),
        ]
    taps = _offsets(np.arange(math.prod(spec.window)), spec.window, channels * filters)
    source = sums.read(), _planes(rank, sum_plane), aligned(filters)
    return [
        *jobs,
        _transform(from_kernel.transposed, source, (gradient.write(), taps, filters), filters, range(channels)),
    ]
