"""Cases of every public layer: `CASES`, by id. Adding a layer is one class and a row here."""

from collections import Counter

from tests.layers.cases import Inner, drawn, masked, row
from tests.layers.preprocessing.table import IMAGE, TOKENS

FIRST = "channels_first"
L1 = {"class_name": "L1", "config": {"l1": 0.03}}
SMALL_NORM = {"class_name": "MaxNorm", "config": {"max_value": 0.4}}


def described(*roles, activity=True):
    """An initializer, a regularizer and a constraint for each weight, which all differ from their defaults."""
    arguments = {"activity_regularizer": "l2"} if activity else {}
    for index, role in enumerate(roles):
        arguments[f"{role}_initializer"] = "he_normal" if index % 2 else "random_uniform"
        arguments[f"{role}_regularizer"] = "l2" if index % 2 else L1
        arguments[f"{role}_constraint"] = "non_neg" if index % 2 else SMALL_NORM
    return arguments


def cube_of_front(x, count=2):
    return x[..., :count] ** 3


def same_mask(inputs, mask):
    return mask


def from_states(layer, x, *states):
    return layer(x, initial_state=list(states))


def attend(**arguments):
    return lambda layer, *inputs: layer(*inputs, **arguments)


def attend_to_list(layer, *inputs):
    return layer(list(inputs), use_causal_mask=True, return_attention_scores=True)


def there_and_back(layer, ids):
    return layer(layer(ids), reverse=True)


def one_step(cell, x, *states):
    return cell(x, list(states))


KERNEL = described("kernel", "bias")
DEPTHWISE = described("depthwise", "bias")
SEPARABLE = described("depthwise", "pointwise", "bias")
AFFINE = described("gamma", "beta", activity=False)
OWN = {"keras": False, "flip_kernel": True, "untie_biases": True}

DENSE = [
    row("Dense", (7,), units=5, activation="relu"),
    row("Dense", (3, 17), units=1, use_bias=False),
    row("Dense", masked(5, 3), units=19, activation="tanh", **KERNEL),
    row("Embedding", drawn(range(11), 5), input_dim=11, output_dim=3, **described("embeddings", activity=False)),
    row("Embedding", drawn(range(3), 2, 4), input_dim=3, output_dim=17, mask_zero=True),
    row("Dense", (7,), units=5, lora_rank=2, lora_alpha=3),
    row("TernaryDense", (7,), units=5, activation="tanh", inexact=True, **KERNEL),
    row("TernaryDense", masked(5, 3), units=2, threshold=0.2, use_bias=False, inexact=True),
    row("Embedding", drawn(range(11), 5), input_dim=11, output_dim=3, lora_rank=2, lora_alpha=1),
    row("ReversibleEmbedding", drawn(range(7), 5), input_dim=7, output_dim=3, mask_zero=True, keras=False),
    row("ReversibleEmbedding", (5, 3), input_dim=7, output_dim=3, logit_soft_cap=0.5, call=attend(reverse=True)),
    row(
        "ReversibleEmbedding",
        drawn(range(7), 5),
        input_dim=7,
        output_dim=3,
        tie_weights=False,
        reverse_dtype=None,
        call=there_and_back,
        **described("embeddings", activity=False),
    ),
    row("Masking", (5, 3), mask_value=2.0),
    row("TimeDistributed", (3, 5, 6, 2), layer=Inner("Conv2D", filters=3, kernel_size=2, activation="relu")),
    row("TimeDistributed", masked(5, 3), layer=Inner("Dense", units=2)),
]

