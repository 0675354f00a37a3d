"""Loss functions, which give a value for each sample, and the classes that weight and reduce those values."""

from layerkit._common.config import Catalog
from layerkit.losses import probabilistic, regression
from layerkit.losses.loss import Loss
from layerkit.losses.probabilistic import *
from layerkit.losses.regression import *

__all__ = ["Loss", "get", "serialize", "deserialize"]
__all__ += probabilistic.__all__
__all__ += regression.__all__

_catalog = Catalog("loss", globals(), {"mse": "mean_squared_error", "bce": "binary_crossentropy"})
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
