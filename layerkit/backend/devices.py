"""The array library in use, and every transfer between the host and a device."""

from typing import Any

import numpy as np

# A NumPy array, or its like on a device.
Array = Any


def device() -> str:
    """Where new tensors live."""
    return "cpu"


def namespace(array: Array | None = None) -> Any:
    """The module that makes arrays like `array`, or arrays on the current device."""
    return np


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def to_device(array: Array) -> Array:
    """The array on the current device. Strings stay on the host."""
    return array


def to_host(array: Array) -> np.ndarray:
    """The array in NumPy, without a copy if it is there already."""
    return array
