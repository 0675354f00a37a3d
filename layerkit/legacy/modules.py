"""Where Python turns when a module of layerkit's lacks a name or a submodule."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# Those below `legacy`; the ones above it ask for their own hook. Some source modules have a path of Keras 2's.
_HOOKED = (
    "activations", "backend", "callbacks", "constraints", "distribution", "initializers", "layers", "losses", "metrics",
    "mixed_precision", "models", "ops", "ops.image", "ops.linalg", "ops.nn", "ops.numpy", "optimizers",
    "optimizers.schedules", "random", "regularizers", "saving",
    "layers.core", "layers.convolutional", "layers.merge", "layers.normalization", "layers.pooling",
    "layers.preprocessing", "layers.recurrent",
)  # fmt: skip


def _lookup() -> Any:
    return importlib.import_module("layerkit.legacy.lookup")


def hook(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of a public module."""

    def find(name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return _lookup().find(module.partition(".")[2], name)

    return find


class _OldModules:
    """The last finder that Python asks. It makes Keras 2's modules, and explains what else is absent."""

    def find_spec(self, name: str, *_: object) -> ModuleSpec | None:
        package, _dot, path = name.partition(".")
        if package != "layerkit":
            return None
        if path in _lookup().MERGED_MODULES:
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        # `from package import name` comes here too. It would discard an error that had a `name`.
        if message := _lookup().explanation(path):
            raise ModuleNotFoundError(message)
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        home = _lookup().home_of(module.__name__.partition(".")[2])
        vars(module).update(__all__=home.__all__, __getattr__=hook(module.__name__))


def install() -> None:
    for path in _HOOKED:
        if (module := sys.modules.get(f"layerkit.{path}")) is not None:
            vars(module).setdefault("__getattr__", hook(module.__name__))
    sys.meta_path.append(_OldModules())
