"""What a name that a module lacks stands for, or why it leads nowhere. Paths are from `layerkit`, which is ""."""

import functools
import importlib
from pathlib import Path
from types import ModuleType
from typing import Any

from layerkit import ops
from layerkit._common.advice import LACKING, PAGE
from layerkit._common.names import suggest
from layerkit.legacy import backend
from layerkit.legacy.old_names import ALIASES, MERGED_MODULES, REPLACED

__all__ = ["MERGED_MODULES", "explanation", "find", "home_of", "keras_names"]


@functools.cache
def keras_names() -> dict[str, list[str]]:
    """Keras 3's public names by module."""
    lines = Path(__file__).with_name("keras_names.txt").read_text(encoding="utf-8").splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    return {module.removeprefix("keras").lstrip("."): names for module, *names in rows}


def _joined(*parts: str) -> str:
    return ".".join(filter(None, parts))


def home_of(module: str) -> ModuleType:
    """The module that has the names of one of Keras 2's today. Any other module is its own home."""
    return importlib.import_module(_joined("layerkit", MERGED_MODULES.get(module, module)))


def explanation(path: str) -> str | None:
    """Why a path such as "layers.Merge" leads nowhere, if it ever led somewhere in Keras."""
    module, _, name = path.rpartition(".")
    path = _joined(module := MERGED_MODULES.get(module, module), name)
    if path in REPLACED:
        return f"layerkit.{path} is from an old Keras. Use {REPLACED[path]}"
    if name in vars(home_of(module)) or path in ALIASES or (module == "backend" and name in backend.__all__):
        return None
    if name in keras_names().get(module, ()):
        return f"keras.{path} {LACKING}"
    if module == "backend" and name in ops.__all__:
        return f"layerkit.{path} is from an old Keras. Use ops.{name}, and check its arguments"
    return None


def find(module: str, name: str) -> Any:
    """What `module.name` means, for a name that is not in the module itself."""
    if _joined(module, name) in MERGED_MODULES:
        return importlib.import_module(_joined("layerkit", module, name))
    home = home_of(module)
    if module in MERGED_MODULES:
        return getattr(home, name)
    if module == "backend" and name in backend.__all__:
        return getattr(backend, name)
    if isinstance(target := ALIASES.get(path := _joined(module, name)), str):
        return functools.reduce(getattr, target.split("."), home_of(""))
    if target is not None:
        return target
    if (message := explanation(path)) is None:
        nearest = suggest(name, vars(home).get("__all__", ()))
        advice = nearest if nearest.startswith("Did") else f"{PAGE} lists what is absent."
        message = f"module {home.__name__!r} has no attribute {name!r}. {advice}"
    raise AttributeError(message)
