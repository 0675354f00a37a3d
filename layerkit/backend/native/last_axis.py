"""The native kernels for layer normalisation and softmax's gradient."""

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.native.machine import empty
from layerkit.backend.native.products import add_partials
from layerkit.backend.native.routine import Buffer, Routine, job, remembered, share_out
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain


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
def _layer_norm_gradient(rows: int, width: int, epsilon: float) -> Routine:
    tasks, each = share_out(rows, 4 * width, multiple=16)
    dy, x, dx = (Buffer(rows * width) for _ in range(3))
    gamma, partials, totals = Buffer(width), Buffer(tasks * 2 * width), Buffer(2 * width)
    operands = {"dy": dy.read(), "x": x.read(), "gamma": gamma.read(), "dx": dx.write(), "partials": partials.write()}
    numbers = {"rows": rows, "width": width, "rows_per_task": each, "epsilon": epsilon}
    jobs = [job("layer_norm_gradient", tasks, **operands, **numbers), add_partials(partials, totals, tasks)]
    return Routine([dy, x, gamma, dx, totals], jobs)


@register_kernel("layer_norm_gradient", "native", float32_only)
def layer_norm_gradient(epsilon: float, dy: np.ndarray, x: np.ndarray, gamma: np.ndarray) -> tuple[np.ndarray, ...]:
    dx, totals = empty(x.shape), empty((2, gamma.size))
    _layer_norm_gradient(x.size // gamma.size, gamma.size, float(epsilon))(
        plain(dy), plain(x), plain(gamma), dx, totals
    )
    return dx, *totals


@remembered
def _softmax_gradient(rows: int, width: int) -> Routine:
    dy, y, dx = (Buffer(rows * width) for _ in range(3))
    tasks, each = share_out(rows, 3 * max(width, 32))
    operands = {"dy": dy.read(), "y": y.read(), "dx": dx.write()}
    return Routine(
        [dy, y, dx], [job("softmax_gradient", tasks, **operands, rows=rows, width=width, rows_per_task=each)]
    )


@register_kernel("softmax_gradient", "native", float32_only)
def softmax_gradient(spec: None, dy: np.ndarray, y: np.ndarray) -> np.ndarray:
    dx = empty(y.shape)
    if y.size:
        _softmax_gradient(y.size // y.shape[-1], y.shape[-1])(plain(dy), plain(y), dx)
    return dx
