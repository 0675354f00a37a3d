"""The hinge losses, which want a margin of 1 between right and wrong."""

from typing import Any

from layerkit import ops
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import PlainLoss, paired

__all__ = ["Hinge", "SquaredHinge", "CategoricalHinge", "hinge", "squared_hinge", "categorical_hinge"]


def _shortfalls(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = paired(y_true, y_pred)
    is_binary = Tensor(((y_true.data == 0) | (y_true.data == 1)).all())
    return ops.maximum(1 - ops.where(is_binary, 2 * y_true - 1, y_true) * y_pred, 0)


def hinge(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of `max(1 - y_true * y_pred, 0)` along the last axis. Targets are -1 and 1, or 0 and 1."""
    return ops.mean(_shortfalls(y_true, y_pred), -1)


def squared_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """`hinge`, with each term squared."""
    return ops.mean(ops.square(_shortfalls(y_true, y_pred)), -1)


def categorical_hinge(y_true: Any, y_pred: Any) -> Tensor:
    """By how much the one-hot target's score fails to beat the best other score, and zero, by 1."""
    y_true, y_pred = paired(y_true, y_pred)
    return ops.maximum(1 + ops.max((1 - y_true) * y_pred, -1) - ops.sum(y_true * y_pred, -1), 0)


class Hinge(PlainLoss):
    """`hinge` as a loss."""

    _function = staticmethod(hinge)


class SquaredHinge(PlainLoss):
    """`squared_hinge` as a loss."""

    _function = staticmethod(squared_hinge)


class CategoricalHinge(PlainLoss):
    """`categorical_hinge` as a loss."""

    _function = staticmethod(categorical_hinge)
