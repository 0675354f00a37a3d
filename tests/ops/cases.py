"""What a row of the op table is, and the checks that every row goes through."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

import layerkit.random
from layerkit import ops
from layerkit._common import nest
from tests.gradients import check_gradients, float_outputs, is_float_array

KERAS = "keras"  # as a reference: Keras's function of the same name, on the same arguments
TOLERANCE = {"float32": 2e-5, "float64": 1e-10}  # of the largest expected value, or of 1


def find(name, ops=ops, random=layerkit.random):
    """A function by its name under `ops`, or under `random` if it starts so."""
    first, *rest = name.split(".")
    return functools.reduce(getattr, rest, random if first == "random" else getattr(ops, first))


class Case(NamedTuple):
    name: str
    args: tuple
    kwargs: dict
    function: Callable
    reference: Any  # a function of the same arguments in NumPy, or KERAS
    order: int  # of the derivatives to check

    def inputs(self, dtype="float64"):
        """The float arrays among the arguments, however deep."""
        return [leaf.astype(dtype) for leaf in nest.flatten((self.args, self.kwargs)) if is_float_array(leaf)]

    def call(self, *inputs, function=None):
        """Runs the op, or another function, with these in place of the float arrays."""
        given = iter(inputs)
        args, kwargs = nest.map_leaves(lambda x: next(given) if is_float_array(x) else x, (self.args, self.kwargs))
        return (function or self.function)(*args, **kwargs)


def row(name, *args, ref=None, call=None, order=2, **kwargs):
    """A case of the op `name`, or of `call`, which uses it. The default reference is NumPy's of that name."""
    reference = ref or getattr(np.linalg if name.startswith("linalg.") else np, name.split(".")[-1])
    return Case(name, args, kwargs, call or find(name), reference, order)


def assert_same(found, expected, tolerance):
    found, expected = nest.flatten(found), nest.flatten(expected)
    assert len(found) == len(expected)
    for one, other in zip(map(ops.convert_to_numpy, found), map(np.asarray, expected), strict=True):
        assert one.shape == other.shape
        assert (one.dtype == bool) == (other.dtype == bool)
        if other.dtype.kind == "f":
            scale = np.abs(other[np.isfinite(other)]).max(initial=1)
            np.testing.assert_allclose(one, other, rtol=0, atol=tolerance * scale)
        else:
            np.testing.assert_array_equal(one, other)


def check_values(case, dtype):
    """Holds the result against the reference in float64, and checks its type and that the inputs are unchanged."""
    inputs = case.inputs(dtype)
    found = case.call(*inputs)
    for now, before in zip(inputs, case.inputs(dtype), strict=True):
        np.testing.assert_array_equal(now, before)
    if inputs and "dtype" not in case.kwargs:
        assert {output.dtype for output in float_outputs(found)} <= {dtype}
    if case.reference is KERAS:  # it has only float32, so float64 is held against that
        assert_same(found, case.call(*case.inputs("float32")), TOLERANCE["float32"])
    else:
        expected = case.call(*(each.astype("float64") for each in inputs), function=case.reference)
        is_narrow = any(output.dtype == "float32" for output in float_outputs(found))
        assert_same(found, expected, TOLERANCE["float32" if is_narrow else dtype])


def check_derivatives(case, dtype):
    """Holds the first and second derivatives and `jvp` against finite differences, if the case has any."""
    inputs = case.inputs()
    if case.order and inputs and float_outputs(case.call(*inputs)):
        check_gradients(case.call, *inputs, dtype=dtype, order=case.order)
