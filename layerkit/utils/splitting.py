"""Dividing data in two."""

import sys
from collections.abc import Iterable
from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit._common.names import check_choice
from layerkit.data import elements, tf_twins
from layerkit.data.dataset import Dataset
from layerkit.data.foreign import is_instance


def _sizes(count: int, left_size: Any, right_size: Any) -> tuple[int, int]:
    def size(argument: str, value: Any) -> int:
        if value is None or checks.is_integer(value):
            return 0 if value is None else checks.integer(argument, value)
        return round(checks.number(argument, value, 0, 1) * count)

    if left_size is None and right_size is None:
        raise ValueError("Expected left_size, right_size or both, got neither")
    left, right = size("left_size", left_size), size("right_size", right_size)
    if left_size is None:
        left = count - right
    elif right_size is None or (right_size < 1 and np.isclose(left_size + right_size, 1)):
        right = count - left  # two shares may both have been rounded up
    if min(left, right) < 1 or left + right > count:
        raise ValueError(f"{left_size=} and {right_size=} do not fit {count} elements: they give {left} and {right}")
    return left, right


def split_dataset(
    dataset: Any,
    left_size: float | None = None,
    right_size: float | None = None,
    shuffle: bool = False,
    seed: int | None = None,
    preferred_backend: str | None = None,
) -> tuple[Any, Any]:
    """Two datasets that share no element. A pipeline is read once into memory, and its batches stay whole.

    Args:
        dataset: An array, a list or tuple of arrays, or a dataset of layerkit's, TensorFlow's or PyTorch's.
        left_size: How many elements to take from the start, or what share as a float. By default, the rest.
        right_size: The same, from the end.
        shuffle: Whether to shuffle the elements first.
        seed: Fixes that order.
        preferred_backend: "tensorflow" or "torch" for their datasets, if imported. By default, the kind that came.

    Examples:
        >>> from layerkit import utils
        >>> [[row.item() for row in part] for part in utils.split_dataset(np.arange(5), 0.6)]
        [[0, 1, 2], [3, 4]]
    """
    if preferred_backend is not None:
        check_choice("preferred_backend", preferred_backend, ("tensorflow", "torch"))
    is_torchs = is_instance(dataset, "torch.utils.data", "Dataset")
    is_tensorflows = not isinstance(dataset, Dataset) and isinstance(dataset, tf_twins.dataset_class() or ())
    if is_torchs:
        whole = _read(dataset[index] for index in range(len(dataset)))
    elif isinstance(dataset, Dataset) or is_tensorflows:
        if dataset.cardinality() == elements.INFINITE_CARDINALITY:
            raise ValueError("split_dataset expects a dataset with an end, got one that repeats for ever")
        whole = _read(dataset)
        if not is_tensorflows:
            whole = dataset._derive(whole._entries, len(whole), _shuffles=())
    elif isinstance(dataset, nest.CONTAINERS) or hasattr(dataset, "__array__"):
        whole = Dataset.from_tensor_slices(tuple(dataset) if isinstance(dataset, list) else dataset)
    else:
        raise TypeError(f"split_dataset expects arrays or a dataset, got {type(dataset).__name__}")
    left, right = _sizes(len(whole), left_size, right_size)
    if shuffle:
        whole = whole.shuffle(len(whole), seed)
    kind = preferred_backend or ("torch" if is_torchs else "tensorflow" if is_tensorflows else None)

    def converted(half: Dataset) -> Any:
        if kind == "tensorflow" and tf_twins.dataset_class():
            return tf_twins.twin(half.as_numpy_iterator, (dataset if is_tensorflows else half).element_spec, len(half))
        if kind == "torch" and (torch := sys.modules.get("torch")):
            return torch.utils.data.Subset(
                [torch.utils.data.default_convert(e) for e in half.as_numpy_iterator()], range(len(half))
            )
        return half

    head, tail = whole.take(left), whole.skip(len(whole) - right)
    return converted(head), converted(tail)


def _read(items: Iterable[Any]) -> Dataset:
    kept = [elements.as_result(item, "an element of the dataset") for item in items]
    return Dataset(lambda _, start: kept[start:], len(kept))
