"""Objects to and from plain configs, in Keras 3's form. A config can name only what is registered here."""

import functools
import inspect
import threading
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from layerkit._common.checks import constructor_parameters
from layerkit._common.names import snake_case, suggest

T = TypeVar("T")
_catalogs: list["Catalog"] = []
_registered: dict[str, Any] = {}


class _Scopes(threading.local):
    objects: Mapping[str, Any] = {}


_scopes = _Scopes()


def is_built_in(value: Any) -> bool:
    """Whether a class or function is layerkit's own."""
    return (getattr(value, "__module__", None) or "").startswith("layerkit.")


_parameters: Callable[[type], dict[str, inspect.Parameter]] = functools.cache(constructor_parameters)


class Configurable:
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
        for name, parameter in _parameters(built_in).items():
            value = getattr(self, name, parameter.empty)
            if value is not parameter.empty and (name not in self._own_arguments or value != parameter.default):
                config[name] = value
        if cls.__init__ is not built_in.__init__ and is_built_in(cls.get_config):  # type: ignore[misc]
            accepted = _parameters(cls)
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


class Catalog:
    """Finds by name the classes and functions that a public module lists in `__all__`."""

    def __init__(self, kind: str, namespace: dict[str, Any], aliases: Mapping[str, str] | None = None) -> None:
        self.kind, self._namespace, self._aliases = kind, namespace, aliases or {}
        self.module = namespace["__name__"].replace("layerkit", "keras", 1)
        _catalogs.append(self)

    @functools.cached_property
    def entries(self) -> dict[str, Any]:
        names = set(self._namespace["__all__"]) - {"get", "serialize", "deserialize"}
        exact = {name: self._namespace[name] for name in sorted(names) if callable(self._namespace[name])}
        spelt = {spell(name): entry for name, entry in exact.items() for spell in (str.lower, snake_case)}
        return {**spelt, **{alias: exact[name] for alias, name in self._aliases.items()}, **exact}

    def find(self, name: str) -> Any:
        if (entry := custom_object(name) or self.entries.get(name) or self.entries.get(name.lower())) is None:
            raise ValueError(f"Unknown {self.kind} {name!r}. {suggest(name, {snake_case(n) for n in self.entries})}")
        return entry

    def get(self, identifier: Any) -> Any:
        """The object that a name, a config or a class stands for. Anything else callable, and None, pass through."""
        if isinstance(identifier, (str, dict)):
            identifier = self.deserialize(identifier)
        if isinstance(identifier, type):
            return identifier()
        if identifier is None or callable(identifier) or isinstance(identifier, Configurable):
            return identifier
        raise ValueError(f"Expected a {self.kind}, its name or its config, got {identifier!r}")

    def serialize(self, value: Any) -> Any:
        """The name of a built-in function, or the config of anything else."""
        return value.__name__ if inspect.isfunction(value) and is_built_in(value) else serialize(value)

    def deserialize(self, config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
        """The inverse of `serialize`."""
        with CustomObjectScope(custom_objects):
            if not isinstance(config, str):
                return _deserialize_object(config, self) if isinstance(config, dict) else config
            entry = self.find(config)
            return entry() if isinstance(entry, type) else entry


class CustomObjectScope:
    """Inside this block, configs may name the given classes and functions."""

    def __init__(self, custom_objects: Mapping[str, Any] | None) -> None:
        self.custom_objects = custom_objects or {}

    def __enter__(self) -> Self:
        self._outer = _scopes.objects
        _scopes.objects = {**self._outer, **self.custom_objects}
        return self

    def __exit__(self, *_: object) -> None:
        _scopes.objects = self._outer


def register_keras_serializable(package: str = "Custom", name: str | None = None) -> Callable[[T], T]:
    """A decorator that lets configs and files name a class or function of yours."""

    def register(value: Any) -> Any:
        _registered[f"{package}>{name or value.__name__}"] = value
        return value

    return register


def get_custom_objects() -> dict[str, Any]:
    """The registered classes and functions by name. Adding to it registers more."""
    return _registered


def custom_object(name: str | None) -> Any:
    return None if name is None else _scopes.objects.get(name) or _registered.get(name)


def registered_name(value: Any) -> str:
    return next((name for name, entry in _registered.items() if entry is value), value.__name__)


def serialize(value: Any) -> Any:
    """Plain data that `deserialize` turns back into the value."""
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, np.generic):
        return value.item()
    if isinstance(value, (list, tuple)):
        return (list if isinstance(value, list) else tuple)(serialize(each) for each in value)
    if isinstance(value, dict):
        return {key: serialize(each) for key, each in value.items()}
    if hasattr(value, "get_config") and not isinstance(value, type):
        cls = type(value)
        return {**_whereabouts(cls), "class_name": cls.__name__, "config": value.get_config()}
    if hasattr(value, "__array__"):
        array = np.asarray(value)
        return {"class_name": "__numpy__", "config": {"value": array.tolist(), "dtype": array.dtype.name}}
    if callable(value) and hasattr(value, "__name__"):
        return {**_whereabouts(value), "class_name": "function", "config": registered_name(value)}
    raise ValueError(f"Cannot put {value!r} in a config: give its class a get_config method")


def _whereabouts(value: Any) -> dict[str, Any]:
    for catalog in _catalogs if is_built_in(value) else ():
        if catalog.entries.get(value.__name__) is value:
            return {"module": catalog.module, "registered_name": None}
    return {"module": None, "registered_name": registered_name(value)}


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """Makes the objects that a config describes."""
    with CustomObjectScope(custom_objects):
        if isinstance(config, (list, tuple)):
            return type(config)(deserialize(each) for each in config)
        if not isinstance(config, dict):
            return config
        if "class_name" in config and "config" in config:
            return _deserialize_object(config, None)
        return {key: deserialize(each) for key, each in config.items()}


def _deserialize_object(description: Mapping[str, Any], preferred: Catalog | None) -> Any:
    class_name, config = description.get("class_name"), description.get("config", {})
    if class_name == "__tuple__":
        return tuple(deserialize(config["value"]))
    if class_name in ("__numpy__", "__tensor__"):
        return np.array(config["value"], config["dtype"])
    if class_name in ("DTypePolicy", "FloatDTypePolicy", "Policy"):
        return config["name"]
    name = config if class_name == "function" else class_name
    if not isinstance(name, str):
        raise ValueError(f"Expected a config with a 'class_name' and a 'config', got {description!r:.200}")
    entry = (
        custom_object(description.get("registered_name")) or custom_object(name) or custom_object(name.split(">")[-1])
    )
    if entry is None:
        catalogs = sorted(_catalogs, key=lambda c: (c is not preferred, c.module != description.get("module")))
        entry = next((catalog.entries[name] for catalog in catalogs if name in catalog.entries), None)
    if entry is None:
        raise ValueError(f"Unknown class or function {name!r}. If it is yours, pass custom_objects={{{name!r}: ...}}")
    if class_name == "function":
        return entry
    if not hasattr(entry, "from_config"):
        raise ValueError(f"Expected {name!r} to be a class with a from_config method, got {entry!r}")
    return entry.from_config(config)
