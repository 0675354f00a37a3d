"""Writes the list of Keras's public names that ships in the package: `python -m tests.keras_api.record`."""

import functools
import inspect

from tests.support import ROOT, require

NAMES_FILE = ROOT / "layerkit" / "legacy" / "keras_names.txt"
# The other modules are absent as a whole, and so are named only in their parents.
MODULES = (
    "keras", "keras.activations", "keras.backend", "keras.callbacks", "keras.config", "keras.constraints",
    "keras.datasets", "keras.distribution", "keras.initializers", "keras.layers", "keras.losses", "keras.metrics",
    "keras.mixed_precision", "keras.models", "keras.ops", "keras.ops.image", "keras.ops.linalg", "keras.ops.nn",
    "keras.ops.numpy", "keras.optimizers", "keras.optimizers.schedules", "keras.preprocessing",
    "keras.preprocessing.image", "keras.preprocessing.sequence", "keras.random", "keras.regularizers", "keras.saving",
    "keras.utils", "keras.wrappers",
)  # fmt: skip


def names_text():
    keras = require("keras")
    lines = [f"# The public names of Keras {keras.__version__}, a module a line. tests/keras_api/record.py writes it."]
    for path in MODULES:
        module = functools.reduce(getattr, path.split(".")[1:], keras)
        names = [name for name in dir(module) if not name.startswith("_") and _is_its_own(getattr(module, name))]
        lines.append(" ".join([path, *names]))
    return "\n".join(lines) + "\n"


def _is_its_own(value):
    return not inspect.ismodule(value) or (value.__name__.startswith("keras.") and value.__name__ != "keras.src")


if __name__ == "__main__":
    NAMES_FILE.write_text(names_text())
