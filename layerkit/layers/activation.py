"""Activation functions as layers."""

from typing import Any

from layerkit import activations, ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.layer import Layer

__all__ = ["Activation", "ReLU", "Softmax"]


class Pointwise(Layer):
    """A layer whose output has the shape and the mask of its input."""

    supports_masking = True
    _casts_integers = True

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


class Activation(Pointwise):
    """Applies an activation, given by name or as a function."""

    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def call(self, inputs: Tensor) -> Tensor:
        return self.activation(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return Layer.compute_output_shape(self, input_shape) if self.activation is activations.glu else input_shape


class ReLU(Pointwise):
    """The input above `threshold` and up to `max_value`; below, a line of `negative_slope`."""

    def __init__(
        self, max_value: float | None = None, negative_slope: float = 0.0, threshold: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.max_value = None if max_value is None else checks.number("max_value", max_value, 0)
        self.negative_slope = checks.number("negative_slope", negative_slope, 0)
        self.threshold = checks.number("threshold", threshold, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class Softmax(Pointwise):
    """Exponentials that sum to 1 along `axis`. Masked elements get 0."""

    def __init__(self, axis: Any = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        if mask is None:
            return ops.softmax(inputs, self.axis)
        if mask.shape == inputs.shape[: mask.ndim]:  # a mask of steps lies along the leading axes
            mask = ops.reshape(mask, (*mask.shape, *[1] * (inputs.ndim - mask.ndim)))
        y = ops.softmax(ops.where(mask, inputs, -1e9), self.axis)
        masked = ops.where(mask, y, 0)
        masked.logits = y.logits
        return masked
