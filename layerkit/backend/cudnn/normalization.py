"""Batch normalisation and softmax, and their gradients. A batch too small for cuDNN is matmul's, that one time."""

import functools
import math

import cupy

from layerkit.backend import frozen
from layerkit.backend.cuda.mapping import map_elements
from layerkit.backend.cudnn import binding
from layerkit.backend.cudnn.binding import call
from layerkit.backend.cudnn.descriptors import CACHE_SIZE, ONE, ZERO, Resource, float32_only, handle, packed, tensor
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.expression import Expr
from layerkit.backend.geometry import NormSpec
from layerkit.backend.matmul import normalization as matmul

_SPATIAL = binding.CUDNN_BATCHNORM_SPATIAL
_SOFTMAX = binding.CUDNN_SOFTMAX_ACCURATE, binding.CUDNN_SOFTMAX_MODE_INSTANCE
_MAX_BATCH = 65_535  # cuDNN spreads the batch along an axis of a CUDA grid
# Of the inverse deviation, -2, epsilon and 0.
_VARIANCE = Expr((("power", (~0, ~1)), ("subtract", (0, ~2)), ("maximum", (1, ~3))), (2,))
# Of the variance, epsilon and 1.
_INVERSE_DEVIATION = Expr((("add", (~0, ~1)), ("sqrt", (0,)), ("divide", (~2, 1))), (2,))
# Of x, the mean, the inverse deviation, gamma, beta and dy.
_THROUGH_RELU = Expr(
    (
        ("subtract", (~0, ~1)),
        ("multiply", (~2, ~3)),
        ("multiply", (0, 1)),
        ("add", (2, ~4)),
        ("relu_gradient", (~5, 3)),
    ),
    (4,),
)


@functools.lru_cache(CACHE_SIZE)
def _layouts(shape: tuple[int, ...]) -> tuple[Resource, Resource]:
    """The descriptors of the data, and of a vector with one value for each channel."""
    batch = shape[0] if shape[0] <= _MAX_BATCH else 1
    data, vector = tensor((batch, math.prod(shape[:-1]) // batch, shape[-1])), Resource("TensorDescriptor")
    call("cudnnDeriveBNTensorDescriptor", vector, data, _SPATIAL)
    return data, vector


def _has_rows(x: Array) -> bool:
    return x.size > x.shape[-1]


def _addresses(*arrays: Array) -> list[int]:
    return [array.data.ptr for array in arrays]


def _rectify(spec: NormSpec, y: Array) -> Array:
    return cupy.maximum(y, 0, out=y) if spec.relu else y


@register_kernel("normalize", "cudnn", float32_only)
def normalize(spec: NormSpec, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array) -> Array:
    if not _has_rows(x):
        return matmul.normalize(spec, x, gamma, beta, mean, variance)
    x, *vectors = map(packed, (x, gamma, beta, mean, variance))
    (data, vector), y = _layouts(x.shape), cupy.empty_like(x)
    operands = data, x.data.ptr, data, y.data.ptr, vector, *_addresses(*vectors)
    call("cudnnBatchNormalizationForwardInference", handle(), _SPATIAL, ONE, ZERO, *operands, spec.epsilon)
    return _rectify(spec, y)


@register_kernel("batch_norm", "cudnn", float32_only)
def batch_norm(spec: NormSpec, x: Array, gamma: Array, beta: Array) -> tuple[Array, Array, Array]:
    if not _has_rows(x):
        return matmul.batch_norm(spec, x, gamma, beta)
    x, gamma, beta = map(packed, (x, gamma, beta))
    data, vector = _layouts(x.shape)
    y, mean, inverse_deviation = map(cupy.empty_like, (x, gamma, gamma))
    operands = data, x.data.ptr, data, y.data.ptr, vector, *_addresses(gamma, beta)
    # cuDNN keeps no running statistics here. The batch's come from what it saves for the gradient.
    statistics = 1.0, None, None, spec.epsilon, *_addresses(mean, inverse_deviation)
    call("cudnnBatchNormalizationForwardTraining", handle(), _SPATIAL, ONE, ZERO, *operands, *statistics)
    return (
        _rectify(spec, y),
        mean,
        *map_elements(_VARIANCE, inverse_deviation, *map(frozen.number, (-2, spec.epsilon, 0))),
    )


@register_kernel("batch_norm_gradient", "cudnn", float32_only)
def batch_norm_gradient(
    spec: NormSpec, dy: Array, x: Array, gamma: Array, beta: Array, mean: Array, variance: Array
) -> tuple[Array, Array, Array]:
    if not _has_rows(x):
        return matmul.batch_norm_gradient(spec, dy, x, gamma, beta, mean, variance)
    (inverse_deviation,) = map_elements(_INVERSE_DEVIATION, variance, frozen.number(spec.epsilon), frozen.number(1))
    if spec.relu:
        (dy,) = map_elements(_THROUGH_RELU, x, mean, inverse_deviation, gamma, beta, dy)
    dy, x, gamma, mean = map(packed, (dy, x, gamma, mean))
    data, vector = _layouts(x.shape)
    dx, dgamma, dbeta = map(cupy.empty_like, (x, gamma, gamma))
    operands = data, x.data.ptr, data, dy.data.ptr, data, dx.data.ptr, vector, *_addresses(gamma, dgamma, dbeta)
    saved = spec.epsilon, *_addresses(mean, inverse_deviation)
    call("cudnnBatchNormalizationBackward", handle(), _SPATIAL, ONE, ZERO, ONE, ZERO, *operands, *saved)
    return dx, dgamma, dbeta


def _as_rows(x: Array) -> tuple[Resource, int]:
    return tensor((x.size // x.shape[-1], x.shape[-1])), x.data.ptr


@register_kernel("softmax", "cudnn", float32_only)
def softmax(spec: None, x: Array) -> Array:
    x, y = packed(x), cupy.empty(x.shape, x.dtype)
    if x.size:
        call("cudnnSoftmaxForward", handle(), *_SOFTMAX, ONE, *_as_rows(x), ZERO, *_as_rows(y))
    return y


@register_kernel("softmax_gradient", "cudnn", float32_only)
def softmax_gradient(spec: None, dy: Array, y: Array) -> Array:
    dy, y, dx = packed(dy), packed(y), cupy.empty(y.shape, y.dtype)
    if y.size:
        call("cudnnSoftmaxBackward", handle(), *_SOFTMAX, ONE, *_as_rows(y), *_as_rows(dy), ZERO, *_as_rows(dx))
    return dx
