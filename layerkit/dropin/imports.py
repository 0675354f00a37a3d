"""Makes `import keras` and `import tensorflow.keras` give layerkit."""

import functools
import importlib
import multiprocessing.spawn
import re
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

# The ways in which scripts, and the editors that complete their imports, spell Keras's root.
_KERAS = re.compile(r"(?:tensorflow\.(?:compat\.v[12]\.)?)?keras(?:\.(?:api|src|_tf_keras(?:\.keras)?))?(?=\.|$)")


def replace_keras() -> None:
    """Makes `keras`, its submodules and `tensorflow.keras` mean layerkit from now on, in this process and its workers.

    Neither Keras nor TensorFlow need be installed. If the script imports TensorFlow, its functions take layerkit's
    tensors and pass gradients on, `tf.GradientTape` and `tf.Variable` are layerkit's, and `tf.function` runs eagerly.

    Raises:
        RuntimeError: If Keras itself has been imported. Nothing is changed then.
    """
    layerkit = sys.modules["layerkit"]
    if sys.modules.get("keras") is layerkit:
        return
    if sys.modules.get("keras") is not None:
        raise RuntimeError(
            "Keras has already been imported, so layerkit cannot replace it. Restart Python or the notebook's kernel,"
            " and call layerkit.replace_keras() before importing keras, or tensorflow, which imports it too"
        )
    sys.modules["keras"] = layerkit
    sys.meta_path.insert(0, _Finder())
    if "tensorflow" in sys.modules:
        if sys.modules["tensorflow"] is None:  # Python's way to say that a package is not to be had
            del sys.modules["tensorflow"]
            sys.modules["tensorflow"] = _stand_in()
        else:
            _connect()
    _replace_in_workers()


def _stand_in() -> ModuleType:
    return importlib.import_module("layerkit.dropin.stand_in").tensorflow()


def _connect() -> None:
    importlib.import_module("layerkit.dropin.bridge").connect(sys.modules["tensorflow"])


class _Finder:
    """The first finder that Python asks."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if root := _KERAS.match(name):
            module = importlib.import_module(f"layerkit{name[root.end() :]}")
            return ModuleSpec(name, _Giving(lambda: module))  # type: ignore[arg-type]
        if name != "tensorflow":
            return None
        if (spec := self._installed(name)) is None:
            return ModuleSpec(name, _Giving(_stand_in))  # type: ignore[arg-type]
        execute = spec.loader.exec_module

        def execute_and_connect(module: ModuleType) -> None:
            execute(module)
            _connect()

        spec.loader.exec_module = execute_and_connect
        return spec

    def _installed(self, name: str) -> Any:
        try:
            specs = (finder.find_spec(name, None) for finder in sys.meta_path if finder is not self)
            # A folder named tensorflow with no __init__.py, which an uninstall can leave, has no origin.
            return next((spec for spec in specs if spec is not None and spec.origin), None)
        except ImportError:
            return None


class _Giving:
    """A loader whose result is a module that has another name, and keeps it."""

    def __init__(self, get: Callable[[], ModuleType]) -> None:
        self._get = get

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = self._get()


class _ReplacesWhenUnpickled:
    def __reduce__(self) -> tuple[Any, ...]:
        return replace_keras, ()


def _replace_in_workers() -> None:
    """A worker that is not forked imports the script again, just after it has unpickled this data."""
    prepare = multiprocessing.spawn.get_preparation_data

    @functools.wraps(prepare)
    def with_replacement(name: str) -> dict[str, Any]:
        return prepare(name) | {"layerkit": _ReplacesWhenUnpickled()}

    multiprocessing.spawn.get_preparation_data = with_replacement
