"""The native kernel that reads images through a transform each."""

import math

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.matmul.warp import FILL_MODES, Border
from layerkit.backend.native import machine
from layerkit.backend.native.routine import Buffer, Routine, job, remembered, share_out
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain


def _supports(border: Border, dtype: str) -> bool | str:
    return (
        float32_only(border, dtype)
        if "warp" in machine.extension.kernel_names()
        else "needs the C extension built again"
    )


@remembered
def _routine(border: Border, shape: tuple[int, ...]) -> Routine:
    count, height, width, channels = shape
    x, transforms, y = Buffer(math.prod(shape)), Buffer(8 * count), Buffer(math.prod(shape))
    tasks, each = share_out(count * height, 4 * width * channels)
    fields = {"x": x.read(), "transforms": transforms.read(), "y": y.write()}
    sizes = {"rows": count * height, "height": height, "width": width, "channels": channels}
    numbers = {
        "fill_mode": FILL_MODES.index(border.fill_mode),
        "rows_per_task": each,
        "fill_value": float(border.fill_value),
    }
    return Routine([x, transforms, y], [job("warp", tasks, **fields, **sizes, **numbers)])


@register_kernel("warp", "native", _supports)
def warp(border: Border, x: np.ndarray, transforms: np.ndarray) -> np.ndarray:
    y = machine.empty(x.shape)
    if x.size:
        _routine(border, x.shape)(plain(x), plain(transforms), y)
    return y
