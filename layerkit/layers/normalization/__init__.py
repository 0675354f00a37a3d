"""Normalisation by the batch, by the sample, and of a kernel."""

from layerkit.layers.normalization import batch, sample, spectral
from layerkit.layers.normalization.batch import *
from layerkit.layers.normalization.sample import *
from layerkit.layers.normalization.spectral import *

__all__: list[str] = []
__all__ += batch.__all__
__all__ += sample.__all__
__all__ += spectral.__all__
