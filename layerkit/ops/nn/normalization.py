"""Normalisation by the batch and by the sample."""

import math
from typing import Any

from layerkit._common import checks, settings
from layerkit._common.context import context
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import is_followed, record_fused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import NormSpec
from layerkit.backend.pending import apply, is_native, to_keep
from layerkit.ops.basic.collectives import total
from layerkit.ops.basic.core import as_tensor, floating, promote_floating
from layerkit.ops.basic.elementwise import absolute, maximum, rsqrt, square, where
from layerkit.ops.basic.reductions import mean, var
from layerkit.ops.basic.shapes import reshape, sum
from layerkit.ops.nn.activation import relu
from layerkit.ops.nn.shared_normalization import normalize_shares

__all__ = ["normalize", "layer_normalization", "rms_normalization", "moments", "batch_normalization"]


@operation
def moments(x: Any, axes: Any, keepdims: bool = False, synchronized: bool = False) -> tuple[Tensor, Tensor]:
    """The mean and the biased variance along some axes.

    Args:
        x: A tensor.
        axes: The axes to reduce.
        keepdims: Whether they stay, with size 1.
        synchronized: Whether axis 0 covers the samples of every rank, while a batch is shared among processes.

    Examples:
        >>> [each.item() for each in ops.moments([1, 5], [0])]
        [3.0, 4.0]
    """
    x = floating(x)
    share, axes = context.share if synchronized else None, checks.axis_indices(axes, x.ndim)
    if share is None or 0 not in axes:
        return mean(x, axes, keepdims), var(x, axes, keepdims)
    count = share.total * math.prod(x.shape[axis] for axis in axes if axis)
    center = total(sum(x, axes, keepdims=True), share.world) / count
    variance = total(sum(square(x - center), axes, keepdims), share.world) / count
    return reshape(center, variance.shape), variance


@operation
def batch_normalization(
    x: Any, mean: Any, variance: Any, axis: int, offset: Any = None, scale: Any = None, epsilon: float = 1e-3
) -> Tensor:
    """`(x - mean) / sqrt(variance + epsilon) * scale + offset`.

    Args:
        x: A tensor.
        mean: A value for each place along `axis`.
        variance: Likewise.
        axis: The axis of the channels.
        offset: A value for each place along `axis`. None means 0.
        scale: Likewise. None means 1.
        epsilon: Keeps the divisor above 0.

    Examples:
        >>> ops.batch_normalization([[3, 30]], [1, 10], [4, 16], -1, epsilon=0).tolist()
        [[1.0, 5.0]]
    """
    x, *vectors = promote_floating(
        x, mean, variance, 1.0 if scale is None else scale, 0.0 if offset is None else offset
    )
    along_axis = (-1, *[1] * (x.ndim - 1 - checks.axis_index(axis, x.ndim)))
    mean, variance, scale, offset = (reshape(vector, along_axis) for vector in vectors)
    return (x - mean) * (scale * rsqrt(variance + epsilon)) + offset


def _may_wait(spec: NormSpec, x: Tensor) -> bool:
    """Unless ReLU ends it, whatever comes next can share the pass: another activation, or a residual sum."""
    return not spec.relu and is_native(x.storage)


def _pending_norm(spec: NormSpec, x: Array, gamma: Array, beta: Array, center: Array, variance: Array) -> Array:
    scale = apply("divide", gamma, apply("sqrt", apply("add", variance, float(spec.epsilon))))
    return apply("add", apply("multiply", apply("subtract", x, center), scale), beta)


