"""Splitting, joining, turning and diagonals, all built from the basic shape ops."""

import itertools
import math
import re
from collections.abc import Sequence
from typing import Any

from layerkit._common import checks
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record_joint
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.ops.arrays.creation import tri
from layerkit.ops.basic.core import as_tensor, sizes, zeros
from layerkit.ops.basic.elementwise import where
from layerkit.ops.basic.shapes import (
    broadcast_to,
    concatenate,
    flip,
    moveaxis,
    place,
    reshape,
    squeeze,
    sum,
    swapaxes,
    transpose,
)

__all__ = [
    "ravel", "size", "tile", "roll", "rot90", "fliplr", "flipud", "rearrange", "split", "array_split", "hsplit",
    "vsplit", "dsplit", "unstack", "append", "hstack", "vstack", "dstack", "column_stack", "diag", "diagflat",
    "diagonal", "trace", "tril", "triu",
]  # fmt: skip


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """The key that applies an index to one axis, counted from the front."""
    return (*[slice(None)] * axis, index)


def _with_axes(op: str, x: Any, count: int) -> Tensor:
    x = as_tensor(x)
    if x.ndim < count:
        raise ValueError(f"{op} expects at least {count} axes, got shape {x.shape}")
    return x


@operation
def ravel(x: Any) -> Tensor:
    """The elements as a vector. As NumPy's `ravel`."""
    return reshape(x, -1)


@operation
def size(x: Any) -> Tensor:
    """The number of elements. As NumPy's `size`."""
    return as_tensor(as_tensor(x).size)


@operation
def tile(x: Any, repeats: Any) -> Tensor:
    """Repeats the whole tensor along each axis. As NumPy's `tile`."""
    x, counts = as_tensor(x), sizes(repeats)
    pairs = list(itertools.zip_longest(counts[::-1], x.shape[::-1], fillvalue=1))[::-1]
    spread = reshape(x, [each for _, length in pairs for each in (1, length)])
    return reshape(broadcast_to(spread, [each for pair in pairs for each in pair]), [math.prod(p) for p in pairs])


@operation
def roll(x: Any, shift: Any, axis: Any = None) -> Tensor:
    """Shifts along axes, or in the flattened tensor. As NumPy's `roll`."""
    x, shifts = as_tensor(x), sizes(shift)
    if axis is None:
        return reshape(roll(ravel(x), shift, 0), x.shape)
    axes = checks.axis_indices(axis, x.ndim)
    if len(shifts) != len(axes) and 1 not in (len(shifts), len(axes)):
        raise ValueError(f"roll expects one shift, or one for each axis, got shift={shift!r} and axis={axis!r}")
    for index in range(max(len(shifts), len(axes))):
        each = axes[index % len(axes)]
        cut = -shifts[index % len(shifts)] % max(x.shape[each], 1)
        x = concatenate(split(x, [cut], each)[::-1], each)
    return x


