"""Adam and its kin, which keep running means of the gradient and of its size."""

import math
from typing import Any

from layerkit._common import checks
from layerkit._common.tunable import between, checking
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import HostVariable, Variable
from layerkit.backend.devices import Array
from layerkit.backend.matmul.update import UpdateRule, adam
from layerkit.optimizers.optimizer import Optimizer
from layerkit.optimizers.state import Groups


class TwoMoments(Optimizer):
    """What Adam's kin share.

    Args:
        beta_1: The share of the gradient's running mean that each step keeps, below 1.
        beta_2: The same for its running size.
        epsilon: Added to the divisor.
    """

    _slot_groups: Groups = (("momentum", "velocity"),)
    _checks = checking(beta_1=checks.fraction, beta_2=checks.fraction, epsilon=between(0))

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, **kwargs)
        self.beta_1, self.beta_2, self.epsilon = beta_1, beta_2, epsilon

    def _numbers(self) -> tuple[float, float, float]:
        return float(self.beta_1), float(self.beta_2), float(self.epsilon)


def adam_scalars(rate: float, step: int, *settings: Any) -> tuple[float, ...]:
    beta_1, beta_2, epsilon = map(float, settings)
    return rate * (math.sqrt(1 - beta_2**step) / (1 - beta_1**step)), 1 - beta_1, 1 - beta_2, epsilon


def _amsgrad(
    xp: Any, weight: Array, gradient: Array, mean: Array, square: Array, peak: Array, *scalars: float
) -> tuple[Array, ...]:
    rate, _, _, epsilon = scalars
    _, mean, square = adam(xp, weight, gradient, mean, square, *scalars)
    peak = xp.maximum(peak, square)
    return weight - mean * rate / (xp.sqrt(peak) + epsilon), mean, square, peak


class Adam(TwoMoments):
    """Steps by the running mean of the gradient over the root of its running square (Kingma and Ba, 2014).

    Args:
        amsgrad: Whether to divide by the largest running square so far.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Adam(0.1).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.9, 1.1]
    """

    _switches = (("amsgrad", "velocity_hat"),)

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

    @property
    def _rule(self) -> UpdateRule:
        return _amsgrad if len(self._groups()) > 1 else adam

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        return adam_scalars(rate, step, self.beta_1, self.beta_2, self.epsilon)


class AdamW(Adam):
    """Adam with weight decay by default (Loshchilov and Hutter, 2019).

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.AdamW(0.1, weight_decay=0.5).apply([[8.0, 0.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.85, 0.95]
    """

    _checks = checking(weight_decay=between(0))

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
        super().__init__(learning_rate, beta_1, beta_2, epsilon, amsgrad, weight_decay=weight_decay, **kwargs)


def _adamax(xp: Any, weight: Array, gradient: Array, mean: Array, size: Array, *scalars: float) -> tuple[Array, ...]:
    rate, c1, beta_2, epsilon = scalars
    mean, size = mean + (gradient - mean) * c1, xp.maximum(size * beta_2, abs(gradient))
    return weight - mean * rate / (size + epsilon), mean, size


class Adamax(TwoMoments):
    """Adam, with a decaying maximum of the gradient's size in place of the root of its running square.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Adamax(0.1).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.9, 1.1]
    """

    _slot_groups = (("momentum", "norm"),)
    _rule = staticmethod(_adamax)

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        beta_1, beta_2, epsilon = self._numbers()
        return rate / (1 - beta_1**step), 1 - beta_1, beta_2, epsilon


def _nadam(xp: Any, weight: Array, gradient: Array, mean: Array, square: Array, *scalars: float) -> tuple[Array, ...]:
    mean_rate, gradient_rate, c1, c2, correction, epsilon = scalars
    mean, square = mean + (gradient - mean) * c1, square + (gradient * gradient - square) * c2
    step = (mean * mean_rate + gradient * gradient_rate) / (xp.sqrt(square / correction) + epsilon)
    return weight - step, mean, square


class Nadam(TwoMoments):
    """Adam with Nesterov's momentum, which warms up (Dozat, 2016).

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.Nadam(0.1).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.89, 1.11]
    """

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
        return float(self.beta_1) * (1 - 0.5 * 0.96**step)

    def _before_update(self, step: int) -> None:
        self._momentum_product.assign(self._momentum_product.data * self._momentum(step))

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        product, now, ahead = float(self._momentum_product), self._momentum(step), self._momentum(step + 1)
        rates = rate * ahead / (1 - product * ahead), rate * (1 - now) / (1 - product)
        beta_1, beta_2, epsilon = self._numbers()
        return *rates, 1 - beta_1, 1 - beta_2, 1 - beta_2**step, epsilon


def _schedule_free(
    xp: Any, weight: Array, gradient: Array, walker: Array, square: Array, *scalars: float
) -> tuple[Array, ...]:
    rate, c2, correction, epsilon, share, pull = scalars
    square = square + (gradient * gradient - square) * c2
    step = gradient * rate / (xp.sqrt(square / correction) + epsilon)
    return weight + (walker - weight) * share - step * pull, walker - step, square


class ScheduleFreeAdamW(TwoMoments):
    """Needs no schedule: a weight lies between RMSprop's path and that path's mean (Defazio and others, 2024).

    Args:
        beta_1: How near a weight lies to the mean, below 1.
        beta_2: The share of the gradient's running square that each step keeps.
        warmup_steps: The learning rate rises in a line over so many steps.

    Examples:
        >>> from layerkit import Variable, optimizers
        >>> optimizers.ScheduleFreeAdamW(0.1, warmup_steps=10).apply([[8.0, -2.0]], [weight := Variable([1.0, 1.0])])
        >>> [round(each, 2) for each in weight.tolist()]
        [0.99, 1.01]
    """

    _rule = staticmethod(_schedule_free)
    _checks = checking(warmup_steps=lambda argument, value: checks.integer(argument, value, 0))

    def __init__(
        self,
        learning_rate: Any = 0.0025,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-8,
        warmup_steps: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, beta_1, beta_2, epsilon, **kwargs)
        self.warmup_steps = warmup_steps

    def _slot_start(self, variable: Variable, name: str) -> Any:
        return Tensor(variable.data) if name == "momentum" else "zeros"

    def _scalars(self, rate: float, step: int) -> tuple[float, ...]:
        beta_1, beta_2, epsilon = self._numbers()
        rate *= min(step / max(int(self.warmup_steps), 1), 1)
        return rate, 1 - beta_2, 1 - beta_2**step, epsilon, 1 / step, 1 - beta_1 * (1 - 1 / step)
