"""Optimizers that divide each gradient by the root of its past squares."""

import functools
import math
from typing import Any

from layerkit import initializers
from layerkit._common.tunable import between, checking
from layerkit.autodiff.variable import Variable
from layerkit.backend.devices import Array
from layerkit.backend.matmul.update import UpdateRule
from layerkit.optimizers.optimizer import Optimizer


class _Adaptive(Optimizer):
    """What these share.

    Args:
        rho: The share of the running squares that each step keeps.
        epsilon: Added under the root.
        initial_accumulator_value: What the sum of squares starts from.
    """

    initial_accumulator_value: float
    _fixed = ("initial_accumulator_value",)
    _checks = checking(
        rho=between(0, 1), momentum=between(0, 1), epsilon=between(0), initial_accumulator_value=between(0)
    )

    def _slot_start(self, variable: Variable, name: str) -> Any:
        return initializers.Constant(float(self.initial_accumulator_value)) if name == "accumulator" else "zeros"


@functools.cache
def _rmsprop(has_momentum: bool, is_centered: bool) -> UpdateRule:
    def rmsprop(xp: Any, weight: Array, gradient: Array, square: Array, *rest: Any) -> tuple[Array, ...]:
        *slots, rate, rho, momentum, epsilon = rest
        square = variance = square * rho + gradient * gradient * (1 - rho)
        if is_centered:
            mean = slots[-1] = slots[-1] * rho + gradient * (1 - rho)
            variance = xp.maximum(square - mean * mean, 0.0)  # rounding can take it below zero
        step = gradient * rate / xp.sqrt(variance + epsilon)
        if has_momentum:
            step = slots[0] = slots[0] * momentum + step
        return weight - step, square, *slots

    return rmsprop


class RMSprop(_Adaptive):
    """Divides the gradient by the root of its running square.

    Args:
        momentum: The share of each step that the next repeats.
        centered: Whether to divide by the root of the running variance instead.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.RMSprop(0.1, rho=0.75).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.8, 1.2]
    """

    _slot_groups = (("velocity",),)
    _switches = ("momentum", "momentum"), ("centered", "average_gradient")

    def __init__(
        self,
        learning_rate: Any = 0.001,
        rho: float = 0.9,
        momentum: float = 0.0,
        epsilon: float = 1e-7,
        centered: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.momentum, self.epsilon, self.centered = rho, momentum, epsilon, bool(centered)

    @property
    def _rule(self) -> UpdateRule:
        groups = self._groups()
        return _rmsprop(("momentum",) in groups, ("average_gradient",) in groups)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, float(self.rho), float(self.momentum), float(self.epsilon)


def _adagrad(xp: Any, weight: Array, gradient: Array, total: Array, rate: float, epsilon: float) -> tuple[Array, ...]:
    total = total + gradient * gradient
    return weight - gradient * rate / xp.sqrt(total + epsilon), total


class Adagrad(_Adaptive):
    """Divides the gradient by the root of the sum of all its squares.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Adagrad(0.1).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.9, 1.1]
    """

    _slot_groups = (("accumulator",),)
    _rule = staticmethod(_adagrad)

    def __init__(
        self, learning_rate: Any = 0.001, initial_accumulator_value: float = 0.1, epsilon: float = 1e-7, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.initial_accumulator_value, self.epsilon = initial_accumulator_value, epsilon

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, float(self.epsilon)


def _adadelta(
    xp: Any, weight: Array, gradient: Array, square: Array, step_square: Array, rate: float, rho: float, epsilon: float
) -> tuple[Array, ...]:
    square = square * rho + gradient * gradient * (1 - rho)
    step = xp.sqrt(step_square + epsilon) * gradient / xp.sqrt(square + epsilon)
    return weight - step * rate, square, step_square * rho + step * step * (1 - rho)


class Adadelta(_Adaptive):
    """Scales the gradient by the size of recent steps over that of recent gradients (Zeiler, 2012).

    The paper's method has a learning rate of 1.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Adadelta(1.0, epsilon=0.01).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.55, 1.44]
    """

    _slot_groups = (("accumulated_grad", "accumulated_delta_var"),)
    _rule = staticmethod(_adadelta)

    def __init__(self, learning_rate: Any = 0.001, rho: float = 0.95, epsilon: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.epsilon = rho, epsilon

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, float(self.rho), float(self.epsilon)


def _ftrl(xp: Any, weight: Array, gradient: Array, total: Array, linear: Array, *scalars: float) -> tuple[Array, ...]:
    rate, power, l1, l2, shrinkage = scalars
    grown = total + gradient * gradient
    linear = linear + (gradient + weight * shrinkage - (grown**power - total**power) / rate * weight)
    curvature = grown**power / rate + l2
    return (xp.clip(linear, -l1, l1) - linear) / xp.where(curvature > 0, curvature, 1.0), grown, linear


class Ftrl(_Adaptive):
    """Follows the regularized leader, which makes weights exactly 0 (McMahan and others, 2013).

    Args:
        learning_rate_power: The power of the sum of squares that scales the rate: 0 or below.
        l1_regularization_strength: The evidence that a weight needs to leave 0.
        l2_regularization_strength: How much steps are damped.
        l2_shrinkage_regularization_strength: The factor of an L2 penalty on the weights that have gradients.
        beta: Added to the root of the sum of squares.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Ftrl(0.5, l1_regularization_strength=3).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.27, 0.6]
    """

    _slot_groups = (("accumulator", "linear"),)
    _rule = staticmethod(_ftrl)
    _checks = checking(
        learning_rate_power=between(-math.inf, 0),
        l1_regularization_strength=between(0),
        l2_regularization_strength=between(0),
        l2_shrinkage_regularization_strength=between(0),
        beta=between(0),
    )

    def __init__(
        self,
        learning_rate: Any = 0.001,
        learning_rate_power: float = -0.5,
        initial_accumulator_value: float = 0.1,
        l1_regularization_strength: float = 0.0,
        l2_regularization_strength: float = 0.0,
        l2_shrinkage_regularization_strength: float = 0.0,
        beta: float = 0.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.learning_rate_power, self.initial_accumulator_value = learning_rate_power, initial_accumulator_value
        self.l1_regularization_strength = l1_regularization_strength
        self.l2_regularization_strength = l2_regularization_strength
        self.l2_shrinkage_regularization_strength, self.beta = l2_shrinkage_regularization_strength, beta

    def _update(self, variables: list[Variable], gradients: list[Array], rate: float, step: int) -> None:
        if rate:  # the rule divides by it, and a warm-up starts from 0
            super()._update(variables, gradients, rate, step)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        l1, l2 = float(self.l1_regularization_strength), float(self.l2_regularization_strength)
        shrinkage = 2 * float(self.l2_shrinkage_regularization_strength)
        return rate, -float(self.learning_rate_power), l1, 2 * l2 + float(self.beta) / rate, shrinkage