@operation
def rot90(array: Any, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tensor:
    """Turns by `k` right angles, from the first of two axes towards the second. As NumPy's `rot90`."""
    x = as_tensor(array)
    if len(axes) != 2 or len(set(checks.axis_indices(axes, x.ndim))) != 2:
        raise ValueError(f"rot90 expects two different axes, got {axes!r}")
    for _ in range(int(k) % 4):
        x = swapaxes(flip(x, axes[1]), *axes)
    return x


@operation
def fliplr(x: Any) -> Tensor:
    """Reverses axis 1. As NumPy's `fliplr`."""
    return flip(x, 1)


@operation
def flipud(x: Any) -> Tensor:
    """Reverses axis 0. As NumPy's `flipud`."""
    return flip(x, 0)


@operation
def rearrange(tensor: Any, pattern: str, **axes_lengths: int) -> Tensor:
    """Splits, reorders and merges named axes, as einops does.

    Args:
        tensor: A tensor.
        pattern: The axes before and after, such as `"b (h p) c -> b h (p c)"`. Brackets hold the parts of one axis.
        **axes_lengths: The lengths of the parts that cannot be worked out.

    Examples:
        >>> ops.rearrange([1, 2, 3, 4, 5, 6], "(row column) -> column row", row=2).tolist()
        [[1, 4], [2, 5], [3, 6]]
    """
    x, lengths = as_tensor(tensor), dict(axes_lengths)
    sides = [[re.findall(r"\w+", g) for g in re.findall(r"\([^)]*\)|\w+", side)] for side in pattern.split("->")]
    sides = [[[name for name in group if name != "1"] for group in side] for side in sides]
    names = [[name for group in side for name in group] for side in sides]
    each_once = all(sorted(side) == sorted(set(names[0])) for side in names)
    if len(sides) != 2 or "." in pattern or len(sides[0]) != x.ndim or not each_once:
        raise ValueError(f"rearrange expects {x.ndim} axes, '->', and each name once on each side, got {pattern!r}")
    if unused := sorted(set(lengths) - set(names[0])):
        raise ValueError(f"rearrange got lengths for {unused}, which are not in {pattern!r}")
    for group, length in zip(sides[0], x.shape, strict=True):
        unknown = [name for name in group if name not in lengths]
        lengths.update(dict.fromkeys(unknown, length // max(math.prod(lengths.get(name, 1) for name in group), 1)))
        if len(unknown) > 1 or math.prod(lengths[name] for name in group) != length:
            raise ValueError(f"rearrange cannot split an axis of size {length} into {group}, given {axes_lengths}")
    x = transpose(reshape(x, [lengths[name] for name in names[0]]), [names[0].index(name) for name in names[1]])
    return reshape(x, [math.prod(lengths[name] for name in group) for group in sides[1]])


@operation
def array_split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """As NumPy's `array_split`."""
    x, cuts = as_tensor(x), sizes(indices_or_sections)
    shape, dtype, axis = x.shape, x.dtype, checks.axis_index(axis, x.ndim)
    if _is_count(indices_or_sections):
        length, extra = divmod(shape[axis], checks.integer("indices_or_sections", cuts[0]))
        cuts = tuple(part * length + min(part, extra) for part in range(1, cuts[0]))
    keys = [along(axis, slice(*bounds)) for bounds in itertools.pairwise((0, *cuts, None))]
    parts = [x.data[key] for key in keys]
    shapes = [part.shape for part in parts]
    if math.fsum(each[axis] for each in shapes) != shape[axis]:  # cuts that go backwards make parts overlap
        return [x[key] for key in keys]

    def join(upstream: list[Any], _: list[bool]) -> list[Tensor]:
        return [concatenate([zeros(s, dtype) if g is None else g for g, s in zip(upstream, shapes, strict=True)], axis)]

    return record_joint(parts, [x], join) if "float" in dtype else [Tensor(part) for part in parts]


def _is_count(indices_or_sections: Any) -> bool:
    return not isinstance(indices_or_sections, (list, tuple)) and getattr(indices_or_sections, "ndim", 0) == 0


@operation
def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Tensor]:
    """Cuts along an axis, into a number of equal parts or at the given positions. As NumPy's `split`."""
    x = as_tensor(x)
    parts = array_split(x, indices_or_sections, axis)
    if _is_count(indices_or_sections) and x.shape[axis] % len(parts):
        raise ValueError(f"split cannot cut axis {axis} of shape {x.shape} into {len(parts)} equal parts")
    return parts


@operation
def hsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 1, or along a vector. As NumPy's `hsplit`."""
    x = as_tensor(x)
    return split(x, indices_or_sections, int(x.ndim > 1))


@operation
def vsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 0. As NumPy's `vsplit`."""
    return split(_with_axes("vsplit", x, 2), indices_or_sections, 0)


@operation
def dsplit(x: Any, indices_or_sections: Any) -> list[Tensor]:
    """`split` along axis 2. As NumPy's `dsplit`."""
    return split(x, indices_or_sections, 2)


@operation
def unstack(x: Any, num: int | None = None, axis: int = 0) -> list[Tensor]:
    """The slices along an axis, each without that axis.

    Args:
        x: A tensor.
        num: How many slices there must be, or None.
        axis: The axis to take apart.

    Examples:
        >>> [column.tolist() for column in ops.unstack([[1, 2], [3, 4]], axis=1)]
        [[1, 3], [2, 4]]
    """
    x = as_tensor(x)
    count = x.shape[checks.axis_index(axis, x.ndim)]
    if num not in (None, count):
        raise ValueError(f"unstack expects num={num} slices along axis {axis}, got shape {x.shape}")
    return [squeeze(part, axis) for part in split(x, count, axis)] if count else []


@operation
def append(x1: Any, x2: Any, axis: int | None = None) -> Tensor:
    """Joins two tensors along an axis, or flattened. As NumPy's `append`."""
    return concatenate([ravel(x1), ravel(x2)]) if axis is None else concatenate([x1, x2], axis)


def _at_least(rank: int, xs: Sequence[Any]) -> list[Tensor]:
    return [x[(None,) * max(rank - x.ndim, 0)] for x in map(as_tensor, xs)]


@operation
def hstack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 1, or vectors end to end. As NumPy's `hstack`."""
    parts = _at_least(1, xs)
    return concatenate(parts, int(parts[0].ndim > 1))


@operation
def vstack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 0. Vectors are rows. As NumPy's `vstack`."""
    return concatenate(_at_least(2, xs))


@operation
def dstack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 2, which matrices and vectors are given. As NumPy's `dstack`."""
    return concatenate([x if x.ndim > 2 else x[..., None] for x in _at_least(2, xs)], 2)


@operation
def column_stack(xs: Sequence[Any]) -> Tensor:
    """Joins along axis 1. Vectors are columns. As NumPy's `column_stack`."""
    return concatenate([x if x.ndim > 1 else x[:, None] for x in _at_least(1, xs)], 1)


def _diagonal_index(count: int, offset: int) -> tuple[Any, Any]:
    steps = namespace().arange(max(count, 0))
    return steps + max(-offset, 0), steps + max(offset, 0)


@operation
def diagonal(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """A diagonal of two axes, as a new last axis. A positive offset is above the main one. As NumPy's `diagonal`."""
    x = moveaxis(_with_axes("diagonal", x, 2), (axis1, axis2), (-2, -1))
    rows, columns = _diagonal_index(min(x.shape[-2] + min(offset, 0), x.shape[-1] - max(offset, 0)), offset)
    return x[..., Tensor(rows), Tensor(columns)]


@operation
def trace(x: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tensor:
    """The sum of a diagonal. As NumPy's `trace`."""
    return sum(diagonal(x, offset, axis1, axis2), -1)


@operation
def diagflat(x: Any, k: int = 0) -> Tensor:
    """A square matrix with the elements of `x` on its `k`-th diagonal. As NumPy's `diagflat`."""
    x = ravel(x)
    return place(x, _diagonal_index(len(x), k), (len(x) + abs(k),) * 2)


@operation
def diag(x: Any, k: int = 0) -> Tensor:
    """The `k`-th diagonal of a matrix, or the matrix that has a vector as that diagonal. As NumPy's `diag`."""
    x = as_tensor(x)
    if x.ndim not in (1, 2):
        raise ValueError(f"diag expects a vector or a matrix, got shape {x.shape}")
    return diagflat(x, k) if x.ndim == 1 else diagonal(x, k)


@operation
def tril(x: Any, k: int = 0) -> Tensor:
    """Zeros what is above the `k`-th diagonal of the last two axes. As NumPy's `tril`."""
    x = _with_axes("tril", x, 2)
    return where(tri(x.shape[-2], x.shape[-1], k, "bool"), x, False)


@operation
def triu(x: Any, k: int = 0) -> Tensor:
    """Zeros what is below the `k`-th diagonal of the last two axes. As NumPy's `triu`."""
    x = _with_axes("triu", x, 2)
    return where(tri(x.shape[-2], x.shape[-1], k - 1, "bool"), False, x)
