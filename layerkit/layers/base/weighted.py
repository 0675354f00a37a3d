"""What layers with a kernel, a bias and an activation share."""

import copy
import warnings
from collections.abc import Callable, Sequence
from typing import Any

from layerkit import activations, constraints, initializers, regularizers
from layerkit._common.config import Configurable
from layerkit._common.context import context
from layerkit.autodiff.tape import is_recording
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.layers.base.layer import Layer
from layerkit.ops.basic.core import as_tensor

_LONE_SOFTMAX = "takes a softmax over one unit, which is always 1, so it cannot learn. Use sigmoid."


def describe_weight(layer: Layer, role: str, initializer: Any, regularizer: Any, constraint: Any) -> None:
    """Keeps the arguments `<role>_initializer`, `<role>_regularizer` and `<role>_constraint`."""
    setattr(layer, f"{role}_initializer", initializers.get(initializer))
    setattr(layer, f"{role}_regularizer", regularizers.get(regularizer))
    setattr(layer, f"{role}_constraint", constraints.get(constraint))


def add_described_weight(
    layer: Layer, role: str, shape: Sequence[int], name: str | None = None, initializer: Any = None
) -> Variable:
    """Makes the weight that `describe_weight` described."""
    return layer.add_weight(
        shape,
        initializer or getattr(layer, f"{role}_initializer"),
        regularizer=getattr(layer, f"{role}_regularizer"),
        constraint=getattr(layer, f"{role}_constraint"),
        name=name or role,
    )


def for_separate_kernels(initializer: Any, count: int) -> Callable[..., Any] | Configurable:
    """An initializer for `count` kernels stacked in front, which gives each the variance that it would have alone."""
    if isinstance(initializer, initializers.VarianceScaling):
        initializer = copy.copy(initializer)
        initializer.scale *= count
    return initializer


def warn_of_lone_softmax(layer: Layer, activation: Any, units: int | None) -> None:
    if activation is activations.softmax and units == 1:
        warnings.warn(f"{layer.name!r} {_LONE_SOFTMAX}", stacklevel=4)


def refuse_to_train_lone_softmax() -> None:
    """A model with one still predicts, since it may come from a file."""
    if context.training and is_recording():
        raise ValueError(f"it {_LONE_SOFTMAX}")


class Weighted(Layer):
    """A layer whose arguments describe its weights. Each takes an object or a name, such as "he_normal" or "l2".

    Args:
        activation: Applied to the result: a name such as "relu", a function, or None.
        use_bias: Whether to add a learnt bias.
        kernel_initializer: Gives the kernel its first values.
        bias_initializer: Gives the bias its first values.
        kernel_regularizer: A penalty on the kernel, which is added to the loss.
        bias_regularizer: A penalty on the bias.
        activity_regularizer: A penalty on the output.
        kernel_constraint: Applied to the kernel after each update.
        bias_constraint: Applied to the bias after each update.
    """


class Activated(Weighted):
    """A layer that ends in a bias and an activation. ReLU is left to the kernel, which applies it as it writes."""

    _casts_integers = True
    bias: Variable | None = None

    def _describe_ending(self, activation: Any, use_bias: bool, *bias_arguments: Any) -> None:
        self.activation, self.use_bias = activations.get(activation), use_bias
        describe_weight(self, "bias", *bias_arguments)

    def _add_bias(self, shape: Sequence[int]) -> None:
        self.bias = add_described_weight(self, "bias", shape) if self.use_bias else None

    def _ending(self) -> tuple[Tensor | None, bool]:
        """The bias, and whether ReLU follows."""
        return None if self.bias is None else as_tensor(self.bias), self.activation is activations.relu

    def _units(self) -> int | None:
        """The size of the output's last axis, if the layer decides it."""
        return getattr(self, "units", None) or getattr(self, "filters", None)

    def _activate(self, y: Tensor) -> Tensor:
        if self.activation is activations.softmax and y.shape[-1] == 1 == self._units():
            refuse_to_train_lone_softmax()
        # Scripts set a built layer's activation to None, to get its logits.
        return y if self.activation is None or self.activation is activations.relu else self.activation(y)


def known_size(shape: Sequence[int | None], axis: int, what: str) -> int:
    if not (size := shape[axis]):
        raise ValueError(f"expected the number of {what} to be known and at least 1, got shape {tuple(shape)}")
    return size
