"""Ops on images. Each takes one image or a batch."""

from layerkit.ops.image import editing
from layerkit.ops.image.editing import *
from layerkit.ops.image.patches import extract_patches
from layerkit.ops.image.resampling import affine_transform, map_coordinates, resize

__all__ = ["extract_patches", "resize", "affine_transform", "map_coordinates"]
__all__ += editing.__all__
