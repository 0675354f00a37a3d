"""Plain data to objects."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any, Self

import numpy as np

from layerkit._common.config import registry
from layerkit._common.config.registry import CustomObjectScope, custom_object, is_keras_module
from layerkit._common.config.writer import SHARED
from layerkit._common.context import context
from layerkit._common.settings import standardize_dtype


class Malformed(ValueError, TypeError):
    """A part of a config is of the wrong type. Scripts written for Keras catch a TypeError."""


def _array(config: Mapping[str, Any]) -> np.ndarray:
    dtype = standardize_dtype(config["dtype"])
    if dtype == "string":
        return np.array(deserialize(config["value"]), object)
    if np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"Expected an array of numbers or strings, got the type {dtype}")
    return np.array(config["value"], dtype)


_PLAIN_VALUES: dict[str, Callable[[Any], Any]] = {
    "__tuple__": lambda config: tuple(deserialize(config["value"])),
    "__slice__": lambda config: slice(*(deserialize(config[key]) for key in ("start", "stop", "step"))),
    "__ellipsis__": lambda config: Ellipsis,
    "__bytes__": lambda config: config["value"].encode(),
    **dict.fromkeys(("__numpy__", "__tensor__"), _array),
    **dict.fromkeys(("DTypePolicy", "FloatDTypePolicy", "Policy"), lambda config: config["name"]),
}


class ConfigReader:
    """Reads one config. `from_config` is not handed it, so inside `active` it is the reader that `deserialize` uses."""

    def __init__(self) -> None:
        self._made: dict[Any, Any] = {}  # the objects that appear more than once, by their numbers

    @contextlib.contextmanager
    def active(self) -> Iterator[Self]:
        with context.changed(config_reader=self):
            yield self

    def read(self, config: Any) -> Any:
        if isinstance(config, (list, tuple)):
            return (list if isinstance(config, list) else tuple)(map(self.read, config))
        if not isinstance(config, dict):
            return config
        if "class_name" in config and "config" in config:
            return self.read_object(config)
        return {key: self.read(each) for key, each in config.items()}

    def read_object(self, description: Mapping[str, Any], *modules: str) -> Any:
        """Of several built-ins with the description's name, those in Keras's `modules` come first."""
        class_name, config = description.get("class_name"), description.get("config", {})
        name = config if class_name == "function" else class_name
        if not isinstance(name, str):
            raise Malformed(f"Expected a config with a 'class_name' and a 'config', got {description!r:.200}")
        if class_name == "function":
            return self.find(name, description, *modules)
        if not isinstance(config, Mapping):
            raise Malformed(f"Expected the config of {name!r} to be a dict, got {config!r:.200}")
        if class_name in _PLAIN_VALUES:
            return _PLAIN_VALUES[name](config)
        if class_name == "__lambda__":
            raise ValueError("The config holds Python code, which is never loaded. Save a named function in its place")
        if (number := description.get(SHARED)) in self._made:
            return self._made[number]
        entry = self.find(name, description, *modules)
        if not hasattr(entry, "from_config"):
            raise ValueError(f"Expected {name!r} to be a class with a from_config method, got {entry!r}")
        # What is no class is an object that the caller made to stand in.
        value = self.make(entry, dict(config), description) if isinstance(entry, type) else entry
        if number is not None:
            self._made[number] = value
        return value

    def make(self, cls: Any, config: dict[str, Any], description: Mapping[str, Any]) -> Any:
        return cls.from_config(config)

    def find(self, name: str, description: Mapping[str, Any], *modules: str) -> Any:
        module, registered = description.get("module", "builtins"), description.get("registered_name")
        if (
            entry := custom_object(registered) or custom_object(name) or custom_object(name.split(">")[-1])
        ) is not None:
            return entry
        if not is_keras_module(module):
            # Keras's HDF5 files leave out the package under which a name was registered.
            found = [each for key, each in registry.get_custom_objects().items() if key.endswith(f">{name}")]
            if len(found) == 1:
                return found[0]
        # What a user defined is never taken for the built-in of the same name.
        if registered and str(registered).split(">")[-1] not in ("function", name.split(">")[-1]):
            name = registered
        elif module == "builtins" or is_keras_module(module):
            entry = registry.built_in(name, *modules, module)
        if entry is None:
            raise ValueError(
                f"Unknown class or function {name!r}. If it is yours, pass custom_objects={{{name!r}: ...}}"
            )
        return entry


def sharing_objects() -> contextlib.AbstractContextManager[ConfigReader]:
    """A block that reads one config, or a part of the one that is being read, and gives its reader."""
    return ConfigReader().active() if context.config_reader is None else contextlib.nullcontext(context.config_reader)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """Makes the objects that a config describes."""
    if not isinstance(config, (list, tuple, dict)):
        return config
    with CustomObjectScope(custom_objects), sharing_objects() as reader:
        return reader.read(config)
