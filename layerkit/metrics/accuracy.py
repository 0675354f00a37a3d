"""How often the prediction is right."""

from typing import Any

from layerkit import ops
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import paired
from layerkit.metrics.means import MeanMetricWrapper
from layerkit.ops.core import as_tensor, floating

__all__ = [
    "Accuracy", "BinaryAccuracy", "CategoricalAccuracy", "SparseCategoricalAccuracy", "binary_accuracy",
    "categorical_accuracy", "sparse_categorical_accuracy",
]  # fmt: skip


def _equality(y_true: Any, y_pred: Any) -> Tensor:
    return floating(ops.equal(*paired(y_true, y_pred)))


def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    """1 where the output is on the target's side of `threshold`, and 0 elsewhere."""
    return _equality(y_true, as_tensor(y_pred) > threshold)


def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 for each sample whose largest output is its one-hot target's class."""
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    if y_true.shape != y_pred.shape:
        raise ValueError(
            f"categorical_accuracy expects one-hot targets of the output's shape {y_pred.shape}, got {y_true.shape}."
            " For integer labels use sparse_categorical_accuracy"
        )
    return floating(Tensor(y_true.data.argmax(-1) == y_pred.data.argmax(-1)))


def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 for each sample whose largest output is at its label."""
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    expected = y_pred.shape[:-1]
    if y_true.shape not in (expected, (*expected, 1)):
        raise ValueError(
            f"sparse_categorical_accuracy expects integer labels of shape {expected}, got {y_true.shape}."
            " For one-hot labels use categorical_accuracy"
        )
    return floating(Tensor(y_true.data.reshape(expected) == y_pred.data.argmax(-1)))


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
