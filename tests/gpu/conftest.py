import functools
import sys

import pytest

from layerkit import backend
from layerkit.backend import devices, gpus

# These count launches and inject faults, which only the simulator allows.
collect_ignore = [] if "tests.gpu.simulator.plugin" in sys.modules else ["simulated"]


@functools.cache
def _why_no_gpu():
    try:
        gpus.describe()
    except devices.Unavailable as error:
        return str(error)


def pytest_runtest_setup(item):
    if collect_ignore and item.get_closest_marker("gpu") and (reason := _why_no_gpu()):
        # Asked for by name, the tests must not pass without one.
        (pytest.fail if item.config.option.markexpr == "gpu" else pytest.skip)(f"needs a GPU, and {reason}")


@pytest.fixture(autouse=True)
def _on_the_gpu(request):
    if request.node.get_closest_marker("gpu") is None:
        yield
        return
    before = devices.device()
    backend.set_device("gpu")
    yield
    backend.set_device(before)


@pytest.fixture(params=["cudnn", "matmul"])
def engine(request, _on_the_gpu):
    """With cudnn first, the fused kernels come second. With matmul first, nothing else runs."""
    with backend.use(request.param):
        yield request.param
