"""The native kernel `map`: it compiles an expression into a program for csrc/map.h."""

import functools
import itertools
import math
from collections.abc import Sequence

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.expression import MAX_INPUTS, MAX_RESULTS, Expr, Shape, broadcast
from layerkit.backend.matmul.mapping import GATED
from layerkit.backend.native.machine import empty
from layerkit.backend.native.routine import Buffer, Job, Routine, Span, aligned, remembered, share_out, table
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain

# As in csrc/map.h.
_NAMES = """spread identity add subtract multiply divide maximum minimum where equal not_equal less less_equal greater
    greater_equal logical_and logical_or logical_xor logical_not negative absolute sign sqrt exp expm1 log log1p tanh
    sigmoid erf round_float16 round_bfloat16"""
_WITH_GRADIENTS = [name + ending for name in ("relu", "relu6", *GATED) for ending in ("", "_gradient")]
OPERATIONS = {name: number for number, name in enumerate([*_NAMES.split(), *_WITH_GRADIENTS])}
_SCRATCH = MAX_INPUTS + MAX_RESULTS  # the first place that is a strip of the scratch
_STRIP, _LONGEST_STRIP = 512, 2048  # floats
MAX_SIZE = (1 << 31) - 1

Spread = tuple[int, int, int]  # outer, count and inner


@functools.lru_cache(maxsize=4096)
def _spread(own: Shape, shape: Shape) -> Spread | None:
    """How C is to broadcast from one shape to the other, if it can: `(a, 1, c, 1)` to `(a, b, c, d)`."""
    pairs = [pair for pair in itertools.zip_longest(own[::-1], shape[::-1], fillvalue=1) if pair[1] > 1]
    groups = [
        (is_own, math.prod(size for _, size in run)) for is_own, run in itertools.groupby(pairs, lambda p: p[0] > 1)
    ]
    sizes = [1] * bool(groups and groups[0][0]) + [size for _, size in groups]  # from the last axis, repeated first
    if len(sizes) > 4:
        return None
    inner, count, repeats = (*sizes, 1, 1, 1)[:3]
    return inner * count * repeats, count, inner


def _strip_floats(periods: Sequence[int]) -> int:
    """A length that is a multiple of the periods if it can be, so that their strips are filled once."""
    period = math.lcm(*periods)
    for unit in math.lcm(period, 16), period:
        if unit <= _LONGEST_STRIP:
            return unit * max(_STRIP // unit, 1)
    return _STRIP


def _program(expr: Expr, places: dict[int, int], first_free: int) -> tuple[list[tuple[int, ...]], int]:
    """The instructions, and the end of the places that they use. `places` has those of the inputs and results."""
    last_use = {value: index for index, (_, operands) in enumerate(expr.instructions) for value in operands}
    program, freed, end = list[tuple[int, ...]](), list[int](), first_free
    for index, (name, operands) in enumerate(expr.instructions):
        freed += [places[value] for value in {*operands} if last_use[value] == index and places[value] >= first_free]
        if index not in places:
            places[index], end = (freed.pop(), end) if freed else (end, end + 1)
        a, b, c = (places[value] for value in (operands * 3)[:3])
        program.append((OPERATIONS[name], places[index], a, b, c, 0, 0, 0))
    return program, end


def map_job(
    expr: Expr, shape: Shape, inputs: Sequence[tuple[Span, Shape]], results: Sequence[Span], keeps_denormals: bool
) -> Job:
    size = math.prod(shape)
    spreads = {index: _spread(own, shape) for index, (_, own) in enumerate(inputs) if math.prod(own) != size}
    periods = {index: each[1] * each[2] if each[1] > 1 else 1 for index, each in spreads.items() if each}
    strip = _strip_floats([period for period in periods.values() if period <= _LONGEST_STRIP])
    places = {~index: index for index in range(len(inputs))}
    places |= {value: MAX_INPUTS + index for index, value in enumerate(expr.results)}
    filling = []
    for place, (index, spread) in enumerate(spreads.items(), _SCRATCH):
        places[~index] = place
        filling.append((OPERATIONS["spread"], place, index, strip % periods[index] == 0, 0, *(spread or ())))
    program, end = _program(expr, places, _SCRATCH + len(filling))
    tasks, each = share_out(size, 1 + len(program) // 2 + len(results), multiple=strip)
    arrays = [*(span for span, _ in inputs), *[None] * (MAX_INPUTS - len(inputs)), *results, *[None] * MAX_RESULTS]
    fields = {f"array_{index}": span for index, span in enumerate(arrays[:_SCRATCH])}
    numbers = {"pieces_per_task": 1, "length": len(filling) + len(program)}
    numbers |= {"strip_floats": strip, "strip_step": aligned(strip), "keeps_denormals": keeps_denormals}
    last = expr.results.index(len(program) - 1) if len(program) - 1 in expr.results else None
    in_place = () if last is None else tuple(f"array_{index}" for index in (MAX_INPUTS + last, *range(len(inputs))))
    pieces = np.minimum(each * (np.arange(tasks)[:, None] + (0, 1)), size)
    fields |= {"program": table(filling + program), "pieces": table(pieces)}
    return Job("map", tasks, fields | numbers, (end - _SCRATCH) * aligned(strip), in_place)


@remembered
def _routine(expr: Expr, shape: Shape, *shapes: Shape) -> Routine:
    inputs, results = [Buffer(math.prod(each)) for each in shapes], [Buffer(math.prod(shape)) for _ in expr.results]
    operands = [(buffer.read(), each) for buffer, each in zip(inputs, shapes, strict=True)]
    return Routine([*inputs, *results], [map_job(expr, shape, operands, [each.write() for each in results], True)])


def _operand(x: np.ndarray, shape: Shape) -> np.ndarray:
    """The fewest contiguous values from which C can broadcast `x`."""
    if not x.flags.c_contiguous and 0 in x.strides:
        x = x[tuple(slice(None if stride else 1) for stride in x.strides)]
    return plain(x if x.shape == shape or _spread(x.shape, shape) else np.broadcast_to(x, shape))


@register_kernel("map", "native", float32_only)
def map_elements(expr: Expr, *inputs: np.ndarray) -> list[np.ndarray]:
    """Every result has the shape of all the inputs together."""
    shape = broadcast(*[x.shape for x in inputs])
    results = [empty(shape) for _ in expr.results]
    if results[0].size:
        operands = [_operand(x, shape) for x in inputs]
        _routine(expr, shape, *[x.shape for x in operands])(*operands, *results)
    return results
