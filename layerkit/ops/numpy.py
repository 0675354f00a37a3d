"""Keras's second name for the ops that follow NumPy. Each is also directly in `ops`."""

import numpy as _numpy

from layerkit.ops import arrays, basic, control, signals
from layerkit.ops.linalg import decompositions, solving

_NAMES = {*dir(_numpy), "divide_no_nan", "get_item", "slogdet", "view"} - {"dtype", "fft", "linalg", "shape", "unstack"}
_OPS = {
    name: getattr(folder, name)
    for folder in (basic, arrays, control, decompositions, solving, signals)
    for name in folder.__all__
    if name in _NAMES
}
globals().update(_OPS)
__all__ = list(_OPS)
