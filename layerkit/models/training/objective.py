"""What `compile` was given, matched up with the model's outputs."""

import contextlib
import copy
from collections.abc import Sequence
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np

from layerkit import losses, metrics, ops
from layerkit._common import checks, nest
from layerkit._common.tunable import checked, is_variable
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.data.source import Batch
from layerkit.losses.loss import Loss, LossFunctionWrapper
from layerkit.metrics import Mean, MeanMetricWrapper, Metric
from layerkit.metrics.accuracy import FittingAccuracy
from layerkit.metrics.totals import add, ratio
from layerkit.models.training import readings
from layerkit.models.training.outputs import Mismatch, Outputs, Path, entries, is_nested, part

Names = Sequence[str] | None


def crossentropy(y_true: Tensor, y_pred: Tensor) -> Tensor:
    """What "crossentropy" means: binary, categorical or sparse, by the shapes."""
    if y_pred.ndim == 1 or y_pred.shape[-1] == 1:
        return losses.binary_crossentropy(y_true, y_pred)
    is_one_hot = y_true.shape == y_pred.shape
    return (losses.categorical_crossentropy if is_one_hot else losses.sparse_categorical_crossentropy)(y_true, y_pred)


def _wrapped(function: Any, module: ModuleType, wrapper: type) -> Any:
    """A function as an object. A built-in one gets its own class, which knows what kind of data it takes."""
    name = getattr(function, "__name__", "")
    classes = {each.lower(): each for each in module.__all__ if each[0].isupper()}
    if getattr(module, name, None) is function and (cls := classes.get(name.replace("_", ""))):
        return getattr(module, cls)()
    return wrapper(function)


def _as_loss(identifier: Any) -> Loss:
    if isinstance(identifier, str) and identifier.lower() in ("crossentropy", "ce"):
        return LossFunctionWrapper(crossentropy)
    loss = losses.get(identifier)
    return loss if isinstance(loss, Loss) else _wrapped(loss, losses, LossFunctionWrapper)


def _as_metric(identifier: Any, loss: Loss | None) -> Metric:
    if isinstance(identifier, str) and identifier.lower() in ("accuracy", "acc"):
        return FittingAccuracy(identifier, targets=readings.kind_of_targets(loss))
    if (metric := metrics.get(identifier)) is None:
        raise ValueError("Expected a metric, its name or a function, got None")
    if not isinstance(metric, Metric):
        name = getattr(metric, "name", None) or getattr(metric, "__name__", None)
        metric = _wrapped(metric, metrics, MeanMetricWrapper)
        metric.name = name or metric.name
    if isinstance(identifier, str):
        metric.name = identifier
    return metric


class Term(NamedTuple):
    """One loss, on an output or a group of them."""

    path: Path
    name: str
    loss: Loss
    tracker: Mean | None  # of the loss at this path, if there are losses at several


class Head(NamedTuple):
    """What is measured on one output."""

    loss: Loss | None  # its own, if it has one
    metrics: list[Metric]
    weighted_metrics: list[Metric]


class _Share(NamedTuple):
    """What a term with a divisor of its own adds to one batch's loss, and to the figure that is shown."""

    term: int
    value: Array
    total: Array
    divisor: Array | int


class LossTracker(Mean):
    """The mean loss over samples. A term that is a mean over unmasked steps is one over those of all batches."""

    def __init__(self, terms: int = 0) -> None:
        super().__init__("loss")
        self._shares = self._total("shares", (3, terms))  # for each term: its total, its divisor, and samples

    def _take(self, loss: Array, samples: int, shares: Sequence[_Share]) -> None:
        if shares:
            amounts = namespace(self._shares.data).zeros(self._shares.shape)
            for share in shares:
                amounts[0, share.term], amounts[1, share.term], amounts[2, share.term] = *share[2:], samples
                loss = loss - share.value
            add(self._shares, amounts)
        self._accumulate(loss * samples, samples)

    def result(self) -> Tensor:
        def mean(total: Array, count: Array, shares: Array) -> Array:
            return ratio(total + (ratio(shares[0], shares[1]) * shares[2]).sum(), count)

        return self._figure_when_read(mean, self.total, self.count, self._shares)


