"""The functions of `keras.backend` that are written with ops: Keras 3's few, and those that Keras 2 called `K.`.

One that means just what an op does is a row of `old_names.ALIASES`.
"""

import functools
import math
import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from layerkit import activations, ops, random
from layerkit._common import checks, names, nest
from layerkit._common.settings import epsilon, floatx, standardize_data_format, standardize_dtype
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.variable import Variable
from layerkit.ops.basic.core import promote

__all__ = [
    "get_uid", "is_float_dtype", "is_int_dtype", "is_keras_tensor", "result_type",
    "constant", "variable", "zeros", "ones", "eye", "arange", "cast_to_floatx", "count_params", "get_value",
    "set_value", "batch_get_value", "batch_set_value", "moving_average_update", "update", "update_add", "update_sub",
    "argmax", "argmin", "concatenate", "expand_dims", "cumsum", "cumprod", "gather", "reverse", "repeat",
    "batch_flatten", "switch", "clip", "sqrt", "relu", "hard_sigmoid", "l2_normalize", "batch_dot", "bias_add",
    "batch_normalization", "in_top_k", "stop_gradient", "temporal_padding", "spatial_2d_padding", "spatial_3d_padding",
    "resize_images", "conv1d", "conv2d", "conv3d", "pool2d", "pool3d", "dropout", "random_bernoulli", "random_normal",
    "random_uniform", "truncated_normal", "ctc_batch_cost",
]  # fmt: skip

_UID_PREFIX = "uid_"  # keeps these counts apart from those of layers' names


def get_uid(prefix: str = "") -> int:
    """1 for the first call with this prefix since `clear_session`, then 2, and so on."""
    stem = _UID_PREFIX + prefix.encode().hex()
    return int(names.unique_name(stem).removeprefix(stem).lstrip("_") or 0) + 1


def is_float_dtype(dtype: Any) -> bool:
    return dtype == "bfloat16" or standardize_dtype(dtype).startswith("float")


def is_int_dtype(dtype: Any) -> bool:
    return dtype != "bfloat16" and standardize_dtype(dtype).startswith(("int", "uint"))


def is_keras_tensor(x: Any) -> bool:
    """Whether this is a symbolic tensor."""
    return isinstance(x, KerasTensor)


def result_type(*dtypes: Any) -> str:
    """The type of the sum of tensors of these types. `int` and `float` stand for Python's numbers."""
    samples = [each(0) if each is int or each is float else ops.zeros((), each) for each in dtypes or [None]]
    return promote(*samples)[0].dtype


def constant(value: Any, dtype: Any = None, shape: Any = None, name: str | None = None) -> Any:
    tensor = ops.convert_to_tensor(value, dtype or floatx())
    if shape is None:
        return tensor
    return ops.reshape(tensor, shape) if tensor.ndim else ops.broadcast_to(tensor, shape)


def variable(value: Any, dtype: Any = None, name: str | None = None, constraint: Any = None) -> Variable:
    made = Variable(value, dtype=dtype or floatx(), name=name)
    made.constraint = constraint
    return made


def zeros(shape: Any, dtype: Any = None, name: str | None = None) -> Variable:
    return variable(ops.zeros(shape), dtype, name)


def ones(shape: Any, dtype: Any = None, name: str | None = None) -> Variable:
    return variable(ops.ones(shape), dtype, name)


def eye(size: int, dtype: Any = None, name: str | None = None) -> Variable:
    return variable(ops.eye(size), dtype, name)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = "int32") -> Any:
    return ops.cast(ops.arange(start, stop, step), dtype)


def cast_to_floatx(x: Any) -> Any:
    return ops.cast(x, floatx()) if ops.is_tensor(x) or is_keras_tensor(x) else np.asarray(x, floatx())


def count_params(x: Any) -> int:
    return math.prod(x.shape)


def get_value(x: Any) -> Any:
    return ops.convert_to_numpy(x)[()]


def set_value(x: Variable, value: Any) -> None:
    x.assign(value)


def batch_get_value(tensors: Iterable[Any]) -> list[Any]:
    return [get_value(x) for x in tensors]


def batch_set_value(tuples: Iterable[tuple[Variable, Any]]) -> None:
    for x, value in tuples:
        x.assign(value)


