"""Elementary functions, rounding, and tests of each element."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.precision import common_half, widened
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.ops.basic.core import as_tensor, floating, promote, promote_floating
from layerkit.ops.basic.elementwise import (
    absolute,
    maximum,
    minimum,
    record_broadcast,
    rsqrt,
    sigmoid,
    sign,
    square,
    where,
)
from layerkit.ops.basic.integers import check_total, whole_numbers
from layerkit.ops.basic.reductions import all

__all__ = [
    "sin", "cos", "tan", "sinh", "cosh", "arcsin", "arccos", "arctan", "arcsinh", "arccosh", "arctanh", "arctan2",
    "exp2", "log2", "log10", "logaddexp", "logaddexp2", "cbrt", "reciprocal", "hypot", "deg2rad", "rad2deg", "fabs",
    "floor", "ceil", "trunc", "round", "fmod", "fmax", "fmin", "copysign", "heaviside", "nan_to_num", "select", "isnan",
    "isinf", "isfinite", "isposinf", "isneginf", "signbit", "isclose", "allclose", "saturate_cast", "bitwise_and",
    "bitwise_or", "bitwise_xor", "bitwise_not", "bitwise_invert", "left_shift", "right_shift", "bitwise_left_shift",
    "bitwise_right_shift", "sinc", "gcd", "lcm", "ldexp", "float_power", "nextafter", "view",
]  # fmt: skip


def _named(function: Callable[..., Tensor], name: str, summary: str) -> Callable[..., Tensor]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"{summary} As NumPy's `{name}`."
    return operation(function)


def _unary(name: str, summary: str, slope: Callable[[Tensor], Any] | None = None) -> Callable[[Any], Tensor]:
    """The op for NumPy's function of this name. One without a slope is constant between its steps."""

    def function(x: Any) -> Tensor:
        x = floating(x)
        value = getattr(namespace(x.data), name)(x.data)
        return Tensor(value) if slope is None else record(value, (x, lambda g: g * slope(x)))

    return _named(function, name, summary)


sin: Callable[[Any], Tensor] = _unary("sin", "The sine.", lambda x: cos(x))
cos: Callable[[Any], Tensor] = _unary("cos", "The cosine.", lambda x: -sin(x))
tan = _unary("tan", "The tangent.", lambda x: 1 / square(cos(x)))
sinh: Callable[[Any], Tensor] = _unary("sinh", "The hyperbolic sine.", lambda x: cosh(x))
cosh: Callable[[Any], Tensor] = _unary("cosh", "The hyperbolic cosine.", sinh)
arcsin = _unary("arcsin", "The inverse sine.", lambda x: rsqrt(1 - square(x)))
arccos = _unary("arccos", "The inverse cosine.", lambda x: -rsqrt(1 - square(x)))
arctan = _unary("arctan", "The inverse tangent.", lambda x: 1 / (1 + square(x)))
arcsinh = _unary("arcsinh", "The inverse hyperbolic sine.", lambda x: rsqrt(square(x) + 1))
arccosh = _unary("arccosh", "The inverse hyperbolic cosine.", lambda x: rsqrt(square(x) - 1))
arctanh = _unary("arctanh", "The inverse hyperbolic tangent.", lambda x: 1 / (1 - square(x)))
exp2: Callable[[Any], Tensor] = _unary("exp2", "`2 ** x`.", lambda x: exp2(x) * math.log(2))
log2 = _unary("log2", "The logarithm to base 2.", lambda x: 1 / (x * math.log(2)))
log10 = _unary("log10", "The logarithm to base 10.", lambda x: 1 / (x * math.log(10)))
cbrt: Callable[[Any], Tensor] = _unary("cbrt", "The cube root.", lambda x: 1 / (3 * square(cbrt(x))))
reciprocal = _unary("reciprocal", "`1 / x`.", lambda x: -1 / square(x))
deg2rad = _unary("deg2rad", "Degrees as radians.", lambda x: math.pi / 180)
rad2deg = _unary("rad2deg", "Radians as degrees.", lambda x: 180 / math.pi)
fabs = _unary("fabs", "The absolute value, as a float.", sign)
floor = _unary("floor", "The largest whole number that is not above `x`, as a float.")
ceil = _unary("ceil", "The smallest whole number that is not below `x`, as a float.")
isnan = _unary("isnan", "Whether each value is NaN.")
isinf = _unary("isinf", "Whether each value is infinite.")
isfinite = _unary("isfinite", "Whether each value is neither infinite nor NaN.")
isposinf = _unary("isposinf", "Whether each value is plus infinity.")
isneginf = _unary("isneginf", "Whether each value is minus infinity.")
signbit = _unary("signbit", "Whether each value is negative, counting -0.0.")


@operation
def trunc(x: Any) -> Tensor:
    """Rounds towards zero. As NumPy's `trunc`."""
    x = as_tensor(x)
    return Tensor(namespace(x.data).trunc(x.data)) if x.storage.dtype.kind == "f" else x


