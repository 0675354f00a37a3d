"""Holds `fit` to the limits that `config` sets for a quick trial of a script."""

import contextlib
import itertools
import warnings

from layerkit._common import settings
from layerkit.data.source import Batches, ShuffleKey, Source


def limited_epochs(epochs: int) -> int:
    if (limit := settings.max_epochs()) is None or epochs <= limit:
        return epochs
    warnings.warn(f"fit stops after epoch {limit} of {epochs}, as config.set_max_epochs asks", stacklevel=3)
    return limit


def limited_source(source: Source) -> Source:
    if (limit := settings.max_steps_per_epoch()) is None or (source.steps is not None and source.steps <= limit):
        return source
    warnings.warn(f"fit takes {limit} batches an epoch, as config.set_max_steps_per_epoch asks", stacklevel=4)
    return _FirstSteps(source, limit)


class _FirstSteps(Source):
    def __init__(self, source: Source, limit: int) -> None:
        self._source, self._limit = source, limit
        self.steps = None if source.steps is None else limit

    def epoch(self, number: int, shuffle_key: ShuffleKey = None, first_step: int = 0) -> Batches:
        with contextlib.closing(self._source.epoch(number, shuffle_key, first_step)) as batches:
            yield from itertools.islice(batches, max(self._limit - first_step, 0))
