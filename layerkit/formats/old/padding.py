"""Where Theano and TensorFlow put the zeros of `same` padding, as explicit padding."""

import re
from typing import Any

from layerkit._common import checks

Config = dict[str, Any]


def by_backend(kind: str, config: Config) -> tuple[Config, Config] | None:
    """The arguments that reproduce a layer on Theano and on the other backends, or None if it needs none."""
    match = re.fullmatch(
        r"(Conv|ConvLSTM|SeparableConv|DepthwiseConv|MaxPooling|AveragePooling)([123])D(Transpose)?", kind
    )
    if not match or (config.get("padding") != "same" and "output_shape" not in config):
        return None
    rank, is_pooling = int(match[2]), "Pooling" in kind
    window = checks.integers("the window's size", config["pool_size" if is_pooling else "kernel_size"], rank)
    strides = checks.integers("strides", config.get("strides") or (window if is_pooling else 1), rank)
    dilation = checks.integers("dilation_rate", config.get("dilation_rate", 1), rank)
    spans = [(size - 1) * rate + 1 for size, rate in zip(window, dilation, strict=True)]
    if match[3]:
        return _transposed(config, spans, strides)
    # Theano pads a fixed amount in front, and keeps as many outputs as TensorFlow does.
    fronts = [(span - 2 if span > 2 and span % 2 else span - 1) if is_pooling else span // 2 for span in spans]
    pairs = [[front, span - 1 - front] for front, span in zip(fronts, spans, strict=True)]
    if all(a == b and (stride == 1 or a == 0) for (a, b), stride in zip(pairs, strides, strict=True)):
        return None
    return {"padding": pairs}, {"padding": "same"}


def _transposed(config: Config, spans: list[int], strides: tuple[int, ...]) -> tuple[Config, Config]:
    """Keras 1 gave the size of the output, and Keras 2 makes it a multiple of the stride unless told otherwise."""
    if "output_shape" in config:
        shape = config["output_shape"]
        sizes = shape[-2:] if config["data_format"] == "channels_first" else shape[-3:-1]
    else:
        extra = checks.integers("output_padding", config.get("output_padding") or 0, len(spans), minimum=0)
        explicit = config.get("output_padding") is not None
        sizes = [stride + 1 + each if explicit else stride for stride, each in zip(strides, extra, strict=True)]

    def arguments(pairs: list[list[int]]) -> Config:
        axes = zip(sizes, pairs, spans, strides, strict=True)
        extra = [(size + sum(pair) - span) % stride for size, pair, span, stride in axes]
        if any(map(any, pairs)):
            return {"padding": pairs, "output_padding": extra}
        is_default = all(
            each == max(stride - span, 0) for each, span, stride in zip(extra, spans, strides, strict=True)
        )
        return {"padding": "valid", "output_padding": None if is_default else extra}

    if config["padding"] != "same":
        both = arguments([[span - 1] * 2 if config["padding"] == "full" else [0, 0] for span in spans])
        return both, both
    other = {"padding": "same", "output_padding": config.get("output_padding")}
    if "output_shape" in config and any(size % stride for size, stride in zip(sizes, strides, strict=True)):
        totals = [
            max(span - 1 - (size - 1) % stride, 0) for size, span, stride in zip(sizes, spans, strides, strict=True)
        ]
        other = arguments([[total // 2, total - total // 2] for total in totals])
    if set(strides) == {1} and all(span % 2 for span in spans):
        return other, other
    return arguments([[span // 2, span - 1 - span // 2] for span in spans]), other
