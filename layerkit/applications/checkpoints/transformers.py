"""timm's vision transformers."""

import dataclasses
import re
from typing import Any, Self

import numpy as np

from layerkit import layers, ops
from layerkit._common.names import check_choice
from layerkit.applications.blocks.builder import Builder
from layerkit.applications.blocks.classic import FeedForwardNames, feed_forward, layer_scale
from layerkit.applications.checkpoints.family import Family
from layerkit.applications.checkpoints.tensors import Tensors
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.layers.network_parts import LeadingTokens, LearntPositions

_NAME = re.compile(
    r"(?P<line>vit|deit3?|flexivit)_(?P<size>[a-z0-9]+)(?:_patch(?P<patch>\d+))?(?P<plus>_plus)?"
    r"(?:_reg(?P<registers>\d))?(?:_(?P<kind>clip|clip_quickgelu|dinov2|gap|36x1))?(?:_\d+)?(?P<miil>_miil)?"
)
# The width, the depth, the heads, and how much the feed-forward layers widen.
_SIZES = {
    "tiny": (192, 12, 3, 4), "xsmall": (256, 10, 4, 4), "wee": (256, 14, 4, 5), "little": (320, 14, 5, 5.6),
    "small": (384, 12, 6, 4), "medium": (512, 12, 8, 4), "mediumd": (512, 20, 8, 4), "betwixt": (640, 12, 10, 4),
    "base": (768, 12, 12, 4), "so150m2": (832, 21, 13, 34 / 13), "so150m": (896, 18, 14, 2.572),
    "large": (1024, 24, 16, 4), "huge": (1280, 32, 16, 4), "giant": (1408, 40, 16, 48 / 11),
    "gigantic": (1664, 48, 16, 64 / 13),
}  # fmt: skip
_AVERAGED = {"class_token": False, "global_pool": "avg"}
_CLIP = {"pre_norm": True, "norm_eps": 1e-5, "init_values": None}
_KINDS: dict[str | None, dict[str, Any]] = {
    "deit3": {"no_embed_class": True, "init_values": 1e-6},
    "flexivit": {"no_embed_class": True},
    "clip": _CLIP,
    "clip_quickgelu": _CLIP | {"act_layer": "quick_gelu"},
    "dinov2": {"init_values": 1e-5},
    "36x1": {"depth": 36, "init_values": 1e-5},
    "gap": _AVERAGED | {"fc_norm": False},
    "registers and gap": _AVERAGED | {"init_values": 1e-5},
}
_TEST = {"embed_dim": 64, "num_heads": 2, "mlp_ratio": 3}
# Where a name does not tell all, by how it begins.
_EXCEPTIONS: dict[str, dict[str, Any]] = {
    "vit_base_patch16_gap": {"num_heads": 16},
    "vit_base_patch16_reg4_gap": {"init_values": None},
    "vit_medium_patch16_gap": {"qkv_bias": False, "init_values": 1e-6},
    "vit_betwixt_patch16_gap": {"qkv_bias": False, "init_values": 1e-6},
    "vit_so150m_patch16_reg4_gap": {"init_values": None, "no_embed_class": False, "fc_norm": False},
    "vit_so150m2_patch16_reg1_gap": {"qkv_bias": False, "no_embed_class": False},
}
_IRREGULAR: dict[str, dict[str, Any]] = {
    "test_vit": _TEST | {"depth": 6},
    "test_vit2": _TEST | _KINDS["registers and gap"] | {"depth": 8, "reg_tokens": 1},
}


