"""Any object to and from plain data, by Keras's names."""

from typing import Any

from layerkit._common import config as configs
from layerkit.models.files import CustomObjects


def serialize_keras_object(obj: Any) -> Any:
    """Plain data that `deserialize_keras_object` turns back into the object, without its weights.

    Args:
        obj: A layer, model, loss, optimizer or the like, a function, an array, or a list or dict of them.

    Examples:
        >>> from layerkit import saving
        >>> saving.serialize_keras_object(layers.Dense(3))["class_name"]
        'Dense'
    """
    description = configs.serialize(obj)
    if hasattr(obj, "get_build_config") and (build_config := obj.get_build_config()):
        description["build_config"] = configs.serialize(build_config)
    if getattr(obj, "compiled", False):
        description["compile_config"] = configs.serialize(obj.get_compile_config())
    return description


def deserialize_keras_object(config: Any, custom_objects: CustomObjects = None, safe_mode: bool = True) -> Any:
    """The inverse of `serialize_keras_object`. What was built or compiled is so again.

    Args:
        config: What `serialize_keras_object` gave.
        custom_objects: Your classes and functions, by the names that the config uses.
        safe_mode: Changes nothing: no code is ever read from a config.

    Examples:
        >>> from layerkit import saving
        >>> saving.deserialize_keras_object({"class_name": "Dense", "config": {"units": 3}}).units
        3
    """
    with configs.CustomObjectScope(custom_objects):
        value = configs.custom_object(config) or configs.deserialize(config)
        extras = config if isinstance(config, dict) and "class_name" in config else {}
        if extras.get("build_config"):
            value.build_from_config(extras["build_config"])
        if extras.get("compile_config"):
            value.compile_from_config(extras["compile_config"])
    return value


def get_registered_name(obj: Any) -> str:
    """The name that configs use for a class or function.

    Args:
        obj: The class or function. If it is not registered, that is its own name.

    Examples:
        >>> from layerkit import saving
        >>> saving.get_registered_name(layers.Dense)
        'Dense'
    """
    return configs.registered_name(obj)


def get_registered_object(name: str, custom_objects: CustomObjects = None, module_objects: CustomObjects = None) -> Any:
    """The class or function that is registered, or given, under this name, or None.

    Args:
        name: Such as "Custom>MyLayer".
        custom_objects: Where to look if nothing is registered under it.
        module_objects: Where to look after that.

    Examples:
        >>> from layerkit import saving
        >>> saving.get_registered_object("size", custom_objects={"size": len})
        <built-in function len>
    """
    return configs.custom_object(name) or (custom_objects or {}).get(name) or (module_objects or {}).get(name)
