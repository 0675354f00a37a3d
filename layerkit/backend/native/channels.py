"""The native kernels for bias, ReLU, batch normalisation and sums."""

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.geometry import NormSpec
from layerkit.backend.native import machine
from layerkit.backend.native.machine import empty
from layerkit.backend.native.products import add_partials
from layerkit.backend.native.routine import (
    ABSENT,
    Buffer,
    Job,
    Routine,
    ceiling,
    job,
    read,
    remembered,
    share_out,
    write,
)
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain

_MAX_ROWS_PER_TASK = 1024  # beyond which float32 sums lose digits that matter
_FLAT_WIDTH = 64
_MAX_SUMMED_AT_ONCE = 8192  # floats; more go to several tasks


def _matrix(size: int, channels: int) -> tuple[int, dict[str, int]]:
    """The number of tasks, and the fields of a Matrix."""
    rows = size // max(channels, 1)
    each = min(share_out(rows, channels, multiple=8)[1], _MAX_ROWS_PER_TASK)
    return ceiling(rows, each), {"rows": rows, "channels": channels, "rows_per_task": each}


def _width(x: np.ndarray, has_channels: bool) -> int:
    """Without a value for each channel any width will do, and whole vectors do best."""
    return _FLAT_WIDTH if not has_channels and x.size % _FLAT_WIDTH == 0 else x.shape[-1] if x.ndim else 1


def _affine(x: Buffer, y: Buffer, channels: int, vectors: tuple[Buffer | None, ...], relu: bool) -> Job:
    (tasks, matrix), (center, scale, shift) = _matrix(x.size, channels), map(read, vectors)
    fields = {"x": x.read(), "center": center, "scale": scale, "shift": shift, "y": y.write(), **matrix, "relu": relu}
    return Job("affine", tasks, fields, in_place=("y", "x"))


@remembered
def _bias_activation(size: int, channels: int, has_bias: bool, relu: bool) -> Routine:
    x, bias, y = Buffer(size), Buffer(channels) if has_bias else None, Buffer(size)
    return Routine([x, bias, y], [_affine(x, y, channels, (None, None, bias), relu)])


@register_kernel("bias_activation", "native", float32_only)
def bias_activation(relu: bool, x: np.ndarray, bias: np.ndarray | None) -> np.ndarray:
    y, has_bias = empty(x.shape), bias is not None
    _bias_activation(x.size, _width(x, has_bias), has_bias, relu)(plain(x), ABSENT if bias is None else plain(bias), y)
    return y


@remembered
def _rectified_sums(size: int, channels: int, relu: bool, sums: bool) -> Routine:
    tasks, matrix = _matrix(size, channels)
    dy, (y, dx) = Buffer(size), (Buffer(size), Buffer(size)) if relu else (None, None)
    total = Buffer(channels) if sums else None
    partials = total if tasks == 1 or total is None else Buffer(tasks * channels)
    fields = {"dy": dy.read(), "y": read(y), "dx": write(dx), "partials": write(partials), **matrix}
    jobs = [Job("rectified_sums", tasks, fields, in_place=("dx", "dy") if relu else ())]
    if total and partials and partials is not total:
        jobs.append(add_partials(partials, total, tasks))
    return Routine([dy, y, dx, total], jobs)


@register_kernel("bias_activation_gradient", "native", float32_only)
def bias_activation_gradient(
    sum_for_bias: bool, dy: np.ndarray, y: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray | None]:
    dy, channels = plain(dy), _width(dy, sum_for_bias)
    dx, total = dy if y is None else empty(dy.shape), empty((channels,)) if sum_for_bias else None
    rectifying = (ABSENT, ABSENT) if y is None else (plain(y), dx)
    _rectified_sums(dy.size, channels, y is not None, sum_for_bias)(dy, *rectifying, ABSENT if total is None else total)
    return dx, total


def _norm_factors(
    spec: NormSpec, vectors: list[Buffer], bias: Buffer | None, scale: Buffer, shift: Buffer | None
) -> Job:
    """`vectors` are gamma, beta, the mean and the variance."""
    given = dict(zip(("gamma", "beta", "mean", "variance"), map(read, vectors), strict=True))
    results = {"scale": scale.write(), "shift": write(shift)}
    return job("norm_factors", 1, **given, bias=read(bias), **results, channels=scale.size, epsilon=float(spec.epsilon))


@remembered
def _normalize(spec: NormSpec, size: int, channels: int, measures: bool) -> Routine:
    x, y, scale = Buffer(size), Buffer(size), Buffer(channels)
    _, beta, mean, variance = vectors = [Buffer(channels) for _ in range(4)]
    jobs = [_norm_factors(spec, vectors, None, scale, None), _affine(x, y, channels, (mean, scale, beta), spec.relu)]
    return Routine([x, *vectors, y], [*(_measuring(x, mean, variance) if measures else ()), *jobs])


def _measuring(x: Buffer, mean: Buffer, variance: Buffer) -> list[Job]:
    tasks, matrix = _matrix(x.size, mean.size)
    partials, results = Buffer(tasks * 2 * mean.size), {"mean": mean.write(), "variance": variance.write()}
    combining = ceiling(mean.size, machine.isa.lanes)
    return [
        job("moments", tasks, x=x.read(), partials=partials.write(), **matrix),
        job("combine_moments", combining, x=x.read(), partials=partials.read(), **results, **matrix),
    ]


@remembered
def _moments(size: int, channels: int) -> Routine:
    buffers = Buffer(size), Buffer(channels), Buffer(channels)
    return Routine(buffers, _measuring(*buffers))


