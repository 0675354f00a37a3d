"""Metrics that sweep the threshold from 0 to 1: the area under a curve, or its best point under a condition."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.settings import epsilon
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace, to_device
from layerkit.metrics.confusion import Confusion
from layerkit.metrics.totals import ratio

__all__ = ["AUC", "PrecisionAtRecall", "RecallAtPrecision", "SensitivityAtSpecificity", "SpecificityAtSensitivity"]


class AUC(Confusion):
    """The area under the "ROC", "PR" (precision and recall) or "PRGAIN" curve, from `num_thresholds` points on it.

    `summation_method` is "interpolation", or for a lower or upper estimate "minoring" or "majoring".
    With `multi_label` it is the mean of each column's area, and otherwise all columns are pooled.
    """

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
        self.curve = check_choice("curve", str(curve).upper(), ("ROC", "PR", "PRGAIN"))
        methods = "interpolation", "minoring", "majoring"
        self.summation_method = check_choice("summation_method", str(summation_method).lower(), methods)
        if thresholds is None:
            inner = np.linspace(0, 1, checks.integer("num_thresholds", num_thresholds, 2))[1:-1].tolist()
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

    def _count(self, targets: Array, outputs: Array, weights: Array) -> None:
        if self.label_weights is not None and outputs.shape[-1:] != (count := len(self.label_weights),):
            raise ValueError(f"The metric {self.name!r} has {count} label_weights, got outputs of {outputs.shape}")
        if self.multi_label:
            if outputs.ndim < 2:
                raise ValueError(f"multi_label expects outputs of shape (samples, labels), got {outputs.shape}")
            if not self._variables:
                self._make_cells(outputs.shape[-1])
            self._check_columns(self.true_positives, outputs)
        elif self.label_weights is not None:
            weights = weights * to_device(np.array(self.label_weights))
        super()._count(targets, ops.sigmoid(Tensor(outputs)).data if self.from_logits else outputs.clip(0, 1), weights)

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


class _BestPoint(Confusion):
    def __init__(self, num_thresholds: int, class_id: int | None, name: str | None, dtype: Any) -> None:
        super().__init__(dtype, name)
        self.num_thresholds, self.class_id = checks.integer("num_thresholds", num_thresholds), class_id
        self.thresholds = self._levels = np.linspace(0, 1, num_thresholds).tolist() if num_thresholds > 1 else [0.5]
        self._make_cells()

    def _count(self, targets: Array, outputs: Array, weights: Array) -> None:
        super()._count(targets, outputs.clip(0, 1), weights)

    def _best(self, values: Array, constrained: Array, least: float) -> Tensor:
        return self._figure((values * (constrained >= least)).max())


class PrecisionAtRecall(_BestPoint):
    """The best precision among the thresholds that reach this `recall`."""

    def __init__(
        self, recall: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.recall = checks.number("recall", recall, 0, 1)

    def result(self) -> Tensor:
        return self._best(self._precision(), self._recall(), self.recall)


class RecallAtPrecision(_BestPoint):
    """The best recall among the thresholds that reach this `precision`."""

    def __init__(
        self, precision: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.precision = checks.number("precision", precision, 0, 1)

    def result(self) -> Tensor:
        return self._best(self._recall(), self._precision(), self.precision)


class SensitivityAtSpecificity(_BestPoint):
    """The best recall of positives among the thresholds that reach this recall of negatives."""

    def __init__(
        self, specificity: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.specificity = checks.number("specificity", specificity, 0, 1)

    def result(self) -> Tensor:
        return self._best(self._recall(), self._specificity(), self.specificity)


class SpecificityAtSensitivity(_BestPoint):
    """The best recall of negatives among the thresholds that reach this recall of positives."""

    def __init__(
        self, sensitivity: float, num_thresholds: int = 200, class_id: Any = None, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(num_thresholds, class_id, name, dtype)
        self.sensitivity = checks.number("sensitivity", sensitivity, 0, 1)

    def result(self) -> Tensor:
        return self._best(self._specificity(), self._recall(), self.sensitivity)
