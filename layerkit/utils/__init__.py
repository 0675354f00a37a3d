"""Conveniences."""

from layerkit._common.config import CustomObjectScope, get_custom_objects, register_keras_serializable
from layerkit._common.printing import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from layerkit._common.settings import standardize_dtype
from layerkit.backend import clear_session
from layerkit.data.py_dataset import PyDataset
from layerkit.data.source import pack_x_y_sample_weight, unpack_x_y_sample_weight
from layerkit.datasets._download import get_file
from layerkit.models.feature_space import FeatureSpace
from layerkit.saving.objects import (
    deserialize_keras_object,
    get_registered_name,
    get_registered_object,
    serialize_keras_object,
)
from layerkit.utils import bounding_boxes
from layerkit.utils.arrays import normalize, pad_sequences, to_categorical
from layerkit.utils.config import Config
from layerkit.utils.diagram import model_to_dot, plot_model
from layerkit.utils.graphs import get_source_inputs, is_keras_tensor
from layerkit.utils.images import array_to_img, img_to_array, load_img, save_img
from layerkit.utils.loaders import (
    audio_dataset_from_directory,
    image_dataset_from_directory,
    text_dataset_from_directory,
    timeseries_dataset_from_array,
)
from layerkit.utils.progbar import Progbar
from layerkit.utils.seeding import set_random_seed
from layerkit.utils.splitting import split_dataset

custom_object_scope = CustomObjectScope
Sequence = PyDataset

__all__ = [
    "bounding_boxes", "FeatureSpace",
    "set_random_seed", "to_categorical", "pad_sequences", "get_file", "pack_x_y_sample_weight",
    "unpack_x_y_sample_weight", "CustomObjectScope", "custom_object_scope", "get_custom_objects",
    "register_keras_serializable",
    "PyDataset", "Sequence", "normalize", "load_img", "save_img", "img_to_array", "array_to_img",
    "image_dataset_from_directory", "text_dataset_from_directory", "timeseries_dataset_from_array",
    "clear_session", "serialize_keras_object", "deserialize_keras_object", "get_registered_name",
    "get_registered_object",
    "plot_model", "Progbar", "model_to_dot", "audio_dataset_from_directory", "split_dataset", "Config",
    "get_source_inputs", "is_keras_tensor", "standardize_dtype", "enable_interactive_logging",
    "disable_interactive_logging", "is_interactive_logging_enabled",
]  # fmt: skip
