"""Makes a network's layers in one family's conventions."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from layerkit import layers
from layerkit._common.settings import image_data_format
from layerkit.autodiff.symbolic import KerasTensor

# A layer's name within its block. None leaves the layer its automatic name.
Name = str | None
# A unit's convolution, normalisation and activation. With a fourth, a stride gets its padding from a layer so named.
UnitNames = Sequence[Name]
# An activation's name, or a function of a tensor and a layer's name.
Activation = str | Callable[[KerasTensor, Name], Any]


def rounded(channels: float, least_share: float = 0.9) -> int:
    """The nearest multiple of 8, or the next if that loses too many channels."""
    nearest = max(8, int(channels + 4) // 8 * 8)
    return nearest + 8 if nearest < least_share * channels else nearest


def relu(x: KerasTensor, name: Name) -> KerasTensor:
    return layers.ReLU(name=name)(x)


def relu6(x: KerasTensor, name: Name) -> KerasTensor:
    return layers.ReLU(6.0, name=name)(x)


@dataclasses.dataclass(frozen=True)
class Builder:
    prefix: str = ""
    activation: Activation = "relu"
    normalization: type[layers.Layer] = layers.BatchNormalization
    norm_arguments: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    padding: str = "same"
    use_bias: bool = False
    initializer: Any = "glorot_uniform"
    data_format: str = dataclasses.field(default_factory=image_data_format)
    # Halves an image smoothly. Given this, a unit uses it in place of a stride.
    antialias: Callable[[KerasTensor, str], KerasTensor] | None = None
    # The number of filters by a convolution's name, where pruning has changed it.
    pruned_filters: Callable[[str], int] | None = None

    def but(self, **changes: Any) -> Self:
        return dataclasses.replace(self, **changes)

    def inside(self, block: str) -> Self:
        return self.but(prefix=self.prefix + block)

    def name(self, name: Name) -> Name:
        return None if name is None else self.prefix + name

    @property
    def channel_axis(self) -> int:
        return 1 if self.data_format == "channels_first" else -1

    def channels(self, x: KerasTensor) -> int:
        return int(x.shape[self.channel_axis] or 0)

    def size(self, x: KerasTensor) -> tuple[Any, ...]:
        return x.shape[2:] if self.data_format == "channels_first" else x.shape[1:3]

    def spatial(self, cls: Any, name: Name, *args: Any, **kwargs: Any) -> Any:
        """A layer of a class that takes `data_format`."""
        return cls(*args, data_format=self.data_format, name=self.name(name), **kwargs)

    def conv(
        self, x: KerasTensor, name: Name, filters: int | None, size: Any = 1, stride: int = 1, **options: Any
    ) -> KerasTensor:
        """A convolution, which is depthwise if `filters` is None."""
        options = {"strides": stride, "padding": self.padding, "use_bias": self.use_bias} | options
        if filters is None:
            options["depthwise_initializer"] = self.initializer
            return self.spatial(layers.DepthwiseConv2D, name, size, **options)(x)
        if self.pruned_filters:
            filters = self.pruned_filters(f"{self.prefix}{name}")
        return self.spatial(layers.Conv2D, name, filters, size, kernel_initializer=self.initializer, **options)(x)

    def norm(self, x: KerasTensor, name: Name) -> KerasTensor:
        options: dict[str, Any] = {"axis": self.channel_axis, **self.norm_arguments}
        return self.normalization(name=self.name(name), **options)(x)

    def activate(self, x: KerasTensor, name: Name) -> KerasTensor:
        if isinstance(self.activation, str):
            return layers.Activation(self.activation, name=self.name(name))(x)
        return self.activation(x, self.name(name))

    def unit(
        self, x: KerasTensor, names: UnitNames, filters: int | None, size: Any = 1, stride: int = 1, **options: Any
    ) -> KerasTensor:
        """A convolution, a normalisation, and an activation if `names` has a third."""
        if stride > 1 and self.antialias:
            return self.antialias(self.unit(x, names, filters, size, **options), f"{self.prefix}aa")
        if stride > 1 and len(names) > 3:
            # What "same" would add, taking an unknown size for even.
            sides = [(size // 2 - 1 + (length or 0) % 2, size // 2) for length in self.size(x)]
            x, options = self.pad(x, names[3], sides), options | {"padding": "valid"}
        x = self.norm(self.conv(x, names[0], filters, size, stride, **options), names[1])
        return self.activate(x, names[2]) if len(names) > 2 else x

    def pad(self, x: KerasTensor, name: Name, padding: Any) -> KerasTensor:
        return self.spatial(layers.ZeroPadding2D, name, padding)(x)

    def max_pool(self, x: KerasTensor, name: Name, size: int, stride: int = 2, padding: str = "valid") -> KerasTensor:
        return self.spatial(layers.MaxPooling2D, name, size, stride, padding)(x)

    def mean_pool(self, x: KerasTensor, name: Name, size: int, stride: int = 2, padding: str = "valid") -> KerasTensor:
        return self.spatial(layers.AveragePooling2D, name, size, stride, padding)(x)

    def global_pool(self, x: KerasTensor, name: Name, kind: str = "avg", keepdims: bool = False) -> KerasTensor:
        cls = layers.GlobalAveragePooling2D if kind == "avg" else layers.GlobalMaxPooling2D
        return self.spatial(cls, name, keepdims=keepdims)(x)

    def dense(self, x: KerasTensor, name: Name, units: int, **options: Any) -> KerasTensor:
        return layers.Dense(units, name=self.name(name), **options)(x)

    def add(self, terms: Sequence[KerasTensor], name: Name) -> KerasTensor:
        return layers.Add(name=self.name(name))(list(terms))

    def concatenate(self, parts: Sequence[KerasTensor], name: Name) -> KerasTensor:
        return layers.Concatenate(self.channel_axis, name=self.name(name))(list(parts))
