"""Metrics that count true and false positives and negatives. An output is positive if it is above a threshold."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.tunable import above_zero, between, checking, optional
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.devices import Array, namespace, to_device
from layerkit.metrics.totals import Totals, add, ratio
from layerkit.ops.basic.shapes import place
from layerkit.ops.nn.crossentropy import ROUNDING

__all__ = [
    "TruePositives", "FalsePositives", "TrueNegatives", "FalseNegatives", "Precision", "Recall", "FBetaScore", "F1Score"
]  # fmt: skip

CELLS = "true_positives", "false_positives", "true_negatives", "false_negatives"


def confusion(targets: Array, outputs: Array, weights: Array, thresholds: Sequence[float]) -> dict[str, Array]:
    """For arrays of `(samples, labels)`, each cell's weight as `(thresholds, labels)`."""
    xp, labels = namespace(outputs), outputs.shape[1]
    levels, order = np.unique(np.asarray(thresholds, outputs.dtype), return_inverse=True)
    # One histogram of how many thresholds each output passes serves for all of them.
    passed = xp.searchsorted(to_device(levels), outputs) * (outputs == outputs)  # NaN passes none
    bins = ((targets == 0) * (len(levels) + 1) + passed) * labels + xp.arange(labels)
    histogram = place(Tensor(weights.ravel()), (bins.ravel(),), (2 * (len(levels) + 1) * labels,)).data
    totals = histogram.reshape(2, len(levels) + 1, labels).cumsum(1)
    below = totals[:, to_device(order)]
    above = totals[:, -1:] - below
    return dict(zip(CELLS, (above[0], above[1], below[1], below[0]), strict=True))


def strays(outputs: Array) -> bool:
    """Whether any output is no probability."""
    return bool(((outputs < -ROUNDING) | (outputs > 1 + ROUNDING)).any())


class Confusion(Totals):
    """Keeps the `_cells` that it needs, for each of its `_levels`.

    Args:
        thresholds: One threshold from 0 to 1, or a list for a result at each. The default is 0.5. Beside a loss that
            takes logits they are probabilities, except that 0 alone is a logit.
        top_k: Lets only so many of each sample's largest outputs be positive.
        class_id: The one column that counts.
        num_thresholds: How many evenly spaced thresholds to try.
    """

    _fixed: ClassVar[tuple[str, ...]] = ("thresholds", "num_thresholds")
    _direction: str | None = "up"
    _cells: tuple[str, ...] = CELLS
    _levels: list[float]
    top_k: int | None = None
    class_id: int | None = None
    true_positives: Variable
    false_positives: Variable
    true_negatives: Variable
    false_negatives: Variable

    def _make_cells(self, *labels: int) -> None:
        for cell in self._cells:
            setattr(self, cell, self._total(cell, (len(self._levels), *labels)))

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        targets, outputs, weights = self._compared(y_true, y_pred, sample_weight)
        outputs = self._scores(outputs, is_probability=getattr(y_pred, "logits", None) is not None)
        if self.top_k is not None:
            xp = namespace(outputs)
            places = (-outputs).argsort(-1, kind="stable").argsort(-1)
            outputs = xp.where(places < self.top_k, outputs, -math.inf)
        if self.class_id is not None:
            if outputs.ndim < 2 or not -outputs.shape[-1] <= self.class_id < outputs.shape[-1]:
                raise ValueError(
                    f"The metric {self.name!r} has class_id={self.class_id}, got outputs of {outputs.shape}"
                )
            targets, outputs, weights = (each[..., self.class_id] for each in (targets, outputs, weights))
        self._count(targets, outputs, weights)

    def _scores(self, outputs: Array, is_probability: bool) -> Array:
        return outputs

    def _levels_in_use(self) -> list[float]:
        return self._levels

    def _count(self, targets: Array, outputs: Array, weights: Array) -> None:
        shape = getattr(self, self._cells[0]).shape
        targets, outputs, weights = (each.reshape(-1, math.prod(shape[1:])) for each in (targets, outputs, weights))
        counts = confusion(targets, outputs, weights, self._levels_in_use())
        for cell in self._cells:
            add(getattr(self, cell), counts[cell].reshape(shape))

    def _precision(self) -> Array:
        return ratio(self.true_positives.data, self.true_positives.data + self.false_positives.data)

    def _recall(self) -> Array:
        return ratio(self.true_positives.data, self.true_positives.data + self.false_negatives.data)

    def _specificity(self) -> Array:
        return ratio(self.true_negatives.data, self.true_negatives.data + self.false_positives.data)


class _AtThresholds(Confusion):
    def __init__(self, thresholds: Any = None, name: str | None = None, dtype: Any = None) -> None:
        super().__init__(dtype, name)
        self.init_thresholds = thresholds
        if thresholds is None:
            self._levels = [0.5 if self.top_k is None else -math.inf]
        else:
            self._levels = [checks.number("each threshold", each, 0, 1) for each in np.ravel(thresholds).tolist()]
        self.thresholds = self._levels
        self._make_cells()

    @property
    def _takes_probabilities(self) -> bool:  # type: ignore[override]
        return max(self._levels) > 0

    def _scores(self, outputs: Array, is_probability: bool) -> Array:
        if not is_probability and self.init_thresholds is None and self.top_k is None and strays(outputs):
            raise ValueError(
                f"The metric {self.name!r} expects probabilities, got outputs from {float(outputs.min()):.3g} to"
                f" {float(outputs.max()):.3g}. Give it thresholds=0 for logits, or another threshold for other scores"
            )
        return outputs

    def _serialize_argument(self, name: str, value: Any) -> Any:
        return super()._serialize_argument(name, self.init_thresholds if name == "thresholds" else value)

    def _values(self) -> Array:
        return getattr(self, self._cells[0]).data

    def result(self) -> Tensor:
        return self._figure(self._values()[0] if len(self._levels) == 1 else self._values())


