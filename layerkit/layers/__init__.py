"""Layers."""

# The names come from the files and not from their folders, whose `__all__` type checkers cannot follow.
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
from layerkit.layers.convolutional.convolution import *
from layerkit.layers.convolutional.depthwise import *
from layerkit.layers.convolutional.locally_connected import *
from layerkit.layers.convolutional.sentence import *
from layerkit.layers.core.dense import *
from layerkit.layers.core.einsum_dense import *
from layerkit.layers.core.embedding import *
from layerkit.layers.core.inputs import *
from layerkit.layers.core.masking import *
from layerkit.layers.core.passing import *
from layerkit.layers.core.time_distributed import *
from layerkit.layers.dropout import *
from layerkit.layers.merge import *
from layerkit.layers.normalization.batch import *
from layerkit.layers.normalization.sample import *
from layerkit.layers.normalization.spectral import *
from layerkit.layers.pooling import *
from layerkit.layers.preprocessing.discretization import *
from layerkit.layers.preprocessing.encoding import *
from layerkit.layers.preprocessing.hashing import *
from layerkit.layers.preprocessing.images.colors import *
from layerkit.layers.preprocessing.images.filters import *
from layerkit.layers.preprocessing.images.framing import *
from layerkit.layers.preprocessing.images.histograms import *
from layerkit.layers.preprocessing.images.mixing import *
from layerkit.layers.preprocessing.images.policies import *
from layerkit.layers.preprocessing.images.warps import *
from layerkit.layers.preprocessing.lookup import *
from layerkit.layers.preprocessing.pipeline import *
from layerkit.layers.preprocessing.scaling import *
from layerkit.layers.preprocessing.sound import *
from layerkit.layers.preprocessing.text import *
from layerkit.layers.recurrent.cells import *
from layerkit.layers.recurrent.conv_lstm import *
from layerkit.layers.recurrent.rnn import *
from layerkit.layers.recurrent.standard import *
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
