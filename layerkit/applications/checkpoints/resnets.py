"""timm's ResNets: plain, wide and ResNeXt, with any of its stems, shortcuts and channel attentions."""

import dataclasses
import functools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Any, Self

from layerkit import layers as layer_classes
from layerkit._common.names import check_choice
from layerkit.applications.blocks.builder import Builder, rounded
from layerkit.applications.blocks.classic import RESNET_DEPTHS, RESNET_WIDTHS, Unit, residual_block
from layerkit.applications.blocks.mobile import SqueezeNames, squeeze_excite
from layerkit.applications.checkpoints.family import ANTIALIASING, Family
from layerkit.applications.checkpoints.tensors import Tensors
from layerkit.autodiff.symbolic import KerasTensor

_NAME = re.compile(
    r"(?P<wide>wide_)?(?P<attention>se|eca)?resnex?t(?P<kind>aa|blur|rs)?(?P<depth>\d+)(?P<stem>[cdst]?)"
    r"(?(wide)_2)(?:_(?P<groups>\d+)x(?P<width>\d+)d)?(?P<suffix>_gn|_pruned)?"
)
_STEMS: dict[str, dict[str, Any]] = {
    "": {},
    "c": {"stem_type": "deep", "stem_width": 32},
    "s": {"stem_type": "deep"},
    "d": {"stem_type": "deep", "stem_width": 32, "avg_down": True},
    "t": {"stem_type": "deep_tiered", "stem_width": 32, "avg_down": True},
}
_KINDS: dict[str | None, dict[str, Any]] = {
    None: {},
    "aa": {"aa_layer": "avg"},
    "blur": {"aa_layer": "blur"},
    "rs": {**_STEMS["d"], "replace_stem_pool": True, "block_args": {"attn_layer": "se"}, "squeeze_ratio": 0.25},
}
_IRREGULAR: dict[str, dict[str, Any]] = {
    "ecaresnetlight": {"layers": (1, 1, 11, 3), "avg_down": True, "block_args": {"attn_layer": "eca"}},
    "senet154": {
        "layers": RESNET_DEPTHS[152], "cardinality": 64, "base_width": 4, "stem_type": "deep", "down_kernel_size": 3,
        "block_reduce_first": 2, "block_args": {"attn_layer": "se"},
    },
    "test_resnet": {
        **_STEMS["d"], "layers": (1, 1, 1, 1), "stem_width": 16, "channels": (32, 48, 48, 96),
        "basic_stages": (0, 1, 3),
    },
}  # fmt: skip


