"""The means of loss functions, as metrics."""

from typing import Any

from layerkit import losses
from layerkit.metrics.means import MeanMetricWrapper, PlainMean

__all__ = [
    "MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanSquaredLogarithmicError",
    "LogCoshError", "Hinge", "SquaredHinge", "CategoricalHinge", "KLDivergence", "Poisson", "BinaryCrossentropy",
    "CategoricalCrossentropy", "SparseCategoricalCrossentropy",
]  # fmt: skip


class MeanSquaredError(PlainMean):
    """The mean of `mean_squared_error`."""

    _function = staticmethod(losses.mean_squared_error)


class MeanAbsoluteError(PlainMean):
    """The mean of `mean_absolute_error`."""

    _function = staticmethod(losses.mean_absolute_error)


class MeanAbsolutePercentageError(PlainMean):
    """The mean of `mean_absolute_percentage_error`."""

    _function = staticmethod(losses.mean_absolute_percentage_error)


class MeanSquaredLogarithmicError(PlainMean):
    """The mean of `mean_squared_logarithmic_error`."""

    _function = staticmethod(losses.mean_squared_logarithmic_error)


class Hinge(PlainMean):
    """The mean of `hinge`."""

    _function = staticmethod(losses.hinge)


class SquaredHinge(PlainMean):
    """The mean of `squared_hinge`."""

    _function = staticmethod(losses.squared_hinge)


class CategoricalHinge(PlainMean):
    """The mean of `categorical_hinge`."""

    _function = staticmethod(losses.categorical_hinge)


class KLDivergence(PlainMean):
    """The mean of `kl_divergence`."""

    _function = staticmethod(losses.kl_divergence)


class Poisson(PlainMean):
    """The mean of `poisson`."""

    _function = staticmethod(losses.poisson)


class LogCoshError(MeanMetricWrapper):
    """The mean of `log_cosh`."""

    def __init__(self, name: str = "logcosh", dtype: Any = None) -> None:
        super().__init__(losses.log_cosh, name, dtype)


class BinaryCrossentropy(MeanMetricWrapper):
    """The mean of `binary_crossentropy`."""

    def __init__(
        self, name: str | None = None, dtype: Any = None, from_logits: bool = False, label_smoothing: float = 0
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing}
        super().__init__(losses.binary_crossentropy, name, dtype, **options)


class CategoricalCrossentropy(MeanMetricWrapper):
    """The mean of `categorical_crossentropy`."""

    def __init__(
        self,
        name: str | None = None,
        dtype: Any = None,
        from_logits: bool = False,
        label_smoothing: float = 0,
        axis: int = -1,
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing, "axis": axis}
        super().__init__(losses.categorical_crossentropy, name, dtype, **options)


class SparseCategoricalCrossentropy(MeanMetricWrapper):
    """The mean of `sparse_categorical_crossentropy`. Labels equal to `ignore_class` are left out."""

    _own_arguments = ("ignore_class",)  # only the newest versions of Keras have it

    def __init__(
        self,
        name: str | None = None,
        dtype: Any = None,
        from_logits: bool = False,
        ignore_class: int | None = None,
        axis: int = -1,
    ) -> None:
        options = {"from_logits": from_logits, "ignore_class": ignore_class, "axis": axis}
        super().__init__(losses.sparse_categorical_crossentropy, name, dtype, **options)
