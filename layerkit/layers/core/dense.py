"""Layers that multiply their input by a matrix."""

from typing import Any, ClassVar

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.adaptable import AdaptedWeight
from layerkit.layers.base.codes import Codes, Config, Layout, encode, ternary_signs
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.masks import cleared, moved
from layerkit.layers.base.quantizable import Quantizable
from layerkit.layers.base.weighted import (
    Activated,
    describe_weight,
    known_size,
    warn_of_lone_softmax,
)
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.products import dense

__all__ = ["Dense", "TernaryDense"]


class Dense(Activated, Quantizable):
    """`activation(inputs @ kernel + bias)`, along the last axis.

    Args:
        units: The number of outputs.

    Shapes:
        `(batch, ..., features)` to `(batch, ..., units)`.

    Examples:
        >>> layer = layers.Dense(2, kernel_initializer="ones")
        >>> layer(np.array([[1.0, 2.0, 3.0]])).tolist(), layer.kernel.shape
        ([[6.0, 6.0]], (3, 2))
    """

    supports_masking = True
    _modes: ClassVar[tuple[str, ...]] = ("int8", "int4", "ternary")
    kernel = AdaptedWeight()

    def __init__(
        self,
        units: int,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        quantization_config: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(activity_regularizer=activity_regularizer, quantization_config=quantization_config, **kwargs)
        self._describe_lora(lora_rank, lora_alpha)
        self.units = checks.integer("units", units)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.input_spec = InputSpec(min_ndim=2)
        warn_of_lone_softmax(self, self.activation, units)

    def build(self, input_shape: Shape) -> None:
        features = known_size(input_shape, -1, "features along the last axis")
        self._add_main_weight((features, self.units))
        self._add_bias((self.units,))
        self.input_spec = InputSpec(min_ndim=2, axes={-1: features})
        self._adapt_if_asked()

    def call(self, inputs: Tensor) -> Tensor:
        x = as_tensor(inputs, self.dtype)
        if x.mask is not None:
            x = cleared(x, x.mask) if x.mask.shape == x.shape else x.with_mask(None)
        return self._activate(dense(self._rounded_input(x), self._matrix(), *self._ending()))

    def _matrix(self) -> Tensor:
        return as_tensor(self.kernel)

    def _layouts(self) -> dict[str, Layout]:
        return {"kernel": Layout.of_matrix(self.kernel.shape, 0)}

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if mask is None or len(mask.shape) < (rank := len(inputs.shape)):
            return mask
        return moved(mask, (*range(rank - 1), None), inputs.shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return (*input_shape[:-1], self.units)


class TernaryDense(Dense):
    """`Dense` whose kernel is rounded to -1, 0 and 1 on its way into the product. Gradients pass the rounding by.

    Args:
        threshold: Weights up to this size become 0. None takes half their mean size, and scales the product by that
            mean, as BitNet b1.58 does.

    Shapes:
        `(batch, ..., features)` to `(batch, ..., units)`.

    Examples:
        >>> layer = layers.TernaryDense(1, threshold=0.5, weights=[np.array([[0.75], [0.25], [-2.0]]), np.zeros(1)])
        >>> layer(np.array([[100.0, 10.0, 1.0]])).tolist()
        [[99.0]]
    """

    _modes = ("ternary",)

    def __init__(
        self,
        units: int,
        threshold: float | None = None,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(
            units, activation, use_bias, kernel_initializer, bias_initializer, kernel_regularizer, bias_regularizer,
            activity_regularizer, kernel_constraint, bias_constraint, **kwargs,
        )  # fmt: skip
        self.threshold = None if threshold is None else checks.number("threshold", threshold, 0)

    def _ternary_kernel(self) -> Tensor:
        kernel = as_tensor(self.kernel)
        return ops.stop_gradient(ternary_signs(kernel, self.threshold)) + (kernel - ops.stop_gradient(kernel))

    def _matrix(self) -> Tensor:
        if self._coded:
            return super()._matrix()
        signs = self._ternary_kernel()
        return signs * ops.mean(ops.abs(self.kernel)) if self.threshold is None else signs

    def _encoded(self, weight: Tensor, layout: Layout, config: Config) -> Codes:
        return encode(weight, layout, config, self.threshold)
