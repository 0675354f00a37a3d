"""The C extension, if it is there, and how it uses this machine: the instruction set, threads and memory."""

import importlib
import math
import os
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice

_SET_NAMES = ("baseline", "avx2", "avx512")
_SET_ALIASES = {"sse2": "baseline", "neon": "baseline", "avx512f": "avx512"}
FLOAT, INT = np.dtype("float32"), np.dtype("int32")


class InstructionSet(NamedTuple):
    number: int
    name: str
    lanes: int
    registers: int


def _load() -> tuple[Any, str]:
    try:
        return importlib.import_module("layerkit.backend.native._kernels"), ""
    except ModuleNotFoundError:
        record = Path(__file__).with_name("build_error.txt")  # setup.py leaves it
        if record.exists():
            return None, f"the C extension could not be compiled when layerkit was installed ({record.read_text()})"
        return None, "the C extension is not built"
    except ImportError as error:
        return None, f"the C extension could not be loaded ({error})"


extension, why_missing = _load()
_SETS = [InstructionSet(number, *each) for number, each in enumerate(extension.instruction_sets() if extension else ())]
isa = InstructionSet(0, "baseline", 4, 16)
threads = 1
_chosen_threads: int | None = None


def instruction_sets() -> list[str]:
    """Those that this CPU has, best last."""
    return [each.name for each in _SETS]


def cap_instruction_set(cap: str | None) -> None:
    global isa
    name = _SET_NAMES[-1] if not cap else _SET_ALIASES.get(cap.lower(), cap.lower())
    allowed = _SET_NAMES[: _SET_NAMES.index(check_choice("LAYERKIT_ISA", name, _SET_NAMES)) + 1]
    isa = next((each for each in reversed(_SETS) if each.name in allowed), isa)


def available_cores() -> int:
    """The cores that this process may run on, or fewer if a container's quota would not keep them busy."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(cores, math.ceil(int(quota) / int(period)))
    except (OSError, ValueError):
        return cores


def set_threads(count: int | None) -> None:
    """Sets how many threads a kernel may use. None means LAYERKIT_NUM_THREADS, or else all the available cores."""
    global threads, _chosen_threads
    _chosen_threads = count
    if count is None:
        setting = os.environ.get("LAYERKIT_NUM_THREADS", "").strip() or str(available_cores())
        count = checks.integer("LAYERKIT_NUM_THREADS", int(setting) if setting.isdecimal() else setting)
    threads = checks.integer("the number of threads", count)
    if extension:
        extension.set_threads(threads)


def empty(shape: tuple[int, ...], dtype: np.dtype = FLOAT) -> np.ndarray:
    """An array of 4-byte elements, in aligned memory that is reused."""
    return np.ndarray(shape, dtype, extension.allocate(4 * math.prod(shape)))


def plain(array: np.ndarray, dtype: np.dtype = FLOAT) -> np.ndarray:
    """The array as C needs it, which it usually is already."""
    flags = array.flags
    if array.dtype == dtype and flags.c_contiguous and flags.aligned:
        return array
    copy = empty(array.shape, dtype)
    copy[...] = array
    return copy


cap_instruction_set(os.environ.get("LAYERKIT_ISA"))
set_threads(None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: set_threads(_chosen_threads))
