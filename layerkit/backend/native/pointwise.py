"""The native kernels that treat each element, or each row, on its own."""

import struct

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.matmul.random import Key, drop_threshold
from layerkit.backend.native.machine import INT, empty, plain
from layerkit.backend.native.routine import ABSENT, Buffer, Job, Routine, job, read, remembered, share_out, write
from layerkit.backend.native.support import float32_only

_BLEND, _RECTIFIED_SUM, _PRODUCT, _TANH, _TANH_GRADIENT, _SIGMOID, _SIGMOID_GRADIENT = range(7)
_ACTIVATIONS = ("relu6", "hard_sigmoid", "hard_silu", "silu", "gelu", "gelu_by_tanh")


def over_elements(kernel: str, size: int, cost: int, operands: dict[str, object], **numbers: float) -> Job:
    """`cost` is the work for an element, in floats read or written."""
    tasks, each = share_out(size, cost, multiple=16)
    return Job(kernel, tasks, {**operands, "size": size, "floats_per_task": each, **numbers})


@remembered
def _map_routine(operation: int, size: int, is_binary: bool, a_weight: float, b_weight: float) -> Routine:
    a, b, y = Buffer(size), Buffer(size) if is_binary else None, Buffer(size)
    numbers = {"operation": operation, "a_weight": a_weight, "b_weight": b_weight}
    return Routine([a, b, y], [over_elements("map", size, 2, {"a": a.read(), "b": read(b), "y": y.write()}, **numbers)])


def _map(
    operation: int, a: np.ndarray, b: np.ndarray | None = None, weights: tuple[float, float] = (1.0, 1.0)
) -> np.ndarray:
    y = empty(a.shape)
    _map_routine(operation, a.size, b is not None, *weights)(plain(a), ABSENT if b is None else plain(b), y)
    return y


@register_kernel("moving_average", "native", float32_only)
def moving_average(momentum: float, average: np.ndarray, value: np.ndarray) -> np.ndarray:
    return _map(_BLEND, average, value, (float(momentum), 1 - float(momentum)))


@register_kernel("add", "native", float32_only)
def add(spec: None, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _map(_BLEND, a, b)


@register_kernel("scale_shift", "native", float32_only)
def scale_shift(numbers: tuple[float, float], x: np.ndarray) -> np.ndarray:
    return _map(_BLEND, x, None, numbers)


def _register_map(name: str, operation: int) -> None:
    register_kernel(name, "native", float32_only)(lambda spec, *arrays: _map(operation, *arrays))


_register_map("rectified_sum", _RECTIFIED_SUM)
_register_map("multiply", _PRODUCT)
_register_map("tanh", _TANH)
_register_map("tanh_gradient", _TANH_GRADIENT)
_register_map("sigmoid", _SIGMOID)
_register_map("sigmoid_gradient", _SIGMOID_GRADIENT)


@remembered
def _activation(function: str, size: int, is_gradient: bool) -> Routine:
    x, dy, y = Buffer(size), Buffer(size) if is_gradient else None, Buffer(size)
    operands: dict[str, object] = {"x": x.read(), "dy": read(dy), "y": y.write()}
    return Routine([x, dy, y], [over_elements("activation", size, 3, operands, function=_ACTIVATIONS.index(function))])


@register_kernel("activation", "native", float32_only)
def activation(function: str, x: np.ndarray) -> np.ndarray:
    _activation(function, x.size, False)(plain(x), ABSENT, y := empty(x.shape))
    return y


@register_kernel("activation_gradient", "native", float32_only)
def activation_gradient(function: str, dy: np.ndarray, x: np.ndarray) -> np.ndarray:
    _activation(function, x.size, True)(plain(x), plain(dy), dx := empty(x.shape))
    return dx


@remembered
def _dropout(size: int, rate: float) -> Routine:
    x, key, y = Buffer(size), Buffer(2), Buffer(size)
    operands = {"x": x.read(), "key": key.read(), "y": y.write()}
    dropping = over_elements("dropout", size, 2, {**operands}, threshold=drop_threshold(rate), factor=1 / (1 - rate))
    return Routine([x, key, y], [dropping])


def key_words(key: Key) -> bytes:
    first, second, start = key
    return struct.pack("2I", (first + start) & 0xFFFFFFFF, second)


@register_kernel("dropout", "native", float32_only)
def dropout(spec: None, x: np.ndarray, rate: float, key: Key) -> np.ndarray:
    y = empty(x.shape)
    _dropout(x.size, rate)(plain(x), key_words(key), y)
    return y


@remembered
def _softmax(rows: int, classes: int, has_labels: bool) -> Routine:
    x, y = Buffer(rows * classes), Buffer(rows * classes)
    labels, losses = (Buffer(rows), Buffer(rows)) if has_labels else (None, None)
    tasks, each = share_out(rows, 4 * max(classes, 32))
    operands = {"x": x.read(), "labels": read(labels), "y": y.write(), "losses": write(losses)}
    return Routine(
        [x, labels, y, losses], [job("softmax", tasks, **operands, rows=rows, classes=classes, rows_per_task=each)]
    )


@register_kernel("softmax", "native", float32_only)
def softmax(spec: None, x: np.ndarray) -> np.ndarray:
    y = empty(x.shape)
    if x.size:
        _softmax(x.size // x.shape[-1], x.shape[-1], False)(plain(x), ABSENT, y, ABSENT)
    return y


@register_kernel("softmax_crossentropy", "native", float32_only)
def softmax_crossentropy(spec: None, logits: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    losses, slopes = empty(labels.shape), empty(logits.shape)
    if _softmax(*logits.shape, True)(plain(logits), plain(labels, INT), slopes, losses):
        raise ValueError(f"expected class labels from 0 to {logits.shape[1] - 1}, got {labels.min()} to {labels.max()}")
    return losses, slopes
