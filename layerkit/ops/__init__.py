"""Differentiable functions of tensors. Each takes arrays and lists too, and symbolic tensors while a model is built."""

from layerkit.ops import arrays, basic, control, image, linalg, nn, numpy, signals
from layerkit.ops.arrays import *
from layerkit.ops.basic import *
from layerkit.ops.control import *
from layerkit.ops.linalg import decompositions, solving
from layerkit.ops.linalg.decompositions import *
from layerkit.ops.linalg.solving import *
from layerkit.ops.nn import *
from layerkit.ops.signals import *

__all__ = ["image", "linalg", "nn", "numpy"]
__all__ += basic.__all__
__all__ += arrays.__all__
__all__ += control.__all__
__all__ += decompositions.__all__
__all__ += solving.__all__
__all__ += nn.__all__
__all__ += signals.__all__