CONVOLUTION = [
    row("Conv1D", (11, 3), filters=5, kernel_size=4, strides=3, padding="same", activation="relu", **KERNEL),
    row("Conv1D", (11, 6), filters=9, kernel_size=3, padding="causal", dilation_rate=2, groups=3, use_bias=False),
    row("Conv1D", (3, 8), filters=2, kernel_size=3, data_format=FIRST),
    row("Conv1D", (9, 3), filters=2, kernel_size=3, strides=2, dilation_rate=2, padding="full", **OWN),
    row("Conv1D", masked(7, 3), filters=2, kernel_size=3, strides=2, padding="same", keras=False),
    row("Conv1D", masked(7, 3), filters=2, kernel_size=3, respect_mask=False),
    row("Conv2D", (7, 9, 1), filters=17, kernel_size=3, activation="relu"),
    row("Conv2D", (8, 7, 4), filters=6, kernel_size=(2, 3), strides=(3, 2), padding="same", groups=2, **KERNEL),
    row("Conv2D", (3, 7, 8), filters=2, kernel_size=2, dilation_rate=(2, 3), data_format=FIRST, activation="softmax"),
    row("Conv2D", (5, 6, 3), filters=2, kernel_size=(3, 2), padding=((0, 2), 1), activation="relu", **OWN),
    row("Conv2D", (5, 4, 3), filters=4, kernel_size=2, activation="relu", lora_rank=2, lora_alpha=4),
    row("Conv3D", (4, 5, 6, 2), filters=3, kernel_size=(2, 3, 2), strides=(1, 2, 3), padding="same"),
    row("Conv3D", (2, 4, 5, 3), filters=3, kernel_size=2, padding="half", data_format=FIRST, keras=False),
    row("Conv1DTranspose", (5, 3), filters=2, kernel_size=4, strides=3, padding="same", activation="relu", **KERNEL),
    row("Conv1DTranspose", (5, 3), filters=2, kernel_size=3, dilation_rate=2, use_bias=False),
    row("Conv2DTranspose", (3, 4, 3), filters=5, kernel_size=(3, 2), strides=(2, 3)),
    row("Conv2DTranspose", (3, 4, 3), filters=2, kernel_size=3, strides=2, padding="same", output_padding=1),
    row("Conv2DTranspose", (2, 3, 4), filters=3, kernel_size=3, strides=2, data_format=FIRST, **OWN),
    row("Conv3DTranspose", (2, 3, 2, 3), filters=2, kernel_size=(2, 1, 3), strides=2, padding="same"),
    row("DepthwiseConv1D", (9, 3), kernel_size=4, strides=2, padding="same", depth_multiplier=2, **DEPTHWISE),
    row("DepthwiseConv2D", (6, 7, 17), kernel_size=(3, 2), dilation_rate=2, activation="relu"),
    row("DepthwiseConv2D", (3, 6, 5), kernel_size=2, data_format=FIRST, use_bias=False),
    row("DepthwiseConv2D", (4, 5, 3), kernel_size=2, **OWN),
    row("SeparableConv1D", (9, 3), filters=5, kernel_size=3, strides=2, depth_multiplier=2, **SEPARABLE),
    row("SeparableConv2D", (6, 7, 3), filters=4, kernel_size=2, padding="same", dilation_rate=2, activation="relu"),
    row("SeparableConv2D", (3, 6, 5), filters=2, kernel_size=3, data_format=FIRST, use_bias=False),
    row("SeparableConv2D", (4, 5, 3), filters=2, kernel_size=2, **OWN),
    row("LocallyConnected1D", (9, 3), filters=2, kernel_size=3, strides=2, activation="relu", keras=False, **KERNEL),
    row("LocallyConnected1D", (7, 2), filters=3, kernel_size=2, dilation_rate=2, use_bias=False, keras=False),
    row("LocallyConnected2D", (2, 4, 5), filters=3, kernel_size=(2, 3), padding="same", data_format=FIRST, **OWN),
]