def moving_average_update(x: Variable, value: Any, momentum: float) -> Variable:
    return x.assign_sub((x - value) * (1 - momentum))


update, update_add, update_sub = Variable.assign, Variable.assign_add, Variable.assign_sub


def _with_default_axis(op: Callable[..., Any], default: int) -> Callable[..., Any]:
    return lambda x, axis=default: op(x, axis=axis)


argmax, argmin, expand_dims = (_with_default_axis(op, -1) for op in (ops.argmax, ops.argmin, ops.expand_dims))
cumsum, cumprod = (_with_default_axis(op, 0) for op in (ops.cumsum, ops.cumprod))


def concatenate(tensors: Sequence[Any], axis: int = -1) -> Any:
    return ops.concatenate(tensors, axis)


def gather(reference: Any, indices: Any) -> Any:
    return ops.take(reference, indices, axis=0)


def reverse(x: Any, axes: Any) -> Any:
    return ops.flip(x, axes)


def repeat(x: Any, n: int) -> Any:
    """From `(batch, features)` to `(batch, n, features)`."""
    if ops.ndim(x) != 2:
        raise ValueError(f"repeat expects x of shape (batch, features), got {ops.shape(x)}")
    return ops.repeat(ops.expand_dims(x, 1), n, 1)


def batch_flatten(x: Any) -> Any:
    return ops.reshape(x, (-1, math.prod(ops.shape(x)[1:])))


def switch(condition: Any, then_expression: Any, else_expression: Any) -> Any:
    """`where`, with the condition lined up with the leading axes, and branches that may be functions."""
    branches = then_expression, else_expression
    if ops.ndim(condition) == 0 and not is_keras_tensor(condition):
        chosen = branches[not condition]
        return ops.convert_to_tensor(chosen() if callable(chosen) else chosen)
    first, second = (each() if callable(each) else each for each in branches)
    for _ in range(ops.ndim(first) - ops.ndim(condition)):
        condition = ops.expand_dims(condition, -1)
    return ops.where(ops.cast(condition, "bool"), first, second)


def clip(x: Any, min_value: Any, max_value: Any) -> Any:
    """Either bound may be None. Where they cross, `min_value` wins."""
    x = x if max_value is None else ops.where(ops.greater(x, max_value), max_value, x)
    return x if min_value is None else ops.where(ops.less(x, min_value), min_value, x)


def sqrt(x: Any) -> Any:
    """0 for negative numbers."""
    return ops.sqrt(ops.maximum(x, 0))


def relu(x: Any, alpha: float = 0.0, max_value: Any = None, threshold: float = 0.0, **options: Any) -> Any:
    return activations.relu(x, **{"negative_slope": alpha, **options}, max_value=max_value, threshold=threshold)


def hard_sigmoid(x: Any) -> Any:
    """With Keras 2's slope of 1/5."""
    return ops.clip(ops.multiply(x, 0.2) + 0.5, 0, 1)


def l2_normalize(x: Any, axis: Any = None) -> Any:
    return x * ops.rsqrt(ops.maximum(ops.sum(ops.square(x), axis, keepdims=True), 1e-12))


def batch_dot(x: Any, y: Any, axes: Any = None) -> Any:
    """For each sample, the sum over one axis of `x` and one of `y`. The other axes of `x` come before those of `y`."""
    ranks = ops.ndim(x), ops.ndim(y)
    if axes is None:
        axes = ranks[0] - 1, max(ranks[1] - 2, 1)
    summed = [checks.axis_index(*each) for each in zip(np.broadcast_to(axes, 2).tolist(), ranks, strict=True)]
    if 0 in summed or min(ranks) < 2:
        raise ValueError(f"batch_dot cannot sum over the batch axis, got axes={axes} for {ranks} axes")
    first, second = list(string.ascii_lowercase[: ranks[0]]), ["a", *string.ascii_uppercase[1 : ranks[1]]]
    first[summed[0]] = second[summed[1]] = "z"
    kept = "".join(letter for letter in first + second[1:] if letter != "z")
    result = ops.einsum(f"{''.join(first)},{''.join(second)}->{kept}", x, y)
    return ops.expand_dims(result, 1) if len(kept) == 1 else result


def _is_channels_first(data_format: str | None) -> bool:
    return standardize_data_format(data_format) == "channels_first"


