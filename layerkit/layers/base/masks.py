"""What layers do with masks. A mask is true where values are real, and lies along the leading axes of its tensor."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import JoinedMask, Tensor, WindowMask
from layerkit.ops.basic.core import as_tensor


def values_of(mask: Any) -> np.ndarray:
    return as_tensor(mask).on_host().astype(bool, copy=False)


def is_shifted(mask: Any) -> bool:
    """Whether a layer has moved the steps, so that they may not line up with those of another branch."""
    return isinstance(mask, WindowMask) and mask.shifted


def made_from(values: np.ndarray, *sources: Any) -> Tensor:
    """A mask of these values that remembers what its sources have been through."""
    values = np.ascontiguousarray(values)
    if any(isinstance(source, WindowMask) for source in sources):
        return WindowMask(values, any(map(is_shifted, sources)))
    joined = [each.inside for each in sources if isinstance(each, JoinedMask) and each.shape == values.shape]
    return JoinedMask(values, functools.reduce(np.logical_or, joined, values)) if joined else as_tensor(values)


def spread(values: np.ndarray, shape: Shape) -> np.ndarray:
    """A mask's values, repeated to fill these leading axes."""
    return np.broadcast_to(values.reshape(*values.shape, *[1] * (len(shape) - values.ndim)), shape)


def moved(mask: Any, places: Sequence[int | None], shape: Shape) -> Tensor | None:
    """The mask of a result of `shape`, given the place there of each axis of the input, or None for one that is gone.

    What is left is real if anything that went into it was. A mask of whole samples is not kept.
    """
    mask = as_tensor(mask)
    kept = [place for place in places[: mask.ndim] if place is not None]
    if kept == list(range(mask.ndim)) and len(kept) > 1:
        return mask
    if not any(kept):
        return None
    values = values_of(mask)
    values = np.asarray(values.any(tuple(axis for axis in range(values.ndim) if places[axis] is None)))
    others = [axis for axis in range(max(kept)) if axis not in kept]
    return made_from(spread(np.expand_dims(values.transpose(np.argsort(kept)), others), shape[: max(kept) + 1]), mask)


def with_trailing_axes(mask: Tensor, rank: int) -> Tensor:
    """A mask of the leading axes, with axes of size 1 after them so that it broadcasts against `rank` axes."""
    return ops.reshape(mask, (*mask.shape, *[1] * (rank - mask.ndim)))


def cleared(x: Tensor, mask: Any, fill: float = 0) -> Tensor:
    """The tensor with `fill` in place of its padding, and without a mask."""
    return ops.where(with_trailing_axes(as_tensor(mask, "bool"), x.ndim), x.with_mask(None), fill)


def covers(mask: Any, axes: Sequence[int]) -> bool:
    """Whether a mask can differ along any of these axes, which count from the front."""
    return mask is not None and any(0 < axis < len(mask.shape) for axis in axes)


def mean_of_real(x: Tensor, mask: Tensor, axes: Sequence[int]) -> Tensor:
    """The mean along some axes, which stay, without the masked values. It is 0 where all are."""
    counts = spread(values_of(mask), x.shape).sum(tuple(axes), keepdims=True)
    return ops.sum(cleared(x, mask), axes, keepdims=True) / as_tensor(np.maximum(counts, 1), x.dtype)


def bare(x: Any) -> Any:
    """The same value without a mask, for a layer that works out its output's mask itself."""
    return x if getattr(x, "mask", None) is None else x.with_mask(None)
