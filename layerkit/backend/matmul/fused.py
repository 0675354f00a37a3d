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


def _spread(spec: ConvSpec, dy: Array, winners: Array) -> Array:
    """The gradient of a convolution's whole output, from that of each filter's maximum `(batch, 1, filters)`."""
    return run("scatter_steps", math.prod(spec.output_size), dy, winners).reshape(len(dy), *spec.output_shape)


@register_kernel("winners_input_gradient", "matmul")
def winners_input_gradient(spec: ConvSpec, dy: Array, winners: Array, kernel: Array) -> Array:
    return run("conv_input_gradient", spec, _spread(spec, dy, winners), kernel)


@register_kernel("winners_kernel_gradient", "matmul")
def winners_kernel_gradient(spec: ConvSpec, dy: Array, winners: Array, x: Array) -> Array:
    return run("conv_kernel_gradient", spec, x, _spread(spec, dy, winners))
