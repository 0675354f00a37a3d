"""Optimizers that keep only a momentum."""

from typing import Any

from layerkit._common import checks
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
    """Gradient descent, with or without momentum. See `Optimizer` for the other options."""

    def __init__(self, learning_rate: Any = 0.01, momentum: float = 0.0, nesterov: bool = False, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.momentum, self.nesterov = checks.number("momentum", momentum, 0, 1), nesterov
        self._slot_groups = (("momentum",),) if momentum else ()

    @property
    def _rule(self) -> UpdateRule:
        if self.momentum and not self._slot_groups:
            raise ValueError(f"An SGD that was made without momentum cannot be given {self.momentum} later")
        return (_nesterov if self.nesterov else _heavy_ball) if self._slot_groups else _plain

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, float(self.momentum)


def _lion(xp: Any, weight: Array, gradient: Array, mean: Array, rate: float, b1: float, b2: float) -> tuple[Array, ...]:
    return weight - xp.sign(mean * b1 + gradient * (1 - b1)) * rate, mean * b2 + gradient * (1 - b2)


class Lion(Optimizer):
    """Steps by the sign of the momentum (Chen and others, 2023). See `Optimizer` for the other options."""

    _slot_groups = (("momentum",),)
    _rule = staticmethod(_lion)

    def __init__(self, learning_rate: Any = 0.001, beta_1: float = 0.9, beta_2: float = 0.99, **kwargs: Any) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2 = checks.number("beta_1", beta_1, 0, 1), checks.number("beta_2", beta_2, 0, 1)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate, self.beta_1, self.beta_2
