import os

import pytest

from layerkit import backend

os.environ.setdefault("LAYERKIT_DEVICE", "cpu")  # the tests marked `gpu` choose their device themselves


@pytest.fixture(params=["matmul", "native"])
def engine(request):
    """Runs the test once with each CPU engine forced, and gives its name. `native` takes only float32."""
    status = backend.engines()[request.param]
    if not status:
        give_up = pytest.fail if os.environ.get("LAYERKIT_TEST_EVERYTHING") else pytest.skip
        give_up(f"needs the {request.param} engine: {status.detail}")
    with backend.use(request.param):
        yield request.param
