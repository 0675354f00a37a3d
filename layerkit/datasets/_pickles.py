"""Reads the pickles that CIFAR and IMDB come in, once their checksums have passed."""

import pickle
from typing import IO, Any

import numpy as np


def _dtype(code: Any, align: int = False, copy: int = False) -> np.dtype:
    # Python 2 wrote these flags as integers, about which NumPy now warns.
    return np.dtype(code, bool(align), bool(copy))


_ALLOWED = {
    ("numpy", "ndarray"): np.ndarray,
    ("numpy", "dtype"): _dtype,
    ("numpy._core.multiarray", "_reconstruct"): np.empty(0).__reduce__()[0],
}


class _ArrayUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        key = (module.replace("numpy.core.", "numpy._core."), name)
        if key not in _ALLOWED:
            raise ValueError(f"A data set's pickle may hold only arrays and plain values; it names {module}.{name}.")
        return _ALLOWED[key]


def load(stream: IO[bytes]) -> Any:
    """Unpickles arrays and plain values, and refuses all else. Python 2's strings come back as bytes."""
    return _ArrayUnpickler(stream, encoding="bytes").load()


def load_npy(stream: IO[bytes]) -> np.ndarray:
    """Reads a `.npy` file. One of objects is a header followed by a pickle."""
    npy = np.lib.format
    read_header = npy.read_array_header_1_0 if npy.read_magic(stream) == (1, 0) else npy.read_array_header_2_0
    _, _, dtype = read_header(stream)
    if dtype.hasobject:
        return load(stream)
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)
