"""Ops as ONNX nodes. One that is not here is exported as the ops that it is written with, if it can be."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit.models.onnx.builder import LAST, Builder, Unsupported, Value, ints

# Each takes the builder, the symbolic result, and then the op's own arguments.
Converter = Callable[..., Any]
CONVERTERS: dict[str, Converter] = {}

_UNARY = "Relu Sigmoid Tanh Exp Log Sqrt Erf Floor Ceil Round Sign Sin Cos Tan Softplus Softsign Reciprocal Abs"
_ALIKE = {name.lower(): name for name in _UNARY.split()} | {
    "absolute": "Abs", "negative": "Neg", "add": "Add", "subtract": "Sub", "multiply": "Mul", "divide": "Div",
    "power": "Pow", "maximum": "Max", "minimum": "Min", "matmul": "MatMul", "logical_and": "And", "logical_or": "Or",
    "logical_not": "Not", "copy": "Identity", "stop_gradient": "Identity",
}  # fmt: skip
_COMPARISONS = {
    "less": "Less", "less_equal": "LessOrEqual", "greater": "Greater", "greater_equal": "GreaterOrEqual",
    "equal": "Equal", "not_equal": "Equal",
}  # fmt: skip
_REDUCTIONS = {"sum": "Sum", "mean": "Mean", "max": "Max", "min": "Min", "prod": "Prod", "any": "Max", "all": "Min"}
_FORMULAS: dict[str, Callable[[Value], Value]] = {
    "square": lambda x: x * x,
    "rsqrt": lambda x: x.op("Sqrt").op("Reciprocal"),
    "expm1": lambda x: x.op("Exp") - 1.0,
    "log1p": lambda x: (x + 1.0).op("Log"),
}


def _converts(function: Converter) -> Converter:
    CONVERTERS[function.__name__.strip("_")] = function
    return function


def _alike(op: str, b: Builder, result: Any, *operands: Any) -> Value:
    return b.add(op, *(b.value(each, result.dtype) for each in operands))


def _formula(formula: Callable[[Value], Value], b: Builder, result: Any, x: Value) -> Value:
    return formula(x.cast(result.dtype))


def _compare(name: str, b: Builder, result: Any, x1: Any, x2: Any) -> Value:
    dtypes = [each.dtype if isinstance(each, Value) else np.asarray(each).dtype.name for each in (x1, x2)]
    floats = [each.dtype for each in (x1, x2) if isinstance(each, Value) and "float" in each.dtype]
    dtype = floats[0] if floats else "float64" if any("float" in each for each in dtypes) else "int64"
    y = b.add(_COMPARISONS[name], b.value(x1, dtype), b.value(x2, dtype))
    return y.op("Not") if name == "not_equal" else y


def _axes(axis: Any, x: Value) -> np.ndarray:
    return ints(checks.axis_indices(axis, len(x.shape)))


def _reduce(name: str, b: Builder, result: Any, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    operand = x.cast("bool").cast("int32") if name in ("any", "all") else x.cast(result.dtype)
    settings = {"keepdims": int(keepdims), "noop_with_empty_axes": 1}
    return operand.op(f"Reduce{_REDUCTIONS[name]}", _axes(axis, x), **settings).cast(result.dtype)


for _table, _function in ((_ALIKE, _alike), (_FORMULAS, _formula)):
    CONVERTERS |= {name: functools.partial(_function, each) for name, each in _table.items()}  # type: ignore[arg-type]
CONVERTERS |= {name: functools.partial(_compare, name) for name in _COMPARISONS}
CONVERTERS |= {name: functools.partial(_reduce, name) for name in _REDUCTIONS}


@_converts
def _var(b: Builder, result: Any, x: Value, axis: Any = None, keepdims: bool = False) -> Value:
    deviation = x.cast(result.dtype) - _reduce("mean", b, result, x, axis, True)
    return _reduce("mean", b, result, (deviation * deviation).replace(shape=x.shape), axis, keepdims)


@_converts
def _argmax(b: Builder, result: Any, x: Value, axis: int | None = None, keepdims: bool = False) -> Value:
    if axis is None:
        raise Unsupported("argmax needs an axis")
    return x.op("ArgMax", axis=axis, keepdims=int(keepdims), dtype="int64").cast(result.dtype)


@_converts
def _softmax(b: Builder, result: Any, x: Value, axis: Any = -1) -> Value:
    if len(axes := _axes(axis, x)) == 1:
        return x.cast(result.dtype).op("Softmax", axis=int(axes[0]))
    powers = (x - x.op("ReduceMax", axes)).op("Exp")
    return powers / powers.op("ReduceSum", axes)


@_converts
def _einsum(b: Builder, result: Any, subscripts: str, *operands: Any) -> Value:
    return b.einsum(subscripts, *(b.value(each, result.dtype) for each in operands))


@_converts
def _cumsum(b: Builder, result: Any, x: Value, axis: int | None = None, dtype: Any = None) -> Value:
    if axis is None:
        raise Unsupported("cumsum needs an axis")
    return x.cast(result.dtype).op("CumSum", b.value(axis, "int64"))


@_converts
def _where(b: Builder, result: Any, condition: Any, x1: Any, x2: Any) -> Value:
    return b.value(condition, "bool").where(b.value(x1, result.dtype), x2)


@_converts
def _clip(b: Builder, result: Any, x: Value, x_min: Any, x_max: Any) -> Value:
    x = x.cast(result.dtype)
    x = x if x_min is None else x.op("Max", b.value(x_min, x.dtype))
    return x if x_max is None else x.op("Min", b.value(x_max, x.dtype))


@_converts
def _cast(b: Builder, result: Any, x: Value, dtype: Any) -> Value:
    return x.cast(result.dtype)


@_converts
def _reshape(b: Builder, result: Any, x: Value, newshape: Any) -> Value:
    return x.reshape(*np.atleast_1d(newshape))


@_converts
def _transpose(b: Builder, result: Any, x: Value, axes: Sequence[int] | None = None) -> Value:
    return x.transpose(range(len(x.shape))[::-1] if axes is None else _axes(axes, x).tolist())


def _order_after(rearrange: Callable[..., np.ndarray], x: Value, *arguments: Any) -> list[int]:
    """The order of axes that a NumPy function gives, read off an empty array whose sizes are its axes' numbers."""
    return list(rearrange(np.empty(range(len(x.shape))), *arguments).shape)


