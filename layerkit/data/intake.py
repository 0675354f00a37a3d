"""Decides what kind of data `fit`, `evaluate` or `predict` was given."""

import math
import warnings
from collections.abc import Iterable
from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit.backend import devices
from layerkit.data import orders, tf_twins
from layerkit.data.arrays import ArraySource, as_batch, count_samples
from layerkit.data.dataset import Dataset
from layerkit.data.dataset import check_same_classes as check_same_classes
from layerkit.data.elements import INFINITE_CARDINALITY
from layerkit.data.foreign import LazyRows, is_instance
from layerkit.data.py_dataset import PyDataset, PyDatasetSource
from layerkit.data.source import Batch, Counts, Source
from layerkit.data.streams import DatasetSource, DatasetStream, StreamSource

_MOST_LABELS_READ = 2**22  # from a file, to look at their classes


def _is_stream(x: Any) -> bool:
    if hasattr(x, "__array__") or isinstance(x, (*nest.CONTAINERS, str, bytes, range, LazyRows)):
        return False
    return isinstance(x, Iterable) and not devices.is_array(x) and not LazyRows.suits(x)


def make_source(
    data: Batch, counts: Counts, batch_size: int | None, steps: int | None, predicting: bool = False
) -> Source:
    x, y, sample_weight = data
    steps = None if steps in (None, -1) else checks.integer("the number of steps", steps)
    if is_instance(x, "torch.utils.data", "Dataset"):
        raise ValueError(f"x must give batches, but {type(x).__name__} gives single samples. Wrap it in a DataLoader")
    if not _is_stream(x):
        return ArraySource(as_batch(*data, counts, lazily=True), batch_size, steps, may_be_empty=predicting)
    if y is not None or sample_weight is not None:
        raise ValueError(
            f"When x is a {type(x).__name__} it gives the targets too, so y and sample_weight must be None"
        )
    if isinstance(x, PyDataset):
        return PyDatasetSource(x._for_predicting() if predicting else x, counts, steps)
    is_dataset = isinstance(x, (Dataset, tf_twins.dataset_class() or Dataset))
    if is_dataset and steps is None and x.cardinality() == INFINITE_CARDINALITY:
        raise ValueError("The dataset has no end, so it needs steps_per_epoch, validation_steps or steps")
    if isinstance(x, Dataset):
        lap = orders.for_predicting(x._shuffles) if predicting else None
        return (DatasetSource if x.cardinality() >= 0 else DatasetStream)(x, counts, steps, lap)
    return StreamSource(x, counts, steps)


def split_off_tail(data: Batch, counts: Counts, share: float) -> tuple[Batch, Batch]:
    """The data to train on, and its last `share` to validate on."""
    if _is_stream(data[0]):
        raise ValueError(f"validation_split needs arrays, got a {type(data[0]).__name__}. Pass validation_data instead")
    whole = as_batch(*data, counts, lazily=True)
    samples = count_samples(whole)
    cut = math.floor(samples * (1 - checks.number("validation_split", share, 0, 1)))
    if not 0 < cut < samples:
        raise ValueError(
            f"validation_split={share} of {samples} samples leaves none to train on or none to validate on"
        )
    for y in nest.flatten(whole[1]):
        if y is not None:
            _check_classes(y, cut)
    return _part(whole, slice(cut)), _part(whole, slice(cut, None))


def _part(whole: Batch, rows: slice) -> Batch:
    return nest.map_leaves(lambda a: a.part(rows) if isinstance(a, LazyRows) else a if a is None else a[rows], whole)


def _labels(y: np.ndarray) -> np.ndarray:
    """Class numbers, from class numbers or one-hot rows."""
    if y.ndim > 1 and y.shape[-1] > 1:
        return y.argmax(-1)
    return y[..., 0] if y.ndim > 1 else y


def _check_classes(y: Any, cut: int) -> None:
    """Refuses a split of data that is sorted by class. Classes that merely drift, as over time, get a warning."""
    if isinstance(y, LazyRows):
        if math.prod(y.shape) > _MOST_LABELS_READ:
            return
        y = y[:]
    if y.dtype.kind not in "iubf" or y.ndim > 2 or (y.dtype.kind == "f" and (y != np.floor(y)).any()):
        return
    classes, labels = np.unique(_labels(y), return_inverse=True)
    head, tail = (np.bincount(part, minlength=len(classes)) / len(part) for part in (labels[:cut], labels[cut:]))
    by_chance = math.sqrt(len(classes) / min(cut, len(y) - cut))  # well above what shuffled data shows
    if np.abs(head - tail).sum() / 2 <= 0.1 + by_chance * 0.8:
        return
    problem = "validation_split takes the last samples, and their classes are plainly not those of the rest"
    if np.count_nonzero(np.diff(labels)) < len(classes) or tail[head == 0].sum() > 0.1:
        raise ValueError(f"{problem}: the data is sorted by class. Shuffle it first, or pass validation_data")
    warnings.warn(f"{problem}. Shuffle the data first, unless that is what you want to test.", stacklevel=5)
