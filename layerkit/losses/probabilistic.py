"""Losses between distributions. After a softmax or sigmoid, the cross-entropies are computed from its logits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.settings import epsilon
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import LossFunctionWrapper, PlainLoss, paired
from layerkit.ops.basic.core import as_tensor, floating
from layerkit.ops.nn.crossentropy import check_labels, check_one_hot

__all__ = [
    "BinaryCrossentropy", "CategoricalCrossentropy", "SparseCategoricalCrossentropy", "binary_crossentropy",
    "categorical_crossentropy", "sparse_categorical_crossentropy", "KLDivergence", "Poisson", "kl_divergence",
    "poisson",
]  # fmt: skip


def smooth(targets: Tensor, label_smoothing: float, classes: int) -> Tensor:
    if not label_smoothing:
        return targets
    return targets * (1 - checks.number("label_smoothing", label_smoothing, 0, 1)) + label_smoothing / classes


def check_binary(targets: np.ndarray) -> None:
    """Refuses class labels other than 0 and 1. Fractions may stray, because GANs add noise to their labels."""
    outside = targets[(targets < 0) | (targets > 1)]
    if (wrong := outside[outside == np.floor(outside)]).size:
        raise ValueError(f"binary_crossentropy expects targets from 0 to 1, got {wrong[0].item()}")


def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Tensor:
    """The mean cross-entropy along an axis of independent yes-or-no outputs."""
    y_true, y_pred = paired(y_true, y_pred)
    return ops.mean(ops.binary_crossentropy(smooth(y_true, label_smoothing, 2), y_pred, from_logits), axis)


def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Tensor:
    """The cross-entropy for one-hot targets."""
    y_pred = floating(y_pred)
    y_true = smooth(as_tensor(y_true, y_pred.dtype), label_smoothing, y_pred.shape[axis])
    return ops.categorical_crossentropy(y_true, y_pred, from_logits, axis)


def sparse_categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy for targets that are class numbers. Those equal to `ignore_class` count for nothing."""
    y_pred = floating(y_pred)

    def loss(labels: Any) -> Tensor:
        if not label_smoothing:
            return ops.sparse_categorical_crossentropy(labels, y_pred, from_logits, axis)
        one_hot = ops.one_hot(labels, y_pred.shape[axis], axis, y_pred.dtype)
        return categorical_crossentropy(one_hot, y_pred, from_logits, label_smoothing, axis)

    if ignore_class is None and not label_smoothing:
        return loss(y_true)
    return ignoring(ignore_class, loss, y_true, y_pred.shape, axis)


def ignoring(
    ignore_class: int | None, loss: Callable[[Tensor], Tensor], y_true: Any, output_shape: tuple[int, ...], axis: int
) -> Tensor:
    """The loss of the checked labels, masked where they are the ignored class."""
    check_labels(labels := as_tensor(y_true).on_host(), output_shape, axis, ignore_class)
    labels = labels.reshape(np.delete(output_shape, axis).tolist())
    kept = labels != ignore_class
    values = loss(as_tensor(np.where(kept, labels, 0)))
    return values if ignore_class is None else ops.where(kept, values, 0).with_mask(as_tensor(kept))


def kl_divergence(y_true: Any, y_pred: Any) -> Tensor:
    """The sum of `y_true * log(y_true / y_pred)` along the last axis."""
    y_true, y_pred = (ops.clip(y, epsilon(), 1) for y in paired(y_true, y_pred))
    return ops.sum(y_true * ops.log(y_true / y_pred), -1)


def poisson(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of `y_pred - y_true * log(y_pred)` along the last axis, for targets that are counts."""
    y_true, y_pred = paired(y_true, y_pred)
    return ops.mean(y_pred - y_true * ops.log(y_pred + epsilon()), -1)


class KLDivergence(PlainLoss):
    """`kl_divergence` as a loss."""

    _function = staticmethod(kl_divergence)


class Poisson(PlainLoss):
    """`poisson` as a loss."""

    _function = staticmethod(poisson)


class BinaryCrossentropy(LossFunctionWrapper):
    """`binary_crossentropy` as a loss."""

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "binary_crossentropy",
        dtype: Any = None,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing, "axis": axis}
        super().__init__(binary_crossentropy, reduction, name, dtype, **options)

    def _check_targets(self, y_true: np.ndarray, output_shape: tuple[int, ...]) -> None:
        check_binary(y_true)


class CategoricalCrossentropy(LossFunctionWrapper):
    """`categorical_crossentropy` as a loss."""

    axis: int

    def __init__(
        self,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "categorical_crossentropy",
        dtype: Any = None,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing, "axis": axis}
        super().__init__(categorical_crossentropy, reduction, name, dtype, **options)

    def _check_targets(self, y_true: np.ndarray, output_shape: tuple[int, ...]) -> None:
        if output_shape != (*y_true.shape, 1):
            check_one_hot(y_true.shape, output_shape, self.axis)


class SparseLabelLoss(LossFunctionWrapper):
    """A loss whose targets are class numbers."""

    from_logits: bool
    ignore_class: int | None
    axis: int

    def _standardize(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return as_tensor(y_true), floating(as_tensor(y_pred, self._dtype))  # labels stay integers

    def _check_targets(self, y_true: np.ndarray, output_shape: tuple[int, ...]) -> None:
        check_labels(y_true, output_shape, self.axis, self.ignore_class)


class SparseCategoricalCrossentropy(SparseLabelLoss):
    """`sparse_categorical_crossentropy` as a loss."""

    label_smoothing: float
    _own_arguments = ("label_smoothing",)  # only the newest versions of Keras have it

    def __init__(
        self,
        from_logits: bool = False,
        ignore_class: int | None = None,
        reduction: str | None = "sum_over_batch_size",
        axis: int = -1,
        label_smoothing: float = 0.0,
        name: str = "sparse_categorical_crossentropy",
        dtype: Any = None,
    ) -> None:
        options = {"ignore_class": ignore_class, "axis": axis, "label_smoothing": label_smoothing}
        super().__init__(sparse_categorical_crossentropy, reduction, name, dtype, from_logits=from_logits, **options)


# The class that `compile` uses for a bare function, so that it can check the targets.
CLASS_OF = {
    binary_crossentropy: BinaryCrossentropy,
    categorical_crossentropy: CategoricalCrossentropy,
    sparse_categorical_crossentropy: SparseCategoricalCrossentropy,
}
