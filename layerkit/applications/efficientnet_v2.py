"""EfficientNet V2 (Tan and Le, 2021)."""

from collections.abc import Callable, Sequence
from typing import Any

from layerkit import layers
from layerkit.applications.assembly import FOLDER, Request, application
from layerkit.applications.blocks import mobile
from layerkit.applications.blocks.builder import rounded
from layerkit.applications.efficientnet import NAMES, STEM, body, builder, end
from layerkit.applications.imagenet_utils import MEAN, STD, decode_predictions
from layerkit.applications.imagenet_utils import unchanged as preprocess_input
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = [
    "EfficientNetV2B0",
    "EfficientNetV2B1",
    "EfficientNetV2B2",
    "EfficientNetV2B3",
    "EfficientNetV2S",
    "EfficientNetV2M",
    "EfficientNetV2L",
    "preprocess_input",
    "decode_predictions",
]


def _names(run: mobile.Run) -> mobile.InvertedNames:
    project = NAMES.project if run.expansion else (*NAMES.project, "project_activation")
    return NAMES._replace(depthwise=("dwconv2", "bn", "activation"), project=project)


def _of_size(size: str, pixels: int) -> Callable[..., Model]:
    (width, depth), table = mobile.EFFICIENTNET_SCALES.get(size, (1.0, 1.0)), mobile.EFFICIENTNET_V2[size[0]]
    summary = f"EfficientNet V2 of the size {size.upper()}, for {pixels} pixels. It takes pixels from 0 to 255."

    def scaled(filters: int) -> int:
        return rounded(filters * width, 0)

    @application(f"EfficientNetV2{size.upper()}", scaled(1280), summary)
    def network(
        include_top: bool = True,
        weights: Any = "imagenet",
        input_tensor: KerasTensor | None = None,
        input_shape: Sequence[int | None] | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Any = "softmax",
        include_preprocessing: bool = True,
        name: str = f"efficientnetv2-{size}",
    ) -> Model:
        request = Request(include_top, weights, input_tensor, input_shape, pooling, classes, classifier_activation)
        net, images = builder(0.9), request.images(pixels)
        x = images
        if include_preprocessing and size[0] == "b" and net.channels(x) == 3:
            x = layers.Normalization(net.channel_axis, MEAN, [each**2 for each in STD])(layers.Rescaling(1 / 255)(x))
        elif include_preprocessing:
            x = layers.Rescaling(1 / 128, -1)(x)
        x = net.unit(x, STEM, scaled(mobile.EFFICIENTNET_V2_STEMS[size[0]]), 3, 2)
        stages = [list(mobile.blocks_of(stage, depth)) for stage in table]
        x = body(net, x, stages, scaled, _names, sum(run.count for (run,) in table))
        return request.model(images, end(request, net, x, 0.2), name, f"{FOLDER}efficientnet_v2/efficientnetv2-{size}")

    return network


EfficientNetV2B0, EfficientNetV2B1 = _of_size("b0", 224), _of_size("b1", 240)
EfficientNetV2B2, EfficientNetV2B3 = _of_size("b2", 260), _of_size("b3", 300)
EfficientNetV2S, EfficientNetV2M, EfficientNetV2L = _of_size("s", 384), _of_size("m", 480), _of_size("l", 480)
