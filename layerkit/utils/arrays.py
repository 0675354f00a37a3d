"""Preparing labels and sequences."""

from collections.abc import Iterable, Sized
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.settings import floatx
from layerkit.ops.nn import normalization


def to_categorical(x: Any, num_classes: int | None = None) -> Any:
    """One-hot rows for class numbers: a tensor for a tensor, and otherwise an array.

    Args:
        x: Whole numbers from 0. A last axis of size 1 is dropped.
        num_classes: The length of a row. By default, the largest number plus 1.

    Examples:
        >>> from layerkit import utils
        >>> utils.to_categorical([2, 0]).tolist()
        [[0.0, 0.0, 1.0], [1.0, 0.0, 0.0]]
    """
    labels = np.asarray(x)
    if labels.ndim > 1 and labels.shape[-1] == 1:
        labels = labels[..., 0]
    if labels.dtype.kind in "USO":  # labels read from a text file
        labels = labels.astype(float)
    if num_classes is None:
        num_classes = int(np.max(labels, initial=0, where=np.isfinite(labels))) + 1
    checks.indices("class label", labels, checks.integer("num_classes", num_classes))
    rows = (labels[..., None] == np.arange(num_classes)).astype(floatx())
    return ops.convert_to_tensor(rows) if ops.is_tensor(x) else rows


def normalize(x: Any, axis: int | None = -1, order: int = 2) -> Any:
    """Scales to a norm of 1 along an axis. Zeros stay zeros.

    Args:
        x: An array or a tensor.
        axis: The axis, or None for the whole.
        order: Which norm: 2 is the length, and 1 the sum of the magnitudes.

    Examples:
        >>> from layerkit import utils
        >>> utils.normalize(np.array([[3, 4], [0, 0]])).tolist()
        [[0.6, 0.8], [0.0, 0.0]]
    """
    if ops.is_tensor(x):
        return normalization.normalize(x, axis, order)
    norms = np.linalg.norm(x, order, axis, keepdims=True)
    return x / np.where(norms == 0, 1, norms)


def pad_sequences(
    sequences: Iterable[Any],
    maxlen: int | None = None,
    dtype: Any = None,
    padding: str = "pre",
    truncating: str = "pre",
    value: Any = 0.0,
) -> np.ndarray:
    """An array `(samples, maxlen, ...)` of sequences that are padded or cut to one length.

    Args:
        sequences: A list of sequences, whose steps have one shape.
        maxlen: The length. By default, that of the longest.
        dtype: By default int32, or a type that holds the values if that does not. One that would change them raises.
        padding: Where the padding goes: "pre" or "post".
        truncating: Which end is cut off: "pre" or "post".
        value: What to pad with.

    Examples:
        >>> from layerkit import utils
        >>> utils.pad_sequences([[1, 2, 3], [4]], maxlen=2).tolist()
        [[2, 3], [0, 4]]
    """
    check_choice("padding", padding, ("pre", "post"))
    check_choice("truncating", truncating, ("pre", "post"))
    rows = list(sequences)
    if wrong := [row for row in rows if not isinstance(row, Sized)]:
        raise ValueError(f"sequences must be a list of sequences, but one of them is {wrong[0]!r}")
    width = max(map(len, rows), default=0) if maxlen is None else checks.integer("maxlen", maxlen, 0)
    is_text = dtype is not None and np.dtype(dtype).kind in "USO"
    if isinstance(value, str) and not is_text:
        raise ValueError(f"A value of {value!r} needs dtype=object, got dtype={dtype!r}")
    cut_rows = (row[max(len(row) - width, 0) :] if truncating == "pre" else row[:width] for row in rows)
    kept = {index: np.asarray(row, object if is_text else None) for index, row in enumerate(cut_rows) if len(row)}
    if not is_text:  # numbers may have been read from a text file
        kept = {index: row.astype(float) if row.dtype.kind in "USO" else row for index, row in kept.items()}
        filling = int(value) if np.ndim(value) == 0 and float(value).is_integer() else value  # 0.0 would make floats
        dtype = _holding(np.concatenate([np.ravel(part) for part in (filling, *kept.values())]), dtype)
    step_shape = next((np.shape(row[0]) for row in rows if len(row)), ())
    padded = np.full((len(rows), width, *step_shape), value, object if is_text else dtype)
    for index, row in kept.items():
        if row.shape[1:] != step_shape:
            raise ValueError(f"Expected steps of shape {step_shape}, but sequence {index} has {row.shape[1:]}")
        padded[index, slice(width - len(row), None) if padding == "pre" else slice(len(row))] = row
    return padded.astype(dtype, copy=False)


def _holding(values: np.ndarray, dtype: Any) -> np.dtype:
    """`dtype` once it is known to hold the values, or without one the first of the usual types that does."""
    for candidate in map(np.dtype, ("int32", "int64", floatx()) if dtype is None else (dtype,)):
        if candidate.kind not in "biu":
            return candidate
        with np.errstate(invalid="ignore"):
            lost = values[values.astype(candidate) != values]
        if not lost.size:
            return candidate
    raise ValueError(f"dtype={dtype!r} cannot hold the value {lost[0]}. Leave dtype out, or round the values first")
