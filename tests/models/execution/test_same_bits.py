"""Every row of the op and layer tables gives the same values and gradients at once, pending and replayed."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import ops
from layerkit._common import nest
from layerkit._common.context import ALWAYS_EAGER
from layerkit._common.transaction import Transaction
from layerkit.autodiff.symbolic import symbolic_leaves
from layerkit.backend import pending
from layerkit.models.execution import segments
from tests.gradients import float_outputs
from tests.layers.cases import randomize
from tests.layers.table import CASES as LAYERS
from tests.ops.table import CASES as OPS

pytestmark = pytest.mark.skipif(
    not keras.backend.engines()["native"] or ALWAYS_EAGER, reason="pending values and plans need the native engine"
)
OPS = [case for case in OPS if case.inputs() and case.name not in ("convert_to_numpy", "grad")]


def results(model, arrays):
    """Outputs with no tape, and outputs and gradients with one. The next call draws the same random numbers."""
    inputs = [ops.convert_to_tensor(x) * 1 if x.dtype == "float32" else ops.convert_to_tensor(x) for x in arrays]
    with Transaction(rehearsal=True), np.errstate(all="ignore"):
        predicted = model(inputs, training=False)
        with keras.GradientTape() as tape:
            tape.watch(floats := float_outputs(inputs))
            outputs = nest.flatten(model(inputs, training=True))
        targets = float_outputs(outputs)
        seeds = [np.random.default_rng(0).normal(size=y.shape) for y in targets]
        gradients = tape.gradient(targets, floats + model.trainable_weights, seeds)
        return [None if y is None else np.array(y) for y in nest.flatten([predicted, outputs, gradients])]


def check(model, arrays, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(segments, "MAX_PLANS", 0)
        at_once = results(model, arrays)
        patch.setattr(pending, "LARGE", 1)
        waited = results(model, arrays)
    replayed = [results(model, arrays) for _ in range(2)][-1]
    for expected, *others in zip(at_once, waited, replayed, strict=True):
        for other in others:
            np.testing.assert_array_equal(other, expected, strict=True)


@pytest.mark.parametrize("case", LAYERS.values(), ids=LAYERS)
def test_layers(case, monkeypatch):
    randomize(model := case.model())
    check(model, case.arrays(4), monkeypatch)


@pytest.mark.parametrize("case", OPS, ids=[case.name for case in OPS])
def test_ops(case, monkeypatch):
    arrays = [each[None] for each in case.inputs("float32")]
    inputs = [keras.Input(batch_shape=each.shape) for each in arrays]
    outputs = symbolic_leaves(case.call(*(each[0] for each in inputs)))
    check(keras.Model(inputs, [each[None] for each in outputs] or inputs), arrays, monkeypatch)
