"""Xception (Chollet, 2017)."""

from collections.abc import Sequence

from layerkit import layers
from layerkit.applications.assembly import Request, in_folder, with_usual_arguments
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_unit_range as preprocess_input
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = ["Xception", "preprocess_input", "decode_predictions"]

_SUMMARY = "Xception, of separable convolutions, for 299 pixels. Give it `xception.preprocess_input` of pictures."


def _separable(net: Builder, x: KerasTensor, name: str, filters: int) -> KerasTensor:
    return net.norm(
        net.spatial(layers.SeparableConv2D, name, filters, 3, padding="same", use_bias=False)(x), f"{name}_bn"
    )


def _block(net: Builder, x: KerasTensor, widths: Sequence[int], is_activated: bool) -> KerasTensor:
    """A block that changes the width also halves the image."""
    halves = widths[-1] != net.channels(x)
    shortcut = net.unit(x, (None, None), widths[-1], 1, 2) if halves else x
    for index, filters in enumerate(widths, 1):
        x = x if is_activated and index == 1 else net.activate(x, f"sepconv{index}_act")
        x = _separable(net, x, f"sepconv{index}", filters)
    return net.add([net.max_pool(x, "pool", 3, padding="same") if halves else x, shortcut], None)


def _build(request: Request, name: str) -> Model:
    net, images = Builder(), request.images(299, least=71)
    x = images
    for conv, filters, stride in ("block1_conv1", 32, 2), ("block1_conv2", 64, 1):
        x = net.unit(x, (conv, f"{conv}_bn", f"{conv}_act"), filters, 3, stride, padding="valid")
    for number, widths in enumerate([(128, 128), (256, 256), (728, 728), *[(728,) * 3] * 8, (728, 1024)], 2):
        x = _block(net.inside(f"block{number}_"), x, widths, is_activated=number == 2)
    for conv, filters in ("block14_sepconv1", 1536), ("block14_sepconv2", 2048):
        x = net.activate(_separable(net, x, conv, filters), f"{conv}_act")
    return request.model(images, request.usual_end(net, x, is_named=False), name, in_folder("xception", "xception"))


Xception = with_usual_arguments("Xception", "xception", 2048, _SUMMARY, _build)
