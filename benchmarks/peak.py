"""Times a direct 3x3 convolution and its gradients beside a bare multiply-add loop. It needs a C compiler.

python benchmarks/peak.py
"""

import ctypes
import subprocess
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import timing  # isort: skip
import numpy as np

from layerkit.backend import dispatch, geometry
from layerkit.backend.native import machine
from layerkit.backend.native.views import plain

SUMS, TURNS = 12, 4_000_000
LOOP = f"""
typedef float Floats __attribute__((vector_size(4 * {machine.isa.lanes})));
float loop(float small) {{
    Floats sums[{SUMS}], factor = small + (Floats){{0}};
    for (int i = 0; i < {SUMS}; i++) sums[i] = factor * (float)i;
    for (long turn = 0; turn < {TURNS}; turn++)
        _Pragma("GCC unroll {SUMS}") for (int i = 0; i < {SUMS}; i++) sums[i] = sums[i] * factor + factor;
    for (int i = 1; i < {SUMS}; i++) sums[0] += sums[i];
    return sums[0][0];
}}
"""


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library = str(Path(folder, "loop.so"))
        command = ["cc", "-O2", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC", "-xc", "-", "-o", library]
        subprocess.run(command, input=LOOP, text=True, check=True)
        loop = ctypes.CDLL(library).loop
    batch, spec = 64, geometry.conv_spec(geometry.sliding((3, 3), 1, 1, "same"), (32, 32), 64, 64, 1)
    shapes = (batch, *spec.input_shape), spec.kernel_shape, (batch, *spec.output_shape)
    x, kernel, dy = (plain(np.random.default_rng(0).normal(size=shape)) for shape in shapes)
    with ThreadPoolExecutor(machine.threads) as pool:
        jobs = {
            "bare loop": lambda: list(pool.map(loop, [ctypes.c_float(0.5)] * machine.threads)),
            "forward": lambda: dispatch.run("conv", spec, x, kernel),
            "input gradient": lambda: dispatch.run("conv_input_gradient", spec, dy, kernel),
            "kernel gradient": lambda: dispatch.run("conv_kernel_gradient", spec, x, dy),
        }
        seconds = timing.median_seconds(jobs, rounds=9)
    peak = 2 * SUMS * TURNS * machine.isa.lanes * machine.threads / seconds.pop("bare loop")
    print(f"{'bare loop':16}{peak / 1e9:5.0f} GFLOP/s on {machine.threads} threads of {machine.isa.name}")
    for name, taken in seconds.items():
        rate = batch * spec.flops / taken
        print(f"{name:16}{rate / 1e9:5.0f} GFLOP/s {rate / peak:5.0%}")


if __name__ == "__main__":
    main()