POOLING = [
    row("MaxPooling1D", (11, 3), pool_size=3, strides=2, padding="same"),
    row("MaxPooling1D", masked(7, 3), pool_size=2, keras=False),
    row("MaxPooling2D", (7, 9, 17), pool_size=2),
    row("MaxPooling2D", (3, 7, 8), pool_size=(2, 3), strides=(3, 1), data_format=FIRST),
    row("MaxPooling2D", (7, 8, 2), pool_size=3, ignore_border=False, keras=False),
    row("MaxPooling3D", (4, 5, 3, 2), pool_size=(2, 3, 1), padding="same"),
    row("AveragePooling1D", (11, 3), pool_size=4, strides=3, padding="same"),
    row("AveragePooling2D", (3, 7, 8), pool_size=(2, 3), strides=2, data_format=FIRST),
    row("AveragePooling2D", (5, 6, 3), pool_size=3, padding=1, count_include_pad=True, keras=False),
    row("AveragePooling3D", (4, 5, 3, 2), pool_size=2, padding="same"),
    row("SumPooling1D", (11, 3), pool_size=3, strides=2, keras=False),
    row("SumPooling2D", (2, 5, 7), pool_size=2, padding="same", data_format=FIRST, keras=False),
    row("SumPooling3D", (3, 5, 4, 2), pool_size=2, ignore_border=False, keras=False),
    row("GlobalMaxPooling1D", (7, 3)),
    row("GlobalMaxPooling1D", masked(7, 3), keras=False),
    row("GlobalMaxPooling2D", (3, 4, 5), data_format=FIRST, keepdims=True),
    row("GlobalMaxPooling3D", (2, 3, 4, 5)),
    row("GlobalAveragePooling1D", masked(7, 3)),
    row("GlobalAveragePooling2D", (4, 5, 17), keepdims=True),
    row("GlobalAveragePooling3D", (2, 3, 4, 5), data_format=FIRST),
    row("AdaptiveMaxPooling1D", (7, 3), output_size=3),
    row("AdaptiveMaxPooling2D", (3, 7, 5), output_size=(3, 2), data_format=FIRST),
    row("AdaptiveMaxPooling3D", (4, 3, 5, 2), output_size=2),
    row("AdaptiveAveragePooling1D", (3, 7), output_size=4, data_format=FIRST),
    row("AdaptiveAveragePooling2D", (7, 5, 3), output_size=(3, 2)),
    row("AdaptiveAveragePooling3D", (4, 3, 5, 2), output_size=(3, 1, 2)),
]

SENTENCE = [
    row("RowwiseConv1D", (7, 5), filters=3, kernel_size=4, activation="tanh", keras=False, **KERNEL),
    row("RowwiseConv1D", masked(7, 5), filters=2, kernel_size=3, use_bias=False, keras=False),
    row("RowwiseConv1D", (4, 3), filters=1, kernel_size=1, data_format="channels_last", keras=False),
    row("RowwiseConv1D", (6, 2, 17), filters=3, kernel_size=2, padding="valid", activation="relu", **OWN),
    row("Folding", (5, 3, 6), keras=False),
    row("KMaxPooling1D", (9, 2, 17), k=4, keras=False),
    row("KMaxPooling1D", masked(5, 3), k=4, keras=False),
    row("DynamicKMaxPooling1D", masked(9, 3), factor=0.6, k_min=2, keras=False),
]

BORDERS = [
    row("ZeroPadding1D", (5, 3), padding=(1, 2)),
    row("ZeroPadding2D", (3, 4, 5), padding=((0, 2), (3, 1)), data_format=FIRST),
    row("ZeroPadding3D", (2, 3, 2, 3), padding=(1, 0, 2)),
    row("Cropping1D", (7, 3), cropping=(2, 0)),
    row("Cropping2D", (3, 6, 7), cropping=((0, 2), (3, 1)), data_format=FIRST),
    row("Cropping3D", (2, 3, 4, 5), cropping=1, data_format=FIRST),
    row("UpSampling1D", (5, 3), size=3),
    row("UpSampling2D", (2, 3, 5), size=(3, 2), data_format=FIRST),
    row("UpSampling2D", (3, 5, 2), size=(2, 3), interpolation="bilinear"),
    row("UpSampling3D", (3, 2, 3, 2), size=2, data_format=FIRST),
    row("UpSampling3D", (2, 3, 2, 3), size=(1, 2, 3)),
]

ACTIVATION = [
    row("Activation", (5, 3), activation="gelu"),
    row("Activation", (5, 6), activation="glu", keras=False),  # Keras promises the input's shape
    row("ReLU", (5, 17)),
    row("ReLU", (5, 7), max_value=1.2, negative_slope=0.1, threshold=0.3),
    row("Softmax", (5, 17)),
    row("Softmax", (3, 4, 5), axis=[1, 3]),
    row("LeakyReLU", (5, 17), negative_slope=0.15),
    row("PReLU", (5, 3)),
    row("PReLU", (4, 5, 3), shared_axes=[1, 2], **described("alpha", activity=False)),
    row("ELU", masked(5, 3), alpha=0.7),
]

