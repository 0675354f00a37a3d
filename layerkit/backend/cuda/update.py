"""The optimizer's step and its check for NaN, each one launch for many weights."""

import functools
from collections.abc import Iterator, Sequence
from typing import Any

import cupy
import numpy as np

from layerkit.backend.cuda.launch import Program, blocks_for, contiguous, floats_only
from layerkit.backend.cuda.mapping import DEFINITIONS, SOURCES, statements, variable
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Unsupported, register_kernel
from layerkit.backend.expression import Expr
from layerkit.backend.matmul.update import UpdateRule
from layerkit.backend.ranges import read_flag
from layerkit.backend.rules import traced

# A launch gets a table by value, so nothing is uploaded. Each row is a size and the addresses of arrays of that size,
# and has its own row of blocks. CUDA allows 4,096 bytes of arguments in all.
_TABLE_WORDS = 448
_TABLE = f"struct Table {{ Index words[{_TABLE_WORDS}]; }};"
_TABLE_TYPE = np.dtype([("words", "int64", _TABLE_WORDS)])
_BLOCKS_IN_A_ROW = 512


def _tables(rows: Sequence[Sequence[Array]]) -> Iterator[tuple[np.dtype, tuple[int, int], Any]]:
    """The type, grid and table of each launch. The caller keeps the arrays alive."""
    room = _TABLE_WORDS // (len(rows[0]) + 1)
    for dtype in dict.fromkeys(row[0].dtype for row in rows):
        words = [[row[0].size, *(array.data.ptr for array in row)] for row in rows if row[0].dtype == dtype]
        for start in range(0, len(words), room):
            part, table = np.array(words[start : start + room], "int64"), np.zeros(1, _TABLE_TYPE)
            table["words"][0, : part.size] = part.ravel()
            yield dtype, (blocks_for(int(part[:, 0].max()), _BLOCKS_IN_A_ROW), len(part)), table


def _require_floats(arrays: list[Array]) -> None:
    for dtype in {array.dtype for array in arrays}:
        if isinstance(verdict := floats_only(None, dtype.name), str):
            raise Unsupported(verdict)


@functools.lru_cache(maxsize=256)
def step_program(expr: Expr, number_count: int) -> Program:
    arrays = range(1 + len(expr.results))  # the weight, its gradient and the slots
    lines = [
        f"const unsigned row = blockIdx.y * {len(arrays) + 1};",
        *(f"T* array{index} = (T*)table.words[row + {index + 1}];" for index in arrays),
        "FOR_EACH(i, table.words[row]) {",
        *(f"[[maybe_unused]] const T {variable(~index)} = array{index}[i];" for index in arrays),
        *statements(expr),
        *(f"array{index}[i] = {variable(each)};" for index, each in zip([0, *arrays[2:]], expr.results, strict=True)),
        "}",
    ]
    numbers = [f"T {variable(~index)}" for index in range(len(arrays), len(arrays) + number_count)]
    return Program("optimizer_step", ", ".join(["const Table table", *numbers]), "\n".join(lines), _TABLE + DEFINITIONS)


@register_kernel("optimizer_step", "cuda", floats_only)
def optimizer_step(
    rule: UpdateRule, weights: list[Array], gradients: list[Array], slots: list[list[Array]], scalars: Sequence[float]
) -> None:
    _require_floats(weights)
    rows = []
    for weight, gradient, own_slots in zip(weights, gradients, slots, strict=True):
        row = weight, contiguous(gradient, weight.dtype), *own_slots
        if len(own_slots) != len(slots[0]) or not all(
            array.flags.c_contiguous and array.shape == weight.shape and array.dtype == weight.dtype for array in row
        ):
            raise Unsupported("needs contiguous weights, with gradients and slots like them")
        rows.append(row)
    # All memory has been allocated by now, so running out of it cannot leave a step half taken.
    expr, numbers = traced(rule, len(slots[0]), scalars, SOURCES)
    program = step_program(expr, len(numbers))
    for dtype, grid, table in _tables(rows):
        program.launch(dtype, grid, table, *map(dtype.type, numbers))


_FIND_NON_FINITE = Program(
    "find_non_finite",
    "const Table table, int* found",
    """
    const T* values = (const T*)table.words[blockIdx.y * 2 + 1];
    FOR_EACH(i, table.words[blockIdx.y * 2]) if (!isfinite(values[i])) *found = 1;
    """,
    _TABLE,
)


@register_kernel("all_finite", "cuda", floats_only)
def all_finite(spec: None, arrays: list[Array]) -> bool:
    _require_floats(arrays)
    rows, found = [[contiguous(array, array.dtype)] for array in arrays], cupy.zeros((), "int32")
    for dtype, grid, table in _tables(rows):
        _FIND_NON_FINITE.launch(dtype, grid, table, found)
    return not read_flag(found)
