"""Batch normalisation."""

from typing import Any

from layerkit._common import checks
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import is_followed, record_fused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import NormSpec
from layerkit.distribution import ranks
from layerkit.ops.activation import relu
from layerkit.ops.core import floating, promote_floating
from layerkit.ops.elementwise import rsqrt
from layerkit.ops.reductions import mean, var
from layerkit.ops.shapes import reshape
from layerkit.ops.shared_normalization import normalize_shares

__all__ = ["moments", "batch_normalization"]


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


def normalize(spec: NormSpec, x: Tensor, gamma: Tensor, beta: Tensor, center: Tensor, variance: Tensor) -> Tensor:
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
    if ranks.step.share is not None:
        return normalize_shares(ranks.step.share, spec, x, gamma, beta)
    arrays = x.data, gamma.data, beta.data
    y, center, variance = run("batch_norm", spec, *arrays)
    result = record_fused(
        y,
        (x, gamma, beta),
        lambda dy: run("batch_norm_gradient", spec, dy, *arrays, center, variance),
        lambda x, gamma, beta: normalize(spec, x, gamma, beta, *moments(x, range(x.ndim - 1))),
    )
    return result, Tensor(center), Tensor(variance)