@_converts
def _moveaxis(b: Builder, result: Any, x: Value, source: Any, destination: Any) -> Value:
    return x.transpose(_order_after(np.moveaxis, x, source, destination))


@_converts
def _swapaxes(b: Builder, result: Any, x: Value, axis1: int, axis2: int) -> Value:
    return x.transpose(_order_after(np.swapaxes, x, axis1, axis2))


@_converts
def _expand_dims(b: Builder, result: Any, x: Value, axis: Any) -> Value:
    return x.expand(*np.atleast_1d(axis))


@_converts
def _squeeze(b: Builder, result: Any, x: Value, axis: Any = None) -> Value:
    return x.op("Squeeze", _axes([i for i, size in enumerate(x.shape) if size == 1] if axis is None else axis, x))


@_converts
def _concatenate(b: Builder, result: Any, xs: Sequence[Any], axis: int = 0) -> Value:
    return b.add("Concat", *(b.value(x, result.dtype) for x in xs), axis=axis)


@_converts
def _stack(b: Builder, result: Any, x: Sequence[Any], axis: int = 0) -> Value:
    return b.add("Concat", *(b.value(each, result.dtype).expand(axis) for each in x), axis=axis)


@_converts
def _split(b: Builder, result: Any, x: Value, indices_or_sections: Any, axis: int = 0) -> list[Value]:
    if None in (sizes := [each.shape[axis] for each in result]):
        raise Unsupported("split needs an axis of known size")
    return b.add_many("Split", [x, ints(sizes)], [None] * len(sizes), axis=axis)


@_converts
def _flip(b: Builder, result: Any, x: Value, axis: Any = None) -> Value:
    axes = _axes(axis, x)
    return x.op("Slice", ints([-1] * len(axes)), ints([-LAST] * len(axes)), axes, ints([-1] * len(axes)))


@_converts
def _take(b: Builder, result: Any, x: Any, indices: Any, axis: int | None = None) -> Value:
    x = b.value(x, result.dtype)
    return (x.reshape(-1) if axis is None else x).op("Gather", b.value(indices, "int64"), axis=axis or 0)


@_converts
def _repeat(b: Builder, result: Any, x: Value, repeats: Any, axis: int | None = None) -> Value:
    if axis is None or not checks.is_integer(repeats):
        raise Unsupported("repeat needs an axis and one number")
    return x.op("Gather", b.steps(x.size(axis) * repeats) // repeats, axis=axis)


@_converts
def _pad(
    b: Builder, result: Any, x: Value, pad_width: Any, mode: str = "constant", constant_values: Any = None
) -> Value:
    if mode not in ("constant", "reflect", "edge"):
        raise Unsupported(f"ONNX has no padding mode {mode!r}")
    pads = np.broadcast_to(ints(pad_width), (len(x.shape), 2)).T.ravel()
    return x.op("Pad", pads, b.value(constant_values or 0, x.dtype), mode=mode)


@_converts
def _get_item(b: Builder, result: Any, x: Value, key: Any) -> Value:
    parts = list(key) if isinstance(key, tuple) else [key]
    if not all(part is None or part is ... or isinstance(part, slice) or checks.is_integer(part) for part in parts):
        raise Unsupported("only integers and slices can index")
    if ... in parts:
        whole = len(x.shape) - sum(part is not None and part is not ... for part in parts)
        parts[parts.index(...) : parts.index(...) + 1] = [slice(None)] * whole
    axis = 0
    for part in parts:
        if part is None:
            x = x.expand(axis)
        elif not isinstance(part, slice):
            x, axis = x.op("Gather", ints(part), axis=axis), axis - 1
        elif part != slice(None):
            step = part.step or 1
            start = (0 if step > 0 else -1) if part.start is None else part.start
            stop = (LAST if step > 0 else -LAST) if part.stop is None else part.stop
            x = x.op("Slice", *(ints([each]) for each in (start, stop, axis, step)))
        axis += 1
    return x
