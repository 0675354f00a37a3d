"""What a tape follows, how tapes nest, and what they let go of."""

import gc
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from layerkit import GradientTape, jvp, ops
from layerkit.autodiff.tape import is_recording, record
from layerkit.autodiff.variable import Variable
from tests.gradients import check_gradients, check_variable_gradients


@pytest.fixture
def no_collector():
    """Memory must come back by reference counting alone, so that no step waits for the cycle collector."""
    gc.disable()
    yield
    gc.enable()


def test_trainable_variables_are_watched_and_all_else_on_request():
    weight, frozen, x, asked = Variable(2.0), Variable(3.0, trainable=False), ops.array(5.0), ops.array(7.0)
    with GradientTape() as tape:
        tape.watch(asked)
        y = weight * frozen * x * asked
    assert [each is weight for each in tape.watched_variables()] == [True]
    assert tape.gradient(y, [weight, frozen, x, asked]) == [105, None, None, 30]


def test_watching_can_be_left_to_the_user():
    weight, frozen = Variable(2.0), Variable(3.0, trainable=False)
    with GradientTape(watch_accessed_variables=False) as tape:
        tape.watch(frozen)
        y = weight * frozen
    assert tape.gradient(y, [weight, frozen]) == [None, 2]


def test_gradients_come_in_the_structure_of_the_sources():
    a, b, unused = Variable(2.0), Variable(3.0), Variable([1.0, 1.0])
    with GradientTape() as tape:
        targets = {"product": a * b, "square": a * a}
    found = tape.gradient(targets, {"b": b, "rest": (a, unused)}, {"product": 1, "square": 10}, "zero")
    assert (found["b"].item(), found["rest"][0].item(), found["rest"][1].tolist()) == (2, 43, [0, 0])


def test_an_intermediate_result_and_the_target_itself_can_be_sources():
    x = Variable(3.0)
    with GradientTape() as tape:
        hidden = x * x
        y = hidden * 5
    assert tape.gradient(y, [y, hidden, x, x]) == [1, 5, 30, 30]


def test_only_a_persistent_tape_serves_twice():
    x = Variable(3.0)
    with GradientTape(persistent=True) as lasting, GradientTape() as once:
        y = x * x
        z = y * y
    assert [lasting.gradient(z, x), lasting.gradient(y, x), once.gradient(y, x)] == [108, 6, 6]
    with pytest.raises(RuntimeError, match="persistent=True"):
        once.gradient(z, x)


def test_tapes_nest_to_any_order():
    x = Variable(2.0)
    with GradientTape() as third:
        with GradientTape() as second:
            with GradientTape() as first:
                y = x**4
            slope = first.gradient(y, x)
        curvature = second.gradient(slope, x)
    assert [slope, curvature, third.gradient(curvature, x)] == [32, 48, 48]


def test_a_persistent_tape_differentiates_its_own_gradient():
    x = Variable(2.0)
    with GradientTape(persistent=True) as tape:
        slope = tape.gradient(x**3, x)
    assert tape.gradient(slope, x) == 12


def test_an_inner_derivative_does_not_confuse_its_variable_with_the_outer_one():
    assert ops.grad(lambda x: x * ops.grad(lambda y: x + y)(x))(1.0) == 1
    assert jvp(lambda x: x * jvp(lambda y: x + y, [x], [1.0])[1], [1.0], [1.0])[1] == 1


def test_stop_recording_hides_a_block_from_one_tape():
    x = Variable(3.0)
    with GradientTape() as outer, GradientTape() as inner:
        with inner.stop_recording():
            hidden = x * x
        y = hidden * x
    assert [inner.gradient(y, x), outer.gradient(y, x)] == [9, 27]


def test_a_tape_closes_on_an_error_and_can_be_opened_again():
    x, tape = Variable(3.0), GradientTape()
    with pytest.raises(ValueError, match="already recording"), tape:
        y = x * x
        tape.__enter__()
    assert not is_recording()
    with tape:
        z = y * x
    assert tape.gradient(z, x) == 27


