"""How often the prediction is right."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.losses.loss import paired
from layerkit.metrics.means import MeanMetricWrapper
from layerkit.metrics.totals import ARGUMENTS
from layerkit.ops.basic.core import as_tensor, floating

__all__ = [
    "Accuracy", "BinaryAccuracy", "CategoricalAccuracy", "SparseCategoricalAccuracy", "binary_accuracy",
    "categorical_accuracy", "sparse_categorical_accuracy", "TopKCategoricalAccuracy", "SparseTopKCategoricalAccuracy",
    "top_k_categorical_accuracy", "sparse_top_k_categorical_accuracy",
]  # fmt: skip


def _equality(y_true: Any, y_pred: Any) -> Tensor:
    return floating(ops.equal(*paired(y_true, y_pred)))


@shares_arguments(ARGUMENTS)
def binary_accuracy(y_true: Any, y_pred: Any, threshold: float = 0.5) -> Tensor:
    """1 where the output is on the target's side of `threshold`, and 0 elsewhere.

    Args:
        threshold: An output above it stands for 1.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.binary_accuracy([1, 1, 0], [0.9, 0.4, 0.4]).tolist()
        [1.0, 0.0, 1.0]
    """
    return _equality(y_true, as_tensor(y_pred) > threshold)


def _refuse_one_class(kind: str, y_pred: Tensor) -> None:
    if y_pred.shape[-1:] == (1,):
        raise ValueError(
            f"{kind} always chooses class 0 from an output of shape {y_pred.shape}."
            " Use binary_accuracy, or give the output a unit for each class"
        )


def _one_hot_labels(kind: str, y_true: Any, y_pred: Tensor) -> Array:
    """Class numbers, with -1 for a row of zeros."""
    if (y_true := as_tensor(y_true)).shape != y_pred.shape:
        raise ValueError(
            f"{kind} expects one-hot targets of the output's shape {y_pred.shape}, got {y_true.shape}."
            f" For integer labels use sparse_{kind}"
        )
    _refuse_one_class(kind, y_pred)
    return namespace(y_true.data).where(y_true.data.any(-1), y_true.data.argmax(-1), -1)


def _sparse_labels(kind: str, y_true: Any, y_pred: Tensor) -> Array:
    expected = y_pred.shape[:-1]
    if (y_true := as_tensor(y_true)).shape not in (expected, (*expected, 1)):
        raise ValueError(
            f"sparse_{kind} expects integer labels of shape {expected}, got {y_true.shape}."
            f" For one-hot labels use {kind}"
        )
    return y_true.data.reshape(expected)


def _scored(hits: Array, labels: Array, classes: int) -> Tensor:
    """Ones and zeros, masked where the label is void: no class has its number, so no output could be right."""
    is_class = (labels >= 0) & (labels < classes)
    is_plain = isinstance(is_class, np.ndarray) and is_class.all()  # a GPU is not asked, which would mean waiting
    return floating(Tensor(hits)).with_mask(None if is_plain else Tensor(is_class))


@shares_arguments(ARGUMENTS)
def categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 for each sample whose largest output is its one-hot target's class. A target of zeros is masked.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.categorical_accuracy([[0, 1, 0], [1, 0, 0]], [[0.2, 0.5, 0.3], [0.1, 0.6, 0.3]]).tolist()
        [1.0, 0.0]
    """
    y_pred = as_tensor(y_pred)
    labels = _one_hot_labels("categorical_accuracy", y_true, y_pred)
    return _scored(labels == y_pred.data.argmax(-1), labels, y_pred.shape[-1])


@shares_arguments(ARGUMENTS)
def sparse_categorical_accuracy(y_true: Any, y_pred: Any) -> Tensor:
    """1 for each sample whose largest output is at its label. A label such as -1 or 255, of no class, is masked.

    Args:
        y_true: Class numbers, in the shape of the outputs without the last axis.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.sparse_categorical_accuracy([1, 0], [[0.2, 0.5, 0.3], [0.1, 0.6, 0.3]]).tolist()
        [1.0, 0.0]
    """
    y_pred = as_tensor(y_pred)
    labels = _sparse_labels("categorical_accuracy", y_true, y_pred)
    _refuse_one_class("sparse_categorical_accuracy", y_pred)
    return _scored(labels == y_pred.data.argmax(-1), labels, y_pred.shape[-1])


def fitting_accuracy(y_true: Tensor, y_pred: Tensor, is_binary: bool = False) -> Tensor:
    """Binary, categorical or sparse accuracy, by the shapes and by whether the outputs are known to be independent."""
    if y_pred.logits and y_pred.logits[0] == "softmax":
        is_binary = False  # its outputs exclude each other, whatever the loss
    if y_pred.shape == y_true.shape and (is_binary or y_pred.ndim == 1 or y_pred.shape[-1] == 1):
        return binary_accuracy(y_true, y_pred)
    return (categorical_accuracy if y_true.shape == y_pred.shape else sparse_categorical_accuracy)(y_true, y_pred)


def _exact_accuracy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    if y_pred.logits is None:  # an average of probabilities, say, is known only by its values
        scores, labels = y_pred.data, as_tensor(y_true).data
        are_scores = ((scores >= 0) & (scores <= 1)).all() and (scores % 1).any() and not (labels % 1).any()
        if not are_scores:
            return _equality(y_true, y_pred)
        return fitting_accuracy(y_true, y_pred, bool(abs(scores.sum(-1) - 1).max() > 1e-3))
    return fitting_accuracy(y_true, y_pred, y_pred.logits[0] == "sigmoid")  # a probability never equals its target


