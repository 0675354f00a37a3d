"""Losses for real-valued targets."""

from typing import Any

from layerkit import ops
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import LossFunctionWrapper, paired

__all__ = ["MeanSquaredError", "mean_squared_error"]


def mean_squared_error(y_true: Any, y_pred: Any) -> Tensor:
    """The mean of the squared differences along the last axis."""
    y_true, y_pred = paired(y_true, y_pred)
    return ops.mean(ops.square(y_pred - y_true), -1)


class MeanSquaredError(LossFunctionWrapper):
    """`mean_squared_error` as a loss."""

    def __init__(
        self, reduction: str | None = "sum_over_batch_size", name: str = "mean_squared_error", dtype: Any = None
    ) -> None:
        super().__init__(mean_squared_error, reduction, name, dtype)
