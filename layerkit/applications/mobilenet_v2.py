"""MobileNet V2 (Sandler et al., 2018)."""

from collections.abc import Sequence
from typing import Any

from layerkit.applications.assembly import Request, application, in_folder
from layerkit.applications.blocks import mobile
from layerkit.applications.blocks.builder import Builder, relu6, rounded
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_unit_range as preprocess_input
from layerkit.applications.mobilenet import check_alpha, trained_side
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = ["MobileNetV2", "preprocess_input", "decode_predictions"]

_NAMES = mobile.InvertedNames(
    ("expand", "expand_BN", "expand_relu"),
    ("depthwise", "depthwise_BN", "depthwise_relu", "pad"),
    ("project", "project_BN"),
)
_SUMMARY = """MobileNet V2, for 224 pixels. Give it `mobilenet_v2.preprocess_input` of pictures.

    ImageNet's weights are for an `alpha` of 0.35, 0.5, 0.75, 1, 1.3 or 1.4, and for squares of 96, 128, 160, 192 or 224
    pixels. Any other size gets those of 224."""


@application("MobileNetV2", 1280, _SUMMARY)
def MobileNetV2(
    input_shape: Sequence[int | None] | None = None,
    alpha: float = 1.0,
    include_top: bool = True,
    weights: Any = "imagenet",
    input_tensor: KerasTensor | None = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: Any = "softmax",
    name: str | None = None,
) -> Model:
    request = Request(include_top, weights, input_tensor, input_shape, pooling, classes, classifier_activation)
    check_alpha(request, alpha, [0.35, 0.5, 0.75, 1.0, 1.3, 1.4])
    net, images = Builder(activation=relu6, norm_arguments={"momentum": 0.999}), request.images()
    x = net.unit(images, ("Conv1", "bn_Conv1", "Conv1_relu"), rounded(32 * alpha), 3, 2)
    for number, run in enumerate(run for stage in mobile.MOBILENET_V2 for run in mobile.blocks_of(stage)):
        block = net.inside(f"block_{number}_" if number else "expanded_conv_")
        expanded = int(net.channels(x) * (run.expansion or 0))
        x = mobile.inverted_residual(
            block, x, _NAMES, run._replace(filters=rounded(int(run.filters * alpha))), expanded
        )
    x = net.unit(x, ("Conv_1", "Conv_1_bn", "out_relu"), max(1280, rounded(1280 * alpha)))
    x = request.classifier(net, net.global_pool(x, None)) if include_top else request.pooled(net, x, is_named=False)
    side = trained_side(request, net.size(images), (96, 128, 160, 192, 224))
    published = f"{in_folder('mobilenet_v2', 'mobilenet_v2')}_{float(alpha)}_{side}"
    return request.model(images, x, name or f"mobilenetv2_{alpha:.2f}_{side}", published, "_no_top")
