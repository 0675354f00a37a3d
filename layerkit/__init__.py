"""Keras's API for convolutional networks."""

import importlib
from typing import TYPE_CHECKING, Any

from layerkit import (
    activations,
    backend,
    callbacks,
    constraints,
    data,
    distribution,
    initializers,
    layers,
    legacy,
    losses,
    metrics,
    mixed_precision,
    models,
    ops,
    optimizers,
    random,
    regularizers,
    saving,
)
from layerkit._version import __version__
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.tape import GradientTape, jvp
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.initializers import Initializer
from layerkit.layers import Input, InputSpec, Layer
from layerkit.losses import Loss
from layerkit.metrics import Metric
from layerkit.mixed_precision import DTypePolicy
from layerkit.models import Model, Sequential
from layerkit.optimizers import Optimizer
from layerkit.regularizers import Regularizer

if TYPE_CHECKING:
    from layerkit import applications, config, datasets, dtype_policies, preprocessing, tree, utils, wrappers
    from layerkit.config import device, name_scope
    from layerkit.dropin import replace_keras
    from layerkit.dtype_policies import FloatDTypePolicy

# What is imported at its first use: modules, and names with the modules that have them.
_LAZY = ("applications", "config", "datasets", "dtype_policies", "preprocessing", "tree", "utils", "wrappers")
_LAZY_NAMES = {
    "replace_keras": "dropin",
    "device": "config",
    "name_scope": "config",
    "FloatDTypePolicy": "dtype_policies",
}

__all__ = [
    "activations", "applications", "backend", "callbacks", "config", "constraints", "data", "datasets", "distribution",
    "dtype_policies", "initializers", "layers", "losses", "metrics", "mixed_precision", "models", "ops", "optimizers",
    "preprocessing", "random", "regularizers", "saving", "tree", "utils", "wrappers",
    "DTypePolicy", "FloatDTypePolicy", "GradientTape", "Initializer", "Input", "InputSpec", "KerasTensor", "Layer",
    "Loss", "Metric", "Model", "Optimizer", "Regularizer", "Sequential", "Tensor", "Variable",
    "device", "jvp", "name_scope", "replace_keras", "version", "__version__",
]  # fmt: skip


def version() -> str:
    """layerkit's version."""
    return __version__


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if not TYPE_CHECKING:  # or a type checker would accept any name

    def __getattr__(name: str) -> Any:
        if name in _LAZY:
            return importlib.import_module(f"layerkit.{name}")
        if name in _LAZY_NAMES:
            return getattr(importlib.import_module(f"layerkit.{_LAZY_NAMES[name]}"), name)
        return legacy.hook(__name__)(name)


legacy.install()
