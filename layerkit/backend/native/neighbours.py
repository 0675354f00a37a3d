"""Sorts a convolution's positions into classes, in each of which the same taps fall inside the input.

The interior is one class, and each stretch of border, or phase of a stride, is another. No tap ever reads padding.
"""

import functools
import itertools
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from layerkit.backend.geometry import Axis


class Neighbours(NamedTuple):
    """The position `targets[i]` meets the source position `bases[i] + offsets[j]` through the tap `taps[j]`."""

    targets: np.ndarray
    bases: np.ndarray
    taps: np.ndarray
    offsets: np.ndarray


def _sources(axis: Axis, is_backward: bool) -> np.ndarray:
    """The source position for each target and tap, or -1. Backward, the targets are the input's positions."""
    if is_backward:
        reach = np.arange(axis.size)[:, None] + axis.before - np.arange(axis.window) * axis.dilation
        sources, size = np.where(reach % axis.stride, -1, reach // axis.stride), axis.output_size
    else:
        sources, size = axis.positions(), axis.size
    return np.where((sources >= 0) & (sources < size), sources, -1)


@functools.lru_cache(maxsize=256)
def _along(axis: Axis, is_backward: bool) -> list[Neighbours]:
    sources = _sources(axis, is_backward)
    inside = sources >= 0
    kinds = inside.argmax(1) * (axis.window + 1) + inside.sum(
        1
    )  # the taps inside are evenly spaced, so this names them
    classes = []
    for kind in dict.fromkeys(kinds.tolist()):
        targets = np.flatnonzero(kinds == kind)
        taps = np.flatnonzero(inside[targets[0]])
        bases = sources[targets, taps[0]] if len(taps) else np.zeros_like(targets)
        classes.append(Neighbours(targets, bases, taps, sources[targets[0], taps] - bases[0]))
    return classes


def _flatten(indices: Sequence[np.ndarray], sizes: Sequence[int]) -> np.ndarray:
    flat = np.zeros(1, int)
    for index, size in zip(indices, sizes, strict=True):
        flat = (flat[:, None] * size + index).reshape(-1)
    return flat


def classes(axes: Sequence[Axis], is_backward: bool = False) -> list[Neighbours]:
    """The classes of one sample, largest first, with flat positions and taps."""
    inputs, outputs = [axis.size for axis in axes], [axis.output_size for axis in axes]
    targets, sources = (inputs, outputs) if is_backward else (outputs, inputs)
    sizes = targets, sources, [axis.window for axis in axes], sources
    found = [
        Neighbours(*(_flatten([each[field] for each in combination], sizes[field]) for field in range(4)))
        for combination in itertools.product(*(_along(axis, is_backward) for axis in axes))
    ]
    return sorted(found, key=lambda each: -len(each.targets) * len(each.taps))


def windows(axes: Sequence[Axis], is_backward: bool = False) -> np.ndarray:
    """The flat input position under each tap of each window, `(windows, taps)`, or -1 for padding.

    Backward, the output position that each input position meets through each tap.
    """
    flat = np.zeros((1, 1), int)
    for axis in axes:
        own, outer = _sources(axis, is_backward)[None, :, None, :], flat[:, None, :, None]
        size = axis.output_size if is_backward else axis.size
        flat = np.where((outer >= 0) & (own >= 0), outer * size + own, -1).reshape(len(flat) * own.shape[1], -1)
    return flat
