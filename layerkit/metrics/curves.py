"""Metrics that sweep the threshold: the area under a curve, or its best point under a condition."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.settings import epsilon
from layerkit._common.tunable import between, checking, one_of
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace, to_device
from layerkit.metrics.confusion import Confusion, strays
from layerkit.metrics.totals import ratio

__all__ = ["AUC", "PrecisionAtRecall", "RecallAtPrecision", "SensitivityAtSpecificity", "SpecificityAtSensitivity"]


_BEYOND = 300  # thresholds on each side of 0 to 1, ever further apart


def _counted(num_thresholds: int, least: int) -> int:
    """The number has a bound, since a few bytes of a config can state it."""
    return int(checks.number("num_thresholds", checks.integer("num_thresholds", num_thresholds, least), least, 500_000))


class _Sweep(Confusion):
    """Sweeps from 0 to 1, and far beyond both ends once an output has been there, so that any scores are ranked."""

    _takes_probabilities = True

    def _is_widened(self) -> bool:
        return len(self.true_positives) > len(self._levels)

    def _levels_in_use(self) -> list[float]:
        if not self._is_widened():
            return self._levels
        distances = np.geomspace(0.005, 1e5, _BEYOND)
        return [*(-distances[::-1]).tolist(), *self._levels, *(1 + distances).tolist()]

    def _scores(self, outputs: Array, is_probability: bool) -> Array:
        if not is_probability and not self._is_widened() and strays(outputs):
            self._widen()
        return outputs.clip(-9e4, 9e4) if self._is_widened() else outputs.clip(0, 1)

    def _widen(self) -> None:
        """All outputs so far are above the new thresholds at the low end, and below those at the high end."""
        xp = namespace(self.true_positives.data)
        for passed, failed in (
            (self.true_positives, self.false_negatives),
            (self.false_positives, self.true_negatives),
        ):
            everything = xp.repeat(passed.data[:1] + failed.data[:1], _BEYOND, 0)
            passed.adopt(xp.concatenate([everything, passed.data, 0 * everything]))
            failed.adopt(xp.concatenate([0 * everything, failed.data, everything]))


class AUC(_Sweep):
    """The area under a curve, estimated from its points at a number of thresholds. Scores of any size are ranked.

    Args:
        curve: "ROC", "PR" (precision and recall) or "PRGAIN".
        summation_method: "interpolation", or for a lower or upper estimate "minoring" or "majoring".
        thresholds: Thresholds from 0 to 1, in place of the evenly spaced ones.
        multi_label: Whether to give the mean of each column's area. If not, all columns are pooled.
        num_labels: The number of columns for `multi_label`. By default the first batch tells.
        label_weights: A weight for each column.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.AUC()([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9]).tolist()
        0.75
    """

    _fixed = "multi_label", "num_labels"
    _checks = checking(
        curve=one_of("ROC", "PR", "PRGAIN"), summation_method=one_of("interpolation", "minoring", "majoring")
    )

    def __init__(
        self,
        num_thresholds: int = 200,
        curve: str = "ROC",
        summation_method: str = "interpolation",
        name: str | None = None,
        dtype: Any = None,
        thresholds: Any = None,
        multi_label: bool = False,
        num_labels: int | None = None,
        label_weights: Any = None,
        from_logits: bool = False,
    ) -> None:
        super().__init__(dtype, name)
        self.curve, self.summation_method = str(curve).upper(), str(summation_method).lower()
        if thresholds is None:
            inner = np.linspace(0, 1, _counted(num_thresholds, 2))[1:-1].tolist()
        else:
            inner = sorted(checks.number("each threshold", each, 0, 1) for each in thresholds)
        self.thresholds = self._levels = [-epsilon(), *inner, 1 + epsilon()]
        self._given_thresholds, self.num_thresholds = None if thresholds is None else inner, len(self._levels)
        self.multi_label, self.num_labels, self.from_logits = multi_label, num_labels, from_logits
        self.label_weights = None if label_weights is None else np.asarray(label_weights, float).tolist()
        if num_labels and not multi_label:
            raise ValueError(f"num_labels needs multi_label=True, got {num_labels=} without it")
        if num_labels or not multi_label:
            self._make_cells(*[num_labels] if num_labels else [])

    def _serialize_argument(self, name: str, value: Any) -> Any:
        return super()._serialize_argument(name, self._given_thresholds if name == "thresholds" else value)

    @property
    def _takes_probabilities(self) -> bool:  # type: ignore[override]
        return not self.from_logits

    def _scores(self, outputs: Array, is_probability: bool) -> Array:
        if self.label_weights is not None and outputs.shape[-1:] != (count := len(self.label_weights),):
            raise ValueError(f"The metric {self.name!r} has {count} label_weights, got outputs of {outputs.shape}")
        if self.multi_label:
            if outputs.ndim < 2:
                raise ValueError(f"multi_label expects outputs of shape (samples, labels), got {outputs.shape}")
            if not self._variables:
                self._make_cells(outputs.shape[-1])
            self._check_columns(self.true_positives, outputs)
        if self.from_logits and not is_probability:
            outputs, is_probability = ops.sigmoid(Tensor(outputs)).data, True
        return super()._scores(outputs, is_probability)

    def _count(self, targets: Array, outputs: Array, weights: Array) -> None:
        if self.label_weights is not None and not self.multi_label:
            weights = weights * to_device(np.array(self.label_weights))
        super()._count(targets, outputs, weights)

    def result(self) -> Tensor:
        if not self._variables:
            return self._figure(namespace().zeros(()))
        areas = self._strips().sum(0)
        if self.multi_label and self.label_weights is not None:
            weights = to_device(np.array(self.label_weights))
            return self._figure(ratio((areas * weights).sum(), weights.sum()))
        return self._figure(areas.mean())

    def _strips(self) -> Array:
        """The area between each threshold and the next."""
        hits, false_alarms, rejections, misses = (getattr(self, cell).data for cell in self._cells)
        xp = namespace(hits)
        if self.curve == "ROC":
            x, y = ratio(false_alarms, false_alarms + rejections), self._recall()
        elif self.curve == "PRGAIN":  # Flach and Kull, 2015
            odds = ratio(hits + misses, false_alarms + rejections) * (false_alarms + rejections != 0)
            x = xp.where(hits == 0, 0, xp.maximum(1 - odds * ratio(misses, hits), 0))
            y = xp.where(hits == 0, 1, 1 - odds * ratio(false_alarms, hits))
        elif self.summation_method != "interpolation":
            x, y = self._recall(), self._precision()
        else:  # hits are linear in the number of positive outputs, and precision is not (Davis and Goadrich, 2006)
            positives, gained = hits + false_alarms, hits[:-1] - hits[1:]
            slope = ratio(gained, positives[:-1] - positives[1:])
            growth = xp.where(positives[1:] > 0, ratio(positives[:-1], positives[1:]), 1)
            return ratio(slope * (gained + (hits[1:] - slope * positives[1:]) * xp.log(growth)), (hits + misses)[1:])
        if self.summation_method == "interpolation":
            return (x[:-1] - x[1:]) * (y[:-1] + y[1:]) / 2
        return (x[:-1] - x[1:]) * (xp.minimum if self.summation_method == "minoring" else xp.maximum)(y[:-1], y[1:])


class _BestPoint(_Sweep):
    _checks = checking(**dict.fromkeys(("recall", "precision", "specificity", "sensitivity"), between(0, 1)))

    def __init__(self, num_thresholds: int, class_id: int | None, name: str | None, dtype: Any) -> None:
        super().__init__(dtype, name)
        self.num_thresholds, self.class_id = _counted(num_thresholds, 1), class_id
        self.thresholds = self._levels = np.linspace(0, 1, num_thresholds).tolist() if num_thresholds > 1 else [0.5]
        self._make_cells()

    def _best(self, values: Array, constrained: Array, least: float) -> Tensor:
        return self._figure((values * (constrained >= float(least))).max())


class PrecisionAtRecall(_BestPoint):
    """The best precision among the thresholds that reach this `recall`.

    Args:
        recall: The least recall that a threshold must reach, from 0 to 1.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.PrecisionAtRecall(0.9)([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])), 3)
        0.667
    """

    def __init__(
        self, recall: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.recall = recall

    def result(self) -> Tensor:
        return self._best(self._precision(), self._recall(), self.recall)


class RecallAtPrecision(_BestPoint):
    """The best recall among the thresholds that reach this `precision`.

    Args:
        precision: The least precision that a threshold must reach, from 0 to 1.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.RecallAtPrecision(0.9)([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])), 3)
        0.5
    """

    def __init__(
        self, precision: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.precision = precision

    def result(self) -> Tensor:
        return self._best(self._recall(), self._precision(), self.precision)


class SensitivityAtSpecificity(_BestPoint):
    """The best recall of positives among the thresholds that reach this recall of negatives.

    Args:
        specificity: The least specificity that a threshold must reach, from 0 to 1.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.SensitivityAtSpecificity(0.9)([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])), 3)
        0.5
    """

    def __init__(
        self, specificity: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.specificity = specificity

    def result(self) -> Tensor:
        return self._best(self._recall(), self._specificity(), self.specificity)


class SpecificityAtSensitivity(_BestPoint):
    """The best recall of negatives among the thresholds that reach this recall of positives.

    Args:
        sensitivity: The least sensitivity that a threshold must reach, from 0 to 1.

    Examples:
        >>> from layerkit import metrics
        >>> round(float(metrics.SpecificityAtSensitivity(0.9)([0, 0, 1, 1], [0.1, 0.6, 0.4, 0.9])), 3)
        0.5
    """

    def __init__(
        self, sensitivity: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.sensitivity = sensitivity

    def result(self) -> Tensor:
        return self._best(self._specificity(), self._recall(), self.sensitivity)