def test_each_thread_has_its_own_tapes():
    x, together = Variable(1.0), threading.Barrier(3, timeout=30)

    def slope(factor):
        assert not is_recording()
        with GradientTape() as tape:
            together.wait()
            y = x * factor
            together.wait()
        return y, tape.gradient(y, x)

    with GradientTape() as main, ThreadPoolExecutor(3) as pool:
        results, slopes = zip(*pool.map(slope, [2, 3, 4]), strict=True)
    assert slopes == (2, 3, 4)
    assert main.gradient(results, x) is None


def test_later_changes_do_not_reach_what_was_recorded():
    x, array = Variable([3.0]), np.float32([5])
    with GradientTape() as tape:
        y = x * x * array
    array[:] = 0
    x.writable()[:] = 0
    assert tape.gradient(y, x).tolist() == [30]


def test_a_long_chain_needs_no_recursion():
    x = y = Variable(1.0)
    with GradientTape() as tape:
        for _ in range(3000):
            y = y + x
    assert tape.gradient(y, x) == 3001


@pytest.mark.parametrize("op", [ops.exp, ops.sigmoid, ops.square, ops.inv, ops.eigh, lambda x: ops.solve(x, x)])
def test_gradient_frees_what_was_kept(no_collector, op):
    x = Variable(np.eye(2) + 1)
    with GradientTape() as tape:
        hidden = x * 2
        result = op(hidden)
        result = result[1] if isinstance(result, tuple) else result
        y = ops.sum(result)
    arrays = [weakref.ref(hidden.data), weakref.ref(result.data)]
    del hidden, result
    assert any(array() is not None for array in arrays)
    tape.gradient(y, x)
    assert all(array() is None for array in arrays)


@pytest.mark.parametrize("op", [lambda x: x + x, lambda x: x * 3, ops.sum, ops.relu, ops.exp, lambda x: x[[0]]])
def test_an_input_that_no_rule_needs_is_not_kept(no_collector, op):
    x = Variable([1.0, 2.0])
    with GradientTape() as tape:
        hidden = x * 2
        y = op(hidden)
    array = weakref.ref(hidden.data)
    del hidden
    assert array() is None
    assert tape.gradient(y, x) is not None


def test_a_dropped_tape_frees_its_record(no_collector):
    with GradientTape(persistent=True) as tape:
        array = weakref.ref(ops.exp(Variable([1.0])).data)
    assert array() is not None
    del tape
    assert array() is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda tape, x: tape.watch(np.ones(2)), "convert_to_tensor"),
        (lambda tape, x: tape.gradient(1.0, x), "got float"),
        (lambda tape, x: tape.gradient(x, x, np.ones(3)), r"shape \(2,\), got \(3,\)"),
        (lambda tape, x: tape.gradient([x, x], x, [x]), "each of 2 targets"),
        (lambda tape, x: tape.gradient(x, x, unconnected_gradients="zeros"), "zero"),
        (lambda tape, x: jvp(ops.sin, [x], [np.ones(3)]), "tangents"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call(GradientTape(), Variable([1.0, 2.0]))


def test_jvp_keeps_structures_and_gives_zeros_for_a_constant():
    x = ops.array([1.0, 2.0])
    outputs, tangents = jvp(lambda a, b: {"product": a * b, "fixed": ops.ones(1)}, [x, x], [np.ones(2), np.zeros(2)])
    assert outputs["product"].tolist() == [1, 4]
    assert (tangents["product"].tolist(), tangents["fixed"].tolist()) == ([1, 2], [0])


@pytest.mark.parametrize(
    ("slope", "message"), [(lambda x: 2.001 * x, "derivative 1"), (lambda x: 2 * ops.stop_gradient(x), "derivative 2")]
)
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_the_gradient_check_catches_a_wrong_rule(slope, message, dtype):
    def square(x):
        return record(x.data**2, (x, lambda g: g * slope(x)))

    with pytest.raises(AssertionError, match=message):
        check_gradients(square, np.array([10.0]), dtype=dtype, forward=False)


def test_the_gradient_check_for_variables():
    weight = Variable(np.array([1.0, 2.0]))
    check_variable_gradients(lambda: weight * weight, [weight])
    with pytest.raises(AssertionError, match="derivative 1"):
        check_variable_gradients(lambda: weight * ops.stop_gradient(weight), [weight])
