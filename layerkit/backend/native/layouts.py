"""How a convolution's channels map onto the kinds of product in csrc/tile.h, and its kernel onto their panels."""

import math
from typing import NamedTuple

import numpy as np

from layerkit.backend.geometry import ConvSpec, RowwiseSpec
from layerkit.backend.native import machine, products
from layerkit.backend.native.products import (
    ALONG_DEPTH,
    ONE_NUMBER,
    ONE_PER_GROUP,
    SAME_COLUMNS,
    SHARED_VECTOR,
    Panel,
    stretches,
)
from layerkit.backend.native.routine import Buffer, Job, ceiling, table
from layerkit.backend.native.select import gather_job


class Layout(NamedTuple):
    """At each tap, `depth` source channels that lie `unit` floats apart contribute to a target channel."""

    kind: int
    groups: int
    depth: int
    unit: int
    source_width: int  # the floats at one position
    target_width: int

    @classmethod
    def of(cls, spec: ConvSpec, is_backward: bool = False) -> "Layout":
        source, target = (spec.out_channels, spec.in_channels) if is_backward else (spec.in_channels, spec.out_channels)
        if isinstance(spec, RowwiseSpec):
            return cls(SHARED_VECTOR, 1, source, spec.rows, source * spec.rows, target * spec.rows)
        depth, kind = source // spec.groups, ONE_NUMBER
        if spec.groups > 1 and source == target and machine.isa.lanes % (2 * depth) == 0:
            kind = SAME_COLUMNS if depth == 1 else ONE_PER_GROUP
        return cls(kind, spec.groups, depth, 1, source, target)

    @classmethod
    def for_sliding(cls, spec: ConvSpec, is_backward: bool) -> "Layout":
        """Target channels that would leave most of a vector idle give their lanes to the source's."""
        layout, lanes = cls.of(spec, is_backward), machine.isa.lanes
        is_deep = layout.depth % lanes == 0 and math.prod(spec.window) * layout.depth >= 4 * lanes
        if spec.axes and layout.is_narrow and is_deep:  # a Dense keeps the order of sums that all matrix products have
            return layout._replace(kind=ALONG_DEPTH, depth=layout.depth // lanes, unit=lanes)
        return layout

    @property
    def is_narrow(self) -> bool:
        return self.kind == ONE_NUMBER and self.groups == 1 and self.target_width <= min(4, machine.isa.lanes // 2)

    def panels(self) -> list[Panel]:
        """The panels of a matrix b, with rows of `target_width`, that is read where it lies."""
        width, lanes = self.target_width, machine.isa.lanes
        if self.kind == SHARED_VECTOR:
            return [
                Panel(
                    at, first * self.unit + at, width, first * self.unit + at, end - first, min(self.unit - at, lanes)
                )
                for at in range(0, self.unit, lanes)
                for first, end in products.vector_groups(width // self.unit)
            ]
        if self.kind == ALONG_DEPTH:  # here each row of b has a vector for each column
            groups = products.vector_groups(width)
            return [Panel(0, first * lanes, width * lanes, first, end - first, end - first) for first, end in groups]
        if self.kind != ONE_NUMBER:
            return [Panel(at, at, width, at, *shape) for at, *shape in products.column_groups(width)]
        columns = width // self.groups
        return [
            Panel(group * self.depth, group * columns + at, width, group * columns + at, *shape)
            for group in range(self.groups)
            for at, *shape in products.column_groups(columns)
        ]


def prepared_kernel(
    spec: ConvSpec, kernel: Buffer, is_backward: bool, packs: bool
) -> tuple[list[Job], Buffer, list[Panel]]:
    """The kernel as a matrix b with a row for each tap and source channel. Without `packs`, in place if it can be."""
    layout = Layout.for_sliding(spec, is_backward)
    if layout.kind == ALONG_DEPTH or (layout.kind == ONE_PER_GROUP and is_backward):
        flat, target = np.arange(kernel.size), layout.target_width
        places: np.ndarray
        if layout.kind == ONE_PER_GROUP:
            places = flat.reshape(-1, layout.depth, layout.groups, layout.depth).swapaxes(1, 3)
        elif is_backward:
            places = flat.reshape(-1, target, layout.depth, layout.unit).swapaxes(1, 2)
        else:
            places = flat.reshape(-1, layout.unit, target).swapaxes(1, 2)
        turned = Buffer(kernel.size)
        return [gather_job(kernel, table(places), turned, 1, False)], turned, layout.panels()
    if layout.kind in (SAME_COLUMNS, ONE_PER_GROUP) or not (packs or is_backward or layout.kind == SHARED_VECTOR):
        return [], kernel, layout.panels()
    rows, lanes = math.prod(spec.window) * layout.depth, machine.isa.lanes
    panels, pieces, size = [], list[tuple[int, ...]](), 0
    for panel in layout.panels():
        step, is_shared = panel.vectors * lanes, layout.kind == SHARED_VECTOR
        for vector in range(panel.vectors if is_shared else 1):
            for source, row, count in _pieces(
                spec, layout, panel._replace(c=panel.c + vector * layout.unit), is_backward
            ):
                columns = panel.lanes if is_shared else panel.columns
                pieces.append((source, size + row * step + vector * lanes, count, columns, step))
        panels.append(panel._replace(b=size, b_step=step))
        size += rows * step
    packed, transposes = Buffer(size), is_backward and layout.kind == ONE_NUMBER
    source_step = layout.unit if is_backward and not transposes else spec.out_channels * layout.unit
    return [products.pack(kernel, pieces, packed, source_step, transposes)], packed, panels


def _pieces(spec: ConvSpec, layout: Layout, panel: Panel, is_backward: bool) -> list[tuple[int, int, int]]:
    """Where a panel's rows are in the kernel: an offset, the first row there, and how many."""
    taps, kernel_row = math.prod(spec.window), spec.out_channels * layout.unit
    if not is_backward:
        chunks = stretches(taps * layout.depth, ceiling(taps * layout.depth, 256))
        return [(first * kernel_row + panel.c, first, end - first) for first, end in chunks]
    inputs = spec.in_channels // spec.groups
    channel = panel.c // layout.unit % inputs
    return [((tap * inputs + channel) * kernel_row + panel.a, tap * layout.depth, layout.depth) for tap in range(taps)]
