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
    *("binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"),  # bare probabilities
    *("image.perspective_transform", "i0", "gammainc"),  # one solves; the values decide the length of a series
}
TOTALS = {"sum", "prod", "cumsum", "cumprod", "matmul", "einsum", "bincount", "lcm"}


@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_op(case, engine):
    with device.watching() as traffic:
        first, *_ = values_and_gradients(case) or [None]
    checks_for_overflow = case.name in TOTALS and "int" in first.dtype
    assert not traffic.reads or case.name in MAY_READ or checks_for_overflow
