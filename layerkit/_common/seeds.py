"""Where seeds come from when the user gives none."""

import random

_source = random.Random()


def reseed(seed: int) -> None:
    _source.seed(seed)


def new_seed() -> int:
    return _source.getrandbits(31)
