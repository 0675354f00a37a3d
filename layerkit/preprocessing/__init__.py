"""Keras 2's ways to prepare data. New code is better served by the preprocessing layers and the loaders in `utils`."""

from layerkit.preprocessing import image, sequence, text
from layerkit.utils import image_dataset_from_directory, text_dataset_from_directory, timeseries_dataset_from_array

__all__ = ["image", "sequence", "text"]
__all__ += ["image_dataset_from_directory", "text_dataset_from_directory", "timeseries_dataset_from_array"]
