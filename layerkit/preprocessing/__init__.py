"""Keras's older home for some of `utils`."""

from layerkit import legacy
from layerkit.preprocessing import image, sequence
from layerkit.utils import image_dataset_from_directory, text_dataset_from_directory, timeseries_dataset_from_array

__all__ = [
    "image", "sequence", "image_dataset_from_directory", "text_dataset_from_directory", "timeseries_dataset_from_array"
]  # fmt: skip

__getattr__ = legacy.hook(__name__)
