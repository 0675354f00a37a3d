"""Expressions of pointwise instructions, which the kernel `map` runs in one pass over arrays that broadcast."""

import functools
from typing import NamedTuple

import numpy as np

Shape = tuple[int, ...]
MAX_INPUTS, MAX_RESULTS = 20, 6
# The instructions that give truth values.
TESTS = {
    "equal", "not_equal", "less", "less_equal", "greater", "greater_equal",
    "logical_and", "logical_or", "logical_xor", "logical_not",
}  # fmt: skip


class Expr(NamedTuple):
    """An instruction is a name and its operands: `n` is the result of instruction n, and `~n` is input n.

    Numbers are inputs too, so that one expression serves them all. matmul/mapping.py defines the names.
    """

    instructions: tuple[tuple[str, tuple[int, ...]], ...]
    results: tuple[int, ...]


@functools.cache
def single(name: str, operands: int) -> Expr:
    return Expr(((name, tuple(~index for index in range(operands))),), (0,))


@functools.lru_cache(maxsize=4096)
def broadcast(*shapes: Shape) -> Shape:
    try:
        return np.broadcast_shapes(*shapes)
    except ValueError:
        raise ValueError(f"operands could not be broadcast together with shapes {' '.join(map(str, shapes))}") from None
