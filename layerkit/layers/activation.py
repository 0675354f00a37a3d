"""Activation functions as layers."""

from collections.abc import Callable
from typing import Any

from layerkit import activations, ops
from layerkit._common import checks, nest
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.masks import with_trailing_axes
from layerkit.layers.base.weighted import (
    add_described_weight,
    describe_weight,
    refuse_to_train_lone_softmax,
    warn_of_lone_softmax,
)

__all__ = ["Activation", "ReLU", "LeakyReLU", "PReLU", "ELU", "Softmax"]


_SHARING = (activations.softmax, activations.log_softmax, activations.sparsemax)  # each output reads a whole axis


def _among_real(function: Callable[..., Tensor], x: Tensor, real: Tensor, axis: Any) -> Tensor:
    y = function(ops.where(real, x.with_mask(None), -1e9), axis)
    result = ops.where(real, y, 0)
    return result.annotated(logits=y.logits)


def _has_one_unit(layer: Layer, x: Tensor) -> bool:
    """Whether the last axis is always of size 1, and is not the steps of a sequence that happens to be short."""
    if x.shape[-1:] != (1,) or x.ndim < 2:
        return False
    if layer._inbound_nodes:
        return all(node.input_tensors[0].shape[-1] == 1 for node in layer._inbound_nodes)
    return x.ndim == 2 and x.mask is None and [shape[-1] for shape in (layer._build_shapes or {}).values()] == [1]


class Pointwise(Layer):
    """A layer whose output has the shape and the mask of its input."""

    supports_masking = True
    _casts_integers = True

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape


