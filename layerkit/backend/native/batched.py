"""The native kernel for many matrix products at once. It reads transposed, sliced and broadcast views as they lie."""

import math

import numpy as np

from layerkit.backend.dispatch import Unsupported, register_kernel
from layerkit.backend.expression import Shape
from layerkit.backend.native import machine
from layerkit.backend.native.products import PASS_DEPTH, TILE_ROWS, Panel, column_groups, stretches
from layerkit.backend.native.routine import Buffer, Routine, ceiling, job, remembered, table
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import memory_under, plain

_FLOPS_PER_TASK = 600_000  # a few microseconds
_MAX_TASKS = 64
_CACHED_FLOATS = 64 << 10  # of a, which a task reads again for each panel
_MANY_ROWS = 4 * TILE_ROWS  # enough to pay for gathering b once more


def _starts(shape: Shape, steps: Shape) -> np.ndarray:
    """The offset of each element, in C order."""
    starts = np.zeros(1, int)
    for size, step in zip(shape, steps, strict=False):
        starts = (starts[:, None] + np.arange(size) * step).reshape(-1)
    return starts


def _buffer(shape: Shape, steps: Shape) -> Buffer:
    return Buffer(1 + sum((size - 1) * step for size, step in zip(shape, steps, strict=True)))


@remembered
def _products(shape: Shape, depth: int, a_steps: Shape, b_steps: Shape, c_steps: Shape) -> Routine:
    """`shape` is the result's. The sums are those of a Dense, to the bit."""
    leading, (height, width), count = shape[:-2], shape[-2:], math.prod(shape[:-2])
    a, b = _buffer((*leading, height, depth), a_steps), _buffer((*leading, depth, width), b_steps)
    c, lanes, transposes = Buffer(math.prod(shape)), machine.isa.lanes, width > 1 and b_steps[-1] != 1
    panels = [Panel(0, at * b_steps[-1], n * lanes, at, n, last) for at, n, last in column_groups(width)]
    tasks = min(max(2 * count * height * depth * max(width, lanes) // _FLOPS_PER_TASK, 1), _MAX_TASKS)
    cuts = max(ceiling(tasks, count), height * min(depth, PASS_DEPTH) // _CACHED_FLOATS)
    bands = stretches(ceiling(height, TILE_ROWS), min(cuts, height // _MANY_ROWS))
    shares = [
        (first * TILE_ROWS, min(end * TILE_ROWS, height), *columns)
        for first, end in bands
        for columns in stretches(len(panels), ceiling(tasks, count * len(bands)))
    ]
    each, passes = ceiling(count, tasks), ceiling(depth, PASS_DEPTH)
    matrices = np.stack([_starts(leading, steps) for steps in (a_steps, b_steps, c_steps)], 1)
    fields = {"a": a.read(), "b": b.read(), "products": table(matrices)}
    fields |= {"rows": table(np.outer(np.arange(height), (a_steps[-2], c_steps[-2])))}
    fields |= {"panels": table(panels), "shares": table(shares), "c": c.write()}
    sizes = {"count": count, "products_per_task": each, "share_count": len(shares), "depth": depth, "passes": passes}
    sizes |= {"a_step": a_steps[-1], "b_step": b_steps[-1 if transposes else -2], "transposes": transposes}
    scratch = ceiling(depth, passes) * max(panel.b_step for panel in panels)
    return Routine([a, b, c], [job("batched_product", ceiling(count, each) * len(shares), scratch, **fields, **sizes)])


def _steps(x: np.ndarray, rank: int) -> Shape:
    """Its strides in floats, once it is broadcast to this rank."""
    own = [0 if size == 1 else stride // 4 for size, stride in zip(x.shape, x.strides, strict=True)]
    return (0,) * (rank - x.ndim) + tuple(own)


def _readable(x: np.ndarray, by_vectors: bool) -> tuple[np.ndarray, np.ndarray]:
    """The array, or a copy if C cannot read it where it lies, and the memory under it."""
    is_usable = min(x.strides) >= 0 and (not by_vectors or 4 in x.strides[-2:] or 1 in x.shape[-2:])
    if is_usable and not x.flags.c_contiguous and (memory := memory_under(x)) is not None:
        return x, memory
    return (copy := plain(x)), copy


def _is_interleaved(x: np.ndarray) -> bool:
    """Whether its matrices take turns row by row, as attention's heads do."""
    return x.ndim > 2 and 1 not in x.shape[-3:] and 4 == x.strides[-1] < x.strides[-3] < x.strides[-2]


@register_kernel("batched_product", "native", float32_only)
def batched_product(spec: None, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The result of interleaved matrices is interleaved too, which spares a copy when the heads are joined."""
    if not (is_interleaved := _is_interleaved(b)) and _is_interleaved(a.swapaxes(-1, -2)):
        return batched_product(spec, b.swapaxes(-1, -2), a.swapaxes(-1, -2)).swapaxes(-1, -2)
    shape = (*np.broadcast_shapes(a.shape[:-2], b.shape[:-2]), a.shape[-2], b.shape[-1])
    if not (a.size and b.size):
        return np.zeros(shape, a.dtype)
    (a, a_memory), (b, b_memory), rank = _readable(a, False), _readable(b, True), len(shape)
    if max(a_memory.size, b_memory.size, math.prod(shape)) >> 31:
        raise Unsupported("an array is too large for 32-bit offsets")
    a_steps, b_steps = _steps(a, rank), _steps(b, rank)
    memory = machine.empty((*shape[:-3], shape[-2], shape[-3], shape[-1]) if is_interleaved else shape)
    c = memory.swapaxes(-3, -2) if is_interleaved else memory
    _products(shape, a.shape[-1], a_steps, b_steps, _steps(c, rank))(a_memory, b_memory, memory)
    return c
