"""timm's MobileNets and EfficientNets."""

import dataclasses
import functools
import math
import re
from collections.abc import Callable, Sequence
from typing import Any, Self

from layerkit._common.names import check_choice
from layerkit.applications.blocks import mobile
from layerkit.applications.blocks.builder import Builder, rounded
from layerkit.applications.blocks.mobile import InvertedNames, Run, SqueezeNames, Stages
from layerkit.applications.checkpoints.family import Family
from layerkit.applications.checkpoints.tensors import Tensors
from layerkit.autodiff.symbolic import KerasTensor

_FIRST, _SECOND = ("bn1", "act1"), ("bn2", "act2")
_INVERTED = InvertedNames(("conv_pw", *_FIRST), ("conv_dw", *_SECOND), ("conv_pwl", "bn3"))
_SEPARABLE = InvertedNames((), ("conv_dw", *_FIRST), ("conv_pw", "bn2"))
_FUSED = InvertedNames(("conv_exp", *_FIRST), (), ("conv_pwl", "bn2"))
_PLAIN = InvertedNames((), (), ("conv", *_FIRST))
_SQUEEZE = SqueezeNames("se.pool", "se.conv_reduce", "se.conv_expand", "se.multiply", activation="se.act1")

_EDGE = [
    [Run(1, 3, 1, 4, 24, fused=True)], [Run(2, 3, 2, 8, 32, fused=True)], [Run(4, 3, 2, 8, 48, fused=True)],
    [Run(5, 5, 2, 8, 96)], [Run(4, 5, 1, 8, 144)], [Run(2, 5, 2, 8, 192)],
]  # fmt: skip
_V2_SMALL = mobile.EFFICIENTNET_V2["s"]
_V2_WIDER = [[Run(2, 3, 1, 1, 24, fused=True)], *_V2_SMALL[1:-1], [Run(15, 3, 2, 6, 272, True)]]
_TEST = [
    [Run(1, 3, 1, None, 16, fused=True)], [Run(1, 3, 2, 4, 24, fused=True)], [Run(1, 3, 2, 4, 32, fused=True)],
    [Run(1, 3, 2, 4, 48, True)], [Run(1, 3, 2, 4, 64, True)],
]  # fmt: skip
_TINYNET_SCALES = {"a": (1.0, 1.2), "b": (0.75, 1.1), "c": (0.54, 0.85), "d": (0.54, 0.695), "e": (0.51, 0.6)}


