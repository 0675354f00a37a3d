"""Layers."""

from layerkit._common.config import Catalog
from layerkit.layers import (
    activation,
    attention,
    augmentation,
    batch_normalization,
    borders,
    cells,
    conv_lstm,
    convolution,
    dense,
    depthwise,
    dropout,
    einsum_dense,
    encoding,
    images,
    input_spec,
    inputs,
    layer,
    locally_connected,
    lookup,
    masking,
    merge,
    passing,
    pooling,
    recurrent,
    reshaping,
    rnn,
    sample_normalization,
    scaling,
    sentence,
    text,
    time_distributed,
)
from layerkit.layers.activation import *
from layerkit.layers.attention import *
from layerkit.layers.augmentation import *
from layerkit.layers.batch_normalization import *
from layerkit.layers.borders import *
from layerkit.layers.cells import *
from layerkit.layers.conv_lstm import *
from layerkit.layers.convolution import *
from layerkit.layers.dense import *
from layerkit.layers.depthwise import *
from layerkit.layers.dropout import *
from layerkit.layers.einsum_dense import *
from layerkit.layers.encoding import *
from layerkit.layers.images import *
from layerkit.layers.input_spec import *
from layerkit.layers.inputs import *
from layerkit.layers.layer import *
from layerkit.layers.locally_connected import *
from layerkit.layers.lookup import *
from layerkit.layers.masking import *
from layerkit.layers.merge import *
from layerkit.layers.passing import *
from layerkit.layers.pooling import *
from layerkit.layers.recurrent import *
from layerkit.layers.reshaping import *
from layerkit.layers.rnn import *
from layerkit.layers.sample_normalization import *
from layerkit.layers.scaling import *
from layerkit.layers.sentence import *
from layerkit.layers.text import *
from layerkit.layers.time_distributed import *

__all__ = ["serialize", "deserialize"]
__all__ += activation.__all__
__all__ += attention.__all__
__all__ += augmentation.__all__
__all__ += batch_normalization.__all__
__all__ += borders.__all__
__all__ += cells.__all__
__all__ += conv_lstm.__all__
__all__ += convolution.__all__
__all__ += dense.__all__
__all__ += depthwise.__all__
__all__ += dropout.__all__
__all__ += einsum_dense.__all__
__all__ += encoding.__all__
__all__ += images.__all__
__all__ += input_spec.__all__
__all__ += inputs.__all__
__all__ += layer.__all__
__all__ += locally_connected.__all__
__all__ += lookup.__all__
__all__ += masking.__all__
__all__ += merge.__all__
__all__ += passing.__all__
__all__ += pooling.__all__
__all__ += recurrent.__all__
__all__ += reshaping.__all__
__all__ += rnn.__all__
__all__ += sample_normalization.__all__
__all__ += scaling.__all__
__all__ += sentence.__all__
__all__ += text.__all__
__all__ += time_distributed.__all__

_catalog = Catalog("layer", globals())
serialize, deserialize = _catalog.serialize, _catalog.deserialize
