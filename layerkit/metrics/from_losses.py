"""The means of loss functions, as metrics."""

from typing import Any

from layerkit import losses
from layerkit._common.docstrings import explaining
from layerkit.losses.probabilistic import CROSSENTROPY_ARGUMENTS
from layerkit.metrics.means import MeanMetricWrapper, PlainMean

__all__ = [
    "MeanSquaredError", "MeanAbsoluteError", "MeanAbsolutePercentageError", "MeanSquaredLogarithmicError",
    "LogCoshError", "Hinge", "SquaredHinge", "CategoricalHinge", "KLDivergence", "Poisson", "BinaryCrossentropy",
    "CategoricalCrossentropy", "SparseCategoricalCrossentropy",
]  # fmt: skip


class MeanSquaredError(PlainMean):
    """The mean of `mean_squared_error`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.MeanSquaredError()([[0], [1]], [[2], [1]]).tolist()
        2.0
    """

    _function = staticmethod(losses.mean_squared_error)


class MeanAbsoluteError(PlainMean):
    """The mean of `mean_absolute_error`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.MeanAbsoluteError()([[0], [1]], [[2], [1]], sample_weight=[3, 1]).tolist()
        1.5
    """

    _function = staticmethod(losses.mean_absolute_error)


class MeanAbsolutePercentageError(PlainMean):
    """The mean of `mean_absolute_percentage_error`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.MeanAbsolutePercentageError()([[4], [8]], [[5], [4]]).tolist()
        37.5
    """

    _function = staticmethod(losses.mean_absolute_percentage_error)


class MeanSquaredLogarithmicError(PlainMean):
    """The mean of `mean_squared_logarithmic_error`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.MeanSquaredLogarithmicError()([[9], [999]], [[19], [1999]])), 3)
        0.48
    """

    _function = staticmethod(losses.mean_squared_logarithmic_error)


class Hinge(PlainMean):
    """The mean of `hinge`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.Hinge()([[1], [-1]], [[3], [2]]).tolist()
        1.5
    """

    _function = staticmethod(losses.hinge)


class SquaredHinge(PlainMean):
    """The mean of `squared_hinge`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.SquaredHinge()([[1], [-1]], [[3], [2]]).tolist()
        4.5
    """

    _function = staticmethod(losses.squared_hinge)


class CategoricalHinge(PlainMean):
    """The mean of `categorical_hinge`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.CategoricalHinge()([[0, 1], [0, 1]], [[1, 3], [2, 1]]).tolist()
        1.0
    """

    _function = staticmethod(losses.categorical_hinge)


class KLDivergence(PlainMean):
    """The mean of `kl_divergence`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.KLDivergence()([[1, 0]], [[0.5, 0.5]])), 3)
        0.693
    """

    _function = staticmethod(losses.kl_divergence)
    _takes_probabilities = True


class Poisson(PlainMean):
    """The mean of `poisson`.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.Poisson()([[0, 0]], [[1, 3]]).tolist()
        2.0
    """

    _function = staticmethod(losses.poisson)


class LogCoshError(MeanMetricWrapper):
    """The mean of `log_cosh`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.LogCoshError()([[0]], [[10]])), 3)
        9.307
    """

    def __init__(self, name: str = "logcosh", dtype: Any = None) -> None:
        super().__init__(losses.log_cosh, name, dtype)


class _Crossentropy(MeanMetricWrapper):
    __doc__ = explaining("A cross-entropy.", {key: CROSSENTROPY_ARGUMENTS[key] for key in ("label_smoothing", "axis")})

    from_logits: bool

    @property
    def _takes_probabilities(self) -> bool:  # type: ignore[override]
        return not self.from_logits


class BinaryCrossentropy(_Crossentropy):
    """The mean of `binary_crossentropy`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.BinaryCrossentropy(from_logits=True)([[1]], [[0.0]])), 3)
        0.693
    """

    def __init__(
        self, name: str | None = None, dtype: Any = None, from_logits: bool = False, label_smoothing: float = 0
    ) -> None:
        options = {"from_logits": from_logits, "label_smoothing": label_smoothing}
        super().__init__(losses.binary_crossentropy, name, dtype, **options)


class CategoricalCrossentropy(_Crossentropy):
    """The mean of `categorical_crossentropy`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.CategoricalCrossentropy()([[0, 1]], [[0.75, 0.25]])), 3)
        1.386
    """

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


class SparseCategoricalCrossentropy(_Crossentropy):
    """The mean of `sparse_categorical_crossentropy`.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.SparseCategoricalCrossentropy(ignore_class=-1)([1, -1], [[0.5, 0.5], [1, 0]])), 3)
        0.693
    """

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