@dataclasses.dataclass(frozen=True, kw_only=True)
class _Mobile(Family):
    classifier = "classifier"

    stages: Stages
    channel_multiplier: float = 1.0
    depth_multiplier: float | Sequence[float] = 1.0
    stem_filters: int = 32
    head_filters: int = 1280  # 0: it has no such convolution
    fixed_stem: bool = False  # whether the stem keeps its width
    least_share: float = 0.9
    whole: Callable[[float], int] = math.ceil
    first_has_shortcut: bool = True
    act_layer: str = "swish"
    pad_type: str = ""
    bn_eps: float = 1e-5
    bn_momentum: float = 0.1

    @classmethod
    def named(cls, architecture: str) -> Self | None:
        if (arguments := cls._arguments(architecture.removeprefix("tf_"))) is None:
            return None
        if architecture.startswith("tf_") or arguments.get("pruned"):  # these came from TensorFlow
            arguments |= {"pad_type": "same", "bn_eps": 1e-3}
        return cls(**arguments)

    @staticmethod
    def _arguments(architecture: str) -> dict[str, Any] | None:
        raise NotImplementedError

    def builder(self, tensors: Tensors) -> Builder:
        padding = check_choice("pad_type", self.pad_type, ("", "same")) or "half"
        norm = {"epsilon": self.bn_eps, "momentum": 1 - self.bn_momentum}
        return super().builder(tensors).but(padding=padding, norm_arguments=norm)

    def _scaled(self, filters: int) -> int:
        return rounded(filters * self.channel_multiplier, self.least_share)

    def _blocks(self, net: Builder, x: KerasTensor) -> KerasTensor:
        filters = self.stem_filters if self.fixed_stem else self._scaled(self.stem_filters)
        x = net.unit(x, ("conv_stem", *_FIRST), filters, 3, 2)
        depths = self.depth_multiplier
        depths = depths if isinstance(depths, Sequence) else [depths] * len(self.stages)
        for number, (stage, depth) in enumerate(zip(self.stages, depths, strict=True)):
            for index, run in enumerate(mobile.blocks_of(stage, depth, self.whole)):
                block = net.inside(f"blocks.{number}.{index}.").but(**{"activation": "relu"} if run.relu else {})
                run, names = run._replace(filters=self._scaled(run.filters)), self._names(run)
                if filters != run.filters or not (number or self.first_has_shortcut):
                    names = names._replace(add=None)
                # EdgeTPU's first stage widens as if its input were as wide as its output.
                inputs = run.filters if run.fused and not number else filters
                expanded = rounded(inputs * run.expansion) if run.expansion else None
                attend = functools.partial(self._attend, block, filters)
                x, filters = mobile.inverted_residual(block, x, names, run, expanded, attend), run.filters
        return x

    def _names(self, run: Run) -> InvertedNames:
        if run.fused:
            return _FUSED if run.expansion else _PLAIN
        if self.stages is mobile.MOBILENET_V1:
            return _SEPARABLE._replace(project=("conv_pw", *_SECOND), add=None)
        return _INVERTED if run.expansion else _SEPARABLE

    def _attend(self, net: Builder, inputs: int, x: KerasTensor) -> KerasTensor:
        return mobile.squeeze_excite(net, x, _SQUEEZE, round(inputs / 4))


def _scaled_by(width: float, depth: float, fixed_ends: bool = False) -> dict[str, Any]:
    """With `fixed_ends`, the stem, the head and the first and last of seven stages keep their size."""
    if fixed_ends:
        return {"channel_multiplier": width, "depth_multiplier": [1, *[depth] * 5, 1], "fixed_stem": True}
    return {"channel_multiplier": width, "depth_multiplier": depth, "head_filters": max(1280, rounded(1280 * width))}


def _version_2(size: str, width: float = 1.0, depth: Any = 1.0, head: int = 1280) -> dict[str, Any]:
    least_share = 0 if size == "b" else 0.9
    return _scaled_by(width, depth) | {
        "stages": mobile.EFFICIENTNET_V2[size],
        "stem_filters": mobile.EFFICIENTNET_V2_STEMS[size],
        "head_filters": rounded(head * width, least_share),
        "least_share": least_share,
    }


def _efficientnets() -> dict[str, dict[str, Any]]:
    scales, table = mobile.EFFICIENTNET_SCALES, {}
    for size, scale in scales.items():
        table[f"efficientnet_{size}"] = {"stages": mobile.EFFICIENTNET, **_scaled_by(*scale)}
        table[f"efficientnet_{size}_pruned"] = table[f"efficientnet_{size}"] | {"pruned": True}
    lite = {"stages": mobile.changed(mobile.EFFICIENTNET, squeeze=False), "act_layer": "relu6"}
    table |= {f"efficientnet_lite{n}": lite | _scaled_by(*scales[f"b{n}"], fixed_ends=True) for n in range(5)}
    edge = {"stages": _EDGE, "act_layer": "relu", "first_has_shortcut": False}
    for size, like in ("es", "b0"), ("em", "b1"), ("el", "b3"):
        # Their pruning set weights to zero, and left the shapes.
        table[f"efficientnet_{size}"] = table[f"efficientnet_{size}_pruned"] = edge | _scaled_by(*scales[like])
    tiny = {"stages": mobile.EFFICIENTNET, "fixed_stem": True, "whole": round}
    table |= {f"tinynet_{size}": tiny | _scaled_by(*scale) for size, scale in _TINYNET_SCALES.items()}
    table |= {f"efficientnetv2_b{n}": _version_2("b", *scales[f"b{n}"]) for n in range(4)}
    table |= {f"efficientnetv2_{size}": _version_2(size) for size in ("s", "m", "l", "xl")}
    return table | {
        "efficientnetv2_rw_t": _version_2("s", 0.8, 0.9),
        "efficientnetv2_rw_s": _version_2("s", head=1792) | {"stages": _V2_WIDER},
        "efficientnetv2_rw_m": _version_2("s", 1.2, [1.2] * 4 + [1.6] * 2, 1792) | {"stages": _V2_WIDER},
        "test_efficientnet": {"stages": _TEST, "stem_filters": 24, "head_filters": 256},
    }


