"""Working through a large batch at the speed of the CPU's cache."""

import math
from collections.abc import Callable

import numpy as np

from layerkit.autodiff.tape import is_followed
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.native import machine

_VALUES_AT_ONCE = 2**17
FOR_LONG_CHAINS = 2**21  # where the Python of dozens of ops would cost more than the cache saves


def _samples_at_once(x: Tensor, values: int) -> int:
    return max(values // max(math.prod(x.shape[1:]), 1), 1)


def empty(shape: tuple[int, ...], dtype: str) -> np.ndarray:
    """In the native engine's memory, which is reused: new pages cost more than a pass over them."""
    return machine.empty(shape) if machine.extension and dtype == "float32" else np.empty(shape, dtype)


def in_pieces(function: Callable[..., Tensor], x: Tensor, *others: Tensor, at_once: int = _VALUES_AT_ONCE) -> Tensor:
    """`function(x, *others)`, a few samples at a time. It must treat each on its own."""
    is_plain = type(x) is Tensor and isinstance(x.data, np.ndarray) and x.ndim > 1 and not is_followed(x, *others)
    if not is_plain or len(x) <= (step := _samples_at_once(x, at_once)):
        return function(x, *others)
    result = None
    for rows in (slice(start, start + step) for start in range(0, len(x), step)):
        part = function(*(each if len(each) == 1 else Tensor(each.data[rows]) for each in (x, *others)))
        result = empty((len(x), *part.shape[1:]), part.dtype) if result is None else result
        result[rows] = part.data
    return Tensor(result)
