"""ConvNeXt (Liu et al., 2022)."""

from collections.abc import Callable, Sequence
from typing import Any

from layerkit import layers
from layerkit.applications.assembly import FOLDER, Request, application
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.blocks.classic import CONVNEXT_SIZES, FeedForwardNames, convnext_branch
from layerkit.applications.imagenet_utils import MEAN, STD, decode_predictions
from layerkit.applications.imagenet_utils import unchanged as preprocess_input
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model, Sequential

__all__ = [
    "ConvNeXtTiny",
    "ConvNeXtSmall",
    "ConvNeXtBase",
    "ConvNeXtLarge",
    "ConvNeXtXLarge",
    "preprocess_input",
    "decode_predictions",
]

_NAMES = FeedForwardNames("layernorm", "pointwise_conv_1", "gelu", "pointwise_conv_2", "layer_scale")


def _halving(prefix: str, stage: int, width: int) -> Sequential:
    """Keras's files have these two layers as a model of their own."""
    if not stage:
        conv = layers.Conv2D(width, 4, 4, name=f"{prefix}stem_conv")
        return Sequential(
            [conv, layers.LayerNormalization(epsilon=1e-6, name=f"{prefix}stem_layernorm")], name=f"{prefix}stem"
        )
    name = f"{prefix}downsampling_{{}}_{stage - 1}".format
    norm = layers.LayerNormalization(epsilon=1e-6, name=name("layernorm"))
    return Sequential([norm, layers.Conv2D(width, 2, 2, name=name("conv"))], name=name("block"))


def _build(request: Request, name: str, size: str, include_preprocessing: bool) -> Model:
    net = Builder(f"{name}_", "gelu", layers.LayerNormalization, {"epsilon": 1e-6}, use_bias=True)
    if net.data_format != "channels_last":
        raise ValueError(
            "Keras's ConvNeXt needs the image data format 'channels_last'. from_pretrained has one for both"
        )
    images = x = request.images()
    if include_preprocessing and net.channels(x) == 3:
        mean, variance = [255 * each for each in MEAN], [(255 * each) ** 2 for each in STD]
        x = layers.Normalization(mean=mean, variance=variance, name=net.name("prestem_normalization"))(x)
    depths, width = CONVNEXT_SIZES[size]
    for stage, count in enumerate(depths):
        x = _halving(net.prefix, stage, width << stage)(x)
        for index in range(count):
            block = net.inside(f"stage_{stage}_block_{index}_")
            x = x + block.but(activation="linear").activate(
                convnext_branch(block, x, "depthwise_conv", _NAMES), "identity"
            )
    if request.include_top:
        x = request.classifier(net, net.norm(net.global_pool(x, "head_gap"), "head_layernorm"), "head_dense")
    else:
        x = net.norm(request.pooled(net, x, is_named=False), None)
    return request.model(images, x, name, f"{FOLDER}convnext/convnext_{size}")


def _of_size(title: str) -> Callable[..., Model]:
    size = title.lower()
    summary = f"ConvNeXt of the size {title}, for 224 pixels. It takes pixels from 0 to 255."

    @application(f"ConvNeXt{title}", 8 * CONVNEXT_SIZES[size][1], summary)
    def network(
        include_top: bool = True,
        include_preprocessing: bool = True,
        weights: Any = "imagenet",
        input_tensor: KerasTensor | None = None,
        input_shape: Sequence[int | None] | None = None,
        pooling: str | None = None,
        classes: int = 1000,
        classifier_activation: Any = "softmax",
        name: str = f"convnext_{size}",
    ) -> Model:
        request = Request(include_top, weights, input_tensor, input_shape, pooling, classes, classifier_activation)
        return _build(request, name, size, include_preprocessing)

    return network


ConvNeXtTiny, ConvNeXtSmall, ConvNeXtBase = map(_of_size, ("Tiny", "Small", "Base"))
ConvNeXtLarge, ConvNeXtXLarge = map(_of_size, ("Large", "XLarge"))
