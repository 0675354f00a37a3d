"""Tensors behave as people expect of arrays."""

import copy
import operator
import pickle

import numpy as np
import pytest

from layerkit import GradientTape, ops

VALUES, OTHER = np.float32([[1.5, 2], [3, 4.5]]), np.float32([[2, 2], [1, 7]])
ARITHMETIC = ["add", "sub", "mul", "truediv", "mod", "pow", "matmul"]


@pytest.mark.parametrize("name", [*ARITHMETIC, "floordiv", "eq", "ne", "lt", "le", "gt", "ge"])
@pytest.mark.parametrize("kind", [np.asarray, np.ndarray.tolist, ops.array])
def test_operators_on_either_side(name, kind):
    function, x = getattr(operator, name), ops.array(VALUES)
    for found, expected in [
        (function(x, kind(OTHER)), function(VALUES, OTHER)),
        (function(kind(OTHER), x), function(OTHER, VALUES)),
    ]:
        assert ops.is_tensor(found) and found.dtype == expected.dtype
        np.testing.assert_allclose(found, expected, rtol=1e-6)


@pytest.mark.parametrize("name", [*ARITHMETIC, "iadd", "imul"])
def test_an_array_or_list_on_the_left_keeps_the_gradient(name):
    function = getattr(operator, name)
    expected = ops.grad(lambda x: function(ops.array(OTHER), x))(VALUES)
    for left in [OTHER.copy()] if name[0] == "i" else [OTHER, OTHER.tolist()]:
        np.testing.assert_array_equal(ops.grad(lambda x, left=left: function(left, x))(VALUES), expected)


def test_a_numpy_scalar_on_the_left_and_a_list_of_tensors_keep_the_gradient():
    assert ops.grad(lambda x: np.float64(3) * x)(2.0) == 3
    assert ops.grad(lambda x: ops.array([[x, 1], [x * x, x]]))(2.0) == 6


def test_unary_and_logical_operators():
    x = ops.array([-1.26, 2.0])
    assert [(-x)[1], (+x)[1], abs(x)[0] > 0, round(x)[0], round(x, 1)[0]] == [-2, 2, True, -1, -1.3]
    assert [each.tolist() for each in (~(x > 0), (x > 0) & True, (x > 0) | (x < 0), (x > 0) ^ True)] == [
        [True, False],
        [False, True],
        [True, True],
        [True, False],
    ]


def test_conversions():
    x = ops.array([[2.75]])
    assert (float(x), int(x), bool(x), x.item(), x.tolist(), f"{x:.1f}") == (2.75, 2, True, 2.75, [[2.75]], "2.8")
    assert "abc"[ops.array(1)] == "b"
    assert (x.shape, x.ndim, x.size, x.dtype, len(x), x.astype("int32").dtype) == ((1, 1), 2, 1, "float32", 1, "int32")
    assert [row.tolist() for row in ops.array(VALUES).T] == VALUES.T.tolist()
    assert np.mean(ops.array(VALUES)) == VALUES.mean()


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (float, TypeError),
        (operator.index, TypeError),
        (bool, ValueError),
        (lambda x: len(x[0, 0]), TypeError),
        (lambda x: x[2], IndexError),
        (lambda x: x[[0, 2]], IndexError),
        (lambda x: operator.setitem(x, 0, 1), TypeError),
    ],
)
def test_what_makes_no_sense_is_refused(call, error):
    with pytest.raises(error):
        call(ops.array(VALUES))


def test_a_tensor_never_changes():
    source = VALUES.copy()
    x = ops.convert_to_tensor(source)
    for array in (source, x.numpy(), np.asarray(x), ops.convert_to_numpy(x)):
        array[:] = 0
    assert not np.asarray(x, copy=False).flags.writeable
    np.testing.assert_array_equal(x, VALUES)


def test_tensors_index_and_bound_slices():
    x, one = ops.array(VALUES), ops.array(1)
    assert x[one, :one].tolist() == [3]
    assert x[x > 2].tolist() == [3, 4.5]


def test_repr():
    assert repr(ops.array([1.5, 2])) == "Tensor([1.5, 2. ], shape=(2,), dtype=float32)"
    assert len(repr(ops.zeros((1000, 1000)))) < 500


def test_tensors_are_keys_by_identity():
    x = ops.array([1, 2])
    assert {x: "found", ops.array([1, 2]): "other"}[x] == "found"
    assert x not in [None]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copy_is_another_tensor_to_a_tape(duplicate):
    x = ops.array(3.0)
    with GradientTape() as tape:
        tape.watch(x)
        y = x * duplicate(x)
    assert (y, tape.gradient(y, x)) == (9, 3)


def test_strings():
    words = ops.array([["a", "bc"]])
    assert (words.dtype, words[0, 1].item(), (words == "a").tolist()) == ("string", "bc", [[True, False]])
