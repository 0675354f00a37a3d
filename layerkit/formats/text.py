"""Configs as JSON and YAML text."""

import json
from typing import Any

import numpy as np

from layerkit._common.config import serialize
from layerkit._common.extras import require
from layerkit.formats.bounds import check_structure, limits


def to_json(config: Any, **options: Any) -> str:
    """JSON text. What a config still holds as an array or an object is serialized on the way."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.ndarray) else serialize(value)

    return json.dumps(config, **{"default": plain, **options})


def parse_json(text: str | bytes, what: str) -> dict[str, Any]:
    _check_text(text, what)
    try:
        return _checked(json.loads(text, object_hook=_untag), what)
    except (json.JSONDecodeError, UnicodeDecodeError) as error:
        raise ValueError(f"{what} is not valid JSON: {error}") from None
    except RecursionError:
        raise ValueError(f"{what} is nested more deeply than layerkit.saving.limits.max_depth allows") from None


def parse_yaml(text: str | bytes, what: str) -> dict[str, Any]:
    yaml = require("yaml", "yaml", "Reading YAML")

    class Loader(yaml.SafeLoader):  # type: ignore[name-defined]
        """Plain data, and the tags for tuples and Python 2's strings and integers that Keras wrote."""

        def flatten_mapping(self, node: Any) -> None:
            # Merges are expanded before any limit can see them, and Keras never wrote one.
            if any(key.tag == "tag:yaml.org,2002:merge" for key, _ in node.value):
                raise ValueError(f"{what} uses YAML's merge key, which is refused")

    tag = "tag:yaml.org,2002:python/"
    Loader.add_constructor(tag + "tuple", lambda loader, node: loader.construct_sequence(node, deep=True))
    Loader.add_constructor(tag + "long", Loader.construct_yaml_int)
    for name in ("unicode", "str"):
        Loader.add_constructor(tag + name, Loader.construct_yaml_str)
    _check_text(text, what)
    try:
        return _checked(yaml.load(text, Loader), what)
    except yaml.YAMLError as error:
        raise ValueError(f"{what} is not plain YAML (tags that would run code are refused): {error}") from None
    except RecursionError:
        raise ValueError(f"{what} is nested more deeply than layerkit.saving.limits.max_depth allows") from None


def _check_text(text: Any, what: str) -> None:
    if not isinstance(text, (str, bytes)):
        raise ValueError(f"Expected {what} as text, got {type(text).__name__}")
    limits.check("max_config_bytes", f"the size in bytes of {what}", len(text))


def _checked(config: Any, what: str) -> dict[str, Any]:
    if not isinstance(config, dict):
        raise ValueError(f"Expected {what} to hold a mapping, got {config!r:.80}")
    check_structure(config)
    return config


def _untag(value: dict[str, Any]) -> Any:
    """Brings the tagged values of Keras's HDF5 files into the form that `.keras` files use."""
    if "config" not in value:
        if value.get("class_name") in ("__tuple__", "TensorShape") and "items" in value:
            return value["items"]
        if value.get("class_name") == "__ellipsis__":
            return {**value, "config": {}}
    elif value.get("class_name") == "__tuple__" and isinstance(value["config"], list):  # as Keras 2.13 wrote it
        return {**value, "config": {"value": value["config"]}}
    return value
