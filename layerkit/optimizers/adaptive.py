"""Optimizers that divide each gradient by the root of its past squares."""

import functools
from typing import Any

from layerkit import initializers
from layerkit._common import checks
from layerkit.backend.devices import Array
from layerkit.backend.matmul.update import UpdateRule
from layerkit.optimizers.optimizer import Optimizer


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


class RMSprop(Optimizer):
    """Divides the gradient by the root of its running square, or if `centered` of its running variance.

    See `Optimizer` for the other options.
    """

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
        self.rho, self.momentum = checks.number("rho", rho, 0, 1), checks.number("momentum", momentum, 0, 1)
        self.epsilon, self.centered = checks.number("epsilon", epsilon, 0), bool(centered)
        wanted = {"velocity": True, "momentum": momentum, "average_gradient": centered}
        self._slot_groups = tuple((name,) for name, is_wanted in wanted.items() if is_wanted)

    @property
    def _rule(self) -> UpdateRule:
        has_momentum = ("momentum",) in self._slot_groups
        if self.momentum and not has_momentum:
            raise ValueError(f"An RMSprop that was made without momentum cannot be given {self.momentum} later")
        return _rmsprop(has_momentum, self.centered)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, self.rho, float(self.momentum), self.epsilon


def _adagrad(xp: Any, weight: Array, gradient: Array, total: Array, rate: float, epsilon: float) -> tuple[Array, ...]:
    total = total + gradient * gradient
    return weight - gradient * rate / xp.sqrt(total + epsilon), total


class Adagrad(Optimizer):
    """Divides the gradient by the root of the sum of all its squares. See `Optimizer` for the other options."""

    _slot_groups = (("accumulator",),)
    _rule = staticmethod(_adagrad)

    def __init__(
        self, learning_rate: Any = 0.001, initial_accumulator_value: float = 0.1, epsilon: float = 1e-7, **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.initial_accumulator_value = checks.number("initial_accumulator_value", initial_accumulator_value, 0)
        self.epsilon = checks.number("epsilon", epsilon, 0)
        self._slot_initializer = initializers.Constant(initial_accumulator_value)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, self.epsilon


def _adadelta(
    xp: Any, weight: Array, gradient: Array, square: Array, step_square: Array, rate: float, rho: float, epsilon: float
) -> tuple[Array, ...]:
    square = square * rho + gradient * gradient * (1 - rho)
    step = xp.sqrt(step_square + epsilon) * gradient / xp.sqrt(square + epsilon)
    return weight - step * rate, square, step_square * rho + step * step * (1 - rho)


class Adadelta(Optimizer):
    """Scales the gradient by the size of recent steps over that of recent gradients (Zeiler, 2012).

    The paper's method has a learning rate of 1. See `Optimizer` for the other options.
    """

    _slot_groups = (("accumulated_grad", "accumulated_delta_var"),)
    _rule = staticmethod(_adadelta)

    def __init__(self, learning_rate: Any = 0.001, rho: float = 0.95, epsilon: float = 1e-7, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.rho, self.epsilon = checks.number("rho", rho, 0, 1), checks.number("epsilon", epsilon, 0)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, self.rho, self.epsilon
