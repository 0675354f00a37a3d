"""The arguments of one Keras 2 or tf.keras layer, translated into Keras 3's."""

import re
from typing import Any

from layerkit import ops
from layerkit._common.config import register_built_in
from layerkit.formats.old.keras2_layers import MERGES
from layerkit.formats.old.provenance import Provenance

Config = dict[str, Any]

_CLASSES = {
    "CuDNNLSTM": "LSTM",
    "CuDNNGRU": "GRU",
    "ThresholdedReLU": "ReLU",
    **dict.fromkeys(("BatchNormalizationV1", "BatchNormalizationV2", "SyncBatchNormalization"), "BatchNormalization"),
}
_KERNEL = ("kernel_initializer", "kernel_regularizer", "kernel_constraint")
# What Keras 2 wrote and that has no effect, by a pattern for the class.
_WITHOUT_EFFECT = {
    r"(Separable|Depthwise)Conv\dD": (*_KERNEL, "groups"),
    r"Conv\dDTranspose": ("groups",),
    r"SpatialDropout\dD": ("noise_shape",),
    r"MultiHeadAttention": ("query_shape", "key_shape", "value_shape"),
    r"Random.*|.*Dropout.*|Gaussian.*": ("rng_type", "force_generator"),
    r"Embedding": ("input_length",),
    r"(SimpleRNN|GRU|LSTM)(Cell)?": ("implementation", "enable_caching_device", "input_dim", "input_length"),
    r"Dense|MaxoutDense|Highway|(Conv|LocallyConnected)1D": ("input_dim", "input_length"),
    r"BatchNormalization": ("fused", "renorm_clipping", "renorm_momentum"),
}
# What Keras 3 has no place for, with the value at which it does nothing.
_NEUTRAL: Config = {"time_major": False, "renorm": False, "virtual_batch_size": None, "adjustment": None}
_NEUTRAL |= {"softmax_robust_masking": False}
_HAS_DATA_FORMAT = re.compile(
    r"(Conv|SeparableConv|DepthwiseConv|LocallyConnected|(Global)?(Max|Average)Pooling)\dD(Transpose)?"
    r"|(ZeroPadding|Cropping|UpSampling|SpatialDropout)[23]D|Flatten"
)


@register_built_in
def keras2_hard_sigmoid(x: Any) -> Any:
    """What `hard_sigmoid` meant before Keras 3, which changed its slope from 1/5 to 1/6."""
    return ops.clip(ops.multiply(x, 0.2) + 0.5, 0.0, 1.0)


def translate(kind: str, old: Config, source: Provenance) -> tuple[str, Config]:
    config = {key: _argument(key, value) for key, value in old.items() if _NEUTRAL.get(key, ...) is not value}
    if kind.startswith("CuDNN"):
        config.update(recurrent_activation="sigmoid", **({"reset_after": True} if kind == "CuDNNGRU" else {}))
    elif kind == "ThresholdedReLU":
        config["threshold"] = config.pop("theta", 1.0)
    kind = _CLASSES.get(kind, kind)
    for pattern, keys in _WITHOUT_EFFECT.items():
        if re.fullmatch(pattern, kind):
            config = {key: value for key, value in config.items() if key not in keys}
    if _HAS_DATA_FORMAT.fullmatch(kind):
        # Flatten and the 1-D layers only reshaped, or ran channels-last, until they gained the argument.
        follows_model = kind != "Flatten" and "1D" not in kind
        config["data_format"] = config.get("data_format") or (source.data_format if follows_model else "channels_last")
    if kind in MERGES and source.may_mask:
        return "Keras2Merge", {**config, "mode": kind}
    if kind in ("GRU", "GRUCell"):
        config.setdefault("reset_after", False)
    elif kind == "LeakyReLU":
        config["negative_slope"] = config.pop("alpha", 0.3)
    elif kind.startswith("LocallyConnected") and config.pop("implementation", 1) != 1:
        raise ValueError(f"only implementation=1 of {kind} is supported, got {old['implementation']}")
    return kind, config


def _argument(key: str, value: Any) -> Any:
    if key.endswith("activation") and isinstance(value, str):
        return {"hard_sigmoid": keras2_hard_sigmoid.__name__, "softmax_v2": "softmax"}.get(value, value)
    if isinstance(value, dict) and value.get("type") == "ndarray":
        return value["value"]
    if key.endswith("_initializer") and isinstance(value, dict) and isinstance(value.get("config"), dict):
        arguments = {name: _argument(name, each) for name, each in value["config"].items() if name != "dtype"}
        if arguments.get("distribution") == "normal":
            arguments["distribution"] = "truncated_normal"
        return {**value, "config": arguments}
    return value
