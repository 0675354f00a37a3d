"""Data that is in arrays, with one row for each sample."""

import math
from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices, native
from layerkit.data import background
from layerkit.data.foreign import LazyRows, from_foreign
from layerkit.data.source import Batch, Batches, Counts, CyclicSource, permutation, unpack_x_y_sample_weight


def _is_tuple_of_arrays(value: Any) -> bool:
    return isinstance(value, tuple) and not nest.is_literal(value)


def to_arrays(value: Any, argument: str, count: int | None = None, lazily: bool = False) -> Any:
    """The same structure with NumPy arrays as its leaves, or `lazily` with `LazyRows` for what is best left unread.

    A list of arrays is several inputs or targets, unless the model is known to have just `count=1`.
    """
    if value is None or (type(value) is np.ndarray and not value.dtype.hasobject):
        return value
    if isinstance(value, dict):
        return {
            key: to_arrays(each, f"{argument}[{key!r}]", None if _is_tuple_of_arrays(each) else 1, lazily)
            for key, each in value.items()
        }
    if isinstance(value, (list, tuple)) and value:
        is_one_array = nest.is_literal(value) and (count in (None, 1) or len(value) != count)
        if not is_one_array and not (count == 1 and len(value) > 1 and not isinstance(value[0], dict)):
            return (list if isinstance(value, list) else tuple)(
                to_arrays(each, argument, None, lazily) for each in value
            )
    if isinstance(value, Tensor):
        return value.on_host()
    if isinstance(value, LazyRows):
        return value
    if lazily and LazyRows.suits(value):
        return LazyRows(value)
    value = from_foreign(value, argument)
    try:
        array = devices.to_host(value) if devices.is_array(value) else np.asarray(value)
        if array.dtype.hasobject and array.size and not isinstance(array.flat[0], (str, bytes)):
            array = np.array(array.tolist())  # numbers held as objects, as a table of mixed columns gives them
    except ValueError:
        raise ValueError(
            f"{argument} must have samples of one shape, got several. Pad them, as utils.pad_sequences does"
        ) from None
    return array


def count_samples(batch: Batch, may_be_empty: bool = False) -> int:
    """The number of samples, which all the arrays must agree on."""
    counts = {}
    for argument, structure in zip(("x", "y", "sample_weight"), batch, strict=True):
        leaves = [leaf for leaf in nest.flatten(structure) if leaf is not None]
        for index, leaf in enumerate(leaves):
            if not leaf.shape:
                raise ValueError(f"{argument} must be an array with one row for each sample, got {leaf.item()!r:.100}")
            counts[f"{argument}[{index}]" if len(leaves) > 1 else argument] = leaf.shape[0]
    if not counts:
        raise ValueError("x must be an array with one row for each sample, got None")
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{argument} has {count}" for argument, count in counts.items())
        raise ValueError(f"All arrays must have the same number of samples, but {found}")
    if not (count := next(iter(counts.values()))) and not may_be_empty:
        raise ValueError("The data is empty: expected at least one sample in x, got 0")
    return count


def as_batch(x: Any, y: Any, sample_weight: Any, counts: Counts, lazily: bool = False) -> Batch:
    inputs, outputs = counts
    x, y = to_arrays(x, "x", inputs, lazily), to_arrays(y, "y", outputs, lazily)
    return x, y, to_arrays(sample_weight, "sample_weight", outputs, lazily)


def own_batch(item: Any, counts: Counts) -> Batch:
    """A checked copy of what a generator or the like gave, since it may fill the same buffers again."""
    batch = as_batch(*unpack_x_y_sample_weight(item), counts)
    count_samples(batch)
    return nest.map_leaves(lambda array: None if array is None else array.copy(), batch)


def take(batch: Batch, rows: slice | np.ndarray) -> Batch:
    x, y, sample_weight = batch
    return _take(x, rows), _take(y, rows), _take(sample_weight, rows)


def _take(part: Any, rows: slice | np.ndarray) -> Any:
    if isinstance(part, nest.CONTAINERS):
        return nest.map_leaves(lambda array: _take(array, rows), part)
    if type(part) is np.ndarray and type(rows) is np.ndarray and part.flags.c_contiguous:
        return native.take_rows(part, rows)
    return None if part is None else part[rows]


class ArraySource(CyclicSource):
    """Batches cut from arrays. Only those on disk are read by a thread: for the others it would cost more."""

    def __init__(
        self, arrays: Batch, batch_size: int | None, steps: int | None = None, may_be_empty: bool = False
    ) -> None:
        self.arrays, self._samples = arrays, count_samples(arrays, may_be_empty)
        self.whole = None if any(isinstance(leaf, LazyRows) for leaf in nest.flatten(arrays)) else arrays
        self.batch_size = 32 if batch_size is None else checks.integer("batch_size", batch_size)
        self._set_length(max(math.ceil(self._samples / self.batch_size), 1), steps)

    def _lap(self, lap: int, seed: int | None, start: int, stop: int) -> Batches:
        order, size = None if seed is None else permutation(seed, lap, self._samples), self.batch_size
        batches = (
            take(self.arrays, slice(first, first + size) if order is None else order[first : first + size])
            for first in range(start * size, stop * size, size)
        )
        return background.prefetched(batches) if self.whole is None else batches
