"""Keras's API for convolutional networks."""

from layerkit import (
    activations,
    backend,
    callbacks,
    config,
    constraints,
    datasets,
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
    preprocessing,
    random,
    regularizers,
    saving,
    utils,
    wrappers,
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

__all__ = [
    "activations", "backend", "callbacks", "constraints", "datasets", "initializers", "layers", "losses", "metrics",
    "models", "ops", "optimizers", "random", "regularizers", "utils", "Input", "InputSpec", "Layer", "Model",
    "Sequential", "Initializer", "Loss", "Metric", "Optimizer", "Regularizer", "Tensor", "KerasTensor", "Variable",
    "GradientTape", "jvp", "mixed_precision", "__version__",
    "saving",
    "config", "preprocessing", "version", "DTypePolicy",
    "distribution", "wrappers",
]  # fmt: skip


def version() -> str:
    """layerkit's version."""
    return __version__


legacy.install()
