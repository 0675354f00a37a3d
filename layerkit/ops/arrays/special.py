"""Special functions: the relatives of the error function and of the gamma function, and a Bessel function."""

import math
from typing import Any

from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.ops.arrays.elementary import cosh, isfinite, isinf, round, sin
from layerkit.ops.basic.core import as_tensor, floating, promote_floating
from layerkit.ops.basic.elementwise import absolute, erf, exp, log, record_unary, square, where

__all__ = ["erfc", "erfinv", "lgamma", "gammainc", "i0"]

_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)
_TAIL, _TAIL_TERMS = 2.0, 60  # where `1 - erf` starts to lose digits, and the continued fraction's depth from there
_STIRLING = (1 / 156, -691 / 360360, 1 / 1188, -1 / 1680, 1 / 1260, -1 / 360, 1 / 12)  # highest order first
_STIRLING_START = 10  # from here the series is exact in float64
_LARGEST_SHAPE = 1e6  # of `gammainc`, whose series grow with its square root


@operation
def erfc(x: Any) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`.

    Args:
        x: Any numbers.

    Examples:
        >>> float(1 - ops.erf(6.0)), f"{ops.erfc(6.0):.1e}"
        (0.0, '2.2e-17')
    """
    x = floating(x)
    xp, wide = namespace(x.data), x.data.astype("float64")
    far = denominator = xp.clip(wide, _TAIL, 30)
    for term in range(_TAIL_TERMS, 0, -1):
        denominator = far + term / 2 / denominator
    tail = xp.exp(-far * far) / (math.sqrt(math.pi) * denominator)
    value = xp.where(wide > _TAIL, tail, 1 - erf(Tensor(wide)).data).astype(x.dtype)
    return record(value, (x, lambda g: g * -_SLOPE_AT_ZERO * exp(-square(x))))


def inverse_erf(y: Array) -> Array:
    """For values strictly between -1 and 1: Winitzki's approximation, refined by Halley's method."""
    xp, shape_constant = namespace(y), 0.147
    logarithm = xp.log((1 - y) * (1 + y))
    middle = 2 / (math.pi * shape_constant) + logarithm / 2
    x = xp.sign(y) * xp.sqrt(xp.maximum(xp.sqrt(middle * middle - logarithm / shape_constant) - middle, 0))
    for _ in range(1 if y.dtype == "float32" else 2):
        step = (erf(Tensor(x)).data - y) * xp.exp(x * x) / _SLOPE_AT_ZERO
        x = x - step / (1 + x * step)
    return x


@operation
def erfinv(x: Any) -> Tensor:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond.

    Args:
        x: Numbers from -1 to 1.

    Examples:
        >>> round(2**0.5 * float(ops.erfinv(0.95)), 2)  # the deviations that hold 95% of a normal distribution
        1.96
    """
    x = floating(x)
    xp, wide = namespace(x.data), x.data.astype("float64")
    inside = xp.abs(wide) < 1
    outside = xp.where(xp.abs(wide) == 1, xp.copysign(math.inf, wide), math.nan)
    value = xp.where(inside, inverse_erf(xp.where(inside, wide, 0)), outside).astype(x.dtype)
    return record_unary(x, value, lambda g, y: g * exp(square(y)) / _SLOPE_AT_ZERO)


# What follows is written with ops in float64, so that derivatives of every order come free.


def _largest(x: Tensor) -> float:
    return float(where(isfinite(x), absolute(x), 0).on_host().max(initial=0))


@operation
def lgamma(x: Any) -> Tensor:
    """The logarithm of the size of the gamma function: for a whole `x`, of the factorial of `x - 1`.

    Args:
        x: Any numbers. At 0 and the negative integers the result is infinite.

    Examples:
        >>> round(float(ops.exp(ops.lgamma(5))))
        24
    """
    x = floating(x)
    is_pole = isinf(x) | ((x <= 0) & (x == round(x)))
    wide = where(is_pole, 1, as_tensor(x, "float64"))
    is_negative = wide < 0
    positive = where(is_negative, 1 - wide, wide)
    far, series = positive + _STIRLING_START, as_tensor(0, "float64")
    for coefficient in _STIRLING:
        series = series / far / far + coefficient
    value = (far - 0.5) * log(far) - far + math.log(2 * math.pi) / 2 + series / far
    for step in range(_STIRLING_START):
        value = value - log(positive + step)
    sine = absolute(sin(math.pi * where(is_negative, wide - round(wide), 0.5)))
    return as_tensor(where(is_pole, math.inf, where(is_negative, log(math.pi / sine) - value, value)), x.dtype)


@operation
def gammainc(x1: Any, x2: Any) -> Tensor:
    """The regularised lower incomplete gamma function: the distribution function of a gamma variable.

    Args:
        x1: The distribution's shape, above 0 and up to a million. Below that the result is NaN.
        x2: Where to evaluate it, 0 or more. Below that the result is NaN.

    Examples:
        >>> round(float(ops.gammainc(1, np.log(2))), 6)
        0.5
    """
    tensors = promote_floating(x1, x2)
    a, x = (as_tensor(each, "float64") for each in tensors)
    if (largest := _largest(a)) > _LARGEST_SHAPE:
        raise ValueError(f"gammainc expects x1 of at most {_LARGEST_SHAPE:.0f}, got {largest}")
    is_inside = (a > 0) & (x > 0) & isfinite(a) & isfinite(x)
    limit = where((a > 0) & (x >= 0), as_tensor(x > a, "float64"), math.nan)
    a, x = where(is_inside, a, 1), where(is_inside, x, 1)
    # A series converges below the mean, and a continued fraction for the other tail above it.
    is_low = x < a + 1
    low, high = where(is_low, x, 0), where(is_low, a + 1, x)
    series = fraction = as_tensor(0, "float64")
    for term in range(100 + int(9 * math.sqrt(largest)), 0, -1):
        series = (1 + series) * low / (a + term)
        fraction = term * (a - term) / (high - a + (2 * term + 1) + fraction)
    front = exp(a * log(x) - x - lgamma(a))
    value = where(is_low, front * (1 + series) / a, 1 - front / (high - a + 1 + fraction))
    return as_tensor(where(is_inside, value, limit), tensors[0].dtype)


@operation
def i0(x: Any) -> Tensor:
    """As NumPy's `i0`."""
    x = floating(x)
    # It is the mean of `cosh(x cos t)` over a quarter turn, for which the midpoint rule converges very fast.
    wide, count = as_tensor(x, "float64"), 6 + int(2.2 * math.sqrt(min(_largest(x), 800)))
    terms = (cosh(wide * math.cos((step + 0.5) * math.pi / (2 * count))) / count for step in range(count))
    return as_tensor(sum(terms), x.dtype)
