"""Finding and saving dtype policies."""

from typing import Any

from layerkit.mixed_precision import DTypePolicy

__all__ = ["DTypePolicy", "FloatDTypePolicy", "get", "serialize", "deserialize"]

FloatDTypePolicy = DTypePolicy


def get(identifier: Any) -> DTypePolicy:
    """The policy that something stands for.

    Args:
        identifier: A policy, its name or its config, or None for the global one.

    Examples:
        >>> from layerkit.dtype_policies import DTypePolicy, get
        >>> get("float64")
        <DTypePolicy "float64">
    """
    return identifier if isinstance(identifier, DTypePolicy) else DTypePolicy(identifier)


def serialize(dtype_policy: Any) -> dict[str, Any]:
    """A policy as Keras writes it in a config.

    Args:
        dtype_policy: The policy.

    Examples:
        >>> from layerkit.dtype_policies import get, serialize
        >>> serialize(get("float64"))["config"]
        {'name': 'float64'}
    """
    config = get(dtype_policy).get_config()
    return {"module": "keras", "class_name": "DTypePolicy", "config": config, "registered_name": None}


def deserialize(config: Any, custom_objects: Any = None) -> DTypePolicy:
    """The inverse of `serialize`.

    Args:
        config: What `serialize` gave.
        custom_objects: Not needed, since a policy is only its name.

    Examples:
        >>> from layerkit.dtype_policies import deserialize, get, serialize
        >>> deserialize(serialize(get("float64"))).name
        'float64'
    """
    return get(config)
