"""Every piece of CUDA source goes through NVIDIA's compiler, which needs no GPU."""

import importlib
import pkgutil

import numpy as np
import pytest

from layerkit import backend
from layerkit.backend import dispatch
from tests.gpu.helpers import on_cpu
from tests.gpu.test_kernels import every_operation
from tests.gpu.test_optimizers import descend
from tests.optimizers.table import OPTIMIZERS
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


def test_every_traced_rule(monkeypatch):
    rules = {(every_operation, 1, 2)}

    def note(rule, weights, gradients, slots, scalars):
        rules.add((rule, len(slots[0]), len(scalars)))

    kernels = dispatch.kernels_of("matmul")
    monkeypatch.setitem(kernels, "optimizer_step", kernels["optimizer_step"]._replace(function=note))
    with on_cpu():
        for name, options in OPTIMIZERS:
            descend(name, options)
    assert len(rules) > len({name for name, _ in OPTIMIZERS})
    for rule in rules:
        compile_for_gpus(step_program(*rule))


def test_bad_source_fails():
    with pytest.raises(AssertionError, match="undefined"):
        compile_for_gpus(Program("bad", "T* x", "*x = missing;"))
