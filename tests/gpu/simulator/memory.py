"""The simulated GPU's memory, which is the host's."""

import ctypes

import numpy as np

_FENCE = 256


def view(address, shape, strides=None, dtype="float32"):
    """A NumPy array over raw memory. `strides` are in elements."""
    dtype = np.dtype(dtype)
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(len(shape))] if strides is None else strides
    extent = 1 + sum((size - 1) * stride for size, stride in zip(shape, strides, strict=True)) if all(shape) else 0
    assert address or not extent, "a null pointer"
    raw = (ctypes.c_char * (extent * dtype.itemsize)).from_address(address or 0)
    return np.ndarray(shape, dtype, raw, strides=[stride * dtype.itemsize for stride in strides])


class Block:
    """An allocation that starts as `fill`, between fences that show a write out of bounds."""

    def __init__(self, size, fill, faults):
        self._bytes, self._faults = np.full(size + 3 * _FENCE, 0xFF, "uint8"), faults
        self._start = _FENCE + -self._bytes.ctypes.data % _FENCE
        self._end = self._start + size
        self._bytes[self._start : self._end] = fill
        self.address = self._bytes.ctypes.data + self._start

    def __del__(self):
        if (self._bytes[: self._start].tobytes() + self._bytes[self._end :].tobytes()).strip(b"\xff"):
            self._faults.append(f"a write outside an allocation of {self._end - self._start} bytes")
