"""No op reads from the device unless it is known to."""

import pytest

from tests.gpu.simulator import device
from tests.gpu.test_ops import values_and_gradients
from tests.ops.table import CASES

pytestmark = pytest.mark.gpu
MAY_READ = {
    *("where", "get_item", "nonzero", "ctc_decode"),  # the values decide the result's size
    *("cond", "while_loop"),  # Python branches on them
    *("unravel_index", "linalg.inv", "linalg.det", "slogdet", "logdet", "linalg.solve", "linalg.solve_triangular"),
    *("linalg.cholesky", "linalg.cholesky_inverse", "linalg.matrix_power", "linalg.qr"),  # these check their input
}


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_op(case, engine):
    with device.watching() as traffic:
        values_and_gradients(case)
    assert not traffic.reads or case.name in MAY_READ
