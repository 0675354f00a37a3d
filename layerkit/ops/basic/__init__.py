"""What all other ops are written with."""

from layerkit.ops.basic import core, elementwise, products, reductions, shapes
from layerkit.ops.basic.core import *
from layerkit.ops.basic.elementwise import *
from layerkit.ops.basic.products import *
from layerkit.ops.basic.reductions import *
from layerkit.ops.basic.shapes import *

__all__: list[str] = []
__all__ += core.__all__
__all__ += elementwise.__all__
__all__ += products.__all__
__all__ += reductions.__all__
__all__ += shapes.__all__
