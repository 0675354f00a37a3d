"""Differentiable functions of tensors. Each takes arrays and lists too, and symbolic tensors while a model is built."""

from layerkit.ops import (
    activation,
    arranging,
    control,
    convolution,
    core,
    creation,
    crossentropy,
    ctc,
    decompositions,
    elementwise,
    functions,
    image,
    linalg,
    neural,
    nn,
    normalization,
    pooling,
    products,
    reductions,
    scattering,
    shapes,
    signals,
    solving,
    sorting,
    special,
    statistics,
)
from layerkit.ops.activation import *
from layerkit.ops.arranging import *
from layerkit.ops.control import *
from layerkit.ops.convolution import *
from layerkit.ops.core import *
from layerkit.ops.creation import *
from layerkit.ops.crossentropy import *
from layerkit.ops.ctc import *
from layerkit.ops.decompositions import *
from layerkit.ops.elementwise import *
from layerkit.ops.functions import *
from layerkit.ops.neural import *
from layerkit.ops.normalization import *
from layerkit.ops.pooling import *
from layerkit.ops.products import *
from layerkit.ops.reductions import *
from layerkit.ops.scattering import *
from layerkit.ops.shapes import *
from layerkit.ops.signals import *
from layerkit.ops.solving import *
from layerkit.ops.sorting import *
from layerkit.ops.special import *
from layerkit.ops.statistics import *

__all__: list[str] = ["image", "linalg", "nn"]
__all__ += activation.__all__
__all__ += arranging.__all__
__all__ += control.__all__
__all__ += convolution.__all__
__all__ += core.__all__
__all__ += creation.__all__
__all__ += crossentropy.__all__
__all__ += ctc.__all__
__all__ += decompositions.__all__
__all__ += elementwise.__all__
__all__ += functions.__all__
__all__ += neural.__all__
__all__ += normalization.__all__
__all__ += pooling.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += scattering.__all__
__all__ += shapes.__all__
__all__ += signals.__all__
__all__ += solving.__all__
__all__ += sorting.__all__
__all__ += special.__all__
__all__ += statistics.__all__

from layerkit.ops import numpy  # noqa: E402 (it picks its names from those above)

__all__ += ["numpy"]
