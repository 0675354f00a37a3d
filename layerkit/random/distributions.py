"""Random tensors. Each element is a function of the draw's key and its own index alone."""

import math
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace, to_device
from layerkit.backend.matmul.random import Key, random_bits
from layerkit.ops.arrays.special import inverse_erf
from layerkit.ops.basic.core import as_tensor, floating, sizes
from layerkit.ops.basic.elementwise import where
from layerkit.ops.basic.shapes import take
from layerkit.random.generator import ARGUMENTS, Seed, draw_key, subkey


def checked_shape(shape: Any) -> tuple[int, ...]:
    return tuple(checks.integer("each size in shape", size, 0) for size in sizes(shape))


def float_type(dtype: Any) -> str:
    return check_choice("dtype", standardize_dtype(dtype), ("float16", "bfloat16", "float32", "float64"))


def parameter(argument: str, value: Any, shape: tuple[int, ...], dtype: str) -> Tensor:
    """A distribution's parameter, which must broadcast to the shape drawn and not beyond it."""
    tensor = as_tensor(value, dtype)
    if tensor.ndim > len(shape) or any(n not in (1, m) for n, m in zip(tensor.shape[::-1], shape[::-1], strict=False)):
        raise ValueError(f"{argument} must broadcast to the shape {shape}, got {tensor.shape}")
    return tensor


def _wide_bits(key: Key, count: int) -> Array:
    return random_bits(key, count).astype("uint64") << 32 | random_bits(subkey(key, 0), count)


def unit(key: Key, shape: tuple[int, ...], dtype: str = "float64") -> Array:
    """Uniform values strictly between 0 and 1, in float64 if that is asked for and otherwise in float32."""
    count = math.prod(shape)
    if dtype == "float64":
        return (((_wide_bits(key, count) >> 11) | 1).astype(dtype) * 2.0**-53).reshape(shape)
    return (((random_bits(key, count) >> 8) | 1).astype("float32") * 2.0**-24).reshape(shape)


def standard_normal(key: Key, shape: tuple[int, ...], dtype: str = "float64") -> Array:
    """By the Box-Muller transform."""
    xp = namespace()
    return xp.sqrt(-2 * xp.log(unit(key, shape, dtype))) * xp.cos(2 * math.pi * unit(subkey(key, 1), shape, dtype))


@shares_arguments(ARGUMENTS)
@operation
def uniform(shape: Any, minval: Any = 0.0, maxval: Any = 1.0, dtype: Any = None, seed: Seed = None) -> Tensor:
    """Floats from `minval` up to but not including `maxval`.

    Examples:
        >>> from layerkit import random
        >>> round(float(ops.mean(random.uniform((10000,), 2, 4, seed=0))), 1)
        3.0
    """
    shape, dtype = checked_shape(shape), float_type(dtype)
    low, high = parameter("minval", minval, shape, dtype), parameter("maxval", maxval, shape, dtype)
    values = low + (high - low) * as_tensor(Tensor(unit(draw_key(seed, shape), shape, dtype)), dtype)
    return where(values == high, low, values)  # rounding can reach the end


@shares_arguments(ARGUMENTS)
@operation
def normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Seed = None) -> Tensor:
    """Normally distributed floats.

    Examples:
        >>> from layerkit import random
        >>> random.normal((2,), mean=[1, 5], stddev=0).tolist()
        [1.0, 5.0]
    """
    shape, dtype = checked_shape(shape), float_type(dtype)
    mean, stddev = parameter("mean", mean, shape, dtype), parameter("stddev", stddev, shape, dtype)
    return mean + stddev * as_tensor(Tensor(standard_normal(draw_key(seed, shape), shape, dtype)), dtype)


