"""What a loss tells about its targets and outputs, for the metrics and the class weights beside it."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.config import is_built_in
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import Loss, bare, mask_for, spread
from layerkit.metrics import Metric
from layerkit.ops.basic.core import as_tensor


def kind_of_targets(loss: Loss | None) -> str | None:
    """`Loss._targets`. A user's loss is taken at its name if that says "binary"."""
    if loss is None or loss._targets:
        return getattr(loss, "_targets", None)
    return "binary" if "binary" in getattr(getattr(loss, "fn", None), "__name__", type(loss).__name__).lower() else None


def _class_axis(loss: Loss | None) -> int:
    return getattr(loss, "axis", -1) if kind_of_targets(loss) in ("one-hot", "labels") else -1


def as_read_by(metric: Metric, loss: Loss | None, targets: Any, output: Any) -> tuple[Any, Any]:
    """The targets and the output in the form that the metric needs, if it is to count what the loss counts."""
    if loss is None or targets is None or not isinstance(output, Tensor):
        return targets, output
    kind, axis, mask = kind_of_targets(loss), _class_axis(loss), output.mask
    is_last, given = axis in (-1, output.ndim - 1), output
    if metric._takes_probabilities:
        kind = kind or ("binary" if output.shape[-1:] == (1,) else None)  # a user's loss may have `from_logits` too
        if kind == "signs":
            targets = ops.maximum(targets, 0)
        if kind and output.logits is None and (kind == "signs" or getattr(loss, "from_logits", False)):
            output = ops.sigmoid(bare(output)) if kind in ("binary", "signs") else ops.softmax(bare(output), axis)
        elif loss._applies and output.logits is None:
            output = ops.sigmoid(bare(output)) if loss._applies == "sigmoid" else ops.softmax(bare(output))
    if kind == "labels" and (ignored := getattr(loss, "ignore_class", None)) is not None:
        kept = ops.not_equal(targets, ignored)
        if is_built_in(type(metric)) and is_built_in(getattr(metric, "fn", Metric)):  # a user's may look for them
            targets = ops.where(kept, targets, 0)
        kept = ops.reshape(kept, np.delete(output.shape, axis).tolist())
        kept = kept if is_last else ops.broadcast_to(ops.expand_dims(kept, axis), output.shape)
        mask = kept if (own := mask_for(kept, given)) is None else ops.logical_and(kept, spread(own, kept, "the mask"))
    if metric._takes_classes_last and not is_last:
        targets = ops.moveaxis(targets, axis, -1) if as_tensor(targets).ndim == output.ndim else targets
        mask = None if mask is None else ops.moveaxis(spread(mask, output, "the mask") > 0, axis, -1)
        output = ops.moveaxis(bare(output), axis, -1)
    return targets, output if mask is output.mask else output.with_mask(mask)


def _are_labels(y: np.ndarray, loss: Loss | None, rank: int | None) -> bool:
    """Whether each element is a class number, as opposed to each row being one-hot. `rank` is the output's."""
    if y.ndim == 1 or y.shape[_class_axis(loss)] == 1 or kind_of_targets(loss) == "labels":
        return True
    if rank is not None or kind_of_targets(loss):
        return rank is not None and y.ndim < rank
    return bool((y == np.rint(y)).all() and (y.sum(-1) > 1).any())


def _labels(y: np.ndarray, loss: Loss | None, rank: int | None) -> np.ndarray:
    axis = _class_axis(loss)
    if _are_labels(y, loss, rank):
        has_unit_axis = y.ndim > 1 and y.shape[axis] == 1 and y.ndim == (rank or y.ndim)
        return np.rint((y.squeeze(axis) if has_unit_axis else y).astype(float))
    counts = (y > 0.5).sum(axis)
    if (counts > 1).any() or (kind_of_targets(loss) == "binary" and not counts.all()):
        raise ValueError(
            f"class_weight needs one class for each sample, but targets of shape {y.shape} have rows with"
            f" {counts.max() if counts.max() > 1 else 0} ones. Use sample_weight, or a loss that weights each column."
            " A map of two classes needs a last axis of size 1, in the targets and the output"
        )
    return y.argmax(axis)


def class_weights(class_weight: Any, y: np.ndarray, loss: Loss | None, shape: tuple[Any, ...] | None) -> np.ndarray:
    """A weight for each sample, step or pixel. A class that is not listed has 1. `shape` is the output's, if known."""
    if not isinstance(class_weight, Mapping) or not all(map(checks.is_integer, class_weight)):
        raise ValueError(f"class_weight must be a dict from class numbers to weights, got {class_weight!r:.200}")
    classes = shape and shape[_class_axis(loss)]
    if classes and hasattr(loss, "from_logits") and kind_of_targets(loss):
        keys = np.array(list(class_weight), int)
        checks.indices("key of class_weight", keys, max(classes, 2), getattr(loss, "ignore_class", None))
    labels = _labels(y, loss, None if shape is None else len(shape))
    weights = np.ones(labels.shape)
    for label, weight in class_weight.items():
        weights[labels == label] = weight
    return weights
