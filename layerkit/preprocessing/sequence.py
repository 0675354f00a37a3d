"""The sequence function of `utils`."""

from layerkit.utils import pad_sequences

__all__ = ["pad_sequences"]
