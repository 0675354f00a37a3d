"""The CPU's tuned path. Only inner loops are in C, in csrc/; Python works out the geometry and shares the work."""

import functools
import warnings
from typing import Any

import numpy as np

from layerkit.backend import devices, dispatch
from layerkit.backend.dispatch import EngineStatus, register_engine
from layerkit.backend.native import machine, routine
from layerkit.backend.native.cores import available_cores, default_threads
from layerkit.backend.native.machine import instruction_sets, set_threads

__all__ = [
    "available_cores",
    "default_threads",
    "instruction_sets",
    "set_instruction_set",
    "set_threads",
    "release_memory",
]


def _status() -> EngineStatus:
    if machine.extension is None:
        return EngineStatus(False, machine.why_missing)
    return EngineStatus(True, f"{machine.isa.name}, {machine.threads} thread{'s' * (machine.threads > 1)}")


@functools.cache
def _warn_once() -> None:
    warnings.warn(
        "layerkit's fast path, the native engine, is missing, so the matmul engine gives the same results several times"
        f" more slowly: {machine.why_missing}.",
        RuntimeWarning,
        stacklevel=2,
    )


register_engine("native", 20, _status, when_missed=_warn_once)

from layerkit.backend.native import (  # noqa: E402, F401 (they register kernels)
    banded,
    batched,
    channels,
    conv,
    last_axis,
    mapping,
    pointwise,
    pool,
    recurrent,
    select,
    sparse,
    update,
    views,
    warp,
)


def set_instruction_set(cap: str | None) -> None:
    """Uses the best instruction set that this CPU has, up to `cap`. LAYERKIT_ISA does the same."""
    machine.cap_instruction_set(cap)
    routine.forget_routines()
    dispatch.forget_choices()


def own_copy(array: devices.Array, dtype: Any) -> devices.Array:
    """A contiguous copy. A large one is aligned, where that lets the kernels read and write it faster."""
    if machine.extension is None or type(array) is not np.ndarray or array.size < 1024 or dtype != "float32":
        return array.astype(dtype, order="C")
    copy = machine.empty(array.shape)
    copy[...] = array
    return copy


def take_rows(array: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`array[rows]` for a contiguous array. A large batch is gathered by all threads, into memory that is reused."""
    width = array.size // max(len(array), 1)
    is_large = width * len(rows) >= 16384 and array.dtype == machine.FLOAT and array.flags.aligned
    if machine.extension is None or not is_large or len(array) >> 31:
        return array.take(rows, 0)  # several times quicker than indexing, for a small batch
    return select.gather_rows(None, array.reshape(len(array), width), rows).reshape(len(rows), *array.shape[1:])


def release_memory() -> None:
    """Gives cached buffers back to the system."""
    routine.forget_routines()
    if machine.extension is not None:
        machine.extension.release_memory()
