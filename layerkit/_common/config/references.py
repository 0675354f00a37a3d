"""Configs that stay among Python objects, as a copy's or a pickle's does, and so can refer to what has no name."""

from collections.abc import Mapping
from typing import Any, TypeVar

from layerkit._common.config.reader import ConfigReader
from layerkit._common.config.registry import is_built_in
from layerkit._common.config.writer import ConfigWriter, Description, tagged
from layerkit._common.nest import CONTAINERS, dictionaries

T = TypeVar("T")
_PLACE = "reference"  # a description's key for a place in the list of references


def _is_changed_by_json(value: Any) -> bool:
    if isinstance(value, dict):
        return not all(isinstance(key, str) for key in value) or any(map(_is_changed_by_json, value.values()))
    return isinstance(value, tuple) or (isinstance(value, list) and any(map(_is_changed_by_json, value)))


class ReferringWriter(ConfigWriter):
    """Puts the user's classes, functions and other values in `references`, so that none has to be registered."""

    def __init__(self) -> None:
        super().__init__()
        self.references: list[Any] = []

    def _refer(self, description: Description, value: Any) -> Description:
        if description.get("module") is None:
            description[_PLACE] = len(self.references)
            self.references.append(value)
        return description

    def describe_object(self, value: Any) -> Description:
        description = self._refer(super().describe_object(value), type(value))
        for name, argument in description["config"].items() if not is_built_in(type(value).__init__) else ():
            is_data = isinstance(argument, CONTAINERS) and not any("class_name" in d for d in dictionaries(argument))
            if is_data and _is_changed_by_json(argument):
                description["config"][name] = self.describe_other(argument)
        return description

    def describe_function(self, function: Any) -> Description:
        return self._refer(super().describe_function(function), function)

    def describe_other(self, value: Any) -> Description:
        return self._refer(tagged("reference"), value)


class ReferringReader(ConfigReader):
    def __init__(self, references: list[Any] | None = None) -> None:
        super().__init__()
        self._references = references

    def _is_reference(self, value: Any) -> bool:
        return self._references is not None and isinstance(value, dict) and value.get("class_name") == "__reference__"

    def read_object(self, description: Mapping[str, Any], *modules: str) -> Any:
        return (
            self.find("", description)
            if self._is_reference(description)
            else super().read_object(description, *modules)
        )

    def make(self, cls: Any, config: dict[str, Any], description: Mapping[str, Any]) -> Any:
        # A user's own `from_config` would not read them.
        config = {name: self.read(each) if self._is_reference(each) else each for name, each in config.items()}
        return super().make(cls, config, description)

    def find(self, name: str, description: Mapping[str, Any], *modules: str) -> Any:
        if self._references is not None and _PLACE in description:
            return self._references[description[_PLACE]]
        return super().find(name, description, *modules)


def copy_by_config(value: T) -> T:
    """A new object with the same settings. Classes and functions of the user's need not be registered."""
    description = (writer := ReferringWriter()).write(value)
    with ReferringReader(writer.references).active() as reader:
        return reader.read(description)
