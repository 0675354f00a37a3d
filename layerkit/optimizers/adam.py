"""Adam."""

import math
from typing import Any

from layerkit._common import checks
from layerkit.backend.matmul.update import adam
from layerkit.optimizers.optimizer import Optimizer


class Adam(Optimizer):
    """Steps by the running mean of the gradient over the root of its running square (Kingma and Ba, 2014)."""

    def __init__(
        self,
        learning_rate: Any = 0.001,
        beta_1: float = 0.9,
        beta_2: float = 0.999,
        epsilon: float = 1e-7,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(learning_rate, name, **kwargs)
        self.beta_1, self.beta_2 = checks.number("beta_1", beta_1, 0, 1), checks.number("beta_2", beta_2, 0, 1)
        self.epsilon = checks.number("epsilon", epsilon, 0)
        self._rule, self._slots = adam, ("momentum", "velocity")

    def _scalars(self, learning_rate: float, step: int) -> tuple[float, ...]:
        rate = learning_rate * math.sqrt(1 - self.beta_2**step) / (1 - self.beta_1**step)
        return rate, 1 - self.beta_1, 1 - self.beta_2, self.epsilon
