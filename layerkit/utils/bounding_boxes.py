"""Bounding boxes: their formats, moving them, and comparing them."""

from layerkit.layers.preprocessing.images.boxes import (
    affine_transform,
    clip_to_image_size,
    compute_ciou,
    compute_iou,
    convert_format,
    crop,
    decode_deltas_to_boxes,
    encode_box_to_deltas,
    pad,
)

__all__ = [
    "convert_format", "clip_to_image_size", "pad", "crop", "affine_transform", "encode_box_to_deltas",
    "decode_deltas_to_boxes", "compute_iou", "compute_ciou",
]  # fmt: skip
