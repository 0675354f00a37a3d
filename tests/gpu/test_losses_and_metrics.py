"""The tables of losses and metrics on a GPU."""

import numpy as np
import pytest

from layerkit import GradientTape, losses, metrics, ops
from tests.gpu.helpers import assert_close, on_cpu
from tests.losses.table import LOSSES, sample
from tests.metrics.table import METRICS, batch

pytestmark = pytest.mark.gpu


def as_output(array):
    """As a model gives it: on the device, with no copy on the host."""
    return ops.convert_to_tensor(array) + 0


def loss_and_gradient(name, options, kind):
    targets, outputs = sample(kind)
    with GradientTape() as tape:
        tape.watch(outputs := as_output(outputs))
        loss = getattr(losses, name)(**options)(targets, outputs)
    return loss, tape.gradient(loss, outputs)


def updated_metric(name, options, kind):
    return update(getattr(metrics, name)(**options), kind)


def update(metric, kind):
    for seed in range(2):
        (*targets, outputs), weights = batch(kind, seed)
        metric.update_state(*targets, as_output(outputs), sample_weight=weights if seed else None)
    return metric


@pytest.mark.parametrize(("name", "options", "kind"), LOSSES)
def test_loss(name, options, kind):
    with on_cpu():
        expected = [each.numpy() for each in loss_and_gradient(name, options, kind)]
    for actual, wanted in zip(loss_and_gradient(name, options, kind), expected, strict=True):
        assert_close(actual.data.get(), wanted)


@pytest.mark.parametrize(("name", "options", "kind"), METRICS)
def test_metric(name, options, kind):
    with on_cpu():
        expected = updated_metric(name, options, kind).result().numpy()
    metric = updated_metric(name, options, kind)
    assert not any(isinstance(total.data, np.ndarray) for total in metric.variables)
    assert_close(metric.result().numpy(), expected)
