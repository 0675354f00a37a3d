"""Losses that want a margin between right and wrong: the hinges, and the circle loss for embeddings."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import ARGUMENTS, LossFunctionWrapper, PlainLoss, mean_of, paired
from layerkit.ops.basic.core import as_tensor, floating

__all__ = [
    "Hinge", "SquaredHinge", "CategoricalHinge", "Circle", "hinge", "squared_hinge", "categorical_hinge", "circle",
]  # fmt: skip


def _shortfalls(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = paired(y_true, y_pred)
    is_binary = Tensor(((y_true.data == 0) | (y_true.data == 1)).all())
    return ops.maximum(1 - ops.where(is_binary, 2 * y_true - 1, y_true) * y_pred, 0)


@shares_arguments(ARGUMENTS)
def hinge(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of `max(1 - y_true * y_pred, 0)` along the last axis. Targets are -1 and 1, or 0 and 1.

    Examples:
        >>> from layerkit import losses
        >>> losses.hinge([[1], [-1]], [[3], [2]]).tolist()
        [0.0, 3.0]
    """
    return mean_of(_shortfalls(y_true, y_pred), y_pred)


@shares_arguments(ARGUMENTS)
def squared_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """`hinge`, with each term squared.

    Examples:
        >>> from layerkit import losses
        >>> losses.squared_hinge([[1], [-1]], [[3], [2]]).tolist()
        [0.0, 9.0]
    """
    return mean_of(ops.square(_shortfalls(y_true, y_pred)), y_pred)


@shares_arguments(ARGUMENTS)
def categorical_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """By how much the one-hot target's score fails to beat the best other score, and zero, by 1.

    Examples:
        >>> from layerkit import losses
        >>> losses.categorical_hinge([[0, 1], [0, 1]], [[1, 3], [2, 1]]).tolist()
        [0.0, 2.0]
    """
    y_true, y_pred = paired(y_true, y_pred)
    return ops.maximum(1 + ops.max((1 - y_true) * y_pred, -1) - ops.sum(y_true * y_pred, -1), 0)


def circle(
    y_true: Any,
    y_pred: Any,
    ref_labels: Any = None,
    ref_embeddings: Any = None,
    remove_diagonal: bool = True,
    gamma: float = 80,
    margin: float = 0.4,
) -> Tensor:
    """Pulls embeddings of one class together and pushes the others apart (Sun and others, 2020).

    A sample that has no partner of its class, or none of another, is masked.

    Args:
        y_true: A class number for each sample.
        y_pred: Embeddings of length 1, as `(batch, features)`.
        ref_labels: The labels of the references. The default is `y_true`.
        ref_embeddings: The embeddings to pair each sample with. The default is `y_pred`.
        remove_diagonal: Whether a sample is no partner for the reference in its own place.
        gamma: How much more the hardest pairs count.
        margin: The slack in the cosines that pairs should reach.

    Examples:
        >>> from layerkit import losses
        >>> [round(each) for each in losses.circle([0, 0, 1], [[1, 0], [0, 1], [1, 0]]).tolist()]
        [134, 54, 0]
    """
    y_pred = floating(y_pred)
    partners = y_pred if ref_embeddings is None else as_tensor(ref_embeddings, y_pred.dtype)
    labels, others = (as_tensor(y).on_host().ravel() for y in (y_true, y_true if ref_labels is None else ref_labels))
    if (y_pred.shape[:-1], partners.shape[:-1]) != (labels.shape, others.shape):
        raise ValueError(
            f"circle expects a label for each embedding, got {len(labels)} for {y_pred.shape},"
            f" and {len(others)} for the references' {partners.shape}"
        )
    is_same = labels[:, None] == others
    is_positive = is_same & (np.eye(len(labels), len(others)) == 0) if remove_diagonal else is_same
    is_kept = is_positive.any(1) & ~is_same.all(1)
    distances = ops.maximum(1 - ops.matmul(y_pred, ops.transpose(partners)), 0)

    def worst(terms: Tensor, chosen: np.ndarray) -> Tensor:
        # A masked sample keeps all its terms, or its gradient would be NaN.
        return ops.logsumexp(ops.where(chosen | ~is_kept[:, None], gamma * terms, -np.inf), 1)

    pull = worst((distances + margin) * (distances - margin), is_positive)
    push = worst(ops.maximum(1 + margin - distances, 0) * (1 - margin - distances), ~is_same)
    return ops.where(is_kept, ops.softplus(pull + push), 0).with_mask(as_tensor(is_kept))


class Hinge(PlainLoss):
    """`hinge` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.Hinge()([[1], [-1]], [[3], [2]]))
        1.5
    """

    _function = staticmethod(hinge)
    _targets = "signs"


class SquaredHinge(PlainLoss):
    """`squared_hinge` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.SquaredHinge()([[1], [-1]], [[3], [2]]))
        4.5
    """

    _function = staticmethod(squared_hinge)
    _targets = "signs"


class CategoricalHinge(PlainLoss):
    """`categorical_hinge` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.CategoricalHinge()([[0, 1], [0, 1]], [[1, 3], [2, 1]]))
        1.0
    """

    _function = staticmethod(categorical_hinge)
    _targets = "one-hot"


class Circle(LossFunctionWrapper):
    """`circle` as a loss, on the pairs within each batch.

    Args:
        remove_diagonal: Whether a sample is no partner for the reference in its own place.
        gamma: How much more the hardest pairs count.
        margin: The slack in the cosines that pairs should reach.

    Examples:
        >>> from layerkit import losses
        >>> [round(float(losses.Circle()(labels, [[1, 0], [1, 0], [0, 1]]))) for labels in ([0, 0, 1], [0, 1, 0])]
        [0, 94]
    """

    _targets = "labels"

    def __init__(
        self,
        gamma: float = 80.0,
        margin: float = 0.4,
        remove_diagonal: bool = True,
        reduction: str | None = "sum_over_batch_size",
        name: str = "circle",
        dtype: Any = None,
    ) -> None:
        super().__init__(circle, reduction, name, dtype, gamma=gamma, margin=margin, remove_diagonal=remove_diagonal)

    def _standardize(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return y_true, as_tensor(y_pred, self._dtype)  # labels may be ids, which float32 would round
