"""Ops on float16 and bfloat16."""

import numpy as np
import pytest

import layerkit
from layerkit import ops
from layerkit._common import nest
from tests.ops.cases import find
from tests.ops.table import CASES
from tests.support import require

# These step through the type's own values, or call a function of several ops, each of which rounds.
OWN_STEPS = {"nextafter", "while_loop", "fori_loop", "scan", "associative_scan", "jvp", "linalg.jvp"}
STAYING_WIDE = {"moments", "ctc_loss", "ctc_decode"}
ROWS = {
    case.name: case
    for case in reversed(CASES)
    if case.inputs() and case.name not in OWN_STEPS and case.function is find(case.name)
}


@pytest.fixture(params=["float16", "bfloat16"])
def half(request):
    if request.param == "bfloat16":
        require("ml_dtypes")
    return request.param


def test_every_op_gives_its_float32_result_rounded(half):
    wrong = []
    for name, case in ROWS.items():
        inputs = [ops.convert_to_tensor(each, half) for each in case.inputs()]
        found, expected = case.call(*inputs), case.call(*(each.astype("float32") for each in inputs))
        for one, other in zip(nest.flatten(found), nest.flatten(expected), strict=True):
            if ops.is_tensor(other):
                rounded = other.astype(half) if other.dtype == "float32" and name not in STAYING_WIDE else other
                if one.dtype != rounded.dtype or one.numpy().tobytes() != rounded.numpy().tobytes():
                    wrong.append(name)
    assert wrong == []


def test_totals_do_not_stall(half):
    x = ops.ones(4096, half)  # adding 1 to 2048 changes neither type
    assert [ops.sum(x).item(), ops.cumsum(x)[-1].item(), ops.dot(x, x).item(), ops.mean(x).item()] == [4096] * 3 + [1]


def test_result_types(half):
    x = ops.ones(2, half)
    same = [
        x * 2.5,
        x + ops.ones(2, "int32"),
        x * np.ones(2),
        ops.exp(x.numpy()),
        ops.rms_normalization(x, ops.ones(2)),
    ]
    assert {each.dtype for each in same} == {half}
    wider = [x + ops.ones(2), ops.cumsum(x, dtype="float32"), ops.one_hot(x, 2)]
    assert {each.dtype for each in wider} == {"float32"}
    assert ops.exp(layerkit.KerasTensor((None, 2), half)).dtype == half


def test_gradients_pass_through(half):
    slope = ops.grad(lambda x: ops.square(ops.split(x.astype(half), 2)[1]))(np.array([1.0, 3.0], "float32"))
    assert slope.tolist() == [0, 6]


def test_steps_and_limits_are_the_types_own(half):
    one = ops.ones((), half)
    assert ops.nextafter(one, 2).item() == 1 + {"float16": 2**-10, "bfloat16": 2**-7}[half]
    assert ops.isfinite(ops.saturate_cast(np.float64(1e300), half))
