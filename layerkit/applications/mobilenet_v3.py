"""MobileNet V3 (Howard et al., 2019)."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from layerkit import layers
from layerkit.applications.assembly import FOLDER, Request, application
from layerkit.applications.blocks import mobile
from layerkit.applications.blocks.builder import Builder, Name, relu, relu6, rounded
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import unchanged as preprocess_input
from layerkit.applications.mobilenet import check_alpha
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = ["MobileNetV3Small", "MobileNetV3Large", "preprocess_input", "decode_predictions"]

_NAMES = mobile.InvertedNames(
    ("expand", "expand_bn", None), ("depthwise", "depthwise_bn", None, "depthwise_pad"), ("project", "project_bn")
)
_SQUEEZE = mobile.SqueezeNames("avg_pool", "conv", "conv_1", "mul", activation="relu")
_SUMMARY = """The {} MobileNet V3, for 224 pixels. It takes pixels from 0 to 255.

    ImageNet's weights are for an `alpha` of 1, and unless it is `minimalistic` also of 0.75.

    Args:
        input_shape: `(height, width, channels)`. By default any size.
        minimalistic: Whether to do without squeeze and excitation, hard swish, and 5x5 windows.
        dropout_rate: The rate of dropout before the classifier."""


def _hard_sigmoid(x: KerasTensor, name: Name) -> KerasTensor:
    """In three steps, since scripts count Keras's layers."""
    return relu6(x + 3.0, name) * (1 / 6)


def _attend(net: Builder, x: KerasTensor) -> KerasTensor:
    net = net.inside("squeeze_excite_").but(activation=relu)
    return mobile.squeeze_excite(net, x, _SQUEEZE, rounded(net.channels(x) / 4), _hard_sigmoid)


def _features(net: Builder, x: KerasTensor, stages: mobile.Stages, alpha: float) -> KerasTensor:
    x = net.unit(x, ("conv", "conv_bn", None), 16, 3, 2)
    for number, run in enumerate(run for stage in stages for run in mobile.blocks_of(stage)):
        block = net.inside(f"expanded_conv_{number}_" if number else "expanded_conv_")
        block, run = (
            block.but(activation=relu) if run.relu else block,
            run._replace(filters=rounded(run.filters * alpha)),
        )
        expanded = rounded(net.channels(x) * run.expansion) if run.expansion else None
        x = mobile.inverted_residual(block, x, _NAMES, run, expanded, functools.partial(_attend, block))
    return net.unit(x, ("conv_1", "conv_1_bn", None), 6 * net.channels(x))


def _of_size(size: str, features: int) -> Callable[..., Model]:
    title = f"MobileNetV3{size.title()}"

    @application(title, features, _SUMMARY.format(size))
    def network(
        input_shape: Sequence[int | None] | None = None,
        alpha: float = 1.0,
        minimalistic: bool = False,
        include_top: bool = True,
        weights: Any = "imagenet",
        input_tensor: KerasTensor | None = None,
        classes: int = 1000,
        pooling: str | None = None,
        dropout_rate: float = 0.2,
        classifier_activation: Any = "softmax",
        include_preprocessing: bool = True,
        name: str = title,
    ) -> Model:
        request = Request(include_top, weights, input_tensor, input_shape, pooling, classes, classifier_activation)
        check_alpha(request, alpha, [1.0] if minimalistic else [0.75, 1.0])
        net = Builder(activation=relu if minimalistic else "hard_swish", norm_arguments={"momentum": 0.999})
        images, stages = request.images(size=None), mobile.MOBILENET_V3[size]
        x = layers.Rescaling(1 / 127.5, -1.0)(images) if include_preprocessing else images
        x = _features(net, x, mobile.changed(stages, size=3, squeeze=False) if minimalistic else stages, alpha)
        if include_top:
            x, filters = (
                net.global_pool(x, None, keepdims=True),
                rounded(mobile.MOBILENET_V3_HEADS[size] * max(1, alpha)),
            )
            x = net.activate(net.conv(x, "conv_2", filters, use_bias=True), None)
            x = net.conv(layers.Dropout(dropout_rate)(x) if dropout_rate else x, "logits", classes, use_bias=True)
            x = layers.Activation(classifier_activation, name="predictions")(layers.Flatten()(x))
        else:
            x = request.pooled(net, x)
        published = (
            f"{FOLDER}mobilenet_v3/weights_mobilenet_v3_{size}{'_minimalistic' * minimalistic}_224_{float(alpha)}_float"
        )
        return request.model(images, x, name, published, "_no_top_v2")

    return network


MobileNetV3Small, MobileNetV3Large = _of_size("small", 576), _of_size("large", 960)
