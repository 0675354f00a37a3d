import os
import signal
import zipfile

import pytest

from layerkit import backend
from tests.support import ROOT

os.environ.setdefault("LAYERKIT_DEVICE", "cpu")  # the tests marked `gpu` choose their device themselves
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background jobs start with it ignored


def _require_engine(name):
    status = backend.engines()[name]
    if not status:
        give_up = pytest.fail if os.environ.get("LAYERKIT_TEST_EVERYTHING") else pytest.skip
        give_up(f"needs the {name} engine: {status.detail}")


@pytest.fixture(params=["matmul", "native"])
def engine(request):
    """Runs the test once with each CPU engine forced, and gives its name. `native` takes only float32."""
    _require_engine(request.param)
    with backend.use(request.param):
        yield request.param


@pytest.fixture(scope="module", params=backend.native.instruction_sets() or ["baseline"])
def instruction_set(request):
    """Runs the test once for each instruction set of the native engine that this CPU has."""
    _require_engine("native")
    backend.native.set_instruction_set(request.param)
    yield request.param
    backend.native.set_instruction_set(os.environ.get("LAYERKIT_ISA"))


@pytest.fixture(scope="session")
def old_files(tmp_path_factory):
    """What `record_old_files.py` recorded, as `<version>/<name>.<suffix>`."""
    folder = tmp_path_factory.mktemp("old")
    for path in (ROOT / "tests/saving/files").glob("keras-*.zip"):
        with zipfile.ZipFile(path) as archive:
            archive.extractall(folder / path.stem.removeprefix("keras-"))
    return folder
