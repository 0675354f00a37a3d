"""Where the real steps of padded sequences lie, and how to move them."""

import math
from typing import NamedTuple

import numpy as np

from layerkit import ops
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Origin, Tensor, WindowMask
from layerkit.backend.devices import to_device
from layerkit.backend.dispatch import run


class Spans(NamedTuple):
    """For each sample, the stretch from its first real step to its last."""

    real: np.ndarray  # (batch, steps); a masked step inside a span is a hole
    first: np.ndarray
    lengths: np.ndarray
    shifted: bool  # whether an earlier layer has moved any sample

    @classmethod
    def of(cls, mask: Tensor, shape: tuple[int, ...] | None = None) -> "Spans":
        real = mask.on_host().astype(bool, copy=False)
        if shape is not None and real.shape[:2] != shape[:2]:
            raise ValueError(f"expected a mask of shape {shape[:2]} for an input of {shape}, got {real.shape}")
        real = np.asarray(real.any(tuple(range(2, real.ndim))))
        shifted = isinstance(mask, WindowMask) and mask.shifted
        if not real.shape[1]:
            return cls(real, np.zeros(len(real), int), np.zeros(len(real), int), shifted)
        first = real.argmax(1)
        return cls(real, first, np.where(real.any(1), real.shape[1] - real[:, ::-1].argmax(1) - first, 0), shifted)

    @property
    def moves_when_aligned(self) -> bool:
        return self.shifted or bool(self.first.any())

    def aligned(self, x: Tensor, width: int | None = None, before: np.ndarray | int = 0) -> Tensor:
        """Each sample moved to start at step `before`, with zeros around it and in its holes."""
        return shift_steps(x, self.real, before - self.first, x.shape[1] if width is None else width)

    def left_mask(self, lengths: np.ndarray, width: int) -> WindowMask:
        """The mask of a left-aligned result."""
        return WindowMask(leading(lengths, width), self.moves_when_aligned)


def leading(lengths: np.ndarray, width: int) -> np.ndarray:
    """True at the first `lengths[sample]` of `width` steps."""
    return np.arange(width) < lengths[:, None]


def with_trailing_axes(mask: Tensor, rank: int) -> Tensor:
    """A mask of the leading axes, with axes of size 1 after them so that it broadcasts against `rank` axes."""
    return ops.reshape(mask, (*mask.shape, *[1] * (rank - mask.ndim)))


def shift_steps(x: Tensor, kept: np.ndarray, offsets: np.ndarray | int, width: int) -> Tensor:
    """Moves the `kept` steps of each sample right by its offset, into `width` steps of zeros."""
    batch, steps, *features = x.shape
    places = np.arange(steps) + np.reshape(offsets, (-1, 1))
    kept = kept & (places >= 0) & (places < width)
    if width == steps and kept.all() and not np.any(offsets):
        return x.with_mask(None)
    targets = np.where(kept, places + np.arange(batch)[:, None] * width, -1).astype("int32").reshape(-1)
    sources = np.full(batch * width, -1, "int32")
    sources[targets[kept.reshape(-1)]] = np.flatnonzero(kept)
    moved = _move_rows(ops.reshape(x, (batch * steps, math.prod(features))), to_device(sources), to_device(targets))
    y = ops.reshape(moved, (batch, width, *features))
    if x.logits is not None:
        y.logits = x.logits[0], shift_steps(x.logits[1], kept, offsets, width)
    return y


def _move_rows(x: Tensor, sources: np.ndarray, targets: np.ndarray) -> Tensor:
    return record(run("move_rows", None, x.data, sources), (x, lambda g: _move_rows(g, targets, sources)))


def fresh_origin(y: Tensor, mask: Tensor | None) -> Tensor:
    """Marks a tensor as the original sequences, which dynamic k-max pooling measures."""
    y = y.with_mask(mask)
    y.origin = Origin(y.shape[1], mask if mask is not None and mask.ndim > 1 else None) if y.ndim > 1 else None
    return y


def with_measured_origin(x: Tensor, mask: Tensor) -> Tensor:
    """The first mask that sequences get, from wherever it comes, gives their original lengths."""
    if (
        x.ndim < 2
        or mask.shape[:2] != x.shape[:2]
        or (x.origin and (x.origin.mask is not None or x.origin.width != x.shape[1]))
    ):
        return x
    return fresh_origin(x, mask).with_mask(x.mask)
