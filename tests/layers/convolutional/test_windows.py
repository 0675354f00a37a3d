"""Convolution and pooling layers against plain loops: shapes, values and every gradient."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from layerkit.backend.dispatch import Trace
from tests import references
from tests.layers.test_padding_rule import pick


def assert_layer_agrees(layer, x, reference, rng):
    """`reference(x, *weights)` is channels-last, and returns as those of `tests.references` do."""
    is_first = layer.data_format == "channels_first"
    to_layer, from_layer = (
        (lambda a, s=s, t=t: np.moveaxis(a, s, t) if is_first else a) for s, t in ((-1, 1), (1, -1))
    )
    given = ops.convert_to_tensor(to_layer(x), "float32")
    inferred = layer(keras.Input(given.shape[1:])).shape
    layer.set_weights([rng.standard_normal(weight.shape) for weight in layer.weights])
    with keras.GradientTape() as tape:
        tape.watch(given)
        y = layer(given)
    expected, gradients = reference(from_layer(given.numpy()), *layer.get_weights())
    assert (None, *to_layer(expected).shape[1:]) == inferred
    dy = rng.standard_normal(expected.shape)
    dx, *dweights = tape.gradient(y, [given, *layer.weights], to_layer(dy))
    found = [from_layer(y.numpy()), from_layer(dx.numpy()), *dweights]
    for one, other in zip(found, [expected, *gradients(dy)], strict=True):
        np.testing.assert_allclose(one, other, atol=2e-5 * max(np.abs(other).max(), 1), rtol=0)


def with_ending(linear, relu):
    def reference(x, *weights):
        y, gradients = linear(x, *weights[:-1])
        y, leading = y + weights[-1], tuple(range(y.ndim - weights[-1].ndim))
        passes = (y > 0) | (not relu)
        return y * passes, lambda dy: (*gradients(dy * passes), (dy * passes).sum(leading))

    return reference


def separable(x, depthwise, pointwise, **window):
    middle, first = references.depthwise_conv(x, depthwise, **window)
    y, second = references.conv(middle, pointwise)
    return y, lambda dy: (*first(second(dy)[0]), second(dy)[1])


CONVOLUTIONS = [
    *((f"Conv{rank}D", references.conv, {"filters": 6, "groups": groups}) for rank in (1, 2, 3) for groups in (1, 2)),
    *((f"Conv{rank}DTranspose", references.conv_transpose, {"filters": 3}) for rank in (1, 2, 3)),
    *((f"DepthwiseConv{rank}D", references.depthwise_conv, {"depth_multiplier": rank}) for rank in (1, 2)),
    *((f"SeparableConv{rank}D", separable, {"filters": 3, "depth_multiplier": 3 - rank}) for rank in (1, 2)),
    *((f"LocallyConnected{rank}D", references.local_conv, {"filters": 3}) for rank in (1, 2)),
]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("name", "linear", "arguments"), CONVOLUTIONS)
def test_convolutions(engine, name, linear, arguments, seed):
    cls, rng = getattr(layers, name), np.random.default_rng([seed, *name.encode()])
    size, strides, gaps = (rng.integers(1, top, cls.rank).tolist() for top in (4 if cls.rank < 3 else 3, 4, 3))
    uneven = [tuple(pair) for pair in rng.integers(0, 2, (cls.rank, 2)).tolist()]
    padding = pick(rng, "valid", "same", "causal", "full", "half", uneven)
    window = {"strides": strides, "padding": padding, "dilation_rate": gaps, "flip_kernel": pick(rng, False, True)}
    activation, data_format = pick(rng, None, "relu"), pick(rng, "channels_last", "channels_first")
    layer = cls(
        kernel_size=size, activation=activation, data_format=data_format, untie_biases=seed % 2, **window, **arguments
    )
    x = rng.standard_normal((2, *(rng.integers(5, 8, cls.rank) if cls.rank < 3 else (3, 4, 3)), 4))
    assert_layer_agrees(layer, x, with_ending(lambda *arrays: linear(*arrays, **window), bool(activation)), rng)


@pytest.mark.parametrize("padding", ["valid", "same", "causal", "full", "half", [(1, 3)]])
@pytest.mark.parametrize("maps", [(), (3,)])
def test_rowwise_convolution(engine, padding, maps):
    rng, is_odd = np.random.default_rng(0), len(padding) % 2 == 1

    def linear(x, kernel):
        y, gradients = references.rowwise_conv(x.reshape(2, 6, -1, 5), kernel, padding, is_odd)
        return y, lambda dy: (gradients(dy)[0].reshape(x.shape), gradients(dy)[1])

    layer = layers.RowwiseConv1D(2, 4, padding, "relu", flip_kernel=is_odd, untie_biases=not is_odd)
    assert_layer_agrees(layer, rng.standard_normal((2, 6, *maps, 5)), with_ending(linear, True), rng)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("rank", [1, 2, 3])
@pytest.mark.parametrize("kind", ["max", "average", "sum"])
def test_pooling(engine, kind, rank, seed):
    rng = np.random.default_rng([seed, rank])
    size, strides = rng.integers(1, 4, (2, rank)).tolist()
    border = [{}, {"padding": "same"}, {"padding": [(n - 1, n // 2) for n in size]}, {"ignore_border": False}][seed % 4]
    arguments = {"pool_size": size, "strides": pick(rng, strides, None), **border}
    if kind == "average":
        arguments["count_include_pad"] = pick(rng, False, True)
    cls = getattr(layers, f"{kind.title()}Pooling{rank}D")
    layer = cls(**arguments, data_format=pick(rng, "channels_last", "channels_first"))
    x = rng.integers(-3, 1, (2, *rng.integers(3, 6, rank), 2))  # with ties, and never above the padding
    assert_layer_agrees(layer, x, lambda x: references.pool(kind, x, **arguments), rng)


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("size", [(5,), (3, 4), (2, 3, 2)])
@pytest.mark.parametrize("kind", ["max", "average"])
def test_global_pooling(engine, kind, size, data_format):
    rng = np.random.default_rng(0)
    layer = getattr(layers, f"Global{kind.title()}Pooling{len(size)}D")(data_format, keepdims=True)
    assert_layer_agrees(layer, rng.integers(-3, 1, (2, *size, 3)), lambda x: references.pool(kind, x, size), rng)


@pytest.mark.parametrize("k", [1, 3, 7, 9])
@pytest.mark.parametrize(
    ("rest", "data_format"), [((3,), "channels_last"), ((2, 3), "channels_last"), ((3,), "channels_first")]
)
def test_k_max_pooling(engine, k, rest, data_format):
    rng = np.random.default_rng(k)
    layer = layers.KMaxPooling1D(k, data_format=data_format)
    assert_layer_agrees(layer, rng.integers(-3, 3, (2, 7, *rest)), lambda x: references.k_max_pool(x, k), rng)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_padding_cropping_and_upsampling(rank):
    x, pairs = np.random.default_rng(0).random((2, *[3] * rank, 2), "float32"), [(1, 2), (0, 1), (2, 0)][:rank]
    pad, crop, enlarge = (getattr(layers, f"{kind}{rank}D") for kind in ("ZeroPadding", "Cropping", "UpSampling"))
    amounts = pairs if rank > 1 else pairs[0]
    padded = pad(amounts)(x)
    np.testing.assert_array_equal(padded, np.pad(x, [(0, 0), *pairs, (0, 0)]))
    np.testing.assert_array_equal(crop(amounts)(padded), x)
    np.testing.assert_array_equal(enlarge(2)(x), np.kron(x, np.ones((1, *[2] * rank, 1))))


def test_time_distributed_convolves_all_steps_in_one_call():
    x, layer = np.random.default_rng(0).random((2, 3, 5, 4, 2)), layers.TimeDistributed(layers.Conv2D(3, 2))
    assert layer(keras.Input((None, 5, 4, 2))).shape == (None, None, 4, 3, 3)
    with Trace() as calls:
        y = layer(x)
    assert [call.rows for call in calls if call.name == "conv"] == [6]
    for step in range(3):
        np.testing.assert_allclose(y[:, step], references.conv(x[:, step], layer.get_weights()[0])[0], atol=1e-6)


def test_time_distributed_takes_a_model_and_words_within_sentences():
    words = keras.Sequential([layers.Embedding(9, 4, mask_zero=True), layers.Conv1D(3, 2), layers.GlobalMaxPool1D()])
    model = keras.Sequential([keras.Input((None, None), dtype="int32"), layers.TimeDistributed(words)])
    y = model([[[1, 2, 3, 0], [0, 0, 4, 5]]])
    np.testing.assert_allclose(y[0], [words([[1, 2, 3]])[0], words([[4, 5]])[0]], atol=1e-7)


@pytest.mark.parametrize("untie_biases", [False, True])
def test_the_atari_network_learns(untie_biases):
    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((84, 84, 4)),
            layers.Conv2D(16, 8, strides=4, activation="relu", untie_biases=untie_biases),
            layers.Conv2D(32, 4, strides=2, activation="relu", untie_biases=untie_biases),
            layers.Flatten(),
            layers.Dense(256, activation="relu"),
            layers.Dense(4),
        ]
    )
    biases = [layer.bias for layer in model.layers[:2]]
    assert [bias.shape for bias in biases] == ([(20, 20, 16), (9, 9, 32)] if untie_biases else [(16,), (32,)])
    frames = np.zeros((4, 84, 84, 4), "float32")
    for action, frame in enumerate(frames):
        frame[20 * action : 20 * action + 20] = 1
    model.compile(keras.optimizers.Adam(3e-4), "mse")
    losses = model.fit(frames, np.eye(4), epochs=15, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 10
    assert model.predict_on_batch(frames).argmax(1).tolist() == [0, 1, 2, 3]
    assert all(bias.numpy().std() > 0 for bias in biases)
