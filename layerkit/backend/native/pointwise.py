"""The native kernels that treat each element, or each row, on its own."""

import struct

import numpy as np

from layerkit.backend.dispatch import register_kernel
from layerkit.backend.matmul.random import Key, drop_threshold
from layerkit.backend.native.machine import INT, empty
from layerkit.backend.native.routine import ABSENT, Buffer, Job, Routine, job, read, remembered, share_out, write
from layerkit.backend.native.support import float32_only
from layerkit.backend.native.views import plain


def over_elements(kernel: str, size: int, cost: int, operands: dict[str, object], **numbers: float) -> Job:
    """`cost` is the work for an element, in floats read or written."""
    tasks, each = share_out(size, cost, multiple=16)
    return Job(kernel, tasks, {**operands, "size": size, "floats_per_task": each, **numbers})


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
