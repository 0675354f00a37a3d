"""Metrics that are a sum or a mean."""

import math
from collections.abc import Callable
from typing import Any

from layerkit import ops
from layerkit._common.config import is_built_in, serialize
from layerkit.autodiff.precision import widened
from layerkit.autodiff.tape import Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.losses.loss import bare, mask_for, same_rank, spread
from layerkit.metrics.totals import Totals, add, ratio
from layerkit.ops.basic.core import as_tensor

__all__ = ["Sum", "Mean", "MeanMetricWrapper"]


def _totals(values: Any, sample_weight: Any, counted_axes: int = 1) -> tuple[Any, Any]:
    """The weighted sum of the values and the sum of the weights. The values along the later axes count as one."""
    values = as_tensor(values, "float64")
    width = math.prod(values.shape[counted_axes:]) or 1
    if sample_weight is None:
        return values.data.sum() / width, len(values) if values.ndim else 1
    weights = as_tensor(sample_weight, "float64")
    if values.ndim == 0:
        values, width = ops.broadcast_to(values, weights.shape), math.prod(weights.shape[1:]) or 1
    weights = spread(weights, values).data
    total = namespace(weights).where(weights == 0, 0, values.data * weights).sum()
    return total / width, weights.sum() / width


class Sum(Totals):
    """The weighted sum of the values given.

    Examples:
        >>> from layerkit import metrics
        >>> float(metrics.Sum()([1, 2, 3], sample_weight=[1, 1, 10]))
        33.0
    """

    def __init__(self, name: str = "sum", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self._total("total")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        values = as_tensor(values, "float64")
        add(self.total, (values if sample_weight is None else values * spread(sample_weight, values)).data.sum())

    def result(self) -> Tensor:
        return Tensor(self.total.data.astype(self.dtype))


class Mean(Totals):
    """The weighted mean of the values given.

    Examples:
        >>> from layerkit import metrics
        >>> mean = metrics.Mean()
        >>> [float(mean(batch)) for batch in ([1, 2, 3], [10])]
        [2.0, 4.0]
    """

    def __init__(self, name: str | None = "mean", dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.total = self._total("total")
        self.count = self._total("count")

    def update_state(self, values: Any, sample_weight: Any = None) -> None:
        self._accumulate(*_totals(values, sample_weight))

    def _accumulate(self, total: Any, count: Any) -> None:
        add(self.total, total)
        add(self.count, count)

    def result(self) -> Tensor:
        return self._figure_when_read(ratio, self.total, self.count)


class MeanMetricWrapper(Mean):
    """The mean of a function's values over samples, or if there is a mask over the unmasked steps.

    Args:
        fn: A function of `(y_true, y_pred, **kwargs)` that gives a value for each sample or step.
        **kwargs: Further arguments for `fn`.

    Examples:
        >>> from layerkit import metrics
        >>> float(metrics.MeanMetricWrapper(lambda y_true, y_pred: y_pred - y_true, name="bias")([1, 2], [2, 5]))
        2.0
    """

    def __init__(self, fn: Callable[..., Any], name: str | None = None, dtype: Any = None, **kwargs: Any) -> None:
        super().__init__(name or getattr(fn, "__name__", None), dtype)
        self.fn, self._option_names = fn, tuple(kwargs)
        for option, value in kwargs.items():
            setattr(self, option, value)
        if self._direction is None and is_built_in(fn):
            self._direction = "down" if fn.__module__.startswith("layerkit.losses") else "up"

    def get_config(self) -> dict[str, Any]:
        options = self._option_names if type(self) is MeanMetricWrapper else ()
        return super().get_config() | {name: serialize(getattr(self, name)) for name in options}

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:  # type: ignore[override]
        with Paused():
            y_pred = as_tensor(y_pred)
            # Whole numbers may be ids, which float32 would round.
            y_pred = widened(y_pred)
            dtype = y_pred.dtype if y_pred.storage.dtype.kind == "f" else "float64"
            pair = same_rank(as_tensor(y_true, dtype), as_tensor(y_pred, dtype))
            given = as_tensor(self.fn(*pair, **{name: getattr(self, name) for name in self._option_names}))
            values, mask = as_tensor(bare(given), "float64"), mask_for(given, y_pred, getattr(self, "axis", -1))
            masks = [kept for kept in (mask, mask_for(given, given)) if kept is not None]
            for kept in masks:
                weights = 1.0 if sample_weight is None else spread(sample_weight, values)
                sample_weight = spread(kept, values, "the mask") * weights
            # Each unmasked step counts once, so the width to which its batch is padded changes nothing.
            is_by_step = masks and (masks[0] is mask or "ignore_class" in self._option_names)
            self._accumulate(*_totals(values, sample_weight, max(kept.ndim for kept in masks) if is_by_step else 1))


class PlainMean(MeanMetricWrapper):
    """The mean of a `_function` that has no options."""

    _function: Callable[..., Any]

    def __init__(self, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(self._function, name, dtype)