@dataclasses.dataclass(frozen=True, kw_only=True)
class EfficientNet(_Mobile):
    """MobileNet V1 and V2 are of this family too."""

    @staticmethod
    def _arguments(architecture: str) -> dict[str, Any] | None:
        if name := re.fullmatch(r"mobilenetv1_(\d{3})(h?)", architecture):
            head = max(1024, rounded(1024 * int(name[1]) / 100)) if name[2] else 0
            scale = {"channel_multiplier": int(name[1]) / 100, "head_filters": head}
            return {"stages": mobile.MOBILENET_V1, "act_layer": "relu6", **scale}
        if name := re.fullmatch(r"mobilenetv2_(\d{3}|110d|120d)", architecture):
            depth = {"110d": 1.2, "120d": 1.4}.get(name[1], 1.0)
            scale = _scaled_by(int(name[1][:3]) / 100, depth, fixed_ends=depth > 1)
            return {"stages": mobile.MOBILENET_V2, "act_layer": "relu6", **scale}
        return _efficientnets().get(architecture)

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        x = self._blocks(net, x)
        return net.unit(x, ("conv_head", *_SECOND), self.head_filters) if self.head_filters else x


@dataclasses.dataclass(frozen=True, kw_only=True)
class MobileNetV3(_Mobile):
    top_layers = ("conv_head",)

    stem_filters: int = 16
    act_layer: str = "hard_swish"
    is_early: bool = False  # timm's first attempt, "rw"

    @staticmethod
    def _arguments(architecture: str) -> dict[str, Any] | None:
        if architecture == "mobilenetv3_rw":
            return {
                "stages": mobile.MOBILENET_V3["large"],
                "is_early": True,
                "first_has_shortcut": False,
                "bn_eps": 1e-3,
            }
        if not (name := re.fullmatch(r"mobilenetv3_(small|large)(_minimal)?_(\d{3}|150d)", architecture)):
            return None
        stages, width = mobile.MOBILENET_V3[name[1]], int(name[3][:3]) / 100
        return {
            "stages": mobile.changed(stages, size=3, squeeze=False) if name[2] else stages,
            "act_layer": "relu" if name[2] else "hard_swish",
            "channel_multiplier": width,
            "depth_multiplier": 1.2 if name[3] == "150d" else 1.0,
            "fixed_stem": width < 0.75,
            "head_filters": mobile.MOBILENET_V3_HEADS[name[1]],
        }

    def _attend(self, net: Builder, inputs: int, x: KerasTensor) -> KerasTensor:
        if self.is_early:
            return mobile.squeeze_excite(net, x, _SQUEEZE, round(net.channels(x) / 4), "hard_sigmoid")
        net = net.but(activation="relu")
        return mobile.squeeze_excite(net, x, _SQUEEZE, rounded(net.channels(x) / 4), "hard_sigmoid")

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        x, filters = self._blocks(net, x), self._scaled(6 * self.stages[-1][-1].filters)
        assert not isinstance(self.depth_multiplier, Sequence)
        for index in range(math.ceil(self.depth_multiplier)):
            x = net.inside(f"blocks.{len(self.stages)}.{index}.").unit(x, _PLAIN.project, filters)
        return x

    def embed(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        x = net.dense(super().embed(net, x, tensors), "conv_head", self.head_filters, use_bias=not self.is_early)
        return net.activate(x, "act2")
