"""Learning rates that change with the step. Pass one to an optimizer as its `learning_rate`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.config import Catalog, Configurable
from layerkit._common.settings import floatx
from layerkit.ops.basic.core import as_tensor, convert_to_numpy

__all__ = [
    "LearningRateSchedule", "ExponentialDecay", "InverseTimeDecay", "PolynomialDecay", "PiecewiseConstantDecay",
    "CosineDecay", "CosineDecayRestarts", "serialize", "deserialize",
]  # fmt: skip


class LearningRateSchedule(Configurable):
    """A function from the number of steps taken to the learning rate. A subclass overrides `__call__`."""

    def __call__(self, step: Any) -> Any:
        return as_tensor(np.asarray(self._rate(convert_to_numpy(step).astype(float))), floatx())

    def _rate(self, step: np.ndarray) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(step)")


class ExponentialDecay(LearningRateSchedule):
    """Multiplies the rate by `decay_rate` over every `decay_steps`: smoothly, or with `staircase` all at once."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "ExponentialDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = checks.positive("decay_steps", decay_steps)
        self.decay_rate, self.staircase, self.name = decay_rate, staircase, name

    def _rate(self, step: np.ndarray) -> Any:
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial_learning_rate * self.decay_rate**periods


class InverseTimeDecay(LearningRateSchedule):
    """Divides the rate by `1 + decay_rate * step / decay_steps`. `staircase` rounds the quotient down."""

    def __init__(
        self,
        initial_learning_rate: float,
        decay_steps: float,
        decay_rate: float,
        staircase: bool = False,
        name: str = "InverseTimeDecay",
    ) -> None:
        self.initial_learning_rate = initial_learning_rate
        self.decay_steps = checks.positive("decay_steps", decay_steps)
        self.decay_rate, self.staircase, self.name = decay_rate, staircase, name

    def _rate(self, step: np.ndarray) -> Any:
        periods = step // self.decay_steps if self.staircase else step / self.decay_steps
        return self.initial_learning_rate / (1 + self.decay_rate * periods)


class PolynomialDecay(LearningRateSchedule):
    """Falls to `end_learning_rate` at `decay_steps`. With `cycle`, it aims for the next multiple of them each time."""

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
        self.decay_steps = checks.positive("decay_steps", decay_steps)
        self.end_learning_rate, self.power, self.cycle, self.name = end_learning_rate, power, cycle, name

    def _rate(self, step: np.ndarray) -> Any:
        periods = step / self.decay_steps
        done = periods / np.maximum(np.ceil(periods), 1) if self.cycle else np.minimum(periods, 1)
        return self.end_learning_rate + (self.initial_learning_rate - self.end_learning_rate) * (1 - done) ** self.power


class PiecewiseConstantDecay(LearningRateSchedule):
    """`values[i]` up to and including step `boundaries[i]`, and the last value from then on."""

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


class CosineDecay(LearningRateSchedule):
    """Falls along half a cosine to `alpha` times its peak, after rising in a line to any `warmup_target`."""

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
        self.decay_steps = checks.positive("decay_steps", decay_steps)
        self.alpha, self.name, self.warmup_target, self.warmup_steps = alpha, name, warmup_target, warmup_steps

    def _rate(self, step: np.ndarray) -> Any:
        start = self.initial_learning_rate
        peak, warmup = (start, 0.0) if self.warmup_target is None else (self.warmup_target, self.warmup_steps)
        share = self.alpha + (1 - self.alpha) * _half_cosine(np.minimum((step - warmup) / self.decay_steps, 1))
        return np.where(step < warmup, start + (peak - start) * step / (warmup or 1), peak * share)


class CosineDecayRestarts(LearningRateSchedule):
    """Cosine decays one after another, each `t_mul` times as long and `m_mul` times as high as the last."""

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
        self.first_decay_steps = checks.positive("first_decay_steps", first_decay_steps)
        self.t_mul = checks.positive("t_mul", t_mul)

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
