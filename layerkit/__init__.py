"""Keras's API for convolutional networks. What stands above the layers is imported at its first use."""

import importlib
import sys
from types import ModuleType
from typing import TYPE_CHECKING, Any

from layerkit import (
    activations,
    backend,
    constraints,
    distribution,
    initializers,
    layers,
    mixed_precision,
    ops,
    quantizers,
    random,
    regularizers,
)
from layerkit._common.config.registry import listing_importers as _listing_importers
from layerkit._version import __version__
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.tape import GradientTape, jvp
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.initializers import Initializer
from layerkit.layers import Input, InputSpec, Layer
from layerkit.legacy import modules as _old_names
from layerkit.mixed_precision import DTypePolicy
from layerkit.regularizers import Regularizer

if TYPE_CHECKING:
    from layerkit import (
        applications,
        callbacks,
        config,
        data,
        datasets,
        dtype_policies,
        losses,
        metrics,
        models,
        optimizers,
        preprocessing,
        saving,
        tree,
        utils,
        wrappers,
    )
    from layerkit.config import device, name_scope
    from layerkit.dropin import replace_keras
    from layerkit.dtype_policies import FloatDTypePolicy
    from layerkit.losses import Loss
    from layerkit.metrics import Metric
    from layerkit.models import Model, Sequential
    from layerkit.models.function import Function, Operation
    from layerkit.optimizers import Optimizer

# Where each name that is imported at its first use comes from. Any other such name is a module.
_HOMES = {
    "Model": "models", "Sequential": "models", "Loss": "losses", "Metric": "metrics", "Optimizer": "optimizers",
    "FloatDTypePolicy": "dtype_policies", "device": "config", "name_scope": "config", "replace_keras": "dropin",
    "Function": "models.function", "Operation": "models.function",
}  # fmt: skip

__all__ = [
    "activations", "applications", "backend", "callbacks", "config", "constraints", "data", "datasets", "distribution",
    "dtype_policies", "initializers", "layers", "losses", "metrics", "mixed_precision", "models", "ops", "optimizers",
    "preprocessing", "quantizers", "random", "regularizers", "saving", "tree", "utils", "wrappers",
    "DTypePolicy", "FloatDTypePolicy", "GradientTape", "Initializer", "Input", "InputSpec", "KerasTensor", "Layer",
    "Function", "Loss", "Metric", "Model", "Operation", "Optimizer", "Regularizer", "Sequential", "Tensor", "Variable",
    "device", "jvp", "name_scope", "replace_keras", "version", "__version__",
]  # fmt: skip


def version() -> str:
    """layerkit's version."""
    return __version__


class _Package(ModuleType):
    def __getattr__(self, name: str) -> Any:
        if name not in __all__:
            return _old_names.hook(__name__)(name)
        module = importlib.import_module(f"layerkit.{_HOMES.get(name, name)}")
        return globals().setdefault(name, getattr(module, name) if name in _HOMES else module)

    def __setattr__(self, name: str, value: Any) -> None:
        """Python calls this once it has imported a subpackage, whoever asked for it."""
        _old_names.add_hooks(name)
        super().__setattr__(name, value)

    def __dir__(self) -> list[str]:
        return sorted({*globals(), *__all__})


sys.modules[__name__].__class__ = _Package
sys.meta_path.append(_old_names.OldModules())
_old_names.add_hooks(*globals())
_listing_importers.append(lambda: importlib.import_module("layerkit.models"))  # and so all that a config may name