class TruePositives(_AtThresholds):
    """How many positive targets have a positive output, at one threshold or at each of several.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.TruePositives(thresholds=[0.5, 0.8])([1, 1, 1, 0, 0], [0.9, 0.6, 0.2, 0.7, 0.1]).tolist()
        [2.0, 1.0]
    """

    _cells = ("true_positives",)


class FalsePositives(_AtThresholds):
    """How many negative targets have a positive output, at one threshold or at each of several.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.FalsePositives(thresholds=[0.5, 0.8])([1, 1, 1, 0, 0], [0.9, 0.6, 0.2, 0.7, 0.1]).tolist()
        [1.0, 0.0]
    """

    _cells, _direction = ("false_positives",), "down"


class TrueNegatives(_AtThresholds):
    """How many negative targets have a negative output, at one threshold or at each of several.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.TrueNegatives(thresholds=[0.5, 0.8])([1, 1, 1, 0, 0], [0.9, 0.6, 0.2, 0.7, 0.1]).tolist()
        [1.0, 2.0]
    """

    _cells = ("true_negatives",)


class FalseNegatives(_AtThresholds):
    """How many positive targets have a negative output, at one threshold or at each of several.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.FalseNegatives(thresholds=[0.5, 0.8])([1, 1, 1, 0, 0], [0.9, 0.6, 0.2, 0.7, 0.1]).tolist()
        [1.0, 2.0]
    """

    _cells, _direction = ("false_negatives",), "down"


class _Rate(_AtThresholds):
    def __init__(
        self,
        thresholds: Any = None,
        top_k: int | None = None,
        class_id: int | None = None,
        name: str | None = None,
        dtype: Any = None,
    ) -> None:
        self.top_k, self.class_id = None if top_k is None else checks.integer("top_k", top_k), class_id
        super().__init__(thresholds, name, dtype)


class Precision(_Rate):
    """The share of positive outputs that are right.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.Precision()([1, 1, 1, 0], [0.9, 0.2, 0.2, 0.7]).tolist()
        0.5
    """

    _cells = "true_positives", "false_positives"
    _values = Confusion._precision


class Recall(_Rate):
    """The share of positive targets that are found.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.Recall(top_k=1)([[1, 1, 0], [1, 0, 1]], [[0.9, 0.8, 0.1], [0.3, 0.4, 0.2]]).tolist()
        0.25
    """

    _cells = "true_positives", "false_negatives"
    _values = Confusion._recall


class FBetaScore(Totals):
    """A weighted harmonic mean of precision and recall, for one-hot targets.

    Args:
        average: None for a score for each class, "micro" to pool them, "macro" for their mean, or "weighted" for a mean
            by the number of their targets.
        beta: How many times as important recall is as precision.
        threshold: An output above it is positive. By default the largest is, or a single output above 0.5.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.FBetaScore("micro", beta=2.0)([1, 1, 0], [0.9, 0.2, 0.1])), 3)
        0.556
    """

    _direction = "up"
    _checks = checking(beta=above_zero, threshold=optional(between(0, 1)))
    _fixed = ("average",)

    def __init__(
        self,
        average: str | None = None,
        beta: float = 1.0,
        threshold: float | None = None,
        name: str = "fbeta_score",
        dtype: Any = None,
    ) -> None:
        super().__init__(dtype, name)
        self.average = None if average is None else check_choice("average", average, ("micro", "macro", "weighted"))
        self.beta, self.threshold = beta, threshold

    @property
    def _takes_probabilities(self) -> bool:  # type: ignore[override]
        return self.threshold is None or float(self.threshold) > 0

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        arrays = self._compared(y_true, y_pred, sample_weight)
        classes = arrays[0].shape[-1] if arrays[0].ndim > 1 else 1
        targets, outputs, weights = (each.reshape(-1, classes) for each in arrays)
        if self.threshold is None and classes > 1:
            chosen = (outputs == outputs.max(1, keepdims=True)) & (abs(outputs) > 1e-9)
        else:
            chosen = outputs > (0.5 if self.threshold is None else float(self.threshold))
        shape, axis = ((), None) if self.average == "micro" else ((classes,), 0)
        if not self._variables:
            for name in ("true_positives", "false_positives", "false_negatives", "intermediate_weights"):
                setattr(self, name, self._total(name, shape))
        if shape:
            self._check_columns(self._variables[0], outputs)
        amounts = targets * chosen, (1 - targets) * chosen, targets * ~chosen, targets
        for total, amount in zip(self._variables, amounts, strict=True):
            add(total, (amount * weights).sum(axis))

    def result(self) -> Tensor:
        if not self._variables:
            return self._figure(namespace().zeros(()))
        hits, false_alarms, misses, support = (variable.data for variable in self._variables)
        weight = float(self.beta) ** 2
        scores = ratio(hits, hits + (false_alarms + weight * misses) / (1 + weight))
        if self.average == "weighted":
            return self._figure(ratio((scores * support).sum(), support.sum()))
        return self._figure(scores if self.average is None else scores.mean())


class F1Score(FBetaScore):
    """`FBetaScore` with precision and recall equally important.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.F1Score()([[1, 0], [0, 1]], [[0.9, 0.1], [0.4, 0.6]]).tolist()
        [1.0, 1.0]
    """

    def __init__(
        self, average: str | None = None, threshold: float | None = None, name: str = "f1_score", dtype: Any = None
    ) -> None:
        super().__init__(average, 1.0, threshold, name, dtype)
