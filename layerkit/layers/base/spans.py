"""Where the real steps of padded sequences lie, and how to move them."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from layerkit import ops
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Origin, Tensor, WindowMask
from layerkit.backend.devices import to_device
from layerkit.backend.dispatch import run
from layerkit.layers.base.masks import JoinedMask, is_shifted, values_of


class Spans(NamedTuple):
    """For each sample, the stretch from its first real step to its last."""

    real: np.ndarray  # (batch, steps); a masked step inside a span is a hole
    inside: np.ndarray  # (batch, steps); of joined sequences, it leaves out the padding between the parts
    lengths: np.ndarray
    shifted: bool  # whether an earlier layer has moved any sample

    @classmethod
    def of(cls, mask: Tensor, shape: tuple[int, ...] | None = None) -> "Spans":
        real = values_of(mask)
        if shape is not None and real.shape[:2] != shape[:2]:
            raise ValueError(f"expected a mask of shape {shape[:2]} for an input of {shape}, got {real.shape}")
        real = np.asarray(real.any(tuple(range(2, real.ndim))))
        if isinstance(mask, JoinedMask):
            inside = mask.inside
        else:
            inside = np.logical_or.accumulate(real, 1) & np.logical_or.accumulate(real[:, ::-1], 1)[:, ::-1]
        return cls(real, inside, inside.sum(1), is_shifted(mask))

    @property
    def moves_when_aligned(self) -> bool:
        return self.shifted or bool((self.inside[:, 1:] > self.inside[:, :-1]).any())

    @property
    def order(self) -> np.ndarray:
        """The step that comes to each place when the samples are aligned."""
        return np.argsort(~self.inside, 1, kind="stable")

    @property
    def aligned_real(self) -> np.ndarray:
        return np.take_along_axis(self.real, self.order, 1)

    def aligned(self, x: Tensor, width: int | None = None, before: np.ndarray | int = 0) -> Tensor:
        """Each sample moved to start at step `before`, with zeros around it and in its holes."""
        offsets = np.reshape(before, (-1, 1)) - np.cumsum(~self.inside, 1)
        return shift_steps(x, self.real, offsets, x.shape[1] if width is None else width)

    def restored(self, y: Tensor) -> Tensor:
        """The inverse of `aligned`."""
        width = self.real.shape[1]
        return shift_steps(y, leading(self.lengths, width), self.order - np.arange(width), width)

    def left_mask(self, lengths: np.ndarray, width: int) -> WindowMask:
        """The mask of a left-aligned result."""
        return WindowMask(leading(lengths, width), self.moves_when_aligned)

    def each_alone(self, function: Callable[[Tensor], Tensor], x: Tensor, wanted: np.ndarray, width: int) -> Tensor:
        """A function of the `wanted` samples without their padding, left-aligned in `width` steps of zeros.

        It is called once for each length, so a layer that can work on all of them at once is faster doing that.
        """
        x = self.aligned(x)
        rows = [np.flatnonzero(~wanted)]
        parts = [ops.zeros((len(rows[0]), width, *function(x[:0]).shape[2:]), x.dtype)]
        for length in np.unique(self.lengths[wanted]).tolist():
            rows.append(np.flatnonzero(wanted & (self.lengths == length)))
            y = function(ops.take(x[:, :length], rows[-1], 0))
            parts.append(shift_steps(y, np.ones(y.shape[:2], bool), 0, width))
        return ops.take(ops.concatenate(parts), np.argsort(np.concatenate(rows)), 0)


def leading(lengths: np.ndarray, width: int) -> np.ndarray:
    """True at the first `lengths[sample]` of `width` steps."""
    return np.arange(width) < lengths[:, None]


def shift_steps(x: Tensor, kept: np.ndarray, offsets: np.ndarray | int, width: int) -> Tensor:
    """Moves the `kept` steps of each sample right by their offsets, into `width` steps of zeros."""
    batch, steps, *features = x.shape
    places = np.arange(steps) + offsets
    kept = kept & (places >= 0) & (places < width)
    if width == steps and kept.all() and not np.any(offsets):
        return x.with_mask(None)
    targets = np.where(kept, places + np.arange(batch)[:, None] * width, -1).astype("int32").reshape(-1)
    sources = np.full(batch * width, -1, "int32")
    sources[targets[kept.reshape(-1)]] = np.flatnonzero(kept)
    rows = ops.reshape(x.with_mask(None), (batch * steps, math.prod(features)))
    moved = _move_rows(rows, to_device(sources), to_device(targets))
    y = ops.reshape(moved, (batch, width, *features))
    return y.annotated(logits=x.logits and (x.logits[0], shift_steps(x.logits[1], kept, offsets, width)))


def _move_rows(x: Tensor, sources: np.ndarray, targets: np.ndarray) -> Tensor:
    return record(run("move_rows", None, x.storage, sources), (x, lambda g: _move_rows(g, targets, sources)))


def fresh_origin(y: Tensor, mask: Tensor | None) -> Tensor:
    """Marks a tensor as the original sequences, which dynamic k-max pooling measures."""
    origin = Origin(y.shape[1], mask if mask is not None and mask.ndim > 1 else None) if y.ndim > 1 else None
    return y.annotated(mask=mask, moved_mask=None, origin=origin)


def with_measured_origin(x: Tensor, mask: Tensor) -> Tensor:
    """The first mask that sequences get, from wherever it comes, gives their original lengths."""
    if (
        x.ndim < 2
        or mask.shape[:2] != x.shape[:2]
        or (x.origin and (x.origin.mask is not None or x.origin.width != x.shape[1]))
    ):
        return x
    return x.annotated(origin=fresh_origin(x, mask).origin)
