"""Intersection over union, for segmentation."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import to_device
from layerkit.losses.loss import mask_for
from layerkit.metrics.totals import Totals, add, ratio, weights_of
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.shapes import place

__all__ = ["IoU", "MeanIoU", "BinaryIoU", "OneHotIoU", "OneHotMeanIoU"]


class IoU(Totals):
    """The mean of each class's intersection over union. A class that is never seen is left out.

    Args:
        num_classes: How many classes there are.
        target_class_ids: The classes to take the mean over.
        sparse_y_true: Whether the targets are class numbers. If not, they are one-hot, and a row of zeros is left out.
        sparse_y_pred: Whether the outputs are class numbers. If not, they are scores.
        axis: The axis of the classes, in one-hot targets and in scores.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.IoU(3, [1])([0, 1, 1, 2], [0, 1, 2, 2]).tolist()
        0.5
    """

    _direction = "up"
    _fixed = ("num_classes",)

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        super().__init__(dtype, name)
        self.num_classes = checks.integer("num_classes", num_classes)
        checks.indices("of target_class_ids", np.array(target_class_ids), num_classes)
        self.target_class_ids, self.ignore_class = list(map(int, target_class_ids)), ignore_class
        self.sparse_y_true, self.sparse_y_pred, self.axis = sparse_y_true, sparse_y_pred, axis
        self.total_cm = self._total("total_confusion_matrix", (num_classes, num_classes))

    def _classes(self, argument: str, y: Tensor, is_sparse: bool) -> Tensor:
        if is_sparse:
            what = f"value of {argument} for the metric {self.name!r}, unless sparse_{argument}=False,"
            checks.indices(what, y.on_host(), self.num_classes, self.ignore_class)
            return Tensor(y.data.astype("int64"))
        if y.shape[self.axis] > self.num_classes:
            raise ValueError(f"The metric {self.name!r} has {self.num_classes} classes, got {argument} of {y.shape}")
        if y.shape[self.axis] == 1 < self.num_classes:
            raise ValueError(
                f"The metric {self.name!r} always chooses class 0 from {argument} of {y.shape}. Use BinaryIoU"
            )
        return Tensor(y.data.argmax(self.axis))

    def _predicted(self, y_pred: Tensor) -> Tensor:
        return self._classes("y_pred", y_pred, self.sparse_y_pred)

    def update_state(self, y_true: Any, y_pred: Any, sample_weight: Any = None) -> None:
        y_pred, count = as_tensor(y_pred), self.num_classes
        y_true = as_tensor(y_true)
        targets, outputs = self._classes("y_true", y_true, self.sparse_y_true), self._predicted(y_pred)
        if [size for size in targets.shape if size != 1] != [size for size in outputs.shape if size != 1]:
            raise ValueError(
                f"The metric {self.name!r} expects targets for {outputs.shape} outputs, got {targets.shape}"
            )
        rows, columns = targets.data.ravel(), outputs.data.ravel()
        weights = weights_of(outputs, sample_weight, mask_for(outputs, y_pred, self.axis)).ravel()
        if not self.sparse_y_true:
            weights = weights * y_true.data.any(self.axis).ravel()  # a row of zeros is void
        cells = rows * count + columns
        if self.ignore_class is not None:
            is_kept = (rows != self.ignore_class) & (columns >= 0) & (columns < count)
            cells, weights = cells * is_kept, weights * is_kept
        add(self.total_cm, place(Tensor(weights), (cells,), (count * count,)).data.reshape(count, count))

    def result(self) -> Tensor:
        matrix, wanted = self.total_cm.data, to_device(np.array(self.target_class_ids, int))
        overlaps = matrix.diagonal()[wanted]
        unions = (matrix.sum(0) + matrix.sum(1))[wanted] - overlaps
        return self._figure(ratio(ratio(overlaps, unions).sum(), (unions > 0).sum()))


class MeanIoU(IoU):
    """`IoU` over all classes.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.MeanIoU(2, ignore_class=255)([0, 1, 1, 255], [0, 1, 0, 1]).tolist()
        0.5
    """

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_true: bool = True,
        sparse_y_pred: bool = True,
        axis: int = -1,
    ) -> None:
        classes = range(checks.integer("num_classes", num_classes))
        super().__init__(num_classes, classes, name, dtype, ignore_class, sparse_y_true, sparse_y_pred, axis)


class BinaryIoU(IoU):
    """`IoU` of two classes, for one score a place.

    Args:
        threshold: An output of at least this is class 1.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.BinaryIoU([1])([0, 1, 1], [0.1, 0.9, 0.4]).tolist()
        0.5
    """

    def __init__(
        self, target_class_ids: Sequence[int] = (0, 1), threshold: float = 0.5, name: Any = None, dtype: Any = None
    ) -> None:
        super().__init__(2, target_class_ids, name, dtype)
        self.threshold = checks.number("threshold", threshold)

    @property
    def _takes_probabilities(self) -> bool:  # type: ignore[override]
        return 0 < float(self.threshold) < 1

    def _predicted(self, y_pred: Tensor) -> Tensor:
        return Tensor(y_pred.data >= float(self.threshold))


class OneHotIoU(IoU):
    """`IoU` for one-hot targets.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.OneHotIoU(2, [1])([[0, 1], [0, 1]], [[0.1, 0.9], [0.6, 0.4]]).tolist()
        0.5
    """

    def __init__(
        self,
        num_classes: int,
        target_class_ids: Sequence[int],
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(num_classes, target_class_ids, name, dtype, ignore_class, False, sparse_y_pred, axis)


class OneHotMeanIoU(MeanIoU):
    """`MeanIoU` for one-hot targets.

    Examples:
        >>> from layerkit import metrics
        >>> metrics.OneHotMeanIoU(2)([[0, 1], [0, 1]], [[0.1, 0.9], [0.6, 0.4]]).tolist()
        0.25
    """

    def __init__(
        self,
        num_classes: int,
        name: str | None = None,
        dtype: Any = None,
        ignore_class: int | None = None,
        sparse_y_pred: bool = False,
        axis: int = -1,
    ) -> None:
        super().__init__(num_classes, name, dtype, ignore_class, False, sparse_y_pred, axis)
