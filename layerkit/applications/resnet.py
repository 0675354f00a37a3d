"""ResNet (He et al., 2015)."""

from collections.abc import Callable

from layerkit.applications.assembly import Request, in_folder, with_usual_arguments
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.blocks.classic import RESNET_DEPTHS, RESNET_WIDTHS, Unit, residual_block
from layerkit.applications.imagenet_utils import decode_predictions
from layerkit.applications.imagenet_utils import to_centred_bgr as preprocess_input
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.models import Model

__all__ = ["ResNet50", "ResNet101", "ResNet152", "preprocess_input", "decode_predictions"]


def names(part: str) -> tuple[str, str, str]:
    return f"{part}_conv", f"{part}_bn", f"{part}_relu"


def builder() -> Builder:
    return Builder(norm_arguments={"epsilon": 1.001e-5}, use_bias=True, padding="valid")


def pool(net: Builder, x: KerasTensor) -> KerasTensor:
    return net.max_pool(net.pad(x, "pool1_pad", 1), "pool1_pool", 3)


def _block(net: Builder, x: KerasTensor, width: int, stride: int, is_first: bool) -> KerasTensor:
    shortcut = net.unit(x, names("0")[:2], 4 * width, 1, stride) if is_first else x
    units = [Unit(names("1"), width, 1, stride), Unit(names("2"), width, 3), Unit(names("3")[:2], 4 * width)]
    return residual_block(net.but(padding="same"), x, shortcut, units, ("add", "out"))


def _of_depth(depth: int) -> Callable[..., Model]:
    def build(request: Request, name: str) -> Model:
        net, images = builder(), request.images()
        x = pool(net, net.unit(net.pad(images, "conv1_pad", 3), names("conv1"), 64, 7, 2))
        for stage, (count, width) in enumerate(zip(RESNET_DEPTHS[depth], RESNET_WIDTHS, strict=True)):
            for index in range(count):
                block = net.inside(f"conv{stage + 2}_block{index + 1}_")
                x = _block(block, x, width, 2 if stage and not index else 1, not index)
        return request.model(images, request.usual_end(net, x), name, in_folder("resnet", f"resnet{depth}"))

    summary = f"A residual network of {depth} layers, for 224 pixels. Give it `resnet.preprocess_input` of pictures."
    return with_usual_arguments(f"ResNet{depth}", f"resnet{depth}", 2048, summary, build)


ResNet50, ResNet101, ResNet152 = map(_of_depth, (50, 101, 152))