def bias_add(x: Any, bias: Any, data_format: str | None = None) -> Any:
    if _is_channels_first(data_format):
        spatial = ops.shape(bias)[:-1] or (1,) * (ops.ndim(x) - 2)
        bias = ops.reshape(bias, (ops.shape(bias)[-1], *spatial))
    return ops.add(x, bias)


def batch_normalization(
    x: Any, mean: Any, var: Any, beta: Any, gamma: Any, axis: int = -1, epsilon: float = 1e-3
) -> Any:
    """The statistics broadcast against `x`, whatever `axis` is, as in Keras."""
    scaled = ops.subtract(x, mean) * ops.rsqrt(ops.add(var, epsilon)) * (1 if gamma is None else gamma)
    return scaled if beta is None else scaled + beta


def in_top_k(predictions: Any, targets: Any, k: int) -> Any:
    return ops.in_top_k(targets, predictions, k)


def stop_gradient(variables: Any) -> Any:
    return ops.stop_gradient(variables) if nest.is_literal(variables) else nest.map_leaves(ops.stop_gradient, variables)


def temporal_padding(x: Any, padding: Sequence[int] = (1, 1)) -> Any:
    return spatial_2d_padding(x, [padding], "channels_last")


def spatial_2d_padding(x: Any, padding: Sequence[Any] = ((1, 1), (1, 1)), data_format: str | None = None) -> Any:
    widths = [(0, 0), *map(tuple, padding)]
    widths.insert(1 if _is_channels_first(data_format) else len(widths), (0, 0))
    return ops.pad(x, widths)


def spatial_3d_padding(x: Any, padding: Sequence[Any] = ((1, 1),) * 3, data_format: str | None = None) -> Any:
    return spatial_2d_padding(x, padding, data_format)


def resize_images(
    x: Any, height_factor: int, width_factor: int, data_format: str, interpolation: str = "nearest"
) -> Any:
    height, width = ops.shape(x)[2:] if _is_channels_first(data_format) else ops.shape(x)[1:3]
    return ops.image.resize(x, (height * height_factor, width * width_factor), interpolation, data_format=data_format)


conv1d = conv2d = conv3d = lambda x, kernel, *args, **kwargs: ops.conv(x, kernel, *args, **kwargs)


def pool2d(
    x: Any,
    pool_size: Any,
    strides: Any = 1,
    padding: str = "valid",
    data_format: str | None = None,
    pool_mode: str = "max",
) -> Any:
    pool = ops.max_pool if names.check_choice("pool_mode", pool_mode, ("max", "avg")) == "max" else ops.average_pool
    return pool(x, pool_size, strides, padding, data_format)


pool3d = pool2d


@functools.cache
def stream_of(seed: Any) -> Any:
    """In Keras 2 an integer seed starts a stream of numbers, where in Keras 3 it gives the same at each call."""
    return random.SeedGenerator(seed) if checks.is_integer(seed) else seed


def dropout(x: Any, level: float, noise_shape: Any = None, seed: Any = None) -> Any:
    return random.dropout(x, level, noise_shape, stream_of(seed))


def random_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return random.normal(shape, mean, stddev, dtype, stream_of(seed))


def truncated_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return random.truncated_normal(shape, mean, stddev, dtype, stream_of(seed))


def random_uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Any = None) -> Any:
    return random.uniform(shape, minval, maxval, dtype, stream_of(seed))


def random_bernoulli(shape: Any, p: float = 0.0, dtype: Any = None, seed: Any = None) -> Any:
    return ops.cast(random_uniform(shape, seed=seed) < p, dtype or floatx())


def ctc_batch_cost(y_true: Any, y_pred: Any, input_length: Any, label_length: Any) -> Any:
    """The CTC loss of probabilities whose last class is the blank, as a column."""
    label_length, input_length = (ops.cast(ops.ravel(each), "int32") for each in (label_length, input_length))
    blank = ops.shape(y_pred)[-1] - 1
    is_label = ops.arange(ops.shape(y_true)[1]) < label_length[:, None]
    labels = ops.where(is_label, ops.cast(y_true, "int32"), blank)
    return ops.ctc_loss(labels, ops.log(ops.add(y_pred, epsilon())), label_length, input_length, blank)[:, None]
