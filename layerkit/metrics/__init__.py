"""Metrics, which accumulate over batches."""

from typing import Any

from layerkit._common.config import Catalog, custom_object
from layerkit._common.names import snake_case
from layerkit.losses import (
    _ABBREVIATIONS,
    binary_crossentropy,
    binary_focal_crossentropy,
    categorical_crossentropy,
    categorical_focal_crossentropy,
    categorical_hinge,
    hinge,
    huber,
    kl_divergence,
    log_cosh,
    mean_absolute_error,
    mean_absolute_percentage_error,
    mean_squared_error,
    mean_squared_logarithmic_error,
    poisson,
    sparse_categorical_crossentropy,
    squared_hinge,
)
from layerkit.metrics import accuracy, confusion, curves, from_losses, means, overlap, regression
from layerkit.metrics.accuracy import *
from layerkit.metrics.confusion import *
from layerkit.metrics.curves import *
from layerkit.metrics.from_losses import *
from layerkit.metrics.means import *
from layerkit.metrics.metric import Metric
from layerkit.metrics.overlap import *
from layerkit.metrics.regression import *

__all__ = [
    "Metric", "get", "serialize", "deserialize", "binary_crossentropy", "binary_focal_crossentropy",
    "categorical_crossentropy", "categorical_focal_crossentropy", "categorical_hinge", "hinge", "huber",
    "kl_divergence", "log_cosh", "mean_absolute_error", "mean_absolute_percentage_error", "mean_squared_error",
    "mean_squared_logarithmic_error", "poisson", "sparse_categorical_crossentropy", "squared_hinge",
]  # fmt: skip
__all__ += accuracy.__all__
__all__ += confusion.__all__
__all__ += curves.__all__
__all__ += from_losses.__all__
__all__ += means.__all__
__all__ += overlap.__all__
__all__ += regression.__all__

_catalog = Catalog("metric", globals(), _ABBREVIATIONS)
serialize, deserialize = _catalog.serialize, _catalog.deserialize
_CLASS_NAMES = {snake_case(name): name for name in __all__ if name[0].isupper()}


def get(identifier: Any) -> Any:
    """The metric that a name, a config or a class stands for. Where a name is a function's too, the class wins.

    Args:
        identifier: A name, a config or a class. A metric, a function and None pass through.

    Examples:
        >>> from layerkit import metrics
        >>> type(metrics.get("mae")).__name__
        'MeanAbsoluteError'
    """
    if isinstance(identifier, str) and custom_object(identifier) is None:
        identifier = _CLASS_NAMES.get(_ABBREVIATIONS.get(identifier.lower(), identifier), identifier)
    return _catalog.get(identifier)
