"""The relatives of the error function, which NumPy lacks."""

import math
from typing import Any

from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.ops.basic.core import floating
from layerkit.ops.basic.elementwise import elementwise, erf, exp, record_unary, square

__all__ = ["erfc", "erfinv"]

_SLOPE_AT_ZERO = 2 / math.sqrt(math.pi)
_TAIL, _TAIL_TERMS = 2.0, 60  # where `1 - erf` starts to lose digits, and the continued fraction's depth from there


@elementwise
def erfc(x: Any) -> Tensor:
    """`1 - erf(x)`, accurate for large `x`."""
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


@elementwise
def erfinv(x: Any) -> Tensor:
    """The inverse of `erf`: infinite at -1 and 1, and NaN beyond."""
    x = floating(x)
    xp, wide = namespace(x.data), x.data.astype("float64")
    inside = xp.abs(wide) < 1
    outside = xp.where(xp.abs(wide) == 1, xp.copysign(math.inf, wide), math.nan)
    value = xp.where(inside, inverse_erf(xp.where(inside, wide, 0)), outside).astype(x.dtype)
    return record_unary(x, value, lambda g, y: g * exp(square(y)) / _SLOPE_AT_ZERO)
