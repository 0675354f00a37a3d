"""The C extension, if it is there, and how it uses this machine: the instruction set, threads and memory."""

import importlib
import math
import os
import sys
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.backend.native.cores import default_threads

_SET_NAMES = ("baseline", "avx2", "avx512")
_SET_ALIASES = {"sse2": "baseline", "neon": "baseline", "avx512f": "avx512"}
FLOAT, INT = np.dtype("float32"), np.dtype("int32")


class InstructionSet(NamedTuple):
    number: int
    name: str
    lanes: int
    registers: int


def _load() -> tuple[Any, str]:
    """The extension, or None with the cause and the cure."""
    try:
        return importlib.import_module("layerkit.backend.native._kernels"), ""
    except ImportError as error:
        return None, explain_absence(error, Path(__file__).with_name("build_error.txt"), sys.platform)


def explain_absence(error: ImportError, record: Path, platform: str) -> str:
    """`record` is where setup.py keeps the compiler's first error."""
    # pip would otherwise find it installed, or reuse the wheel that it built without the engine.
    again = "install layerkit again with pip's options --force-reinstall --no-deps --no-cache-dir"
    if not isinstance(error, ModuleNotFoundError):
        return f"the C extension could not be loaded ({error}). To get it, {again}"
    if not record.exists():
        return f"the C extension is not built. To get it, {again}"
    cause = record.read_text("utf-8")
    if platform == "win32":  # where pip fetches the compiler, unless it is told --no-build-isolation
        needed = "the package ziglang" if "ziglang" in cause else "a 64-bit Python that has its headers"
    elif platform == "darwin":
        needed = "Apple's command line tools (xcode-select --install)"
    else:
        needed = "Python's headers (python3-dev or python3-devel)" if "Python.h" in cause else "GCC or Clang"
    return f"the C extension did not compile during the install ({cause}). To get it, install {needed}, then {again}"


extension, why_missing = _load()
_SETS = [InstructionSet(number, *each) for number, each in enumerate(extension.instruction_sets() if extension else ())]
BLOCK = type(extension.allocate(0)) if extension else None  # what `empty` lends memory from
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


def set_threads(count: int | None) -> None:
    """Sets how many threads a kernel may use. None leaves it to the environment and the available cores."""
    global threads, _chosen_threads
    _chosen_threads = count
    threads = default_threads() if count is None else checks.integer("the number of threads", count)
    if extension:
        extension.set_threads(threads)


def empty(shape: tuple[int, ...], dtype: np.dtype = FLOAT) -> np.ndarray:
    """An array of 4-byte elements, in aligned memory that is reused."""
    return np.ndarray(shape, dtype, extension.allocate(4 * math.prod(shape)))


cap_instruction_set(os.environ.get("LAYERKIT_ISA"))
set_threads(None)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: set_threads(_chosen_threads))
