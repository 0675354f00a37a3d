"""Losses between distributions. After a softmax or sigmoid, the cross-entropies are computed from its logits."""

from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.docstrings import explaining, shares_arguments
from layerkit._common.settings import epsilon
from layerkit._common.tunable import between, checking
from layerkit.autodiff.tape import is_followed
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import ARGUMENTS, LossFunctionWrapper, PlainLoss, mean_of, paired, unmasked
from layerkit.ops.basic.core import as_tensor, floating
from layerkit.ops.nn.crossentropy import check_labels, check_one_hot, check_probabilities

__all__ = [
    "BinaryCrossentropy", "CategoricalCrossentropy", "SparseCategoricalCrossentropy", "binary_crossentropy",
    "categorical_crossentropy", "sparse_categorical_crossentropy", "KLDivergence", "Poisson", "kl_divergence",
    "poisson", "CategoricalGeneralizedCrossEntropy", "categorical_generalized_cross_entropy",
]  # fmt: skip


CROSSENTROPY_ARGUMENTS = ARGUMENTS | {
    "from_logits": "Whether the outputs are logits. If not, they must be probabilities.",
    "label_smoothing": "The share, from 0 to 1, of each target that is spread evenly over the classes.",
    "axis": "The axis of the classes.",
    "ignore_class": "A label, such as -1 or 255, whose places count for nothing.",
}


class Crossentropy(LossFunctionWrapper):
    __doc__ = explaining("What the cross-entropies share.", CROSSENTROPY_ARGUMENTS)

    from_logits: bool
    axis: int
    _checks = checking(label_smoothing=between(0, 1))

    def _check_output(self, y_pred: Tensor) -> None:
        if not self.from_logits:
            check_probabilities(y_pred, "sigmoid" if self._targets == "binary" else "softmax")


def smooth(targets: Tensor, label_smoothing: float, classes: int) -> Tensor:
    if not label_smoothing:
        return targets
    share = checks.number("label_smoothing", float(label_smoothing), 0, 1)
    return targets * (1 - share) + share / classes


@shares_arguments(CROSSENTROPY_ARGUMENTS)
def binary_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Tensor:
    """The mean cross-entropy along an axis of independent yes-or-no outputs.

    Examples:
        >>> from layerkit import losses
        >>> [round(each, 3) for each in losses.binary_crossentropy([[1], [0]], [[0.9], [0.9]]).tolist()]
        [0.105, 2.303]
    """
    targets, outputs = paired(y_true, y_pred)
    return mean_of(ops.binary_crossentropy(smooth(targets, label_smoothing, 2), outputs, from_logits), y_pred, axis)


@shares_arguments(CROSSENTROPY_ARGUMENTS)
def categorical_crossentropy(
    y_true: Any, y_pred: Any, from_logits: bool = False, label_smoothing: float = 0.0, axis: int = -1
) -> Tensor:
    """The cross-entropy for one-hot targets.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.categorical_crossentropy([[0, 1]], [[0.75, 0.25]])), 3)
        1.386
    """
    y_pred = floating(y_pred)
    y_true = smooth(as_tensor(y_true, y_pred.dtype), label_smoothing, y_pred.shape[axis])
    return ops.categorical_crossentropy(y_true, y_pred, from_logits, axis)


@shares_arguments(CROSSENTROPY_ARGUMENTS)
def sparse_categorical_crossentropy(
    y_true: Any,
    y_pred: Any,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
    label_smoothing: float = 0.0,
) -> Tensor:
    """The cross-entropy for targets that are class numbers. Those equal to `ignore_class` count for nothing.

    Args:
        y_true: Class numbers, in the shape of the outputs without the axis of the classes.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.sparse_categorical_crossentropy([1], [[0.75, 0.25]])), 3)
        1.386
    """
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


@shares_arguments(ARGUMENTS)
def kl_divergence(y_true: Any, y_pred: Any) -> Tensor:
    """The sum of `y_true * log(y_true / y_pred)` along the last axis.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.kl_divergence([[1, 0]], [[0.5, 0.5]])), 3)
        0.693
    """
    targets, outputs = paired(y_true, y_pred)
    if is_followed(outputs) and outputs.logits is None and outputs.size and (low := float(outputs.data.min())) < -1e-3:
        raise ValueError(f"kl_divergence expects probabilities, got outputs down to {low:.3g}. End with a softmax")
    targets, outputs = (ops.clip(y, epsilon(), 1) for y in (targets, outputs))
    return ops.sum(unmasked(targets * ops.log(targets / outputs), y_pred), -1)


