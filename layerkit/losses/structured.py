"""Losses on a whole region or sequence: overlaps for segmentation, and CTC for labels that are not aligned."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common.settings import epsilon
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import LossFunctionWrapper, PlainLoss, paired
from layerkit.ops.basic.core import as_tensor

__all__ = ["Dice", "Tversky", "CTC", "dice", "tversky", "ctc"]


def dice(y_true: Any, y_pred: Any, axis: Any = None) -> Tensor:
    """One minus twice the overlap over the sum of the areas. By default the whole batch is one region."""
    y_true, y_pred = paired(y_true, y_pred)
    return 1 - 2 * ops.sum(y_true * y_pred, axis) / (ops.sum(y_true + y_pred, axis) + epsilon())


def tversky(y_true: Any, y_pred: Any, alpha: float = 0.5, beta: float = 0.5, axis: Any = None) -> Tensor:
    """`dice`, with false positives weighted by `alpha` and false negatives by `beta`."""
    y_true, y_pred = paired(y_true, y_pred)
    hits = y_true * y_pred
    mistakes = ops.sum(alpha * (y_pred - hits) + beta * (y_true - hits), axis)
    overlap = ops.sum(hits, axis)
    return 1 - overlap / (overlap + mistakes + epsilon())


def ctc(y_true: Any, y_pred: Any) -> Tensor:
    """`ops.ctc_loss` of logits `(batch, steps, classes)`. Class 0 is the blank, and pads the labels at their end."""
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    if (y_true.ndim, y_pred.ndim) != (2, 3):
        raise ValueError(
            f"ctc expects targets (batch, labels), logits (batch, steps, classes), got {y_true.shape}, {y_pred.shape}"
        )
    is_label = y_true.on_host() != 0
    if (is_label[:, 1:] & ~is_label[:, :-1]).any():
        raise ValueError("ctc expects labels from 1 up, and 0 only as padding at the end, got a label after a 0")
    return ops.ctc_loss(y_true, y_pred, is_label.sum(1), np.full(len(y_pred), y_pred.shape[1]))


class Dice(LossFunctionWrapper):
    """`dice` as a loss."""

    def __init__(
        self, reduction: str | None = "sum_over_batch_size", name: str = "dice", axis: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(dice, reduction, name, dtype, axis=axis)


class Tversky(LossFunctionWrapper):
    """`tversky` as a loss."""

    def __init__(
        self,
        alpha: float = 0.5,
        beta: float = 0.5,
        reduction: str | None = "sum_over_batch_size",
        name: str = "tversky",
        axis: Any = None,
        dtype: Any = None,
    ) -> None:
        super().__init__(tversky, reduction, name, dtype, alpha=alpha, beta=beta, axis=axis)


class CTC(PlainLoss):
    """`ctc` as a loss."""

    _function = staticmethod(ctc)
