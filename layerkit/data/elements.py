"""A dataset's elements, which are structures of NumPy arrays, and its length."""

import pickle
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from layerkit._common import nest
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.tensor import Tensor
from layerkit.data.arrays import to_arrays
from layerkit.data.foreign import LazyRows
from layerkit.ops.basic.core import as_tensor

INFINITE_CARDINALITY, UNKNOWN_CARDINALITY = -1, -2


class Cardinality(int):
    """A length. Scripts ask for its `numpy()`, since TensorFlow's is a tensor."""

    def numpy(self) -> int:
        return int(self)


def leaves(function: Callable[[Any], Any], element: Any) -> Any:
    return nest.map_leaves(lambda leaf: None if leaf is None else function(leaf), element)


def as_element(value: Any, argument: str, lazily: bool = False) -> Any:
    """A copy, since the caller may refill its buffers. As in tf.data, a tuple is a structure and a list an array."""
    if isinstance(value, dict):
        return {key: as_element(each, f"{argument}[{key!r}]", lazily) for key, each in value.items()}
    if isinstance(value, tuple):
        parts = [as_element(each, argument, lazily) for each in value]
        return type(value)(*parts) if hasattr(value, "_fields") else tuple(parts)
    if type(value) in (int, float) or nest.is_literal(value):
        return as_tensor(value).on_host()
    if isinstance(value, list):
        return stacked([as_element(each, argument) for each in value])
    if (array := to_arrays(value, argument, 1, lazily)) is None or isinstance(array, LazyRows):
        return array
    if array.dtype.kind in "US":
        return array.astype(object)
    if array.dtype.hasobject and array.size and not isinstance(array.flat[0], (str, bytes)):
        raise ValueError(f"{argument} must be made of arrays, numbers and strings, got {array.flat[0]!r:.100}")
    return array if type(value) is Tensor else array.copy()


def as_result(value: Any, argument: str) -> Any:
    """`as_element` for what a function gave, where a list of tensors means several."""

    def with_tuples(part: Any) -> Any:
        if type(part) is tuple or (isinstance(part, list) and not nest.is_literal(part)):
            return tuple(map(with_tuples, part))
        return part

    return as_element(with_tuples(value), argument)


def call(function: Callable[..., Any], element: Any) -> Any:
    """Calls a function on an element's tensors, as `function(x, y)` if it is a tuple."""
    tensors = leaves(as_tensor, element)
    return function(*tensors) if type(tensors) is tuple else function(tensors)


def per_leaf(element: Any, settings: Any) -> list[Any]:
    """A setting for each array of an element, from one for all or a structure of them."""
    if isinstance(element, dict):
        is_nested = isinstance(settings, dict)
        parts = [(element[key], settings[key] if is_nested else settings) for key in sorted(element, key=str)]
    elif isinstance(element, tuple):
        if not isinstance(settings, (tuple, list)):
            settings = [settings] * len(element)
        elif len(settings) != len(element):
            raise ValueError(f"Expected one setting for each of the element's {len(element)} parts, got {settings}")
        parts = list(zip(element, settings, strict=True))
    else:
        return [settings]
    return [each for part, setting in parts for each in per_leaf(part, setting)]


def _sizes(shape: Any) -> list[int | None] | None:
    if shape is None or getattr(shape, "rank", 0) is None:
        return None
    return [None if size in (None, -1) else int(size) for size in ([shape] if isinstance(shape, int) else shape)]


def conformed(item: Any, dtypes: Any, shapes: Any) -> Any:
    """A generator's item as an element of these types and shapes."""

    def structured(part: Any, like: Any) -> Any:
        if isinstance(like, dict):
            return {key: structured(part[key], each) for key, each in like.items()}
        if isinstance(like, (tuple, list)):
            if len(part) != len(like):
                raise ValueError(f"The generator must give {len(like)} parts, as was declared, got {len(part)}")
            return tuple(map(structured, part, like))
        dtype = standardize_dtype(getattr(like, "name", like))
        return np.array(to_arrays(part, "the generator's item", 1), object if dtype == "string" else dtype)

    element = structured(item, dtypes)
    for array, sizes in zip(nest.flatten(element), map(_sizes, per_leaf(element, shapes)), strict=True):
        if sizes is not None and (
            len(sizes) != array.ndim or any(a not in (None, b) for a, b in zip(sizes, array.shape, strict=True))
        ):
            raise ValueError(f"The generator must give the shape {tuple(sizes)}, as was declared, got {array.shape}")
    return element


def _columns(elements: Sequence[Any]) -> list[tuple[Any, ...]]:
    keys = [[sorted(each, key=str) for each in nest.dictionaries([element])] for element in elements]
    rows = [nest.flatten(element) for element in elements]
    if any(each != keys[0] for each in keys) or len(set(map(len, rows))) > 1:
        raise ValueError("A batch needs elements of one structure, got ones with different parts or keys")
    return list(zip(*rows, strict=True))


def stacked(elements: Sequence[Any]) -> Any:
    columns = _columns(elements)
    for column in columns:
        if len(shapes := {np.shape(each) for each in column}) > 1:
            raise ValueError(f"A batch needs elements of one shape, got {sorted(shapes)}. Use padded_batch")
    return nest.pack_like(elements[0], [None if column[0] is None else np.stack(column) for column in columns])


def padded(elements: Sequence[Any], shapes: Any = None, values: Any = None) -> Any:
    """Stacks elements, each filled up at its end to `shapes` or else to the largest."""

    def pad(column: tuple[np.ndarray, ...], shape: Any, value: Any) -> np.ndarray:
        largest = np.max([array.shape for array in column], 0).astype(int).tolist()
        sizes = _sizes(shape) or [None] * len(largest)
        if len(sizes) != len(largest) or any(a is not None and a < b for a, b in zip(sizes, largest, strict=True)):
            raise ValueError(f"padded_shapes has {tuple(sizes)}, but an element needs {tuple(largest)}")
        dtype = np.result_type(*column)
        filling = ("" if dtype.hasobject else 0) if value is None else np.asarray(value).item()
        if dtype.kind in "biu" and not float(filling).is_integer():
            raise ValueError(f"padding_values has {filling!r}, which elements of {dtype} cannot hold")
        batch = np.full([len(column), *(a or b for a, b in zip(sizes, largest, strict=True))], filling, dtype)
        for row, array in enumerate(column):
            batch[row, ...][tuple(slice(size) for size in array.shape)] = array
        return batch

    first = elements[0]
    return nest.pack_like(first, map(pad, _columns(elements), per_leaf(first, shapes), per_leaf(first, values)))


class Shelf:
    """Keeps elements in memory, or in a file in `folder` that has no name and goes with the process."""

    def __init__(self, folder: Path | None) -> None:
        import tempfile

        self._entries: list[Any] = []  # the elements, or where each starts in the file
        self._file = None if folder is None else tempfile.TemporaryFile(dir=folder)  # noqa: SIM115
        self._lock = threading.Lock()
        if self._file is not None:
            weakref.finalize(self, self._file.close)

    def add(self, element: Any) -> None:
        self._entries.append(element if self._file is None else self._file.tell())
        if self._file is not None:
            pickle.dump(element, self._file, pickle.HIGHEST_PROTOCOL)

    def __len__(self) -> int:
        return len(self._entries)

    def read(self, start: int) -> Iterator[Any]:
        for entry in self._entries[start:]:
            if self._file is not None:
                with self._lock:
                    self._file.seek(entry)
                    entry = pickle.load(self._file)
            yield entry
