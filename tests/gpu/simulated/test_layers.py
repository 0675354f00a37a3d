"""No layer reads from the device."""

import pytest

from layerkit import backend
from tests.gpu.simulator import device
from tests.gpu.test_layers import build, train_and_infer
from tests.layers.table import CASES

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_layer(case):
    model = build(case)
    backend.engines()
    with device.watching() as traffic:
        train_and_infer(case, model)
    assert not traffic.reads
