"""The ops on a GPU against values and gradients recorded from Theano."""

import runpy

import h5py
import pytest

from layerkit.backend import dispatch
from tests.support import shared

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_recordings(engine, dtype):
    check = runpy.run_path(str(shared("reference/check_theano_ops.py")))["check"]
    with h5py.File(shared("reference/theano_ops.h5")) as file, dispatch.Trace() as calls:
        for name, group in file.items():
            try:
                check(group, dtype)
            except AssertionError as error:
                pytest.fail(f"{name} {group.attrs['arguments']}: {error}")
    assert {call.engine for call in calls if call.name == "conv"} >= {engine if dtype == "float32" else "matmul"}
