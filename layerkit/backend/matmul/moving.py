"""Kernels that move elements about."""

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel


@register_kernel("move_rows", "matmul")
def move_rows(spec: None, table: Array, ids: Array) -> Array:
    """The rows `ids` (int32) of a matrix, and zeros where an id is -1."""
    xp = namespace(table)
    if not len(table):
        return xp.zeros((len(ids), table.shape[1]), table.dtype)
    return xp.where(ids[:, None] >= 0, table.take(xp.maximum(ids, 0), axis=0), 0)


@register_kernel("contiguous", "matmul")
def contiguous(spec: None, x: Array) -> Array:
    return x.copy(order="C")


@register_kernel("concatenate", "matmul")
def concatenate(axis: int, *parts: Array) -> Array:
    return namespace(parts[0]).concatenate(parts, axis)


@register_kernel("pad", "matmul")
def pad(pairs: tuple[tuple[int, int], ...], x: Array, fill: float) -> Array:
    """`pairs` has the widths before and after, for each axis."""
    shape = [size + sum(pair) for size, pair in zip(x.shape, pairs, strict=True)]
    padded = namespace(x).full(shape, fill, x.dtype)
    padded[tuple(slice(before, before + size) for (before, _), size in zip(pairs, x.shape, strict=True))] = x
    return padded
