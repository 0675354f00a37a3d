"""The optimizer's step."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.ranges import read_flag

# rule(xp, weight, gradient, *slots, *scalars) returns the new (weight, *slots). It works element by element,
# with arithmetic and functions of `xp` alone, and does not branch on its arguments.
UpdateRule = Callable[..., tuple[Array, ...]]
_PIECE_SIZE = 1 << 16


def adam(
    xp: Any,
    weight: Array,
    gradient: Array,
    mean: Array,
    square: Array,
    rate: float,
    c1: float,
    c2: float,
    epsilon: float,
) -> tuple[Array, ...]:
    """Adam's rule, which lives here because `native` has it in C. `c1` and `c2` are one minus the betas."""
    mean = mean + (gradient - mean) * c1
    square = square + (gradient * gradient - square) * c2
    return weight - mean * rate / (xp.sqrt(square) + epsilon), mean, square


def _cache_sized(arrays: tuple[Array, ...]) -> list[tuple[Array, ...]]:
    """Matching views of arrays of one shape, so short that a rule's temporaries stay in the CPU's cache."""
    if arrays[0].size <= _PIECE_SIZE or not all(array.flags.c_contiguous for array in arrays):
        return [arrays]
    starts = range(0, arrays[0].size, _PIECE_SIZE)
    return [tuple(array.reshape(-1)[start : start + _PIECE_SIZE] for array in arrays) for start in starts]


@register_kernel("optimizer_step", "matmul")
def optimizer_step(
    rule: UpdateRule, weights: list[Array], gradients: list[Array], slots: list[list[Array]], scalars: Sequence[float]
) -> None:
    """Applies the rule to each weight and its slots, in place."""
    xp = namespace(weights[0])
    rows = [(weight, gradient, *own) for weight, gradient, own in zip(weights, gradients, slots, strict=True)]
    pieces = [piece for row in rows for piece in _cache_sized(row)] if xp is np else rows
    updates: Iterable[tuple[Sequence[Array], Sequence[Array]]] = (
        ((weight, *own), rule(xp, weight, gradient, *own, *scalars)) for weight, gradient, *own in pieces
    )
    if xp is not np:
        updates = list(updates)  # a GPU's memory does run out, and must do so before the first write
    for targets, results in updates:
        for target, result in zip(targets, results, strict=True):
            target[...] = result


@register_kernel("all_finite", "matmul")
def all_finite(spec: None, arrays: list[Array]) -> bool:
    xp = namespace(arrays[0])
    found = False
    for array in arrays:
        found = found | ~xp.isfinite(array).all()  # on a GPU it stays there, and is read once
    return not (found if xp is np else read_flag(found))
