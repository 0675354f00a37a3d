"""Optimizers that keep only a momentum."""

from typing import Any

from layerkit._common.tunable import between, checking
from layerkit.backend.devices import Array
from layerkit.backend.matmul.update import UpdateRule
from layerkit.optimizers.optimizer import Optimizer


def _plain(xp: Any, weight: Array, gradient: Array, rate: float, momentum: float) -> tuple[Array, ...]:
    return (weight - gradient * rate,)


def _heavy_ball(
    xp: Any, weight: Array, gradient: Array, speed: Array, rate: float, momentum: float
) -> tuple[Array, ...]:
    speed = speed * momentum - gradient * rate
    return weight + speed, speed


def _nesterov(xp: Any, weight: Array, gradient: Array, speed: Array, rate: float, momentum: float) -> tuple[Array, ...]:
    speed = speed * momentum - gradient * rate
    return weight + (speed * momentum - gradient * rate), speed


class SGD(Optimizer):
    """Gradient descent, with or without momentum.

    Args:
        momentum: The share of each step that the next repeats, from 0 to 1.
        nesterov: Whether to look ahead along the momentum.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.SGD(0.1, clipvalue=4).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.6, 1.2]
    """

    _switches = (("momentum", "momentum"),)
    _checks = checking(momentum=between(0, 1))

    def __init__(self, learning_rate: Any = 0.01, momentum: float = 0.0, nesterov: bool = False, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum, self.nesterov = momentum, nesterov

    @property
    def _rule(self) -> UpdateRule:
        return (_nesterov if self.nesterov else _heavy_ball) if self._groups() else _plain

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, float(self.momentum)


def _lion(xp: Any, weight: Array, gradient: Array, mean: Array, rate: float, b1: float, b2: float) -> tuple[Array, ...]:
    return weight - xp.sign(mean * b1 + gradient * (1 - b1)) * rate, mean * b2 + gradient * (1 - b2)


class Lion(Optimizer):
    """Steps by the sign of the momentum (Chen and others, 2023).

    Args:
        beta_1: The momentum's share in what gives the sign.
        beta_2: The share of the momentum that each step keeps.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Lion(0.1).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.9, 1.1]
    """

    _slot_groups = (("momentum",),)
    _rule = staticmethod(_lion)
    _checks = checking(beta_1=between(0, 1), beta_2=between(0, 1))

    def __init__(self, learning_rate: Any = 0.001, beta_1: float = 0.9, beta_2: float = 0.99, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2 = beta_1, beta_2

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, float(self.beta_1), float(self.beta_2)
