"""The rows of the layer table for preprocessing."""

from tests.layers.cases import Inner, drawn, row

FIRST = "channels_first"
WARP = {"fill_mode": "constant", "fill_value": 0.5, "interpolation": "nearest", "data_format": FIRST, "seed": 8}
RANGE = {"value_range": (-2, 3), "seed": 1, "random": True}
ON_FIRST = {"data_format": FIRST, "seed": 2, "random": True}
POLICY = {"value_range": (-2, 3), "factor": (0.2, 0.6), "interpolation": "bilinear", **ON_FIRST}
JITTER = {"brightness_factor": 0.1, "contrast_factor": 0.2, "saturation_factor": (0.3, 0.6), "hue_factor": 0.3}
IMAGE = [
    row("Rescaling", (4, 5, 3), scale=1 / 127.5, offset=-1),
    row("Rescaling", (4, 5, 3), scale=[0.5, 2, 3], offset=[1, 0, -1]),
    row("Normalization", (4, 5, 3)),
    row("Normalization", (4, 5, 3), axis=(1, 3), invert=True),
    row("Normalization", (2, 3), mean=[1, 0, -2], variance=[4, 0.5, 2]),
    row("Normalization", (5,), axis=None, mean=0.5, variance=3),
    row("Resizing", (5, 7, 3), height=8, width=4),
    row("Resizing", (2, 11, 9), height=4, width=5, interpolation="bicubic", antialias=True, data_format=FIRST),
    row("Resizing", (5, 9, 2), height=3, width=3, interpolation="nearest", crop_to_aspect_ratio=True),
    row("Resizing", (4, 8, 2), height=5, width=5, pad_to_aspect_ratio=True, fill_mode="constant", fill_value=2.0),
    row("CenterCrop", (7, 8, 3), height=4, width=5),
    row("CenterCrop", (2, 4, 9), height=6, width=7, data_format=FIRST),
    row("RandomFlip", (4, 5, 3), random=True),
    row("RandomFlip", (3, 4, 5), mode="horizontal", seed=1, data_format=FIRST, random=True),
    # At inference Keras 3.16 returns the whole image, against its own manual and its own output shape.
    row("RandomCrop", (2, 19, 23), height=4, width=5, seed=1, data_format=FIRST, random=True, keras=False),
    row("RandomTranslation", (5, 7, 3), height_factor=0.3, width_factor=(-0.1, 0.4), random=True),
    row("RandomTranslation", (2, 5, 7), height_factor=(0.1, 0.5), width_factor=0.3, random=True, **WARP),
    row("RandomRotation", (5, 7, 3), factor=0.2, fill_mode="wrap", random=True),
    row("RandomRotation", (2, 5, 7), factor=(0.1, 0.4), random=True, **WARP),
    row("RandomZoom", (5, 7, 3), height_factor=0.3, fill_mode="nearest", random=True),
    row("RandomZoom", (2, 5, 7), height_factor=(-0.4, 0.1), width_factor=0.5, random=True, **WARP),
    row("RandomContrast", (5, 7, 3), factor=(0.2, 0.5), value_range=(-1, 2), seed=1, random=True),
    row("RandomBrightness", (5, 7, 3), factor=0.2, value_range=(-1, 2), seed=1, random=True),
    row("RandomShear", (2, 5, 7), x_factor=0.3, y_factor=(0.1, 0.2), random=True, **WARP),
    row("RandomPerspective", (2, 5, 7), factor=(0.5, 1), scale=0.8, interpolation="bilinear", fill_value=1, **ON_FIRST),
    row(
        "RandomElasticTransform",
        (2, 9, 7),
        factor=(1, 1),
        scale=(0.9, 1),
        **RANGE | WARP | {"interpolation": "bilinear"},
    ),
    row("RandomSaturation", (3, 4, 5), factor=(0.2, 0.8), **RANGE | ON_FIRST),
    row("RandomHue", (4, 5, 3), factor=0.9, **RANGE),
    row("RandomColorDegeneration", (4, 5, 3), factor=0.9, **RANGE),
    row("RandomSharpness", (4, 5, 2), factor=1, **RANGE),
    row("RandomPosterization", (4, 5, 2), factor=(2, 6), **RANGE),
    row("RandomInvert", (2, 4, 5), factor=1, **RANGE | ON_FIRST),
    row("RandomGrayscale", (3, 4, 5), factor=0.5, **ON_FIRST),
    row("Solarization", (4, 5, 2), addition_factor=0.1, threshold_factor=(0.4, 0.8), **RANGE),
    row("RandomColorJitter", (3, 4, 5), **JITTER, **RANGE | ON_FIRST),
    row("RandomGaussianBlur", (2, 4, 5), factor=(0.5, 1), kernel_size=(3, 5), sigma=(0.5, 1), **RANGE | ON_FIRST),
    row("RandomErasing", (2, 6, 7), factor=(0.5, 1), scale=0.5, fill_value=None, **RANGE | ON_FIRST),
    row("AutoContrast", (4, 5, 3), value_range=(-9, 9)),
    row("Equalization", (2, 4, 5), value_range=(-2, 3), bins=16, data_format=FIRST, keras=False),
    row(
        "ContrastLimitedAdaptiveHistogramEqualization",
        (2, 7, 5),
        value_range=(-2, 3),
        clip_limit=30,
        tile_grid_size=(3, 2),
        data_format=FIRST,
        keras=False,
    ),
    row("MaxNumBoundingBoxes", (4, 5, 3), max_number=3, fill_value=-2),
    row("MixUp", (2, 4, 5), alpha=2, **ON_FIRST),
    row("CutMix", (2, 4, 5), factor=(0.5, 1), **ON_FIRST),
    row("Mosaic", (2, 4, 5), offset=(0.2, 0.7), bounding_box_format="xywh", **ON_FIRST),
    row("RandAugment", (3, 4, 5), num_ops=3, **POLICY),
    row("AugMix", (3, 4, 5), num_chains=2, chain_depth=2, alpha=2, all_ops=False, **POLICY),
    row("Pipeline", (4, 5, 3), layers=[Inner("CenterCrop", height=3, width=2), Inner("Normalization")], keras=False),
]

