"""Small kernels for state and masks."""

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel


@register_kernel("move_rows", "matmul")
def move_rows(spec: None, table: Array, ids: Array) -> Array:
    """The rows `ids` (int32) of a matrix, and zeros where an id is -1."""
    xp = namespace(table)
    if not len(table):
        return xp.zeros((len(ids), table.shape[1]), table.dtype)
    return xp.where(ids[:, None] >= 0, table.take(xp.maximum(ids, 0), axis=0), 0)


@register_kernel("moving_average", "matmul")
def moving_average(momentum: float, average: Array, value: Array) -> Array:
    return average * momentum + value * (1 - momentum)
