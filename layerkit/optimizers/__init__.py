"""Optimizers."""

from layerkit._common.config import Catalog
from layerkit.optimizers import schedules
from layerkit.optimizers.adam import Adam, Adamax, AdamW, Nadam
from layerkit.optimizers.adaptive import Adadelta, Adagrad, RMSprop
from layerkit.optimizers.optimizer import Optimizer
from layerkit.optimizers.sgd import SGD, Lion

__all__ = [
    "Optimizer", "SGD", "RMSprop", "Adam", "AdamW", "Adagrad", "Adadelta", "Adamax", "Nadam", "Lion", "schedules",
    "get", "serialize", "deserialize",
]  # fmt: skip

_catalog = Catalog("optimizer", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
