"""Normalisation by the batch and by the sample."""

from layerkit.layers.normalization import batch, sample
from layerkit.layers.normalization.batch import *
from layerkit.layers.normalization.sample import *

__all__: list[str] = []
__all__ += batch.__all__
__all__ += sample.__all__
