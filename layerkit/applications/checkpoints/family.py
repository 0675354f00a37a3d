"""What the families of timm's networks have in common."""

import dataclasses
from collections.abc import Mapping
from typing import Any, ClassVar, Self

from layerkit import layers, ops
from layerkit._common.names import check_choice
from layerkit.applications.blocks.builder import Activation, Builder, Name
from layerkit.applications.checkpoints.tensors import Tensors
from layerkit.autodiff.symbolic import KerasTensor

# Arguments that concern only how timm starts, regularises or runs a network.
_WITHOUT_EFFECT = (
    "zero_init_last",
    "head_init_scale",
    "weight_init",
    "fix_init",
    "memory_efficient",
    "dynamic_img_size",
)


def _quick_gelu(x: KerasTensor, name: Name) -> KerasTensor:
    gate = layers.Activation("sigmoid", name=f"{name}.gate")(layers.Rescaling(1.702, name=f"{name}.scale")(x))
    return layers.Multiply(name=name)([x, gate])


_ACTIVATIONS: dict[str, Activation] = {
    **{name: name for name in ("relu", "relu6", "silu", "swish", "hard_swish", "gelu", "mish", "elu")},
    "gelu_tanh": lambda x, _: ops.gelu(x, approximate=True),
    "quick_gelu": _quick_gelu,
}


def _blur(x: KerasTensor, name: str) -> KerasTensor:
    """The binomial filter 1, 2, 1 is two means of neighbours."""
    net = Builder(f"{name}.", data_format="channels_last")
    padded: Any = ops.pad(x, [(0, 0), (1, 1), (1, 1), (0, 0)], "reflect")
    return net.mean_pool(net.mean_pool(padded, "smooth", 2, 1), "halve", 2)


def _mean(x: KerasTensor, name: str) -> KerasTensor:
    return Builder(data_format="channels_last").mean_pool(x, name, 2)


ANTIALIASING = {None: None, "blur": _blur, "avg": _mean}


@dataclasses.dataclass(frozen=True, kw_only=True)
class Family:
    """One network of a family. The fields have the names of timm's arguments, so that a config can override them.

    Layers are named as timm's modules are, which is how they find their tensors.
    """

    classifier: ClassVar[str]
    top_layers: ClassVar[tuple[str, ...]] = ()  # the others with weights that `embed` may make

    global_pool: str = "avg"
    act_layer: str = "relu"
    pruned: bool = False
    trained_size: tuple[int, ...] = (224, 224)

    @classmethod
    def named(cls, architecture: str) -> Self | None:
        """The network of this name, if it is of this family."""
        raise NotImplementedError

    def features(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        raise NotImplementedError

    def embed(self, net: Builder, x: KerasTensor, tensors: Tensors) -> KerasTensor:
        """From the features to what the classifier takes."""
        return self.pool(net, x, self.global_pool)

    def pool(self, net: Builder, x: KerasTensor, kind: str) -> KerasTensor:
        if check_choice("pooling", kind, ("avg", "max", "avgmax", "catavgmax")) in ("avg", "max"):
            return net.global_pool(x, "global_pool", kind)
        both = [net.global_pool(x, f"global_pool.{each}", each) for each in ("avg", "max")]
        return (layers.Average if kind == "avgmax" else layers.Concatenate)(name="global_pool")(both)

    def default_size(self, include_top: bool) -> tuple[int | None, ...]:
        return self.trained_size if include_top else (None, None)

    def builder(self, tensors: Tensors) -> Builder:
        return Builder(
            activation=_ACTIVATIONS[check_choice("act_layer", self.act_layer, _ACTIVATIONS)],
            norm_arguments={"epsilon": 1e-5, "momentum": 0.9},
            padding="half",
            data_format="channels_last",
            pruned_filters=(lambda name: tensors.shape(f"{name}.weight")[0]) if self.pruned else None,
        )

    def overridden(self, arguments: Mapping[str, Any]) -> Self:
        changes = {
            name: value
            for name, value in arguments.items()
            if name not in _WITHOUT_EFFECT and not ("drop" in name and name.endswith("_rate"))
        }
        if unknown := sorted(set(changes) - {field.name for field in dataclasses.fields(self)}):
            raise ValueError(f"The checkpoint's config has 'model_args' that are not supported: {unknown}")
        return dataclasses.replace(self, **changes)
