"""Losses for real-valued targets. Each function gives the mean along the last axis, unless it says otherwise."""

import math
from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit._common.settings import epsilon
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import LossFunctionWrapper, PlainLoss, paired
from layerkit.ops.nn.normalization import normalize

__all__ = [
    "MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanSquaredLogarithmicError", "LogCosh",
    "Huber", "CosineSimilarity", "mean_squared_error", "mean_absolute_error", "mean_absolute_percentage_error",
    "mean_squared_logarithmic_error", "log_cosh", "huber", "cosine_similarity",
]  # fmt: skip


def _errors(y_true: Any, y_pred: Any) -> Tensor:
    y_true, y_pred = paired(y_true, y_pred)
    return y_pred - y_true


def mean_squared_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of the squared differences."""
    return ops.mean(ops.square(_errors(y_true, y_pred)), -1)


def mean_absolute_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of the absolute differences."""
    return ops.mean(ops.abs(_errors(y_true, y_pred)), -1)


def mean_absolute_percentage_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of the absolute differences, as percentages of the targets."""
    y_true, y_pred = paired(y_true, y_pred)
    return 100 * ops.mean(ops.abs(y_pred - y_true) / ops.maximum(ops.abs(y_true), epsilon()), -1)


def mean_squared_logarithmic_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean squared difference of `log(1 + y)`. Negative values count as zero."""
    return mean_squared_error(*(ops.log1p(ops.maximum(y, epsilon())) for y in paired(y_true, y_pred)))


def log_cosh(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of `log(cosh(difference))`."""
    errors = _errors(y_true, y_pred)
    return ops.mean(errors + ops.softplus(-2 * errors) - math.log(2), -1)


def huber(y_true: Any, y_pred: Any, delta: float = 1.0) -> Tensor:
    """Half the squared difference up to `delta`, and a straight line beyond."""
    sizes = ops.abs(_errors(y_true, y_pred))
    return ops.mean(ops.where(sizes <= delta, 0.5 * ops.square(sizes), delta * (sizes - 0.5 * delta)), -1)


def cosine_similarity(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """Minus the cosine of the angle between target and output, so that -1 is best."""
    y_true, y_pred = paired(y_true, y_pred)
    return -ops.sum(normalize(y_true, axis) * normalize(y_pred, axis), axis)


class MeanSquaredError(PlainLoss):
    """`mean_squared_error` as a loss."""

    _function = staticmethod(mean_squared_error)


class MeanAbsoluteError(PlainLoss):
    """`mean_absolute_error` as a loss."""

    _function = staticmethod(mean_absolute_error)


class MeanAbsolutePercentageError(PlainLoss):
    """`mean_absolute_percentage_error` as a loss."""

    _function = staticmethod(mean_absolute_percentage_error)


class MeanSquaredLogarithmicError(PlainLoss):
    """`mean_squared_logarithmic_error` as a loss."""

    _function = staticmethod(mean_squared_logarithmic_error)


class LogCosh(PlainLoss):
    """`log_cosh` as a loss."""

    _function = staticmethod(log_cosh)


class Huber(LossFunctionWrapper):
    """`huber` as a loss."""

    def __init__(
        self,
        delta: float = 1.0,
        reduction: str | None = "sum_over_batch_size",
        name: str = "huber_loss",
        dtype: Any = None,
    ) -> None:
        super().__init__(huber, reduction, name, dtype, delta=float(checks.positive("delta", delta)))


class CosineSimilarity(LossFunctionWrapper):
    """`cosine_similarity` as a loss."""

    def __init__(
        self, axis: int = -1, reduction: str | None = "sum_over_batch_size", name: str | None = None, dtype: Any = None
    ) -> None:
        super().__init__(cosine_similarity, reduction, name, dtype, axis=axis)
