"""Losses on a whole region or sequence: overlaps for segmentation, and CTC for labels that are not aligned."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import epsilon
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import ARGUMENTS, LossFunctionWrapper, PlainLoss, paired, unmasked
from layerkit.ops.basic.core import as_tensor

__all__ = ["Dice", "Tversky", "CTC", "dice", "tversky", "ctc"]


@shares_arguments(ARGUMENTS)
def dice(y_true: Any, y_pred: Any, axis: Any = None) -> Tensor:
    """One minus twice the overlap over the sum of the areas. By default the whole batch is one region.

    Args:
        axis: The axes of one region, such as `(1, 2, 3)` for a value for each image.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.dice([1, 1, 0, 0], [1, 0, 1, 0])), 3)
        0.5
    """
    y_true, y_pred = [unmasked(y, y_pred) for y in paired(y_true, y_pred)]
    return 1 - 2 * ops.sum(y_true * y_pred, axis) / (ops.sum(y_true + y_pred, axis) + epsilon())


@shares_arguments(ARGUMENTS)
def tversky(y_true: Any, y_pred: Any, alpha: float = 0.5, beta: float = 0.5, axis: Any = None) -> Tensor:
    """`dice`, with false positives weighted by `alpha` and false negatives by `beta`.

    Args:
        alpha: The weight of false positives.
        beta: The weight of false negatives.
        axis: The axes of one region, such as `(1, 2, 3)` for a value for each image.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.tversky([1, 1, 0], [1, 0, 0], alpha=0.1, beta=1)), 3)
        0.5
    """
    y_true, y_pred = [unmasked(y, y_pred) for y in paired(y_true, y_pred)]
    hits = y_true * y_pred
    mistakes = ops.sum(alpha * (y_pred - hits) + beta * (y_true - hits), axis)
    overlap = ops.sum(hits, axis)
    return 1 - overlap / (overlap + mistakes + epsilon())


def ctc(y_true: Any, y_pred: Any) -> Tensor:
    """`ops.ctc_loss` of logits `(batch, steps, classes)`. Class 0 is the blank, and pads the labels at their end.

    Args:
        y_true: Labels from 1 up, as `(batch, labels)`.
        y_pred: Logits. Masked steps are left out.

    Examples:
        >>> from layerkit import losses
        >>> round(float(ops.exp(-losses.ctc([[1]], np.zeros((1, 2, 2))))), 3)  # 3 of the 4 paths spell it
        0.75
    """
    y_true, y_pred = as_tensor(y_true), as_tensor(y_pred)
    if (y_true.ndim, y_pred.ndim) != (2, 3):
        raise ValueError(
            f"ctc expects targets (batch, labels), logits (batch, steps, classes), got {y_true.shape}, {y_pred.shape}"
        )
    is_label = y_true.on_host() != 0
    if (is_label[:, 1:] & ~is_label[:, :-1]).any():
        raise ValueError("ctc expects labels from 1 up, and 0 only as padding at the end, got a label after a 0")
    lengths = np.full(len(y_pred), y_pred.shape[1])
    if y_pred.mask is not None:
        is_step = y_pred.mask.on_host().astype(bool)
        to_the_front = np.argsort(~is_step, 1, kind="stable")[..., None]
        y_pred, lengths = ops.take_along_axis(y_pred.with_mask(None), to_the_front, 1), is_step.sum(1)
    return ops.ctc_loss(y_true, y_pred, is_label.sum(1), lengths)


class Dice(LossFunctionWrapper):
    """`dice` as a loss.

    Args:
        axis: The axes of one region, such as `(1, 2, 3)` for a value for each image.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.Dice(axis=1)([[1, 1], [1, 0]], [[1, 1], [0, 1]])), 3)
        0.5
    """

    def __init__(
        self, reduction: str | None = "sum_over_batch_size", name: str = "dice", axis: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(dice, reduction, name, dtype, axis=axis)


class Tversky(LossFunctionWrapper):
    """`tversky` as a loss.

    Args:
        alpha: The weight of false positives.
        beta: The weight of false negatives.
        axis: The axes of one region, such as `(1, 2, 3)` for a value for each image.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.Tversky(alpha=0.25, beta=1)([1, 0, 0], [1, 1, 0])), 3)
        0.2
    """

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
    """`ctc` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.CTC()([[1, 0]], np.zeros((1, 2, 2)))), 3)
        0.288
    """

    _function = staticmethod(ctc)
    _targets = None
