"""Metrics, which accumulate over batches."""

from layerkit._common.config import Catalog
from layerkit.metrics import accuracy, means
from layerkit.metrics.accuracy import *
from layerkit.metrics.means import *
from layerkit.metrics.metric import Metric

__all__ = ["Metric", "get", "serialize", "deserialize"]
__all__ += accuracy.__all__
__all__ += means.__all__

_catalog = Catalog("metric", globals())
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
