"""What `compile` was given, matched up with the model's outputs."""

import copy
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from layerkit import losses, metrics, ops
from layerkit._common import checks, nest
from layerkit.autodiff.tensor import Tensor
from layerkit.losses.loss import Loss, LossFunctionWrapper
from layerkit.losses.probabilistic import CLASS_OF
from layerkit.metrics import Mean, MeanMetricWrapper, Metric


def _as_loss(identifier: Any) -> Loss | None:
    loss = losses.get(identifier)
    if loss is None or isinstance(loss, Loss):
        return loss
    return CLASS_OF[loss]() if loss in CLASS_OF else LossFunctionWrapper(loss)


class FittingAccuracy(MeanMetricWrapper):
    """What "accuracy" means: binary, categorical or sparse, by the loss and the shapes together."""

    def __init__(self, name: str = "accuracy", dtype: Any = None, is_binary: bool = False) -> None:
        super().__init__(_fitting_accuracy, name, dtype, is_binary=is_binary, threshold=0.5)


def _fitting_accuracy(y_true: Tensor, y_pred: Tensor, is_binary: bool, threshold: float) -> Tensor:
    activation = y_pred.logits and y_pred.logits[0]
    is_binary = is_binary and activation != "softmax"  # its outputs exclude each other, whatever the loss
    if y_pred.shape == y_true.shape and (is_binary or y_pred.ndim == 1 or y_pred.shape[-1] == 1):
        return metrics.binary_accuracy(y_true, y_pred, 0.5 if activation else threshold)
    if y_true.shape == y_pred.shape:
        return metrics.categorical_accuracy(y_true, y_pred)
    return metrics.sparse_categorical_accuracy(y_true, y_pred)


def _as_metric(identifier: Any, loss: Loss | None) -> Metric:
    if isinstance(identifier, str) and identifier.lower() in ("accuracy", "acc"):
        kind = getattr(getattr(loss, "fn", None), "__name__", type(loss).__name__).lower()
        accuracy = FittingAccuracy(identifier, is_binary="binary" in kind)
        if "binary" in kind and getattr(loss, "from_logits", False):
            vars(accuracy)["threshold"] = 0.0  # the logit of one half
        return accuracy
    metric = metrics.get(identifier)
    if metric is None:
        raise ValueError("Expected a metric, its name or a function, got None")
    if not isinstance(metric, Metric):
        metric = MeanMetricWrapper(metric, getattr(metric, "name", None))
    if isinstance(identifier, str):
        metric.name = identifier
    return metric


class Head(NamedTuple):
    """What is measured on one output."""

    name: str
    loss: Loss | None
    weight: float
    tracker: Mean | None  # of this output's loss, if there are several
    metrics: list[Metric]
    weighted_metrics: list[Metric]


def _by_output(argument: str, given: Any, names: Sequence[str], is_shared: bool) -> list[Any]:
    """One value for each output, from a dict by name, a list in order, or if `is_shared` one value for all."""
    if isinstance(given, dict) and "class_name" not in given:
        if unknown := [key for key in given if key not in names]:
            raise ValueError(f"{argument} names {unknown}, but the model's outputs are {list(names)}")
        return [given.get(name) for name in names]
    if isinstance(given, (list, tuple)):
        values = list(given) if len(given) == len(names) else nest.flatten(given)
        if len(values) != len(names):
            raise ValueError(f"{argument} must have one entry for each of the outputs {list(names)}, got {len(given)}")
        return values
    if given is not None and len(names) > 1 and not is_shared:
        raise ValueError(f"{argument} must have one entry for each of the outputs {list(names)}, got a single one")
    return [given] * len(names)


def _metrics_by_output(argument: str, given: Any, names: Sequence[str]) -> list[list[Any]]:
    def listed(entry: Any) -> list[Any]:
        return [] if entry is None else list(entry) if isinstance(entry, (list, tuple)) else [entry]

    if isinstance(given, dict):
        return [listed(entry) for entry in _by_output(argument, given, names, True)]
    entries = listed(given)
    if any(isinstance(entry, (list, tuple)) for entry in entries) or 1 < len(names) == len(entries):
        if len(entries) != len(names):
            raise ValueError(f"{argument} must have a list for each of the outputs {list(names)}, got {len(entries)}")
        return [listed(entry) for entry in entries]
    return [entries if index == 0 else copy.deepcopy(entries) for index in range(len(names))]


