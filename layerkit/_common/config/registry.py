"""The classes and functions that a config may name: layerkit's own, and those that the user has registered."""

import functools
from collections.abc import Callable, Mapping
from typing import Any, Self, TypeVar

from layerkit._common.context import context
from layerkit._common.names import snake_case

T = TypeVar("T")
_listings: list["Listing"] = []
listing_importers: list[Callable[[], object]] = []  # each imports modules whose listings may not have been made yet
_registered: dict[str, Any] = {}
_unlisted: dict[str, Any] = {}  # built in, but in no public module


def is_built_in(value: Any) -> bool:
    """Whether a class or function is layerkit's own."""
    return (getattr(value, "__module__", None) or "").startswith("layerkit.")


def is_ours(method: Any) -> bool:
    """Whether a method runs layerkit's code. A patch may have copied our function's name and module."""
    return getattr(method, "__globals__", {}).get("__name__", "").startswith("layerkit.")


def is_keras_module(module: Any) -> bool:
    return isinstance(module, str) and module.split(".")[0] in ("keras", "tf_keras", "tensorflow", "layerkit")


class Listing:
    """The classes and functions that a public module lists in `__all__`, by each way to spell them."""

    def __init__(self, namespace: dict[str, Any], aliases: Mapping[str, str] | None = None) -> None:
        self._namespace, self._aliases = namespace, aliases or {}
        self.module = namespace["__name__"].replace("layerkit", "keras", 1)
        _listings.append(self)

    @functools.cached_property
    def entries(self) -> dict[str, Any]:
        names = set(self._namespace["__all__"]) - {"get", "serialize", "deserialize"}
        exact = {name: self._namespace[name] for name in sorted(names) if callable(self._namespace[name])}
        spelt = {spell(name): entry for name, entry in exact.items() for spell in (str.lower, snake_case)}
        return {**spelt, **{alias: exact[name] for alias, name in self._aliases.items()}, **exact}


def register_built_in(value: T) -> T:
    """A decorator for a class or function that configs may name although no public module lists it."""
    _unlisted[value.__name__] = value  # type: ignore[attr-defined]
    return value


def unlisted(name: str) -> Any:
    return _unlisted.get(name)


def built_in(name: str, *modules: str) -> Any:
    """Our class or function of this name, from the first of Keras's `modules` that has one, or from any, or None."""
    for importer in listing_importers:
        importer()
    listings = sorted(_listings, key=lambda each: [each.module != module for module in modules])
    return next((each.entries[name] for each in listings if name in each.entries), unlisted(name))


def whereabouts(value: Any) -> dict[str, Any]:
    """What a config says of where a class or function is to be found."""
    if not hasattr(value, "__name__"):
        return {"module": None, "registered_name": None}
    if is_built_in(value):
        if value.__name__ == "Functional":  # the one class that Keras does not export
            return {"module": "keras.src.models.functional", "registered_name": "Functional"}
        for listing in _listings:
            if listing.entries.get(value.__name__) is value:
                return {"module": listing.module, "registered_name": None}
        if unlisted(value.__name__) is value:
            return {"module": "layerkit", "registered_name": None}
    return {"module": None, "registered_name": registered_name(value)}


class CustomObjectScope:
    """Inside this block, configs and files may name the given classes and functions.

    Args:
        custom_objects: Your classes and functions, by the names that configs use.

    Examples:
        >>> from layerkit import activations, saving
        >>> with saving.custom_object_scope({"twice": lambda x: 2 * x}):
        ...     activations.get("twice")(3)
        6
    """

    def __init__(self, custom_objects: Mapping[str, Any] | None) -> None:
        self.custom_objects = custom_objects or {}

    def __enter__(self) -> Self:
        self._outer = context.custom_objects
        context.custom_objects = {**self._outer, **self.custom_objects}
        return self

    def __exit__(self, *_: object) -> None:
        context.custom_objects = self._outer


def register_keras_serializable(package: str = "Custom", name: str | None = None) -> Callable[[T], T]:
    """A decorator that lets configs and files name a class or function of yours, with no `custom_objects`.

    Args:
        package: Keeps your names apart from other people's.
        name: What configs call it after `package>`. By default its own name.

    Examples:
        >>> from layerkit import saving
        >>> cube = saving.register_keras_serializable("mine", "cube")(lambda x: x**3)
        >>> saving.get_registered_name(cube)
        'mine>cube'
    """

    def register(value: Any) -> Any:
        if isinstance(value, type) and not hasattr(value, "get_config"):
            raise ValueError(f"Expected the class {value.__name__} to have a get_config method, which saving it needs")
        _registered[f"{package}>{name or value.__name__}"] = value
        return value

    return register


def get_custom_objects() -> dict[str, Any]:
    """The registered classes and functions by name. Adding to it registers more.

    Examples:
        >>> from layerkit import activations, saving
        >>> saving.get_custom_objects()["halve"] = lambda x: x / 2
        >>> activations.get("halve")(3)
        1.5
    """
    return _registered


def custom_object(name: Any) -> Any:
    if not isinstance(name, str):
        return None
    return context.custom_objects.get(name) or _registered.get(name)


def registered_name(value: Any) -> str:
    """The name under which a class or function is registered, or its own."""
    return next((name for name, entry in _registered.items() if entry is value), value.__name__)