NOISE = [
    row("Dropout", (5, 17), rate=0.3, random=True),
    row("Dropout", (5, 7), rate=0.5, noise_shape=(None, 1, 7), seed=3, random=True),
    row("SpatialDropout1D", masked(5, 7), rate=0.4, seed=1, random=True),
    row("SpatialDropout2D", (7, 3, 4), rate=0.4, data_format=FIRST, seed=2, random=True),
    row("SpatialDropout3D", (2, 3, 2, 5), rate=0.4, random=True),
    row("AlphaDropout", (5, 7), rate=0.3, noise_shape=(None, 1, 7), seed=4, random=True),
    row("GaussianDropout", (5, 7), rate=0.3, seed=5, random=True),
    row("GaussianNoise", (5, 7), stddev=0.3, seed=6, random=True),
]

CLIPPED = {"rmin": 0.7, "rmax": 1.5, "dmax": 0.4}
NORMALIZATION = [
    row("BatchNormalization", (4, 5, 17)),
    row("BatchNormalization", (3, 5), axis=1, momentum=0.6, epsilon=0.1, synchronized=False, **AFFINE),
    row("BatchNormalization", masked(5, 3), momentum=0.5, center=False, moving_mean_initializer="ones"),
    row("BatchNormalization", (7,), scale=False, moving_variance_initializer="zeros"),
    row("BatchNormalization", (4, 3), renorm=True, renorm_momentum=0.5, renorm_clipping=CLIPPED, inexact=True),
    # Keras on JAX forgets the normalised kernel after each step.
    row("SpectralNormalization", (7,), layer=Inner("Dense", units=3), power_iterations=2, inexact=True, keras=False),
    row("SpectralNormalization", (7, 2), layer=Inner("Conv1D", filters=3, kernel_size=2), inexact=True, keras=False),
    row("LayerNormalization", masked(5, 17)),
    row("LayerNormalization", (3, 4, 5), axis=[3, 1], epsilon=0.1, **AFFINE),
    row("LayerNormalization", (3, 5), axis=1, center=False),
    row("LayerNormalization", (7,), scale=False),
    row("LayerNormalization", (7,), rms_scaling=True),
    row("GroupNormalization", (4, 5, 6), groups=3, epsilon=0.1, **AFFINE),
    row("GroupNormalization", (6, 5), groups=2, axis=1, center=False),
    row("GroupNormalization", (5, 3), groups=-1, scale=False),
    row("GroupNormalization", masked(5, 4), groups=2, respect_mask=False),
    row("RMSNormalization", (5, 7)),
    row("RMSNormalization", (3, 4, 5), axis=[-2, -1], epsilon=0.1),
    row("UnitNormalization", (5, 7)),
    row("UnitNormalization", (3, 4, 5), axis=[1, 2]),
]

RESHAPING = [
    row("Flatten", (3, 5, 2)),
    row("Flatten", (3, 5, 2), data_format=FIRST),
    row("Reshape", (3, 5, 2), target_shape=(-1, 3)),
    row("Permute", (3, 5, 2), dims=(3, 1, 2)),
    row("Permute", masked(5, 3), dims=(2, 1), respect_mask=False),
    row("RepeatVector", (5,), n=3),
    row("Identity", masked(5, 3)),
    row("ActivityRegularization", (5, 3), l1=0.02, l2=0.05),
    row("Lambda", (5, 3), function=cube_of_front),
    row("Lambda", masked(5, 3), function=cube_of_front, output_shape=(5, 1), mask=same_mask, arguments={"count": 1}),
]

