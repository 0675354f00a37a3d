"""Ops on images. Each takes one image or a batch."""

from layerkit.ops.image import editing, filters, patches, resampling, warping
from layerkit.ops.image.editing import *
from layerkit.ops.image.filters import *
from layerkit.ops.image.patches import *
from layerkit.ops.image.resampling import *
from layerkit.ops.image.warping import *

__all__: list[str] = []
__all__ += editing.__all__
__all__ += filters.__all__
__all__ += patches.__all__
__all__ += resampling.__all__
__all__ += warping.__all__
