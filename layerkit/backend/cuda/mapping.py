"""The kernel `map`: an expression becomes CUDA source, which runs it in one launch."""

import functools
import math
from typing import Any

import cupy
import numpy as np

from layerkit.backend.cuda.launch import Program, blocks_for
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Unsupported, register_kernel
from layerkit.backend.expression import TESTS, Expr, Shape, broadcast
from layerkit.backend.matmul.mapping import GATED

_FLOAT = np.dtype("float32")
_SYMBOLS = {
    "add": "+", "subtract": "-", "multiply": "*", "divide": "/",
    "equal": "==", "not_equal": "!=", "less": "<", "less_equal": "<=", "greater": ">", "greater_equal": ">=",
}  # fmt: skip
_CALLED = "sign sqrt exp expm1 log log1p tanh erf sigmoid round_float16 round_bfloat16"
# What each instruction makes of its operands, as matmul/mapping.py defines it. True is 1, and false is 0.
SOURCES = {
    **{name: f"{{}} {symbol} {{}}" for name, symbol in _SYMBOLS.items()},
    **{name: f"{name}({{}})" for name in _CALLED.split()},
    **{name: f"{{0}} * {name}({{0}}).gate" for name in GATED},
    **{f"{name}_gradient": f"{{0}} * ({name}({{1}}).gate + {{1}} * {name}({{1}}).slope)" for name in GATED},
    "hard_sigmoid": "hard_silu({}).gate",
    "hard_sigmoid_gradient": "{} * hard_silu({}).slope",
    "identity": "{}",
    "negative": "-{}",
    "absolute": "fabs({})",
    "power": "pow({}, {})",
    "maximum": "maximum({}, {})",
    "minimum": "minimum({}, {})",
    "where": "{2} != 0 ? {0} : {1}",
    "logical_and": "{} != 0 && {} != 0",
    "logical_or": "{} != 0 || {} != 0",
    "logical_xor": "({} != 0) != ({} != 0)",
    "logical_not": "{} == 0",
    "relu": "maximum({}, (T)0)",
    "relu_gradient": "{1} > 0 ? {0} : 0",
    "relu6": "minimum(maximum({}, (T)0), (T)6)",
    "relu6_gradient": "{1} <= 0 || {1} >= 6 ? 0 : {0}",
}
DEFINITIONS = """
struct Gate { T gate, slope; };  // what x is multiplied by, and the derivative of that
__device__ Gate silu(T x) { const T gate = sigmoid(x); return {gate, gate * (1 - gate)}; }
__device__ Gate hard_silu(T x) {
    return {minimum(maximum(x + 3, (T)0), (T)6) / 6, x + 3 <= 0 || x + 3 >= 6 ? (T)0 : (T)1 / 6};
}
__device__ Gate gelu(T x) { return {(1 + erf(x / sqrt((T)2))) / 2, exp(-x * x / 2) * (T)0.3989422804014327}; }
__device__ Gate gelu_by_tanh(T x) {
    const T scale = (T)0.7978845608028654, cubic = (T)0.044715, gate = (1 + tanh(scale * x * (1 + cubic * x * x))) / 2;
    return {gate, gate * (1 - gate) * 2 * scale * (1 + 3 * cubic * x * x)};
}
// Adding a number 2^13 times as large pushes out the bits that a float16 lacks.
__device__ float round_float16(float x) {
    const float large = fminf(fmaxf(__uint_as_float(__float_as_uint(x) & 0x7F800000), 1.f / 16384), 65536) * 8192;
    const float rounded = fabsf(x) + large - large;
    return copysignf(rounded > 65504 ? __uint_as_float(0x7F800000) : rounded, x);
}
__device__ float round_bfloat16(float x) {
    const unsigned bits = __float_as_uint(x);
    return x != x ? x : __uint_as_float((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000);
}
"""


def variable(index: int) -> str:
    """The name in C of an instruction's result, or of an input."""
    return f"value{index}" if index >= 0 else f"input{~index}"


def statements(expr: Expr) -> list[str]:
    return [
        f"[[maybe_unused]] const T {variable(index)} = {SOURCES[name].format(*map(variable, operands))};"
        for index, (name, operands) in enumerate(expr.instructions)
    ]


