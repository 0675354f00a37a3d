"""What `import tensorflow` gives after `replace_keras()` where TensorFlow is not installed.

It has `keras`, `data`, the tape, and the common functions, written with ops. Any other name says what it needs.
"""

import logging
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

import layerkit
from layerkit import data, ops
from layerkit.dropin import eager
from layerkit.formats.old import tensorflow_functions
from layerkit.legacy import backend

_DTYPES = "bool float16 float32 float64 int8 int16 int32 int64 uint8 uint16 uint32 uint64 string"


def _module(path: str, **names: Any) -> ModuleType:
    def refuse(name: str) -> Any:
        raise AttributeError(
            f"{path}.{name} needs TensorFlow, which is not installed. Install it, or use layerkit's own functions"
        )

    module = ModuleType(path)
    vars(module).update(names, __getattr__=refuse, __path__=[], __spec__=ModuleSpec(path, None, is_package=True))
    return module


def _function(key: str) -> Callable[..., Any]:
    def function(*args: Any, **kwargs: Any) -> Any:
        if "seed" in kwargs:
            kwargs["seed"] = backend.stream_of(kwargs["seed"])
        result = tensorflow_functions.call(key, args, kwargs)
        return ops.convert_to_tensor(result) if key in ("shape", "size") else result

    function.__name__, function.__module__ = key.rpartition(".")[2], "tensorflow"
    return function


def _functions(namespace: str) -> dict[str, Callable[..., Any]]:
    keys = [key for key in tensorflow_functions.FUNCTIONS if key.rpartition(".")[0] == namespace]
    return {key.rpartition(".")[2]: _function(key) for key in keys}


def _constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Any:
    return backend.constant(value, dtype or ops.dtype(value), shape)


def _eagerly(func: Any = None, *hints: Any, **options: Any) -> Any:
    """`tf.function`, whose other arguments cannot change a result."""
    return _eagerly if func is None else eager.with_tensors(func, ops.convert_to_tensor)


def tensorflow() -> ModuleType:
    common = _functions("")
    submodules = {
        **dict.fromkeys(("math", "nn", "linalg"), common),
        "image": _functions("image"),
        "random": _functions("random") | {"set_seed": layerkit.utils.set_random_seed},
        "data": {name: getattr(data, name) for name in data.__all__},
        "config": {"list_physical_devices": lambda device_type=None: []},  # those that TensorFlow could use
    }
    names = {name: _module(f"tensorflow.{name}", **members) for name, members in submodules.items()}
    sys.modules.update({module.__name__: module for module in names.values()})
    vars(names["data"])["experimental"] = _module("tensorflow.data.experimental", AUTOTUNE=data.AUTOTUNE)
    vars(names["config"])["experimental"] = _module("tensorflow.config.experimental", **submodules["config"])
    root = _module(
        "tensorflow",
        **common,
        **names,
        **{name: name for name in _DTYPES.split()},
        **{name: getattr(layerkit, name) for name in eager.KERAS_MODULES},
        **dict.fromkeys(("map_fn", "vectorized_map"), eager.mapping(ops.stack)),
        __version__="2.0.0+layerkit",
        keras=layerkit,
        newaxis=None,
        constant=_constant,
        function=_eagerly,
        get_logger=lambda: logging.getLogger("tensorflow"),
        Tensor=layerkit.Tensor,
        TensorSpec=layerkit.KerasTensor,
        Variable=eager.variable,
        GradientTape=layerkit.GradientTape,
        custom_gradient=ops.custom_gradient,
        cond=eager.cond,
        while_loop=eager.while_loop,
    )
    eager.adopt_activations(root)
    return root
