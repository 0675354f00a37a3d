"""The base of everything that a config can describe."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self

from layerkit._common.checks import constructor_parameters
from layerkit._common.config.reader import deserialize
from layerkit._common.config.registry import is_built_in
from layerkit._common.config.writer import serialize
from layerkit._common.docstrings import Documented

parameters_of: Callable[[type], dict[str, inspect.Parameter]] = functools.cache(constructor_parameters)


class Configurable(Documented):
    """Gives a class `get_config` and `from_config`.

    A built-in class keeps each constructor argument in the attribute of the same name. A user's class need not:
    its arguments are captured when it is made.
    """

    # Arguments beyond Keras's: written only when they differ from their default, so that Keras reads the rest.
    _own_arguments: ClassVar[tuple[str, ...]] = ()
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        self = super().__new__(cls)
        if not is_built_in(cls):
            object.__setattr__(self, "_arguments", (args, kwargs))
        return self

    def get_config(self) -> dict[str, Any]:
        """The arguments that would make this object again, as plain data."""
        cls = type(self)
        built_in = next(base for base in cls.__mro__ if is_built_in(base))
        config = {}
        for name, parameter in parameters_of(built_in).items():
            value = getattr(self, name, parameter.empty)
            if value is not parameter.empty and (name not in self._own_arguments or value != parameter.default):
                config[name] = value
        if cls.__init__ is not built_in.__init__ and is_built_in(cls.get_config):  # type: ignore[misc]
            accepted = parameters_of(cls)
            config = {
                name: config[name] for name in ("name", "trainable", "dtype") if name in config and name in accepted
            }
            config.update(self._captured_arguments())
        return {name: self._serialize_argument(name, value) for name, value in config.items()}

    def _captured_arguments(self) -> dict[str, Any]:
        args, kwargs = self._arguments
        parameters = list(inspect.signature(type(self).__init__).parameters.values())[1:]
        names = [parameter.name for parameter in parameters if parameter.kind is parameter.POSITIONAL_OR_KEYWORD]
        if len(args) > len(names):
            raise ValueError(f"{type(self).__name__} takes *args, so it needs a get_config method of its own")
        return {**dict(zip(names, args, strict=False)), **kwargs}

    def _serialize_argument(self, name: str, value: Any) -> Any:
        return serialize(value)

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        """Makes an object from what `get_config` returned."""
        return cls(**{name: deserialize(value) for name, value in config.items()})
