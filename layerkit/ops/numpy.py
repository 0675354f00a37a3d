"""Keras's second name for the ops that follow NumPy. Each is also directly in `ops`."""

import numpy as _numpy

from layerkit import ops as _ops

_NAMES = {*dir(_numpy), "divide_no_nan", "get_item", "slogdet"} - {"dtype", "fft", "linalg", "shape", "unstack"}
__all__ = [name for name in _ops.__all__ if name in _NAMES]
globals().update({name: getattr(_ops, name) for name in __all__})
