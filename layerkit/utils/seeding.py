"""Repeatable runs."""

import random

import numpy as np

from layerkit._common import checks, seeds


def set_random_seed(seed: int) -> None:
    """Seeds layerkit, Python's `random` and NumPy's global generator. Call it before you make the model."""
    seed = checks.integer("seed", seed, 0)
    seeds.reseed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
