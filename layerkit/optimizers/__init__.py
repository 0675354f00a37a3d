"""Optimizers."""

from layerkit._common.config import Catalog
from layerkit.optimizers.adam import Adam
from layerkit.optimizers.optimizer import Optimizer
from layerkit.optimizers.sgd import SGD

__all__ = ["Optimizer", "SGD", "Adam", "get", "serialize", "deserialize"]

_catalog = Catalog("optimizer", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
