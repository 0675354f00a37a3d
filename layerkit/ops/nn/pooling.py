"""Pooling over windows, and k-max pooling along an axis."""

import math
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import is_recording, record, record_joint
from layerkit.autodiff.tensor import Tensor, flags_of
from layerkit.backend import devices, geometry
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import run
from layerkit.backend.geometry import ConvSpec, PoolSpec, Sliding
from layerkit.ops.basic.core import as_tensor, floating
from layerkit.ops.basic.elementwise import where
from layerkit.ops.basic.products import bias_activation, input_gradient, kernel_gradient
from layerkit.ops.basic.reductions import max
from layerkit.ops.basic.shapes import broadcast_to, expand_dims, moveaxis, reshape, squeeze, sum, take
from layerkit.ops.nn.convolution import channels_last, restore_format

__all__ = ["adaptive_average_pool", "adaptive_max_pool", "max_pool", "average_pool", "sum_pool", "k_max_pool"]


def _max_pool(spec: PoolSpec, x: Tensor) -> Tensor:
    source, y = x.storage, run("max_pool", spec, x.storage)
    return record(y, (x, lambda g: _linear(("max_pool_gradient", spec), ("max_pool_gather", spec), g, source, y)))


def _linear(forward: tuple[str, Any], transposed: tuple[str, Any], x: Tensor, *constants: Array) -> Tensor:
    """Runs one of two kernels, each a name and a spec, that are each other's gradient."""
    return record(run(*forward, x.storage, *constants), (x, lambda g: _linear(transposed, forward, g, *constants)))


def pool(slide: Sliding, divisor: str | None, x: Tensor, data_format: str) -> Tensor:
    """Pools the axes that the window covers: an average with a `divisor`, and without one the maximum."""
    rank, is_first = len(slide.window), data_format == "channels_first"
    if x.ndim < rank + (not is_first):
        channels = "" if is_first else " and a channel axis"
        raise ValueError(
            f"a window of {slide.window} expects an input with {rank} axes to pool{channels}, got {x.shape}"
        )
    if is_first and x.ndim == rank:
        return squeeze(pool(slide, divisor, expand_dims(x, -1), "channels_last"), -1)
    if is_first:
        return moveaxis(pool(slide, divisor, moveaxis(x, -rank - 1, -1), "channels_last"), -1, -rank - 1)
    leading = x.shape[: -rank - 1]
    spec = geometry.pool_spec(slide, x.shape[-rank - 1 : -1], x.shape[-1], divisor or "one")
    if len(leading) != 1:
        x = reshape(x, (math.prod(leading), *spec.input_shape))
    y = _linear(("average_pool", spec), ("average_pool_gradient", spec), x) if divisor else _max_pool(spec, x)
    return y if len(leading) == 1 else reshape(y, (*leading, *spec.output_shape))


def _pool_op(
    divisor: str | None, inputs: Any, pool_size: Any, strides: Any, padding: Any, data_format: Any, ignore_border: bool
) -> Tensor:
    x = floating(inputs)
    rank = len(pool_size) if isinstance(pool_size, (list, tuple, np.ndarray)) else x.ndim - 2
    if rank < 1:
        raise ValueError(f"pool_size={pool_size!r} expects inputs of shape (batch, *size, channels), got {x.shape}")
    slide = geometry.pool_sliding(pool_size, rank, strides, padding, ignore_border)
    return pool(slide, divisor, x, standardize_data_format(data_format))


@operation
def max_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: Any = "valid",
    data_format: str | None = None,
    ignore_border: bool = True,
) -> Tensor:
    """The maximum of each window. Padding never wins, NaN does, and at a tie the earliest gets the gradient.

    Args:
        inputs: `(batch, *size, channels)`. Axes in front of those that `pool_size` covers are batch axes.
        pool_size: The window: an integer, or one for each axis.
        strides: The step from a window to the next, given likewise. None means `pool_size`.
        padding: "valid", "same", or any other padding of `conv` that is smaller than the window.
        data_format: "channels_last" or "channels_first". None means `config.image_data_format()`.
        ignore_border: Whether to drop a last window that is not full. False goes only with no padding.

    Examples:
        >>> x = np.array([1, 3, 2, 0, 5]).reshape(1, 5, 1)
        >>> ops.max_pool(x, 2, ignore_border=False)[0, :, 0].tolist()
        [3.0, 2.0, 5.0]
    """
    return _pool_op(None, inputs, pool_size, strides, padding, data_format, ignore_border)


