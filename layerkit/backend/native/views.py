"""The native kernels that copy strided arrays: to make a view contiguous, to join and to pad."""

import math
from collections.abc import Sequence

import numpy as np

from layerkit._common.context import context
from layerkit.backend import frozen
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.expression import Shape
from layerkit.backend.native.machine import FLOAT, empty
from layerkit.backend.native.routine import Buffer, Job, Routine, Span, remembered, share_out
from layerkit.backend.native.support import float32_only

_AXES = 6  # as in csrc/copy.h
_WORTH_A_ROUTINE = 16384  # elements


def _strides(shape: Shape) -> Shape:
    return tuple(math.prod(shape[axis + 1 :]) for axis in range(len(shape)))


def _merged(shape: Shape, source: Sequence[int], target: Sequence[int]) -> list[tuple[int, int, int]]:
    """The size and both strides of each axis, with as few axes as will do. The target's last stride is 1."""
    axes = [(1, 1, 1)]
    for size, from_step, to_step in zip(shape[::-1], source[::-1], target[::-1], strict=True):
        inner, inner_from, inner_to = axes[0]
        if size > 1 and to_step == inner * inner_to and (inner == 1 or from_step == inner * inner_from):
            axes[0] = size * inner, from_step if inner == 1 else inner_from, inner_to
        elif size > 1:
            axes.insert(0, (size, from_step, to_step))
    return axes


def _copy(shape: Shape, source: Span, start: int, from_steps: Shape, target: Span, to_steps: Shape) -> Job:
    axes = _merged(shape, from_steps, to_steps)
    tasks, each = share_out(size := math.prod(shape), 2, multiple=16)
    columns = zip(*[(1, 0, 0)] * (_AXES - len(axes)), *axes, strict=True)
    numbers = {
        f"{name}_{axis}": value
        for name, column in zip(("size", "source_stride", "target_stride"), columns, strict=True)
        for axis, value in enumerate(column)
    }
    fields = {"source": source, "target": target, "size": size, "floats_per_task": each, "source_start": start}
    return Job("copy", tasks, fields | numbers)


@remembered
def _gather(shape: Shape, byte_strides: Shape) -> Routine:
    steps = tuple(stride // 4 for stride in byte_strides)
    reaches = [(size - 1) * step for size, step in zip(shape, steps, strict=True)]
    source, target = Buffer(1 + sum(map(abs, reaches))), Buffer(math.prod(shape))
    start = -sum(reach for reach in reaches if reach < 0)
    return Routine([source, target], [_copy(shape, source.read(), start, steps, target.write(), _strides(shape))])


def plain(array: np.ndarray, dtype: np.dtype = FLOAT) -> np.ndarray:
    """The array as C needs it, which it usually is already."""
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    return _copied(array, dtype)


def memory_under(view: np.ndarray) -> np.ndarray | None:
    """The floats from a view's lowest address to its highest, if they are part of a plain array."""
    owner = frozen.owner_of(view)
    if not (view.dtype == owner.dtype == FLOAT and view.flags.aligned and owner.flags.c_contiguous):
        return None
    low, high = ((bound - owner.ctypes.data) // 4 for bound in np.lib.array_utils.byte_bounds(view))
    return owner.reshape(-1)[low:high]


def _copied(array: np.ndarray, dtype: np.dtype) -> np.ndarray:
    copy = empty(array.shape, dtype)
    is_worth = array.size >= _WORTH_A_ROUTINE or (array.size and context.routine_listener is not None)
    if is_worth and dtype == FLOAT and array.ndim <= _AXES and (memory := memory_under(array)) is not None:
        _gather(array.shape, array.strides)(memory, copy)
    else:
        copy[...] = array
    return copy


@register_kernel("contiguous", "native", float32_only)
def contiguous(spec: None, x: np.ndarray) -> np.ndarray:
    return _copied(x, FLOAT)


@remembered
def _join(axis: int, *shapes: Shape) -> Routine:
    rows, widths = math.prod(shapes[0][:axis]), [math.prod(shape[axis:]) for shape in shapes]
    total, jobs, start = sum(widths), [], 0
    parts, joined = [Buffer(rows * width) for width in widths], Buffer(rows * total)
    for part, width in zip(parts, widths, strict=True):
        jobs.append(_copy((rows, width), part.read(), 0, (width, 1), joined.write(start), (total, 1)))
        start += width
    return Routine([*parts, joined], jobs)


@register_kernel("concatenate", "native", float32_only)
def concatenate(axis: int, *parts: np.ndarray) -> np.ndarray:
    shapes = [part.shape for part in parts]
    joined = empty((*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :]))
    _join(axis, *shapes)(*map(plain, parts), joined)
    return joined


def _padded_shape(pairs: tuple[tuple[int, int], ...], shape: Shape) -> Shape:
    return tuple(size + sum(pair) for size, pair in zip(shape, pairs, strict=True))


@remembered
def _pad(pairs: tuple[tuple[int, int], ...], shape: Shape) -> Routine:
    outer = _padded_shape(pairs, shape)
    x, fill, y, steps = Buffer(math.prod(shape)), Buffer(1), Buffer(math.prod(outer)), _strides(outer)
    jobs, start = [], 0
    for axis, (before, after) in enumerate(pairs):  # its borders, inside those of the axes before it
        for offset, width in (0, before), (before + shape[axis], after):
            if math.prod(border := (*shape[:axis], width, *outer[axis + 1 :])):
                target = y.write(start + offset * steps[axis])
                jobs.append(_copy(border, fill.read(), 0, (0,) * len(shape), target, steps))
        start += before * steps[axis]
    return Routine([x, fill, y], [*jobs, _copy(shape, x.read(), 0, _strides(shape), y.write(start), steps)])


def _supports_padding(pairs: tuple[tuple[int, int], ...], dtype: str) -> bool | str:
    return float32_only(pairs, dtype) if len(pairs) < _AXES else f"pads at most {_AXES - 1} axes"


@register_kernel("pad", "native", _supports_padding)
def pad(pairs: tuple[tuple[int, int], ...], x: np.ndarray, fill: float) -> np.ndarray:
    _pad(pairs, x.shape)(plain(x), frozen.number(fill), y := empty(_padded_shape(pairs, x.shape)))
    return y
