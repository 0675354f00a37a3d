"""Saving and loading."""

from layerkit._common.config import CustomObjectScope, get_custom_objects, register_keras_serializable
from layerkit.formats.bounds import limits
from layerkit.layers.base.copying import _layer_from_pickle as _layer_from_pickle
from layerkit.models.files import load_model, load_weights, save_model, save_weights
from layerkit.models.persistence import _model_from_pickle as _model_from_pickle
from layerkit.saving.editor import KerasFileEditor
from layerkit.saving.objects import (
    deserialize_keras_object,
    get_registered_name,
    get_registered_object,
    serialize_keras_object,
)

custom_object_scope = CustomObjectScope

__all__ = [
    "load_model", "save_model", "load_weights", "save_weights", "limits", "KerasFileEditor",
    "serialize_keras_object", "deserialize_keras_object", "register_keras_serializable",
    "CustomObjectScope", "custom_object_scope", "get_custom_objects", "get_registered_name", "get_registered_object",
]  # fmt: skip
