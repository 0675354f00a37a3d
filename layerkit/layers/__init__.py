"""Layers."""

from layerkit._common.config import Catalog
from layerkit.layers import (
    activation,
    attention,
    borders,
    convolutional,
    core,
    dropout,
    merge,
    network_parts,  # noqa: F401
    normalization,
    pooling,
    preprocessing,
    recurrent,
    reshaping,
)
from layerkit.layers.activation import *
from layerkit.layers.attention import *
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.layer import Layer
from layerkit.layers.borders import *
from layerkit.layers.convolutional import *
from layerkit.layers.core import *
from layerkit.layers.dropout import *
from layerkit.layers.merge import *
from layerkit.layers.normalization import *
from layerkit.layers.pooling import *
from layerkit.layers.preprocessing import *
from layerkit.layers.recurrent import *
from layerkit.layers.reshaping import *

__all__ = ["Layer", "InputSpec", "serialize", "deserialize"]
__all__ += activation.__all__
__all__ += attention.__all__
__all__ += borders.__all__
__all__ += convolutional.__all__
__all__ += core.__all__
__all__ += dropout.__all__
__all__ += merge.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += preprocessing.__all__
__all__ += recurrent.__all__
__all__ += reshaping.__all__

_catalog = Catalog("layer", globals())
serialize, deserialize = _catalog.serialize, _catalog.deserialize
