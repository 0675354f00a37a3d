"""Normalisation by the batch and by the sample."""

from typing import Any

from layerkit._common import checks, settings
from layerkit._common.context import context
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import is_followed, record_fused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import NormSpec
from layerkit.ops.basic.core import as_tensor, floating, promote_floating
from layerkit.ops.basic.elementwise import absolute, elementwise, maximum, rsqrt, square, where
from layerkit.ops.basic.reductions import mean, var
from layerkit.ops.basic.shapes import reshape, sum
from layerkit.ops.nn.activation import relu
from layerkit.ops.nn.shared_normalization import normalize_shares

__all__ = ["normalize", "layer_normalization", "rms_normalization", "moments", "batch_normalization"]


@operation
def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance along some axes."""
    x = floating(x)
    return mean(x, axes, keepdims), var(x, axes, keepdims)


@operation
def batch_normalization(
    x: Any, mean: Any, variance: Any, axis: int, offset: Any = None, scale: Any = None, epsilon: float = 1e-3
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`, with those four lying along `axis`."""
    x, *vectors = promote_floating(
        x, mean, variance, 1.0 if scale is None else scale, 0.0 if offset is None else offset
    )
    along_axis = (-1, *[1] * (x.ndim - 1 - checks.axis_index(axis, x.ndim)))
    mean, variance, scale, offset = (reshape(vector, along_axis) for vector in vectors)
    return (x - mean) * (scale * rsqrt(variance + epsilon)) + offset


def normalize_with(spec: NormSpec, x: Tensor, gamma: Tensor, beta: Tensor, center: Tensor, variance: Tensor) -> Tensor:
    """Normalises along the last axis with the statistics given."""

    def with_ops(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        y = batch_normalization(x, center, variance, -1, beta, gamma, spec.epsilon)
        return relu(y) if spec.relu else y

    if is_followed(center, variance):
        return with_ops(x, gamma, beta)
    arrays = x.data, gamma.data, beta.data, center.data, variance.data
    y = run("normalize", spec, *arrays)
    return record_fused(y, (x, gamma, beta), lambda dy: run("normalize_gradient", spec, dy, *arrays), with_ops)


def normalize_batch(spec: NormSpec, x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises along the last axis with the batch's own statistics, and returns those too, as constants."""
    if context.share is not None:
        return normalize_shares(context.share, spec, x, gamma, beta)
    arrays = x.data, gamma.data, beta.data
    y, center, variance = run("batch_norm", spec, *arrays)
    result = record_fused(
        y,
        (x, gamma, beta),
        lambda dy: run("batch_norm_gradient", spec, dy, *arrays, center, variance),
        lambda x, gamma, beta: normalize_with(spec, x, gamma, beta, *moments(x, range(x.ndim - 1))),
    )
    return result, Tensor(center), Tensor(variance)


def _epsilon(given: float | None) -> float:
    return settings.epsilon() if given is None else given


@elementwise
def normalize(x: Any, axis: Any = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    """Divides by the norm along an axis, or by `epsilon` where the norm is smaller."""
    x, order, epsilon = floating(x), checks.integer("order", order), _epsilon(epsilon)
    x = x if x.ndim else x[None]
    if order == 2:
        return x * rsqrt(maximum(sum(square(x), axis, keepdims=True), epsilon * epsilon))
    total = sum(absolute(x) ** order, axis, keepdims=True)
    is_zero = total == 0
    return x / where(is_zero, epsilon, maximum(where(is_zero, 1, total) ** (1 / order), epsilon))


@elementwise
def layer_normalization(
    x: Any,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: float | None = None,
    *,
    rms_scaling: bool = False,
) -> Tensor:
    """Gives the axes a mean of 0 and a variance of 1, then scales and shifts. `rms_scaling` only divides and scales."""
    x = floating(x)
    axes = checks.axis_indices(axis, x.ndim)

    def lined_up(weight: Any) -> Tensor:
        weight = as_tensor(weight, x.dtype)
        shape = [size if each in axes else 1 for each, size in enumerate(x.shape)]
        return weight if weight.ndim in (0, x.ndim) else reshape(weight, shape)

    y = (x if rms_scaling else x - mean(x, axes, keepdims=True)) * rsqrt(var(x, axes, True) + _epsilon(epsilon))
    y = y if gamma is None else y * lined_up(gamma)
    return y if beta is None or rms_scaling else y + lined_up(beta)


@elementwise
def rms_normalization(x: Any, scale: Any = None, axis: Any = -1, epsilon: float | None = None) -> Tensor:
    """Divides by the root mean square along some axes, then scales."""
    x = floating(x)
    y = x * rsqrt(mean(square(x), axis, keepdims=True) + _epsilon(epsilon))
    return y if scale is None else y * as_tensor(scale, x.dtype)
