"""Arrays that nothing can change, since they lie in a `bytes`. Plans and waiting values may keep them as they are."""

import functools
from typing import Any

import numpy as np


def frozen(array: np.ndarray) -> np.ndarray:
    return np.ndarray(array.shape, array.dtype, array.tobytes())


def is_frozen(array: Any) -> bool:
    """NumPy also unpickles an array into a `bytes`, but lets that one be written to."""
    return type(array) is np.ndarray and type((owner := owner_of(array)).base) is bytes and not owner.flags.writeable


def owner_of(array: np.ndarray) -> np.ndarray:
    """The array that a view was taken from."""
    return array.base if isinstance(array.base, np.ndarray) else array


@functools.lru_cache(maxsize=1024)
def _number(value: float, sign: str) -> np.ndarray:
    return frozen(np.array(value, "float32"))


def number(value: float) -> np.ndarray:
    """As float32, with no axes."""
    return _number(value, "" if value else str(value))  # -0.0 equals 0.0
