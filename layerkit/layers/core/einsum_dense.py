"""EinsumDense."""

import math
import re
from typing import Any

from layerkit import activations, initializers, ops
from layerkit._common import checks, nest
from layerkit._common.config import serialize
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.adaptable import AdaptedWeight
from layerkit.layers.base.codes import Layout
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import bare, cleared, covers, moved
from layerkit.layers.base.quantizable import Quantizable
from layerkit.layers.base.weighted import add_described_weight, describe_weight

__all__ = ["EinsumDense"]

_EQUATION = re.compile(r"(\.\.\.)?([A-Za-z]+)(\.\.\.)?,([A-Za-z]+)->(\.\.\.)?([A-Za-z]+)(\.\.\.)?")


class EinsumDense(Quantizable, MaskAware):
    """`activation(einsum(equation, inputs, kernel) + bias)`.

    Args:
        equation: Of the input, the kernel and the output, such as `"abc,cd->abd"` or `"...c,cd->...d"`.
        output_shape: Without the batch axis and what "..." stands for. None is a size that the input decides.
        bias_axes: The output's letters along which the bias varies, or None for no bias.

    Shapes:
        The equation's first term to `(batch, *output_shape)`.

    Examples:
        >>> layer = layers.EinsumDense("abc,cde->abde", (None, 4, 2), bias_axes="de")
        >>> layer(np.ones((1, 5, 3))).shape, layer.kernel.shape
        ((1, 5, 4, 2), (3, 4, 2))
    """

    _casts_integers = True
    kernel_initializer: Any
    kernel = AdaptedWeight()

    def __init__(
        self,
        equation: str,
        output_shape: Any,
        activation: Any = None,
        bias_axes: str | None = None,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        quantization_config: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(quantization_config=quantization_config, **kwargs)
        self._describe_lora(lora_rank, lora_alpha)
        match = _EQUATION.fullmatch(equation.replace(" ", ""))
        if not match or match.group(1, 3) != match.group(5, 7) or all(match.group(1, 3)):
            raise ValueError(
                f"equation must be like 'ab,bc->ac', '...b,bc->...c' or 'ab...,bc->ac...', got {equation!r}"
            )
        self._given, self._own, self._made = match.group(2, 4, 6)
        self._dots = "front" if match[1] else "back" if match[3] else None
        if not set(bias_axes or "") <= set(self._made):
            raise ValueError(f"bias_axes must be among the output's letters {self._made!r}, got {bias_axes!r}")
        self.equation, self.bias_axes, self.activation = equation, bias_axes, activations.get(activation)
        sizes = nest.flatten(output_shape)
        self.partial_output_shape = tuple(size and checks.integer("output_shape", size) for size in sizes)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        describe_weight(self, "bias", bias_initializer, bias_regularizer, bias_constraint)

    def _measure(self, input_shape: Shape) -> tuple[dict[str, Any], Shape]:
        """The size of each letter, and the sizes that "..." stands for."""
        spare, count = len(input_shape) - len(self._given), len(self._given)
        named = input_shape[spare:] if self._dots == "front" else input_shape[:count]
        asked = (None,) * (self._dots != "front" or not spare) + self.partial_output_shape
        sizes = dict(zip(self._given, named, strict=False))
        for letter, size in zip(self._made[::-1], asked[::-1], strict=False):
            sizes[letter] = sizes.get(letter) or size
        fits = all(size in (None, sizes[x]) for x, size in zip(self._made[::-1], asked[::-1], strict=False))
        if spare < 0 or (spare and not self._dots) or not fits or not sizes.keys() >= {*self._own, *self._made}:
            raise ValueError(
                f"expected {self.equation!r} to make output_shape={self.partial_output_shape} of its input, got shape"
                f" {input_shape}"
            )
        return sizes, tuple(input_shape[:spare] if self._dots == "front" else input_shape[count:])

    def build(self, input_shape: Shape) -> None:
        sizes, rest = self._measure(input_shape)
        self._add_main_weight([sizes[x] for x in self._own], self._draw)
        self.bias = None
        if self.bias_axes:
            letters = self._made[min(map(self._made.index, self.bias_axes)) :]
            shape = [sizes[x] if x in self.bias_axes else 1 for x in letters] + [1] * len(rest) * (self._dots == "back")
            self.bias = add_described_weight(self, "bias", shape)
        first = len(rest) if self._dots == "front" else 0
        fixed = {first + axis: sizes[x] for axis, x in enumerate(self._given) if x in self._own}
        self.input_spec = InputSpec(ndim=len(input_shape), axes=fixed)
        self._spare = len(rest)
        self._adapt_if_asked()

    def _layouts(self) -> dict[str, Layout]:
        shape, dots = self.kernel.shape, [1] * self._spare
        summed = tuple(axis for axis, x in enumerate(self._own) if x not in self._made)
        others = tuple(self._own.index(x) for x in self._made if x in self._own)
        scales = [shape[self._own.index(x)] if x in self._own else 1 for x in self._made]
        return {
            "kernel": Layout(shape, summed, others, (*dots, *scales) if self._dots == "front" else (*scales, *dots))
        }

    def _draw(self, shape: Shape, dtype: Any) -> Tensor:
        """The first kernel. Its fans are those of the matrix from the axes summed over to the others."""
        if not isinstance(self.kernel_initializer, initializers.VarianceScaling):
            return self.kernel_initializer(shape, dtype=dtype)
        outputs = math.prod(size for x, size in zip(self._own, shape, strict=True) if x in self._made)
        return ops.reshape(self.kernel_initializer((math.prod(shape) // outputs, outputs), dtype), shape)

    def _places(self, rank: int) -> list[int | None]:
        """The place in the output of each axis of the input, or None for one that is summed over."""
        spare = rank - len(self._given)
        first = spare if self._dots == "front" else 0
        named = [first + self._made.index(x) if x in self._made else None for x in self._given]
        return [*range(first), *named, *range(len(self._made), len(self._made) + spare - first)]

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        summed = [axis for axis, place in enumerate(self._places(inputs.ndim)) if place is None]
        x = cleared(inputs, mask) if self._follows(mask) and covers(mask, summed) else bare(inputs)
        y = ops.einsum(self.equation, self._rounded_input(x, summed), self.kernel)
        return self.activation(y if self.bias is None else y + self.bias)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self._follows(mask):
            return None
        places, built = self._places(len(inputs.shape)), self.compute_output_shape(self._built_shape())
        sizes = dict(enumerate(built)) | dict(zip(places, inputs.shape, strict=True))
        return moved(mask, places, tuple(sizes[axis] for axis in range(len(built))))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sizes, rest = self._measure(input_shape)
        made = tuple(sizes[x] for x in self._made)
        return rest + made if self._dots == "front" else made + rest

    def get_config(self) -> dict[str, Any]:
        return super().get_config() | {"output_shape": serialize(self.partial_output_shape)}