WORDS = ["cat", "the", "sat", "the cat"]
TEXTS = ["The cat sat.", "the DOG, the cat!", "", "sat\tsat  on the mat"]
IDF = {"output_mode": "tf_idf", "idf_weights": [0.5, 0.25, 2.0, 1.5], "max_tokens": 7, "pad_to_max_tokens": True}
TOKENS = [
    row("TextVectorization", drawn(TEXTS, 1), vocabulary=WORDS, output_sequence_length=4, encoding="utf-8"),
    row("TextVectorization", drawn(TEXTS), vocabulary=WORDS, ngrams=2, standardize="lower", **IDF),
    row("TextVectorization", drawn(TEXTS), vocabulary=list("tac"), split="character", output_mode="count"),
    row("StringLookup", drawn([*WORDS, "dog", "-"], 5), vocabulary=WORDS, mask_token="-", encoding="utf-8"),
    row("StringLookup", drawn(WORDS, 5), vocabulary=WORDS, num_oov_indices=0, **IDF),
    row("StringLookup", drawn(range(7), 3), vocabulary=WORDS, invert=True, oov_token="?"),
    row("IntegerLookup", drawn(range(-3, 9), 5), vocabulary=[7, 2, 4], num_oov_indices=3, mask_token=0),
    row("IntegerLookup", drawn(range(9), 5), vocabulary=[7, 2, 4, 1], vocabulary_dtype="int64", **IDF),
    row("IntegerLookup", drawn(range(6), 2), vocabulary=[7, 2, 4], invert=True, oov_token=-5, oov_method="floormod"),
    row("CategoryEncoding", drawn(range(5), 4), num_tokens=5),
    row("CategoryEncoding", drawn(range(3), 6), num_tokens=4, output_mode="count"),
    row("CategoryEncoding", drawn(range(5), 1), num_tokens=5, output_mode="one_hot"),
    row("TextVectorization", drawn(TEXTS), vocabulary=WORDS, output_mode="count", keras_rules=False, keras=False),
    row("StringLookup", drawn([*WORDS, *"xyz"], 5), vocabulary=WORDS, num_oov_indices=3, salt=(5, 6)),
    row("IntegerLookup", drawn(range(-3, 9), 5), vocabulary=[7, 2], num_oov_indices=3, oov_method="farmhash"),
    row("Hashing", drawn(TEXTS, 2), num_bins=7, mask_value="", output_mode="one_hot"),
    row("Hashing", drawn(range(-5, 50), 4), num_bins=7, salt=3, output_mode="count"),
    row("HashedCrossing", drawn(WORDS, 1), drawn(range(-5, 50), 1), num_bins=9, output_mode="one_hot"),
    row(
        "Discretization",
        drawn(range(9), 4),
        bin_boundaries=[2, 2.5, 7],
        output_mode="count",
        epsilon=0.1,
        num_bins=None,
    ),
]
