"""Learning rates that change with the step. Pass one to an optimizer as its `learning_rate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.config import Catalog, Configurable
from layerkit._common.settings import floatx
from layerkit._common.tunable import Tunable, checking
from layerkit.ops.basic.core import as_tensor, convert_to_numpy

__all__ = [
    "LearningRateSchedule", "ExponentialDecay", "InverseTimeDecay", "PolynomialDecay", "PiecewiseConstantDecay",
    "CosineDecay", "CosineDecayRestarts", "serialize", "deserialize",
]  # fmt: skip


class LearningRateSchedule(Configurable):
    """A function from the number of steps taken to the learning rate. A subclass overrides `__call__`.

    Examples:
        >>> from layerkit.optimizers import schedules
        >>> class Halving(schedules.LearningRateSchedule):
        ...     def __call__(self, step):
        ...         return 0.5 ** int(step)
        >>> Halving()(3)
        0.125
    """

    def __call__(self, step: Any) -> Any:
        return as_tensor(np.asarray(self._rate(convert_to_numpy(step).astype(float))), floatx())

    def _rate(self, step: np.ndarray) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(step)")


class _BuiltIn(LearningRateSchedule, Tunable):
    """What the built-in schedules share.

    Args:
        initial_learning_rate: The rate at step 0.
        decay_steps: How many steps the decay, or one period of it, takes.
        decay_rate: How strong the decay is in one period.
        staircase: Whether the rate changes only at the end of each period.
        alpha: The share of the rate that is left at the end of a decay.
        name: Its name in configs.
    """

    _checks = checking(
        initial_learning_rate=checks.number,
        **dict.fromkeys(("decay_steps", "first_decay_steps", "t_mul"), checks.positive),
    )


class ExponentialDecay(_BuiltIn):
    """Multiplies the rate by `decay_rate` over every `decay_steps`.

    Examples:
        >>> from layerkit.optimizers import schedules
        >>> [round(rate, 3) for rate in schedules.ExponentialDecay(1.0, 10, 0.5)([0, 10, 20]).tolist()]
        [1.0, 0.5, 0.25]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "ExponentialDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = decay_steps
        self.decay_rate, self.staircase, self.name = decay_rate, staircase, name

    def _rate(self, step: np.ndarray) -> Any:
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial_learning_rate * self.decay_rate**periods


class InverseTimeDecay(_BuiltIn):
    """Divides the rate by `1 + decay_rate * step / decay_steps`.

    Examples:
        >>> from layerkit.optimizers import schedules
        >>> [round(rate, 3) for rate in schedules.InverseTimeDecay(1.0, 10, 1.0)([0, 10, 30]).tolist()]
        [1.0, 0.5, 0.25]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "InverseTimeDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = decay_steps
        self.decay_rate, self.staircase, self.name = decay_rate, staircase, name

    def _rate(self, step: np.ndarray) -> Any:
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial_learning_rate / (1 + self.decay_rate * periods)


class PolynomialDecay(_BuiltIn):
    """Falls to `end_learning_rate` at `decay_steps`.

    Args:
        end_learning_rate: The rate at the end.
        power: The power of the share of steps that is left. With 1 the rate falls in a line.
        cycle: Whether, once there, it aims for the next multiple of `decay_steps`.

    Examples:
        >>> from layerkit.optimizers import schedules
        >>> [round(rate, 3) for rate in schedules.PolynomialDecay(1.0, 10, 0.5)([0, 5, 20]).tolist()]
        [1.0, 0.75, 0.5]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        end_learning_rate: float = 0.0001,
        power: float = 1.0,
        cycle: bool = False,
        name: str = "PolynomialDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = decay_steps
        self.end_learning_rate, self.power, self.cycle, self.name = end_learning_rate, power, cycle, name

    def _rate(self, step: np.ndarray) -> Any:
        periods = step / self.decay_steps
        done = periods / np.maximum(np.ceil(periods), 1) if self.cycle else np.minimum(periods, 1)
        return self.end_learning_rate + (self.initial_learning_rate - self.end_learning_rate) * (1 - done) ** self.power


