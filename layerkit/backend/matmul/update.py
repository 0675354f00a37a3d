"""The optimizer's step."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel

# rule(xp, weight, gradient, *slots, *scalars) returns the new (weight, *slots). It works element by element,
# with arithmetic and functions of `xp` alone, and does not branch on its arguments.
UpdateRule = Callable[..., tuple[Array, ...]]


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


@register_kernel("optimizer_step", "matmul")
def optimizer_step(
    rule: UpdateRule, weights: list[Array], gradients: list[Array], slots: list[list[Array]], scalars: Sequence[float]
) -> None:
    """Applies the rule to each weight and its slots, in place."""
    xp = namespace(weights[0])
    updates: Iterable[tuple[Sequence[Array], Sequence[Array]]] = (
        ((weight, *own_slots), rule(xp, weight, gradient, *own_slots, *scalars))
        for weight, gradient, own_slots in zip(weights, gradients, slots, strict=True)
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
    return not found
