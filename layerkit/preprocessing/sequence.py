"""The sequence function of `utils`."""

from layerkit import legacy
from layerkit.utils import pad_sequences

__all__ = ["pad_sequences"]

__getattr__ = legacy.hook(__name__)
