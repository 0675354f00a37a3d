"""Counter-based randomness. What is drawn depends on a seed, a count of earlier draws and the element's index."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks, transaction
from layerkit._common.config import Configurable, register_built_in
from layerkit._common.seeds import new_seed
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import to_device
from layerkit.backend.matmul.random import Key
from layerkit.distribution import ranks

_BITS_64 = 2**64 - 1

ARGUMENTS = {
    "shape": "The result's shape, to which the distribution's parameters must broadcast.",
    "dtype": "The result's type.",
    "seed": "An integer for the same values at every call, or a `SeedGenerator`. By default each call draws anew.",
    "minval": "The lower end.",
    "maxval": "The upper end.",
    "mean": "The distribution's mean.",
    "stddev": "Its standard deviation, before any ends are cut off.",
}


@register_built_in
class SeedGenerator(Configurable):
    """A source of random numbers that gives new ones at each use. Pass it as the `seed` of a random function.

    Args:
        seed: An integer that fixes the whole series. By default one is drawn.
        name: Its name in configs.
        **kwargs: None is accepted.

    Examples:
        >>> from layerkit import random
        >>> seed = random.SeedGenerator(1)
        >>> float(random.uniform((), seed=seed)) == float(random.uniform((), seed=seed))
        False
    """

    def __init__(self, seed: int | None = None, name: str | None = None, **kwargs: Any) -> None:
        checks.refuse_arguments(type(self), kwargs)
        self.seed, self.name = seed, name
        # The seed in force and the number of draws so far: all that resuming a run needs.
        self.state = (new_seed() if seed is None else checks.integer("seed", seed, 0), 0)

    def next(self, ordered: bool = True) -> Tensor:
        """The seed and the count of earlier draws, which this call is one of. `ordered` changes nothing."""
        before = np.array(self.state, "int64")
        self.next_key()
        return Tensor(to_device(before))

    def next_key(self) -> Key:
        seed, count = self.state
        transaction.change(self, "state", (seed, count + 1))
        return _key(seed, count)


Seed = int | SeedGenerator | None


def _scramble(bits: int) -> int:
    """SplitMix64's step."""
    bits = (bits + 0x9E3779B97F4A7C15) & _BITS_64
    bits = ((bits ^ bits >> 30) * 0xBF58476D1CE4E5B9) & _BITS_64
    bits = ((bits ^ bits >> 27) * 0x94D049BB133111EB) & _BITS_64
    return bits ^ bits >> 31


def _key(seed: int, count: int) -> Key:
    bits = _scramble(_scramble(seed) + count)
    return bits >> 32, bits & 0xFFFFFFFF, 0


def draw_key(seed: Seed, shape: Sequence[int] = ()) -> Key:
    """The key for one draw: the same each time for an integer, and new each time otherwise.

    Given the draw's `shape`, a rank draws for its share of a batch what one process would draw for those samples.
    """
    if isinstance(seed, SeedGenerator):
        key = seed.next_key()
    else:
        key = _key(new_seed() if seed is None else checks.integer("seed", seed, 0), 0)
    return key[0], key[1], ranks.first_index(shape)


def subkey(key: Key, stream: int) -> Key:
    """An independent key for the same elements, for a draw that needs more than 32 bits for each."""
    return *_key(key[0] << 32 | key[1], stream)[:2], key[2]
