"""How often the prediction is right."""

from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.losses.loss import paired
from layerkit.metrics.means import MeanMetricWrapper
from layerkit.ops.basic.core import as_tensor, floating

__all__ = [
    "Accuracy", "BinaryAccuracy", "CategoricalAccuracy", "SparseCategoricalAccuracy", "binary_accuracy",
    "categorical_accuracy", "sparse_categorical_accuracy", "TopKCategoricalAccuracy", "SparseTopKCategoricalAccuracy",
    "top_k_categorical_accuracy", "sparse_top_k_categorical_accuracy",
]  # fmt: skip


def _equality(y_true: Any, y_pred: Any) -> Tensor:
    return floating(ops.equal(*paired(y_true, y_pred)))


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    """1 where the output is on the target's side of `threshold`, and 0 elsewhere."""
    return _equality(y_true, as_tensor(y_pred) > threshold)


def _one_hot_labels(kind: str, y_true: Any, y_pred: Tensor) -> Array:
    if (y_true := as_tensor(y_true)).shape != y_pred.shape:
        raise ValueError(
            f"{kind} expects one-hot targets of the output's shape {y_pred.shape}, got {y_true.shape}."
            f" For integer labels use sparse_{kind}"
        )
    return y_true.data.argmax(-1)


def _sparse_labels(kind: str, y_true: Any, y_pred: Tensor) -> Array:
    expected = y_pred.shape[:-1]
    if (y_true := as_tensor(y_true)).shape not in (expected, (*expected, 1)):
        raise ValueError(
            f"sparse_{kind} expects integer labels of shape {expected}, got {y_true.shape}."
            f" For one-hot labels use {kind}"
        )
    return y_true.data.reshape(expected)


def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 for each sample whose largest output is its one-hot target's class."""
    y_pred = as_tensor(y_pred)
    return floating(Tensor(_one_hot_labels("categorical_accuracy", y_true, y_pred) == y_pred.data.argmax(-1)))


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 for each sample whose largest output is at its label."""
    y_pred = as_tensor(y_pred)
    return floating(Tensor(_sparse_labels("categorical_accuracy", y_true, y_pred) == y_pred.data.argmax(-1)))


def _in_top_k(labels: Array, scores: Array, k: int) -> Tensor:
    """A tie for the last place counts. A label that the loss ignores, and so may be out of range, is a miss."""
    xp = namespace(scores)
    is_own = labels[..., None] == xp.arange(scores.shape[-1])
    own = xp.where(is_own, scores, 0).sum(-1, keepdims=True)
    is_scored = (is_own & (scores == scores)).any(-1)
    return floating(Tensor(((scores > own).sum(-1) < checks.integer("k", k)) & is_scored))


def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    """1 for each sample whose one-hot target's class is among its `k` largest outputs."""
    y_pred = as_tensor(y_pred)
    return _in_top_k(_one_hot_labels("top_k_categorical_accuracy", y_true, y_pred), y_pred.data, k)


def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5, from_sorted_ids: bool = False) -> Tensor:
    """1 for each sample whose label is among its `k` largest outputs, or with `from_sorted_ids` its `k` first."""
    y_pred = as_tensor(y_pred)
    labels = _sparse_labels("top_k_categorical_accuracy", y_true, y_pred)
    if from_sorted_ids:
        return floating(Tensor((labels[..., None] == y_pred.data[..., :k]).any(-1)))
    return _in_top_k(labels, y_pred.data, k)


class Accuracy(MeanMetricWrapper):
    """How often the outputs equal the targets exactly."""

    def __init__(self, name: str = "accuracy", dtype: Any = None) -> None:
        super().__init__(_equality, name, dtype)


class BinaryAccuracy(MeanMetricWrapper):
    """The mean of `binary_accuracy`."""

    def __init__(self, name: str = "binary_accuracy", dtype: Any = None, threshold: float = 0.5) -> None:
        super().__init__(binary_accuracy, name, dtype, threshold=threshold)


class CategoricalAccuracy(MeanMetricWrapper):
    """The mean of `categorical_accuracy`."""

    def __init__(self, name: str = "categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(categorical_accuracy, name, dtype)


class SparseCategoricalAccuracy(MeanMetricWrapper):
    """The mean of `sparse_categorical_accuracy`."""

    def __init__(self, name: str = "sparse_categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(sparse_categorical_accuracy, name, dtype)


class TopKCategoricalAccuracy(MeanMetricWrapper):
    """The mean of `top_k_categorical_accuracy`."""

    def __init__(self, k: int = 5, name: str = "top_k_categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(top_k_categorical_accuracy, name, dtype, k=checks.integer("k", k))


class SparseTopKCategoricalAccuracy(MeanMetricWrapper):
    """The mean of `sparse_top_k_categorical_accuracy`."""

    _own_arguments = ("from_sorted_ids",)  # only the newest versions of Keras have it

    def __init__(self, k: int = 5, name: str | None = None, dtype: Any = None, from_sorted_ids: bool = False) -> None:
        options = {"k": checks.integer("k", k), "from_sorted_ids": from_sorted_ids}
        super().__init__(sparse_top_k_categorical_accuracy, name, dtype, **options)
