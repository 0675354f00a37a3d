"""ResNet with the activation before each convolution (He et al., 2016)."""

from collections.abc import Callable

from layerkit.applications.assembly import Request, in_folder, with_usual_arguments
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.blocks.classic import RESNET_DEPTHS, RESNET_WIDTHS
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_unit_range as preprocess_input
from layerkit.applications.resnet import builder, names, pool
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = ["ResNet50V2", "ResNet101V2", "ResNet152V2", "preprocess_input", "decode_predictions"]


def _block(net: Builder, x: KerasTensor, width: int, stride: int, is_first: bool) -> KerasTensor:
    y = net.activate(net.norm(x, "preact_bn"), "preact_relu")
    if is_first:
        x = net.conv(y, "0_conv", 4 * width)
    elif stride > 1:
        x = net.max_pool(x, None, 1)
    y = net.pad(net.unit(y, names("1"), width, use_bias=False), "2_pad", 1)
    y = net.unit(y, names("2"), width, 3, stride, use_bias=False)
    return net.add([x, net.conv(y, "3_conv", 4 * width)], "out")


def _of_depth(depth: int) -> Callable[..., Model]:
    def build(request: Request, name: str) -> Model:
        net, images = builder(), request.images()
        x = pool(net, net.conv(net.pad(images, "conv1_pad", 3), "conv1_conv", 64, 7, 2))
        for stage, (count, width) in enumerate(zip(RESNET_DEPTHS[depth], RESNET_WIDTHS, strict=True)):
            for index in range(count):
                block = net.inside(f"conv{stage + 2}_block{index + 1}_")
                x = _block(block, x, width, 2 if stage < 3 and index == count - 1 else 1, not index)
        x = request.usual_end(net, net.activate(net.norm(x, "post_bn"), "post_relu"))
        return request.model(images, x, name, in_folder("resnet", f"resnet{depth}v2"))

    summary = f"ResNet V2 of {depth} layers, for 224 pixels. Give it `resnet_v2.preprocess_input` of pictures."
    return with_usual_arguments(f"ResNet{depth}V2", f"resnet{depth}v2", 2048, summary, build)


ResNet50V2, ResNet101V2, ResNet152V2 = map(_of_depth, (50, 101, 152))
