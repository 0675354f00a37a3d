"""The cross-entropies. Given the output of a softmax or sigmoid, they work from its logits."""

import warnings
from typing import Any

import numpy as np

from layerkit._common import checks, settings
from layerkit._common.settings import epsilon, standardize_dtype
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record_fused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.backend.dispatch import run
from layerkit.ops.basic.core import as_tensor, floating
from layerkit.ops.basic.elementwise import clip, log, where
from layerkit.ops.basic.reductions import any
from layerkit.ops.basic.shapes import moveaxis, reshape, sum, take_along_axis
from layerkit.ops.nn.activation import log_softmax, softplus

__all__ = ["multi_hot", "one_hot", "binary_crossentropy", "categorical_crossentropy", "sparse_categorical_crossentropy"]


@operation
def one_hot(x: Any, num_classes: int, axis: int = -1, dtype: Any = None, sparse: bool = False) -> Tensor:
    """A new axis with a 1 at each value's index. A value out of range gives zeros."""
    if sparse:
        raise ValueError("Sparse tensors are not supported")
    labels = as_tensor(x).data
    hits = labels[..., None] == namespace(labels).arange(checks.integer("num_classes", num_classes))
    return moveaxis(Tensor(hits.astype(standardize_dtype(dtype))), -1, axis)


def _logits(output: Tensor, activation: str, from_logits: bool, axis: int = -1) -> Tensor | None:
    if output.logits is None or output.logits[0] != activation or axis not in (-1, output.ndim - 1):
        return output if from_logits else None
    if from_logits:
        warnings.warn(
            f"from_logits=True was given the output of a {activation}, which is not logits. Its input is used instead."
            f" Remove either from_logits=True or the {activation}.",
            stacklevel=2,
        )
    return output.logits[1]


def _log_probabilities(output: Tensor, axis: int) -> Tensor:
    return log(clip(output / sum(output, axis, keepdims=True), epsilon(), 1 - epsilon()))


def check_one_hot(target_shape: tuple[Any, ...], output_shape: tuple[Any, ...], axis: int = -1) -> None:
    if target_shape == output_shape and target_shape:
        return
    message = (
        f"categorical_crossentropy expects one-hot targets of the output's shape {output_shape}, got {target_shape}"
    )
    if len(target_shape) < len(output_shape) or (
        len(target_shape) == len(output_shape) > 0 and target_shape[axis] == 1
    ):
        message += ". For integer labels use sparse_categorical_crossentropy"
    raise ValueError(message)


def check_labels(labels: np.ndarray, output_shape: tuple[Any, ...], axis: int = -1, ignored: int | None = None) -> None:
    axis = checks.axis_index(axis, len(output_shape))
    expected = (*output_shape[:axis], *output_shape[axis + 1 :])
    if labels.shape not in (expected, (*expected, 1), (*output_shape[:axis], 1, *output_shape[axis + 1 :])):
        message = (
            f"sparse_categorical_crossentropy expects integer labels of shape {expected} for an output of shape"
            f" {output_shape}, got {labels.shape}"
        )
        raise ValueError(message + ". For one-hot labels use categorical_crossentropy" * (labels.shape == output_shape))
    checks.indices(f"class label for an output of {output_shape[axis]} classes", labels, output_shape[axis], ignored)


@operation
def binary_crossentropy(target: Any, output: Any, from_logits: bool = False) -> Tensor:
    """The cross-entropy of each element, for targets from 0 to 1."""
    output = floating(output)
    target = as_tensor(target, output.dtype)
    if target.shape != output.shape:
        raise ValueError(
            f"binary_crossentropy expects targets of the output's shape {output.shape}, got {target.shape}"
        )
    if (logits := _logits(output, "sigmoid", from_logits)) is not None:
        return target * softplus(-logits) + (1 - target) * softplus(logits)
    output = clip(output, epsilon(), 1 - epsilon())
    return -(target * log(output) + (1 - target) * log(1 - output))


@operation
def categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    """The cross-entropy along an axis, for targets that are one-hot or probabilities."""
    output = floating(output)
    target = as_tensor(target, output.dtype)
    check_one_hot(target.shape, output.shape, axis)
    logits = _logits(output, "softmax", from_logits, axis)
    logarithms = _log_probabilities(output, axis) if logits is None else log_softmax(logits, axis)
    # A class that a logit of minus infinity rules out costs nothing unless it is the target.
    return -sum(target * where((target == 0) & (logarithms == -np.inf), 0, logarithms), axis)


@operation
def sparse_categorical_crossentropy(target: Any, output: Any, from_logits: bool = False, axis: int = -1) -> Tensor:
    """The cross-entropy along an axis, for targets that are class numbers."""
    output, target = floating(output), as_tensor(target)
    check_labels(target.on_host(), output.shape, axis)
    logits, labels = _logits(output, "softmax", from_logits, axis), target.data.astype("int32", copy=False).reshape(-1)
    scores = _log_probabilities(output, axis) if logits is None else logits
    if axis not in (-1, scores.ndim - 1):
        scores = moveaxis(scores, axis, -1)
    rows = scores if scores.ndim == 2 else reshape(scores, (len(labels), scores.shape[-1]))

    def pick(logarithms: Tensor) -> Tensor:
        return -take_along_axis(logarithms, Tensor(labels[:, None]), 1)[:, 0]

    if logits is None:
        losses = pick(rows)
    else:
        values, slopes = run("softmax_crossentropy", None, rows.data, labels)
        losses = record_fused(values, [rows], lambda dy: [slopes * dy[:, None]], lambda x: pick(log_softmax(x)))
    return losses if scores.ndim == 2 else reshape(losses, scores.shape[:-1])


@operation
def multi_hot(
    inputs: Any, num_classes: int | None = None, axis: int = -1, dtype: Any = None, sparse: bool = False, **kwargs: Any
) -> Tensor:
    """A 1 for each class that occurs in a vector, or in each row of a matrix."""
    x, count = as_tensor(inputs, "int32"), kwargs.pop("num_tokens", num_classes)
    checks.refuse_arguments(multi_hot, kwargs)
    return as_tensor(any(one_hot(x, count, axis, "bool", sparse), int(x.ndim > 1)), settings.standardize_dtype(dtype))
