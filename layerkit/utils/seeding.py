"""Repeatable runs."""

import random
import sys

import numpy as np

from layerkit._common import checks, seeds
from layerkit.data import tf_twins


def set_random_seed(seed: int) -> None:
    """Seeds layerkit, Python's `random`, NumPy's global generator and, if it is imported, TensorFlow's.

    Args:
        seed: A whole number from 0. Set it before you make the model.

    Examples:
        >>> from layerkit import utils
        >>> draws = [(utils.set_random_seed(7), layers.Dense(1)(np.ones((1, 3))).item()) for _ in range(2)]
        >>> draws[0] == draws[1]
        True
    """
    seed = checks.integer("seed", seed, 0)
    seeds.reseed(seed)
    random.seed(seed)
    np.random.seed(seed % 2**32)
    if tf_twins.dataset_class():  # tf.data shuffles with it
        sys.modules["tensorflow"].random.set_seed(seed)
