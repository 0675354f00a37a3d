"""The product of one axis with a constant matrix whose columns are zero but for a short stretch, as in resizing."""

import functools

import numpy as np

from layerkit.backend.devices import Array, namespace
from layerkit.backend.dispatch import register_kernel


class Band:
    """A matrix `(old size, new size)` for an axis: each column's first row that counts, and the weights from there."""

    def __init__(self, matrix: np.ndarray, axis: int) -> None:
        self.axis, self._matrix, counts = axis, matrix, matrix != 0
        self.old, self.new = matrix.shape
        firsts, ends = counts.argmax(0), self.old - counts[::-1].argmax(0)
        self.width = int((ends - firsts)[counts.any(0)].max(initial=1))
        self.starts = np.minimum(firsts, self.old - self.width)
        self.weights = matrix[self.starts[:, None] + np.arange(self.width), np.arange(self.new)[:, None]]

    @functools.cached_property
    def transposed(self) -> "Band":
        return Band(self._matrix.T, self.axis)


@register_kernel("banded_product", "matmul")
def banded_product(band: Band, x: Array) -> Array:
    xp, along = namespace(x), (slice(None), *[None] * (x.ndim - band.axis - 1))
    starts, weights = xp.asarray(band.starts), xp.asarray(band.weights, x.dtype)
    return sum(x.take(starts + tap, band.axis) * weights[:, tap][along] for tap in range(band.width))
