"""Preparing labels and sequences."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.settings import floatx
from layerkit.ops.nn import normalization


def to_categorical(x: Any, num_classes: int | None = None) -> np.ndarray:
    """One-hot rows for class numbers. `num_classes` defaults to the largest number plus 1."""
    labels = np.asarray(x)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    if labels.dtype.kind in "USO":  # labels read from a text file
        labels = labels.astype(float)
    if num_classes is None:
        num_classes = int(np.max(labels, initial=0, where=np.isfinite(labels))) + 1
    checks.indices("class label", labels, checks.integer("num_classes", num_classes))
    return (labels[..., None] == np.arange(num_classes)).astype(floatx())


def normalize(x: Any, axis: int | None = -1, order: int = 2) -> Any:
    """Scales to a norm of 1 along an axis. Zeros stay zeros."""
    if ops.is_tensor(x):
        return normalization.normalize(x, axis, order)
    norms = np.linalg.norm(x, order, axis, keepdims=True)
    return x / np.where(norms == 0, 1, norms)


def pad_sequences(
    sequences: Iterable[Any],
    maxlen: int | None = None,
    dtype: Any = "int32",
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> np.ndarray:
    """An array `(samples, maxlen, ...)` of sequences padded with `value`, or cut, at the "pre" or "post" end."""
    check_choice("padding", padding, ("pre", "post"))
    check_choice("truncating", truncating, ("pre", "post"))
    rows = list(sequences)
    if wrong := [row for row in rows if not isinstance(row, Sized)]:
        raise ValueError(f"sequences must be a list of sequences, but one of them is {wrong[0]!r}")
    width = max(map(len, rows), default=0) if maxlen is None else checks.integer("maxlen", maxlen, 0)
    is_text = np.dtype(dtype).kind in "USO"
    if isinstance(value, str) and not is_text:
        raise ValueError(f"A value of {value!r} needs dtype=object, got dtype={dtype!r}")
    step_shape = next((np.shape(row[0]) for row in rows if len(row)), ())
    padded = np.full((len(rows), width, *step_shape), value, object if is_text else dtype)
    for index, row in enumerate(rows):
        if not (length := min(len(row), width)):
            continue
        kept = np.asarray(row[len(row) - length :] if truncating == "pre" else row[:length], padded.dtype)
        if kept.shape[1:] != step_shape:
            raise ValueError(f"Expected steps of shape {step_shape}, but sequence {index} has {kept.shape[1:]}")
        padded[index, slice(width - length, None) if padding == "pre" else slice(length)] = kept
    return padded.astype(dtype, copy=False)