@shares_arguments(ARGUMENTS)
def poisson(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of `y_pred - y_true * log(y_pred)` along the last axis, for targets that are counts.

    Examples:
        >>> from layerkit import losses
        >>> [round(each, 2) for each in losses.poisson([[2], [2], [2]], [[1], [2], [3]]).tolist()]
        [1.0, 0.61, 0.8]
    """
    targets, outputs = paired(y_true, y_pred)
    return mean_of(outputs - targets * ops.log(outputs + epsilon()), y_pred)


def categorical_generalized_cross_entropy(y_true: Any, y_pred: Any, q: float) -> Tensor:
    """`(1 - p ** q) / q` for the probability of the label, which forgives wrong labels (Zhang and Sabuncu, 2018).

    Args:
        y_true: Class numbers, in the shape of the outputs without the axis of the classes.
        y_pred: Probabilities.
        q: Above 0 and below 1: near 0 it is the cross-entropy, and near 1 the absolute error.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.categorical_generalized_cross_entropy([1], [[0.75, 0.25]], q=0.5)), 3)
        1.0
    """
    y_pred = floating(y_pred)

    def loss(labels: Tensor) -> Tensor:
        chance = ops.take_along_axis(y_pred, ops.cast(labels, "int32")[..., None], -1)[..., 0]
        return (1 - ops.where(chance > 0, ops.where(chance > 0, chance, 1) ** q, 0)) / q  # at 0 the slope is infinite

    return ignoring(None, loss, y_true, y_pred.shape, -1)


class KLDivergence(PlainLoss):
    """`kl_divergence` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.KLDivergence()([[0.25, 0.75]], [[0.25, 0.75]]))
        0.0
    """

    _function = staticmethod(kl_divergence)


class Poisson(PlainLoss):
    """`poisson` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.Poisson()([[0, 0]], [[1, 3]]))
        2.0
    """

    _function = staticmethod(poisson)


class BinaryLoss(Crossentropy):
    """A loss of independent yes-or-no outputs."""

    _targets = "binary"

    def _check_targets(self, y_true: np.ndarray, output_shape: tuple[int, ...]) -> None:
        if y_true.dtype.kind not in "biuf":
            raise ValueError(f"{self.name} expects targets from 0 to 1, got {y_true.flat[0]!r}")
        # Fractions may stray, because GANs add noise to their labels.
        outside = y_true[(y_true < 0) | (y_true > 1)]
        if (wrong := outside[outside == np.floor(outside)]).size:
            raise ValueError(f"{self.name} expects targets from 0 to 1, got {wrong[0].item()}")


class OneHotLoss(Crossentropy):
    """A loss whose targets are one-hot."""

    _targets = "one-hot"

    def _check_targets(self, y_true: np.ndarray, output_shape: tuple[int, ...]) -> None:
        check_one_hot(y_true.shape, output_shape, self.axis)


class BinaryCrossentropy(BinaryLoss):
    """`binary_crossentropy` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.BinaryCrossentropy(from_logits=True)([[1], [0]], [[0.0], [-20.0]])), 3)
        0.347
    """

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


class CategoricalCrossentropy(OneHotLoss):
    """`categorical_crossentropy` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.CategoricalCrossentropy(label_smoothing=0.2)([[0, 1]], [[0.1, 0.9]])), 3)
        0.325
    """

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


class SparseLabelLoss(Crossentropy):
    """A loss whose targets are class numbers."""

    ignore_class: int | None
    _targets = "labels"

    def _standardize(self, y_true: Any, y_pred: Any) -> tuple[Any, Any]:
        return as_tensor(y_true), floating(as_tensor(y_pred, self._dtype))  # labels stay integers

    def _check_targets(self, y_true: np.ndarray, output_shape: tuple[int, ...]) -> None:
        check_labels(y_true, output_shape, self.axis, self.ignore_class)


class SparseCategoricalCrossentropy(SparseLabelLoss):
    """`sparse_categorical_crossentropy` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.SparseCategoricalCrossentropy(ignore_class=255)([1, 255], [[0.5, 0.5], [1, 0]])), 3)
        0.693
    """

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


class CategoricalGeneralizedCrossEntropy(SparseLabelLoss):
    """`categorical_generalized_cross_entropy` as a loss.

    Args:
        q: Above 0 and below 1: near 0 it is the cross-entropy, and near 1 the absolute error.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.CategoricalGeneralizedCrossEntropy()([1], [[1.0, 0.0]])), 2)  # at most 1 / q
        2.0
    """

    from_logits, ignore_class, axis = False, None, -1
    _checks = checking(q=lambda argument, value: checks.positive(argument, checks.fraction(argument, value)))

    def __init__(
        self,
        q: float = 0.5,
        reduction: str | None = "sum_over_batch_size",
        name: str = "categorical_generalized_cross_entropy",
        dtype: Any = None,
    ) -> None:
        super().__init__(categorical_generalized_cross_entropy, reduction, name, dtype, q=q)
