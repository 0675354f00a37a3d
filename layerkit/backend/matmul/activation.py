"""Activations whose gradient is found from their input, and the error function that one of them needs."""

import functools
import math
from typing import Any

import numpy as np

from layerkit.backend import devices
from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel, run

_ERF_STEPS, _ERF_LIMIT = 256, 6  # table entries for each unit, and where erf reaches 1 in float64


@functools.cache
def _erf_series(dtype: Any, device: str) -> Array:
    """Taylor coefficients of erf around evenly spaced points, highest order first. NumPy has no erf."""
    points = np.arange(_ERF_LIMIT * _ERF_STEPS + 1) / _ERF_STEPS
    derivatives = [np.array([math.erf(point) for point in points]), np.exp(-points * points) * 2 / math.sqrt(math.pi)]
    for order in range(1, 2 if dtype == "float32" else 6):
        derivatives.append(-2 * points * derivatives[order] - 2 * (order - 1) * derivatives[order - 1])
    series = [derivative / math.factorial(order) for order, derivative in enumerate(derivatives)]
    return devices.to_device(np.array(series[::-1], dtype))


@register_kernel("erf", "matmul")
def erf(spec: None, x: Array) -> Array:
    xp = namespace(x)
    size = xp.fmin(xp.abs(x), _ERF_LIMIT)
    nearest = xp.rint(size * _ERF_STEPS)
    offset, index, value = size - nearest / _ERF_STEPS, nearest.astype("int32"), 0
    for coefficients in _erf_series(x.dtype.name, devices.device()):
        value = value * offset + coefficients.take(index)
    return value * xp.sign(x)


def _gate(function: str, x: Array) -> Array:
    """What x is multiplied by."""
    if function == "silu":
        return run("sigmoid", None, x)
    if function == "gelu":
        return 0.5 * (1 + erf(None, x / math.sqrt(2)))
    if function == "gelu_by_tanh":
        return 0.5 * (1 + namespace(x).tanh(math.sqrt(2 / math.pi) * x * (1 + 0.044715 * (x * x))))
    return namespace(x).clip(x + 3, 0, 6) / 6


@register_kernel("activation", "matmul")
def activation(function: str, x: Array) -> Array:
    if function == "relu6":
        return namespace(x).clip(x, 0, 6)
    return _gate(function, x) if function == "hard_sigmoid" else x * _gate(function, x)


@register_kernel("activation_gradient", "matmul")
def activation_gradient(function: str, dy: Array, x: Array) -> Array:
    xp = namespace(x)
    if function == "relu6":
        return xp.where((x <= 0) | (x >= 6), 0, dy)
    gate = _gate(function, x)
    if function == "gelu":
        slope = xp.exp(-0.5 * x * x) / math.sqrt(2 * math.pi)
    elif function == "gelu_by_tanh":
        slope = gate * (1 - gate) * math.sqrt(8 / math.pi) * (1 + 3 * 0.044715 * x * x)
    elif function == "silu":
        slope = gate * (1 - gate)
    else:
        slope = (~((x + 3 <= 0) | (x + 3 >= 6))).astype(x.dtype) / 6
    return dy * (slope if function == "hard_sigmoid" else gate + x * slope)