@operation
@shares_arguments(max_pool)
def average_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: Any = "valid",
    data_format: str | None = None,
    ignore_border: bool = True,
    count_include_pad: bool = False,
) -> Tensor:
    """The mean of each window.

    Args:
        count_include_pad: Whether padding counts as zeros. Otherwise it is left out.

    Examples:
        >>> x = np.array([1, 3, 8]).reshape(1, 3, 1)
        >>> ops.average_pool(x, 2, padding="same")[0, :, 0].tolist()
        [2.0, 8.0]
    """
    divisor = "window" if count_include_pad else "inside"
    return _pool_op(divisor, inputs, pool_size, strides, padding, data_format, ignore_border)


@operation
@shares_arguments(max_pool)
def sum_pool(
    inputs: Any,
    pool_size: Any,
    strides: Any = None,
    padding: Any = "valid",
    data_format: str | None = None,
    ignore_border: bool = True,
) -> Tensor:
    """The sum of each window.

    Examples:
        >>> x = np.array([1, 3, 8]).reshape(1, 3, 1)
        >>> ops.sum_pool(x, 2, strides=1)[0, :, 0].tolist()
        [4.0, 11.0]
    """
    return _pool_op("one", inputs, pool_size, strides, padding, data_format, ignore_border)


def global_average(x: Tensor) -> Tensor:
    """The mean along axis 1 of `(batch, steps, channels)`."""
    shape = batch, steps, channels = x.shape
    y = run("global_average", None, x.storage)
    return record(y, (x, lambda g: broadcast_to(reshape(g / (steps or 1), (batch, 1, channels)), shape)))


def gather_rows(table: Tensor, ids: Array) -> Tensor:
    """The rows of a matrix at int32 `ids` that are known to be in range."""
    return _linear(("gather_rows", None), ("scatter_rows", len(table)), table, ids)


def k_max(x: Tensor, width: int, counts: Array | None, mask: Array | None) -> Tensor:
    """K-max along axis 1 of `(batch, steps, channels)`."""
    scatter, (y, positions) = ("scatter_steps", x.shape[1]), run("k_max", width, x.storage, counts, mask)
    return record(y, (x, lambda g: _linear(scatter, ("gather_steps", None), g, positions)))


def convolve_to_maximum(
    spec: ConvSpec, x: Tensor, kernel: Tensor, bias: Tensor | None, relu: bool, mask: Tensor | None = None
) -> Tensor:
    """Each filter's maximum over a convolution's output, `(batch, 1, filters)`. One window has each gradient.

    With a `mask`, for sequences and a stride of 1, each sample gives what it would give alone, or 0 if it is too short.
    """
    shape, real = (len(x), math.prod(spec.output_size), spec.out_channels), None if mask is None else flags_of(mask)
    if real is None:
        y, winners = run("k_max", 1, run("conv", spec, x.storage, kernel.storage).reshape(shape), None, None)
    else:
        y, winners, found = run("masked_maximum", spec, x.storage, kernel.storage, real)

    def cleared(values: Tensor) -> Tensor:
        return values if mask is None else where(expand_dims(mask, -1), values, 0)

    def rule(upstream: list[Tensor], wanted: list[bool]) -> list[Tensor | None]:
        if is_recording():
            spread = _linear(("scatter_steps", shape[1]), ("gather_steps", None), upstream[0], winners)
            spread = reshape(spread, (len(x), *spec.output_shape))
            return [cleared(input_gradient(spec, spread, kernel)), kernel_gradient(spec, cleared(x), spread)]
        parts = zip(("winners_input_gradient", "winners_kernel_gradient"), (kernel, x), wanted, strict=True)
        dy = upstream[0].storage
        return [
            Tensor(run(name, spec, dy, winners, other.storage, real)) if needed else None
            for name, other, needed in parts
        ]

    maxima = bias_activation(record_joint([y], (x, kernel), rule)[0], bias, relu)
    return maxima if real is None or bias is None else maxima * Tensor(found)


