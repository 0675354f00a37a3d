"""Where Python turns when a module of layerkit's lacks a name or a submodule."""

import importlib
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The public modules, and the source modules that have a path of Keras 2's.
_HOOKED = (
    "activations", "backend", "callbacks", "config", "constraints", "datasets", "distribution", "dtype_policies",
    "initializers", "layers", "losses", "metrics", "mixed_precision", "models", "ops", "ops.image", "ops.linalg",
    "ops.nn", "ops.numpy", "optimizers", "optimizers.schedules", "preprocessing", "preprocessing.image",
    "preprocessing.sequence", "preprocessing.text", "random", "regularizers", "saving", "tree", "utils",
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


class OldModules:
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


def add_hooks(*packages: str) -> None:
    """Gives their `__getattr__` to the public modules of subpackages that have been imported."""
    for path in _HOOKED:
        if path.partition(".")[0] in packages and (module := sys.modules.get(f"layerkit.{path}")) is not None:
            vars(module).setdefault("__getattr__", hook(module.__name__))
