"""Carrying a convolution's mask through the ops that leave every step in its place."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit.autodiff.tensor import Tensor, WindowMask


def keep_window_mask(result: Tensor, operands: Sequence[Any]) -> Tensor:
    """The result with the operands' window mask, if they have one. Raises if their steps no longer line up."""
    for operand in operands:
        if type(operand) is Tensor and type(operand.mask) is WindowMask:
            return _with_window_mask(result, operand.mask, operands)
    return result


def _with_window_mask(result: Tensor, mask: WindowMask, operands: Sequence[Any]) -> Tensor:
    masks = [x.mask for x in operands if isinstance(x, Tensor) and x.mask is not None and x.mask.shape == mask.shape]
    shifted = [each for each in masks if isinstance(each, WindowMask) and each.shifted]
    if shifted and not all(each is mask or np.array_equal(each.on_host(), mask.on_host()) for each in masks):
        raise ValueError(
            "The steps of these masked sequences no longer line up: a convolution or pooling has moved one to the"
            " left. Merge them with a layer such as layers.Add, which aligns them."
        )
    return result.with_mask(shifted[0] if shifted else mask) if result.shape[:2] == mask.shape else result
