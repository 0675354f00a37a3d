"""Arithmetic, comparisons and other ops that work element by element, with NumPy's broadcasting."""

import functools
import math
from collections.abc import Callable
from typing import Any

from layerkit.autodiff.complex import ComplexTensor
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import Rule, is_recording, record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.backend.pending import apply, is_native
from layerkit.ops.basic.core import as_tensor, constant, floating, promote, promote_floating
from layerkit.ops.basic.integers import promote_to_compare
from layerkit.ops.basic.shapes import unbroadcast

__all__ = [
    "add", "subtract", "multiply", "divide", "true_divide", "divide_no_nan", "floor_divide", "mod", "power", "negative",
    "absolute", "abs", "sign", "square", "sqrt", "rsqrt", "exp", "expm1", "log", "log1p", "tanh", "erf", "maximum",
    "minimum", "clip", "where", "equal", "not_equal", "less", "less_equal", "greater", "greater_equal", "logical_and",
    "logical_or", "logical_xor", "logical_not",
]  # fmt: skip


def record_broadcast(value: Array, *edges: tuple[Tensor, Rule]) -> Tensor:
    """`record` for rules that give gradients of the output's shape, which are then summed back to each input's."""
    if not is_recording():
        return Tensor(value)

    output_shape = value.shape

    def summed_to(shape: tuple[int, ...], rule: Rule) -> Rule:
        return rule if shape == output_shape else lambda g: unbroadcast(rule(g), shape)

    return record(value, *((source, summed_to(source.shape, rule)) for source, rule in edges))


