"""Objects to and from plain configs, in Keras 3's form. A config can name only what is registered here."""

import contextlib
import functools
import inspect
from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Self, TypeVar

import numpy as np

from layerkit._common.checks import constructor_parameters
from layerkit._common.context import context
from layerkit._common.docstrings import Documented
from layerkit._common.names import snake_case, suggest
from layerkit._common.nest import dictionaries
from layerkit._common.settings import standardize_dtype

T = TypeVar("T")
_catalogs: list["Catalog"] = []
_registered: dict[str, Any] = {}
_unlisted: dict[str, Any] = {}  # built in, but in no public module
_SHARED = "shared_object_id"


def is_built_in(value: Any) -> bool:
    """Whether a class or function is layerkit's own."""
    return (getattr(value, "__module__", None) or "").startswith("layerkit.")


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
        entries = self.entries
        entry = custom_object(name) or entries.get(name) or entries.get(name.lower()) or _unlisted.get(name)
        if entry is None:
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
        with CustomObjectScope(custom_objects), sharing_objects():
            if not isinstance(config, str):
                return _deserialize_object(config, self) if isinstance(config, dict) else config
            entry = self.find(config)
            return entry() if isinstance(entry, type) else entry


class CustomObjectScope:
    """Inside this block, configs may name the given classes and functions."""

    def __init__(self, custom_objects: Mapping[str, Any] | None) -> None:
        self.custom_objects = custom_objects or {}

    def __enter__(self) -> Self:
        self._outer = context.custom_objects
        context.custom_objects = {**self._outer, **self.custom_objects}
        return self

    def __exit__(self, *_: object) -> None:
        context.custom_objects = self._outer


def register_keras_serializable(package: str = "Custom", name: str | None = None) -> Callable[[T], T]:
    """A decorator that lets configs and files name a class or function of yours."""

    def register(value: Any) -> Any:
        _registered[f"{package}>{name or value.__name__}"] = value
        return value

    return register


def get_custom_objects() -> dict[str, Any]:
    """The registered classes and functions by name. Adding to it registers more."""
    return _registered


def register_built_in(value: T) -> T:
    """A decorator for a class or function that configs may name although no public module lists it."""
    _unlisted[value.__name__] = value  # type: ignore[attr-defined]
    return value


def custom_object(name: Any) -> Any:
    if not isinstance(name, str):
        return None
    return context.custom_objects.get(name) or _registered.get(name)


def registered_name(value: Any) -> str:
    """The name under which a class or function is registered, or its own."""
    return next((name for name, entry in _registered.items() if entry is value), value.__name__)


def is_keras_module(module: Any) -> bool:
    return isinstance(module, str) and module.split(".")[0] in ("keras", "tf_keras", "tensorflow", "layerkit")


def one_config(write: Callable[[], T]) -> T:
    """Calls a function that serializes several objects, and marks the layers that appear in more than one place."""
    if context.numbers is not None:
        return write()
    with context.changed(numbers={}):
        config = write()
    marked = [each for each in dictionaries(config) if _SHARED in each]
    uses = Counter(each[_SHARED] for each in marked)
    for each in marked:
        if uses[each[_SHARED]] == 1:
            del each[_SHARED]
    return config


def sharing_objects() -> contextlib.AbstractContextManager[None]:
    """A block that reads one config, in which each marked object is made once."""
    return context.changed(made={}) if context.made is None else contextlib.nullcontext()


def serialize(value: Any) -> Any:
    """Plain data that `deserialize` turns back into the value."""
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, (list, tuple, range)):
        return (tuple if isinstance(value, tuple) else list)(serialize(each) for each in value)
    if isinstance(value, dict):
        return {key: serialize(each) for key, each in value.items()}
    if hasattr(value, "get_config") and not isinstance(value, type):
        return one_config(lambda: _describe(value))
    if isinstance(value, np.dtype) or (isinstance(value, type) and issubclass(value, np.generic)):
        return standardize_dtype(value)
    if hasattr(value, "__array__") and not isinstance(value, type):
        array = np.asarray(value)
        return _tagged("numpy", value=serialize(array.tolist()), dtype=standardize_dtype(array.dtype))
    if isinstance(value, slice):
        return _tagged("slice", **serialize({"start": value.start, "stop": value.stop, "step": value.step}))
    if value is Ellipsis:
        return _tagged("ellipsis")
    if isinstance(value, bytes):
        return _tagged("bytes", value=value.decode())
    if callable(value):
        name = registered_name(value) if hasattr(value, "__name__") else type(value).__name__
        return _amended(value, {**_whereabouts(value), "class_name": "function", "config": name})
    raise ValueError(f"Cannot put {value!r} in a config: give its class a get_config method")


def _tagged(kind: str, **config: Any) -> dict[str, Any]:
    return {"class_name": f"__{kind}__", "config": config}


def _describe(value: Any) -> dict[str, Any]:
    cls = type(value)
    # A user's `get_config` may leave objects in what it returns.
    config = value.get_config() if is_built_in(value.get_config) else serialize(value.get_config())
    description = {**_whereabouts(cls), "class_name": cls.__name__, "config": config}
    if hasattr(value, "get_build_config") and (numbers := context.numbers) is not None:
        description[_SHARED] = numbers.setdefault(id(value), (len(numbers) + 1, value))[0]
    return _amended(value, description)


