"""Models as scikit-learn estimators. scikit-learn is imported when one of them is first named."""

import importlib
from typing import TYPE_CHECKING, Any

from layerkit._common import extras

if TYPE_CHECKING:
    from layerkit.wrappers.estimators import SKLearnClassifier, SKLearnRegressor, SKLearnTransformer

__all__ = ["SKLearnClassifier", "SKLearnRegressor", "SKLearnTransformer"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}. It has {', '.join(__all__)}")
    extras.require("sklearn", "sklearn", name)
    return getattr(importlib.import_module("layerkit.wrappers.estimators"), name)
