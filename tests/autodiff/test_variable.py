import copy
import pickle

import numpy as np
import pytest

from layerkit import GradientTape, ops
from layerkit._common.transaction import Transaction
from layerkit.autodiff.variable import HostVariable, Variable


def test_the_first_value_is_copied_or_made_by_a_function():
    source = np.ones(2)
    copied, made = Variable(source), Variable(ops.ones, shape=(2,), dtype="int32")
    source[:] = 0
    assert (copied.tolist(), copied.dtype, made.tolist(), made.dtype) == ([1, 1], "float64", [1, 1], "int32")
    assert Variable([0.5]).dtype == "float32"


def test_assignment_keeps_the_type_and_copies():
    weight, source = Variable([1.0, 2.0]), np.array([3, 4])
    weight.assign(source)
    source[:] = 0
    weight.assign_add([1, 1]).assign_sub(0.5)
    assert (weight.tolist(), weight.dtype) == ([3.5, 4.5], "float32")


@pytest.mark.parametrize("value", [[1.0], 1.0, np.ones((2, 1)), ["a", "b"]])
def test_a_bad_assignment_changes_nothing(value):
    weight = Variable([1.0, 2.0], name="weight")
    with pytest.raises(ValueError, match=r"'weight' has shape \(2,\)|got strings"):
        weight.assign(value)
    assert weight.tolist() == [1, 2]


@pytest.mark.parametrize(("first", "shape"), [(ops.ones, None), (ops.ones, (None, 2)), ([1.0], (2,))])
def test_a_bad_shape_names_the_variable(first, shape):
    with pytest.raises(ValueError, match=r"'weight'.*shape"):
        Variable(first, shape, name="weight")


@pytest.mark.parametrize("read", [lambda w: w.value, lambda w: w[:], lambda w: w.T, ops.stop_gradient, ops.array])
def test_a_value_that_was_read_outlives_any_change(read):
    weight = Variable([1.0, 2.0])
    before = read(weight)
    weight.writable()[:] = 7
    assert (before.tolist(), weight.tolist()) == ([1, 2], [7, 7])


def test_an_unshared_variable_is_written_without_a_copy():
    weight = Variable([1.0, 2.0])
    with GradientTape() as tape:
        y = weight * weight
    tape.gradient(y, weight)
    address = weight.data.ctypes.data
    assert weight.writable().ctypes.data == address


def test_a_failed_step_undoes_assignments():
    weight = Variable(1.0)
    with pytest.raises(KeyboardInterrupt), Transaction():
        weight.assign(2).assign_add(1)
        raise KeyboardInterrupt
    assert weight.item() == 1


def test_freezing_takes_effect_at_once():
    weight = Variable(1.0)
    weight.trainable = False
    with GradientTape() as tape:
        y = weight * 2
    assert tape.gradient(y, weight) is None


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@pytest.mark.parametrize("original", [Variable([3], trainable=False, name="a"), HostVariable(3, "int64", name="a")])
def test_a_copy_is_independent(duplicate, original):
    twin = duplicate(original)
    assert (type(twin), twin.name, twin.trainable, twin.dtype) == (type(original), "a", False, original.dtype)
    assert twin.key != original.key
    assert (twin.assign_add(1).item(), original.item()) == (4, 3)


def test_repr():
    assert repr(Variable([1.5], name="bias")) == "<Variable path=bias, shape=(1,), dtype=float32, value=[1.5]>"
