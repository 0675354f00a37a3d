"""Where there is no GPU, all runs on the CPU in silence, and asking for one gives the cause and the cure."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from layerkit import backend
from layerkit.backend import devices
from tests.gpu.helpers import python
from tests.support import ROOT, require

WORK = "from layerkit import ops; import numpy as np; assert ops.conv(np.ones((1, 3, 1)), np.ones((3, 1, 1))) == 3"
STUB = """
from types import SimpleNamespace
class Error(RuntimeError):
    status = {status}
def count():
    raise Error("first line\\nsecond line")
cuda = SimpleNamespace(runtime=SimpleNamespace(getDeviceCount=count, driverGetVersion=lambda: {driver}))
"""
BROKEN = "import warnings; warnings.warn('noise'); raise ImportError('a\\nb')"
CAUSES = {
    "CuPy is not installed. Install it with pip": "raise ModuleNotFoundError('no CuPy', name='cupy')",
    "CuPy cannot be imported (ImportError: a b). Install": BROKEN,
    "there is no NVIDIA driver. Install one": STUB.format(status=35, driver=0),
    "is for CUDA 11.4, which is too old for this CuPy. Update": STUB.format(status=35, driver=11040),
    "finds no GPU. See that nvidia-smi": STUB.format(status=100, driver=13000),
    "CUDA does not start (Error: first line second line). See": STUB.format(status=999, driver=13000),
}


def assert_silent_unless_forced(cause, **environment):
    done = python("-c", WORK, **environment)
    assert (done.returncode, done.stdout, done.stderr) == (0, "", "")
    for forcing in ({"LAYERKIT_ENGINE": "cudnn"}, {"LAYERKIT_DEVICE": "gpu"}):
        done = python("-c", WORK, **forcing, **environment)
        assert done.returncode == 1 and cause in done.stderr.splitlines()[-1]


@pytest.mark.parametrize("cause", CAUSES)
def test_each_cause(cause, tmp_path):
    (tmp_path / "cupy.py").write_text(CAUSES[cause])
    assert_silent_unless_forced(cause, PYTHONPATH=str(tmp_path))


def test_with_the_real_wheels():
    require("cupy"), require("nvidia.cudnn")
    assert_silent_unless_forced("NVIDIA driver", CUDA_VISIBLE_DEVICES="")


def test_nothing_is_loaded_until_a_device_is_needed():
    done = python("-c", "import sys, layerkit; print(*sys.modules)")
    assert "layerkit.backend.cudnn" in done.stdout.split()
    assert not {"cupy", "layerkit.backend.verification", "layerkit.backend.cudnn.binding"} & set(done.stdout.split())


def test_choosing_the_cpu_leaves_cupy_alone(tmp_path):
    (tmp_path / "cupy.py").write_text("print('imported')")
    script = f"{WORK}; import layerkit; print(layerkit.backend.engines()['cudnn'].detail)"
    done = python("-c", script, LAYERKIT_DEVICE="cpu", PYTHONPATH=str(tmp_path))
    assert done.stdout == "needs a GPU, and LAYERKIT_DEVICE chose the CPU. Choose 'gpu' instead\n"


@pytest.mark.parametrize("name", ["cuda", "gpu:", "gpu:-1", "gpu:one", "", 0])
def test_an_unknown_device_changes_nothing(name):
    before = devices.device()
    with pytest.raises(ValueError, match="set_device expects 'cpu', 'gpu'"):
        backend.set_device(name)
    assert devices.device() == before


def test_the_check_command():
    done = python("-m", "layerkit", "check", CUDA_VISIBLE_DEVICES="")
    assert (done.returncode, done.stderr) == (0, "")
    assert all(text in done.stdout for text in ("cpu is in use", "cudnn   absent: needs a GPU", "NumPy 2", "not run"))


@pytest.mark.parametrize(
    "setting", [{"LAYERKIT_ENGINE": "cudnn"}, {"LAYERKIT_DEVICE": "gpu"}, {"LAYERKIT_DEVICE": "x"}]
)
def test_the_check_command_fails_where_a_model_would(setting):
    done = python("-m", "layerkit", "check", CUDA_VISIBLE_DEVICES="", **setting)
    assert done.returncode == 1 and done.stderr.startswith("error: ") and done.stderr.count("\n") == 1


def test_asking_for_the_gpu_tests_fails():
    done = python("-m", "pytest", "-qx", "-m", "gpu", "tests/gpu/test_training.py", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and "needs a GPU, and " in done.stdout


@pytest.mark.skipif(sys.platform != "linux", reason="it is a script for Linux")
def test_the_gpu_script_fails_with_the_reason():
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    environment = os.environ | {"PATH": path, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run([ROOT / ".ci" / "gpu"], env=environment, capture_output=True, text=True)
    assert done.returncode == 1 and "asked for 'gpu', but " in done.stderr and "tests" not in done.stdout
