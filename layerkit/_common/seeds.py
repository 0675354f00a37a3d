"""Where seeds come from when the user gives none."""

import random

_source = random.Random()


def reseed(seed: int) -> None:
    _source.seed(seed)


def new_seed() -> int:
    return _source.getrandbits(31)


def get_state() -> tuple[object, ...]:
    return _source.getstate()


def set_state(state: tuple[object, ...]) -> None:
    _source.setstate(state)
