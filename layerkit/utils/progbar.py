"""The progress bar of `fit`, for a loop of your own."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from layerkit.callbacks.progress import Progress, checked_verbosity


class Progbar:
    """The progress bar of `fit`, for a loop of your own. It shows the mean of each figure.

    Args:
        target: The number of steps, or None if it is not known.
        width: Changes nothing.
        verbose: 0 is silent, 1 a bar, and 2 one line at the end.
        interval: Changes nothing.
        stateful_metrics: The names of the figures whose latest value is shown instead.
        stateless_metrics: If given, only these figures are averaged.
        unit_name: Changes nothing.

    Examples:
        >>> from layerkit import utils
        >>> (bar := utils.Progbar(2)).add(1, [("loss", 3)])
        >>> bar.add(1, [("loss", 1)])  # doctest: +ELLIPSIS
        Progress 2/2 - ... - loss: 2.0000
    """

    def __init__(
        self,
        target: int | None,
        width: int = 20,
        verbose: int = 1,
        interval: float = 0.05,
        stateful_metrics: Iterable[str] | None = None,
        stateless_metrics: Iterable[str] | None = None,
        unit_name: str = "step",
    ) -> None:
        self.target, self.stateful_metrics = target, set(stateful_metrics or ())
        self._averaged = None if stateless_metrics is None else set(stateless_metrics)
        self._done = 0
        self._totals: dict[str, tuple[float, int]] = {}
        self._progress = Progress("Progress", target, checked_verbosity(verbose)).__enter__()

    def update(
        self, current: int, values: Iterable[tuple[str, Any]] | None = None, finalize: bool | None = None
    ) -> None:
        """Moves to step `current`. `values` are pairs of a name and its mean since the last update."""
        steps, self._done = max(current - self._done, 1), current
        for name, value in values or ():
            is_mean = name not in self.stateful_metrics and (self._averaged is None or name in self._averaged)
            total, count = self._totals.get(name, (0.0, 0)) if is_mean else (0.0, 0)
            self._totals[name] = total + float(np.asarray(value).mean()) * steps, count + steps
        self._progress.update(current, self._figures)
        if finalize or (finalize is None and self.target is not None and current >= self.target):
            self._progress.finish(self._figures())

    def add(self, n: int, values: Iterable[tuple[str, Any]] | None = None) -> None:
        """Moves on by `n` steps."""
        self.update(self._done + n, values)

    def _figures(self) -> dict[str, float]:
        return {name: total / count for name, (total, count) in self._totals.items()}
