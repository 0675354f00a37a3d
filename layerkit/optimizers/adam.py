"""Adam and its kin, which keep running means of the gradient and of its size. `Optimizer` has their other options."""

import math
from typing import Any

from layerkit._common import checks
from layerkit.autodiff.variable import HostVariable
from layerkit.backend.devices import Array
from layerkit.backend.matmul.update import UpdateRule, adam
from layerkit.optimizers.optimizer import Optimizer


def _beta(argument: str, value: Any) -> float:
    if checks.number(argument, value, 0, 1) == 1:
        raise ValueError(f"{argument} must be less than 1, got {value!r}")
    return float(value)


class _TwoMoments(Optimizer):
    _slot_groups: tuple[tuple[str, ...], ...] = (("momentum", "velocity"),)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2 = _beta("beta_1", beta_1), _beta("beta_2", beta_2)
        self.epsilon = checks.number("epsilon", epsilon, 0)


def _amsgrad(
    xp: Any, weight: Array, gradient: Array, mean: Array, square: Array, peak: Array, *scalars: float
) -> tuple[Array, ...]:
    rate, _, _, epsilon = scalars
    _, mean, square = adam(xp, weight, gradient, mean, square, *scalars)
    peak = xp.maximum(peak, square)
    return weight - mean * rate / (xp.sqrt(peak) + epsilon), mean, square, peak


class Adam(_TwoMoments):
    """Steps by the running mean of the gradient over the root of its running square (Kingma and Ba, 2014).

    With `amsgrad`, the largest running square so far is used. See `Optimizer` for the other options.
    """

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self.amsgrad = amsgrad
        if amsgrad:
            self._slot_groups += (("velocity_hat",),)

    @property
    def _rule(self) -> UpdateRule:
        return _amsgrad if self.amsgrad else adam

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        rate *= math.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        return rate, 1 - self.beta_1, 1 - self.beta_2, self.epsilon


class AdamW(Adam):
    """Adam with weight decay by default (Loshchilov and Hutter, 2019)."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        weight_decay: float = 0.004,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        amsgrad: bool = False,
        **kwargs: Any,
    ) -> None:
        kwargs["weight_decay"] = checks.number("weight_decay", weight_decay, 0)
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, **kwargs)


def _adamax(xp: Any, weight: Array, gradient: Array, mean: Array, size: Array, *scalars: float) -> tuple[Array, ...]:
    rate, c1, beta_2, epsilon = scalars
    mean, size = mean + (gradient - mean) * c1, xp.maximum(size * beta_2, abs(gradient))
    return weight - mean * rate / (size + epsilon), mean, size


class Adamax(_TwoMoments):
    """Adam, with a decaying maximum of the gradient's size in place of the root of its running square."""

    _slot_groups = (("momentum", "norm"),)
    _rule = staticmethod(_adamax)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return rate / (1 - self.beta_1**step), 1 - self.beta_1, self.beta_2, self.epsilon


def _nadam(xp: Any, weight: Array, gradient: Array, mean: Array, square: Array, *scalars: float) -> tuple[Array, ...]:
    mean_rate, gradient_rate, c1, c2, correction, epsilon = scalars
    mean, square = mean + (gradient - mean) * c1, square + (gradient * gradient - square) * c2
    step = (mean * mean_rate + gradient * gradient_rate) / (xp.sqrt(square / correction) + epsilon)
    return weight - step, mean, square


class Nadam(_TwoMoments):
    """Adam with Nesterov's momentum, which warms up (Dozat, 2016)."""

    _rule = staticmethod(_nadam)

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self._momentum_product = HostVariable(1.0, name="momentum_product")

    def _momentum(self, step: int) -> float:
        return self.beta_1 * (1 - 0.5 * 0.96**step)

    def _before_update(self, step: int) -> None:
        self._momentum_product.assign(self._momentum_product.data * self._momentum(step))

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        product, now, ahead = float(self._momentum_product), self._momentum(step), self._momentum(step + 1)
        rates = rate * ahead / (1 - product * ahead), rate * (1 - now) / (1 - product)
        return *rates, 1 - self.beta_1, 1 - self.beta_2, 1 - self.beta_2**step, self.epsilon
