"""MobileNet (Howard et al., 2017)."""

from collections.abc import Sequence
from typing import Any

from layerkit import layers
from layerkit._common import checks
from layerkit.applications.assembly import FOLDER, Request, application
from layerkit.applications.blocks import mobile
from layerkit.applications.blocks.builder import Builder, relu6
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_unit_range as preprocess_input
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = ["MobileNet", "preprocess_input", "decode_predictions"]

_PUBLISHED = {0.25: "2_5", 0.5: "5_0", 0.75: "7_5", 1.0: "1_0"}
_SUMMARY = """MobileNet V1, for 224 pixels. Give it `mobilenet.preprocess_input` of pictures.

    ImageNet's weights are for an `alpha` of 0.25, 0.5, 0.75 or 1, and for squares of 128, 160, 192 or 224 pixels. Any
    other size gets those of 224.

    Args:
        depth_multiplier: How many channels each depthwise convolution makes of one.
        dropout: The rate of dropout before the classifier."""


def check_alpha(request: Request, alpha: float, published: Sequence[float]) -> None:
    if not checks.number("alpha", alpha, 0) or (request.wants_imagenet and alpha not in published):
        expected = f"one of {published} with ImageNet's weights" if request.wants_imagenet else "above 0"
        raise ValueError(f"Expected alpha to be {expected}, got {alpha}")


def trained_side(request: Request, size: Sequence[Any], published: Sequence[int]) -> Any:
    """The size that names the model and its weights."""
    return 224 if request.wants_imagenet and (size[0] != size[1] or size[0] not in published) else size[0]


@application("MobileNet", 1024, _SUMMARY)
def MobileNet(
    input_shape: Sequence[int | None] | None = None,
    alpha: float = 1.0,
    depth_multiplier: int = 1,
    dropout: float = 1e-3,
    include_top: bool = True,
    weights: Any = "imagenet",
    input_tensor: KerasTensor | None = None,
    pooling: str | None = None,
    classes: int = 1000,
    classifier_activation: Any = "softmax",
    name: str | None = None,
) -> Model:
    request = Request(include_top, weights, input_tensor, input_shape, pooling, classes, classifier_activation)
    check_alpha(request, alpha, list(_PUBLISHED))
    if request.wants_imagenet and depth_multiplier != 1:
        raise ValueError(f"ImageNet's weights need a depth_multiplier of 1, got {depth_multiplier}")
    net, images = Builder(activation=relu6), request.images()
    x = net.unit(images, ("conv1", "conv1_bn", "conv1_relu"), int(32 * alpha), 3, 2)
    for number, run in enumerate((run for stage in mobile.MOBILENET_V1 for run in mobile.blocks_of(stage)), 1):
        depthwise, pointwise = ([f"conv_{kind}_{number}{end}" for end in ("", "_bn", "_relu")] for kind in ("dw", "pw"))
        x, padding = (net.pad(x, f"conv_pad_{number}", [(0, 1)] * 2), "valid") if run.stride > 1 else (x, "same")
        x = net.unit(x, depthwise, None, 3, run.stride, padding=padding, depth_multiplier=depth_multiplier)
        x = net.unit(x, pointwise, int(run.filters * alpha))
    if include_top:
        x = layers.Dropout(dropout, name="dropout")(net.global_pool(x, None, keepdims=True))
        x = layers.Reshape((classes,), name="reshape_2")(net.conv(x, "conv_preds", classes, use_bias=True))
        x = layers.Activation(classifier_activation, name="predictions")(x)
    else:
        x = request.pooled(net, x, is_named=False)
    side = trained_side(request, net.size(images), (128, 160, 192, 224))
    published = f"{FOLDER}mobilenet/mobilenet_{_PUBLISHED.get(alpha)}_{side}_tf"
    return request.model(images, x, name or f"mobilenet_{alpha:.2f}_{side}", published, "_no_top")
