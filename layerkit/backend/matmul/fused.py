"""Kernels that exist for the sake of fusions and plans."""

import math

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel, run
from layerkit.backend.geometry import ConvSpec, NormSpec
from layerkit.backend.matmul.conv import sum_rows
from layerkit.backend.matmul.normalization import normalize


@register_kernel("normalize_gradient", "matmul")
def normalize_gradient(
    spec: NormSpec, dy: Array, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array
) -> tuple[Array, Array, Array]:
    """The gradients of `normalize` for x, gamma and beta."""
    xp = namespace(x)
    if spec.relu:
        dy = xp.where(normalize(spec, x, gamma, beta, mean, variance) > 0, dy, 0)
    deviation = xp.sqrt(variance + spec.epsilon)
    return dy * (gamma / deviation), sum_rows(dy * (x - mean)) / deviation, sum_rows(dy)


@register_kernel("fold_norm", "matmul")
def fold_norm(
    spec: NormSpec, kernel: Array, bias: Array | None, gamma: Array, beta: Array, mean: Array, variance: Array
) -> tuple[Array, Array]:
    """The kernel and bias of one convolution that also does the normalising after it."""
    scale = gamma / namespace(kernel).sqrt(variance + spec.epsilon)
    return (kernel.reshape(-1, len(scale)) * scale).reshape(kernel.shape), (
        (0 if bias is None else bias) - mean
    ) * scale + beta


def _cleared(x: Array, real: Array | None) -> Array:
    return x if real is None else namespace(x).where(real[:, :, None], x, 0)


@register_kernel("masked_maximum", "matmul")
def masked_maximum(spec: ConvSpec, x: Array, kernel: Array, real: Array) -> tuple[Array, Array, Array]:
    """Each filter's maximum over the windows, of stride 1, that a padded sequence would have alone.

    Gives the maxima, their windows, and ones, each `(batch, 1, filters)`; or 0, -1 and 0 for a sample with no window.
    A convolution that keeps the length also keeps the holes in the mask.
    """
    xp, (axis,), real = namespace(x), spec.axes, real != 0
    counted, windows = real, xp.arange(axis.output_size)
    if growth := axis.output_size - axis.size:
        first, end = real.argmax(1)[:, None], axis.size - real[:, ::-1].argmax(1)[:, None]
        counted = (windows >= first) & (windows < end + growth) & real.any(1)[:, None]
    y, winners = run("k_max", 1, run("conv", spec, _cleared(x, real), kernel), None, counted)
    return y, winners, (winners >= 0).astype(y.dtype)


def _spread(spec: ConvSpec, dy: Array, winners: Array) -> Array:
    """The gradient of a convolution's whole output, from that of each filter's maximum `(batch, 1, filters)`."""
    return run("scatter_steps", math.prod(spec.output_size), dy, winners).reshape(len(dy), *spec.output_shape)


@register_kernel("winners_input_gradient", "matmul")
def winners_input_gradient(
    spec: ConvSpec, dy: Array, winners: Array, kernel: Array, real: Array | None = None
) -> Array:
    return _cleared(run("conv_input_gradient", spec, _spread(spec, dy, winners), kernel), real)


@register_kernel("winners_kernel_gradient", "matmul")
def winners_kernel_gradient(spec: ConvSpec, dy: Array, winners: Array, x: Array, real: Array | None = None) -> Array:
    return run("conv_kernel_gradient", spec, _cleared(x, real), _spread(spec, dy, winners))