def normalize_with(spec: NormSpec, x: Tensor, gamma: Tensor, beta: Tensor, center: Tensor, variance: Tensor) -> Tensor:
    """Normalises along the last axis with the statistics given."""

    def with_ops(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
        y = batch_normalization(x, center, variance, -1, beta, gamma, spec.epsilon)
        return relu(y) if spec.relu else y

    if is_followed(center, variance):
        return with_ops(x, gamma, beta)
    arrays = x.storage, gamma.storage, beta.storage, center.storage, variance.storage
    y = _pending_norm(spec, *arrays) if _may_wait(spec, x) else run("normalize", spec, *arrays)
    return record_fused(y, (x, gamma, beta), lambda dy: run("normalize_gradient", spec, dy, *arrays), with_ops)


def normalize_batch(spec: NormSpec, x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Normalises along the last axis with the batch's own statistics, and returns those too, as constants."""
    if context.share is not None:
        return normalize_shares(context.share, spec, x, gamma, beta)
    arrays = x.storage, gamma.storage, beta.storage
    kept = to_keep(x.storage), *arrays[1:]
    if _may_wait(spec, x):
        center, variance = run("moments", None, x.storage)
        y = _pending_norm(spec, *arrays, center, variance)
    else:
        y, center, variance = run("batch_norm", spec, *arrays)
    result = record_fused(
        y,
        (Tensor(kept[0], x.key, x.annotations), gamma, beta),
        lambda dy: run("batch_norm_gradient", spec, dy, *kept, center, variance),
        lambda x, gamma, beta: normalize_with(spec, x, gamma, beta, *moments(x, range(x.ndim - 1))),
    )
    return result, Tensor(center), Tensor(variance)


def _lined_up(argument: str, weight: Any, x: Tensor, axes: tuple[int, ...]) -> Tensor:
    """A weight with a value for each place along `axes`, laid along them. Any other must broadcast to `x`."""
    weight, shape = as_tensor(weight, x.dtype), [size if each in axes else 1 for each, size in enumerate(x.shape)]
    if weight.ndim < x.ndim and weight.size == math.prod(shape):
        return reshape(weight, shape)
    if weight.ndim > x.ndim or any(a not in (1, b) for a, b in zip(weight.shape[::-1], x.shape[::-1], strict=False)):
        raise ValueError(f"{argument} must lie along the axes {axes} of shape {x.shape}, got shape {weight.shape}")
    return weight


def _epsilon(given: float | None) -> float:
    return settings.epsilon() if given is None else given


@operation
def normalize(x: Any, axis: Any = -1, order: int = 2, epsilon: float | None = None) -> Tensor:
    """Divides by the norm along an axis.

    Args:
        x: A tensor.
        axis: The axis or axes of a vector.
        order: Which norm: 1 sums the sizes, and 2 is the Euclidean length.
        epsilon: The least divisor. None means `config.epsilon()`.

    Examples:
        >>> ops.normalize([[1, 3], [0, 0]], order=1).tolist()
        [[0.25, 0.75], [0.0, 0.0]]
    """
    x, order, epsilon = floating(x), checks.integer("order", order), _epsilon(epsilon)
    x = x if x.ndim else x[None]
    if order == 2:
        return x * rsqrt(maximum(sum(square(x), axis, keepdims=True), epsilon * epsilon))
    total = sum(absolute(x) ** order, axis, keepdims=True)
    is_zero = total == 0
    return x / where(is_zero, epsilon, maximum(where(is_zero, 1, total) ** (1 / order), epsilon))


@operation
def layer_normalization(
    x: Any,
    gamma: Any = None,
    beta: Any = None,
    axis: Any = -1,
    epsilon: float | None = None,
    *,
    rms_scaling: bool = False,
) -> Tensor:
    """Gives some axes a mean of 0 and a variance of 1, then scales and shifts.

    Args:
        x: A tensor.
        gamma: A factor for each place along `axis`. None means 1.
        beta: A shift for each. None means 0.
        axis: The axis or axes to normalise over.
        epsilon: Is added to the variance. None means `config.epsilon()`.
        rms_scaling: Whether to leave the mean in and take no `beta`. Despite its name it is not `rms_normalization`.

    Examples:
        >>> ops.layer_normalization([[1, 5], [0, 32]], epsilon=0).tolist()
        [[-1.0, 1.0], [-1.0, 1.0]]
    """
    x = floating(x)
    axes = checks.axis_indices(axis, x.ndim)
    if rms_scaling and beta is not None:
        raise ValueError("With rms_scaling=True nothing is added: expected beta=None")

    def with_ops(x: Tensor, gamma: Any, beta: Any) -> Tensor:
        y = (x if rms_scaling else x - mean(x, axes, keepdims=True)) * rsqrt(var(x, axes, True) + _epsilon(epsilon))
        y = y if gamma is None else y * _lined_up("gamma", gamma, x, axes)
        return y if beta is None else y + _lined_up("beta", beta, x, axes)

    if type(x) is not Tensor or axes != (x.ndim - 1,) or gamma is None or beta is None or not x.size:
        return with_ops(x, gamma, beta)
    gamma, beta, small = as_tensor(gamma), as_tensor(beta), float(_epsilon(epsilon))
    if not all(each.shape == x.shape[-1:] and each.dtype == x.dtype for each in (gamma, beta)):
        return with_ops(x, gamma, beta)
    arrays = x.storage, gamma.storage
    y = run("layer_norm", small, *arrays, beta.storage)
    return record_fused(y, (x, gamma, beta), lambda dy: run("layer_norm_gradient", small, dy, *arrays), with_ops)


@operation
@shares_arguments(layer_normalization)
def rms_normalization(x: Any, scale: Any = None, axis: Any = -1, epsilon: float | None = None) -> Tensor:
    """Divides by the root mean square along some axes, then scales.

    Args:
        scale: A factor for each place along `axis`. None means 1.
        epsilon: Is added to the mean square. None means `config.epsilon()`.

    Examples:
        >>> ops.rms_normalization([4, 0, 0, 0], epsilon=0).tolist()
        [2.0, 0.0, 0.0, 0.0]
    """
    x = floating(x)
    y = x * rsqrt(mean(square(x), axis, keepdims=True) + _epsilon(epsilon))
    return y if scale is None else y * _lined_up("scale", scale, x, checks.axis_indices(axis, x.ndim))
