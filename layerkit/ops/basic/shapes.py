"""Ops that move elements about, and the sum, which undoes a broadcast."""

import builtins
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import Rule, Slice, is_recording, record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices, ranges
from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import ready, run
from layerkit.backend.pending import is_native, is_worth_a_kernel
from layerkit.ops.basic.core import as_tensor, promote, sizes
from layerkit.ops.basic.integers import check_total, exactly_as, whole_numbers

__all__ = [
    "reshape",
    "transpose",
    "moveaxis",
    "swapaxes",
    "expand_dims",
    "squeeze",
    "broadcast_to",
    "sum",
    "flip",
    "concatenate",
    "stack",
    "get_item",
    "take",
    "take_along_axis",
    "repeat",
    "pad",
]

LONG_SUM = 4096  # beyond this many terms float32 loses digits that matter


def _without_ones(shape: tuple[int, ...]) -> list[int]:
    return [size for size in shape if size != 1]


@operation
def reshape(x: Any, newshape: Any) -> Tensor:
    """The same elements in another shape. One size may be -1. As NumPy's `reshape`."""
    x = as_tensor(x)
    shape, newshape = x.shape, sizes(newshape)
    if newshape and min(newshape) < -1:
        raise ValueError(f"Each size must be a non-negative integer or -1, got newshape={newshape}")
    values = ready(x.storage)
    if not values.flags.c_contiguous and is_worth_a_kernel(values) and _without_ones(shape) != _without_ones(newshape):
        values = run("contiguous", None, values)
    result = record(values.reshape(newshape), (x, lambda g: reshape(g, shape)))
    return result if x.host is None else result.annotated(host=x.host.reshape(result.shape))


@operation
def transpose(x: Any, axes: Sequence[int] | None = None) -> Tensor:
    """The axes in the order given, or reversed. As NumPy's `transpose`."""
    x = as_tensor(x)
    order = tuple(reversed(range(x.ndim))) if axes is None else checks.axis_indices(axes, x.ndim)
    return record(
        ready(x.storage).transpose(order), (x, lambda g: transpose(g, list(map(order.index, range(len(order))))))
    )


@operation
def moveaxis(x: Any, source: Any, destination: Any) -> Tensor:
    """Moves axes to new positions. The others keep their order. As NumPy's `moveaxis`."""
    x = as_tensor(x)
    values = ready(x.storage)
    moved = namespace(values).moveaxis(values, source, destination)
    return record(moved, (x, lambda g: moveaxis(g, destination, source)))


@operation
def swapaxes(x: Any, axis1: int, axis2: int) -> Tensor:
    """Exchanges two axes. As NumPy's `swapaxes`."""
    x = as_tensor(x)
    return record(ready(x.storage).swapaxes(axis1, axis2), (x, lambda g: swapaxes(g, axis1, axis2)))


def _outline(x: Tensor) -> np.ndarray:
    """An array of the same shape, which takes no memory."""
    return np.ndarray(x.shape, bool, b"\0", 0, [0] * x.ndim)


@operation
def expand_dims(x: Any, axis: Any) -> Tensor:
    """Inserts axes of size 1. As NumPy's `expand_dims`."""
    x = as_tensor(x)
    return reshape(x, np.expand_dims(_outline(x), tuple(axis) if isinstance(axis, list) else axis).shape)


@operation
def squeeze(x: Any, axis: Any = None) -> Tensor:
    """Removes the given axes of size 1, or all of them. As NumPy's `squeeze`."""
    x = as_tensor(x)
    return reshape(x, _outline(x).squeeze(tuple(axis) if isinstance(axis, list) else axis).shape)


@operation
def broadcast_to(x: Any, shape: Any) -> Tensor:
    """Repeats the tensor to fill a shape, as NumPy's `broadcast_to`."""
    x = as_tensor(x)
    source, values = x.shape, ready(x.storage)
    return record(namespace(values).broadcast_to(values, sizes(shape)), (x, lambda g: unbroadcast(g, source)))


