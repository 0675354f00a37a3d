"""Cross-entropies times `(1 - p) ** gamma`, so that easy samples count for little (Lin and others, 2017)."""

from typing import Any

from layerkit import ops
from layerkit._common.docstrings import explaining, shares_arguments
from layerkit._common.settings import epsilon
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import mean_of, paired
from layerkit.losses.probabilistic import (
    CROSSENTROPY_ARGUMENTS,
    BinaryLoss,
    Crossentropy,
    OneHotLoss,
    SparseLabelLoss,
    ignoring,
    smooth,
)
from layerkit.ops.basic.core import as_tensor, floating
from layerkit.ops.nn.crossentropy import check_one_hot

__all__ = [
    "BinaryFocalCrossentropy", "CategoricalFocalCrossentropy", "SparseCategoricalFocalCrossentropy",
    "binary_focal_crossentropy", "categorical_focal_crossentropy", "sparse_categorical_focal_crossentropy",
]  # fmt: skip

_ARGUMENTS = CROSSENTROPY_ARGUMENTS | {
    "apply_class_balancing": "Whether to weight the ones by `alpha` and the zeros by `1 - alpha`.",
    "alpha": "The weight of the ones. In a categorical loss it may be a list, with a weight for each class.",
    "gamma": "How little easy samples count. With 0 they count in full.",
}


def _focus(probabilities: Tensor, gamma: float) -> Tensor:
    return ops.maximum(1 - probabilities, epsilon()) ** gamma  # at zero, a gamma below 1 has an infinite slope


@shares_arguments(_ARGUMENTS)
def binary_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    apply_class_balancing: bool = False,
    alpha: float = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """The focal loss of yes-or-no outputs.

    Examples:
        >>> from layerkit import losses
        >>> [round(each, 3) for each in losses.binary_focal_crossentropy([[1], [0]], [[0.9], [0.9]]).tolist()]
        [0.001, 1.865]
    """
    targets, outputs = paired(y_true, y_pred)
    targets = smooth(targets, label_smoothing, 2)
    yes = ops.sigmoid(outputs) if from_logits and outputs.logits is None else outputs
    weights = _focus(targets * yes + (1 - targets) * (1 - yes), gamma)
    if apply_class_balancing:
        weights = weights * (targets * alpha + (1 - targets) * (1 - alpha))
    return mean_of(weights * ops.binary_crossentropy(targets, outputs, from_logits), y_pred, axis)


@shares_arguments(_ARGUMENTS)
def categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    label_smoothing: float = 0.0,
    axis: int = -1,
) -> Tensor:
    """The focal loss for one-hot targets.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.categorical_focal_crossentropy([[0, 1]], [[0.5, 0.5]], alpha=1)), 3)
        0.173
    """
    y_pred = floating(y_pred)
    y_true, classes = as_tensor(y_true, y_pred.dtype), y_pred.shape[axis]
    check_one_hot(y_true.shape, y_pred.shape, axis)
    if (alpha := as_tensor(alpha, y_pred.dtype)).ndim:
        if alpha.size != classes:
            raise ValueError(f"alpha must be one number, or one for each of {classes} classes, got {alpha.size}")
        alpha = ops.reshape(alpha, (classes, *[1] * (y_pred.ndim - 1 - axis % y_pred.ndim)))
    if from_logits and y_pred.logits is None:
        probabilities = ops.softmax(y_pred, axis)
    else:
        probabilities = y_pred / ops.sum(y_pred, axis, keepdims=True)
    weighted = smooth(y_true, label_smoothing, classes) * alpha * _focus(probabilities, gamma)
    return ops.categorical_crossentropy(weighted, y_pred, from_logits, axis)


@shares_arguments(_ARGUMENTS)
def sparse_categorical_focal_crossentropy(
    y_true: Any,
    y_pred: Any,
    alpha: Any = 0.25,
    gamma: float = 2.0,
    from_logits: bool = False,
    ignore_class: int | None = None,
    axis: int = -1,
) -> Tensor:
    """`categorical_focal_crossentropy`, for targets that are class numbers.

    Args:
        y_true: Class numbers, in the shape of the outputs without the axis of the classes.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.sparse_categorical_focal_crossentropy([1], [[0.5, 0.5]], alpha=1)), 3)
        0.173
    """
    y_pred = floating(y_pred)

    def loss(labels: Tensor) -> Tensor:
        one_hot = ops.one_hot(labels, y_pred.shape[axis], axis, y_pred.dtype)
        return categorical_focal_crossentropy(one_hot, y_pred, alpha, gamma, from_logits, 0.0, axis)

    return ignoring(ignore_class, loss, y_true, y_pred.shape, axis)


class _Focal(Crossentropy):
    __doc__ = explaining("What the focal losses share.", _ARGUMENTS)


class BinaryFocalCrossentropy(_Focal, BinaryLoss):
    """`binary_focal_crossentropy` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> [round(float(losses.BinaryFocalCrossentropy(gamma=gamma)([[1]], [[0.5]])), 3) for gamma in (0, 2)]
        [0.693, 0.173]
    """

    def __init__(
        self,
        apply_class_balancing: bool = False,
        alpha: float = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "binary_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        options = {"apply_class_balancing": apply_class_balancing, "alpha": alpha, "gamma": gamma, "axis": axis}
        options |= {"from_logits": from_logits, "label_smoothing": label_smoothing}
        super().__init__(binary_focal_crossentropy, reduction, name, dtype, **options)


class CategoricalFocalCrossentropy(_Focal, OneHotLoss):
    """`categorical_focal_crossentropy` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.CategoricalFocalCrossentropy(alpha=[1, 4])([[0, 1]], [[0.5, 0.5]])), 3)
        0.693
    """

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        label_smoothing: float = 0.0,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "categorical_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        options = {"alpha": alpha, "gamma": gamma, "from_logits": from_logits, "label_smoothing": label_smoothing}
        super().__init__(categorical_focal_crossentropy, reduction, name, dtype, axis=axis, **options)


class SparseCategoricalFocalCrossentropy(_Focal, SparseLabelLoss):
    """`sparse_categorical_focal_crossentropy` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.SparseCategoricalFocalCrossentropy(alpha=[1, 4])([1], [[0.5, 0.5]])), 3)
        0.693
    """

    def __init__(
        self,
        alpha: Any = 0.25,
        gamma: float = 2.0,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
        reduction: str | None = "sum_over_batch_size",
        name: str = "sparse_categorical_focal_crossentropy",
        dtype: Any = None,
    ) -> None:
        options = {"alpha": alpha, "gamma": gamma, "from_logits": from_logits, "ignore_class": ignore_class}
        super().__init__(sparse_categorical_focal_crossentropy, reduction, name, dtype, axis=axis, **options)
