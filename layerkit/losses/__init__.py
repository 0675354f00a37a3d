"""Loss functions, which give a value for each sample, and the classes that weight and reduce those values."""

from layerkit._common.config import Catalog
from layerkit.losses import focal, margin, probabilistic, regression, structured
from layerkit.losses.focal import *
from layerkit.losses.loss import Loss
from layerkit.losses.margin import *
from layerkit.losses.probabilistic import *
from layerkit.losses.regression import *
from layerkit.losses.structured import *

__all__ = ["Loss", "get", "serialize", "deserialize"]
__all__ += focal.__all__
__all__ += margin.__all__
__all__ += probabilistic.__all__
__all__ += regression.__all__
__all__ += structured.__all__

# Scripts and files of every Keras generation use these.
_ABBREVIATIONS = {
    "mse": "mean_squared_error",
    "mae": "mean_absolute_error",
    "mape": "mean_absolute_percentage_error",
    "msle": "mean_squared_logarithmic_error",
    "bce": "binary_crossentropy",
    "kld": "kl_divergence",
    "kullback_leibler_divergence": "kl_divergence",
    "logcosh": "log_cosh",
    "huber_loss": "huber",
}

_catalog = Catalog("loss", globals(), _ABBREVIATIONS)
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
