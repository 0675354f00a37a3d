"""Runs CUDA source on the CPU. What has been compiled is kept in build/simulated-gpu."""

import ctypes
import functools
import hashlib
import importlib.util
import os
import re
import shutil
import subprocess
from pathlib import Path

from tests.support import ROOT

HERE = Path(__file__).parent
CUPY_HEADERS = Path(importlib.util.find_spec("cupy").origin).parent / "_core" / "include"
COMPILER = ["g++", "-std=c++17", "-fPIC", "-w", "-fpermissive", "-pipe", "-U_FORTIFY_SOURCE", f"-I{CUPY_HEADERS}"]


def _digest(text):
    return hashlib.sha256(text.encode()).hexdigest()[:24]


def _build(target, *options, source=""):
    if not target.exists():
        partial = target.with_suffix(f".{os.getpid()}")
        done = subprocess.run([*COMPILER, *options, "-o", partial], input=source, text=True, capture_output=True)
        if done.returncode:
            raise RuntimeError(f"{done.stderr[:2000]}\n{source}")
        partial.replace(target)
    return str(target)


@functools.cache
def _toolchain():
    """The folder with the precompiled prelude, and the scheduler."""
    recipe = "".join((HERE / name).read_text() for name in ("prelude.h", "scheduler.cpp", "kernels.py"))
    folder = ROOT / "build" / "simulated-gpu" / _digest(f"{recipe}{CUPY_HEADERS}")
    folder.mkdir(parents=True, exist_ok=True)
    shutil.copy(HERE / "prelude.h", folder)
    _build(folder / "prelude.h.gch", "-x", "c++-header", HERE / "prelude.h")
    built = _build(folder / "scheduler.so", "-shared", "-O2", HERE / "scheduler.cpp")
    return folder, ctypes.PyDLL(built, ctypes.RTLD_GLOBAL)  # it keeps the GIL: one launch at a time


@functools.cache
def _function(source, name):
    source = re.sub(r'#include [<"]cupy/.*[>"]', "", source)
    source = re.sub(r"extern __shared__ (.+) (\w+)\[\];", r"\1* \2 = (\1*)dynamic_shared_memory;", source)
    source += (
        f'\nextern "C" __attribute__((visibility("default"))) void entry(void** given) {{ unpack({name}, given); }}'
    )
    folder, _ = _toolchain()
    options = "-shared", "-nostdlib", "-fvisibility=hidden", "-include", folder / "prelude.h", "-x", "c++"
    return ctypes.CDLL(_build(folder / f"{_digest(source)}.so", *options, "-", "-lgcc", source=source)).entry


def launch(source, name, grid, block, arguments):
    assert all(grid) and max(grid[1:]) < 2**16 and 0 < block[0] * block[1] * block[2] <= 1024, (name, grid, block)
    sizes, has_barriers = (ctypes.c_uint * 6)(*grid, *block), "sync" in source
    _toolchain()[1].launch(_function(source, name), ctypes.c_void_p(arguments), sizes, has_barriers)