@register_kernel("moments", "native", float32_only)
def moments(spec: None, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    mean, variance = empty(x.shape[-1:]), empty(x.shape[-1:])
    _moments(x.size, x.shape[-1])(plain(x), mean, variance)
    return mean, variance


@register_kernel("normalize", "native", float32_only)
def normalize(spec: NormSpec, x: np.ndarray, *vectors: np.ndarray) -> np.ndarray:
    y = empty(x.shape)
    _normalize(spec, x.size, x.shape[-1], False)(plain(x), *map(plain, vectors), y)
    return y


@register_kernel("batch_norm", "native", float32_only)
def batch_norm(spec: NormSpec, x: np.ndarray, gamma: np.ndarray, beta: np.ndarray) -> tuple[np.ndarray, ...]:
    y, mean, variance = empty(x.shape), empty(gamma.shape), empty(gamma.shape)
    _normalize(spec, x.size, x.shape[-1], True)(plain(x), plain(gamma), plain(beta), mean, variance, y)
    return y, mean, variance


@remembered
def _norm_gradient(spec: NormSpec, size: int, channels: int, was_measured: bool) -> Routine:
    tasks, matrix = _matrix(size, channels)
    dy, x, dx = Buffer(size), Buffer(size), Buffer(size)
    *vectors, scale, dgamma, dbeta = (Buffer(channels) for _ in range(7))
    _, beta, mean, variance = vectors
    for_gamma, for_beta = Buffer(tasks * channels), Buffer(tasks * channels)
    named = {"dy": dy, "x": x, "mean": mean, "variance": variance, "scale": scale, "beta": beta}
    given = {name: buffer.read() for name, buffer in named.items()}
    numbers = {**matrix, "relu": spec.relu, "epsilon": float(spec.epsilon)}
    share = 1 / max(matrix["rows"], 1) if was_measured else 0.0
    sums = given | {"gamma_partials": for_gamma.write(), "beta_partials": for_beta.write()} | numbers
    gradient = given | {"dgamma": dgamma.read(), "dbeta": dbeta.read(), "dx": dx.write()} | numbers | {"share": share}
    jobs = [
        _norm_factors(spec, vectors, None, scale, None),
        Job("norm_sums", tasks, sums),
        add_partials(for_gamma, dgamma, tasks),
        add_partials(for_beta, dbeta, tasks),
        Job("norm_gradient", tasks, gradient, scratch=channels, in_place=("dx", "dy")),
    ]
    return Routine([dy, x, *vectors, dx, dgamma, dbeta], jobs)


def _run_norm_gradient(spec: NormSpec, arrays: tuple[np.ndarray, ...], was_measured: bool) -> tuple[np.ndarray, ...]:
    shape = arrays[0].shape
    results = empty(shape), empty(shape[-1:]), empty(shape[-1:])
    _norm_gradient(spec, arrays[0].size, shape[-1], was_measured)(*map(plain, arrays), *results)
    return results


@register_kernel("batch_norm_gradient", "native", float32_only)
def batch_norm_gradient(spec: NormSpec, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return _run_norm_gradient(spec, arrays, True)


@register_kernel("normalize_gradient", "native", float32_only)
def normalize_gradient(spec: NormSpec, *arrays: np.ndarray) -> tuple[np.ndarray, ...]:
    return _run_norm_gradient(spec, arrays, False)


@remembered
def _fold_norm(spec: NormSpec, size: int, channels: int, has_bias: bool) -> Routine:
    kernel, folded, bias = Buffer(size), Buffer(size), Buffer(channels) if has_bias else None
    *vectors, scale, shift = (Buffer(channels) for _ in range(6))
    jobs = [
        _norm_factors(spec, vectors, bias, scale, shift),
        _affine(kernel, folded, channels, (None, scale, None), False),
    ]
    return Routine([kernel, bias, *vectors, folded, shift], jobs)


@register_kernel("fold_norm", "native", float32_only)
def fold_norm(
    spec: NormSpec, kernel: np.ndarray, bias: np.ndarray | None, *vectors: np.ndarray
) -> tuple[np.ndarray, ...]:
    results = empty(kernel.shape), empty(vectors[0].shape)
    routine = _fold_norm(spec, kernel.size, vectors[0].size, bias is not None)
    routine(plain(kernel), ABSENT if bias is None else plain(bias), *map(plain, vectors), *results)
    return results


@remembered
def _sums(samples: int, steps: int, channels: int, factor: float) -> Routine:
    x, y = Buffer(samples * steps * channels), Buffer(samples * channels)
    if factor == 1 and (channels == 1 or steps * channels <= _MAX_SUMMED_AT_ONCE):
        tasks, each = share_out(samples, steps * channels)
        sizes = {"groups": samples, "terms": steps, "width": channels, "groups_per_task": each}
        return Routine([x, y], [job("axis_sums", tasks, x=x.read(), y=y.write(), **sizes)])
    tasks, matrix = _matrix(steps * channels, channels)
    partials = Buffer(samples * tasks * channels)
    sums = job("sample_sums", samples * tasks, x=x.read(), partials=partials.write(), **matrix, tasks_per_sample=tasks)
    return Routine([x, y], [sums, add_partials(partials, y, tasks, samples, factor)])


@register_kernel("sum", "native", float32_only)
def sum_steps(spec: None, x: np.ndarray) -> np.ndarray:
    _sums(*x.shape, 1.0)(plain(x), y := empty((len(x), x.shape[2])))
    return y


@register_kernel("global_average", "native", float32_only)
def global_average(spec: None, x: np.ndarray) -> np.ndarray:
    _sums(*x.shape, 1 / max(x.shape[1], 1))(plain(x), y := empty((len(x), x.shape[2])))
    return y
