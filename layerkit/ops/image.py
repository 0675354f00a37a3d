"""Ops on images."""

from layerkit.ops.patches import extract_patches

__all__ = ["extract_patches"]