def _amended(value: Any, description: dict[str, Any]) -> dict[str, Any]:
    if context.after_writing is not None:
        context.after_writing(value, description)
    return description


def _whereabouts(value: Any) -> dict[str, Any]:
    if not hasattr(value, "__name__"):
        return {"module": None, "registered_name": None}
    if is_built_in(value):
        if value.__name__ == "Functional":  # the one class that Keras does not export
            return {"module": "keras.src.models.functional", "registered_name": "Functional"}
        for catalog in _catalogs:
            if catalog.entries.get(value.__name__) is value:
                return {"module": catalog.module, "registered_name": None}
        if _unlisted.get(value.__name__) is value:
            return {"module": "layerkit", "registered_name": None}
    return {"module": None, "registered_name": registered_name(value)}


def copy_by_config(value: T) -> T:
    """A new object with the same settings. Classes and functions of the user's need not be registered."""

    def keep(each: Any, description: dict[str, Any]) -> None:
        description["callable"] = each if description["class_name"] == "function" else type(each)

    with context.changed(numbers=None, made=None, before_reading=None):
        with context.changed(after_writing=keep):
            description = serialize(value)
        return deserialize(description)


def deserialize(config: Any, custom_objects: Mapping[str, Any] | None = None) -> Any:
    """Makes the objects that a config describes."""
    if not isinstance(config, (list, tuple, dict)):
        return config
    with CustomObjectScope(custom_objects), sharing_objects():
        if not isinstance(config, dict):
            return (list if isinstance(config, list) else tuple)(deserialize(each) for each in config)
        if "class_name" in config and "config" in config:
            return _deserialize_object(config, None)
        return {key: deserialize(each) for key, each in config.items()}


def _array(config: Mapping[str, Any]) -> np.ndarray:
    dtype = standardize_dtype(config["dtype"])
    if dtype != "string" and np.dtype(dtype).kind not in "biuf":
        raise ValueError(f"Expected an array of numbers or strings, got the type {dtype}")
    return np.array(deserialize(config["value"]), object if dtype == "string" else dtype)


_PLAIN_VALUES: dict[str, Callable[[Any], Any]] = {
    "__tuple__": lambda config: tuple(deserialize(config["value"])),
    "__slice__": lambda config: slice(*(deserialize(config[key]) for key in ("start", "stop", "step"))),
    "__ellipsis__": lambda config: Ellipsis,
    "__bytes__": lambda config: config["value"].encode(),
    **dict.fromkeys(("__numpy__", "__tensor__"), _array),
    **dict.fromkeys(("DTypePolicy", "FloatDTypePolicy", "Policy"), lambda config: config["name"]),
}


def _deserialize_object(description: Mapping[str, Any], preferred: Catalog | None) -> Any:
    class_name, config = description.get("class_name"), description.get("config", {})
    name = config if class_name == "function" else class_name
    if not isinstance(name, str):
        raise ValueError(f"Expected a config with a 'class_name' and a 'config', got {description!r:.200}")
    if class_name in _PLAIN_VALUES:
        return _PLAIN_VALUES[name](config)
    if class_name == "__lambda__":
        raise ValueError("The config holds Python code, which is never loaded. Save a named function in its place")
    made, number = context.made, description.get(_SHARED)
    if made is not None and number in made:
        return made[number]
    entry = _find(name, description, preferred)
    if class_name == "function":
        return entry
    if not hasattr(entry, "from_config"):
        raise ValueError(f"Expected {name!r} to be a class with a from_config method, got {entry!r}")
    if not isinstance(entry, type):
        return entry  # an object that the caller made to stand in
    if not isinstance(config, Mapping):
        raise ValueError(f"Expected the config of {name!r} to be a dict, got {config!r:.200}")
    config = dict(config)
    if context.before_reading is not None:
        context.before_reading(entry, config)
    value = entry.from_config(config)  # type: ignore[attr-defined]
    if made is not None and number is not None:
        made[number] = value
    return value


def _find(name: str, description: Mapping[str, Any], preferred: Catalog | None) -> Any:
    if callable(entry := description.get("callable")):
        return entry
    short_name, module = name.split(">")[-1], description.get("module", "builtins")
    entry = custom_object(description.get("registered_name")) or custom_object(name) or custom_object(short_name)
    if entry is None and not is_keras_module(module):
        # Keras's HDF5 files leave out the package under which a name was registered.
        registered = [each for key, each in _registered.items() if key.endswith(f">{name}")]
        entry = registered[0] if len(registered) == 1 else None
    # What a user defined is never taken for the built-in of the same name.
    if entry is None and (module == "builtins" or is_keras_module(module)):
        catalogs = sorted(_catalogs, key=lambda c: (c is not preferred, c.module != module))
        entry = next((catalog.entries[name] for catalog in catalogs if name in catalog.entries), _unlisted.get(name))
    if entry is None:
        raise ValueError(f"Unknown class or function {name!r}. If it is yours, pass custom_objects={{{name!r}: ...}}")
    return entry
