"""Limits on every `fit`, for a quick trial of a script."""

import contextlib
import itertools
import warnings

from layerkit._common import checks
from layerkit.data.source import Batches, ShuffleKey, Source

_max_epochs: int | None = None
_max_steps: int | None = None


def max_epochs() -> int | None:
    """The most epochs that a `fit` runs, or None."""
    return _max_epochs


def set_max_epochs(max_epochs: int | None) -> None:
    """Makes every `fit` stop after this epoch, with a warning. None lifts the limit."""
    global _max_epochs
    _max_epochs = None if max_epochs is None else checks.integer("max_epochs", max_epochs)


def max_steps_per_epoch() -> int | None:
    """The most batches in an epoch of `fit` and in its validation, or None."""
    return _max_steps


def set_max_steps_per_epoch(max_steps_per_epoch: int | None) -> None:
    """Cuts each epoch and validation of every `fit` short, with a warning. `evaluate` and `predict` stay whole."""
    global _max_steps
    _max_steps = None if max_steps_per_epoch is None else checks.integer("max_steps_per_epoch", max_steps_per_epoch)


def limited_epochs(epochs: int) -> int:
    if _max_epochs is None or epochs <= _max_epochs:
        return epochs
    warnings.warn(f"fit stops after epoch {_max_epochs} of {epochs}, as config.set_max_epochs asks", stacklevel=3)
    return _max_epochs


def limited_source(source: Source) -> Source:
    if _max_steps is None or (source.steps is not None and source.steps <= _max_steps):
        return source
    warnings.warn(f"fit takes {_max_steps} batches an epoch, as config.set_max_steps_per_epoch asks", stacklevel=4)
    return _FirstSteps(source, _max_steps)


class _FirstSteps(Source):
    def __init__(self, source: Source, limit: int) -> None:
        self._source, self._limit = source, limit
        self.steps = None if source.steps is None else limit

    def epoch(self, number: int, shuffle_key: ShuffleKey = None, first_step: int = 0) -> Batches:
        with contextlib.closing(self._source.epoch(number, shuffle_key, first_step)) as batches:
            yield from itertools.islice(batches, max(self._limit - first_step, 0))
