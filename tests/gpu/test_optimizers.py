"""The optimizer table on a GPU."""

import pytest

from layerkit import Variable, optimizers
from layerkit.backend import dispatch
from tests.gpu.helpers import assert_close, normal, on_cpu
from tests.optimizers.table import OPTIMIZERS, SCHEDULES

pytestmark = pytest.mark.gpu
STEPS = 6
ROWS = OPTIMIZERS + [("SGD", {"learning_rate": getattr(optimizers.schedules, kind)(*each)}) for kind, each in SCHEDULES]


def descend(name, options):
    """The weights and the optimizer's state after a few steps."""
    optimizer, weights = getattr(optimizers, name)(**options), [Variable(normal(3, 4)), Variable(normal(5))]
    for step in range(1, STEPS + 1):
        optimizer.apply([normal(*weight.shape, seed=step) for weight in weights], weights)
    return weights + optimizer.variables


@pytest.mark.parametrize(("name", "options"), ROWS)
def test_optimizer(name, options, engine):
    with on_cpu():
        expected = [variable.numpy() for variable in descend(name, options)]
    with dispatch.Trace() as calls:
        variables = descend(name, options)
    for variable, wanted in zip(variables, expected, strict=True):
        assert_close(variable.numpy(), wanted)
    steps = [call for call in calls if call.name in ("optimizer_step", "all_finite")]
    assert {call.engine for call in steps} == {"cuda" if engine == "cudnn" else "matmul"}
