"""The `get`, `serialize` and `deserialize` of a public module."""

import inspect
from collections.abc import Mapping
from typing import Any

from layerkit._common.config.configurable import Configurable
from layerkit._common.config.reader import sharing_objects
from layerkit._common.config.registry import CustomObjectScope, Listing, custom_object, is_built_in, unlisted
from layerkit._common.config.writer import serialize
from layerkit._common.names import snake_case, suggest


class Catalog(Listing):
    """Finds by name the classes and functions that a public module lists in `__all__`."""

    def __init__(self, kind: str, namespace: dict[str, Any], aliases: Mapping[str, str] | None = None) -> None:
        super().__init__(namespace, aliases)
        self.kind = kind

    def find(self, name: str) -> Any:
        entries = self.entries
        entry = custom_object(name) or entries.get(name) or entries.get(name.lower()) or unlisted(name)
        if entry is None:
            raise ValueError(f"Unknown {self.kind} {name!r}. {suggest(name, {snake_case(n) for n in self.entries})}")
        return entry

    def get(self, identifier: Any) -> Any:
        """This module's object for a name, a config or a class.

        Args:
            identifier: A name, a config or a class. Anything else that is callable, and None, pass through.

        Examples:
            >>> from layerkit import optimizers
            >>> optimizers.get({"class_name": "SGD", "config": {"momentum": 0.5}}).momentum
            0.5
        """
        if isinstance(identifier, (str, dict)):
            identifier = self.deserialize(identifier)
        if isinstance(identifier, type):
            return identifier()
        if identifier is None or callable(identifier) or isinstance(identifier, Configurable):
            return identifier
        raise ValueError(f"Expected a {self.kind}, its name or its config, got {identifier!r}")

    def serialize(self, value: Any) -> Any:
        """The name of a built-in function, or the config of anything else, as data that JSON can hold.

        Args:
            value: An object or a function of the kind that this module has.

        Examples:
            >>> layers.serialize(layers.Dense(3))["config"]["units"]
            3
        """
        is_named = inspect.isfunction(value) and is_built_in(value)
        return value.__name__ if is_named else serialize(value)

    def deserialize(self, config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
        """The inverse of `serialize`. A layer gets fresh weights.

        Args:
            config: A name, or a dict with a `class_name` and a `config`.
            custom_objects: Your classes and functions, by the names that the config uses.

        Examples:
            >>> layers.deserialize({"class_name": "Dense", "config": {"units": 3}}).units
            3
        """
        with CustomObjectScope(custom_objects), sharing_objects() as reader:
            if not isinstance(config, str):
                return reader.read_object(config, self.module) if isinstance(config, dict) else config
            entry = self.find(config)
            return entry() if isinstance(entry, type) else entry
