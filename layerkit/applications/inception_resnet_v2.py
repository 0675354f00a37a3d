"""Inception-ResNet V2 (Szegedy et al., 2017)."""

from layerkit.applications.assembly import Request, in_folder, with_usual_arguments
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.blocks.inception import HALVING, MAX, MEAN, builder, module, stem
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_unit_range as preprocess_input
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.layers.network_parts import CustomScaleLayer
from layerkit.models import Model

__all__ = ["InceptionResNetV2", "preprocess_input", "decode_predictions"]

_BRANCHES = {
    35: ([32], [32, (32, 3)], [32, (48, 3), (64, 3)]),
    17: ([192], [128, (160, (1, 7)), (192, (7, 1))]),
    8: ([192], [192, (224, (1, 3)), (256, (3, 1))]),
}
_SUMMARY = "Inception-ResNet V2, for 299 pixels. Give it `inception_resnet_v2.preprocess_input` of pictures."


def _blocks(net: Builder, x: KerasTensor, kind: int, count: int, scale: float) -> KerasTensor:
    for number in range(1, count + 1):
        block, is_last = net.inside(f"block{kind}_{number}_"), (kind, number) == (8, count)
        y = block.conv(module(block, x, "mixed", *_BRANCHES[kind]), "conv", net.channels(x), use_bias=True)
        x = CustomScaleLayer(1.0 if is_last else scale)([x, y])
        x = x if is_last else block.activate(x, "ac")
    return x


def _build(request: Request, name: str) -> Model:
    net, images = builder(), request.images(299, least=75)
    x = module(net, stem(net, images), "mixed_5b", [96], [48, (64, 5)], [64, (96, 3), (96, 3)], [MEAN, 64])
    x = _blocks(net, x, 35, 10, 0.17)
    x = module(net, x, "mixed_6a", [(384, HALVING)], [256, (256, 3), (384, HALVING)], [MAX])
    x = _blocks(net, x, 17, 20, 0.1)
    x = module(net, x, "mixed_7a", [256, (384, HALVING)], [256, (288, HALVING)], [256, (288, 3), (320, HALVING)], [MAX])
    x = net.unit(_blocks(net, x, 8, 10, 0.2), ("conv_7b", "conv_7b_bn", "conv_7b_ac"), 1536)
    x = request.usual_end(net, x, is_named=False)
    return request.model(images, x, name, in_folder("inception_resnet_v2", "inception_resnet_v2"))


InceptionResNetV2 = with_usual_arguments("InceptionResNetV2", "inception_resnet_v2", 1536, _SUMMARY, _build)