class Objective:
    """The losses and metrics. `outputs` need only have shapes. If they are None, matching waits for the first call."""

    def __init__(
        self, loss: Any, loss_weights: Any, metrics: Any, weighted_metrics: Any, outputs: Any, names: Names
    ) -> None:
        # The caller's own list of weights is kept, so that an edit to it takes effect. The others are copied.
        loss, metrics, weighted_metrics = nest.map_leaves(lambda each: each, (loss, metrics, weighted_metrics))
        self._given = {"loss": loss, "loss_weights": loss_weights, "metrics": metrics}
        self._given["weighted_metrics"] = weighted_metrics
        self._declared = outputs, names
        self._shapes = [getattr(output, "shape", None) for output in nest.flatten(outputs)]
        self._own_names: dict[int, str] = {}  # of the user's metrics, which matching renames
        self._shares: list[_Share] = []  # from the last call of `loss`, for `track`
        self._guessed: tuple[Any, np.ndarray, tuple[int, ...]] | None = None
        self.tracker = LossTracker()
        self.terms: list[Term] = []
        self.heads: list[Head] = []
        self._with_loss: list[int] = []  # the places of the outputs that some loss is given
        self._outputs = Outputs([], None)
        # An unknown name of a loss shows now. What does not fit the outputs is refused before the first step, as in
        # Keras, since layers may still be added and `compute_loss` may rearrange the outputs.
        with contextlib.suppress(Mismatch):
            self._match(Outputs(self._likely_outputs() if outputs is None else outputs, names))

    def replaced(self, **changes: Any) -> "Objective":
        """The same objective, with some of `compile`'s arguments changed."""
        return Objective(**self._given | changes, outputs=self._declared[0], names=self._declared[1])

    @property
    def arguments(self) -> dict[str, Any]:
        """What `compile` was given, with the loss weights as they are now."""
        weights = nest.map_leaves(lambda each: np.asarray(each).tolist(), self._weights_given())
        return self._given | {"loss_weights": weights}

    def _likely_outputs(self) -> Any:
        given = [each for each in self._given.values() if is_nested(each)]
        if named := sorted({key for each in given if isinstance(each, dict) for key in each}, key=str):
            return dict.fromkeys(named)
        lists = [each for each in (self._given["loss"], self._weights_given()) if is_nested(each)]
        lists += [each for each in given if any(type(entry) is list for entry in each)]
        return [None] * len(lists[0]) if lists else None

    def _match(self, outputs: Outputs) -> None:
        taken, used = {"loss"}, set()

        def named(metric: Metric, stem: str) -> Any:
            metric.name = stem
            for number in range(1, len(taken) + 1):
                metric.name = f"{stem}_{number}" if metric.name in taken else metric.name
            taken.add(metric.name)
            return metric

        def made(identifier: Any, loss: Loss | None, output: str, is_weighted: bool) -> Metric:
            metric = _as_metric(identifier, loss)
            name = self._own_names.setdefault(id(metric), metric.name) if metric is identifier else metric.name
            if id(metric) in used:  # one object in two places would add both up
                metric = copy.deepcopy(metric)
            used.add(id(metric))
            prefix = f"{output}_" * (len(outputs.names) > 1)
            if prefix and name.startswith(f"weighted_{prefix}"):  # as the first release saved it
                return named(metric, name)
            name = name.removeprefix(prefix)  # a saved metric has it already
            return named(metric, prefix + "weighted_" * (is_weighted and prefix + name in taken) + name)

        placed = [(path, _as_loss(each)) for path, each in outputs.losses(self._given["loss"])]
        paths = dict.fromkeys(path for path, _ in placed)
        trackers = {path: named(Mean(), f"{outputs.name_of(path)}_loss") for path in paths if len(paths) > 1}
        terms = [Term(path, outputs.name_of(path), loss, trackers.get(path)) for path, loss in placed]
        heads = []
        lists = [outputs.metrics(argument, self._given[argument]) for argument in ("metrics", "weighted_metrics")]
        for path, name, plain, weighted in zip(outputs.paths, outputs.names, *lists, strict=True):
            loss = next((term.loss for term in terms if term.path == path), None)
            plain = [made(each, loss, name, False) for each in plain]
            heads.append(Head(loss, plain, [made(each, loss, name, True) for each in weighted]))
        self._weights(outputs, terms)
        self._outputs, self.terms, self.heads = outputs, terms, heads
        if self.tracker._shares.shape[1] != len(terms):
            self.tracker = LossTracker(len(terms))
        self._with_loss = sorted({place for term in terms for place in nest.flatten(part(outputs.places, term.path))})

    def _weights_given(self) -> Any:
        given = self._given["loss_weights"]
        return [given[index] for index in range(len(given))] if getattr(given, "ndim", 0) == 1 else given

    def _weights(self, outputs: Outputs, terms: Sequence[Term]) -> list[Any]:
        """Each term's weight: by output, or else in the structure of the losses."""
        if (given := self._weights_given()) is None:
            return [1.0] * len(terms)
        places = [part(outputs.places, term.path) for term in terms]
        is_by_output = all(isinstance(place, int) for place in places)
        listed, own = dict(entries(given)), dict(entries(self._given["loss"]))
        if not is_nested(given):
            weights = [given] * len(terms)
        elif listed.keys() == own.keys() and not (is_by_output and len(set(places)) == len(places)):
            weights = [listed[path] for path, loss in own.items() if loss is not None]
        elif is_by_output:
            by_output = outputs.each("loss_weights", given)
            weights = [by_output[place] for place in places]
        else:
            raise Mismatch(f"loss_weights must have the structure of the losses, got {given!r:.200}")
        return [1.0 if weight is None else checked(checks.number, "loss_weights", weight) for weight in weights]

    @property
    def metrics(self) -> list[Metric]:
        trackers = dict.fromkeys(term.tracker for term in self.terms if term.tracker is not None)
        others = [metric for head in self.heads for metric in head.metrics + head.weighted_metrics]
        if len(self.heads) > 1:
            others.sort(key=lambda metric: metric.name)  # Keras 3's order, in which scripts unpack `evaluate`
        return [self.tracker, *trackers, *others]

    @property
    def has_loss(self) -> bool:
        return bool(self.terms) or any(each is not None for _, each in entries(self._given["loss"]))

    @property
    def has_metrics(self) -> bool:
        return bool(self._given["metrics"] or self._given["weighted_metrics"])

    @property
    def covers_every_output(self) -> bool:
        return len(self._with_loss) == len(self.heads)

    @property
    def only_loss(self) -> Loss | None:
        """The loss, if there is one output and that loss, unweighted, is all that it has."""
        if len(self.terms) != 1 or len(self.heads) != 1:
            return None
        (weight,) = self._weights(self._outputs, self.terms)
        return None if is_variable(weight) or weight != 1 else self.heads[0].loss

    def _arranged(self, y: Any, y_pred: Any, sample_weight: Any, names: Names) -> tuple[list[Any], ...]:
        """The targets, the output and the weights, each as a list by output."""
        self._shapes = [getattr(output, "shape", None) for output in nest.flatten(y_pred)]
        if self._outputs.paths == [()] and not any(map(is_nested, (y, y_pred, sample_weight))):
            return [y], [y_pred], [sample_weight]
        if not (outputs := Outputs(y_pred, names)).is_like(self._outputs):
            if len(outputs.paths) == len(self._outputs.paths) == 1:
                outputs = outputs if is_nested(y_pred) or names else self._outputs  # a lone output is never misplaced
            else:
                self._match(outputs)
        targets = outputs.each("y", y, self._with_loss)
        return targets, nest.flatten(y_pred), outputs.each("sample_weight", sample_weight)

    def with_class_weights(self, batch: Batch, class_weight: Any) -> Batch:
        """The batch, with `class_weight` as its sample weights."""
        x, y, sample_weight = batch
        if class_weight is None:
            return batch
        if sample_weight is not None:
            raise ValueError("Expected one of class_weight and sample_weight, got both")
        if len(targets := nest.flatten(y)) != 1 or y is None:
            raise ValueError(f"class_weight needs one array of targets, got {0 if y is None else len(targets)}")
        weights = self._class_weights(class_weight, targets[0])
        self._guessed = (class_weight, targets[0], weights.shape) if None in self._shapes else None
        return x, y, weights

    def _class_weights(self, class_weight: Any, targets: np.ndarray) -> np.ndarray:
        place = self._with_loss[0] if len(self._with_loss) == 1 else 0
        loss = self.heads[place].loss if self.heads else None
        shape = self._shapes[place] if len(self._shapes) == len(self.heads) else None
        return readings.class_weights(class_weight, targets, loss, shape and tuple(shape))

    def _confirm_class_weights(self) -> None:
        """Those of a model's first batch may have been made before its output's shape was known."""
        guessed, self._guessed = self._guessed, None
        if guessed and self._class_weights(*guessed[:2]).shape != guessed[2]:
            raise ValueError(
                f"class_weight could not tell whether targets of shape {guessed[1].shape} are class numbers or one-hot"
                " before the model had run. Call evaluate or test_on_batch once first, or use sample_weight"
            )

    def check_targets(self, y: Any, outputs: Any, names: Names) -> None:
        """Raises if a loss would refuse these arrays as targets. `outputs` need only have shapes."""
        targets, outputs, _ = self._arranged(y, outputs, None, names)
        for head, array, output in zip(self.heads, targets, outputs, strict=True):
            if head.loss is not None and isinstance(array, np.ndarray) and None not in output.shape[1:]:
                head.loss._check_targets(array, (len(array), *output.shape[1:]))

    def loss(self, y: Any, y_pred: Any, sample_weight: Any, names: Names) -> list[Tensor]:
        """The weighted terms."""
        self._shares = []
        if not self.has_loss:
            return []
        by_output = self._arranged(y, y_pred, sample_weight, names)
        self._confirm_class_weights()
        values, figures = [], dict[Mean, Any]()
        for index, (term, weight) in enumerate(zip(self.terms, self._weights(self._outputs, self.terms), strict=True)):
            places = part(self._outputs.places, term.path)
            targets, output = (nest.map_leaves(each.__getitem__, places) for each in by_output[:2])
            first = nest.flatten(places)[0]
            value, count = _measured(term, targets, output, by_output[2][first])
            is_shown = value.ndim or term.tracker is not None or count is not None
            figure: Array = value.data.astype("float64") if is_shown else None
            if value.ndim:  # as in Keras, what a loss leaves unreduced is trained on as a sum and shown as a mean
                value, figure, count = ops.sum(value), figure.mean(), value.size
            if term.tracker is not None:
                earlier, divisor = figures.get(term.tracker, (0, len(by_output[1][first]) if count is None else count))
                figures[term.tracker] = earlier + figure, divisor
            values.append(value if not is_variable(weight) and weight == 1 else value * weight)
            if count is not None:
                self._shares.append(_Share(index, values[-1].data, figure * float(weight) * count, count))
        for tracker, (figure, count) in figures.items():
            tracker._accumulate(figure * count, count)
        return values

    def track(self, loss: Array, samples: int, is_plain_sum: bool = True) -> None:
        """Counts a batch's loss. If that is no plain sum of the terms and of added losses, it cannot be taken apart."""
        shares, self._shares, mean = self._shares, [], loss.astype("float64")
        mean = mean.mean() if mean.ndim else mean[()]
        if is_plain_sum:
            self.tracker._take(mean, samples, shares)
        else:
            count = shares[0].divisor if len(shares) == len(self.terms) == 1 else samples
            self.tracker._accumulate(mean * count, count)

    def update_metrics(self, y: Any, y_pred: Any, sample_weight: Any, names: Names) -> None:
        if not self.has_metrics:
            return
        by_output = self._arranged(y, y_pred, sample_weight, names)
        for head, name, targets, output, weights in zip(self.heads, self._outputs.names, *by_output, strict=True):
            if targets is None and y is not None and (head.metrics or head.weighted_metrics):
                raise ValueError(f"The metrics of the output {name!r} need targets, but y has none for it")
            for metric in head.metrics:
                metric.update_state(*readings.as_read_by(metric, head.loss, targets, output))
            for metric in head.weighted_metrics:
                metric.update_state(*readings.as_read_by(metric, head.loss, targets, output), sample_weight=weights)


def _measured(term: Term, targets: Any, output: Any, sample_weight: Any) -> tuple[Tensor, Any]:
    """A term's value, and its divisor if that is not the number of samples."""
    loss = term.loss
    if any(each is None for each in nest.flatten(targets)):
        raise ValueError(f"The loss {loss.name!r} needs targets for the output {term.name!r}, got y=None")
    if loss._targets and getattr(targets, "dtype", None) == "string":
        raise ValueError(
            f"The loss {loss.name!r} expects numbers as the targets y of the output {term.name!r}, got text."
            " Number the classes first, with StringLookup or np.unique"
        )
    if loss._targets == "binary" and isinstance(targets, Tensor):
        loss._check_targets(targets.on_host(), output.shape)
    if loss._targets == "one-hot" and output.ndim == 1:
        raise ValueError(
            f"The loss {loss.name!r} would take the samples of the output {term.name!r} for classes: expected"
            f" (samples, classes), got {output.shape}. For one number a sample use binary_crossentropy"
        )
    if type(loss).__call__ is Loss.__call__:
        return loss._measure(targets, output, sample_weight)
    return ops.convert_to_tensor(loss(targets, output, sample_weight)), None
