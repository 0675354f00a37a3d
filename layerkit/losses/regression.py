"""Losses for real-valued targets. Each function gives the mean along the last axis, unless it says otherwise."""

import math
from typing import Any

from layerkit import ops
from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import epsilon
from layerkit._common.tunable import above_zero, checking
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import ARGUMENTS, LossFunctionWrapper, PlainLoss, mean_of, paired, unmasked
from layerkit.ops.nn.normalization import normalize

__all__ = [
    "MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanSquaredLogarithmicError", "LogCosh",
    "Huber", "CosineSimilarity", "mean_squared_error", "mean_absolute_error", "mean_absolute_percentage_error",
    "mean_squared_logarithmic_error", "log_cosh", "huber", "cosine_similarity",
]  # fmt: skip


def _errors(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = paired(y_true, y_pred)
    return y_pred - y_true


@shares_arguments(ARGUMENTS)
def mean_squared_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of the squared differences.

    Examples:
        >>> from layerkit import losses
        >>> losses.mean_squared_error([[0, 0], [1, 1]], [[2, 0], [1, 0]]).tolist()
        [2.0, 0.5]
    """
    return mean_of(ops.square(_errors(y_true, y_pred)), y_pred)


@shares_arguments(ARGUMENTS)
def mean_absolute_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of the absolute differences.

    Examples:
        >>> from layerkit import losses
        >>> losses.mean_absolute_error([[0, 0], [1, 1]], [[2, 0], [1, 0]]).tolist()
        [1.0, 0.5]
    """
    return mean_of(ops.abs(_errors(y_true, y_pred)), y_pred)


@shares_arguments(ARGUMENTS)
def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of the absolute differences, as percentages of the targets.

    Examples:
        >>> from layerkit import losses
        >>> losses.mean_absolute_percentage_error([[4], [8]], [[5], [4]]).tolist()
        [25.0, 50.0]
    """
    targets, outputs = paired(y_true, y_pred)
    means = mean_of(ops.abs(outputs - targets) / ops.maximum(ops.abs(targets), epsilon()), y_pred)
    return (100 * means).with_mask(means.mask)


@shares_arguments(ARGUMENTS)
def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean squared difference of `log(1 + y)`. Negative values count as zero.

    Examples:
        >>> from layerkit import losses
        >>> [round(each, 2) for each in losses.mean_squared_logarithmic_error([[9], [999]], [[19], [1999]]).tolist()]
        [0.48, 0.48]
    """
    targets, outputs = (ops.log1p(ops.maximum(y, epsilon())) for y in paired(y_true, y_pred))
    return mean_of(ops.square(outputs - targets), y_pred)


@shares_arguments(ARGUMENTS)
def log_cosh(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of `log(cosh(difference))`.

    Examples:
        >>> from layerkit import losses
        >>> [round(each, 2) for each in losses.log_cosh([[0], [0]], [[1], [10]]).tolist()]
        [0.43, 9.31]
    """
    errors = _errors(y_true, y_pred)
    return mean_of(errors + ops.softplus(-2 * errors) - math.log(2), y_pred)


@shares_arguments(ARGUMENTS)
def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line beyond.

    Args:
        delta: The difference at which the curve becomes a line, above 0.

    Examples:
        >>> from layerkit import losses
        >>> losses.huber([[0], [0]], [[1], [10]]).tolist()
        [0.5, 9.5]
    """
    sizes = ops.abs(_errors(y_true, y_pred))
    return mean_of(ops.where(sizes <= delta, 0.5 * ops.square(sizes), delta * (sizes - 0.5 * delta)), y_pred)


@shares_arguments(ARGUMENTS)
def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """Minus the cosine of the angle between target and output, so that -1 is best.

    Args:
        axis: The axis along which the vectors lie.

    Examples:
        >>> from layerkit import losses
        >>> losses.cosine_similarity([[1, 0], [1, 0]], [[4, 0], [-2, 0]]).tolist()
        [-1.0, 1.0]
    """
    targets, outputs = (normalize(unmasked(y, y_pred), axis) for y in paired(y_true, y_pred))
    return -ops.sum(targets * outputs, axis)


class MeanSquaredError(PlainLoss):
    """`mean_squared_error` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.MeanSquaredError()([[0, 0], [1, 1]], [[2, 0], [1, 0]]))
        1.25
    """

    _function = staticmethod(mean_squared_error)


class MeanAbsoluteError(PlainLoss):
    """`mean_absolute_error` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.MeanAbsoluteError()([[0, 0], [1, 1]], [[2, 0], [1, 0]]))
        0.75
    """

    _function = staticmethod(mean_absolute_error)


class MeanAbsolutePercentageError(PlainLoss):
    """`mean_absolute_percentage_error` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.MeanAbsolutePercentageError()([[4], [8]], [[5], [4]]))
        37.5
    """

    _function = staticmethod(mean_absolute_percentage_error)


class MeanSquaredLogarithmicError(PlainLoss):
    """`mean_squared_logarithmic_error` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.MeanSquaredLogarithmicError()([[9], [999]], [[19], [1999]])), 2)
        0.48
    """

    _function = staticmethod(mean_squared_logarithmic_error)


class LogCosh(PlainLoss):
    """`log_cosh` as a loss.

    Examples:
        >>> from layerkit import losses
        >>> round(float(losses.LogCosh()([[0]], [[10]])), 2)
        9.31
    """

    _function = staticmethod(log_cosh)


class Huber(LossFunctionWrapper):
    """`huber` as a loss.

    Args:
        delta: The difference at which the curve becomes a line, above 0.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.Huber()([[0], [0]], [[1], [10]]))
        5.0
    """

    _checks = checking(delta=above_zero)
    _targets = "values"

    def __init__(
        self,
        delta: float = 1.0,
        reduction: str | None = "sum_over_batch_size",
        name: str = "huber_loss",
        dtype: Any = None,
    ) -> None:
        super().__init__(huber, reduction, name, dtype, delta=delta)


class CosineSimilarity(LossFunctionWrapper):
    """`cosine_similarity` as a loss.

    Args:
        axis: The axis along which the vectors lie.

    Examples:
        >>> from layerkit import losses
        >>> float(losses.CosineSimilarity()([[1, 0], [1, 0]], [[4, 0], [0, 4]]))
        -0.5
    """

    axis: int
    _targets = "values"

    def __init__(
        self, axis: int = -1, reduction: str | None = "sum_over_batch_size", name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(cosine_similarity, reduction, name, dtype, axis=axis)

    def _check_output(self, y_pred: Tensor) -> None:
        if y_pred.shape[self.axis] == 1:
            raise ValueError(
                f"The cosine of one number is its sign, which has no gradient: expected several along axis {self.axis},"
                f" got an output of shape {y_pred.shape}"
            )