class Activation(Pointwise):
    """Applies an activation, given by name or as a function.

    Args:
        activation: A name from `activations`, such as "relu", or a function of a tensor.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.Activation("relu")(np.array([[-2.0, 3.0]])).tolist()
        [[0.0, 3.0]]
    """

    def __init__(self, activation: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.activation = activations.get(activation)

    def build(self, input_shape: Shape) -> None:
        warn_of_lone_softmax(self, self.activation, input_shape[-1] if input_shape else None)

    def call(self, inputs: Tensor) -> Tensor:
        if self.activation is activations.softmax and _has_one_unit(self, inputs):
            refuse_to_train_lone_softmax()
        if self.activation in _SHARING and inputs.mask is not None and len(inputs.mask.shape) == len(inputs.shape) > 1:
            return _among_real(self.activation, inputs, inputs.mask, -1)
        return self.activation(inputs)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return Layer.compute_output_shape(self, input_shape) if self.activation is activations.glu else input_shape


class ReLU(Pointwise):
    """The input above `threshold` and up to `max_value`; below, a line of `negative_slope`.

    Args:
        max_value: The largest output, or None for no limit.
        negative_slope: The slope below `threshold`, 0 or more.
        threshold: Where the input starts to pass, 0 or more.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.ReLU(max_value=6)(np.array([[-2.0, 3.0, 9.0]])).tolist()
        [[0.0, 3.0, 6.0]]
    """

    def __init__(
        self, max_value: float | None = None, negative_slope: float = 0.0, threshold: float = 0.0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.max_value = None if max_value is None else checks.number("max_value", max_value, 0)
        self.negative_slope = checks.number("negative_slope", negative_slope, 0)
        self.threshold = checks.number("threshold", threshold, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return activations.relu(inputs, self.negative_slope, self.max_value, self.threshold)


class LeakyReLU(Pointwise):
    """The input, scaled down where it is negative.

    Args:
        negative_slope: The factor for negative inputs, 0 or more. `alpha` is its older name.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.LeakyReLU(0.25)(np.array([[-4.0, 3.0]])).tolist()
        [[-1.0, 3.0]]
    """

    def __init__(self, negative_slope: float = 0.3, **kwargs: Any) -> None:
        negative_slope = kwargs.pop("alpha", negative_slope)
        super().__init__(**kwargs)
        self.negative_slope = checks.number("negative_slope", negative_slope, 0)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.leaky_relu(inputs, self.negative_slope)


class PReLU(Pointwise):
    """`LeakyReLU` with a slope `alpha` that is learnt for each element of a sample.

    Args:
        alpha_initializer: Gives the slopes their first values.
        alpha_regularizer: A penalty on the slopes.
        alpha_constraint: Applied to the slopes after each update.
        shared_axes: The axes along which one slope is shared, such as `[1, 2]` for one to each channel of an image.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layer = layers.PReLU(shared_axes=[1, 2])
        >>> layer(np.ones((1, 8, 8, 3))).shape, layer.alpha.shape
        ((1, 8, 8, 3), (1, 1, 3))
    """

    def __init__(
        self,
        alpha_initializer: Any = "Zeros",
        alpha_regularizer: Any = None,
        alpha_constraint: Any = None,
        shared_axes: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        describe_weight(self, "alpha", alpha_initializer, alpha_regularizer, alpha_constraint)
        self.shared_axes = None if shared_axes is None else nest.flatten(shared_axes)

    def build(self, input_shape: Shape) -> None:
        shared = checks.axis_indices(self.shared_axes or (), len(input_shape))
        own = {axis: size for axis, size in enumerate(input_shape) if axis and axis not in shared}
        if 0 in shared or None in own.values():
            raise ValueError(
                "expected shared_axes to hold each axis of unknown size and not the batch axis, got"
                f" shared_axes={self.shared_axes} for shape {input_shape}"
            )
        self.alpha = add_described_weight(self, "alpha", [own.get(axis, 1) for axis in range(1, len(input_shape))])
        self.input_spec = InputSpec(ndim=len(input_shape), axes=own)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.relu(inputs) - self.alpha * ops.relu(-inputs)


class ELU(Pointwise):
    """The input where it is positive, and `alpha * (exp(x) - 1)` elsewhere.

    Args:
        alpha: How far below 0 the output can go.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.ELU(alpha=2.0)(np.array([[-100.0, 3.0]])).tolist()
        [[-2.0, 3.0]]
    """

    def __init__(self, alpha: float = 1.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.alpha = checks.number("alpha", alpha)

    def call(self, inputs: Tensor) -> Tensor:
        return ops.elu(inputs, self.alpha)


class Softmax(Pointwise):
    """Exponentials that sum to 1 along `axis`. Masked elements get 0.

    Args:
        axis: One axis, or several that share the sum.

    Call arguments:
        mask: False where an element is to be left out. It lies along the leading axes, or broadcasts to the input.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> layers.Softmax()(np.ones((1, 3)), mask=np.array([[True, True, False]])).tolist()
        [[0.5, 0.5, 0.0]]
    """

    def __init__(self, axis: Any = -1, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.axis = axis

    def build(self, input_shape: Shape) -> None:
        if input_shape and self.axis in (-1, len(input_shape) - 1):
            warn_of_lone_softmax(self, activations.softmax, input_shape[-1])

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        if self.axis in (-1, inputs.ndim - 1) and _has_one_unit(self, inputs):
            refuse_to_train_lone_softmax()
        if mask is None:
            return ops.softmax(inputs, self.axis)
        real = mask if mask.dtype == "bool" else mask > 0.5
        if mask.shape == inputs.shape[: mask.ndim]:  # a mask of steps lies along the leading axes
            real = with_trailing_axes(real, inputs.ndim)
        elif mask.ndim > inputs.ndim or any(
            size not in (1, full) for size, full in zip(mask.shape[::-1], inputs.shape[::-1], strict=False)
        ):
            raise ValueError(f"expected a mask that broadcasts to the input's shape {inputs.shape}, got {mask.shape}")
        return _among_real(ops.softmax, inputs, real, self.axis)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        """A mask that only broadcasts to the input is no mask of its steps."""
        return mask if mask is None or mask.shape == inputs.shape[: len(mask.shape)] else getattr(inputs, "mask", None)
