"""One rule carries a mask through ops. What it should give is found by changing steps and seeing what changes."""

import re

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from layerkit._common import nest
from layerkit.autodiff.masks import steps_of, with_steps
from layerkit.autodiff.symbolic import dropping_masks
from layerkit.autodiff.tensor import Tensor
from tests.ops.cases import row
from tests.ops.table import CASES, N

X, W = N(3, 4, 6), N(6, 6)
SEQUENCES = {
    "steps from the second": lambda x: x[:, 1:],
    "every other step, backwards": lambda x: x[:, ::-2],
    "some channels": lambda x: x[..., :2],
    "some samples": lambda x: x[[2, 0]],
    "new axis before the steps": lambda x: x[:, None],
    "heads": lambda x: ops.transpose(ops.reshape(x, (3, 4, 2, 3)), (0, 2, 1, 3)),
    "there and back": lambda x: ops.swapaxes(ops.tanh(ops.swapaxes(x, 1, 2)), 1, 2),
    "rows and back": lambda x: ops.reshape(ops.reshape(x, (12, 6)) @ W, (3, 4, 6)),
    "split steps": lambda x: ops.reshape(x, (3, 8, 3)),
    "roll": lambda x: ops.roll(x, 1, 1),
    "repeat": lambda x: ops.repeat(x, 2, 1),
    "tile": lambda x: ops.tile(x, (1, 2, 2)),
    "split": lambda x: ops.split(x, 2, 1)[1:] + ops.split(x, 2, 2),
    "take": lambda x: ops.take(x, [3, 0], 1),
    "class token": lambda x: ops.concatenate([np.ones((3, 1, 6)), x], 1),
    "twice": lambda x: ops.concatenate([x, x], 1),
    "more channels": lambda x: ops.concatenate([np.ones((3, 4, 1)), x], -1),
    "stack first": lambda x: ops.stack([x, x], 1),
    "stack last": lambda x: ops.stack([x, x], 2),
    "pad": lambda x: ops.pad(x, [(0, 0), (1, 2), (1, 0)]),
    "reflect": lambda x: ops.pad(x, [(0, 0), (1, 2), (0, 0)], "reflect"),
    "einsum": lambda x: ops.einsum("btc,cd->dtb", x, W),
    "einsum with dots": lambda x: ops.einsum("...c,cd", x, W),
    "second operand": lambda x: W @ ops.swapaxes(x, 1, 2),
    "tensordot": lambda x: ops.tensordot(x, W, (2, 0)),
    "broadcast": lambda x: np.ones((2, 1, 1, 1)) * x,
    "by keyword": lambda x: ops.add(x1=1, x2=x),
    "centred": lambda x: x - ops.mean(x, -1, keepdims=True),
    "one channel and back": lambda x: ops.expand_dims(ops.sum(x, -1), -1),
    "one_hot": lambda x: ops.one_hot(ops.argmax(x, -1), 6) * x,
    "layers between": lambda x: ops.swapaxes(layers.Activation("tanh", dtype="float64")(ops.swapaxes(x, 1, 2)), 1, 2),
}
ALL = CASES + [row(f"{name} of sequences", X, call=function, ref=function) for name, function in SEQUENCES.items()]
ALL = [case for case in ALL if case.inputs() and case.inputs()[0].ndim > 1 and min(case.inputs()[0].shape[:2]) > 1]
# These take the steps for the rows of a picture, or of a matrix, and a user's layer that ends in one is refused.
NOT_OF_STEPS = re.compile(r"image\.(?!rgb|hsv)|_pool|fold|linalg\.(?!norm)|block_sparse|^scatter$")


def changed_by(case, where):
    """For each result, the elements that depend on the first input's elements `where`."""
    first, *rest = case.inputs()
    before = nest.flatten(case.call(first, *rest))
    changed = [np.zeros(np.shape(y), bool) for y in before]
    for scale in 0.05, 1e4, -1e4:
        noise = scale * np.random.default_rng(0).uniform(0.5, 1, first.shape)
        for flags, y, z in zip(changed, before, nest.flatten(case.call(first + noise * where, *rest)), strict=True):
            flags |= ~np.isclose(y, z, 1e-9, 1e-9, equal_nan=True)
    return changed


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
@pytest.mark.parametrize("case", ALL, ids=lambda case: case.name)
def test_a_mask_follows_the_steps(case):
    first, *rest = case.inputs()
    leading = first.shape[: min(2, first.ndim - 1)]
    real = (np.arange(np.prod(leading)) != np.prod(leading) - 1).reshape(leading + (1,) * (first.ndim - len(leading)))

    def masked(x):
        return nest.flatten(case.call(with_steps(ops.convert_to_tensor(x), real, []), *rest))

    try:
        results = masked(first)
    except ValueError as error:
        assert "works along the steps" in str(error)
        return
    pairs = zip(results, nest.flatten(case.call(ops.convert_to_tensor(first), *rest)), strict=True)
    if not all(np.array_equal(y, plain, equal_nan=True) for y, plain in pairs):  # then it has left the padding out
        for y, other in zip(results, masked(np.where(real, first, first + 50)), strict=True):
            counted = np.broadcast_to(steps_of(y).real if y.is_masked else True, y.shape)
            np.testing.assert_allclose(y.numpy()[counted], other.numpy()[counted], 1e-9)
        return
    try:
        by_padding, by_real = changed_by(case, ~real), changed_by(case, real)
    except ValueError:  # the op takes only special values, such as positive definite ones
        return
    is_of_steps = len(leading) > 1 and not NOT_OF_STEPS.search(case.name)
    for y, padded, fed in zip(results, by_padding, by_real, strict=True):
        keeps_steps_apart = padded.any() and fed.any() and not (padded & fed).any() and y.size >= np.prod(leading) / 2
        if isinstance(y, Tensor) and y.ndim > 1 and keeps_steps_apart and (y.is_masked or is_of_steps):
            assert y.is_masked
            found = np.broadcast_to(steps_of(y).real, y.shape)
            assert found[fed].all() and not found[padded].any()
        else:
            assert not case.name.endswith("of sequences")


