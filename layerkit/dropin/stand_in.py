"""What `import tensorflow` gives after `replace_keras()` where TensorFlow is not installed."""

import sys
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


def _module(name: str, **names: Any) -> ModuleType:
    def refuse(attribute: str) -> Any:
        raise AttributeError(
            f"{name}.{attribute} needs TensorFlow, which is not installed. Use layerkit.ops, or install it"
        )

    module = ModuleType(name)
    vars(module).update(names, __getattr__=refuse, __path__=[], __spec__=ModuleSpec(name, None, is_package=True))
    return module


def tensorflow() -> ModuleType:
    return _module("tensorflow", keras=sys.modules["layerkit"])