@operation
def round(x: Any, decimals: int = 0) -> Tensor:
    """Rounds to a number of decimals. A half goes to the even neighbour. As NumPy's `round`."""
    x = as_tensor(x)
    return x if x.dtype == "bool" else Tensor(namespace(x.data).around(x.data, decimals))


@operation
def sinc(x: Any) -> Tensor:
    """As NumPy's `sinc`."""
    angle = floating(x) * math.pi
    is_small = absolute(angle) < 0.1  # where the quotient's derivatives lose their digits
    small, far = square(where(is_small, angle, 0)), where(is_small, 1, angle)
    return where(is_small, 1 - small / 6 * (1 - small / 20 * (1 - small / 42 * (1 - small / 72))), sin(far) / far)


@operation
def arctan2(x1: Any, x2: Any) -> Tensor:
    """The angle of the point `(x2, x1)`. As NumPy's `arctan2`."""
    a, b = promote_floating(x1, x2)
    angle = namespace(a.data).arctan2(a.data, b.data)
    return record_broadcast(angle, (a, lambda g: g * b / (a * a + b * b)), (b, lambda g: -g * a / (a * a + b * b)))


@operation
def hypot(x1: Any, x2: Any) -> Tensor:
    """`sqrt(x1 * x1 + x2 * x2)`, without overflow. As NumPy's `hypot`."""
    a, b = promote_floating(x1, x2)

    def share(side: Tensor) -> Tensor:
        length = hypot(a, b)
        return side / where(length == 0, 1, length)

    length = namespace(a.data).hypot(a.data, b.data)
    return record_broadcast(length, (a, lambda g: g * share(a)), (b, lambda g: g * share(b)))


@operation
def logaddexp(x1: Any, x2: Any) -> Tensor:
    """`log(exp(x1) + exp(x2))`, without overflow. As NumPy's `logaddexp`."""
    a, b = promote_floating(x1, x2)

    def share(one: Tensor, other: Tensor) -> Tensor:
        undefined = isinf(one) & (one == other)
        return sigmoid(where(undefined, 0, one) - where(undefined, 0, other))

    total = namespace(a.data).logaddexp(a.data, b.data)
    return record_broadcast(total, (a, lambda g: g * share(a, b)), (b, lambda g: g * share(b, a)))


@operation
def logaddexp2(x1: Any, x2: Any) -> Tensor:
    """`log2(2 ** x1 + 2 ** x2)`, without overflow. As NumPy's `logaddexp2`."""
    a, b = promote_floating(x1, x2)
    return logaddexp(a * math.log(2), b * math.log(2)) / math.log(2)


@operation
def fmod(x1: Any, x2: Any) -> Tensor:
    """The remainder of a division, with the sign of `x1`. As NumPy's `fmod`."""
    a, b = promote(x1, x2)
    return record_broadcast(namespace(a.data).fmod(a.data, b.data), (a, lambda g: g), (b, lambda g: -g * trunc(a / b)))


@operation
def fmax(x1: Any, x2: Any) -> Tensor:
    """The larger of the two, passing over a NaN. As NumPy's `fmax`."""
    a, b = promote(x1, x2)
    return where(isnan(a) | (a < b), b, a)


@operation
def fmin(x1: Any, x2: Any) -> Tensor:
    """The smaller of the two, passing over a NaN. As NumPy's `fmin`."""
    a, b = promote(x1, x2)
    return where(isnan(a) | (a > b), b, a)


@operation
def copysign(x1: Any, x2: Any) -> Tensor:
    """The size of `x1` with the sign of `x2`. As NumPy's `copysign`."""
    a, b = promote_floating(x1, x2)
    return where(signbit(b), -absolute(a), absolute(a))


@operation
def heaviside(x1: Any, x2: Any) -> Tensor:
    """0 where `x1` is negative, 1 where it is positive, and `x2` where it is 0. As NumPy's `heaviside`."""
    a, b = promote_floating(x1, x2)
    return where(a == 0, b, maximum(sign(a), 0))


@operation
def nan_to_num(x: Any, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None) -> Tensor:
    """As NumPy's `nan_to_num`."""
    x = as_tensor(x)
    if x.storage.dtype.kind != "f":
        return x
    largest = float(np.finfo(x.dtype).max)
    finite = where(x == math.inf, largest if posinf is None else posinf, where(isnan(x), nan, x))
    return where(x == -math.inf, -largest if neginf is None else neginf, finite)


@operation
def select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Tensor:
    """For each element, the choice that goes with the first condition that holds. As NumPy's `select`."""
    if not 0 < len(condlist) == len(choicelist):
        raise ValueError(f"select expects one choice for each condition, got {len(choicelist)} for {len(condlist)}")
    *choices, result = promote(*choicelist, default)
    for condition, choice in reversed(list(zip(condlist, choices, strict=True))):
        result = where(condition, choice, result)
    return result


