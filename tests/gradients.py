"""Checks derivatives against finite differences along random directions.

    check_gradients(ops.matmul, a, b)                    # first and second derivatives and jvp, in float64
    check_gradients(loss, x, dtype="float32", order=1)   # float32 derivatives against float64 differences

Differences are always taken in float64, so the function must accept that type. Every float array among the inputs is
differentiated; anything else is passed on as it is. The function may return a tensor, or any nest of them.
"""

import numpy as np

from layerkit import GradientTape, jvp, ops
from layerkit._common import nest

STEP = 1e-6
# A share of the sum of the sizes of the terms that make up a directional derivative.
TOLERANCE = {"float32": 1e-4, "float64": 1e-6}


def is_float_array(value):
    return isinstance(value, np.ndarray) and value.dtype.kind == "f"


def float_outputs(outputs):
    return [leaf for leaf in nest.flatten(outputs) if ops.is_tensor(leaf) and leaf.dtype.startswith("float")]


def _tensors(arrays, dtype):
    return [ops.convert_to_tensor(array, dtype) for array in arrays]


def _random_like(rng, values):
    return [rng.standard_normal(value.shape) for value in values]


def _differences(function, arrays, directions):
    ahead, behind = (
        function(*_tensors([a + step * d for a, d in zip(arrays, directions, strict=True)], "float64"))
        for step in (STEP, -STEP)
    )
    return [(a.numpy() - b.numpy()) / (2 * STEP) for a, b in zip(ahead, behind, strict=True)]


def _terms(values, weights):
    products = [np.ravel(np.asarray(value) * weight) for value, weight in zip(values, weights, strict=True)]
    return np.concatenate([[0.0], *products])


def _assert_same_sum(what, found, expected, dtype):
    allowed = TOLERANCE[dtype] * (max(np.abs(found).sum(), np.abs(expected).sum()) + 0.1)
    assert abs(found.sum() - expected.sum()) <= allowed, (
        f"{what} in {dtype}: got {found.sum():.9g} along a random direction, and differences give {expected.sum():.9g}"
    )


def _gradient_function(function, weights):
    def gradients(*inputs):
        with GradientTape() as tape:
            tape.watch(inputs)
            outputs = function(*inputs)
        seeds = [ops.cast(weight, output.dtype) for weight, output in zip(weights, outputs, strict=True)]
        return tape.gradient(outputs, list(inputs), seeds, "zero")

    return gradients


def check_gradients(function, *inputs, dtype="float64", order=2, forward=True, seed=0):
    """Asserts that the derivatives up to `order`, and with `forward` the `jvp`, agree with central differences."""
    rng = np.random.default_rng(seed)
    places = [place for place, value in enumerate(inputs) if is_float_array(value)]
    arrays = [inputs[place].astype(dtype).astype("float64") for place in places]
    assert arrays, "there is no float array to differentiate by"

    def flat(*tensors):
        given = dict(zip(places, tensors, strict=True))
        outputs = float_outputs(function(*(given.get(place, value) for place, value in enumerate(inputs))))
        assert outputs, "there is no float output to differentiate"
        return outputs

    current = flat
    for level in range(1, order + 1):
        directions = _random_like(rng, arrays)
        slopes = _differences(current, arrays, directions)
        weights = _random_like(rng, slopes)
        expected = _terms(slopes, weights)
        if forward and level == 1:
            _, tangents = jvp(flat, _tensors(arrays, dtype), _tensors(directions, dtype))
            assert [tangent.shape for tangent in tangents] == [slope.shape for slope in slopes]
            _assert_same_sum("jvp", _terms(tangents, weights), expected, dtype)
        current = _gradient_function(current, weights)
        gradients = current(*_tensors(arrays, dtype))
        assert [(g.shape, g.dtype) for g in gradients] == [(array.shape, dtype) for array in arrays]
        _assert_same_sum(f"derivative {level}", _terms(gradients, directions), expected, dtype)


def check_variable_gradients(function, variables, seed=0):
    """The first-order check for a function of no arguments that reads float64 variables, such as a layer's call."""
    rng = np.random.default_rng(seed)
    originals = [variable.numpy() for variable in variables]

    def at(*values):
        for variable, value in zip(variables, values, strict=True):
            variable.assign(value)
        return float_outputs(function())

    directions = _random_like(rng, originals)
    slopes = _differences(at, originals, directions)
    weights = _random_like(rng, slopes)
    with GradientTape() as tape:
        outputs = at(*originals)
    gradients = tape.gradient(outputs, list(variables), weights, "zero")
    _assert_same_sum("derivative 1", _terms(gradients, directions), _terms(slopes, weights), "float64")
