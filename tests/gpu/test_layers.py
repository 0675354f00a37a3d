"""The layer table on a GPU: each model gives the values and gradients that it gave on the CPU."""

import numpy as np
import pytest

import layerkit
from layerkit import GradientTape, ops
from tests.gpu.helpers import assert_close, normal, on_cpu
from tests.layers.cases import flatten, randomize
from tests.layers.table import CASES

pytestmark = pytest.mark.gpu


def build(case):
    layerkit.utils.set_random_seed(0)
    randomize(model := case.model())
    return model


def train_and_infer(case, model):
    inputs = [ops.convert_to_tensor(array) for array in case.arrays()]
    sources = [x for x in inputs if x.dtype == "float32"] + model.trainable_weights
    with GradientTape() as tape:
        tape.watch(sources)
        outputs = flatten(model(inputs, training=True))
    targets = [y for y in outputs if y.dtype == "float32"]
    gradients = tape.gradient(targets, sources, [normal(*y.shape) for y in targets], "zero")
    return [*outputs, *gradients, *flatten(model(inputs, training=False))]


@pytest.mark.parametrize("case", CASES.values(), ids=CASES)
def test_layer(case, engine):
    with on_cpu():
        expected = [result.numpy() for result in train_and_infer(case, build(case))]
        moved = build(case)
        moved.predict_on_batch(case.arrays())  # whatever this leaves behind has to follow the model
    for model in (build(case), moved):
        for result, wanted in zip(train_and_infer(case, model), expected, strict=True):
            assert result.dtype == "string" or not isinstance(result.data, np.ndarray)
            assert_close(result.numpy(), wanted, 1e-4)
