"""The ops of neural networks. Each is also directly in `ops`."""

from layerkit.ops.arrays.complex_numbers import polar
from layerkit.ops.nn import activation, attention, convolution, crossentropy, ctc, normalization, pixels, pooling
from layerkit.ops.nn.activation import *
from layerkit.ops.nn.attention import *
from layerkit.ops.nn.convolution import *
from layerkit.ops.nn.crossentropy import *
from layerkit.ops.nn.ctc import *
from layerkit.ops.nn.normalization import *
from layerkit.ops.nn.pixels import *
from layerkit.ops.nn.pooling import *

__all__: list[str] = ["polar"]
__all__ += activation.__all__
__all__ += attention.__all__
__all__ += convolution.__all__
__all__ += crossentropy.__all__
__all__ += ctc.__all__
__all__ += normalization.__all__
__all__ += pixels.__all__
__all__ += pooling.__all__
