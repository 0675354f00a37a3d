"""Data pipelines with the methods of `tf.data`, and what turns the data of `fit` into batches."""

from layerkit.data.dataset import AUTOTUNE, Dataset, TextLineDataset
from layerkit.data.elements import INFINITE_CARDINALITY, UNKNOWN_CARDINALITY

__all__ = ["Dataset", "TextLineDataset", "AUTOTUNE", "INFINITE_CARDINALITY", "UNKNOWN_CARDINALITY"]