@operation
def k_max_pool(x: Any, k: Any, axis: int = 1, mask: Any = None) -> Tensor:
    """The `k` largest values along an axis, in their original order. A short result is followed by zeros.

    Args:
        x: A tensor with the samples along its first axis.
        k: An integer, or one for each sample.
        axis: The axis of the steps.
        mask: `(batch, steps)`, true at the steps that may be chosen.

    Examples:
        >>> ops.k_max_pool([[7, 1, 9, 3, 8]], 3).tolist()
        [[7.0, 9.0, 8.0]]
    """
    x = floating(x)
    axis = checks.axis_index(axis, x.ndim)
    given = k.on_host() if isinstance(k, Tensor) else np.asarray(k)
    if given.dtype.kind not in "iu" or (given < 1).any() or given.shape not in ((), x.shape[: min(axis, 1)]):
        raise ValueError(f"k must be an integer of at least 1, or one for each of {len(x)} samples, got {k!r}")
    counts = devices.to_device(given.astype("int32")) if given.ndim else None
    return k_max_along(x, axis, int(given.max(initial=1)), counts, mask)


def k_max_along(x: Tensor, axis: int, width: int, counts: Array | None, mask: Any) -> Tensor:
    before, steps, after = x.shape[:axis], x.shape[axis], x.shape[axis + 1 :]
    if mask is not None:
        mask = as_tensor(mask, "bool").data
        if mask.shape not in ((*before, steps), (*before[:1], steps)):
            raise ValueError(f"mask must have shape {(*before[:1], steps)} for an input of {x.shape}, got {mask.shape}")
        lines = mask.reshape(*mask.shape[:-1], *[1] * (axis + 1 - mask.ndim), steps)
        mask = devices.namespace(mask).broadcast_to(lines, (*before, steps)).reshape(math.prod(before), steps)
    if counts is not None:
        counts = counts.repeat(math.prod(before[1:]))
    if x.ndim == 3 and axis == 1:
        return k_max(x, width, counts, mask)
    y = k_max(reshape(x, (math.prod(before), steps, math.prod(after))), width, counts, mask)
    return reshape(y, (*before, width, *after))


def _adaptive_pool(inputs: Any, output_size: Any, data_format: str | None, is_average: bool) -> Tensor:
    x = floating(inputs)
    if x.ndim < 3:
        raise ValueError(f"Adaptive pooling expects inputs of shape (batch, *size, channels), got {x.shape}")
    x = channels_last(x, data_format)
    # The last axis goes first, so that of equal maxima the earliest wins.
    for axis, count in reversed(list(enumerate(checks.integers("output_size", output_size, x.ndim - 2), 1))):
        edges = np.arange(count + 1)[:, None] * x.shape[axis]
        starts, stops = edges[:-1] // count, -(-edges[1:] // count)
        places = starts + np.arange((stops - starts).max())
        windows = take(x, np.minimum(places, stops - 1), axis)
        if is_average:
            weights = ((places < stops) / (stops - starts)).reshape(*places.shape, *[1] * (x.ndim - 1 - axis))
            x = sum(where(weights > 0, windows, 0) * as_tensor(weights, x.dtype), axis + 1)
        else:
            x = max(windows, axis + 1)
    return restore_format(x, data_format)


@operation
@shares_arguments(max_pool)
def adaptive_average_pool(inputs: Any, output_size: Any, data_format: str | None = None) -> Tensor:
    """The mean of each of `output_size` windows that cover the input evenly, overlapping where they must.

    Args:
        inputs: `(batch, *size, channels)`.
        output_size: The size of the result: an integer, or one for each axis.

    Examples:
        >>> x = np.array([1, 3, 7]).reshape(1, 3, 1)
        >>> ops.adaptive_average_pool(x, 2)[0, :, 0].tolist()
        [2.0, 5.0]
    """
    return _adaptive_pool(inputs, output_size, data_format, is_average=True)


@operation
@shares_arguments(adaptive_average_pool)
def adaptive_max_pool(inputs: Any, output_size: Any, data_format: str | None = None) -> Tensor:
    """Like `adaptive_average_pool`, with the maximum.

    Examples:
        >>> x = np.array([1, 3, 7]).reshape(1, 3, 1)
        >>> ops.adaptive_max_pool(x, 2)[0, :, 0].tolist()
        [3.0, 7.0]
    """
    return _adaptive_pool(inputs, output_size, data_format, is_average=False)
