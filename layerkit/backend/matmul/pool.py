"""Pooling, one tap at a time."""

import functools
import math
from collections.abc import Iterator
from typing import Any

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import PoolSpec
from layerkit.backend.matmul.conv import wide_sums
from layerkit.backend.matmul.windows import interior, pad, padded_buffer, taps, windows


@register_kernel("max_pool", "matmul")
def max_pool(spec: PoolSpec, x: Array) -> Array:
    xp, source = namespace(x), windows(spec, pad(spec, x, -math.inf))
    y = xp.full((len(x), *spec.output_shape), -math.inf, x.dtype)
    for tap in taps(spec):
        xp.maximum(y, source[tap], out=y)
    return y


def _winners(spec: PoolSpec, x: Array, y: Array) -> Iterator[tuple[tuple[object, ...], Array]]:
    """Each tap, and the windows in which it is the earliest maximum."""
    xp, source = namespace(x), windows(spec, pad(spec, x))
    inside = windows(spec, pad(spec, xp.ones((1, *spec.input_shape), bool)))
    undecided = xp.ones(y.shape, bool)
    for tap in taps(spec):
        wins = undecided & inside[tap] & ((source[tap] == y) | xp.isnan(source[tap]))
        undecided ^= wins
        yield tap, wins


@register_kernel("max_pool_gradient", "matmul")
def max_pool_gradient(spec: PoolSpec, dy: Array, x: Array, y: Array) -> Array:
    xp, padded = namespace(dy), padded_buffer(spec, dy)
    targets = windows(spec, padded)
    for tap, wins in _winners(spec, x, y):
        target = targets[tap]
        target += xp.where(wins, dy, 0)
    return interior(spec, padded)


@register_kernel("max_pool_gather", "matmul")
def max_pool_gather(spec: PoolSpec, values: Array, x: Array, y: Array) -> Array:
    """Picks from `values` where `x` has its maxima: the gradient of `max_pool_gradient`."""
    xp, source = namespace(values), windows(spec, pad(spec, values))
    picked = xp.zeros(y.shape, values.dtype)
    for tap, wins in _winners(spec, x, y):
        picked = xp.where(wins, source[tap], picked)
    return picked


@functools.lru_cache(maxsize=256)
def _divisors(spec: PoolSpec, xp: Any, dtype: Any, device: str) -> Array:
    return xp.asarray(spec.divisors().astype(dtype))


def divide(spec: PoolSpec, sums: Array) -> Array:
    return sums if spec.divisor == "one" else sums / _divisors(spec, namespace(sums), sums.dtype, str(sums.device))


@register_kernel("average_pool", "matmul")
def average_pool(spec: PoolSpec, x: Array) -> Array:
    source = windows(spec, pad(spec, x))
    sums = namespace(x).zeros((len(x), *spec.output_shape), x.dtype)
    for tap in taps(spec):
        sums += source[tap]
    return divide(spec, sums)


@register_kernel("average_pool_gradient", "matmul")
def average_pool_gradient(spec: PoolSpec, dy: Array) -> Array:
    padded, share = padded_buffer(spec, dy), divide(spec, dy)
    targets = windows(spec, padded)
    for tap in taps(spec):
        target = targets[tap]
        target += share
    return interior(spec, padded)


@register_kernel("global_average", "matmul")
def global_average(spec: None, x: Array) -> Array:
    """The mean along axis 1 of `(batch, steps, channels)`."""
    return (wide_sums(x) / max(x.shape[1], 1)).astype(x.dtype)


@register_kernel("sum", "matmul")
def sum_steps(spec: None, x: Array) -> Array:
    """The sum along axis 1 of `(batch, steps, channels)`."""
    return wide_sums(x).astype(x.dtype)
