"""Conveniences."""

from layerkit._common.config import CustomObjectScope, get_custom_objects, register_keras_serializable
from layerkit.data.source import pack_x_y_sample_weight, unpack_x_y_sample_weight
from layerkit.datasets._download import get_file
from layerkit.utils.arrays import pad_sequences, to_categorical
from layerkit.utils.seeding import set_random_seed

custom_object_scope = CustomObjectScope

__all__ = [
    "set_random_seed", "to_categorical", "pad_sequences", "get_file", "pack_x_y_sample_weight",
    "unpack_x_y_sample_weight", "CustomObjectScope", "custom_object_scope", "get_custom_objects",
    "register_keras_serializable",
]  # fmt: skip
