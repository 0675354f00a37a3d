"""Every op through the same checks."""

import inspect

import numpy as np
import pytest

import layerkit.random
from layerkit import ops
from layerkit._common import nest
from layerkit.autodiff.symbolic import KerasTensor, symbolic_leaves
from tests.ops.cases import KERAS, TOLERANCE, assert_same, check_derivatives, check_values, find
from tests.ops.table import CASES
from tests.support import require

MODULES = ("image", "linalg", "nn", "numpy")
PUBLIC = [name for name in ops.__all__ if name not in MODULES]
PUBLIC += [f"{module}.{name}" for module in MODULES for name in getattr(ops, module).__all__]
BEYOND_KERAS = {"local_conv", "rowwise_conv", "sum_pool", "k_max_pool", "block_sparse_dot"}
NEED_VALUES = {"convert_to_numpy", "grad"}


def each(cases):
    return pytest.mark.parametrize("case", cases, ids=[case.name for case in cases])


def test_every_op_has_a_row():
    covered = {find(case.name) for case in CASES}
    assert [name for name in PUBLIC if find(name) not in covered] == []


@each(CASES)
def test_values_and_derivatives(case):
    for dtype in TOLERANCE:
        check_values(case, dtype)
        check_derivatives(case, dtype)


@each([case for case in CASES if case.inputs() and case.name not in NEED_VALUES])
def test_in_a_functional_model(case):
    inputs = case.inputs("float32")
    stand_ins = [layerkit.Input(batch_shape=(1, *each.shape)) for each in inputs]
    symbolic, expected = case.call(*(each[0] for each in stand_ins)), case.call(*inputs)
    if outputs := symbolic_leaves(symbolic):
        found = layerkit.Model(stand_ins, [each[None] for each in outputs])([each[None] for each in inputs])
        assert_same([each[0] for each in nest.flatten(found)], expected, TOLERANCE["float32"])
    for promised, real in zip(nest.flatten(symbolic), nest.flatten(expected), strict=True):
        if ops.is_tensor(real):
            assert isinstance(promised, KerasTensor)
            assert promised.dtype == real.dtype
            assert all(size in (None, actual) for size, actual in zip(promised.shape, real.shape, strict=True))
        else:
            assert promised == real


@each([case for case in CASES if case.reference is KERAS])
def test_values_against_keras(case):
    keras, inputs = require("keras"), case.inputs("float32")
    expected = case.call(*inputs, function=find(case.name, keras.ops))
    found = case.call(*inputs)
    assert_same(found, expected, TOLERANCE["float32"])
    assert [each.dtype for each in nest.flatten(found)] == [np.asarray(each).dtype for each in nest.flatten(expected)]


def test_signatures_start_as_in_keras():
    keras, different = require("keras"), []
    for name in PUBLIC + [f"random.{name}" for name in layerkit.random.__all__]:
        if name.split(".")[-1] not in BEYOND_KERAS:
            ours, theirs = (
                [(each.name, each.default) for each in inspect.signature(function).parameters.values()]
                for function in (find(name), find(name, keras.ops, keras.random))
            )
            if ours[: len(theirs)] != theirs:
                different.append(name)
    assert different == []


@pytest.mark.parametrize("module", ["linalg", "nn", "numpy"])
def test_aliases_are_the_ops_themselves(module):
    aliases = getattr(ops, module)
    assert aliases.__all__
    assert all(getattr(aliases, name) is getattr(ops, name) for name in aliases.__all__)


def test_aliases_have_all_that_keras_puts_there():
    keras = require("keras")
    for module in ("linalg", "nn", "numpy"):
        assert set(dir(getattr(keras.ops, module))) & set(PUBLIC) <= set(getattr(ops, module).__all__)
