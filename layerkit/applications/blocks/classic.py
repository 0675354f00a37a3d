"""The blocks of VGG, ResNet, DenseNet and ConvNeXt, and each family's table of depths."""

from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from layerkit.applications.blocks.builder import Builder, Name, UnitNames
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.layers.network_parts import GlobalResponseNormalization, LayerScale

VGG_DEPTHS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
RESNET_WIDTHS = (64, 128, 256, 512)
RESNET_DEPTHS = {
    10: (1, 1, 1, 1), 14: (1, 1, 1, 1), 18: (2, 2, 2, 2), 26: (2, 2, 2, 2), 34: (3, 4, 6, 3), 50: (3, 4, 6, 3),
    101: (3, 4, 23, 3), 152: (3, 8, 36, 3), 200: (3, 24, 36, 3), 201: (3, 24, 36, 4), 269: (3, 30, 48, 8),
    270: (4, 29, 53, 4), 350: (4, 36, 72, 4), 420: (4, 44, 87, 4),
}  # fmt: skip
DENSENET_DEPTHS = {
    121: (6, 12, 24, 16), 161: (6, 12, 36, 24), 169: (6, 12, 32, 32), 201: (6, 12, 48, 32), 264: (6, 12, 64, 48),
}  # fmt: skip
# The depths of the stages, and the width of the first, which each later one doubles.
CONVNEXT_SIZES = {
    "atto": ((2, 2, 6, 2), 40), "femto": ((2, 2, 6, 2), 48), "pico": ((2, 2, 6, 2), 64),
    "nano": ((2, 2, 8, 2), 80), "tiny": ((3, 3, 9, 3), 96), "small": ((3, 3, 27, 3), 96), "base": ((3, 3, 27, 3), 128),
    "large": ((3, 3, 27, 3), 192), "xlarge": ((3, 3, 27, 3), 256), "huge": ((3, 3, 27, 3), 352),
    "xxlarge": ((3, 4, 30, 3), 384),
}  # fmt: skip


def vgg_stages(depth: int) -> Iterator[list[int]]:
    """The filters of each convolution, stage by stage."""
    return ([filters] * count for filters, count in zip((64, 128, 256, 512, 512), VGG_DEPTHS[depth], strict=True))


class Unit(NamedTuple):
    names: UnitNames
    filters: int
    size: int = 1
    stride: int = 1
    groups: int = 1


def residual_block(
    net: Builder,
    x: KerasTensor,
    shortcut: KerasTensor,
    units: Sequence[Unit],
    names: tuple[Name, Name],
    attend: Callable[[KerasTensor], KerasTensor] | None = None,
) -> KerasTensor:
    """`names` are those of the sum and of its activation."""
    for unit in units:
        x = net.unit(x, unit.names, unit.filters, unit.size, unit.stride, groups=unit.groups)
    return net.activate(net.add([shortcut, attend(x) if attend else x], names[0]), names[1])


def preactivated(net: Builder, x: KerasTensor, names: Sequence[Name], filters: int, size: int = 1) -> KerasTensor:
    """A normalisation, an activation and a convolution, named in that order."""
    return net.conv(net.activate(net.norm(x, names[0]), names[1]), names[2], filters, size)


def dense_layer(net: Builder, x: KerasTensor, names: Sequence[Name], growth: int, widening: int = 4) -> KerasTensor:
    """`names` are those of two `preactivated` units, and of the concatenation."""
    new = preactivated(net, preactivated(net, x, names[:3], widening * growth), names[3:6], growth, 3)
    return net.concatenate([x, new], names[6])


def dense_transition(net: Builder, x: KerasTensor, names: Sequence[Name]) -> KerasTensor:
    """`names` are those of a `preactivated` unit, and of the pooling."""
    return net.mean_pool(preactivated(net, x, names[:3], net.channels(x) // 2), names[3], 2)


class FeedForwardNames(NamedTuple):
    norm: str
    widen: str
    activation: str
    narrow: str
    scale: str | None = None  # these two layers are left out if they have no name
    response_norm: str | None = None


def layer_scale(net: Builder, x: KerasTensor, name: Name) -> KerasTensor:
    return x if name is None else LayerScale(1e-6, net.channels(x), name=net.name(name))(x)


def feed_forward(net: Builder, x: KerasTensor, names: FeedForwardNames, ratio: float = 4) -> KerasTensor:
    """What follows ConvNeXt's convolution and a Transformer's attention."""
    width = net.channels(x)
    x = net.activate(net.dense(net.norm(x, names.norm), names.widen, int(width * ratio)), names.activation)
    if names.response_norm:
        x = GlobalResponseNormalization(name=net.name(names.response_norm))(x)
    return layer_scale(net, net.dense(x, names.narrow, width), names.scale)


def convnext_branch(net: Builder, x: KerasTensor, conv: str, names: FeedForwardNames, size: int = 7) -> KerasTensor:
    width = net.channels(x)
    return feed_forward(net, net.conv(x, conv, width, size, groups=width), names)
