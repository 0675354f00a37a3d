"""What the training loop needs of its data."""

import warnings
from collections.abc import Generator
from typing import Any

import numpy as np

# (x, y, sample_weight): each an array or a structure of arrays, and the last two may be None.
Batch = tuple[Any, Any, Any]
Batches = Generator[Batch, None, None]
# How many inputs and outputs the model has, where that is known.
Counts = tuple[int | None, int | None]
# A seed and the count of all epochs so far, which alone decide an epoch's order. None keeps the data's own.
ShuffleKey = tuple[int, int] | None


class Source:
    """Batches of host arrays, an epoch at a time."""

    steps: int | None = None  # in an epoch, if that is known
    whole: Batch | None = None  # all the data, if it is in memory and can be checked before training

    def epoch(self, number: int, shuffle_key: ShuffleKey = None, first_step: int = 0) -> Batches:
        """One epoch's batches from `first_step` on."""
        raise NotImplementedError

    def close(self) -> None:
        """Stops whatever works in the background."""


class CyclicSource(Source):
    """Data of known length, read in laps. With fewer `steps` than a lap, each epoch goes on where the last stopped."""

    steps: int
    _running: Batches | None = None

    def _set_length(self, batches: int, steps: int | None) -> None:
        if not batches:
            raise ValueError("The data is empty: expected at least one batch, got 0")
        if steps and steps > batches:
            message = f"{steps} steps an epoch were asked for, but the data runs out after {batches} batches"
            warnings.warn(message, stacklevel=2)
        self._length, self.steps = batches, min(steps or batches, batches)

    def _lap(self, lap: int, seed: int | None, start: int, stop: int) -> Batches:
        """The batches from `start` to `stop` of one pass over the data."""
        raise NotImplementedError

    def epoch(self, number: int, shuffle_key: ShuffleKey = None, first_step: int = 0) -> Batches:
        seed, count = shuffle_key or (None, number)
        position, end = count * self.steps + first_step, (count + 1) * self.steps
        while position < end:
            lap, start = divmod(position, self._length)
            stop = min(start + end - position, self._length)
            self._running = self._lap(lap, seed, start, stop)
            yield from self._running
            position += stop - start

    def close(self) -> None:
        if self._running is not None:
            self._running.close()


def permutation(seed: int, lap: int, count: int) -> np.ndarray:
    return np.random.default_rng((seed, lap)).permutation(count)


def unpack_x_y_sample_weight(data: Any) -> Batch:
    """`(x, y, sample_weight)` from what `train_step` gets.

    Args:
        data: x alone, or a tuple of one to three.

    Examples:
        >>> from layerkit import utils
        >>> utils.unpack_x_y_sample_weight(("x", "y"))
        ('x', 'y', None)
    """
    parts = tuple(data) if isinstance(data, (tuple, list)) else (data,)
    if not 1 <= len(parts) <= 3:
        raise ValueError(f"Expected x, (x,), (x, y) or (x, y, sample_weight), got {len(parts)} items")
    x, y, sample_weight = (*parts, None, None)[:3]
    return x, y, sample_weight


def pack_x_y_sample_weight(x: Any, y: Any = None, sample_weight: Any = None) -> Any:
    """The inverse of `unpack_x_y_sample_weight`.

    Args:
        x: The inputs.
        y: The targets, if there are any.
        sample_weight: The samples' weights, if there are any.

    Examples:
        >>> from layerkit import utils
        >>> utils.pack_x_y_sample_weight("x", "y")
        ('x', 'y')
    """
    if sample_weight is not None:
        return x, y, sample_weight
    if y is not None:
        return x, y
    return (x,) if isinstance(x, (tuple, list)) else x
