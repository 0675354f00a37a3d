"""Runs the tests that need a GPU on the simulated one."""

from tests.gpu.helpers import python
from tests.support import require


def test_on_the_simulated_gpu():
    require("cupy"), require("nvidia.cudnn"), require("xdist")
    options = "-p tests.gpu.simulator.plugin tests/gpu -m gpu -q --tb=short -n auto --maxprocesses 8"
    done = python("-m", "pytest", *options.split())
    assert done.returncode == 0, done.stdout[-20_000:] + done.stderr[-5000:]
    assert " passed" in done.stdout.splitlines()[-1]
