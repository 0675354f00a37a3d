"""Data that is in memory."""

import math
import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.data.source import Batch, Source


def to_arrays(value: Any, argument: str, count: int | None = None) -> Any:
    """The same structure with NumPy arrays as its leaves.

    A list of arrays is several inputs or targets, unless the model is known to have just `count=1`.
    """
    if value is None or type(value) is np.ndarray:
        return value
    if isinstance(value, dict):
        return {key: to_arrays(each, f"{argument}[{key!r}]", 1) for key, each in value.items()}
    if isinstance(value, (list, tuple)) and value:
        is_one_array = nest.is_literal(value) and (count in (None, 1) or len(value) != count)
        if not is_one_array and not (count == 1 and len(value) > 1 and not isinstance(value[0], dict)):
            return (list if isinstance(value, list) else tuple)(to_arrays(each, argument) for each in value)
    if isinstance(value, Tensor):
        return value.on_host()
    try:
        array = devices.to_host(value) if devices.is_array(value) else np.asarray(value)
    except ValueError:
        raise ValueError(
            f"{argument} must have samples of one shape, got several. Pad them, as utils.pad_sequences does"
        ) from None
    return array


def count_samples(batch: Batch) -> int:
    """The number of samples, which all the arrays must agree on."""
    counts = {}
    for argument, structure in zip(("x", "y", "sample_weight"), batch, strict=True):
        leaves = [leaf for leaf in nest.flatten(structure) if leaf is not None]
        for index, leaf in enumerate(leaves):
            if not leaf.shape:
                raise ValueError(f"{argument} must be an array with one row for each sample, got {leaf!r:.100}")
            counts[f"{argument}[{index}]" if len(leaves) > 1 else argument] = leaf.shape[0]
    if not counts:
        raise ValueError("x must be an array with one row for each sample, got None")
    if len(set(counts.values())) > 1:
        found = ", ".join(f"{argument} has {count}" for argument, count in counts.items())
        raise ValueError(f"All arrays must have the same number of samples, but {found}")
    if not (count := next(iter(counts.values()))):
        raise ValueError("The data is empty: expected at least one sample in x, got 0")
    return count


def take(batch: Batch, rows: slice | np.ndarray) -> Batch:
    def pick(array: np.ndarray | None) -> Any:
        return None if array is None else array[rows]

    x, y, sample_weight = (nest.map_leaves(pick, part) for part in batch)
    return x, y, sample_weight


class ArraySource(Source):
    """With fewer `steps` than the data holds, each epoch goes on where the last one stopped."""

    whole: Batch

    def __init__(self, whole: Batch, batch_size: int | None, steps: int | None = None) -> None:
        self.whole, self._samples = whole, count_samples(whole)
        self._batch_size = 32 if batch_size is None else checks.integer("batch_size", batch_size)
        self._batches = math.ceil(self._samples / self._batch_size)
        self.steps = self._steps = min(steps or self._batches, self._batches)
        if steps and steps > self._batches:
            message = f"{steps} steps an epoch were asked for, but the data runs out after {self._batches} batches"
            warnings.warn(message, stacklevel=2)

    def epoch(self, number: int, shuffle_key: tuple[int, int] | None = None, first_step: int = 0) -> Iterator[Batch]:
        start = (number if shuffle_key is None else shuffle_key[1]) * self._steps
        order, ordered_lap = np.empty(0, int), None
        for step in range(start + first_step, start + self._steps):
            lap, index = divmod(step, self._batches)
            rows = slice(index * self._batch_size, (index + 1) * self._batch_size)
            if shuffle_key is not None and lap != ordered_lap:
                order, ordered_lap = np.random.default_rng((shuffle_key[0], lap)).permutation(self._samples), lap
            yield take(self.whole, rows if shuffle_key is None else order[rows])