MERGE = [
    row("Add", (5, 3), (5, 3), (1, 3)),
    row("Add", masked(5, 3), masked(5, 3)),
    row("Add", masked(5, 3), (5, 3), respect_mask=False),
    row("Concatenate", (5, 3), (5, 2), (5, 1)),
    row("Concatenate", masked(5, 3), (2, 3), axis=1),
    row("Concatenate", masked(5, 3), (5, 2), respect_mask=False),
    row("Subtract", (5, 3), (3,)),
    row("Multiply", (4, 5, 3), (1, 1, 3), (4, 5, 1)),
    row("Multiply", masked(5, 3), (5, 3), respect_mask=False),
    row("Multiply", masked(5, 3), masked(5, 3)),
    row("Average", (7,), (7,), (7,)),
    row("Maximum", (5, 3), (5, 1)),
    row("Maximum", (5, 3), masked(5, 3), masked(5, 3), respect_mask=False),
    row("Minimum", masked(5, 3), masked(5, 3)),
    row("Dot", (7,), (7,), axes=-1, normalize=True),
    row("Dot", masked(5, 3), (2, 5), axes=(1, 2), keras=False),
    row("Dot", (2, 3, 4), (3,), axes=(-2, 1)),
    row("Dot", (2, 3, 4), (5, 3, 2), axes=2, normalize=True),
]

CELL = described("kernel", "recurrent", "bias", activity=False)
DROPPING = {"dropout": 0.3, "recurrent_dropout": 0.4, "seed": 7, "random": True}
EVERYTHING = {"return_sequences": True, "return_state": True, "go_backwards": True, "unroll": False, "stateful": False}
SQUASHES = {"activation": "softsign", "recurrent_activation": "hard_sigmoid"}
RECURRENT = [
    row("SimpleRNN", (5, 3), units=7, activation="relu", use_bias=False),
    row("SimpleRNN", (5, 3), (2,), units=2, call=from_states, activity_regularizer=None, **EVERYTHING, **CELL),
    row("SimpleRNN", (5, 3), units=4, **DROPPING),
    row("LSTM", masked(6, 3), units=5, unit_forget_bias=False, use_cudnn=False, activity_regularizer="l2", **CELL),
    row("LSTM", (5, 3), (2,), (2,), units=2, use_bias=False, call=from_states, **EVERYTHING, **SQUASHES),
    # Keras 3.16 loses the mask when it is also given states.
    row("LSTM", masked(5, 3), (2,), (2,), units=2, call=from_states, keras=False, **EVERYTHING),
    row("LSTM", (5, 3), units=17, **DROPPING),
    row("GRU", masked(6, 3), units=5, return_sequences=True, use_cudnn="auto", activity_regularizer="l2", **CELL),
    row("GRU", (5, 3), (2,), units=2, reset_after=False, call=from_states, **EVERYTHING, **SQUASHES),
    row("GRU", (5, 3), units=4, use_bias=False, **DROPPING),
    row("SimpleRNNCell", (3,), (4,), units=4, activation="elu", call=one_step, **CELL),
    row("SimpleRNNCell", (3,), (4,), units=4, use_bias=False, call=one_step, **DROPPING),
    row("LSTMCell", (3,), (4,), (4,), units=4, unit_forget_bias=False, call=one_step, **SQUASHES, **CELL),
    row("LSTMCell", (3,), (4,), (4,), units=4, use_bias=False, call=one_step, **DROPPING),
    row("GRUCell", (3,), (4,), units=4, reset_after=False, call=one_step, **SQUASHES, **CELL),
    row("GRUCell", (3,), (4,), units=4, use_bias=False, call=one_step, **DROPPING),
    row("StackedRNNCells", (3,), (4,), (2,), cells=[Inner("GRUCell", units=n) for n in (4, 2)], call=one_step),
    row(
        "RNN",
        masked(5, 3),
        cell=Inner("LSTMCell", units=2),
        zero_output_for_mask=True,
        respect_mask=False,
        **EVERYTHING,
    ),
    row("RNN", masked(5, 3), cell=[Inner("LSTMCell", units=n) for n in (4, 2)], return_sequences=True),
    row("Bidirectional", masked(6, 3), layer=Inner("LSTM", units=4, return_sequences=True)),
    row("Bidirectional", masked(6, 3), layer=Inner("GRU", units=3), merge_mode="ave"),
    row("Bidirectional", (4, 3), layer=Inner("SimpleRNN", units=3, return_sequences=True), merge_mode="mul"),
    row(
        "Bidirectional",
        (4, 3),
        (2,),
        (2,),
        layer=Inner("GRU", units=2, return_state=True),
        merge_mode=None,
        call=from_states,
    ),
    row(
        "Bidirectional",
        (4, 3),
        layer=Inner("LSTM", units=2),
        backward_layer=Inner("GRU", units=2, go_backwards=True),
        merge_mode="sum",
    ),
]

