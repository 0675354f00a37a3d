"""The class and argument names of one Keras 0.x or 1.x layer, translated into Keras 2's."""

from typing import Any

from layerkit.formats.old.provenance import Provenance

Config = dict[str, Any]

_CLASSES = {
    **{f"Convolution{rank}D": f"Conv{rank}D" for rank in (1, 2, 3)},
    "AtrousConvolution1D": "Conv1D",
    "AtrousConvolution2D": "Conv2D",
    "Deconvolution2D": "Conv2DTranspose",
    "SeparableConvolution2D": "SeparableConv2D",
    "TimeDistributedDense": "Dense",
}
_RANKED = ("MaxPooling", "AveragePooling", "GlobalMaxPooling", "GlobalAveragePooling", "UpSampling", "ZeroPadding")
KNOWN_CLASSES = {
    *_CLASSES,
    *(f"{stem}{rank}D" for stem in (*_RANKED, "Cropping", "SpatialDropout", "LocallyConnected") for rank in (1, 2, 3)),
    *("Dense", "Activation", "Dropout", "Flatten", "Reshape", "Permute", "RepeatVector", "Masking", "Embedding"),
    *("BatchNormalization", "GaussianNoise", "GaussianDropout", "ActivityRegularization", "Merge", "TimeDistributed"),
    *("LeakyReLU", "PReLU", "ELU", "ThresholdedReLU", "SimpleRNN", "GRU", "LSTM", "Bidirectional", "InputLayer"),
    *("MaxoutDense", "Highway", "SReLU", "ParametricSoftplus", "TimeDistributedMerge", "ConvLSTM2D"),
}
_ARGUMENTS = {
    "nb_filter": "filters",
    "filter_length": "kernel_size",
    "subsample": "strides",
    "subsample_length": "strides",
    "stride": "strides",
    "pool_length": "pool_size",
    "border_mode": "padding",
    "atrous_rate": "dilation_rate",
    "bias": "use_bias",
    "p": "rate",
    "sigma": "stddev",
    "length": "size",
    "output_dim": "units",
    "inner_activation": "recurrent_activation",
    "dropout_W": "dropout",
    "dropout_U": "recurrent_dropout",
    "init": "kernel_initializer",
    "inner_init": "recurrent_initializer",
    **{
        f"{old}_{kind}": f"{new}_{kind}"
        for old, new in (("W", "kernel"), ("U", "recurrent"), ("b", "bias"))
        for kind in ("regularizer", "constraint")
    },
}
_ARGUMENTS_BY_CLASS = {
    "Embedding": {
        "output_dim": "output_dim",
        "init": "embeddings_initializer",
        "W_regularizer": "embeddings_regularizer",
        "W_constraint": "embeddings_constraint",
    },
    "PReLU": {"init": "alpha_initializer"},
    "SeparableConv2D": {"init": "depthwise_initializer"},
}
_WINDOW = ("nb_row", "nb_col", "kernel_dim1", "kernel_dim2", "kernel_dim3")
_DROPPED: tuple[str, ...] = ("consume_less", "forget_bias_init", "transform_bias", "input_shape")
_DROPPED += ("t_left_init", "a_left_init", "t_right_init", "a_right_init")
KNOWN_ARGUMENTS = {
    *_ARGUMENTS,
    *_WINDOW,
    *_DROPPED,
    *("trainable", "batch_input_shape", "input_dim", "input_length", "dim_ordering", "activation", "strides"),
    *("activity_regularizer", "pool_size", "ignore_border", "size", "padding", "target_shape", "dims", "n", "axis"),
    *("mask_value", "mask_zero", "dropout", "epsilon", "mode", "momentum", "alpha", "theta", "l1", "l2", "layer"),
    *("layers", "concat_axis", "dot_axes", "return_sequences", "go_backwards", "stateful", "nb_feature"),
    *("alpha_init", "beta_init"),
}
_INITIALIZERS = {
    **{name: name for name in ("glorot_uniform", "glorot_normal", "he_uniform", "he_normal", "lecun_uniform")},
    **{"orthogonal": "orthogonal", "identity": "identity", "zero": "zeros", "one": "ones"},
    **{"uniform": "random_uniform", "normal": "random_normal"},
}
_CONSTRAINT_ARGUMENTS = {"m": "max_value", "low": "min_value", "high": "max_value"}
DATA_FORMATS = {"th": "channels_first", "tf": "channels_last"}


