"""The native kernel that takes an axis through a banded matrix."""

import math

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.matmul.banded import Band
from layerkit.backend.native import machine
from layerkit.backend.native.routine import Buffer, Routine, job, remembered, share_out, table
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain


@remembered
def _routine(band: Band, outer: int, inner: int) -> Routine:
    x, y = Buffer(outer * band.old * inner), Buffer(outer * band.new * inner)
    tasks, each = share_out(outer * band.new, band.width * max(inner, 16))
    tables = {"starts": table(band.starts), "weights": table(band.weights, machine.FLOAT)}
    sizes = {"rows": outer * band.new, "old_size": band.old, "new_size": band.new, "width": band.width, "inner": inner}
    return Routine(
        [x, y], [job("banded_product", tasks, x=x.read(), **tables, y=y.write(), **sizes, rows_per_task=each)]
    )


@register_kernel("banded_product", "native", float32_only)
def banded_product(band: Band, x: np.ndarray) -> np.ndarray:
    before, after = x.shape[: band.axis], x.shape[band.axis + 1 :]
    y = machine.empty((*before, band.new, *after))
    if y.size:
        _routine(band, math.prod(before), math.prod(after))(plain(x), y)
    return y