class PiecewiseConstantDecay(_BuiltIn):
    """`values[i]` up to and including step `boundaries[i]`, and the last value from then on.

    Args:
        boundaries: Steps, in rising order.
        values: Rates, one more than there are boundaries.

    Examples:
        >>> from layerkit.optimizers import schedules
        >>> [round(rate, 3) for rate in schedules.PiecewiseConstantDecay([10], [1.0, 0.1])([0, 10, 11]).tolist()]
        [1.0, 1.0, 0.1]
    """

    def __init__(self, boundaries: Sequence[float], values: Sequence[float], name: str = "PiecewiseConstant") -> None:
        if len(values) != len(boundaries) + 1:
            raise ValueError(
                f"Expected {len(boundaries) + 1} values for {len(boundaries)} boundaries, got {len(values)}"
            )
        if list(boundaries) != sorted(boundaries):
            raise ValueError(f"boundaries must be in rising order, got {boundaries}")
        self.boundaries, self.values, self.name = boundaries, values, name

    def _rate(self, step: np.ndarray) -> Any:
        return np.asarray(self.values, float)[np.searchsorted(self.boundaries, step)]


def _half_cosine(done: np.ndarray) -> Any:
    return (1 + np.cos(np.pi * done)) / 2


class CosineDecay(_BuiltIn):
    """Falls along half a cosine to `alpha` times its peak, after rising in a line to any `warmup_target`.

    Args:
        warmup_target: The peak, if the rate is first to rise to it.
        warmup_steps: How many steps that rise takes. They come before `decay_steps`.

    Examples:
        >>> from layerkit.optimizers import schedules
        >>> schedule = schedules.CosineDecay(0.0, 10, warmup_target=1.0, warmup_steps=4)
        >>> [round(rate, 3) for rate in schedule([0, 2, 4, 9, 14]).tolist()]
        [0.0, 0.5, 1.0, 0.5, 0.0]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        alpha: float = 0.0,
        name: str = "CosineDecay",
        warmup_target: float | None = None,
        warmup_steps: float = 0,
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = decay_steps
        self.alpha, self.name, self.warmup_target, self.warmup_steps = alpha, name, warmup_target, warmup_steps

    def _rate(self, step: np.ndarray) -> Any:
        start = self.initial_learning_rate
        peak, warmup = (start, 0.0) if self.warmup_target is None else (self.warmup_target, self.warmup_steps)
        share = self.alpha + (1 - self.alpha) * _half_cosine(np.minimum((step - warmup) / self.decay_steps, 1))
        return np.where(step < warmup, start + (peak - start) * step / (warmup or 1), peak * share)


class CosineDecayRestarts(_BuiltIn):
    """Cosine decays, one after another.

    Args:
        first_decay_steps: How many steps the first decay takes.
        t_mul: Each decay's length over that of the last.
        m_mul: Each decay's height over that of the last.

    Examples:
        >>> from layerkit.optimizers import schedules
        >>> [round(rate, 3) for rate in schedules.CosineDecayRestarts(1.0, 10)([0, 5, 10, 20]).tolist()]
        [1.0, 0.5, 1.0, 0.5]
    """

    def __init__(
        self,
        initial_learning_rate: float,
        first_decay_steps: float,
        t_mul: float = 2.0,
        m_mul: float = 1.0,
        alpha: float = 0.0,
        name: str = "SGDRDecay",
    ) -> None:
        self.initial_learning_rate, self.m_mul, self.alpha, self.name = initial_learning_rate, m_mul, alpha, name
        self.first_decay_steps = first_decay_steps
        self.t_mul = t_mul

    def _rate(self, step: np.ndarray) -> Any:
        time, growth = step / self.first_decay_steps, self.t_mul
        if growth == 1:
            restarts, done = np.divmod(time, 1)
        else:  # the small term keeps rounding from delaying a restart that falls exactly on a step
            restarts = np.floor(np.log1p(time * (growth - 1)) / np.log(growth) + 1e-12)
            done = (time - (growth**restarts - 1) / (growth - 1)) / growth**restarts
        return self.initial_learning_rate * (self.alpha + (1 - self.alpha) * self.m_mul**restarts * _half_cosine(done))


_catalog = Catalog("schedule", globals())
serialize, deserialize = _catalog.serialize, _catalog.deserialize
