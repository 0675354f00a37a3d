"""Control flow and custom gradients, beyond their rows in the table."""

import numpy as np
import pytest

from layerkit import GradientTape, ops
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.variable import Variable

X = np.array([0.4, 1.7])


def test_only_the_chosen_branch_runs():
    assert ops.cond(ops.array(False), pytest.fail, lambda: "no") == "no"
    assert ops.switch(ops.array(1), [pytest.fail, str.upper], "a") == "A"


def test_a_symbolic_branch_is_chosen_when_the_graph_runs():
    x = KerasTensor((None, 2))
    node = ops.cond(ops.sum(x) > 0, lambda: x + 1, lambda: x * 2).node
    assert node.outputs.shape == (None, 2)
    assert [node.operation(pred, [X, -X]).tolist() for pred in (False, True)] == [X.tolist(), (-X).tolist()]
    with pytest.raises(ValueError, match="same shapes"):
        ops.cond(ops.sum(x) > 0, lambda: x, lambda: x[:, 0])


def test_a_loop_that_would_never_end_on_zeros_has_a_symbolic_result():
    assert ops.while_loop(lambda x: ops.sum(x) < 9, lambda x: x * 2, KerasTensor((None, 2))).shape == (None, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ops.cond(X > 1, list, list), "single value"),
        (lambda: ops.while_loop(lambda a, b: True, lambda a, b: a, (1, 2)), "2 variables, got 1"),
        (lambda: ops.scan(max, 0, [X, X[:1]]), "one length"),
        (lambda: ops.scan(max, 0, X, length=3), "length=3"),
        (lambda: ops.scan(max, 0), "one length"),
        (lambda: ops.grad(ops.sum)(np.arange(2)), "int64"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(
    "rule",
    [lambda upstream: 5 * upstream, lambda x, *, upstream: 5 * upstream],
)
def test_the_custom_gradient_replaces_the_true_one(rule):
    function = ops.custom_gradient(lambda x: (x * x, rule))
    np.testing.assert_array_equal(function(ops.array(X)), X * X)
    assert ops.grad(lambda x: 2 * function(x))(X).tolist() == [10, 10]


def test_custom_gradient_of_a_method_with_several_results():
    class Scaler:
        @ops.custom_gradient
        def apply(self, x, y):
            return (x * y, x + y), lambda first, second: (first + second, first * x)

    gradients = ops.grad(lambda x, y: Scaler().apply(x, y)[0], (0, 1))(X, 3.0)
    assert gradients[0].tolist() == [1, 1]
    assert gradients[1].item() == pytest.approx(X.sum())


def test_variables_under_a_custom_gradient_are_never_dropped_silently():
    weight = Variable(X, name="weight")
    told = ops.custom_gradient(lambda x: (x * weight, lambda upstream, variables: (upstream, [7 * upstream])))
    passed = ops.custom_gradient(lambda w: (w * 1, lambda upstream: 2 * upstream))
    with GradientTape() as tape:
        y = told(X) + passed(weight)
        with pytest.raises(ValueError, match=r"reads the variables \['weight'\]"):
            ops.custom_gradient(lambda x: (x * weight, lambda upstream: upstream))(X)
    assert tape.gradient(y, weight).tolist() == [9, 9]


@pytest.mark.parametrize(("rule", "message"), [(lambda g: (g, g), "1 gradients, got 2"), (ops.sum, r"shape \(2,\)")])
def test_a_wrong_custom_gradient_is_refused(rule, message):
    with pytest.raises(ValueError, match=message):
        ops.grad(ops.custom_gradient(lambda x: (x, rule)))(X)


def test_a_custom_function_does_not_displace_the_op_of_its_name():
    @ops.custom_gradient
    def sign(x):
        return ops.sign(x), lambda upstream: upstream

    assert sign.__name__ == "sign"
    assert OPS["sign"] is ops.sign