def unbroadcast(gradient: Tensor, shape: tuple[int, ...]) -> Tensor:
    """Sums a gradient over the axes along which an input of this shape was broadcast."""
    if gradient.shape == shape:
        return gradient
    extra = gradient.ndim - len(shape)
    axes = [axis for axis in range(gradient.ndim) if axis < extra or shape[axis - extra] != gradient.shape[axis]]
    return reshape(sum(gradient, axes), shape)


def kept_shape(shape: tuple[int, ...], axes: Sequence[int]) -> tuple[int, ...]:
    """The shape after a reduction with `keepdims`."""
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


def _sum_by_kernel(x: Tensor, axes: Sequence[int], keepdims: bool) -> Array:
    """Each run of neighbouring axes is summed in turn."""
    values, shape = ready(x.storage), x.shape
    values = values if values.flags.c_contiguous else run("contiguous", None, values)
    for is_summed, group in itertools.groupby(range(x.ndim), axes.__contains__):
        if is_summed:
            first, *others = group
            width = math.prod(shape[first + len(others) + 1 :])
            values = run("sum", None, values.reshape(-1, math.prod(shape[first:]) // width, width))
    return values.reshape(
        kept_shape(shape, axes) if keepdims else [n for axis, n in enumerate(shape) if axis not in axes]
    )


def _is_long_on_gpu(x: Tensor, axes: Sequence[int]) -> bool:
    """CuPy would give such a sum to a few of the multiprocessors, unless its terms lie side by side."""
    return x.size > LONG_SUM and x.ndim - 1 - min(axes) >= len(axes) and devices.is_on_gpu(ready(x.storage))


@operation
def sum(x: Any, axis: Any = None, keepdims: bool = False) -> Tensor:
    """The sum along the given axes, or of everything. As NumPy's `sum`."""
    x = as_tensor(x)
    shape, axes, dtype = x.shape, checks.axis_indices(axis, x.ndim), x.storage.dtype
    if dtype.kind != "f":
        terms = x if dtype.itemsize >= 4 else as_tensor(x, "int32")
        if dtype.kind != "b":
            check_total("sum", lambda wide: wide.sum(axes), terms)
        return Tensor(terms.data.sum(axes, terms.storage.dtype, keepdims=keepdims))
    if 0 < len(axes) < x.ndim and x.size and (is_native(x.storage) or _is_long_on_gpu(x, axes)):
        total = _sum_by_kernel(x, axes, keepdims)
    elif x.size > LONG_SUM and math.prod(shape[axis] for axis in axes) > LONG_SUM:
        total = x.data.sum(axes, "float64", keepdims=keepdims).astype(dtype)
    else:
        total = x.data.sum(axes, keepdims=keepdims)
    return record(total, (x, lambda g: broadcast_to(reshape(g, kept_shape(shape, axes)), shape)))


@operation
def flip(x: Any, axis: Any = None) -> Tensor:
    """Reverses the order along the given axes, or all. As NumPy's `flip`."""
    x = as_tensor(x)
    axes = checks.axis_indices(axis, x.ndim)
    index = tuple(slice(None, None, -1 if each in axes else 1) for each in range(x.ndim))
    return record(ready(x.storage)[(*index, ...)], (x, lambda g: flip(g, axes)))


@operation
def concatenate(xs: Sequence[Any], axis: int = 0) -> Tensor:
    """Joins tensors along an axis that they have. As NumPy's `concatenate`."""
    if not (parts := promote(*xs)):
        raise ValueError("concatenate expects at least one tensor, got none")
    axis = checks.axis_index(axis, parts[0].ndim)
    others = {(*part.shape[:axis], part.ndim, *part.shape[axis + 1 :]) for part in parts}
    if len(others) == 1 and all(is_worth_a_kernel(part.storage) for part in parts):
        joined = run("concatenate", axis, *[part.storage for part in parts])
    else:
        joined = namespace(parts[0].data).concatenate([part.data for part in parts], axis)
    front = (slice(None),) * axis

    def cut(start: int, stop: int) -> Rule:
        return lambda g: get_item(g, (*front, slice(start, stop)))

    bounds = itertools.pairwise(itertools.accumulate((part.shape[axis] for part in parts), initial=0))
    return record(joined, *((part, cut(*bound)) for part, bound in zip(parts, bounds, strict=True)))


@operation
def stack(x: Sequence[Any], axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis. As NumPy's `stack`."""
    parts = promote(*x)
    return concatenate([expand_dims(part, axis) for part in parts], axis)


def _index(index: Any) -> Any:
    if isinstance(index, slice):
        return slice(*(None if bound is None else bound.__index__() for bound in (index.start, index.stop, index.step)))
    if isinstance(index, (Tensor, list, tuple, np.ndarray)):
        return as_tensor(index, "int32" if isinstance(index, (list, tuple)) and not index else None)
    return index


def _check_range(shape: tuple[int, ...], parts: Sequence[Any]) -> None:
    """Raises NumPy's error for an index that is out of range, which CuPy would wrap around."""
    parts = [Tensor(part) if devices.is_array(part) else part for part in parts]
    widths = [
        part.ndim
        if isinstance(part, Tensor) and part.dtype == "bool"
        else int(part is not None and type(part) is not bool)
        for part in parts
    ]
    axis, left_out = 0, len(shape) - builtins.sum(widths)
    for part, width in zip(parts, widths, strict=True):
        if isinstance(part, Tensor) and part.storage.dtype.kind in "iu" and part.size and 0 <= axis < len(shape):
            if part.host is None:
                ranges.check_later(part.data, axis, shape[axis])
            else:
                for extreme in part.host.min(), part.host.max():
                    np.broadcast_to(0, shape)[(*[slice(None)] * axis, extreme)]
        axis += width + left_out * (part is Ellipsis)


@operation
def get_item(x: Any, key: Any) -> Tensor:
    """`x[key]`, with NumPy's basic and advanced indexing.

    Args:
        x: A tensor.
        key: What would stand between the brackets: integers, slices, None, `...`, and tensors of integers or booleans.

    Examples:
        >>> ops.get_item([[1, 2], [3, 4]], (slice(None), -1)).tolist()
        [2, 4]
    """
    x = as_tensor(x)
    values, shape, parts = ready(x.storage), x.shape, tuple(map(_index, key if isinstance(key, tuple) else (key,)))
    if type(values) is not np.ndarray and any(isinstance(part, Tensor) or devices.is_array(part) for part in parts):
        _check_range(shape, parts)
    index = tuple(part.data if isinstance(part, Tensor) else part for part in parts)
    picked = np.asarray(values[index], object) if x.storage.dtype.kind == "O" else values[index]
    return record(picked, (x, lambda g: _picked_gradient(g, index, shape)))


def _picked_gradient(g: Tensor, index: tuple[Any, ...], shape: tuple[int, ...]) -> Any:
    return place(g, index, shape) if is_recording() or any(map(devices.is_array, index)) else Slice(g, index, shape)


def place(values: Tensor, index: tuple[Any, ...], shape: tuple[int, ...]) -> Tensor:
    """Zeros of this shape with `values` added at a raw index: the gradient of `get_item`."""
    xp = namespace(values.data)
    dtype = values.storage.dtype
    if any(devices.is_array(each) for each in index):
        # CuPy's atomic additions lack the small types.
        wide = dtype if xp is np or dtype.itemsize >= 4 else "float32" if "float" in dtype.name else "int32"
        xp.add.at(result := xp.zeros(shape, wide), index, values.data.astype(wide, copy=False))  # an index may repeat
        result = result.astype(dtype, copy=False)
    else:
        result = xp.zeros(shape, dtype)
        result[index] = values.data
    return record(result, (values, lambda g: get_item(g, index)))


@operation
def take(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    """As NumPy's `take`."""
    x, axis = (reshape(x, -1), 0) if axis is None else (as_tensor(x), axis)
    shape, front = x.shape, (slice(None),) * checks.axis_index(axis, x.ndim)
    indices = whole_numbers("indices", indices)
    if type(x.data) is not np.ndarray or not (x.data.flags.c_contiguous and indices.ndim):
        return get_item(x, (*front, indices))
    index = indices.data  # NumPy's `take` is several times as fast as its indexing
    return record(x.data.take(index.astype(np.intp, copy=False), axis), (x, lambda g: place(g, (*front, index), shape)))


@operation
def take_along_axis(x: Any, indices: Any, axis: int | None = None) -> Tensor:
    """For each line along an axis, the entries at that line's own `indices`. As NumPy's `take_along_axis`."""
    x, axis = (reshape(x, -1), 0) if axis is None else (as_tensor(x), axis)
    indices, axis, xp = whole_numbers("indices", indices), checks.axis_index(axis, x.ndim), namespace(x.data)
    pairs = [pair for each, pair in enumerate(zip(x.shape, indices.shape, strict=False)) if each != axis]
    if indices.ndim != x.ndim or any(a != b and 1 not in (a, b) for a, b in pairs):
        raise ValueError(
            f"take_along_axis expects indices of shape {x.shape}, but for axis {axis}, got shape {indices.shape}"
        )
    lines = [Tensor(xp.arange(size).reshape(-1, *[1] * (x.ndim - 1 - each))) for each, size in enumerate(x.shape)]
    return get_item(x, (*lines[:axis], indices, *lines[axis + 1 :]))


@operation
def repeat(x: Any, repeats: Any, axis: int | None = None) -> Tensor:
    """Repeats each entry along an axis, all equally often or each by its own count. As NumPy's `repeat`."""
    x, axis = (reshape(x, -1), 0) if axis is None else (as_tensor(x), axis)
    shape, axis = x.shape, checks.axis_index(axis, x.ndim)
    if not checks.is_integer(repeats):
        return take(x, np.repeat(np.arange(shape[axis]), np.asarray(repeats)), axis)
    split = (*shape[: axis + 1], repeats, *shape[axis + 1 :])
    if repeats > 0 and is_worth_a_kernel(x.storage):
        copies = broadcast_to(expand_dims(x, axis + 1), split)
        return reshape(copies, (*shape[:axis], shape[axis] * repeats, *shape[axis + 1 :]))
    return record(x.data.repeat(int(repeats), axis), (x, lambda g: sum(reshape(g, split), axis + 1)))


@operation
def pad(x: Any, pad_width: Any, mode: str = "constant", constant_values: Any = None) -> Tensor:
    """As NumPy's `pad`, in the mode "constant", "edge", "reflect", "symmetric" or "wrap"."""
    x = as_tensor(x)
    check_choice("mode", mode, ("constant", "edge", "reflect", "symmetric", "wrap"))
    widths = np.asarray(pad_width)
    if widths.dtype.kind not in "iu" or (widths < 0).any() or widths.shape not in ((), (1,), (2,), (1, 2), (x.ndim, 2)):
        raise ValueError(
            f"pad_width must be a non-negative (before, after) for each of {x.ndim} axes, got {pad_width!r}"
        )
    pairs = np.broadcast_to(widths, (x.ndim, 2)).tolist()
    if mode != "constant":
        if constant_values is not None:
            raise ValueError(f"constant_values goes only with mode='constant', got mode={mode!r}")
        for axis, pair in enumerate(pairs):
            if any(pair):
                x = take(x, np.pad(np.arange(x.shape[axis]), pair, mode), axis)  # type: ignore[call-overload]
        return x
    inside = tuple(slice(before, before + size) for (before, _), size in zip(pairs, x.shape, strict=True))
    if np.ndim(constant_values):
        raise ValueError(f"constant_values must be a single value, got {constant_values!r}")
    fill = None if constant_values is None else exactly_as("constant_values", constant_values, x.dtype)
    padded = run("pad", tuple(map(tuple, pairs)), x.storage, 0 if fill is None else fill.item())
    return record(padded, (x, lambda g: get_item(g, inside)), (fill, lambda g: sum(g) - sum(get_item(g, inside))))
