"""Metrics that are a sum or a mean. They keep float64 totals, which stay exact over long runs and add across ranks."""

from collections.abc import Callable
from typing import Any

from layerkit import ops
from layerkit._common import transaction
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.devices import namespace
from layerkit.losses.loss import same_rank, spread
from layerkit.metrics.metric import Metric
from layerkit.ops.core import as_tensor

__all__ = ["Sum", "Mean", "MeanMetricWrapper"]


def _add(total: Variable, amount: Any) -> None:
    transaction.change(total, "data", namespace(total.data).asarray(total.data + amount))


def _totals(values: Any, sample_weight: Any) -> tuple[Any, Any]:
    """The weighted sum of the values, and the sum of the weights."""
    values = as_tensor(values, "float64")
    if sample_weight is None:
        return values.data.sum(), values.size
    weights = as_tensor(sample_weight, "float64")
    if values.ndim == 0:
        values = ops.broadcast_to(values, weights.shape)
    elif 0 < weights.ndim < values.ndim:  # one weight a sample counts the sample once, however many values it has
        values = ops.mean(values, range(weights.ndim, values.ndim))
    weights = spread(weights, values).data
    return namespace(weights).where(weights == 0, 0, values.data * weights).sum(), weights.sum()


class Sum(Metric):
    """The weighted sum of the values given."""

    def __init__(self, name: str = "sum", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self.add_variable((), "zeros", "float64", name="total")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        values = as_tensor(values, "float64")
        _add(self.total, (values if sample_weight is None else values * spread(sample_weight, values)).data.sum())

    def result(self) -> Tensor:
        return Tensor(self.total.data.astype(self.dtype))


class Mean(Metric):
    """The weighted mean of the values given."""

    def __init__(self, name: str | None = "mean", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self.add_variable((), "zeros", "float64", name="total")
        self.count = self.add_variable((), "zeros", "float64", name="count")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        self._accumulate(*_totals(values, sample_weight))

    def _accumulate(self, total: Any, count: Any) -> None:
        _add(self.total, total)
        _add(self.count, count)

    def result(self) -> Tensor:
        count = self.count.data
        return Tensor((self.total.data / (count + (count == 0))).astype(self.dtype))


class MeanMetricWrapper(Mean):
    """The mean of `fn(y_true, y_pred, **kwargs)` over samples. Masked steps are left out."""

    def __init__(self, fn: Callable[..., Any], name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name or getattr(fn, "__name__", None), dtype)
        self.fn, self._option_names = fn, tuple(kwargs)
        vars(self).update(kwargs)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        with Paused():
            y_pred = as_tensor(y_pred)
            mask, dtype = y_pred.mask, y_pred.dtype if y_pred.data.dtype.kind == "f" else self.dtype
            pair = same_rank(as_tensor(y_true, dtype), as_tensor(y_pred, dtype))
            values = as_tensor(self.fn(*pair, **{name: getattr(self, name) for name in self._option_names}), "float64")
            for kept in (mask, values.mask):
                if kept is not None and 0 < kept.ndim <= values.ndim:
                    weights = 1.0 if sample_weight is None else spread(sample_weight, values)
                    sample_weight = spread(kept, values, "the mask") * weights
            super().update_state(values, sample_weight)
