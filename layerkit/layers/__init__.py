"""Layers."""

from layerkit._common.config import Catalog
from layerkit.layers import (
    activation,
    batch_normalization,
    borders,
    convolution,
    dense,
    depthwise,
    dropout,
    input_spec,
    inputs,
    layer,
    locally_connected,
    masking,
    merge,
    pooling,
    reshaping,
    sentence,
    time_distributed,
)
from layerkit.layers.activation import *
from layerkit.layers.batch_normalization import *
from layerkit.layers.borders import *
from layerkit.layers.convolution import *
from layerkit.layers.dense import *
from layerkit.layers.depthwise import *
from layerkit.layers.dropout import *
from layerkit.layers.input_spec import *
from layerkit.layers.inputs import *
from layerkit.layers.layer import *
from layerkit.layers.locally_connected import *
from layerkit.layers.masking import *
from layerkit.layers.merge import *
from layerkit.layers.pooling import *
from layerkit.layers.reshaping import *
from layerkit.layers.sentence import *
from layerkit.layers.time_distributed import *

__all__ = ["serialize", "deserialize"]
__all__ += activation.__all__
__all__ += batch_normalization.__all__
__all__ += borders.__all__
__all__ += convolution.__all__
__all__ += dense.__all__
__all__ += depthwise.__all__
__all__ += dropout.__all__
__all__ += input_spec.__all__
__all__ += inputs.__all__
__all__ += layer.__all__
__all__ += locally_connected.__all__
__all__ += masking.__all__
__all__ += merge.__all__
__all__ += pooling.__all__
__all__ += reshaping.__all__
__all__ += sentence.__all__
__all__ += time_distributed.__all__

_catalog = Catalog("layer", globals())
serialize, deserialize = _catalog.serialize, _catalog.deserialize
