"""Reading the data that a preprocessing layer learns from."""

import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices


def host_array(values: Any) -> np.ndarray:
    if isinstance(values, Tensor):
        return values.on_host()
    return devices.to_host(values) if devices.is_array(values) else np.asarray(values)


def whole_numbers(values: Any) -> np.ndarray:
    array = host_array(values)
    kind = array.dtype.kind
    if kind not in "iubf" or (kind == "f" and not (np.isfinite(array) & (array == np.floor(array))).all()):
        raise ValueError(f"expected integers, got {array!r:.100}")
    if array.dtype == "float32" and (largest := np.abs(array).max(initial=0)) >= 2**24:
        raise ValueError(f'expected integers, since float32 rounds those as large as {largest}. Use dtype="int64"')
    return array.astype("int64")


def batches_of(data: Any, steps: int | None = None) -> Iterator[Any]:
    """An array or a list of values whole, or else each batch of a dataset or a list, without its targets."""
    first = data[0] if isinstance(data, (list, tuple)) and data else None
    first = first[0] if isinstance(first, tuple) and first else first
    is_listed = isinstance(data, (list, tuple)) and not len(getattr(first, "shape", ()))
    if is_listed or isinstance(data, str) or hasattr(data, "__array__") or devices.is_array(data):
        return iter([data])
    if hasattr(data, "__getitem__") and hasattr(data, "__len__") and not isinstance(data, Iterable):
        data = map(data.__getitem__, range(len(data)))
    if not isinstance(data, Iterable) or isinstance(data, dict):
        raise ValueError(f"adapt expects an array, a list or a dataset of batches, got {type(data).__name__}")
    batches = itertools.islice(data, None if steps is None else checks.integer("steps", steps))
    return (batch[0] if isinstance(batch, tuple) else batch for batch in batches)
