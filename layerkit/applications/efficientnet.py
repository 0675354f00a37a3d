"""EfficientNet (Tan and Le, 2019)."""

import functools
from collections.abc import Callable

import numpy as np

from layerkit import initializers, layers
from layerkit.applications.assembly import Request, with_usual_arguments
from layerkit.applications.blocks import mobile
from layerkit.applications.blocks.builder import Builder, rounded
from layerkit.applications.imagenet_utils import STD, decode_predictions
from layerkit.applications.imagenet_utils import unchanged as preprocess_input
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = [
    "EfficientNetB0",
    "EfficientNetB1",
    "EfficientNetB2",
    "EfficientNetB3",
    "EfficientNetB4",
    "EfficientNetB5",
    "EfficientNetB6",
    "EfficientNetB7",
    "preprocess_input",
    "decode_predictions",
]

NAMES = mobile.InvertedNames(
    ("expand_conv", "expand_bn", "expand_activation"),
    ("dwconv", "bn", "activation", "dwconv_pad"),
    ("project_conv", "project_bn"),
)
STEM = ("stem_conv", "stem_bn", "stem_activation")
_SQUEEZE = mobile.SqueezeNames("se_squeeze", "se_reduce", "se_expand", "se_excite", reshape="se_reshape")
# The pictures' size, and the rate of dropout before the classifier.
_TRAINING = [(224, 0.2), (240, 0.2), (260, 0.3), (300, 0.3), (380, 0.4), (456, 0.4), (528, 0.5), (600, 0.5)]


def builder(momentum: float) -> Builder:
    # As a config, so that each layer has an initializer of its own.
    initializer = initializers.serialize(initializers.VarianceScaling(2.0, "fan_out"))
    return Builder(activation="swish", norm_arguments={"momentum": momentum}, initializer=initializer)


def body(
    net: Builder,
    x: KerasTensor,
    stages: list[list[mobile.Run]],
    scaled: Callable[[int], int],
    names: Callable[[mobile.Run], mobile.InvertedNames],
    span: int,
) -> KerasTensor:
    """All from the stem to the top. A block is skipped at a rate that would reach 0.2 after `span` blocks."""
    blocks = [
        (f"block{n + 1}{chr(ord('a') + index)}_", run)
        for n, runs in enumerate(stages)
        for index, run in enumerate(runs)
    ]
    for position, (prefix, run) in enumerate(blocks):
        block, inputs = net.inside(prefix), net.channels(x)
        attend = functools.partial(mobile.squeeze_excite, block, names=_SQUEEZE, width=inputs // 4)
        run, expanded = run._replace(filters=scaled(run.filters)), int(inputs * (run.expansion or 0))
        x = mobile.inverted_residual(block, x, names(run), run, expanded, attend, 0.2 * position / span)
    return net.unit(x, ("top_conv", "top_bn", "top_activation"), scaled(1280))


def end(request: Request, net: Builder, x: KerasTensor, dropout: float) -> KerasTensor:
    if not request.include_top:
        return request.pooled(net, x)
    x = layers.Dropout(dropout, name="top_dropout")(net.global_pool(x, "avg_pool"))
    return request.classifier(net, x, kernel_initializer=initializers.VarianceScaling(1 / 3, "fan_out", "uniform"))


def _of_size(number: int) -> Callable[..., Model]:
    (width, depth), (size, dropout) = mobile.EFFICIENTNET_SCALES[f"b{number}"], _TRAINING[number]

    def build(request: Request, name: str, from_imagenet: bool = False) -> Model:
        net, images = builder(0.99), request.images(size)
        normalization = layers.Normalization(net.channel_axis)
        x = normalization(layers.Rescaling(1 / 255)(images))
        # ImageNet's weights hold the deviations in place of the variances, and this layer makes up for it.
        if from_imagenet := from_imagenet or request.wants_imagenet:
            x = layers.Rescaling([deviation**-0.5 for deviation in STD])(x)
        x = net.unit(x, (*STEM, "stem_conv_pad"), rounded(32 * width), 3, 2)
        stages = [list(mobile.blocks_of(stage, depth)) for stage in mobile.EFFICIENTNET]
        x = body(net, x, stages, lambda filters: rounded(filters * width), lambda _: NAMES, sum(map(len, stages)))
        model = request.model(images, end(request, net, x, dropout), name, f"keras-applications/efficientnetb{number}")
        # So does a file that holds them, or that was fine-tuned from them.
        if not from_imagenet and net.channels(images) == 3 and np.allclose(np.ravel(normalization.variance), STD):
            return build(request, name, from_imagenet=True)
        return model

    summary = f"EfficientNet B{number}, for {size} pixels. It takes pixels from 0 to 255."
    return with_usual_arguments(
        f"EfficientNetB{number}", f"efficientnetb{number}", rounded(1280 * width), summary, build
    )


EfficientNetB0, EfficientNetB1, EfficientNetB2, EfficientNetB3 = map(_of_size, range(4))
EfficientNetB4, EfficientNetB5, EfficientNetB6, EfficientNetB7 = map(_of_size, range(4, 8))
