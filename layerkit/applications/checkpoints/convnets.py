"""timm's VGG, DenseNet and ConvNeXt."""

import dataclasses
import re
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from layerkit import layers
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.applications.blocks import classic
from layerkit.applications.blocks.builder import Builder, rounded
from layerkit.applications.checkpoints.family import ANTIALIASING, Family
from layerkit.applications.checkpoints.tensors import Tensors
from layerkit.autodiff.symbolic import KerasTensor


def _stretching(size: int) -> np.ndarray:
    """The matrix of adaptive average pooling from `size` values, at most 7, to 7."""
    windows = np.array([[step * size // 7 <= at < (step + 1) * size / 7 for at in range(size)] for step in range(7)])
    return (windows / windows.sum(1, keepdims=True)).astype("float32")


@dataclasses.dataclass(frozen=True, kw_only=True)
class VGG(Family):
    classifier = "head.fc"
    top_layers = ("pre_logits.fc1", "pre_logits.fc2")

    depth: int
    has_norms: bool

    @classmethod
    def named(cls, architecture: str) -> Self | None:
        name = re.fullmatch(r"vgg(11|13|16|19)(_bn)?", architecture)
        return cls(depth=int(name[1]), has_norms=bool(name[2])) if name else None

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        net, names = net.inside("features.").but(use_bias=True), map(str, range(100))
        for stage in classic.vgg_stages(self.depth):
            for filters in stage:
                x = net.conv(x, next(names), filters, 3)
                x = net.activate(net.norm(x, next(names)) if self.has_norms else x, next(names))
            x = net.max_pool(x, next(names), 2)
        return x

    def embed(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        if None in net.size(x):
            raise ValueError("With include_top=True, VGG needs an input_shape whose height and width are known")
        top, window = net.inside("pre_logits.").but(use_bias=True, padding="valid"), np.minimum(net.size(x), 7).tolist()
        if window != [7, 7]:
            # timm stretches a small map to the kernel's size. That is linear, so a smaller kernel does the same.
            kernel = tensors.take("pre_logits.fc1.weight", (4096, 512, 7, 7))
            kernel = np.einsum("oiyx,yh,xw->hwio", kernel, *map(_stretching, window), optimize=True)
            tensors.prepared["pre_logits.fc1", "kernel"] = kernel
        x = top.activate(top.conv(x, "fc1", 4096, window), "act1")
        return super().embed(net, top.activate(top.conv(x, "fc2", 4096), "act2"), tensors)


@dataclasses.dataclass(frozen=True, kw_only=True)
class DenseNet(Family):
    classifier = "classifier"

    block_config: Sequence[int]
    growth_rate: int = 32
    bn_size: int = 4
    stem_type: str = ""
    aa_layer: str | None = None

    @classmethod
    def named(cls, architecture: str) -> Self | None:
        if not (name := re.fullmatch(r"densenet(blur)?(121|161|169|201|264)(d?)", architecture)):
            return None
        return cls(
            block_config=classic.DENSENET_DEPTHS[int(name[2])],
            growth_rate=48 if name[2] in ("161", "264") else 32,
            stem_type="deep" if name[3] else "",
            aa_layer=name[1],
        )

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        net, growth = net.inside("features."), self.growth_rate
        is_deep = check_choice("stem_type", self.stem_type, ("", "deep"))
        stem = [(growth, 3, 2), (growth, 3, 1), (2 * growth, 3, 1)] if is_deep else [(2 * growth, 7, 2)]
        for index, unit in enumerate(stem):
            x = net.unit(x, (f"conv{index}", f"norm{index}", f"act{index}"), *unit)
        antialias = ANTIALIASING[self.aa_layer]
        x = net.max_pool(x, "pool0", 3, 1 if antialias else 2, "half")
        x = antialias(x, "features.aa") if antialias else x
        names = ("norm1", "act1", "conv1", "norm2", "act2", "conv2", "concat")
        for stage, count in enumerate(self.block_config):
            if stage:
                x = classic.dense_transition(net.inside(f"transition{stage}."), x, ("norm", "act", "conv", "pool"))
            for index in range(count):
                block = net.inside(f"denseblock{stage + 1}.denselayer{index + 1}.")
                x = classic.dense_layer(block, x, names, growth, self.bn_size)
        return net.activate(net.norm(x, "norm5"), "act5")


_TEST = {"norm_eps": 1e-5, "depths": (1, 1, 1, 1), "dims": (32, 64, 96, 128), "act_layer": "gelu_tanh"}
_TESTS: dict[str, dict[str, Any]] = {
    "test_convnext": _TEST | {"depths": (1, 2, 4, 2), "dims": (24, 32, 48, 64)},
    "test_convnext2": _TEST,
    "test_convnext3": _TEST | {"kernel_sizes": (7, 5, 5, 3), "act_layer": "silu"},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class ConvNeXt(Family):
    classifier = "head.fc"
    top_layers = ("head.norm", "head.pre_logits.fc")

    depths: Sequence[int]
    dims: Sequence[int]
    kernel_sizes: int | Sequence[int] = 7
    stem_type: str = "patch"
    patch_size: int = 4
    ls_init_value: float | None = 1e-6
    use_grn: bool = False
    conv_mlp: bool = False  # which changes only the shapes that the tensors are stored in
    head_norm_first: bool = False
    head_hidden_size: int | None = None
    norm_eps: float = 1e-6
    act_layer: str = "gelu"

    @classmethod
    def named(cls, architecture: str) -> Self | None:
        if architecture in _TESTS:
            return cls(**_TESTS[architecture])
        name = re.fullmatch(r"convnext(v2)?_([a-z]+)(?:_(ols|hnf|mlp))?", architecture)
        if not name or name[2] not in classic.CONVNEXT_SIZES:
            return None
        depths, width = classic.CONVNEXT_SIZES[name[2]]
        return cls(
            depths=depths,
            dims=[width << stage for stage in range(4)],
            stem_type="patch" if name[3] != "ols" else "overlap" if name[2] == "nano" else "overlap_tiered",
            ls_init_value=None if name[1] else 1e-6,
            use_grn=bool(name[1]),
            head_norm_first=name[3] == "hnf",
            head_hidden_size=8 * width if name[3] == "mlp" else None,
            norm_eps=1e-5 if name[2] == "xxlarge" else 1e-6,
        )

    def builder(self, tensors: Tensors) -> Builder:
        norm = {"normalization": layers.LayerNormalization, "norm_arguments": {"epsilon": self.norm_eps}}
        return super().builder(tensors).but(use_bias=True, **norm)

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        width = self.dims[0]
        if check_choice("stem_type", self.stem_type, ("patch", "overlap", "overlap_tiered")) == "patch":
            x = net.unit(x, ("stem.0", "stem.1"), width, self.patch_size, self.patch_size, padding="valid")
        else:
            x = net.conv(x, "stem.0", width if self.stem_type == "overlap" else rounded(width // 2), 3, 2)
            x = net.unit(x, ("stem.1", "stem.2"), width, 3, 2)
        optional = ("gamma" if self.ls_init_value is not None else None, "mlp.grn" if self.use_grn else None)
        names = classic.FeedForwardNames("norm", "mlp.fc1", "mlp.act", "mlp.fc2", *optional)
        sizes = checks.integers("kernel_sizes", self.kernel_sizes, 4)
        for number, (count, width, size) in enumerate(zip(self.depths, self.dims, sizes, strict=True)):
            stage = net.inside(f"stages.{number}.")
            if number or (self.stem_type == "patch" and self.patch_size == 2):
                x = stage.conv(stage.norm(x, "downsample.0"), "downsample.1", width, 2, 2, padding="valid")
            for index in range(count):
                block = stage.inside(f"blocks.{index}.")
                x = block.add([x, classic.convnext_branch(block, x, "conv_dw", names, size)], "add")
        return net.norm(x, "norm_pre") if self.head_norm_first else x

    def embed(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        x = super().embed(net, x, tensors)
        x = x if self.head_norm_first else net.norm(x, "head.norm")
        return net.dense(x, "head.pre_logits.fc", size, activation="gelu") if (size := self.head_hidden_size) else x
