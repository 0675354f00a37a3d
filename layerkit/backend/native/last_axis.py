"""The native kernels that work along the last axis, with a number for each of its places."""

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.native.machine import empty, plain
from layerkit.backend.native.routine import Buffer, Routine, job, remembered, share_out
from layerkit.backend.native.support import float32_only

_OPERATIONS = ("add", "subtract", "multiply", "divide")
_SCRATCH = 64 * 16  # for a narrow row, repeated once for each lane


@remembered
def _arithmetic(operation: str, groups: int, rows: int, width: int) -> Routine:
    a, b, y = Buffer(groups * rows * width), Buffer(groups * width), Buffer(groups * rows * width)
    tasks, each = share_out(rows, 2 * width)
    operands = {"a": a.read(), "b": b.read(), "y": y.write()}
    numbers = {"rows": rows, "width": width, "rows_per_task": each, "tasks_per_group": tasks}
    combining = job(
        "arithmetic", groups * tasks, _SCRATCH, **operands, **numbers, operation=_OPERATIONS.index(operation)
    )
    return Routine([a, b, y], [combining])


@register_kernel("by_channel", "native", float32_only)
def by_channel(operation: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    y, width = empty(a.shape), b.shape[-1]
    if a.size:
        _arithmetic(operation, b.size // width, a.size // b.size, width)(plain(a), plain(b), y)
    return y


@remembered
def _layer_norm(rows: int, width: int, epsilon: float) -> Routine:
    x, gamma, beta, y = Buffer(rows * width), Buffer(width), Buffer(width), Buffer(rows * width)
    tasks, each = share_out(rows, 4 * width)
    operands = {"x": x.read(), "gamma": gamma.read(), "beta": beta.read(), "y": y.write()}
    numbers = {"rows": rows, "width": width, "rows_per_task": each, "epsilon": epsilon}
    return Routine([x, gamma, beta, y], [job("layer_norm", tasks, **operands, **numbers)])


@register_kernel("layer_norm", "native", float32_only)
def layer_norm(epsilon: float, x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> np.ndarray:
    _layer_norm(x.size // gamma.size, gamma.size, float(epsilon))(
        plain(x), plain(gamma), plain(beta), y := empty(x.shape)
    )
    return y


@remembered
def _layer_norm_gradient(rows: int, width: int, epsilon: float, tasks: int, each: int) -> Routine:
    dy, x, dx = (Buffer(rows * width) for _ in range(3))
    gamma, partials = Buffer(width), Buffer(tasks * 2 * width)
    operands = {"dy": dy.read(), "x": x.read(), "gamma": gamma.read(), "dx": dx.write(), "partials": partials.write()}
    numbers = {"rows": rows, "width": width, "rows_per_task": each, "epsilon": epsilon}
    return Routine([dy, x, gamma, dx, partials], [job("layer_norm_gradient", tasks, **operands, **numbers)])


@register_kernel("layer_norm_gradient", "native", float32_only)
def layer_norm_gradient(epsilon: float, dy: np.ndarray, x: np.ndarray, gamma: np.ndarray) -> tuple[np.ndarray, ...]:
    rows, width = x.size // gamma.size, gamma.size
    tasks, each = share_out(rows, 4 * width, multiple=16)
    dx, partials = empty(x.shape), empty((tasks, 2, width))
    _layer_norm_gradient(rows, width, float(epsilon), tasks, each)(plain(dy), plain(x), plain(gamma), dx, partials)
    return dx, *partials.sum(0)