@dataclasses.dataclass(frozen=True, kw_only=True)
class ResNet(Family):
    classifier = "fc"

    layers: Sequence[int]
    channels: Sequence[int] = RESNET_WIDTHS
    basic_stages: Sequence[int] = ()  # the others have bottlenecks
    cardinality: int = 1
    base_width: int = 64
    block_reduce_first: int = 1
    stem_type: str = ""
    stem_width: int = 64
    replace_stem_pool: bool = False
    avg_down: bool = False
    down_kernel_size: int = 1
    aa_layer: str | None = None
    norm_layer: str = "batchnorm"
    block_args: Mapping[str, str] = dataclasses.field(default_factory=dict)
    squeeze_ratio: float = 1 / 16

    @classmethod
    def named(cls, architecture: str) -> Self | None:
        if architecture in _IRREGULAR:
            return cls(**_IRREGULAR[architecture])
        if not (name := _NAME.fullmatch(architecture)) or (depth := int(name["depth"])) not in RESNET_DEPTHS:
            return None
        arguments = _STEMS[name["stem"]] | _KINDS[name["kind"]]
        if name["attention"]:
            arguments["block_args"] = {"attn_layer": name["attention"]}
        if depth == 201:
            arguments["stem_width"] = 64
        return cls(
            layers=RESNET_DEPTHS[depth],
            basic_stages=range(4) if depth in (10, 18, 34) else (),
            cardinality=int(name["groups"] or 1),
            base_width=128 if name["wide"] else int(name["width"] or 64),
            norm_layer="groupnorm" if name["suffix"] == "_gn" else "batchnorm",
            pruned=name["suffix"] == "_pruned",
            **arguments,
        )

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        if check_choice("norm_layer", self.norm_layer, ("batchnorm", "batchnorm2d", "groupnorm")) == "groupnorm":
            net = net.but(normalization=layer_classes.GroupNormalization, norm_arguments={"epsilon": 1e-5})
        x = self._stem(net, x)
        width = 2 * self.stem_width if "deep" in self.stem_type else 64
        for stage, (count, planes) in enumerate(zip(self.layers, self.channels, strict=True)):
            for index in range(count):
                block, stride = net.inside(f"layer{stage + 1}.{index}."), 2 if stage and not index else 1
                units = self._units(stage in self.basic_stages, planes, stride)
                filters = units[-1].filters
                shortcut = x if stride == 1 and width == filters else self._shortcut(block, x, filters, stride)
                attend = functools.partial(self._attend, block.inside("se."), filters) if self.block_args else None
                block = block.but(antialias=ANTIALIASING[self.aa_layer])
                x, width = residual_block(block, x, shortcut, units, ("add", f"act{len(units)}"), attend), filters
        return x

    def _stem(self, net: Builder, x: KerasTensor) -> KerasTensor:
        if "deep" in self.stem_type:
            first = 3 * (self.stem_width // 4) if "tiered" in self.stem_type else self.stem_width
            x = net.unit(x, ("conv1.0", "conv1.1", "conv1.2"), first, 3, 2)
            x = net.unit(x, ("conv1.3", "conv1.4", "conv1.5"), self.stem_width, 3)
            x = net.unit(x, ("conv1.6", "bn1", "act1"), 2 * self.stem_width, 3)
        else:
            x = net.unit(x, ("conv1", "bn1", "act1"), 64, 7, 2)
        if self.replace_stem_pool and self.aa_layer:
            raise ValueError("A ResNet with both 'replace_stem_pool' and 'aa_layer' is not supported")
        if self.replace_stem_pool:
            return net.unit(x, ("maxpool.0", "maxpool.1", "maxpool.2"), net.channels(x), 3, 2)
        if (antialias := ANTIALIASING[self.aa_layer]) is None:
            return net.max_pool(x, "maxpool", 3, 2, "half")
        return antialias(x if self.aa_layer == "avg" else net.max_pool(x, "maxpool.0", 3, 1, "half"), "maxpool")

    def _units(self, is_basic: bool, planes: int, stride: int) -> list[Unit]:
        first, second = ("conv1", "bn1", "act1"), ("conv2", "bn2", "act2")
        if is_basic:
            return [Unit(first, planes // self.block_reduce_first, 3, stride), Unit(second[:2], planes, 3)]
        width = planes * self.base_width // 64 * self.cardinality
        return [
            Unit(first, width // self.block_reduce_first),
            Unit(second, width, 3, stride, self.cardinality),
            Unit(("conv3", "bn3"), 4 * planes),
        ]

    def _shortcut(self, net: Builder, x: KerasTensor, filters: int, stride: int) -> KerasTensor:
        if not self.avg_down:
            size = self.down_kernel_size if stride > 1 else 1
            return net.unit(x, ("downsample.0", "downsample.1"), filters, size, stride)
        x = net.mean_pool(x, "downsample.0", 2, padding="same") if stride > 1 else x
        return net.unit(x, ("downsample.1", "downsample.2"), filters)

    def _attend(self, net: Builder, filters: int, x: KerasTensor) -> KerasTensor:
        if self.block_args == {"attn_layer": "se"}:
            names, width = SqueezeNames("pool", "fc1", "fc2", "multiply"), rounded(filters * self.squeeze_ratio, 0)
            return squeeze_excite(net.but(activation="relu"), x, names, width)
        if self.block_args != {"attn_layer": "eca"}:
            raise ValueError(f"The 'block_args' of a ResNet may only have 'se' or 'eca', got {self.block_args}")
        # Efficient channel attention: a convolution along the channels' means.
        size = max(3, int((math.log2(filters) + 1) / 2) | 1)
        y = layer_classes.Reshape((-1, 1), name=net.name("column"))(net.global_pool(x, "pool"))
        options: dict[str, Any] = {"padding": "same", "activation": "sigmoid", "use_bias": False}
        y = net.spatial(layer_classes.Conv1D, "conv", 1, size, **options)(y)
        y = layer_classes.Reshape((1, 1, -1), name=net.name("row"))(y)
        return layer_classes.Multiply(name=net.name("multiply"))([x, y])
