"""An op along the steps gives for a padded sample what it gives for the sample alone, with no mask in sight."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from layerkit._common import nest
from layerkit.autodiff import real_steps
from layerkit.autodiff.masks import steps_of

RANDOM = np.random.default_rng(0)
TABLE, KERNEL = RANDOM.normal(size=(9, 4)).astype("float32"), RANDOM.normal(size=(3, 4, 2)).astype("float32")
TABLE[0] = 9, -9, 5, -5
SENTENCES = [[3, 1, 4, 8, 5], [2, 7, 6, 1], [6, 5, 2, 3, 8, 1, 7]]


def heads(x):
    return ops.reshape(x, (ops.shape(x)[0], -1, 2, 2))


def attended(x):
    return ops.softmax(x @ ops.swapaxes(x, -1, -2)) @ x


def looped(x, m):
    """A recurrent layer by hand, whose state then attends to its input."""
    states = [ops.zeros((len(x), 4))]
    for step in range(8):
        states.append(m[:, step] * ops.tanh(x[:, step] + states[-1]) + (1 - m[:, step]) * states[-1])
    return ops.sum(ops.stack(states[1:], 1) * m, 1) + ops.sum(x * states[-1][:, None] * m, 1) + ops.mean(states[-1])


def along_steps(name, *arguments):
    return lambda x: getattr(ops, name)(x, *arguments, 1)


ALONG = """sum nansum cumsum nancumsum count_nonzero prod nanprod cumprod nancumprod max nanmax min nanmin logsumexp
softmax log_softmax sparsemax nanmean nanvar nanstd nanmedian mean average var std moments ptp median normalize"""
CASES = {
    **{name: along_steps(name) for name in ALONG.split()},
    **{name: along_steps(name, 0.3) for name in ("quantile", "nanquantile", "percentile", "nanpercentile")},
    **{
        name: lambda x, name=name: ops.take_along_axis(x, getattr(ops, name)(x, 1, True), 1)[:, 0] * 1
        for name in ("argmax", "nanargmax", "argmin", "nanargmin")
    },
    "norm": lambda x: ops.norm(x, axis=1),
    "top_k": lambda x: ops.top_k(ops.swapaxes(x, 1, 2), 2).values,
    "k_max_pool": lambda x: ops.k_max_pool(x, 2),
    "get_item": lambda x: x[:, -1, 1:],
    "matmul": attended,
    "heads": lambda x: ops.reshape(ops.swapaxes(attended(ops.swapaxes(heads(x), 1, 2)), 1, 2), (len(x), -1, 4)),
    "einsum": lambda x: ops.einsum("bti,btj->bij", x, x),
    "dot_product_attention": lambda x: ops.dot_product_attention(heads(x), heads(x), heads(x)),
    "conv": lambda x: ops.conv(x, KERNEL),
    "depthwise_conv": lambda x: ops.depthwise_conv(x, KERNEL, padding="same"),
    "separable_conv": lambda x: ops.separable_conv(x, KERNEL, np.ones((1, 8, 1), "float32"), 2, "same"),
    "conv_transpose": lambda x: ops.conv_transpose(x, KERNEL.swapaxes(1, 2), 2),
    "max_pool": lambda x: ops.max_pool(x, 2),
    "average_pool": lambda x: ops.average_pool(x, 3, 1, "same"),
    "sum_pool": lambda x: ops.sum_pool(x, 3, 2),
    "weighted average": lambda x: ops.average(x, 1, ops.exp(x)),
    "steps and channels": lambda x: ops.mean(x, (1, 2), keepdims=True)[:, 0],
    "moved steps": lambda x: ops.mean(ops.swapaxes(x, 1, 2), -1),
    "centred": lambda x: x - ops.mean(x, 1, keepdims=True),
    "attention pooling": lambda x: ops.sum(x * ops.softmax(ops.tanh(x @ KERNEL[0, :, :1]), 1), 1),
}


def embedded(ids, mask_zero=True):
    return layers.Embedding(9, 4, mask_zero=mask_zero, weights=[TABLE])(ids)


def padded(side):
    return keras.utils.pad_sequences(SENTENCES, 8, padding=side)


def test_each_rule_has_a_case():
    refusing = {name for name, rule in real_steps.RULES.items() if rule is real_steps.RULES["sort"]}
    assert real_steps.RULES.keys() - CASES.keys() - refusing == {"tensordot", "dot", "inner"}  # they mix samples


@pytest.mark.parametrize("side", ["pre", "post"])
@pytest.mark.parametrize("name", CASES)
def test_padding_changes_no_result_and_no_gradient(name, side):
    def results_and_gradient(x, row):
        with keras.GradientTape() as tape:
            tape.watch(x)
            results = [
                y[row] if (steps := steps_of(y)) is None or y.ndim < 3 else y[row][steps.real[row].ravel()]
                for y in nest.flatten(CASES[name](x))
            ]
            total = sum(ops.sum(ops.sin(y.with_mask(None))) for y in results)
        gradient = tape.gradient(total, x)
        return results, np.zeros(x.shape[1:]) if gradient is None else gradient.numpy()[row]

    for row, sentence in enumerate(SENTENCES):
        found, gradient = results_and_gradient(embedded(padded(side)), row)
        expected, alone = results_and_gradient(ops.convert_to_tensor(TABLE[[sentence]]), 0)
        for y, z in zip(found, expected, strict=True):
            np.testing.assert_allclose(y, z, 1e-4, 1e-5)
        np.testing.assert_allclose(gradient[padded(side)[row] > 0], alone, 1e-4, 1e-5)
        assert not gradient[padded(side)[row] == 0].any()


@pytest.mark.parametrize("name", CASES)
def test_nor_does_it_in_a_batch_of_one(name):
    found, expected = (nest.flatten(CASES[name](embedded(x)))[0] for x in (padded("post")[:1], np.array(SENTENCES[:1])))
    if found.ndim == 3 and found.shape[1] != expected.shape[1]:
        found, expected = map(layers.GlobalAveragePooling1D(), (found, expected))
    np.testing.assert_allclose(found[:, : expected.shape[1]], expected, 1e-4, 1e-5)


@pytest.mark.parametrize("name", CASES)
def test_a_sample_of_nothing_but_padding_stays_finite(name):
    assert all(np.abs(y).max() < 1e3 for y in nest.flatten(CASES[name](embedded(np.array([[0] * 4, [1, 2, 3, 0]])))))


@pytest.mark.parametrize("name", ["mean", "get_item", "matmul", "conv", "max_pool", "attention pooling"])
def test_a_graph_and_its_file_do_the_same(name, tmp_path):
    ids = keras.Input((None,), dtype="int32")
    y = CASES[name](embedded(ids))
    keras.Model(ids, layers.GlobalAveragePooling1D()(y) if y.ndim > 2 else y).save(tmp_path / "m.keras")
    model = keras.models.load_model(tmp_path / "m.keras")
    np.testing.assert_allclose(model.predict(padded("post"), verbose=0)[:1], model(np.array(SENTENCES[:1])), 1e-4, 1e-5)


@pytest.mark.parametrize("side", ["pre", "post"])
@pytest.mark.parametrize(
    "function",
    [
        lambda x, m: ops.sum(x * m, 1) / ops.sum(m, 1),
        lambda x, m: ops.mean(x * m, 1) / ops.mean(m, 1),
        lambda x, m: ops.mean(ops.where(m > 0, x, 0) / ops.mean(m)),
        lambda x, m: ops.max(x + (1 - m) * -1e9, 1),
        lambda x, m: ops.sum(ops.log_softmax(x - (1 - m) * 1e9, 1) * m, 1),
        lambda x, m: ops.sum(x * (a := ops.exp(x) * m) / ops.sum(a, 1, keepdims=True), 1),
        lambda x, m: ops.sort(ops.where(m > 0, x, -7.0), 1),
        lambda x, m: ops.sum(x[..., 0] == 9, 1),
        looped,
        lambda x, m: ops.mean(x[:, 6]) + ops.sum(x[:, -1:], 1),
        lambda x, m: sum(x[:, step] * m[:, step] for step in range(8)),
        lambda x, m: ops.softmax(x @ ops.swapaxes(x, 1, 2) + (ops.swapaxes(m, 1, 2) - 1) * 1e9) @ x,
    ],
)
def test_a_mask_that_is_applied_by_hand_is_not_applied_twice(function, side):
    mask = ops.convert_to_tensor(padded(side)[..., None] > 0, "float32")
    np.testing.assert_allclose(
        function(embedded(padded(side)), mask), function(embedded(padded(side), False), mask), 1e-4, 1e-5
    )


@pytest.mark.parametrize("name", ["sort", "argsort", "trapezoid", "layer_normalization", "rms_normalization"])
def test_an_op_that_cannot_leave_the_padding_out_is_refused(name):
    assert getattr(ops, name)(embedded(padded("post")), axis=-1).shape[:2] == (3, 8)
    with pytest.raises(ValueError, match=f"{name} works along the steps"):
        getattr(ops, name)(embedded(padded("post")), axis=1)


@pytest.mark.parametrize(
    "make",
    [
        lambda: layers.ActivityRegularization(l2=1.0),
        lambda: layers.Dense(4, kernel_initializer="identity", activity_regularizer=keras.regularizers.L2(1.0)),
    ],
)
def test_padding_adds_nothing_to_an_activity_penalty(make):
    (layer := make())(embedded(padded("post")[:1]))
    assert float(sum(layer.losses)) == pytest.approx((TABLE[SENTENCES[0]] ** 2).sum(), 1e-5)