def _types(expr: Expr) -> list[str]:
    return ["bool" if expr.instructions[index][0] in TESTS else "float" for index in expr.results]


@functools.lru_cache(maxsize=1024)
def program(expr: Expr, rank: int, kinds: tuple[tuple[str, bool] | None, ...]) -> Program:
    """An input's kind is its type in C and whether it comes with strides, or None for a number."""
    parameters, layout, lines = [], [f"unsigned size{axis}" for axis in range(1, rank)], ["unsigned place0 = i;"]
    for axis in range(rank - 1, 0, -1):
        lines.append(f"const unsigned place{axis} = place0 % size{axis}; place0 /= size{axis};")
    for index, kind in enumerate(kinds):
        if kind is None:
            parameters.append(f"T {variable(~index)}")
            continue
        strides = [f"stride{index}_{axis}" for axis in range(rank * kind[1])]
        parameters.append(f"const {kind[0]}* array{index}")
        layout += [f"Index {stride}" for stride in strides]
        offset = " + ".join(f"place{axis} * {stride}" for axis, stride in enumerate(strides)) or "i"
        lines.append(f"const T {variable(~index)} = array{index}[{offset}];")
    parameters += [f"{kind}* result{index}" for kind, index in zip(_types(expr), expr.results, strict=True)]
    lines += statements(expr) + [f"result{index}[i] = {variable(index)};" for index in expr.results]
    body = "\n".join(["FOR_EACH(i, count) {", *lines[not rank :], "}"])
    return Program("map", ", ".join([*parameters, "Index count", *layout]), body, DEFINITIONS)


def _merged(shape: Shape, strides: list[list[int]]) -> tuple[list[int], list[list[int]]]:
    """The fewest axes that step through the arrays in the same way, since each costs a division."""
    axes: list[tuple[int, ...]] = []
    for size, *steps in zip(shape, *strides, strict=True):
        if axes and axes[-1][1:] == tuple(step * size for step in steps):
            axes[-1] = axes[-1][0] * size, *steps
        elif size != 1:
            axes.append((size, *steps))
    sizes, *merged = map(list, zip(*axes or [(1,) * (1 + len(strides))], strict=True))
    return sizes, merged


@functools.lru_cache(maxsize=4096)
def _plan(expr: Expr, layouts: tuple[Any, ...]) -> tuple[Program, Shape, list[Any]]:
    """The program, the results' shape and the last arguments, for arrays of these shapes, strides and item sizes."""
    arrays = [each for each in layouts if each is not None]
    shape = broadcast(*(own for own, _, _ in arrays))
    if (count := math.prod(shape)) >= 2**32:
        raise Unsupported(f"takes fewer than 2**32 elements, not {shape}")
    strides = [
        [0] * (len(shape) - len(own)) + [step // width * (size != 1) for size, step in zip(own, steps, strict=True)]
        for own, steps, width in arrays
    ]
    sizes, strides = _merged(shape, strides)
    dense = [math.prod(sizes[axis + 1 :]) for axis in range(len(sizes))]
    are_strided, given = (
        (each != dense for each in strides),
        [step for each in strides if each != dense for step in each],
    )
    kinds = tuple(each and ("bool" if each[2] == 1 else "float", next(are_strided)) for each in layouts)
    return (
        program(expr, len(sizes) if given else 0, kinds),
        shape,
        [count, *map(np.uint32, sizes[1:] if given else ()), *given],
    )


@register_kernel("map", "cuda")
def map_elements(expr: Expr, *inputs: Array) -> list[Array]:
    """For float32 and truth values. A number from the host goes in as an argument, and so costs no upload."""
    layouts = tuple(None if type(x) is np.ndarray else (x.shape, x.strides, x.itemsize) for x in inputs)
    compiled, shape, last = _plan(expr, layouts)
    results = [cupy.empty(shape, bool if kind == "bool" else _FLOAT) for kind in _types(expr)]
    arguments = [np.float32(x.item()) if type(x) is np.ndarray else x for x in inputs]
    compiled.launch(_FLOAT, (blocks_for(last[0]),), *arguments, *results, *last)
    return results
