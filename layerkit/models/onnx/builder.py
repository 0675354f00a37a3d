"""An ONNX graph in the making, whose values take arithmetic operators."""

import dataclasses
import itertools
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from layerkit._common.extras import require

OPSET, IR_VERSION = 18, 8
LAST = np.iinfo(np.int64).max  # a slice's way to say "to the end"


class Unsupported(Exception):
    """Raised with the reason. The exporter adds the layer's name."""


def _binary(op: str, is_reflected: bool = False) -> Callable[["Value", Any], "Value"]:
    def apply(self: "Value", other: Any) -> "Value":
        return self.builder.add(op, *((other, self) if is_reflected else (self, other)))

    return apply


@dataclasses.dataclass(eq=False)
class Value:
    """A tensor of the ONNX graph. `shape` and what follows it are filled in between layers, and not inside them."""

    builder: "Builder"
    name: str
    dtype: str
    shape: tuple[Any, ...] = ()
    mask: "Value | None" = None
    mask_kind: str = "plain"  # or "window" after a convolution, or "moved" if that may have shifted the steps
    origin: "Value | None" = None  # the sequences as they came into the model

    __array_priority__ = 100
    __add__, __sub__, __mul__, __truediv__ = map(_binary, ("Add", "Sub", "Mul", "Div"))
    __radd__, __rsub__, __rmul__ = (_binary(op, True) for op in ("Add", "Sub", "Mul"))
    __lt__, __gt__, __ge__, __and__ = map(_binary, ("Less", "Greater", "GreaterOrEqual", "And"))
    __floordiv__ = __truediv__  # for integers that are not negative

    def op(self, op: str, *others: Any, **attributes: Any) -> "Value":
        return self.builder.add(op, self, *others, **attributes)

    def replace(self, **changes: Any) -> "Value":
        return dataclasses.replace(self, **changes)

    def cast(self, dtype: str) -> "Value":
        if dtype == self.dtype:
            return self
        return self.replace(name=self.op("Cast", to=self.builder.type_code(dtype)).name, dtype=dtype)

    def size(self, axis: int) -> "Value":
        """The size of an axis when the graph runs, as a scalar."""
        return self.op("Shape", dtype="int64").op("Gather", ints(axis))

    def transpose(self, order: Sequence[int]) -> "Value":
        return self if list(order) == sorted(order) else self.op("Transpose", perm=list(order))

    def reshape(self, *shape: int) -> "Value":
        """As in ONNX, 0 keeps the size that the axis has."""
        return self.op("Reshape", ints(shape))

    def expand(self, *axes: int) -> "Value":
        return self.op("Unsqueeze", ints(axes)) if axes else self

    def where(self, x: "Value", otherwise: Any) -> "Value":
        return self.builder.add("Where", self, x, self.builder.value(otherwise, x.dtype), dtype=x.dtype)


def ints(values: Any) -> np.ndarray:
    return np.asarray(values, np.int64)


class Builder:
    _GIVE_BOOL = frozenset({"Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"})

    def __init__(self, outer: "Builder | None" = None) -> None:
        self.onnx = require("onnx", "onnx", "Exporting to ONNX")
        self.nodes: list[Any] = []
        self.constants: list[Any] = outer.constants if outer else []
        self._numbers: Iterator[int] = outer._numbers if outer else itertools.count()

    def type_code(self, dtype: str) -> int:
        if dtype == "string":
            raise Unsupported("it works on strings")
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def new_name(self, stem: str) -> str:
        return f"{stem}/{next(self._numbers)}"  # no layer's name has a slash

    def value(self, value: Any, dtype: str | None = None) -> Value:
        """The value itself, or a constant for an array, a weight or a number."""
        if isinstance(value, Value):
            return value if dtype is None else value.cast(dtype)
        array, name = np.asarray(value, dtype), self.new_name("constant")
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return Value(self, name, array.dtype.name, array.shape)

    def add(self, op: str, *inputs: Any, dtype: str | None = None, **attributes: Any) -> Value:
        return self.add_many(op, inputs, [dtype], **attributes)[0]

    def add_many(self, op: str, inputs: Sequence[Any], dtypes: Sequence[str | None], **attributes: Any) -> list[Value]:
        """Adds a node. A Python number takes the first value's type, as does an output whose type is None."""
        first = next((each.dtype for each in inputs if isinstance(each, Value)), None)
        names = ["" if x is None else self.value(x, first if np.isscalar(x) else None).name for x in inputs]
        default = "bool" if op in self._GIVE_BOOL else first or "float32"
        outputs = [Value(self, self.new_name(op), dtype or default) for dtype in dtypes]
        self.nodes.append(self.onnx.helper.make_node(op, names, [each.name for each in outputs], **attributes))
        return outputs

    def einsum(self, equation: str, *operands: Any) -> Value:
        """ONNX allows only small letters."""
        letters = dict(zip(dict.fromkeys(filter(str.isalpha, equation)), string.ascii_lowercase, strict=False))
        return self.add(
            "Einsum", *operands, equation="".join(letters.get(each, each) for each in equation).replace(" ", "")
        )

    def vector(self, *sizes: Any) -> Value:
        """A 1-D tensor of integers, some of which may be known only when the graph runs."""
        return self.add("Concat", *(self.value(size, "int64").expand(0) for size in sizes), axis=0)

    def steps(self, count: Any) -> Value:
        """0, 1, ... below `count`."""
        return self.add("Range", self.value(0, "int64"), self.value(count, "int64"), 1)

    def declare(self, value: Value, shape: Any = None) -> Any:
        return self.onnx.helper.make_tensor_value_info(value.name, self.type_code(value.dtype), shape)
