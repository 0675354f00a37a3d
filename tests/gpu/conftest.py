import sys

import pytest

from layerkit import backend
from layerkit.backend import devices

# These count launches and inject faults, which only the simulator allows.
collect_ignore = [] if "tests.gpu.simulator.plugin" in sys.modules else ["simulated"]


@pytest.fixture(autouse=True)
def _on_the_gpu(request):
    if request.node.get_closest_marker("gpu") is None:
        yield
        return
    before = devices.device()
    try:
        backend.set_device("gpu")
    except devices.Unavailable as error:
        if isinstance(error, devices.Faulty) or not collect_ignore:
            raise
        pytest.skip(str(error))
    yield
    backend.set_device(before)


@pytest.fixture(params=["cudnn", "matmul"])
def engine(request, _on_the_gpu):
    """With cudnn first, the fused kernels come second. With matmul first, nothing else runs."""
    with backend.use(request.param):
        yield request.param
