"""No layer reads from the device unless it is known to."""

import pytest

from layerkit import backend
from tests.gpu.simulator import device
from tests.gpu.test_layers import build, train_and_infer
from tests.layers.table import CASES

pytestmark = pytest.mark.gpu
MAY_READ = ("MixUp", "CutMix", "AugMix", "RandomPerspective")  # three draw by rejection, and one solves


@pytest.mark.parametrize("name", CASES)
def test_layer(name):
    model = build(case := CASES[name])
    backend.engines()
    with device.watching() as traffic:
        train_and_infer(case, model)
    assert not traffic.reads or name.startswith(MAY_READ)
