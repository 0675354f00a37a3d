"""Random tensors."""

from layerkit.random.distributions import categorical, normal, randint, shuffle, truncated_normal, uniform
from layerkit.random.dropping import dropout
from layerkit.random.gamma_family import beta, binomial, gamma
from layerkit.random.generator import SeedGenerator

__all__ = [
    "SeedGenerator",
    "uniform",
    "normal",
    "truncated_normal",
    "randint",
    "categorical",
    "shuffle",
    "dropout",
    "gamma",
    "beta",
    "binomial",
]