def translate(kind: str, old: Config, source: Provenance) -> tuple[str, Config]:
    if kind not in KNOWN_CLASSES:
        return kind, old  # the user's own, which knows its arguments
    kind = _CLASSES.get(kind, kind)
    names = {**_ARGUMENTS, **_ARGUMENTS_BY_CLASS.get(kind, {})}
    config = {names.get(key, key): value for key, value in old.items() if key not in (*_DROPPED, *_WINDOW)}
    if window := [old[key] for key in _WINDOW if key in old]:
        config["kernel_size"] = window
    if (ordering := config.pop("dim_ordering", None)) in DATA_FORMATS:
        config["data_format"] = DATA_FORMATS[ordering]
    for key, value in list(config.items()):
        if key.endswith("_initializer"):
            # A user's initializer was saved by name alone, and saved weights make it needless.
            config[key] = _INITIALIZERS.get(value if isinstance(value, str) else "", "glorot_uniform")
        elif key.endswith("_regularizer"):
            config[key] = _regularizer(value)
        elif key.endswith("_constraint"):
            config[key] = _constraint(value, _new_axes(kind, config, source) if key == "kernel_constraint" else None)
    if kind == "Embedding" and (rate := config.pop("dropout", 0)):
        config.pop("input_length", None)
        return "OldEmbedding", {**config, "dropout": rate}
    if kind.startswith("ZeroPadding"):
        config["padding"] = _zero_padding(config.get("padding", 1), kind)
    if kind == "BatchNormalization":
        _guess_normalization_release(config, source)
        if config.get("mode") or config.get("axis", -1) is None:
            return "OldBatchNormalization", config
        config.pop("mode", None)
    if config.get("activation") == "time_distributed_softmax":
        config["activation"] = "softmax"
    return kind, config


def _regularizer(old: Any) -> Any:
    if not old or old["name"] == "Regularizer":
        return None
    arguments = {key: value for key, value in old.items() if key != "name"}
    is_keras = old["name"] in ("WeightRegularizer", "ActivityRegularizer", "L1L2Regularizer")
    return {"class_name": "L1L2" if is_keras else old["name"], "config": arguments}


def _constraint(old: Any, new_axes: list[int | None] | None) -> Any:
    if not old or old["name"] == "Constraint":
        return None
    arguments = {_CONSTRAINT_ARGUMENTS.get(key, key): value for key, value in old.items() if key != "name"}
    if new_axes and old["name"].endswith("Norm"):
        axis = arguments.get("axis", 0)
        moved = [new_axes[each] for each in (axis if isinstance(axis, list) else [axis])]
        arguments["axis"] = [each for each in moved if each is not None]
    return {"class_name": old["name"], "config": arguments}


def _new_axes(kind: str, config: Config, source: Provenance) -> list[int | None] | None:
    """Where each axis of a convolution's old kernel is now."""
    if kind == "Conv1D":
        return [2, 1, 0, None] if (source.writer.release or (0,)) < (1, 1) else [0, None, 1, 2]
    if config.get("data_format", source.data_format) == "channels_first":
        return {"Conv2D": [3, 2, 0, 1], "Conv3D": [4, 3, 0, 1, 2], "Conv2DTranspose": [2, 3, 0, 1]}.get(kind)  # type: ignore[return-value]
    return [0, 1, 3, 2] if kind == "Conv2DTranspose" else None


def _zero_padding(padding: Any, kind: str) -> Any:
    if isinstance(padding, dict):
        sides = ("left", "right") if kind.endswith("1D") else ("top", "bottom", "left", "right")
        padding = [padding.get(f"{side}_pad", 0) for side in sides]
    return [padding[:2], padding[2:]] if isinstance(padding, list) and len(padding) == 4 else padding


def _guess_normalization_release(config: Config, source: Provenance) -> None:
    """Configs have had a version since 1.0.4, but `get_config` alone gives none. Then the defaults tell."""
    if source.normalization_release is None:
        is_late = "gamma_regularizer" in config or (config.get("epsilon", 0) > 1e-6 and config.get("momentum") == 0.99)
        source.normalization_release = (1, 2, 2) if is_late else (1, 0, 3)
