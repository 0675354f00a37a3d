"""Metrics for real-valued targets that are not the mean of a loss."""

import math
from typing import Any

from layerkit import losses, ops
from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit._common.settings import epsilon
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.losses.loss import paired
from layerkit.metrics.means import MeanMetricWrapper
from layerkit.metrics.totals import ARGUMENTS, Totals, add, ratio

__all__ = [
    "RootMeanSquaredError", "CosineSimilarity", "R2Score", "PearsonCorrelation", "ConcordanceCorrelation",
    "pearson_correlation", "concordance_correlation",
]  # fmt: skip


def _squared_errors(y_true: Any, y_pred: Any) -> Tensor:
    return ops.square(ops.subtract(*paired(y_true, y_pred)))


class RootMeanSquaredError(MeanMetricWrapper):
    """The root of the mean squared error over all batches.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.RootMeanSquaredError()([0, 0], [1, 7]).tolist()
        5.0
    """

    _direction = "down"

    def __init__(self, name: str = "root_mean_squared_error", dtype: Any = None) -> None:
        super().__init__(_squared_errors, name, dtype)

    def result(self) -> Tensor:
        return self._figure(ratio(self.total.data, self.count.data) ** 0.5)


def _cosine(y_true: Any, y_pred: Any, axis: int) -> Tensor:
    return -losses.cosine_similarity(y_true, y_pred, axis)


class CosineSimilarity(MeanMetricWrapper):
    """The mean cosine of the angle between target and output. Unlike the loss, it is 1 at best.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.CosineSimilarity()([[1, 0], [1, 0]], [[4, 0], [0, 4]]).tolist()
        0.5
    """

    def __init__(self, name: str = "cosine_similarity", dtype: Any = None, axis: int = -1) -> None:
        super().__init__(_cosine, name, dtype, axis=axis)


def _moments(y_true: Any, y_pred: Any, axis: int) -> tuple[Tensor, ...]:
    """The covariance, the two variances, and the difference of the means."""
    y_true, y_pred = paired(y_true, y_pred)
    a, b = (y - ops.mean(y, axis, keepdims=True) for y in (y_true, y_pred))
    return tuple(ops.mean(each, axis) for each in (a * b, a * a, b * b, y_true - y_pred))


@shares_arguments(ARGUMENTS)
def pearson_correlation(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """The correlation of targets and outputs along an axis.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.pearson_correlation([1, 2, 3], [10, 20, 30])), 3)
        1.0
    """
    covariance, first, second, _ = _moments(y_true, y_pred, axis)
    return covariance / (ops.sqrt(first) * ops.sqrt(second))


@shares_arguments(ARGUMENTS)
def concordance_correlation(y_true: Any, y_pred: Any, axis: int = -1) -> Tensor:
    """A correlation that is 1 only if the means and the scales agree too.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.concordance_correlation([1, 2, 3], [2, 3, 4])), 3)
        0.571
    """
    covariance, first, second, bias = _moments(y_true, y_pred, axis)
    return 2 * covariance / (first + second + bias * bias + epsilon())


class PearsonCorrelation(MeanMetricWrapper):
    """The mean of `pearson_correlation`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.PearsonCorrelation()([[1, 2, 3]], [[30, 20, 10]])), 3)
        -1.0
    """

    def __init__(self, name: str = "pearson_correlation", dtype: Any = None, axis: int = -1) -> None:
        super().__init__(pearson_correlation, name, dtype, axis=axis)


class ConcordanceCorrelation(MeanMetricWrapper):
    """The mean of `concordance_correlation`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.ConcordanceCorrelation()([[1, 2, 3]], [[2, 3, 4]])), 3)
        0.571
    """

    def __init__(self, name: str = "concordance_correlation", dtype: Any = None, axis: int = -1) -> None:
        super().__init__(concordance_correlation, name, dtype, axis=axis)


class R2Score(Totals):
    """The share of the targets' variance that is explained.

    Args:
        class_aggregation: How to join the columns: "uniform_average", "variance_weighted_average",
            or None for a score each.
        num_regressors: Above 0, it gives the adjusted score, which is NaN until there are two samples more than that.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.R2Score()([[0], [2], [4]], [[1], [2], [3]]).tolist()
        0.75
    """

    _direction = "up"

    def __init__(
        self,
        class_aggregation: str | None = "uniform_average",
        num_regressors: int = 0,
        name: str = "r2_score",
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype, name)
        if class_aggregation is not None:
            check_choice("class_aggregation", class_aggregation, ("uniform_average", "variance_weighted_average"))
        self.class_aggregation = class_aggregation
        self.num_regressors = checks.integer("num_regressors", num_regressors, 0)
        self.num_samples = self._total("num_samples")
        self._columns: list[Any] = []

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        arrays = self._compared(y_true, y_pred, sample_weight)
        columns = arrays[0].shape[-1] if arrays[0].ndim > 1 else 1
        targets, outputs, weights = (each.astype("float64").reshape(-1, columns) for each in arrays)
        if not self._columns:
            self._columns = [self._total(name, (columns,)) for name in ("squared_sum", "sum", "residual", "count")]
        self._check_columns(self._columns[0], outputs)
        for total, values in zip(self._columns, (targets**2, targets, (targets - outputs) ** 2, 1), strict=True):
            add(total, (values * weights).sum(0))
        add(self.num_samples, (weights != 0).any(1).sum())

    def result(self) -> Tensor:
        if not self._columns:
            return self._figure(self.num_samples.data * 0)
        squares, total, residual, count = (each.data for each in self._columns)
        variation = squares - total * ratio(total, count)
        is_constant = variation <= squares * 1e-14  # all that is left is rounding
        scores = namespace(count).where(is_constant, residual == 0, 1 - ratio(residual, variation))
        if self.class_aggregation == "uniform_average":
            scores = scores.mean()
        elif self.class_aggregation is not None:
            scores = ratio((scores * variation).sum(), variation.sum())
        if self.num_regressors:
            freedom = float(self.num_samples) - 1
            spare = freedom - self.num_regressors
            scores = 1 - (1 - scores) * freedom / spare if spare > 0 else scores * math.nan
        return self._figure(scores)
