"""Every piece of CUDA source goes through NVIDIA's compiler, which needs no GPU."""

import importlib
import pkgutil

import numpy as np
import pytest

from layerkit import backend
from layerkit.backend import dispatch
from layerkit.backend.expression import Expr
from layerkit.backend.rules import traced
from tests.gpu.helpers import on_cpu
from tests.gpu.test_kernels import every_operation
from tests.gpu.test_optimizers import descend
from tests.optimizers.table import OPTIMIZERS
from tests.support import require

require("cupy")

from cupy.cuda import nvrtc  # noqa: E402

from layerkit.backend.cuda import mapping  # noqa: E402
from layerkit.backend.cuda.launch import OPTIONS, Program  # noqa: E402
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
            nvrtc.compileProgram(handle, [f"-arch=sm_{architecture}", "-ftz=true", *OPTIONS])
            assert nvrtc.getCUBIN(handle)
        finally:
            log = nvrtc.getProgramLog(handle).strip("\0 \n")
            nvrtc.destroyProgram(handle)
            assert not log


@pytest.mark.parametrize("name", PROGRAMS)
def test_program(name):
    compile_for_gpus(PROGRAMS[name])


def test_every_traced_rule(monkeypatch):
    rules = set()

    def note(rule, weights, gradients, slots, scalars):
        expr, numbers = traced(rule, len(slots[0]), scalars, mapping.SOURCES)
        rules.add((expr, len(numbers)))

    note(every_operation, [], [], [[None]], (0.3, 0.5))

    kernels = dispatch.kernels_of("matmul")
    monkeypatch.setitem(kernels, "optimizer_step", kernels["optimizer_step"]._replace(function=note))
    with on_cpu():
        for name, options in OPTIMIZERS:
            descend(name, options)
    assert len(rules) > len({name for name, _ in OPTIMIZERS})
    for rule in rules:
        compile_for_gpus(step_program(*rule))


@pytest.mark.parametrize("rank", [0, 1, 3])
def test_every_instruction(rank):
    expr = Expr(tuple((name, (~0, ~1, ~2)) for name in mapping.SOURCES), (0, 4))
    compile_for_gpus(mapping.program(expr, rank, (("float", rank > 0), None, ("bool", False))))


def test_bad_source_fails():
    with pytest.raises(AssertionError, match="undefined"):
        compile_for_gpus(Program("bad", "T* x", "*x = missing;"))