class Objective:
    """The losses and metrics. They are matched to the outputs once those are known."""

    def __init__(self, loss: Any, loss_weights: Any, metrics: Any, weighted_metrics: Any, names: Any) -> None:
        self.arguments = {
            "loss": loss,
            "loss_weights": loss_weights,
            "metrics": metrics,
            "weighted_metrics": weighted_metrics,
        }
        self.tracker = Mean("loss")
        self.heads: list[Head] = []
        self._match(names or self._likely_names())  # so that a mistake shows in `compile`

    def _likely_names(self) -> list[str]:
        """For a model that has not run yet, the outputs that the arguments imply."""
        given = self.arguments.values()
        if named := {key for each in given if isinstance(each, dict) and "class_name" not in each for key in each}:
            return sorted(named)
        lists = [each for each in list(given)[:2] if isinstance(each, (list, tuple))]
        lists += [each for each in list(given)[2:] if isinstance(each, list) and any(type(e) is list for e in each)]
        return [f"output_{index + 1}" for index in range(len(lists[0]) if lists else 1)]

    def _match(self, names: Sequence[str]) -> None:
        given, heads, taken = self.arguments, [], {"loss"}

        def named(metric: Metric, output: str, is_weighted: bool) -> Metric:
            is_prefixed = len(names) == 1 or metric.name.startswith(output + "_")
            stem = metric.name if is_prefixed else f"{output}_{metric.name}"
            metric.name = stem = f"weighted_{stem}" if is_weighted and stem in taken else stem
            for number in range(1, len(taken) + 1):
                metric.name = f"{stem}_{number}" if metric.name in taken else metric.name
            taken.add(metric.name)
            return metric

        for name, identifier, weight, plain, weighted in zip(
            names,
            _by_output("loss", given["loss"], names, True),
            _by_output("loss_weights", given["loss_weights"], names, True),
            _metrics_by_output("metrics", given["metrics"], names),
            _metrics_by_output("weighted_metrics", given["weighted_metrics"], names),
            strict=True,
        ):
            loss, weight = _as_loss(identifier), 1.0 if weight is None else checks.number("loss_weights", weight)
            tracker = Mean("loss") if loss is not None and len(names) > 1 else None
            if tracker is not None:
                named(tracker, name, False)
            plain = [named(_as_metric(each, loss), name, False) for each in plain]
            weighted = [named(_as_metric(each, loss), name, True) for each in weighted]
            heads.append(Head(name, loss, weight, tracker, plain, weighted))
        self.heads = heads

    @property
    def metrics(self) -> list[Metric]:
        trackers = [head.tracker for head in self.heads if head.tracker is not None]
        others = [metric for head in self.heads for metric in head.metrics + head.weighted_metrics]
        if len(self.heads) > 1:
            others.sort(key=lambda metric: metric.name)  # Keras 3's order, in which scripts unpack `evaluate`
        return [self.tracker, *trackers, *others]

    @property
    def has_loss(self) -> bool:
        return any(head.loss is not None for head in self.heads)

    @property
    def has_metrics(self) -> bool:
        return any(head.metrics or head.weighted_metrics for head in self.heads)

    def _rows(self, y: Any, y_pred: Any, sample_weight: Any, names: Sequence[str] | None) -> list[tuple[Any, ...]]:
        """Each head with its targets, output and weights."""
        if len(self.heads) == 1 and not any(isinstance(each, nest.CONTAINERS) for each in (y, y_pred, sample_weight)):
            return [(self.heads[0], y, y_pred, sample_weight)]
        outputs = nest.flatten(y_pred)
        if names is None and isinstance(y_pred, dict) and len(y_pred) == len(outputs):
            names = sorted(y_pred, key=str)
        names = list(names or (f"output_{index + 1}" for index in range(len(outputs))))
        if names != [head.name for head in self.heads] and not len(names) == len(self.heads) == 1:
            self._match(names)
        targets, weights = _by_output("y", y, names, False), _by_output("sample_weight", sample_weight, names, True)
        return list(zip(self.heads, targets, outputs, weights, strict=True))

    def check_targets(self, y: Any, outputs: Any, names: Sequence[str] | None) -> None:
        """Raises if a loss would refuse these arrays as targets. `outputs` need only have shapes."""
        for head, targets, output, _ in self._rows(y, outputs, None, names):
            if head.loss is not None and isinstance(targets, np.ndarray) and None not in output.shape[1:]:
                head.loss._check_targets(targets, (len(targets), *output.shape[1:]))

    def loss(self, y: Any, y_pred: Any, sample_weight: Any, names: Sequence[str] | None) -> list[Tensor]:
        """The weighted loss of each output that has one."""
        terms = []
        for head, targets, output, weights in self._rows(y, y_pred, sample_weight, names) if self.has_loss else ():
            if head.loss is None:
                continue
            if targets is None:
                raise ValueError(f"The loss {head.loss.name!r} needs targets for the output {head.name!r}, got y=None")
            if isinstance(head.loss, losses.BinaryCrossentropy) and isinstance(targets, Tensor):
                head.loss._check_targets(targets.on_host(), output.shape)
            term = head.loss(targets, output, weights)
            term = ops.sum(term) if term.ndim else term
            if head.tracker is not None:
                head.tracker._accumulate(term.data.astype("float64") * len(output), len(output))
            terms.append(term if head.weight == 1 else term * head.weight)
        return terms

    def update_metrics(self, y: Any, y_pred: Any, sample_weight: Any, names: Sequence[str] | None) -> None:
        if not self.has_metrics:
            return
        for head, targets, output, weights in self._rows(y, y_pred, sample_weight, names):
            for metric in head.metrics:
                metric.update_state(targets, output)
            for metric in head.weighted_metrics:
                metric.update_state(targets, output, sample_weight=weights)
