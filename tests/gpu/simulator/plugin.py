"""Puts the simulated GPU under a pytest run."""

import atexit
import os
import re
import sys

import pytest

from tests.gpu.simulator import cudnn, device

cudnn.install()


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main():
    status = yield
    atexit._run_exitfuncs()
    sys.stdout.flush()
    os._exit(status)  # at shutdown CuPy would call the stand-ins after Python has torn them down


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and re.search(r"[-\[](i?r?fft|stft|istft|MelSpectrogram)", item.name):
        pytest.skip("cuFFT is not simulated")


@pytest.fixture(autouse=True)
def _no_faults():
    yield
    faults = list(dict.fromkeys(device.faults))
    device.faults.clear()
    assert not faults, faults[0]
