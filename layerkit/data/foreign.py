"""Arrays of other libraries: tables, PyTorch's tensors, and data that stays on disk. None of them is imported."""

import mmap
import sys
from typing import Any

import numpy as np

from layerkit._common.settings import floatx


def is_instance(value: Any, module: str, *names: str) -> bool:
    """A value cannot be of a library that has not been imported."""
    return any(isinstance(value, getattr(sys.modules.get(module), name, ())) for name in names)


def from_foreign(value: Any, argument: str) -> Any:
    """A NumPy array for what `np.asarray` would refuse or get wrong. Anything else is returned as it is."""
    if is_instance(value, "pandas", "DataFrame", "Series"):
        return _from_pandas(value, argument)
    if is_instance(value, "numpy.ma", "MaskedArray") and np.ma.is_masked(value):
        return value.astype(np.result_type(value, "float32")).filled(np.nan)  # as missing numbers in a table
    if is_instance(value, "torch", "Tensor"):
        return (value.float() if "bfloat" in str(value.dtype) else value).numpy(force=True)
    if is_instance(value, "scipy.sparse", "sparray", "spmatrix"):
        return value.toarray()
    if is_instance(value, "tensorflow", "SparseTensor"):
        return (sparse := sys.modules["tensorflow"].sparse).to_dense(sparse.reorder(value)).numpy()
    if is_instance(value, "tensorflow", "RaggedTensor"):
        raise ValueError(f"{argument} must have samples of one shape, got a RaggedTensor. Pad it with to_tensor()")
    if hasattr(value, "__dlpack__") and not hasattr(value, "__array__"):
        return np.from_dlpack(value)
    return value


def _from_pandas(table: Any, argument: str) -> np.ndarray:
    columns = [column for _, column in table.items()] if table.ndim == 2 else [table]
    arrays = [_column(column, argument) for column in columns]
    texts = [column.name for column, array in zip(columns, arrays, strict=True) if array.dtype.kind == "O"]
    if 0 < len(texts) < len(arrays):
        raise ValueError(f"{argument} must hold numbers, but the columns {texts} hold text. Encode them, or drop them")
    if not arrays:
        raise ValueError(f"{argument} must have at least one column, got none")
    return np.stack(arrays, 1) if table.ndim == 2 else arrays[0]


def _column(column: Any, argument: str) -> np.ndarray:
    """Numbers, with NaN for missing ones, or else strings."""
    array = column.to_numpy()
    if array.dtype.kind in "biuf" or all(isinstance(each, (str, bytes)) for each in array):
        return array
    if array.dtype.kind == "O":
        values = [np.nan if is_missing else each for each, is_missing in zip(array, column.isna(), strict=True)]
        if len({np.shape(each) for each in values}) == 1 and (array := np.array(values)).dtype.kind in "biuf":
            return array
    raise ValueError(
        f"The column {column.name!r} of {argument} must hold only numbers, arrays of one shape, or text with none"
        f" missing, got {column.dtype} such as {column.iloc[0]!r:.80}"
    )


class LazyRows:
    """Some consecutive rows of an array that is too large to load whole. Indexing reads them."""

    def __init__(self, array: Any, rows: range | None = None) -> None:
        self._array, self._rows = array, range(array.shape[0]) if rows is None else rows
        self.shape = (len(self._rows), *array.shape[1:])

    @staticmethod
    def suits(value: Any) -> bool:
        is_stored = isinstance(value, np.memmap) or is_instance(value, "h5py", "Dataset")
        return (is_stored or is_instance(value, "scipy.sparse", "sparray", "spmatrix")) and bool(value.shape)

    def part(self, rows: slice) -> "LazyRows":
        """Fewer rows, still unread."""
        return LazyRows(self._array, self._rows[rows])

    def __getitem__(self, rows: slice | np.ndarray) -> np.ndarray:
        if isinstance(rows, slice):
            rows = slice(self._rows[rows].start, self._rows[rows].stop)
        else:
            rows = rows + self._rows.start
        if isinstance(self._array, np.memmap):
            return _read_mapped(self._array, rows)
        if hasattr(self._array, "tocsr"):
            self._array = self._array.tocsr()
            return self._array[rows].toarray().astype(floatx())
        return _read_hdf5(self._array, rows)


def _read_mapped(array: np.memmap, rows: slice | np.ndarray) -> np.ndarray:
    values, mapping = np.array(array[rows]), getattr(array, "_mmap", None)
    # Pages that were read count as this process's memory until it lets them go. In mode "c" they may hold changes.
    if array.mode != "c" and mapping is not None and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)
    return values


def _read_hdf5(dataset: Any, rows: slice | np.ndarray) -> np.ndarray:
    is_text = sys.modules["h5py"].check_string_dtype(dataset.dtype) is not None
    view = dataset.asstr("utf-8") if is_text else dataset
    if isinstance(rows, slice):
        return view[rows]
    rising, places = np.unique(rows, return_inverse=True)  # h5py reads rows only once each, in rising order
    if dataset.chunks is None:
        return view[rising][places]
    # Given a list of rows, HDF5 would look at every chunk between the first and the last.
    return np.concatenate([view[row : row + 1] for row in rising.tolist()])[places]
