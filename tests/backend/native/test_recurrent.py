"""The native recurrence against matmul's, at sizes that reach each way of sharing out the work."""

import numpy as np
import pytest

from layerkit import backend
from layerkit.backend import dispatch
from layerkit.backend.geometry import RecurrentSpec
from layerkit.backend.native.recorder import Recorder
from tests.backend.native.helpers import check, listed, natively, normal, widened

CELLS = pytest.mark.parametrize("cell", ["simple", "lstm", "gru"])


@pytest.fixture(params=backend.native.instruction_sets())
def every_instruction_set(request):
    before = backend.native.machine.isa.name
    backend.native.set_instruction_set(request.param)
    yield
    backend.native.set_instruction_set(before)


def arguments(spec, batch, is_bare=False):
    """x, the mask, the dropout's factors, the two states, and the weights."""
    state, weights = (batch, spec.directions * spec.units), []
    for seed in range(spec.directions):
        shapes = (spec.features, spec.width), (spec.units, spec.width), (2, spec.width)[spec.cell != "gru" :]
        weights += [normal(*shape, seed=seed) / np.float32(shape[0] ** 0.5) for shape in shapes]
    kept, memory = np.float32(1.25) * (normal(*state, seed=1) > -1), normal(*state, seed=2)
    others = normal(batch, spec.steps) > -0.7, kept, normal(*state), memory if spec.cell == "lstm" else None
    return normal(batch, spec.steps, spec.features), *([None] * 4 if is_bare else others), *weights


def gradient_arguments(spec, given, results):
    x, real, kept, *states_and_weights = given
    upstream = tuple(None if y is None else normal(*y.shape, seed=3) for y in results[:3])
    wanted = True, *(each is not None for each in states_and_weights)
    return x, real, kept, upstream, results[3:], wanted, *states_and_weights[2:]


@CELLS
@pytest.mark.parametrize(
    ("batch", "steps", "units", "options"),
    [
        (1, 1, 1, {}),
        (1, 5, 48, {"directions": 2}),
        (7, 4, 21, {"backwards": True, "zeroes_masked": True}),
        (203, 3, 5, {"directions": 2, "gives_sequences": False}),
        (9, 3, 70, {"relu": True}),
        (8, 3, 411, {"directions": 2, "zeroes_masked": True}),  # shared out by units
    ],
)
def test_against_matmul(cell, batch, steps, units, options, every_instruction_set):
    spec = RecurrentSpec(cell, steps, 6, units, **options)
    given = arguments(spec, batch, is_bare=batch == 1)
    inferred, spec = check("recur", spec, *given), spec._replace(saves=True)
    results = natively("recur", spec, *given)
    assert [y.tobytes() for y in listed(results[:3])] == [y.tobytes() for y in listed(inferred)]
    gradients = check("recur_gradient", spec, *gradient_arguments(spec, given, results))
    with backend.use("matmul"):  # with nothing that the native kernel saved
        given = [*map(widened, given)]
        expected = dispatch.run(
            "recur_gradient", spec, *gradient_arguments(spec, given, dispatch.run("recur", spec, *given))
        )
    for actual, wanted in zip(listed(gradients), listed(expected), strict=True):
        np.testing.assert_allclose(actual, wanted, rtol=0, atol=1e-5 * np.abs(wanted).max())


@CELLS
@pytest.mark.parametrize("units", [37, 411])
def test_a_sample_has_the_same_bits_in_any_batch(cell, units, every_instruction_set):
    spec = RecurrentSpec(cell, 4, 9, units, directions=2)
    given = arguments(spec, 26)
    whole = natively("recur", spec, *given)[0]
    for chosen in (slice(0, 1), slice(25, 26), slice(3, 11)):
        part = natively("recur", spec, *(None if each is None else each[chosen] for each in given[:5]), *given[5:])[0]
        assert part.tobytes() == whole[chosen].tobytes()


@CELLS
def test_a_nan_spreads_along_its_own_sample_unless_it_is_masked(cell):
    spec = RecurrentSpec(cell, 3, 2, 5)
    x, _, *others = arguments(spec, 3, is_bare=True)
    x[:2, 1, 0] = np.nan
    y = natively("recur", spec, x, np.array([[1, 1, 1], [1, 0, 1], [1, 1, 1]], bool), *others)[0]
    assert np.isnan(y).mean(-1).tolist() == [[0, 1, 1], [0, 0, 0], [0, 0, 0]]


@CELLS
def test_both_kernels_can_be_recorded(cell):
    spec = RecurrentSpec(cell, 3, 2, 5, directions=2, saves=True)
    given = arguments(spec, 3, is_bare=True)
    with Recorder() as recorder:
        for array in listed(given):
            recorder.declare(array)
        results = natively("recur", spec, *given)
        x, real, kept, _, *others = gradient_arguments(spec, given, results)
        gradients = natively("recur_gradient", spec, x, real, kept, results[:3], *others)
    assert all(recorder.take(array).size == array.size for array in listed((*results, *gradients)))
