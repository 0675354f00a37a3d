"""Stochastic gradient descent."""

from typing import Any

from layerkit._common import checks
from layerkit.backend.devices import Array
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
    """Gradient descent, with or without momentum."""

    def __init__(
        self, learning_rate: Any = 0.01, momentum: float = 0.0, nesterov: bool = False, name: str = "SGD", **kwargs: Any
    ) -> None:
        super().__init__(learning_rate, name, **kwargs)
        self.momentum, self.nesterov = checks.number("momentum", momentum, 0, 1), nesterov
        self._rule = (_nesterov if nesterov else _heavy_ball) if momentum else _plain
        self._slots = ("momentum",) if momentum else ()

    def _scalars(self, learning_rate: float, step: int) -> tuple[float, ...]:
        return learning_rate, self.momentum
