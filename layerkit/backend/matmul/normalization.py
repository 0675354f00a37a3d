"""Batch normalisation, over all axes but the last, and layer normalisation, over the last."""

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import NormSpec
from layerkit.backend.matmul.conv import sum_rows


def _rows(x: Array) -> int:
    return max(x.size // x.shape[-1], 1)


@register_kernel("normalize", "matmul")
def normalize(spec: NormSpec, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array) -> Array:
    """Normalises with the statistics given."""
    xp = namespace(x)
    y = (x - mean) * (gamma / xp.sqrt(variance + spec.epsilon)) + beta
    return xp.maximum(y, 0) if spec.relu else y


@register_kernel("moments", "matmul")
def moments(spec: None, x: Array) -> tuple[Array, Array]:
    """Each channel's mean and biased variance."""
    mean = sum_rows(x) / _rows(x)
    return mean, sum_rows(namespace(x).square(x - mean)) / _rows(x)


@register_kernel("batch_norm", "matmul")
def batch_norm(spec: NormSpec, x: Array, gamma: Array, beta: Array) -> tuple[Array, Array, Array]:
    """Normalises with the batch's own mean and biased variance, and returns those too."""
    mean, variance = moments(None, x)
    return normalize(spec, x, gamma, beta, mean, variance), mean, variance


@register_kernel("batch_norm_gradient", "matmul")
def batch_norm_gradient(
    spec: NormSpec, dy: Array, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array
) -> tuple[Array, Array, Array]:
    """The gradients of `batch_norm` for x, gamma and beta."""
    xp = namespace(x)
    if spec.relu:
        dy = xp.where(normalize(spec, x, gamma, beta, mean, variance) > 0, dy, 0)
    inverse_deviation = 1 / xp.sqrt(variance + spec.epsilon)
    normal = (x - mean) * inverse_deviation
    dgamma, dbeta = sum_rows(dy * normal), sum_rows(dy)
    return (dy - dbeta / _rows(x) - normal * (dgamma / _rows(x))) * (gamma * inverse_deviation), dgamma, dbeta


def _standardized(epsilon: float, x: Array) -> tuple[Array, Array]:
    """Each row with a mean of 0 and a variance of 1, and what it was multiplied by."""
    centred = x - x.mean(-1, keepdims=True)
    inverse_deviation = 1 / namespace(x).sqrt((centred * centred).mean(-1, keepdims=True) + epsilon)
    return centred * inverse_deviation, inverse_deviation


@register_kernel("layer_norm", "matmul")
def layer_norm(epsilon: float, x: Array, gamma: Array, beta: Array) -> Array:
    return _standardized(epsilon, x)[0] * gamma + beta


@register_kernel("layer_norm_gradient", "matmul")
def layer_norm_gradient(epsilon: float, dy: Array, x: Array, gamma: Array) -> tuple[Array, Array, Array]:
    """The gradients for x, gamma and beta."""
    (normal, inverse_deviation), scaled = _standardized(epsilon, x), dy * gamma
    dx = scaled - scaled.mean(-1, keepdims=True) - normal * (scaled * normal).mean(-1, keepdims=True)
    return dx * inverse_deviation, sum_rows(dy * normal), sum_rows(dy)