@shares_arguments(ARGUMENTS)
@operation
def truncated_normal(shape: Any, mean: Any = 0.0, stddev: Any = 1.0, dtype: Any = None, seed: Seed = None) -> Tensor:
    """Like `normal`, without the values that are more than two `stddev` from the mean.

    Examples:
        >>> from layerkit import random
        >>> round(float(ops.max(random.truncated_normal((10000,), seed=0))), 1)
        2.0
    """
    shape, dtype = checked_shape(shape), float_type(dtype)
    mean, stddev = parameter("mean", mean, shape, dtype), parameter("stddev", stddev, shape, dtype)
    levels = (2 * unit(draw_key(seed, shape), shape, dtype) - 1) * math.erf(math.sqrt(2))
    values = namespace().clip(math.sqrt(2) * inverse_erf(levels), -2, 2)
    return mean + stddev * as_tensor(Tensor(values), dtype)


@shares_arguments(ARGUMENTS)
@operation
def randint(shape: Any, minval: Any, maxval: Any, dtype: Any = "int32", seed: Seed = None) -> Tensor:
    """Integers from `minval` up to but not including `maxval`.

    Examples:
        >>> from layerkit import random
        >>> sorted(set(random.randint((100,), 1, 4, seed=0).tolist()))
        [1, 2, 3]
    """
    shape, dtype = checked_shape(shape), np.dtype(standardize_dtype(dtype))
    if dtype.kind not in "iu":
        raise ValueError(f"randint expects an integer dtype, got {dtype}")
    low, high = (parameter(*each, shape, "int64").on_host() for each in (("minval", minval), ("maxval", maxval)))
    if ((low >= high) | (low < np.iinfo(dtype).min) | (high - 1 > np.iinfo(dtype).max)).any():
        raise ValueError(f"randint expects minval below maxval, in the range of {dtype}, got {minval} and {maxval}")
    span = to_device(np.asarray(high - low).astype("uint64"))
    offsets = _wide_bits(draw_key(seed, shape), math.prod(shape)).reshape(shape) % span
    return Tensor((offsets.astype("int64") + to_device(low)).astype(dtype))


@shares_arguments(ARGUMENTS)
@operation
def categorical(logits: Any, num_samples: int, dtype: Any = "int32", seed: Seed = None) -> Tensor:
    """For each row of `(batch, classes)`, `num_samples` classes drawn with the probabilities `softmax(logits)`.

    Args:
        logits: The logarithms of the probabilities, up to a constant in each row.
        num_samples: How many to draw for each row, with replacement.

    Examples:
        >>> from layerkit import random
        >>> random.categorical([[0, -np.inf], [-np.inf, 0]], 3).tolist()
        [[0, 0, 0], [1, 1, 1]]
    """
    scores, count = floating(logits).data.astype("float64"), checks.integer("num_samples", num_samples, 0)
    if scores.ndim != 2 or not scores.shape[1]:
        raise ValueError(f"categorical expects logits of shape (batch, classes), got {scores.shape}")
    xp = namespace(scores)
    totals = xp.exp(scores - scores.max(1, keepdims=True)).cumsum(1)
    if not xp.isfinite(totals[:, -1]).all():
        raise ValueError("categorical expects a finite largest logit in each row, got NaN or infinity")
    levels = unit(draw_key(seed, (len(scores), count)), (len(scores), count)) * totals[:, -1:]
    # A binary search in every row at once, for the first total that reaches the level.
    found, last = xp.zeros(levels.shape, "int64"), scores.shape[1] - 1
    for bit in reversed(range(last.bit_length())):
        trial = xp.minimum(found + 2**bit, last)
        found = xp.where(xp.take_along_axis(totals, trial - 1, 1) < levels, trial, found)
    return Tensor(found.astype(standardize_dtype(dtype)))


@shares_arguments(ARGUMENTS)
@operation
def shuffle(x: Any, axis: int = 0, seed: Seed = None) -> Tensor:
    """The slices along an axis in a random order.

    Args:
        x: A tensor.
        axis: The axis to reorder.

    Examples:
        >>> from layerkit import random
        >>> random.shuffle([1, 2, 3, 4], seed=0).tolist()
        [2, 1, 4, 3]
    """
    x = as_tensor(x)
    count = x.shape[checks.axis_index(axis, x.ndim)]
    return take(x, Tensor(namespace().argsort(_wide_bits(draw_key(seed), count))), axis)