@operation
def isclose(x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `|x1 - x2| <= atol + rtol * |x2|`. As NumPy's `isclose`."""
    a, b = promote_floating(x1, x2)
    return Tensor(namespace(a.data).isclose(a.data, b.data, rtol, atol, equal_nan))


@operation
def allclose(x1: Any, x2: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Tensor:
    """Whether `isclose` holds everywhere. As NumPy's `allclose`."""
    return all(isclose(x1, x2, rtol, atol, equal_nan))


@operation
def saturate_cast(x: Any, dtype: Any) -> Tensor:
    """Like `cast`, but a value that the type cannot hold becomes the nearest that it can.

    Args:
        x: A tensor.
        dtype: The type of the result.

    Examples:
        >>> ops.saturate_cast([-5, 100, 300], "uint8").tolist()
        [0, 100, 255]
    """
    x, target = as_tensor(x), np.dtype(standardize_dtype(dtype))
    if "b" in (x.storage.dtype.kind, target.kind):
        return as_tensor(x, target)
    (low, high), (own_low, own_high) = _limits(target), _limits(x.storage.dtype)
    if low > own_low:
        x = maximum(x, low)
    if high >= own_high:
        return as_tensor(x, target)
    if "float" in target.name or (x.dtype in ("float32", "float64") and high < 2**24):
        return as_tensor(minimum(x, high), target)
    too_large = x >= high  # a float cannot hold the largest integer, so that is put in after the cast
    return where(too_large, high, as_tensor(where(too_large, 0, x), target))


def _limits(dtype: np.dtype) -> tuple[float, float]:
    if dtype.name == "bfloat16":  # which NumPy does not know
        return -255 * 2.0**120, 255 * 2.0**120
    if dtype.kind == "f":
        return float(np.finfo(dtype).min), float(np.finfo(dtype).max)
    return np.iinfo(dtype).min, np.iinfo(dtype).max


def _on_integers(name: str, *operands: Any) -> Tensor:
    tensors = promote(*operands)
    if tensors[0].storage.dtype.kind == "f":
        tensors = promote(*(whole_numbers(f"The arguments of {name}", each) for each in operands))
    return Tensor(getattr(namespace(tensors[0].data), name)(*(each.data for each in tensors)))


def _bitwise(name: str, symbol: str) -> Callable[[Any, Any], Tensor]:
    return _named(lambda x, y: _on_integers(name, x, y), name, f"`x {symbol} y`, bit by bit.")


bitwise_and = _bitwise("bitwise_and", "&")
bitwise_or = _bitwise("bitwise_or", "|")
bitwise_xor = _bitwise("bitwise_xor", "^")
left_shift = bitwise_left_shift = _bitwise("left_shift", "<<")
right_shift = bitwise_right_shift = _bitwise("right_shift", ">>")


@operation
def bitwise_not(x: Any) -> Tensor:
    """`~x`, as NumPy's `invert`."""
    return _on_integers("invert", x)


@operation
def gcd(x1: Any, x2: Any) -> Tensor:
    """As NumPy's `gcd`."""
    return _on_integers("gcd", x1, x2)


@operation
def lcm(x1: Any, x2: Any) -> Tensor:
    """As NumPy's `lcm`."""
    divisor = gcd(x1, x2)
    a, b = as_tensor(x1, divisor.dtype) // maximum(divisor, 1), as_tensor(x2, divisor.dtype)
    check_total("lcm", lambda a, b: abs(a * b), a, b)
    return absolute(a * b)


@operation
def ldexp(x1: Any, x2: Any) -> Tensor:
    """As NumPy's `ldexp`."""
    x, exponents = floating(x1), as_tensor(whole_numbers("x2", x2), "int64")
    return record_broadcast(namespace(x.data).ldexp(x.data, exponents.data), (x, lambda g: ldexp(g, exponents)))


@operation
def float_power(x1: Any, x2: Any) -> Tensor:
    """As NumPy's `float_power`, in the operands' float type."""
    a, b = promote_floating(x1, x2)
    return a**b


@operation
def nextafter(x1: Any, x2: Any) -> Tensor:
    """As NumPy's `nextafter`."""
    a, b = (as_tensor(each, common_half([x1, x2])) for each in promote_floating(widened(x1), widened(x2)))
    return record_broadcast(namespace(a.data).nextafter(a.data, b.data), (a, lambda g: g))


@operation
def view(x: Any, dtype: Any = None) -> Tensor:
    """The same bytes read as another type, as by NumPy's `ndarray.view`."""
    x = as_tensor(x)
    if dtype is None or (dtype := standardize_dtype(dtype)) == x.dtype:
        return x
    return Tensor(x.data.copy(order="C").view(dtype))


bitwise_invert = bitwise_not
