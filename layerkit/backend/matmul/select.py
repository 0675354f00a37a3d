"""Kernels that pick elements and put them back: k-max, and the rows of a table."""

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel


@register_kernel("k_max", "matmul")
def k_max(width: int, x: Array, counts: Array | None, mask: Array | None) -> tuple[Array, Array]:
    """The largest values along axis 1 of `(batch, steps, channels)`, in their order, and the step of each.

    A sample keeps `counts[sample]` values (None: `width`) from among the steps in its `mask`. The rest of the result
    `(batch, width, channels)` is zeros, with step -1. NaN counts as the largest value, and the earliest wins a tie.
    """
    xp, (batch, steps, channels) = namespace(x), x.shape
    real = xp.ones((batch, steps), bool) if mask is None else mask
    wanted = xp.minimum(real.sum(1), width if counts is None else counts)[:, None, None]
    positions = xp.full((batch, width, channels), -1, "int32")
    if steps:
        chosen = _choose(x, real[:, :, None], wanted, min(width, steps))
        # A stable sort of booleans is a radix sort, which here only moves the chosen steps to the front.
        found = xp.argsort(~chosen, axis=1, kind="stable")[:, :width]
        positions[:, :steps] = xp.where(xp.arange(found.shape[1])[:, None] < wanted, found, -1)
    return gather_steps(None, x, positions), positions


def _choose(x: Array, real: Array, wanted: Array, most: int) -> Array:
    """Marks the `wanted` largest real steps, by finding the smallest value that belongs among them."""
    xp, steps = namespace(x), x.shape[1]
    missing = xp.isnan(x) & real
    keys = xp.where(real, xp.where(missing, xp.inf, x), -xp.inf)
    largest = xp.sort(xp.partition(keys, steps - most, axis=1)[:, steps - most :], axis=1)
    threshold = xp.take_along_axis(largest, xp.minimum(most - wanted, most - 1), axis=1)
    chosen = xp.zeros(x.shape, bool)
    for tier in (missing, (keys > threshold) & ~missing, (keys == threshold) & real & ~missing):
        chosen |= tier & (tier.cumsum(1) <= wanted - chosen.sum(1, keepdims=True))
    return chosen


@register_kernel("gather_steps", "matmul")
def gather_steps(spec: None, x: Array, positions: Array) -> Array:
    xp = namespace(x)
    if x.shape[1] == 0:
        return xp.zeros(positions.shape, x.dtype)
    return xp.where(positions >= 0, xp.take_along_axis(x, xp.maximum(positions, 0), axis=1), 0)


@register_kernel("scatter_steps", "matmul")
def scatter_steps(steps: int, dy: Array, positions: Array) -> Array:
    """The gradient of `gather_steps`, for positions that do not repeat."""
    xp, (batch, _, channels) = namespace(dy), dy.shape
    dx = xp.zeros((batch, steps + 1, channels), dy.dtype)  # position -1 lands in the spare step
    dx[xp.arange(batch)[:, None, None], positions, xp.arange(channels)] = dy
    return dx[:, :steps]


@register_kernel("gather_rows", "matmul")
def gather_rows(spec: None, table: Array, ids: Array) -> Array:
    """The rows `ids` (int32, in range) of a matrix."""
    return table.take(ids, axis=0)


@register_kernel("scatter_rows", "matmul")
def scatter_rows(row_count: int, dy: Array, ids: Array) -> Array:
    """The gradient of `gather_rows`."""
    xp = namespace(dy)
    table = xp.zeros((row_count, dy.shape[-1]), dy.dtype)
    xp.add.at(table, ids, dy)
    return table
