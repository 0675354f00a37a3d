import contextlib
import os
import subprocess
import sys

import numpy as np

from layerkit import backend
from layerkit._common import nest
from layerkit.backend import devices, dispatch
from tests.support import ROOT


def python(*arguments, **environment):
    """Runs Python in a new process, free of this one's layerkit settings."""
    inherited = {
        name: value for name, value in os.environ.items() if name not in ("LAYERKIT_DEVICE", "LAYERKIT_ENGINE")
    }
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, env=inherited | environment, capture_output=True, text=True)


@contextlib.contextmanager
def on_cpu():
    before = devices.device()
    backend.set_device("cpu")
    try:
        with backend.use("matmul"):
            yield
    finally:
        backend.set_device(before)


def normal(*shape, dtype="float32", seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype(dtype)


def assert_close(actual, expected, tolerance=None):
    """Within rounding of the largest expected value."""
    assert (actual.shape, actual.dtype) == (expected.shape, expected.dtype)
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected)
    tolerance = tolerance or {"float32": 2e-5, "float64": 1e-11}[expected.dtype.name]
    np.testing.assert_allclose(actual, expected, 0, tolerance * np.abs(expected[np.isfinite(expected)]).max(initial=1))


def compare_kernel(name, spec, *arguments):
    """Holds a kernel on the GPU against matmul on the CPU, and returns how it was dispatched."""

    def copies(move):
        return nest.map_leaves(lambda leaf: move(leaf.copy()) if devices.is_array(leaf) else leaf, arguments)

    uploaded, kept = copies(devices.to_device), copies(np.asarray)
    with dispatch.Trace() as calls:
        results = dispatch.run(name, spec, *uploaded)
    with np.errstate(all="ignore"):
        expected = dispatch.kernels_of("matmul")[name].function(spec, *kept)
    for actual, wanted in zip(nest.flatten([results, uploaded]), nest.flatten([expected, kept]), strict=True):
        if devices.is_array(wanted):
            assert not isinstance(actual, np.ndarray)
            assert_close(actual.get(), wanted)
        else:
            assert actual == wanted
    return calls[0]
