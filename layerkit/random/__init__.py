"""Random tensors."""

from layerkit.random.dropping import dropout
from layerkit.random.generator import SeedGenerator

__all__ = ["SeedGenerator", "dropout"]