def words():
    return layers.Embedding(9, 4, mask_zero=True)


class Attending(layers.Layer):
    """Ops alone, and not a word about masks."""

    def call(self, x):
        heads = ops.transpose(ops.reshape(x * 2.0, (len(x), -1, 2, 2)), (0, 2, 1, 3))
        return ops.reshape(ops.transpose(ops.tanh(heads), (0, 2, 1, 3)), x.shape) + 1


WINDOW, FIRST = layers.Conv1D(2, 3, padding="same"), layers.Conv1D(2, 3, data_format="channels_first")


@pytest.mark.parametrize(
    "function",
    [
        Attending(),
        lambda x: x[:, ::-1] * 3,
        lambda x: WINDOW(ops.concatenate([x, x], 1)),
        lambda x: ops.swapaxes(FIRST(ops.swapaxes(x, 1, 2)), 1, 2) @ np.ones((2, 2), "float32"),
        lambda x: ops.swapaxes(layers.Permute((2, 1))(x), 1, 2) * 2,
    ],
)
@pytest.mark.parametrize("is_graph", [False, True])
def test_padding_changes_nothing(function, is_graph):
    embed, mean = words(), layers.GlobalAveragePooling1D()

    def model(ids):
        return mean(function(embed(ids)))

    if is_graph:
        model = keras.Model(ids := keras.Input((None,), dtype="int32"), model(ids))
    for padded in [3, 1, 4, 0, 0], [0, 3, 1, 4]:
        np.testing.assert_allclose(model(np.array([padded])), model(np.array([[3, 1, 4]])), atol=1e-6)


def test_a_symbolic_result_has_the_mask_too():
    x = words()(ids := keras.Input((5,), dtype="int32"))
    assert keras.Model(ids, x[:, 1:].mask)(np.array([[1, 2, 3, 0, 0]])).tolist() == [[True, True, False, False]]
    assert ops.swapaxes(x, 1, 2).mask.shape == (None, 4, 5) and ops.swapaxes(
        ops.swapaxes(x, 1, 2), 1, 2
    ).mask.shape == (None, 5)


@pytest.mark.parametrize(
    "function", [lambda x: ops.sum(x, 1), lambda x: ops.norm(x, axis=1), lambda x: ops.max(x, 1, True)]
)
def test_an_op_that_gathers_the_steps_leaves_no_mask(function):
    assert not function(words()(np.array([[3, 1, 0, 0], [1, 2, 3, 0]]))).is_masked


def test_one_step_spread_over_all_masks_none():
    x = words()(np.array([[0, 1, 2]]))
    assert (x[:, :1] + x).mask.tolist() == [[False, True, True]]


def test_an_op_from_a_graph_of_kerass_drops_the_mask():
    x = words()(ids := keras.Input((3,), dtype="int32"))
    y = dropping_masks(ops.multiply)(x, 2.0)
    assert y.mask is None and keras.Model(ids, y)(np.array([[1, 0, 0]])).mask is None


class Sliding(layers.Layer):
    def call(self, x):
        return ops.image.resize(x[..., None], (2, 1))[..., 0]


def test_a_layer_that_loses_padding_is_refused():
    assert Sliding()(words()(np.array([[1, 2, 3]]))).shape == (1, 2, 1)
    with pytest.raises(ValueError, match=r"Sliding 'own'.*padded.*compute_mask"):
        Sliding(name="own")(words()(np.array([[1, 2, 0]])))


@pytest.mark.parametrize(("rule", "expected"), [(lambda mask: None, None), (ops.logical_not, [[False, True]])])
def test_compute_mask_overrules_the_ops(rule, expected):
    class Own(layers.Layer):
        def call(self, x):
            return x * 2

        def compute_mask(self, x, mask):
            return rule(mask)

    mask = Own()(words()(np.array([[1, 0]]))).mask
    assert (None if mask is None else mask.tolist()) == expected
