"""What must hold for every row of the layer table, with no peer to compare with."""

import json

import numpy as np
import pytest

from layerkit import GradientTape, Input, backend, layers, ops
from layerkit._common import nest
from layerkit._common.transaction import Transaction
from tests.gradients import check_gradients, check_variable_gradients, float_outputs, is_float_array
from tests.layers.cases import assert_close, flatten, randomize
from tests.layers.table import CASES

every_case = pytest.mark.parametrize("case", CASES.values(), ids=CASES)
BASES = {"Layer", "InputLayer", "Wrapper"}
# Arguments that Keras has and that raise here, and those that every layer has.
REFUSED = {"sparse", "ragged", "salt"}
COMMON = {"quantization_config", "activity_regularizer", "self", "name", "trainable", "dtype", "autocast", "weights"}


def public_layers():
    found = {getattr(layers, name) for name in layers.__all__}
    return {c for c in found if isinstance(c, type) and issubclass(c, layers.Layer) and c.__name__ not in BASES}


def built(case, dtype="float32"):
    model = case.model(dtype=dtype)
    randomize(model)
    return model


def repeatably(model, inputs, training=True):
    """A call that leaves no trace, so that the next one draws the same random numbers."""
    with Transaction(rehearsal=True):
        return flatten(model(list(inputs), training=training))


def test_every_public_layer_has_a_row():
    assert {cls.__name__ for cls in public_layers()} == {case.name for case in CASES.values()}


def test_every_argument_has_a_row():
    """Classes that share a constructor, as those of 1, 2 and 3 axes do, share their rows."""
    unused = {}
    for cls in public_layers():
        code = getattr(cls.__init__, "__wrapped__", cls.__init__).__code__
        unused[cls.__init__] = set(code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]) - COMMON - REFUSED
    for case in CASES.values():
        unused[getattr(layers, case.name).__init__] -= set(case.arguments)
    assert {constructor.__qualname__: names for constructor, names in unused.items() if names} == {}


@every_case
@pytest.mark.parametrize("batch", [0, 1, 4])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_symbolic_results_describe_real_ones(case, batch, dtype):
    layer = case.layer(dtype=dtype)
    symbolic = flatten(case.apply(layer, [Input(f.shape, dtype=f.type(dtype)) for f in case.inputs], dtype=dtype))
    with GradientTape() as tape:
        real = flatten(case.apply(layer, case.arrays(batch, dtype), dtype=dtype))
    for promised, y in zip(symbolic, real, strict=True):
        assert promised.shape[0] is None and y.shape[0] == batch
        assert promised.shape[1:] == y.shape[1:]
        assert promised.dtype == y.dtype and (y.dtype == dtype or "float" not in y.dtype)
        assert (promised.mask is None) == (y.mask is None)
    gradients = tape.gradient(float_outputs(real), layer.trainable_weights)
    assert [g.shape for g in gradients] == [weight.shape for weight in layer.trainable_weights]
    assert batch or not any(g.numpy().any() for g in gradients)


@every_case
def test_a_training_call_takes_zero_rows(case):
    model = built(case)
    weights = model.get_weights()
    assert all(len(y) == 0 for y in flatten(model(case.arrays(0), training=True)))
    np.testing.assert_equal(model.get_weights(), weights)


@every_case
def test_config_survives_json(case):
    original = case.layer()
    described = json.loads(json.dumps(layers.serialize(original)))
    functions = [value for value in case.arguments.values() if callable(value)]
    twin = layers.deserialize(described, {function.__name__: function for function in functions})
    assert type(twin) is type(original)
    assert json.loads(json.dumps(twin.get_config())) == described["config"]
    results = []
    for layer in (original, twin):
        case.apply(layer, case.arrays())
        randomize(layer)
        results.append(
            [y.numpy() for y in flatten(case.apply(layer, case.arrays()))] + [t.numpy() for t in layer.losses]
        )
    if not case.is_random or "seed" in case.arguments:
        np.testing.assert_equal(*results)


@every_case
def test_only_random_layers_are_random_and_only_in_training(case):
    model, arrays = built(case), case.arrays(16)
    for training in (False,) if case.is_inexact else (False, True):
        calls = [[y.tolist() for y in flatten(model(arrays, training=training))] for _ in range(2)]
        assert (calls[0] != calls[1]) == (training and case.is_random)
    np.testing.assert_equal(arrays, case.arrays(16))


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if not case.is_inexact])
def test_gradients(name):
    case = CASES[name]
    model, arrays = built(case, "float64"), case.arrays(dtype="float64")
    if model.trainable_weights:
        check_variable_gradients(lambda: repeatably(model, arrays), model.trainable_weights)
    if any(map(is_float_array, arrays)):
        # A nudge to the padding would turn it into a real step.
        pairs = list(zip(case.inputs, arrays, strict=True))

        def function(*inputs):
            return repeatably(
                model, [x * (a != 0) if f.is_masked else x for (f, a), x in zip(pairs, inputs, strict=True)]
            )

        check_gradients(function, *arrays)


def values_and_gradients(model, arrays):
    inputs = [ops.convert_to_tensor(array) for array in arrays]
    with GradientTape() as tape:
        tape.watch(inputs)
        outputs = float_outputs(repeatably(model, inputs))
        squares = [ops.square(y + 1) for y in outputs]
    gradients = tape.gradient(squares, float_outputs(inputs) + model.trainable_weights, unconnected_gradients="zero")
    return [y.numpy() for y in nest.flatten([repeatably(model, arrays, False), outputs, gradients])]


@every_case
def test_each_engine_in_float32_agrees_with_float64(case, engine):
    narrow, wide = built(case), case.model(dtype="float64")
    wide.set_weights(narrow.get_weights())
    found = values_and_gradients(narrow, case.arrays())
    with backend.use("matmul"):
        expected = values_and_gradients(narrow if case.is_random else wide, case.arrays())
    for one, other in zip(found, expected, strict=True):
        assert_close(one, other, 2e-5)