def _in_top_k(labels: Array, scores: Array, k: int) -> Tensor:
    """A tie for the last place counts."""
    xp = namespace(scores)
    is_own = labels[..., None] == xp.arange(scores.shape[-1])
    own = xp.where(is_own, scores, 0).sum(-1, keepdims=True)
    is_scored = (is_own & (scores == scores)).any(-1)
    return _scored(((scores > own).sum(-1) < checks.integer("k", k)) & is_scored, labels, scores.shape[-1])


@shares_arguments(ARGUMENTS)
def top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5) -> Tensor:
    """1 for each sample whose one-hot target's class is among its `k` largest outputs.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.top_k_categorical_accuracy([[0, 0, 1]], [[0.2, 0.5, 0.3]], k=2).tolist()
        [1.0]
    """
    y_pred = as_tensor(y_pred)
    return _in_top_k(_one_hot_labels("top_k_categorical_accuracy", y_true, y_pred), y_pred.data, k)


@shares_arguments(ARGUMENTS)
def sparse_top_k_categorical_accuracy(y_true: Any, y_pred: Any, k: int = 5, from_sorted_ids: bool = False) -> Tensor:
    """1 for each sample whose label is among its `k` largest outputs.

    Args:
        y_true: Class numbers, in the shape of the outputs without the last axis.
        from_sorted_ids: Whether the outputs are class numbers, best first, and not scores.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.sparse_top_k_categorical_accuracy([2, 0], [[0.2, 0.5, 0.3], [0.1, 0.6, 0.3]], k=2).tolist()
        [1.0, 0.0]
    """
    y_pred = as_tensor(y_pred)
    labels = _sparse_labels("top_k_categorical_accuracy", y_true, y_pred)
    if from_sorted_ids:
        return floating(Tensor((labels[..., None] == y_pred.data[..., :k]).any(-1)))
    return _in_top_k(labels, y_pred.data, k)


class Accuracy(MeanMetricWrapper):
    """How often the outputs equal the targets. Those of a sigmoid or softmax are first turned into classes.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.Accuracy()([1, 2, 3, 4], [1, 2, 3, 0]).tolist()
        0.75
    """

    _takes_probabilities = _takes_classes_last = True

    def __init__(self, name: str = "accuracy", dtype: Any = None) -> None:
        super().__init__(_exact_accuracy, name, dtype)


class BinaryAccuracy(MeanMetricWrapper):
    """The mean of `binary_accuracy`.

    Args:
        threshold: An output above it stands for 1. Between 0 and 1 it is a probability, even beside a loss of logits.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.BinaryAccuracy(threshold=0.3)([1, 1, 0, 0], [0.9, 0.4, 0.4, 0.1]).tolist()
        0.75
    """

    threshold: float

    def __init__(self, name: str = "binary_accuracy", dtype: Any = None, threshold: float = 0.5) -> None:
        super().__init__(binary_accuracy, name, dtype, threshold=threshold)

    @property
    def _takes_probabilities(self) -> bool:  # type: ignore[override]
        return 0 < float(self.threshold) < 1


class FittingAccuracy(MeanMetricWrapper):
    """What "accuracy" means in `compile`, beside a loss with this kind of `targets`."""

    _takes_classes_last = True

    def __init__(self, name: str = "accuracy", dtype: Any = None, targets: str | None = None) -> None:
        super().__init__(fitting_accuracy, name, dtype, is_binary=targets in ("binary", "signs"))
        self._takes_probabilities = targets not in ("one-hot", "labels")  # the largest logit is the likeliest class


class _OfClasses(MeanMetricWrapper):
    _takes_classes_last = True


class CategoricalAccuracy(_OfClasses):
    """The mean of `categorical_accuracy`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.CategoricalAccuracy()([[0, 1, 0], [1, 0, 0]], [[0.2, 0.5, 0.3], [0.1, 0.6, 0.3]]).tolist()
        0.5
    """

    def __init__(self, name: str = "categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(categorical_accuracy, name, dtype)


class SparseCategoricalAccuracy(_OfClasses):
    """The mean of `sparse_categorical_accuracy`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.SparseCategoricalAccuracy()([1, 255], [[0.2, 0.5, 0.3], [0.1, 0.6, 0.3]]).tolist()
        1.0
    """

    def __init__(self, name: str = "sparse_categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(sparse_categorical_accuracy, name, dtype)


class TopKCategoricalAccuracy(_OfClasses):
    """The mean of `top_k_categorical_accuracy`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.TopKCategoricalAccuracy(k=2)([[0, 0, 1], [1, 0, 0]], [[0.2, 0.5, 0.3], [0.1, 0.6, 0.3]]).tolist()
        0.5
    """

    def __init__(self, k: int = 5, name: str = "top_k_categorical_accuracy", dtype: Any = None) -> None:
        super().__init__(top_k_categorical_accuracy, name, dtype, k=checks.integer("k", k))


class SparseTopKCategoricalAccuracy(_OfClasses):
    """The mean of `sparse_top_k_categorical_accuracy`.

    Args:
        from_sorted_ids: Whether the outputs are class numbers, best first, and not scores.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.SparseTopKCategoricalAccuracy(k=2)([2, 0], [[0.2, 0.5, 0.3], [0.1, 0.6, 0.3]]).tolist()
        0.5
    """

    _own_arguments = ("from_sorted_ids",)  # only the newest versions of Keras have it

    def __init__(self, k: int = 5, name: str | None = None, dtype: Any = None, from_sorted_ids: bool = False) -> None:
        options = {"k": checks.integer("k", k), "from_sorted_ids": from_sorted_ids}
        super().__init__(sparse_top_k_categorical_accuracy, name, dtype, **options)
