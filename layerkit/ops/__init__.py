"""Differentiable functions of tensors. Each takes arrays and lists too, and symbolic tensors while a model is built."""

# The names come from the files and not from their folders, whose `__all__` type checkers cannot follow.
from layerkit.ops import arrays, basic, control, image, linalg, nn, numpy, signals
from layerkit.ops.arrays.complex_numbers import *
from layerkit.ops.arrays.complex_numbers import polar as polar
from layerkit.ops.arrays.contractions import *
from layerkit.ops.arrays.creation import *
from layerkit.ops.arrays.elementary import *
from layerkit.ops.arrays.scattering import *
from layerkit.ops.arrays.sorting import *
from layerkit.ops.arrays.special import *
from layerkit.ops.arrays.splitting import *
from layerkit.ops.arrays.statistics import *
from layerkit.ops.basic.core import *
from layerkit.ops.basic.elementwise import *
from layerkit.ops.basic.products import *
from layerkit.ops.basic.reductions import *
from layerkit.ops.basic.shapes import *
from layerkit.ops.control import *
from layerkit.ops.linalg import decompositions, solving
from layerkit.ops.linalg.decompositions import *
from layerkit.ops.linalg.solving import *
from layerkit.ops.nn.activation import *
from layerkit.ops.nn.attention import *
from layerkit.ops.nn.convolution import *
from layerkit.ops.nn.crossentropy import *
from layerkit.ops.nn.ctc import *
from layerkit.ops.nn.normalization import *
from layerkit.ops.nn.pixels import *
from layerkit.ops.nn.pooling import *
from layerkit.ops.signals import *

__all__ = ["image", "linalg", "nn", "numpy"]
__all__ += basic.__all__
__all__ += arrays.__all__
__all__ += control.__all__
__all__ += decompositions.__all__
__all__ += solving.__all__
__all__ += nn.__all__
__all__ += signals.__all__