def record_unary(x: Tensor, value: Array, rule: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
    """`record` for a rule that takes the output's gradient and the output."""
    result = record(value, (x, lambda g: rule(g, Tensor(value, key))))
    key = result.key
    return result


@operation
def add(x1: Any, x2: Any) -> Tensor:
    """`x1 + x2`. As NumPy's `add`."""
    a, b = promote(x1, x2)
    return record_broadcast(apply("add", a.storage, b.storage), (a, lambda g: g), (b, lambda g: g))


@operation
def subtract(x1: Any, x2: Any) -> Tensor:
    """`x1 - x2`. As NumPy's `subtract`."""
    a, b = promote(x1, x2)
    return record_broadcast(apply("subtract", a.storage, b.storage), (a, lambda g: g), (b, negative))


@operation
def multiply(x1: Any, x2: Any) -> Tensor:
    """`x1 * x2`. As NumPy's `multiply`."""
    a, b = promote(x1, x2)
    return record_broadcast(apply("multiply", a.storage, b.storage), (a, lambda g: g * b), (b, lambda g: g * a))


@operation
def divide(x1: Any, x2: Any) -> Tensor:
    """`x1 / x2`. As NumPy's `divide`."""
    a, b = promote_floating(x1, x2)
    return record_broadcast(
        apply("divide", a.storage, b.storage), (a, lambda g: g / b), (b, lambda g: -(g / b) * (a / b))
    )


@operation
def divide_no_nan(x1: Any, x2: Any) -> Tensor:
    """`x1 / x2`, and 0 where `x2` is 0.

    Args:
        x1: The dividends.
        x2: The divisors. Where one is 0, so is the gradient.

    Examples:
        >>> ops.divide_no_nan([6, 6], [3, 0]).tolist()
        [2.0, 0.0]
    """
    a, b = promote_floating(x1, x2)
    is_zero = b == 0
    return where(is_zero, 0, a / where(is_zero, 1, b))


@operation
def floor_divide(x1: Any, x2: Any) -> Tensor:
    """`x1 // x2`. As NumPy's `floor_divide`."""
    a, b = promote(x1, x2)
    return Tensor(a.data // b.data)


@operation
def mod(x1: Any, x2: Any) -> Tensor:
    """`x1 % x2`. As NumPy's `mod`."""
    a, b = promote(x1, x2)
    return record_broadcast(a.data % b.data, (a, lambda g: g), (b, lambda g: -g * (a // b)))


@operation
def power(x1: Any, x2: Any) -> Tensor:
    """`x1 ** x2`. As NumPy's `power`."""
    a, b = promote(x1, x2)
    if type(x2) in (int, float) and x2 in (1, 2, 3, 4) and is_native(a.storage):
        product = functools.reduce(functools.partial(apply, "multiply"), [a.storage] * int(x2))
        return record(product, (a, lambda g: g * x2 * a ** (x2 - 1) if x2 > 1 else g))
    if type(x2) in (int, float):
        return record(a.data**x2, (a, lambda g: g * x2 * a ** (x2 - 1 if x2 else 1)))
    return record_broadcast(
        a.data**b.data,
        (a, lambda g: g * b * a ** where(b == 0, 1, b - 1)),
        (b, lambda g: g * a**b * log(where(a == 0, 1, a))),
    )


@operation
def negative(x: Any) -> Tensor:
    """`-x`. As NumPy's `negative`."""
    x = as_tensor(x)
    return record(apply("negative", x.storage), (x, negative))


@operation
def absolute(x: Any) -> Tensor:
    """The absolute value. As NumPy's `absolute`."""
    if isinstance(x, ComplexTensor):
        return OPS["hypot"](x.real, x.imag)
    x = as_tensor(x)
    return record(apply("absolute", x.storage), (x, lambda g: g * sign(x)))


@operation
def sign(x: Any) -> Tensor:
    """-1, 0 or 1. As NumPy's `sign`."""
    x = as_tensor(x)
    return Tensor(apply("sign", x.storage))


@operation
def square(x: Any) -> Tensor:
    """`x * x`. As NumPy's `square`."""
    x = as_tensor(x)
    x = as_tensor(x, "int32") if x.storage.dtype.kind == "b" else x
    return record(apply("multiply", x.storage, x.storage), (x, lambda g: g * 2 * x))


@operation
def sqrt(x: Any) -> Tensor:
    """The square root. As NumPy's `sqrt`."""
    x = floating(x)
    return record_unary(x, apply("sqrt", x.storage), lambda g, y: g * 0.5 / y)


@operation
def rsqrt(x: Any) -> Tensor:
    """One over the square root.

    Args:
        x: Numbers above 0.

    Examples:
        >>> ops.rsqrt([4, 16]).tolist()
        [0.5, 0.25]
    """
    x = floating(x)
    one = constant(1, x.storage.dtype).storage
    return record_unary(x, apply("divide", one, apply("sqrt", x.storage)), lambda g, y: g * -0.5 * y * y * y)


@operation
def exp(x: Any) -> Tensor:
    """The exponential. As NumPy's `exp`."""
    x = floating(x)
    return record_unary(x, apply("exp", x.storage), lambda g, y: g * y)


@operation
def expm1(x: Any) -> Tensor:
    """`exp(x) - 1`, accurate near 0. As NumPy's `expm1`."""
    x = floating(x)
    return record_unary(x, apply("expm1", x.storage), lambda g, y: g * (y + 1))


@operation
def log(x: Any) -> Tensor:
    """The natural logarithm. As NumPy's `log`."""
    x = floating(x)
    return record(apply("log", x.storage), (x, lambda g: g / x))


@operation
def log1p(x: Any) -> Tensor:
    """`log(1 + x)`, accurate near 0. As NumPy's `log1p`."""
    x = floating(x)
    return record(apply("log1p", x.storage), (x, lambda g: g / (x + 1)))


@operation
def tanh(x: Any) -> Tensor:
    """The hyperbolic tangent. As NumPy's `tanh`."""
    x = floating(x)
    return record_unary(x, apply("tanh", x.storage), lambda g, y: g * (1 - square(y)))


@operation
def erf(x: Any) -> Tensor:
    """The error function.

    Args:
        x: Any numbers.

    Examples:
        >>> round(float(ops.erf(1 / 2**0.5)), 3)  # the share of a normal distribution within one deviation
        0.683
    """
    x = floating(x)
    return record(apply("erf", x.storage), (x, lambda g: g * (2 / math.sqrt(math.pi)) * exp(-square(x))))


@operation
def where(condition: Any, x1: Any = None, x2: Any = None) -> Any:
    """`x1` where the condition holds and `x2` elsewhere, or without them its indices, as NumPy's `where`."""
    test = as_tensor(condition, "bool")
    if x1 is None and x2 is None:
        return tuple(Tensor(index.astype("int32")) for index in namespace(test.data).nonzero(test.data))
    if x1 is None or x2 is None:
        raise ValueError("where expects both x1 and x2, or neither")
    a, b = promote(x1, x2)
    chosen = apply("where", a.storage, b.storage, test.storage)
    return record_broadcast(chosen, (a, lambda g: where(test, g, 0)), (b, lambda g: where(test, 0, g)))


@operation
def maximum(x1: Any, x2: Any) -> Tensor:
    """The larger of the two. At a tie the gradient goes to `x1`. As NumPy's `maximum`."""
    a, b = promote(x1, x2)
    larger = apply("maximum", a.storage, b.storage)
    return record_broadcast(larger, (a, lambda g: where(a < b, 0, g)), (b, lambda g: where(a < b, g, 0)))


@operation
def minimum(x1: Any, x2: Any) -> Tensor:
    """The smaller of the two. At a tie the gradient goes to `x1`. As NumPy's `minimum`."""
    a, b = promote(x1, x2)
    smaller = apply("minimum", a.storage, b.storage)
    return record_broadcast(smaller, (a, lambda g: where(a > b, 0, g)), (b, lambda g: where(a > b, g, 0)))


@operation
def clip(x: Any, x_min: Any, x_max: Any) -> Tensor:
    """Limits values to a range. Either bound may be None. As NumPy's `clip`."""
    x = as_tensor(x) if x_min is None else maximum(x, x_min)
    return x if x_max is None else minimum(x, x_max)


def _comparison(name: str, symbol: str) -> Callable[[Any, Any], Tensor]:
    def compare(x1: Any, x2: Any) -> Tensor:
        # Python's integers compare exactly, even where the tensor's type could not hold them.
        a, b = (as_tensor(x1).storage, x2) if type(x2) is int else (each.storage for each in promote_to_compare(x1, x2))
        return Tensor(apply(name, a, b))

    compare.__name__ = compare.__qualname__ = name
    compare.__doc__ = f"`x1 {symbol} x2`, as booleans. As NumPy's `{name}`."
    return operation(compare)


equal = _comparison("equal", "==")
not_equal = _comparison("not_equal", "!=")
less = _comparison("less", "<")
less_equal = _comparison("less_equal", "<=")
greater = _comparison("greater", ">")
greater_equal = _comparison("greater_equal", ">=")
logical_and = _comparison("logical_and", "&")
logical_or = _comparison("logical_or", "|")
logical_xor = _comparison("logical_xor", "^")


@operation
def logical_not(x: Any) -> Tensor:
    """As NumPy's `logical_not`."""
    return Tensor(apply("logical_not", as_tensor(x, "bool").storage))


abs = absolute
true_divide = divide


@operation
def sigmoid(x: Any) -> Tensor:
    """`1 / (1 + exp(-x))`. The result remembers its logits, which the cross-entropies then use.

    Args:
        x: The logits.

    Examples:
        >>> ops.sigmoid([-np.inf, 0, np.inf]).tolist()
        [0.0, 0.5, 1.0]
    """
    x = floating(x)
    y = record_unary(x, apply("sigmoid", x.storage), lambda g, y: g * y * (1 - y))
    return y.annotated(logits=("sigmoid", x))