FORWARDS = {key: value for key, value in EVERYTHING.items() if key != "unroll"}
CONV_LSTM = [
    row("ConvLSTM1D", (3, 7, 2), filters=3, kernel_size=2, dilation_rate=2, use_bias=False, **FORWARDS, **SQUASHES),
    row(
        "ConvLSTM2D",
        (3, 2, 5, 4),
        filters=2,
        kernel_size=(2, 3),
        strides=2,
        padding="same",
        data_format=FIRST,
        unit_forget_bias=False,
        **CELL,
    ),
    row("ConvLSTM3D", (2, 3, 2, 3, 1), filters=2, kernel_size=2, **DROPPING),
]

HEADS = {"num_heads": 2, "key_dim": 3}
GROUPS = {"head_dim": 3, "num_query_heads": 4, "num_key_value_heads": 2}
ATTENTION = [
    row("EinsumDense", (5, 3), equation="abc,cde->abde", output_shape=(5, 2, 7), bias_axes="d", **KERNEL),
    row("EinsumDense", (5, 3), equation="...x,xy->...y", output_shape=4, bias_axes="y", activation="relu"),
    row("EinsumDense", (3, 5, 2), equation="ab...,cb->ac...", output_shape=4, bias_axes="c"),
    row("EinsumDense", (3,), equation="ab,bcd->acd", output_shape=(2, 4), lora_rank=2, lora_alpha=2),
    row("Attention", masked(5, 3), masked(6, 3), use_scale=True),
    row("Attention", (4, 3), (5, 2), (5, 3), score_mode="concat", use_scale=True, call=attend_to_list),
    row("Attention", (4, 3), (5, 3), dropout=0.3, seed=1, random=True),
    row("AdditiveAttention", (4, 3), masked(5, 3), use_scale=True, dropout=0.0),
    row("MultiHeadAttention", (4, 5), masked(6, 3), call=attend(), **HEADS, **KERNEL),
    row(
        "MultiHeadAttention",
        (5, 3),
        (5, 2),
        (5, 4),
        output_shape=(2, 3),
        sliding_window=3,
        use_gate=True,
        call=attend(use_causal_mask=True),
        **HEADS,
    ),
    row("MultiHeadAttention", masked(5, 3), masked(5, 3), call=attend(use_causal_mask=True), **HEADS),
    row("MultiHeadAttention", (4, 3), (4, 2), value_dim=5, call=attend(return_attention_scores=True), **HEADS),
    row("MultiHeadAttention", (2, 3, 4), (3, 2, 4), use_bias=False, flash_attention=False, call=attend(), **HEADS),
    row("MultiHeadAttention", (2, 3, 4), (2, 5, 4), attention_axes=2, call=attend(), **HEADS),
    row("MultiHeadAttention", (4, 5), (6, 3), dropout=0.3, seed=1, random=True, call=attend(), **HEADS),
    row("GroupedQueryAttention", (4, 5), masked(6, 5), call=attend(), flash_attention=False, **GROUPS, **KERNEL),
    row("GroupedQueryAttention", (5, 3), (5, 3), sliding_window=2, use_gate=True, call=attend(), **GROUPS),
    row("GroupedQueryAttention", (4, 3), (4, 3), use_bias=False, call=attend(use_causal_mask=True), **GROUPS),
    row("GroupedQueryAttention", (4, 5), (6, 5), dropout=0.3, seed=1, random=True, call=attend(), **GROUPS),
]

_ROWS = DENSE + CONVOLUTION + POOLING + SENTENCE + BORDERS + ACTIVATION + NOISE + NORMALIZATION + RESHAPING + MERGE
_ROWS += RECURRENT + CONV_LSTM + ATTENTION + IMAGE + TOKENS


def _by_id(rows):
    seen = Counter()
    for case in rows:
        seen[case.name] += 1
        yield f"{case.name}-{seen[case.name]}", case


CASES = dict(_by_id(_ROWS))
