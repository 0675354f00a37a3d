"""What a module says when it is asked for a name that it does not have."""

import functools
import opcode
import os
import sys
from collections.abc import Callable
from typing import Any

from layerkit._common.names import suggest
from layerkit.legacy import old_names

LACKING = "is a part of Keras that layerkit does not have. The table in docs/keras-coverage.md shows what is there"
HOOKED = (
    "", "activations", "backend", "callbacks", "config", "constraints", "datasets", "distribution", "initializers",
    "layers", "losses", "metrics", "mixed_precision", "models", "ops", "ops.image", "ops.linalg", "ops.nn", "ops.numpy",
    "optimizers", "optimizers.schedules", "preprocessing", "preprocessing.image", "preprocessing.sequence", "random",
    "regularizers", "saving", "utils", "wrappers", *old_names.MERGED_MODULES,
)  # fmt: skip


@functools.cache
def keras_names() -> dict[str, list[str]]:
    """Keras 3's public names by module, the top one being ""."""
    with open(os.path.join(os.path.dirname(__file__), "keras_names.txt"), encoding="utf-8") as file:
        rows = [line.split() for line in file if not line.startswith("#")]
    return {module.removeprefix("keras").lstrip("."): names for module, *names in rows}


def explanation(path: str) -> str | None:
    """Why a path such as "layers.Merge" leads nowhere, if it ever led somewhere in Keras."""
    module, _, name = path.rpartition(".")
    if path in old_names.MERGED_MODULES:
        return f"layerkit.{path} is from an old Keras. Import its names from layerkit.{old_names.MERGED_MODULES[path]}"
    if path in old_names.REPLACED:
        return f"layerkit.{path} is from an old Keras. Use {old_names.REPLACED[path]}"
    if name in keras_names().get(module, ()):
        return f"keras.{path} {LACKING}"
    if module == "backend" and name in sys.modules["layerkit.ops"].__all__:
        return f"layerkit.{path} is from an old Keras. Use ops.{name}, and check its arguments"
    return None


def attribute_hook(module: str) -> Callable[[str], Any]:
    """The `__getattr__` of one of the `HOOKED` modules."""
    home = old_names.MERGED_MODULES.get(module, module)

    def find(name: str) -> Any:
        namespace, path = sys.modules[f"layerkit.{home}".rstrip(".")], f"{home}.{name}".lstrip(".")
        if name.startswith("_"):
            raise AttributeError(f"module {namespace.__name__!r} has no attribute {name!r}")
        public = vars(namespace).get("__all__", ())
        if name in public and name in vars(namespace):
            return vars(namespace)[name]
        if (target := old_names.ALIASES.get(path)) is not None:
            return target if callable(target) else functools.reduce(getattr, target.split("."), sys.modules["layerkit"])
        if (message := explanation(path)) is None:
            advice = suggest(name, public)
            advice = advice if advice.startswith("Did") else "See docs/keras-coverage.md for what is there."
            raise AttributeError(f"module {namespace.__name__!r} has no attribute {name!r}. {advice}")
        # `hasattr` needs an AttributeError, but `from ... import` would throw that one's message away.
        caller = sys._getframe(1)
        is_import = caller.f_code.co_code[caller.f_lasti] == opcode.opmap["IMPORT_FROM"]
        raise (ImportError if is_import else AttributeError)(message)

    return find


class AbsentModules:
    """The last finder that Python asks. It finds nothing, but explains an absent module of layerkit's."""

    def find_spec(self, name: str, *_: object) -> None:
        if name.startswith("layerkit.") and (message := explanation(name.removeprefix("layerkit."))):
            raise ModuleNotFoundError(message, name=name)
