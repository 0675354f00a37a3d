"""Rounding weights to a few bits each: what `layer.quantize` and `model.quantize` can be asked for."""

from collections.abc import Sequence
from typing import Any, ClassVar

from layerkit import ops
from layerkit._common import checks, nest
from layerkit._common.config import Catalog, Configurable
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.basic.core import as_tensor, floating

__all__ = [
    "Quantizer", "AbsMaxQuantizer", "QuantizationConfig", "Int8QuantizationConfig", "Int4QuantizationConfig",
    "TernaryQuantizationConfig", "get", "serialize", "deserialize",
]  # fmt: skip


class Quantizer(Configurable):
    """The base of quantizers. A subclass's `__call__(x, axis=None)` gives codes and a scale: `x` is near their ratio.

    Args:
        output_dtype: The type of the codes.

    Examples:
        >>> from layerkit import quantizers
        >>> isinstance(quantizers.AbsMaxQuantizer(), quantizers.Quantizer)
        True
    """

    def __init__(self, output_dtype: str = "int8") -> None:
        self.output_dtype = output_dtype

    def __call__(self, x: Any, axis: Any = None) -> tuple[Tensor, Tensor]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__")


class AbsMaxQuantizer(Quantizer):
    """Scales so that the largest size along `axis` becomes the largest code, and rounds.

    Args:
        axis: The axis or axes that share a scale, unless the call names others. None is the last.
        value_range: The least and the largest code.
        epsilon: Added to the largest size, so that zeros get a finite scale.

    Examples:
        >>> from layerkit import quantizers
        >>> quantizers.AbsMaxQuantizer(value_range=(-8, 7))(np.array([0.2, -0.7]))[0].tolist()
        [2, -7]
    """

    def __init__(
        self,
        axis: Any = None,
        value_range: Sequence[int] = (-127, 127),
        epsilon: float = 1e-7,
        output_dtype: str = "int8",
    ) -> None:
        super().__init__(output_dtype)
        self.axis, self.epsilon = None if axis is None else tuple(nest.flatten(axis)), epsilon
        self.value_range = least, largest = checks.integers("value_range", value_range, 2, minimum=-(2**31))
        if not least <= 0 < largest or (output_dtype == "int8" and (least < -128 or largest > 127)):
            raise ValueError(f"value_range must lie around 0 and within {output_dtype}, got {value_range}")

    def __call__(self, x: Any, axis: Any = None) -> tuple[Tensor, Tensor]:
        x, axis = floating(x), (self.axis or -1) if axis is None else axis
        scale = self.value_range[1] / (ops.max(ops.abs(x), axis, keepdims=True) + self.epsilon)
        return as_tensor(ops.clip(ops.round(x * scale), *self.value_range), self.output_dtype), scale


class QuantizationConfig(Configurable):
    """The base of the descriptions of a quantization.

    Args:
        weight_quantizer: Rounds the weight once. None gives each output, or each token, one scale.
        activation_quantizer: Rounds the input at each call. None leaves it as it is.

    Examples:
        >>> from layerkit import quantizers
        >>> quantizers.Int8QuantizationConfig().mode
        'int8'
    """

    mode: ClassVar[str]

    def __init__(self, weight_quantizer: Quantizer | None = None, activation_quantizer: Any = None) -> None:
        if weight_quantizer is not None and weight_quantizer.output_dtype != "int8":
            raise ValueError(f"weight_quantizer must give int8 codes, got {weight_quantizer.output_dtype}")
        self.weight_quantizer, self.activation_quantizer = weight_quantizer, activation_quantizer


class Int8QuantizationConfig(QuantizationConfig):
    """A byte for each weight.

    Args:
        activation_quantizer: Rounds the input at each call: "default" to 8 bits, and None not at all.

    Examples:
        >>> from layerkit import quantizers
        >>> layer = layers.Dense(2, quantization_config=quantizers.Int8QuantizationConfig(activation_quantizer=None))
        >>> layer(np.ones((1, 3))).dtype, [weight.dtype for weight in layer.non_trainable_weights]
        ('float32', ['int8', 'float32'])
    """

    mode = "int8"

    def __init__(self, weight_quantizer: Quantizer | None = None, activation_quantizer: Any = "default") -> None:
        is_default = activation_quantizer == "default"
        super().__init__(weight_quantizer, AbsMaxQuantizer() if is_default else activation_quantizer)


class Int4QuantizationConfig(QuantizationConfig):
    """Half a byte for each weight.

    Args:
        activation_quantizer: Rounds the input at each call. "default" and None leave it as it is.
        block_size: How many weights share a scale and a zero. None or -1 takes all of an output's, or a token's,
            and allows quantizers of your own.

    Examples:
        >>> from layerkit import quantizers
        >>> layer = layers.Dense(10, quantization_config=quantizers.Int4QuantizationConfig(block_size=16))
        >>> layer.build((None, 64))
        >>> layer.non_trainable_weights[0].shape, layer.kernel_scale.shape
        ((64, 5), (4, 10))
    """

    mode = "int4"

    def __init__(
        self,
        weight_quantizer: Quantizer | None = None,
        activation_quantizer: Any = "default",
        block_size: int | None = 128,
    ) -> None:
        super().__init__(weight_quantizer, None if activation_quantizer == "default" else activation_quantizer)
        self.block_size = block_size if block_size in (None, -1) else checks.integer("block_size", block_size)
        if block_size not in (None, -1) and (self.weight_quantizer or self.activation_quantizer):
            raise ValueError(f"quantizers of your own need block_size=None, got {block_size}")
        if tuple(span := getattr(weight_quantizer, "value_range", (-8, 7))) != (-8, 7):
            raise ValueError(f"weight_quantizer must have the value_range (-8, 7), got {span}")


class TernaryQuantizationConfig(QuantizationConfig):
    """Each weight of a `Dense` or `TernaryDense` as -1, 0 or 1, five to a byte, with one scale for all.

    Examples:
        >>> layer = layers.TernaryDense(10)
        >>> layer.build((None, 64))
        >>> layer.quantize("ternary")
        >>> layer.non_trainable_weights[0].shape
        (64, 2)
    """

    mode = "ternary"

    def __init__(self) -> None:
        super().__init__()


_catalog = Catalog("quantizer", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
