"""Differentiable functions of tensors. Each takes arrays and lists too, and symbolic tensors while a model is built."""

from layerkit.ops import (
    activation,
    convolution,
    core,
    crossentropy,
    elementwise,
    image,
    normalization,
    pooling,
    reductions,
    shapes,
)
from layerkit.ops.activation import *
from layerkit.ops.convolution import *
from layerkit.ops.core import *
from layerkit.ops.crossentropy import *
from layerkit.ops.elementwise import *
from layerkit.ops.normalization import *
from layerkit.ops.pooling import *
from layerkit.ops.reductions import *
from layerkit.ops.shapes import *

__all__ = ["image"]
__all__ += activation.__all__
__all__ += convolution.__all__
__all__ += core.__all__
__all__ += crossentropy.__all__
__all__ += elementwise.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
