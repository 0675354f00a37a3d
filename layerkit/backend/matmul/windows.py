"""Views of sliding windows, which convolution, pooling and patch extraction share."""

import itertools
from collections.abc import Iterator

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import WindowSpec


def padded_buffer(spec: WindowSpec, like: Array, fill: float = 0) -> Array:
    return namespace(like).full((len(like), *(a.padded_size for a in spec.axes), spec.in_channels), fill, like.dtype)


def interior(spec: WindowSpec, padded: Array) -> Array:
    return padded[(slice(None), *(slice(axis.before, axis.before + axis.size) for axis in spec.axes))]


def pad(spec: WindowSpec, x: Array, fill: float = 0) -> Array:
    if not any(axis.before or axis.after for axis in spec.axes):
        return x
    padded = padded_buffer(spec, x, fill)
    interior(spec, padded)[...] = x
    return padded


def windows(spec: WindowSpec, padded: Array) -> Array:
    """A view `(batch, *output_size, *window, channels)`."""
    batch_step, *steps, channel_step = padded.strides
    between = [step * axis.stride for step, axis in zip(steps, spec.axes, strict=True)]
    within = [step * axis.dilation for step, axis in zip(steps, spec.axes, strict=True)]
    shape = (len(padded), *spec.output_size, *spec.window, padded.shape[-1])
    return namespace(padded).lib.stride_tricks.as_strided(padded, shape, (batch_step, *between, *within, channel_step))


def taps(spec: WindowSpec) -> Iterator[tuple[object, ...]]:
    """For each position in the window, earliest first, the index that picks it out of `windows`."""
    for tap in itertools.product(*map(range, spec.window)):
        yield (Ellipsis, *tap, slice(None))


@register_kernel("patches", "matmul")
def patches(spec: WindowSpec, x: Array) -> Array:
    return windows(spec, pad(spec, x)).copy()


@register_kernel("patches_gradient", "matmul")
def patches_gradient(spec: WindowSpec, dy: Array) -> Array:
    padded = padded_buffer(spec, dy)
    targets = windows(spec, padded)
    for tap in taps(spec):
        target = targets[tap]
        target += dy[tap]
    return interior(spec, padded)
