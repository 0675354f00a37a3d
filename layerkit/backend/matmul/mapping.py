"""The kernel `map`, and what each instruction of an expression means."""

import functools
import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.expression import Expr

_ERF_STEPS, _ERF_LIMIT = 256, 6  # table entries for each unit, and where erf reaches 1 in float64


@functools.cache
def _erf_series(xp: Any, dtype: Any, device: str) -> Array:
    """Taylor coefficients of erf around evenly spaced points, highest order first. NumPy has no erf."""
    points = np.arange(_ERF_LIMIT * _ERF_STEPS + 1) / _ERF_STEPS
    derivatives = [np.array([math.erf(point) for point in points]), np.exp(-points * points) * 2 / math.sqrt(math.pi)]
    for order in range(1, 2 if dtype == "float32" else 6):
        derivatives.append(-2 * points * derivatives[order] - 2 * (order - 1) * derivatives[order - 1])
    series = [derivative / math.factorial(order) for order, derivative in enumerate(derivatives)]
    return xp.asarray(np.array(series[::-1], dtype))


def _erf(x: Array) -> Array:
    xp = namespace(x)
    size = xp.fmin(xp.abs(x), _ERF_LIMIT)
    nearest = xp.rint(size * _ERF_STEPS)
    offset, index, value = size - nearest / _ERF_STEPS, nearest.astype("int32"), 0
    for coefficients in _erf_series(xp, x.dtype.name, str(x.device)):
        value = value * offset + coefficients.take(index)
    return value * xp.sign(x)


def _sigmoid(x: Array) -> Array:
    xp = namespace(x)
    small = xp.exp(-xp.abs(x))
    return xp.where(x >= 0, 1, small) / (1 + small)


def _gate(function: str, x: Array) -> Array:
    """What x is multiplied by."""
    if function == "silu":
        return _sigmoid(x)
    if function == "gelu":
        return 0.5 * (1 + _erf(x / math.sqrt(2)))
    if function == "gelu_by_tanh":
        return 0.5 * (1 + namespace(x).tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * (x * x))))
    return namespace(x).clip(x + 3, 0, 6) / 6


def _gated(function: str, x: Array) -> Array:
    return _gate(function, x) if function == "hard_sigmoid" else x * _gate(function, x)


def _gated_gradient(function: str, dy: Array, x: Array) -> Array:
    xp, gate = namespace(x), _gate(function, x)
    if function == "gelu":
        slope = xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    elif function == "gelu_by_tanh":
        slope = gate * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    elif function == "silu":
        slope = gate * (1 - gate)
    else:
        slope = (~((x + 3 <= 0) | (x + 3 >= 6))).astype(x.dtype) / 6
    return dy * (slope if function == "hard_sigmoid" else gate + x * slope)


def _rounded(half: str, x: Array) -> Array:
    with np.errstate(over="ignore"):
        return x.astype(half).astype(x.dtype)


def _of_library(name: str) -> Callable[..., Array]:
    return lambda first, *others: getattr(namespace(first), name)(first, *others)


_LIBRARYS = """maximum minimum equal not_equal less less_equal greater greater_equal logical_and logical_or logical_xor
    logical_not absolute sign sqrt exp expm1 log log1p tanh power"""
GATED = ("hard_sigmoid", "hard_silu", "silu", "gelu", "gelu_by_tanh")

# A gradient takes the output's gradient and the input. For ReLU the output will do as well.
FUNCTIONS: dict[str, Callable[..., Array]] = {
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": operator.truediv,
    "negative": operator.neg,
    "identity": lambda x: x.astype("float32"),  # of a truth value too
    "where": lambda yes, no, test: namespace(test).where(test, yes, no),
    **{f"round_{half}": functools.partial(_rounded, half) for half in ("float16", "bfloat16")},
    "erf": _erf,
    "sigmoid": _sigmoid,
    "relu": lambda x: namespace(x).maximum(x, 0),
    "relu_gradient": lambda dy, x: namespace(x).where(x > 0, dy, 0),
    "relu6": lambda x: namespace(x).clip(x, 0, 6),
    "relu6_gradient": lambda dy, x: namespace(x).where((x <= 0) | (x >= 6), 0, dy),
    **{name: _of_library(name) for name in _LIBRARYS.split()},
    **{name: functools.partial(_gated, name) for name in GATED},
    **{f"{name}_gradient": functools.partial(_gated_gradient, name) for name in GATED},
}


@register_kernel("map", "matmul")
def map_elements(expr: Expr, *inputs: Array) -> list[Array]:
    """Among arrays on a GPU, an input with no axes may be on the host."""
    xp = next((each for each in map(namespace, inputs) if each is not np), np)
    values: dict[int, Array] = {~index: xp.asarray(x) for index, x in enumerate(inputs)}
    for index, (name, operands) in enumerate(expr.instructions):
        values[index] = FUNCTIONS[name](*[values[each] for each in operands])
    return [values[index] for index in expr.results]
