"""Ops on images."""

from layerkit.ops.patches import extract_patches
from layerkit.ops.resampling import affine_transform, map_coordinates, resize

__all__ = ["extract_patches", "resize", "affine_transform", "map_coordinates"]