@dataclasses.dataclass(frozen=True, kw_only=True)
class VisionTransformer(Family):
    classifier = "head"
    top_layers = ("fc_norm",)

    embed_dim: int
    depth: int
    num_heads: int
    mlp_ratio: float
    patch_size: int = 16
    qkv_bias: bool = True
    init_values: float | None = None
    class_token: bool = True
    reg_tokens: int = 0
    no_embed_class: bool = False
    pre_norm: bool = False
    fc_norm: bool | None = None
    norm_eps: float = 1e-6
    global_pool: str = "token"
    act_layer: str = "gelu"

    @classmethod
    def named(cls, architecture: str) -> Self | None:
        if architecture in _IRREGULAR:
            return cls(**_IRREGULAR[architecture])
        name = _NAME.fullmatch(architecture)
        if not name or name["size"] not in _SIZES or (name["size"], name["kind"]) == ("giant", "dinov2"):
            return None
        arguments: dict[str, Any] = dict(
            zip(("embed_dim", "depth", "num_heads", "mlp_ratio"), _SIZES[name["size"]], strict=True)
        )
        arguments |= {"patch_size": int(name["patch"] or 16), "qkv_bias": not name["miil"]}
        if name["plus"]:
            arguments |= {"embed_dim": 896, "num_heads": 14, "init_values": 1e-5}
        if name["registers"]:
            arguments |= {"reg_tokens": int(name["registers"]), "no_embed_class": True}
        kind = "registers and gap" if name["registers"] and name["kind"] == "gap" else name["kind"] or name["line"]
        return cls(**arguments | _KINDS.get(kind, {}) | _EXCEPTIONS.get(architecture.rpartition("_")[0], {}))

    @property
    def _leading(self) -> int:
        return self.class_token + self.reg_tokens

    @property
    def _norm_follows_pooling(self) -> bool:
        return self.global_pool not in ("token", "") if self.fc_norm is None else self.fc_norm

    def default_size(self, include_top: bool) -> tuple[int | None, ...]:
        return self.trained_size

    def builder(self, tensors: Tensors) -> Builder:
        norm = {"normalization": layers.LayerNormalization, "norm_arguments": {"epsilon": self.norm_eps}}
        return super().builder(tensors).but(**norm)

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        if None in net.size(x):
            raise ValueError("A vision transformer needs an input_shape whose height and width are known")
        x = self._tokens(net, x, tensors)
        x = net.norm(x, "norm_pre") if self.pre_norm else x
        scales = ("ls1.gamma", "ls2.gamma") if self.init_values else (None, None)
        names = FeedForwardNames("norm2", "mlp.fc1", "mlp.act", "mlp.fc2", scales[1])
        for index in range(self.depth):
            block = net.inside(f"blocks.{index}.")
            attended = self._attend(f"{block.prefix}attn", block.norm(x, "norm1"), tensors)
            x = block.add([x, layer_scale(block, attended, scales[0])], "add1")
            x = block.add([x, feed_forward(block, x, names, self.mlp_ratio)], "add2")
        return x if self._norm_follows_pooling else net.norm(x, "norm")

    def _tokens(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        width, patch = self.embed_dim, self.patch_size
        x = net.conv(x, "patch_embed.proj", width, patch, patch, padding="valid", use_bias=not self.pre_norm)
        tensors.prepared["pos_embed", "embeddings"] = self._positions(net.size(x), tensors)
        x = layers.Reshape((-1, width), name="patch_embed.flatten")(x)
        steps: list[layers.Layer] = [LearntPositions(name="pos_embed")]
        if self._leading:
            counts = {"cls_token": int(self.class_token), "reg_token": self.reg_tokens}
            tokens = [tensors.take(name, (1, count, width)) for name, count in counts.items() if count]
            tensors.prepared["cls_token", "embeddings"] = np.concatenate(tokens, 1)
            steps.insert(int(self.no_embed_class), LeadingTokens(self._leading, name="cls_token"))
        for step in steps:
            x = step(x)
        return x

    def _positions(self, grid: tuple[int, ...], tensors: Tensors) -> np.ndarray:
        """The learnt positions, resampled for another grid of patches."""
        leading = 0 if self.no_embed_class else self._leading
        rows, columns = (size // self.patch_size for size in self.trained_size)
        (table,) = tensors.take("pos_embed", (1, leading + rows * columns, self.embed_dim))
        if grid == (rows, columns):
            return table
        patches = table[leading:].reshape(rows, columns, -1).astype("float32")
        patches = ops.image.resize(patches, grid, "bicubic", antialias=True, data_format="channels_last").numpy()
        return np.concatenate([table[:leading], patches.reshape(-1, self.embed_dim)])

    def _attend(self, name: str, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        width = self.embed_dim
        kernels = tensors.take(f"{name}.qkv.weight", (3 * width, width)).reshape(3, width, width)
        biases = tensors.take(f"{name}.qkv.bias", (3 * width,)) if self.qkv_bias else np.zeros(3 * width)
        parts = [*zip(("query", "key", "value"), kernels, biases.reshape(3, width), strict=True)]
        output = tensors.take(f"{name}.proj.weight", (width, width)), tensors.take(f"{name}.proj.bias", (width,))
        for part, kernel, bias in [*parts, ("attention_output", *output)]:
            tensors.prepared |= {(part, "kernel"): kernel.T, (part, "bias"): bias}
        return layers.MultiHeadAttention(self.num_heads, width // self.num_heads, name=name)(x, x)

    def pool(self, net: Builder, x: KerasTensor, kind: str) -> KerasTensor:
        if check_choice("pooling", kind, ("avg", "max", "token")) == "token":
            x = layers.Cropping1D((0, int(x.shape[1] or 0) - 1), name="first_token")(x)
            return net.spatial(layers.Flatten, "global_pool")(x)
        cls = layers.GlobalAveragePooling1D if kind == "avg" else layers.GlobalMaxPooling1D
        return net.spatial(cls, "global_pool")(x)

    def embed(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        if self.global_pool != "token" and self._leading:
            x = layers.Cropping1D((self._leading, 0), name="patch_tokens")(x)
        x = super().embed(net, x, tensors)
        return net.norm(x, "fc_norm") if self._norm_follows_pooling else x
