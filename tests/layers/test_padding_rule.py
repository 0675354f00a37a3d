"""Padding never changes a sample's result: it gives what it would give alone and unpadded."""

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers, ops
from tests.gradients import check_gradients, check_variable_gradients

CHANNELS, WIDTH = 4, 17


def pick(rng, *options):
    return options[rng.integers(len(options))]


def random_layer(rng):
    """A layer that keeps the number of channels."""
    size, stride, gap = pick(rng, 1, 2, 3, 4), pick(rng, 1, 1, 2, 3), pick(rng, 1, 1, 2)
    padding = pick(rng, "valid", "same", "causal", "full", "half", (2, 1))
    ending = {"activation": pick(rng, None, "relu", "tanh"), "bias_initializer": "random_normal"}
    window = {"strides": stride, "padding": padding, "dilation_rate": gap, "flip_kernel": pick(rng, False, True)}
    pooling = pick(rng, {}, {"padding": "same"}, {"padding": (size - 1, size // 2)}, {"ignore_border": False})
    makers = [
        lambda: layers.Conv1D(CHANNELS, size, groups=pick(rng, 1, 2), **window, **ending),
        lambda: layers.Conv1D(CHANNELS, size, **window, **ending),
        lambda: layers.DepthwiseConv1D(size, **window, **ending),
        lambda: layers.SeparableConv1D(CHANNELS, size, depth_multiplier=2, **window, **ending),
        lambda: layers.Conv1DTranspose(CHANNELS, size, stride, pick(rng, "valid", "same", (1, 0)), **ending),
        lambda: layers.MaxPooling1D(size, stride, **pooling),
        lambda: layers.AveragePooling1D(size, stride, count_include_pad=pick(rng, False, True), **pooling),
        lambda: layers.SumPooling1D(size, stride, **pooling),
        lambda: layers.DynamicKMaxPooling1D(pick(rng, 0.28, 0.5, 1), size),
        lambda: layers.ZeroPadding1D((size, stride - 1)),
        lambda: layers.Cropping1D((gap - 1, 1)),
        lambda: layers.UpSampling1D(gap),
        lambda: layers.Dense(CHANNELS, **ending),
        lambda: layers.TimeDistributed(layers.Dense(CHANNELS, **ending)),
        lambda: layers.BatchNormalization(beta_initializer="ones"),
        lambda: layers.Dropout(0.5),
    ]
    return pick(rng, *makers)()


def random_block(rng):
    """A function of one tensor: a layer, or branches that merge again."""
    kind = pick(rng, "layer", "layer", "layer", "layer", "residual", "shifted", "channels", "steps", "rows")
    if kind == "layer":
        return random_layer(rng)
    if kind == "steps":
        one, other, join = random_layer(rng), random_layer(rng), layers.Concatenate(axis=1)
        window = layers.MaxPooling1D(1)  # before any window, Concatenate keeps Keras's positions
        return lambda x: join([one(window(x)), other(x)])
    if kind == "rows":
        rows = layers.RowwiseConv1D(2, 3, pick(rng, "full", "valid", "same"), "tanh", bias_initializer="ones")
        fold, flatten = layers.Folding(), layers.TimeDistributed(layers.Flatten())
        return lambda x: flatten(fold(rows(x)))
    add, join, mix = layers.Add(), layers.Concatenate(), layers.Dense(CHANNELS)
    if kind == "shifted":  # one branch is moved to the left and the other is not
        grow, shrink = layers.Conv1D(CHANNELS, 3, padding="full"), layers.MaxPooling1D(3, 1)
        return lambda x: add([x, shrink(grow(x))])
    branch = layers.Conv1D(CHANNELS, 3, padding=pick(rng, "same", "causal"), bias_initializer="ones")
    return (lambda x: add([branch(x), x])) if kind == "residual" else lambda x: mix(join([x, branch(x)]))


def random_stack(rng):
    blocks = [random_block(rng) for _ in range(rng.integers(1, 5))]
    head = pick(rng, None, None, layers.GlobalMaxPooling1D(), layers.GlobalAveragePooling1D(), layers.KMaxPooling1D(3))

    def stack(x):
        for block in blocks:
            x = block(x)
        return x if head is None else head(x)

    return stack


def padded_batch(rng, lengths, holes):
    """Token ids, padded at the end, at the front or at both, and each sample on its own."""
    batch, samples = np.zeros((len(lengths), WIDTH), "int32"), []
    for row, length in zip(batch, lengths, strict=True):
        sample = rng.integers(1, 50, length)
        if holes and length > 2:
            sample[rng.integers(1, length - 1, 2)] = 0
        start = pick(rng, 0, WIDTH - length, rng.integers(WIDTH - length + 1))
        row[start : start + length] = sample
        samples.append(sample[None])
    return batch, samples


def real_steps(y, index):
    values = y.numpy()[index]
    return values if y.mask is None else values[y.mask.numpy()[index]]


@pytest.mark.parametrize("seed", range(150))
def test_a_random_stack_gives_each_sample_what_it_gives_alone(seed):
    rng = np.random.default_rng(seed)
    keras.utils.set_random_seed(seed)
    embed, stack = layers.Embedding(50, CHANNELS, "glorot_normal", mask_zero=True), random_stack(rng)
    ids = keras.Input((None,), dtype="int32")
    model = keras.Model(ids, stack(embed(ids)))
    batch, samples = padded_batch(rng, [WIDTH, 12, 9, 6, 3, 2, 1, 0], holes=seed % 3 == 0)
    together = model(batch)
    assert np.isfinite(together.numpy()).all()
    assert together.dtype == "float32"
    for index, sample in enumerate(samples[:-1]):
        alone = [model(sample)]
        if sample.all():
            try:  # the plain computation, with no mask anywhere
                alone.append(stack(ops.convert_to_tensor(embed.get_weights()[0][sample])))
            except ValueError as error:
                assert any(words in str(error) for words in ("larger than its input", "nothing would", "would crop"))
        for expected in alone:
            np.testing.assert_allclose(real_steps(together, index), real_steps(expected, 0), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(25))
def test_derivatives_through_a_random_masked_stack(seed):
    rng = np.random.default_rng(1000 + seed)
    keras.utils.set_random_seed(seed)
    keras.backend.set_floatx("float64")
    try:
        stack, smooth = random_stack(rng), layers.Conv1D(CHANNELS, 2, padding="same", activation="tanh")
        real = ops.convert_to_tensor(padded_batch(rng, [WIDTH, 9, 4, 1, 0], holes=True)[0] > 0)
        x = rng.standard_normal((*real.shape, CHANNELS))

        def function(x):
            return ops.sin(stack(smooth(x, mask=real)))

        function(x)
        check_gradients(function, x)
        check_variable_gradients(lambda: function(x), smooth.weights)
    finally:
        keras.backend.set_floatx("float32")


def masked(*rows):
    return layers.Masking()(np.array(rows, "float32")[..., None])


def ones(size, **arguments):
    return layers.Conv1D(1, size, kernel_initializer="ones", **arguments)


ROWS = [0, 0, 1, 2, 4], [1, 0, 2, 4, 0], [0, 0, 0, -3, 0], [0, 0, 0, 0, 0]


@pytest.mark.parametrize(
    ("layer", "values", "mask"),
    [
        (ones(2), [[3, 6, 0, 0], [1, 2, 6, 0], [0] * 4, [0] * 4], ["1100", "1110", "0000", "0000"]),
        (ones(2, strides=2), [[3, 0], [1, 6], [0, 0], [0, 0]], ["10", "11", "00", "00"]),
        (
            ones(3, padding="same"),
            [[0, 0, 3, 7, 6], [1, 3, 6, 6, 0], [0, 0, 0, -3, 0], [0] * 5],
            ["00111", "10110", "00010", "00000"],
        ),
        (
            layers.MaxPooling1D(2, padding="same"),
            [[2, 4, 0], [1, 4, 0], [-3, 0, 0], [0] * 3],
            ["110"] * 2 + ["100", "000"],
        ),
        (layers.AveragePooling1D(2), [[1.5, 0], [0.5, 3], [0, 0], [0, 0]], ["10", "11", "00", "00"]),
        (layers.KMaxPooling1D(2), [[2, 4], [2, 4], [-3, 0], [0, 0]], None),
        (layers.GlobalMaxPooling1D(keepdims=True), [[4], [4], [-3], [0]], None),
        (layers.GlobalAveragePooling1D(keepdims=True), [[7 / 3], [7 / 3], [-3], [0]], None),
        (ones(2, respect_mask=False), [[0, 1, 3, 6], [1, 2, 6, 4], [0, 0, -3, -3], [0] * 4], None),
        (layers.GlobalMaxPooling1D(keepdims=True, respect_mask=False), [[4], [4], [0], [0]], None),
        (layers.KMaxPooling1D(2, respect_mask=False), [[2, 4], [2, 4], [0, 0], [0, 0]], None),
    ],
)
def test_worked_examples(engine, layer, values, mask):
    y = layer(masked(*ROWS))
    np.testing.assert_allclose(y.numpy()[..., 0], values, rtol=1e-6)
    assert mask == (None if y.mask is None else ["".join(map(str, row)) for row in y.mask.numpy().astype(int)])


def test_a_sample_too_short_for_the_window_gives_zeros_and_no_bias():
    layer = layers.Conv1D(2, 7, bias_initializer="ones", activation="sigmoid")
    assert layer(masked([1, 2, 0], [0, 0, 0])).numpy().tolist() == [[[0, 0]]] * 2


def test_nan_as_padding_reaches_neither_result_nor_gradient():
    model = keras.Sequential([layers.Masking(np.nan), ones(2), layers.GlobalMaxPooling1D()])
    with keras.GradientTape() as tape:
        y = model(np.array([[[np.nan], [1], [2]], [[3], [4], [np.nan]]]))
    assert y.numpy().tolist() == [[3], [7]]
    assert tape.gradient(y, model.weights)[0].numpy().ravel().tolist() == [4, 6]


def test_a_mask_passes_into_and_out_of_a_nested_model():
    inner = keras.Sequential([keras.Input((None, 1)), ones(2)])
    model = keras.Sequential([keras.Input((5, 1)), layers.Masking(), inner, layers.GlobalAveragePooling1D()])
    assert model.predict(np.array(ROWS)[..., None], verbose=0).ravel().tolist() == [4.5, 3, 0, 0]


@pytest.mark.parametrize("merge", [layers.Add(), layers.Concatenate()])
def test_merging_a_moved_input_with_one_that_has_no_mask_is_refused(merge):
    x = masked([0, 0, 1, 2, 4])
    with pytest.raises(ValueError, match="line up"):
        merge([ones(2)(ones(2, padding="full")(x)), ones(1, respect_mask=False)(x)])


@pytest.mark.parametrize("combine", [lambda a, b: a + b, lambda a, b: b * a, lambda a, b: ops.concatenate([a, b], -1)])
def test_an_op_refuses_inputs_that_no_longer_line_up(combine):
    grow, shrink = ones(2, padding="full"), ones(2)
    x = masked([1, 2, 4, 0, 0])
    assert combine(shrink(grow(x)), x).shape[:2] == (1, 5)
    x = masked([0, 0, 1, 2, 4])
    with pytest.raises(ValueError, match="line up"):
        combine(shrink(grow(x)), x)


def test_batch_normalization_learns_nothing_from_padding():
    layer = layers.BatchNormalization(momentum=0)
    layer(masked(*ROWS), training=True)
    real = np.array([1, 2, 4, 1, 2, 4, -3])
    np.testing.assert_allclose([layer.moving_mean[0], layer.moving_variance[0]], [real.mean(), real.var()], rtol=1e-6)


def test_padding_counts_for_nothing_in_a_loss_over_steps():
    model = keras.Sequential(
        [layers.Embedding(9, 4, mask_zero=True), layers.Conv1D(3, 3, padding="same", activation="softmax")]
    )
    model.compile("sgd", "sparse_categorical_crossentropy", metrics=["accuracy"])
    alone = model.test_on_batch([[3, 1, 4]], [[2, 0, 1]])
    np.testing.assert_allclose(model.test_on_batch([[0, 3, 1, 4, 0]], [[1, 2, 0, 1, 1]]), alone, rtol=1e-6)


def merged(merge, other):
    return lambda x: merge([x, other(x)])


def unmasked(x):
    """A sequence as long as this one, with no mask, as a position embedding is."""
    return ops.ones(x.shape)


def attention_pooling(x):
    scores = layers.Activation("softmax")(layers.Flatten()(layers.Dense(1, kernel_initializer="ones")(x)))
    return layers.Multiply()([x, layers.Permute((2, 1))(layers.RepeatVector(CHANNELS)(scores))])


def attention_by_hand(x):
    return layers.Dot((2, 1))([layers.Softmax()(layers.Dot(2)([x, x])), x])


def chains():
    conv, same = layers.Conv1D(CHANNELS, 3, padding="full"), layers.Conv1D(CHANNELS, 3, padding="same")
    backwards, swap = layers.GRU(CHANNELS, go_backwards=True, return_sequences=True), layers.Permute((2, 1))
    first = layers.Conv1D(CHANNELS, 2, strides=2, padding="same", data_format="channels_first")
    twice, forwards = merged(layers.Concatenate(1), lambda x: x), layers.LSTM(2, return_sequences=True)
    return {
        "add without a mask": [merged(layers.Add(), unmasked)],
        "join without a mask": [merged(layers.Concatenate(), unmasked)],
        "joined steps": [twice, conv],
        "joined steps that stay": [twice, merged(layers.Add(), same), twice, forwards, layers.MaxPooling1D()],
        "backwards": [backwards, conv],
        "backwards beside forwards": [merged(layers.Add(), backwards)],
        "there and back": [swap, layers.ReLU(), swap, conv],
        "channels first": [swap, first, layers.BatchNormalization(1), swap],
        "as an image": [layers.Reshape((-1, CHANNELS, 1)), layers.Conv2D(2, (2, CHANNELS)), layers.Reshape((-1, 2))],
        "masked twice": [layers.Masking()],
        "attention pooling": [attention_pooling],
        "attention by hand": [attention_by_hand],
    }


@pytest.mark.parametrize("name", chains())
def test_a_mask_passes_from_layer_to_layer(name):
    def pooled(x):
        for link in links:
            x = link(x)
        return layers.GlobalAveragePooling1D()(x).numpy()

    links, embed = chains()[name], layers.Embedding(50, CHANNELS, "random_normal", mask_zero=True)
    batch, samples = padded_batch(np.random.default_rng(0), [WIDTH, 12, 9, 6, 5, 3], holes=False)
    alone = [pooled(embed(sample).with_mask(None))[0] for sample in samples]
    np.testing.assert_allclose(pooled(embed(batch)), alone, rtol=1e-4, atol=1e-7)


def test_a_sample_that_is_all_padding_is_attended_to_as_zeros():
    layer, query = layers.MultiHeadAttention(1, 2, bias_initializer="ones"), np.ones((1, 2, 1))
    np.testing.assert_array_equal(layer(query, masked([0, 0, 0])), 1)


def test_pooling_an_image_refuses_a_window_that_only_the_padding_fills():
    with pytest.raises(ValueError, match="window of 5 steps, got one of 3"):
        layers.MaxPooling2D((5, 1))(layers.Reshape((5, 1, 1))(masked([1, 2, 3, 0, 0])))


def test_batch_normalization_of_frames_learns_nothing_from_padding():
    layer = layers.BatchNormalization(momentum=0)
    layers.TimeDistributed(layer)(layers.Reshape((-1, 1, 1, 1))(masked([2, 4, 0])), training=True)
    assert layer.moving_mean.tolist() == [3]


def test_a_lambda_that_loses_the_mask_is_refused_unless_told_to():
    def blur(x):
        return ops.image.resize(x[..., None], (2, x.shape[2]))[..., 0]

    with pytest.raises(ValueError, match="respect_mask=False"):
        layers.Lambda(blur)(masked(*ROWS))
    assert layers.Lambda(blur, respect_mask=False)(masked(*ROWS)).mask is None
    assert layers.Lambda(lambda x: 2 * x, respect_mask=False)(masked(*ROWS)).mask is None
