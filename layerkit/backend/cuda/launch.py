"""Compiling and launching CUDA source."""

import functools
from typing import Any

import cupy
import numpy as np

from layerkit.backend.devices import Array

THREADS = 256
OPTIONS = ("--fmad=false",)  # each instruction rounds, so that putting several in one kernel changes no bit
_MAX_BLOCKS = 4096
_C_TYPES = {"float32": "float", "float64": "double"}
_PRELUDE = """
typedef long long Index;
// Visits each i below count once, however few threads there are.
#define FOR_EACH(i, count) \\
    for (Index i = (Index)blockIdx.x * blockDim.x + threadIdx.x; i < (count); i += (Index)gridDim.x * blockDim.x)
// Unlike fmax and fmin, these let NaN through.
template <typename N> __device__ N maximum(N a, N b) { return a > b || a != a ? a : b; }
template <typename N> __device__ N minimum(N a, N b) { return a < b || a != a ? a : b; }
template <typename N> __device__ N sign(N a) { return a > 0 ? (N)1 : a < 0 ? (N)-1 : a; }
__device__ T sigmoid(T x) { const T small = exp(-fabs(x)); return (x >= 0 ? 1 : small) / (1 + small); }
"""


def floats_only(spec: object, dtype: str) -> bool | str:
    return dtype in _C_TYPES or f"takes float32 and float64, not {dtype}"


def blocks_for(count: int, most: int = _MAX_BLOCKS) -> int:
    return min(-(-count // THREADS), most)


def contiguous(array: Array, dtype: Any) -> Array:
    """The array as a kernel reads it: of this type, in C order. CuPy would take a NumPy array for a struct."""
    if not isinstance(array, cupy.ndarray):
        raise ValueError("Expected a tensor on the GPU, got one on the CPU. Make it again after backend.set_device")
    return array.astype(dtype, order="C", copy=False)


class Program:
    """One `__global__` function, written for the floating-point type `T`."""

    def __init__(self, name: str, parameters: str, body: str, declarations: str = "") -> None:
        self._name = name
        self._source = f'{_PRELUDE}{declarations}\nextern "C" __global__ void {name}({parameters}) {{{body}}}\n'
        self.compiled = functools.cache(self._compile)

    def _compile(self, dtype: np.dtype) -> Any:
        return cupy.RawKernel(f"typedef {_C_TYPES[dtype.name]} T;{self._source}", self._name, OPTIONS)

    def launch(self, dtype: np.dtype, grid: tuple[int, ...], *arguments: Any, threads: int = THREADS) -> None:
        """Python's integers arrive as `Index`, its floats as `double`, and None as a null pointer."""
        if all(grid):
            self.compiled(dtype)(grid, (threads,), tuple(np.intp(0) if each is None else each for each in arguments))
