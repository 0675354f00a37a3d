"""Optimizers."""

from layerkit._common.config import Catalog
from layerkit.optimizers import schedules
from layerkit.optimizers.adam import Adam, Adamax, AdamW, Nadam, ScheduleFreeAdamW
from layerkit.optimizers.adaptive import Adadelta, Adagrad, Ftrl, RMSprop
from layerkit.optimizers.layerwise import Adafactor, Lamb, Muon
from layerkit.optimizers.optimizer import Optimizer
from layerkit.optimizers.sgd import SGD, Lion
from layerkit.optimizers.wrapping import LossScaleOptimizer, MultiOptimizer, OptimizerMap

__all__ = [
    "Optimizer", "SGD", "RMSprop", "Adam", "AdamW", "Adagrad", "Adadelta", "Adamax", "Nadam", "Lion", "Adafactor",
    "Ftrl", "Lamb", "Muon", "ScheduleFreeAdamW", "LossScaleOptimizer", "MultiOptimizer", "OptimizerMap", "schedules",
    "get", "serialize", "deserialize",
]  # fmt: skip

_catalog = Catalog("optimizer", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
