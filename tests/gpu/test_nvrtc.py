"""Every piece of CUDA source goes through NVIDIA's compiler, which needs no GPU."""

import importlib
import pkgutil

import numpy as np
import pytest

from layerkit import backend
from layerkit.backend.matmul.update import adam
from tests.gpu.test_kernels import every_operation
from tests.support import require

require("cupy")

from cupy.cuda import nvrtc  # noqa: E402

from layerkit.backend.cuda.launch import Program  # noqa: E402
from layerkit.backend.cuda.update import step_program  # noqa: E402

MODULES = [found.name for found in pkgutil.walk_packages(backend.cuda.__path__, "layerkit.backend.cuda.")]
PROGRAMS = {
    name: value
    for module in MODULES
    for name, value in vars(importlib.import_module(module)).items()
    if isinstance(value, Program)
}


def compile_for_gpus(program):
    """For both types, and for the oldest GPUs that CUDA 13 knows and a recent kind. A warning is a failure."""
    for dtype, architecture in [("float32", 75), ("float32", 90), ("float64", 90)]:
        handle = nvrtc.createProgram(program.compiled(np.dtype(dtype)).code, "kernel.cu", (), ())
        try:
            nvrtc.compileProgram(handle, [f"-arch=sm_{architecture}", "-ftz=true"])
            assert nvrtc.getCUBIN(handle)
        finally:
            log = nvrtc.getProgramLog(handle).strip("\0 \n")
            nvrtc.destroyProgram(handle)
            assert not log


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    compile_for_gpus(PROGRAMS[name])


@pytest.mark.parametrize(("rule", "slots", "scalars"), [(adam, 2, 4), (every_operation, 1, 2)])
def test_traced_rule(rule, slots, scalars):
    compile_for_gpus(step_program(rule, slots, scalars))


def test_bad_source_fails():
    with pytest.raises(AssertionError, match="undefined"):
        compile_for_gpus(Program("bad", "T* x", "*x = missing;"))
