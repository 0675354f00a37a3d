"""The native kernels for a recurrent layer over whole sequences. matmul/recurrent.py says what the arguments are."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import RecurrentSpec, dense_spec
from layerkit.backend.native import direct, machine, products
from layerkit.backend.native.machine import INT, empty
from layerkit.backend.native.products import Panel, stretches
from layerkit.backend.native.routine import (
    ABSENT,
    Buffer,
    Job,
    Routine,
    aligned,
    ceiling,
    read,
    remembered,
    table,
    write,
)
from layerkit.backend.native.support import MAX_OFFSET, float32_only
from layerkit.backend.native.views import plain

_CELLS = ("simple", "lstm", "gru")
_CACHED_FLOATS = 160 << 10  # a recurrent kernel that is larger is shared out by units, one step at a time
_PART_FLOATS = 32 << 10
_TILE_ROWS, _MAX_SAMPLES_PER_TASK = 6, 24
_ENOUGH_TASKS = 16


def _supports(spec: RecurrentSpec, dtype: str) -> bool | str:
    if max(spec.features, spec.units) * spec.width > MAX_OFFSET:
        return "a kernel is too large for 32-bit offsets"
    return float32_only(spec, dtype)


def _cut(whole: Buffer, count: int) -> tuple[list[Buffer], dict[Buffer, tuple[Buffer, int]]]:
    """Buffers that stand for equal parts of another, and their places for `Job.moved`."""
    parts = [Buffer(whole.size // count) for _ in range(count)]
    return parts, {part: (whole, index * part.size) for index, part in enumerate(parts)}


class _Walk:
    """How the steps are shared out, and the recurrent kernels packed to suit. Backward they are transposed."""

    def __init__(self, spec: RecurrentSpec, batch: int, is_backward: bool) -> None:
        self.spec, self.batch, self.is_backward = spec, batch, is_backward
        self.depth, self.sums_per_unit = (spec.width, 1) if is_backward else (spec.units, spec.gate_count)
        # One sample fills no tile, and then the widest has the most sums under way.
        self.panel_vectors = 4 if machine.isa.registers == 32 else 3 if batch == 1 else 2
        self.parts: list[tuple[int, ...]] = []
        self.panels: list[Panel] = []
        self.pieces: list[tuple[int, ...]] = []
        self.packed_floats = 0
        lanes, each = machine.isa.lanes, spec.units
        if spec.units * spec.width > _CACHED_FLOATS:
            whole_panels = lanes * self.panel_vectors // math.gcd(self.panel_vectors, self.sums_per_unit)
            each = ceiling(_PART_FLOATS, spec.width * whole_panels) * whole_panels
        for first in range(0, spec.units, each):
            self._add_part(first, min(first + each, spec.units))
        tiles = ceiling(batch, _TILE_ROWS) * spec.directions * len(self.parts) // _ENOUGH_TASKS
        self.samples_per_task = min(max(tiles, 1) * _TILE_ROWS, _MAX_SAMPLES_PER_TASK)
        self.groups = ceiling(batch, self.samples_per_task)

    def _add_part(self, first: int, end: int) -> None:
        spec, lanes, first_panel = self.spec, machine.isa.lanes, len(self.panels)
        vectors = [
            (unit * spec.width if self.is_backward else gate * spec.units + unit, min(end - unit, lanes))
            for unit in range(first, end, lanes)
            for gate in range(self.sums_per_unit)
        ]
        for start in range(0, len(vectors), self.panel_vectors):
            own = vectors[start : start + self.panel_vectors]
            step = len(own) * lanes
            self.panels.append(Panel(0, self.packed_floats, step, start * lanes, len(own), lanes))
            self.pieces += [
                (source, self.packed_floats + index * lanes, self.depth, columns, step)
                for index, (source, columns) in enumerate(own)
            ]
            self.packed_floats += self.depth * step
        self.parts.append((first, end, first_panel, len(self.panels), len(vectors) * lanes))

    def jobs(
        self, kernel: str, own: dict[str, Any], kernels: Sequence[Buffer], real: Buffer | None, kept: Buffer | None
    ) -> Iterator[Job]:
        """Packs the recurrent `kernels`, and runs the steps. `own` are the fields in front of the `Recurrence`."""
        spec, packed = self.spec, Buffer(self.spec.directions * self.packed_floats)
        parts, places = _cut(packed, spec.directions)
        for source, part in zip(kernels, parts, strict=True):
            yield products.pack(source, self.pieces, part, spec.width, self.is_backward).moved(places)
        state, operand = aligned(spec.units), aligned(self.depth)
        row = 2 * (state + operand) + aligned(1)  # rows a power of two apart would share a few sets of the cache
        fields = own | {
            "packed": packed.read(),
            "kept": read(kept),
            "real": read(real),
            "parts": table(self.parts),
            "panels": table(self.panels),
            "work": Buffer(spec.directions * self.batch * row).write(),
            "cell": _CELLS.index(spec.cell),
            "gate_count": spec.gate_count,
            "relu": spec.relu,
            "samples": self.batch,
            "steps": spec.steps,
            "units": spec.units,
            "directions": spec.directions,
            "backwards": spec.backwards,
            "zeroes_masked": spec.zeroes_masked,
            "part_count": len(self.parts),
            "groups": self.groups,
            "samples_per_task": self.samples_per_task,
            "packed_floats": self.packed_floats,
            "depth": self.depth,
            "state_floats": state,
            "operand_floats": operand,
            "work_floats": row,
        }
        tasks, scratch = spec.directions * len(self.parts) * self.groups, self.samples_per_task * self.parts[0][-1]
        stages = stretches(spec.steps + 1, 1 if len(self.parts) == 1 else spec.steps + 1)
        for first, end in stages[:: -1 if self.is_backward else 1]:
            yield Job(kernel, tasks, fields | {"first_step": first - 1, "end_step": end - 1}, scratch)


Sizes = tuple[int | None, ...]


def _buffers(sizes: Sizes) -> list[Any]:
    return [None if size is None else Buffer(size) for size in sizes]


def _run(build: Any, spec: RecurrentSpec, arrays: Sequence[Any], shapes: Sequence[Any]) -> tuple[Any, ...]:
    """Runs the routine for these arrays, of which the second is the mask, into results of these shapes."""
    given = [
        None if array is None else plain(array, INT if index == 1 else machine.FLOAT)
        for index, array in enumerate(arrays)
    ]
    results = [None if shape is None else empty(shape) for shape in shapes]
    sizes = tuple(None if array is None else array.size for array in (*given, *results))
    build(spec, len(arrays[0]), sizes)(*(ABSENT if array is None else array for array in (*given, *results)))
    return tuple(results)


@remembered
def _forward(spec: RecurrentSpec, batch: int, sizes: Sizes) -> Routine:
    arguments = _buffers(sizes)
    x, real, kept, first_output, first_memory, *weights, outputs, last_output, last_memory = arguments[:-3]
    gates, seen, notes = arguments[-3:]
    gates = gates or Buffer(spec.directions * batch * spec.steps * spec.width)
    (given, places), jobs = _cut(gates, spec.directions), []
    for kernel, bias, y in zip(weights[::3], weights[2::3], given, strict=True):
        projecting = direct.slide(spec.input_product, batch * spec.steps, x, kernel, y, False, (read(bias), False))
        jobs += [each.moved(places) for each in projecting]
    biases = [bias.read(spec.width) if bias and spec.cell == "gru" else None for bias in weights[2::3]]
    fields = {
        "first_output": read(first_output),
        "first_memory": read(first_memory),
        "bias": biases[0],
        "other_bias": biases[-1],
        "gates": gates.write() if spec.saves else gates.read(),
        "seen": write(seen),
        "notes": write(notes),
        "outputs": write(outputs),
        "last_output": write(last_output),
        "last_memory": write(last_memory),
    }
    return Routine(arguments, [*jobs, *_Walk(spec, batch, False).jobs("recur", fields, weights[1::3], real, kept)])


@register_kernel("recur", "native", _supports)
def recur(spec: RecurrentSpec, x: np.ndarray, *others: np.ndarray | None) -> tuple[np.ndarray | None, ...]:
    state = len(x), spec.directions * spec.units
    outputs = (len(x), spec.steps, state[1]) if spec.gives_sequences else None
    shapes = outputs, state, state if spec.state_count > 1 else None, *spec.saved_shapes(len(x))
    return _run(_forward, spec, (x, *others), shapes)


@remembered
def _backward(spec: RecurrentSpec, batch: int, sizes: Sizes) -> Routine:
    arguments, count, rows = _buffers(sizes), spec.directions, batch * spec.steps
    x, real, kept, doutputs, dlast_output, dlast_memory, gates, seen, notes = arguments[:9]
    weights, (dx, dfirst_output, dfirst_memory, *dweights) = arguments[9 : 9 + 3 * count], arguments[9 + 3 * count :]
    walk, dgiven, drecalled = _Walk(spec, batch, True), Buffer(gates.size), Buffer(gates.size)
    is_gru = spec.cell == "gru"
    totals = Buffer(count * walk.groups * (1 + is_gru) * spec.width)
    fields = {
        "doutputs": read(doutputs),
        "dlast_output": read(dlast_output),
        "dlast_memory": read(dlast_memory),
        "gates": gates.read(),
        "notes": read(notes),
        "dgiven": dgiven.write(),
        "drecalled": drecalled.write() if is_gru else None,
        "totals": totals.write(),
        "dfirst_output": write(dfirst_output),
        "dfirst_memory": write(dfirst_memory),
    }
    steps, jobs = list(walk.jobs("recur_gradient", fields, weights[1::3], real, kept)), []
    dx_parts = dx if dx and count == 1 else Buffer(count * x.size)
    cuts = [_cut(whole, count) for whole in (dgiven, drecalled if is_gru else dgiven, seen, totals, dx_parts)]
    for direction in range(count):
        own_dgiven, own_drecalled, own_seen, own_totals, own_dx = (parts[direction] for parts, _ in cuts)
        dkernel, drecurrent_kernel, dbias = dweights[3 * direction : 3 * direction + 3]
        if dx:
            kernel = weights[3 * direction]
            jobs += direct.slide(spec.input_product, rows, own_dgiven, kernel, own_dx, True, (None, False))
        if dkernel:
            jobs += direct.kernel_gradient(spec.input_product, rows, x, own_dgiven, dkernel)
        if drecurrent_kernel:
            product = dense_spec(spec.units, spec.width)
            jobs += direct.kernel_gradient(product, rows, own_seen, own_drecalled, drecurrent_kernel)
        if dbias:
            jobs.append(products.add_partials(own_totals, dbias, walk.groups))
    if dx and count > 1:
        jobs.append(products.add_partials(dx_parts, dx, count))
    places = {part: place for _, own in cuts for part, place in own.items()}
    return Routine(arguments, [*steps, *(each.moved(places) for each in jobs)])


@register_kernel("recur_gradient", "native", _supports)
def recur_gradient(
    spec: RecurrentSpec,
    x: np.ndarray,
    real: np.ndarray | None,
    kept: np.ndarray | None,
    upstream: tuple[np.ndarray | None, ...],
    saved: tuple[np.ndarray | None, ...],
    wanted: tuple[bool, ...],
    *weights: Any,
) -> tuple[np.ndarray | None, ...]:
    state = len(x), spec.directions * spec.units
    shapes = x.shape, state, state, *(getattr(weight, "shape", None) for weight in weights)
    results = [shape if is_wanted else None for shape, is_wanted in zip(shapes, wanted, strict=True)]
    return _run(_backward, spec, (x, real, kept, *upstream, *saved, *weights), results)
