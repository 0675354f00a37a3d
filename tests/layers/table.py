"""Cases of every public layer: `CASES`, by id. Adding a layer is one class and a row here."""

from collections import Counter

from tests.layers.cases import Inner, drawn, masked, row

FIRST = "channels_first"


def described(*roles, activity=True):
    """An initializer, a regularizer and a constraint for each weight, which all differ from their defaults."""
    arguments = {}
    for index, role in enumerate(roles):
        arguments[f"{role}_initializer"] = "he_normal" if index % 2 else "random_uniform"
    return arguments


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
    row("Conv1D", masked(7, 3), filters=2, kernel_size=3, respect_mask=False, keras=False),
    row("Conv2D", (7, 9, 1), filters=17, kernel_size=3, activation="relu"),
    row("Conv2D", (8, 7, 4), filters=6, kernel_size=(2, 3), strides=(3, 2), padding="same", groups=2, **KERNEL),
    row("Conv2D", (3, 7, 8), filters=2, kernel_size=2, dilation_rate=(2, 3), data_format=FIRST, activation="softmax"),
    row("Conv2D", (5, 6, 3), filters=2, kernel_size=(3, 2), padding=((0, 2), 1), activation="relu", **OWN),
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
]

SENTENCE = [
    row("RowwiseConv1D", (7, 5), filters=3, kernel_size=4, activation="tanh", keras=False, **KERNEL),
    row("RowwiseConv1D", masked(7, 5), filters=2, kernel_size=3, use_bias=False, keras=False),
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
    row("Cropping3D", (3, 4, 5, 2), cropping=1),
    row("UpSampling1D", (5, 3), size=3),
    row("UpSampling2D", (2, 3, 5), size=(3, 2), data_format=FIRST),
    row("UpSampling2D", (3, 5, 2), size=(2, 3), interpolation="bilinear"),
    row("UpSampling3D", (2, 3, 2, 3), size=(1, 2, 3)),
]

ACTIVATION = [
    row("Activation", (5, 3), activation="gelu"),
    row("Activation", (5, 6), activation="glu"),
    row("ReLU", (5, 17)),
    row("ReLU", (5, 7), max_value=1.2, negative_slope=0.1, threshold=0.3),
    row("Softmax", (5, 17)),
    row("Softmax", (3, 4, 5), axis=[1, 3]),
]

NOISE = [
    row("Dropout", (5, 17), rate=0.3, random=True),
    row("Dropout", (5, 7), rate=0.5, noise_shape=(None, 1, 7), seed=3, random=True),
]

NORMALIZATION = [
    row("BatchNormalization", (4, 5, 17)),
    row("BatchNormalization", (3, 5), axis=1, momentum=0.6, epsilon=0.1, synchronized=True, **AFFINE),
    row("BatchNormalization", masked(5, 3), momentum=0.5, center=False, moving_mean_initializer="ones"),
    row("BatchNormalization", (7,), scale=False, moving_variance_initializer="zeros"),
]

RESHAPING = [
    row("Flatten", (3, 5, 2)),
    row("Flatten", (3, 5, 2), data_format=FIRST),
    row("Reshape", (3, 5, 2), target_shape=(-1, 3)),
]

MERGE = [
    row("Add", (5, 3), (5, 3), (1, 3)),
    row("Add", masked(5, 3), masked(5, 3)),
    row("Concatenate", (5, 3), (5, 2), (5, 1)),
    row("Concatenate", masked(5, 3), (2, 3), axis=1),
]

_ROWS = DENSE + CONVOLUTION + POOLING + SENTENCE + BORDERS + ACTIVATION + NOISE + NORMALIZATION + RESHAPING + MERGE


def _by_id(rows):
    seen = Counter()
    for case in rows:
        seen[case.name] += 1
        yield f"{case.name}-{seen[case.name]}", case


CASES = dict(_by_id(_ROWS))
