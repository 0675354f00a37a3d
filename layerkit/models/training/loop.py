"""The loops of `fit`, `evaluate` and `predict`. What happens to one batch is in `trainer`."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from layerkit._common import nest, transaction
from layerkit.autodiff.tensor import Tensor
from layerkit.callbacks import CallbackList
from layerkit.callbacks.progress import Progress
from layerkit.data.source import Batch, Source
from layerkit.ops.basic.core import convert_to_numpy

if TYPE_CHECKING:
    from layerkit.models.training.trainer import Trainer

Logs = dict[str, Any]
# A step's figures. They are worked out only if someone asks, since that may mean waiting for a GPU.
LazyLogs = Callable[[], Any]


def plain_logs(logs: Any) -> Logs:
    """Python numbers in place of tensors, and nested dicts flattened."""
    if not isinstance(logs, Mapping):
        raise ValueError(f"train_step and test_step must return a dict of figures, got {logs!r:.100}")
    plain: Logs = {}
    for name, value in logs.items():
        if isinstance(value, Mapping):
            plain |= plain_logs(value)
        elif isinstance(value, (Tensor, np.ndarray, np.generic)):
            plain[name] = float(value.item()) if value.size == 1 else convert_to_numpy(value)
        else:
            plain[name] = value
    return plain


def likely_cause(model: "Trainer", batch: Batch) -> str:
    """Why a step on this batch was not finite."""
    for what, part in zip(("inputs", "targets", "sample weights"), batch, strict=True):
        for array in nest.flatten(part):
            if array is not None and array.dtype.kind == "f" and not np.isfinite(array).all():
                return f"The batch's {what} contain NaN or infinity."
    for variable in model.weights:
        if not np.isfinite(variable.on_host()).all():
            return f"The weight {variable.path!r} contained NaN or infinity before this step."
    return (
        "The data is finite, so the learning rate is probably too high, the inputs need scaling,"
        " or the loss takes a logarithm, root or quotient of zero."
    )


_mid_epoch: list["Trainer"] = []


@contextlib.contextmanager
def _counting_epoch(model: "Trainer") -> Iterator[None]:
    _mid_epoch.append(model)
    try:
        yield
    finally:
        _mid_epoch.remove(model)


@contextlib.contextmanager
def sparing_epoch(model: "Trainer") -> Iterator[None]:
    """Lets a callback evaluate in the middle of an epoch, whose metrics then go on from where they were."""
    totals = [(each, each.data) for each in model.metrics_variables] if model in _mid_epoch else None
    try:
        yield
    finally:
        if totals is not None:
            model.reset_metrics()  # for those that the block has built
            for variable, total in totals:
                variable.adopt(total)


class Validation(NamedTuple):
    source: Source
    is_due: Callable[[int], bool]


class Fit(NamedTuple):
    """One call of `fit`."""

    model: "Trainer"
    source: Source
    validation: Validation | None
    callbacks: CallbackList
    epochs: int
    shuffle: bool
    class_weight: Any
    verbose: int

    def run(self, initial_epoch: int) -> None:
        model, logs = self.model, Logs()
        model.stop_training = False
        self.callbacks.on_train_begin({})
        first_epoch, first_step = model._resume_at or (initial_epoch, 0)
        model._resume_at = None
        for epoch in range(first_epoch, self.epochs):
            if model.stop_training:
                break
            with Progress(f"Epoch {epoch + 1}/{self.epochs}", self.source.steps, self.verbose) as progress:
                with _counting_epoch(model):
                    logs = self._train(epoch, first_step, progress)
                if self.validation is not None and self.validation.is_due(epoch):
                    results = evaluate(model, self.validation.source, self.callbacks, 0)
                    logs |= {f"val_{name}": value for name, value in results.items()}
                progress.finish(logs)
            seed, count = model._shuffle_state
            model._shuffle_state, first_step = (seed, count + 1), 0
            self.callbacks.on_epoch_end(epoch, logs)
        model.optimizer.finalize_variable_values(model.trainable_weights)
        self.callbacks.on_train_end(logs)

    def _train(self, epoch: int, first_step: int, progress: Progress) -> Logs:
        model, callbacks, is_heard = self.model, self.callbacks, self.callbacks._listens_to_batches()
        if not first_step:
            model.reset_metrics()
        callbacks.on_epoch_begin(epoch, {})
        latest: LazyLogs = model.get_metrics_result
        batches = self.source.epoch(epoch, model._shuffle_state if self.shuffle else None, first_step)
        with contextlib.closing(batches), transaction.watching_interrupts():
            for step, batch in enumerate(batches, first_step):
                if is_heard:
                    callbacks.on_train_batch_begin(step, {})
                try:
                    latest = model._train_batch(model._compiled("fit").with_class_weights(batch, self.class_weight))
                except FloatingPointError as error:
                    error.args = (f"Epoch {epoch + 1}, batch {step + 1}: {error}",)
                    if not callbacks._stops_quietly(error):
                        raise
                    model.stop_training = True
                    return plain_logs(latest()) | {"loss": float("nan")}
                if is_heard:
                    callbacks.on_train_batch_end(step, plain_logs(latest()))
                progress.update(step + 1, lambda: plain_logs(latest()))  # noqa: B023 (called before the next step)
                if model.stop_training:
                    break
        return plain_logs(latest())


def evaluate(model: "Trainer", source: Source, callbacks: CallbackList, verbose: int) -> Logs:
    is_heard = callbacks._listens_to_batches()
    latest: LazyLogs = dict
    vars(model)["stop_evaluating"] = False
    callbacks.on_test_begin({})
    model.reset_metrics()
    with Progress("Evaluating", source.steps, verbose) as progress:
        for step, batch in enumerate(source.epoch(0)):
            if is_heard:
                callbacks.on_test_batch_begin(step, {})
            latest = model._test_batch(batch)
            if is_heard:
                callbacks.on_test_batch_end(step, plain_logs(latest()))
            progress.update(step + 1, lambda: plain_logs(latest()))  # noqa: B023
            if model.stop_evaluating:
                break
        progress.finish(logs := plain_logs(latest()))
    callbacks.on_test_end(logs)
    return logs


def predict(model: "Trainer", source: Source, callbacks: CallbackList, verbose: int) -> Any:
    results = []
    vars(model)["stop_predicting"] = False
    callbacks.on_predict_begin({})
    with Progress("Predicting", source.steps, verbose) as progress:
        for step, batch in enumerate(source.epoch(0)):
            callbacks.on_predict_batch_begin(step, {})
            results.append(model._predict_batch(batch[0]))
            callbacks.on_predict_batch_end(step, {"outputs": results[-1]})
            progress.update(step + 1, dict)
            if model.stop_predicting:
                break
        progress.finish({})
    callbacks.on_predict_end({})
    if len(results) == 1:
        return results[0]
    return nest.pack_like(results[0], map(_joined, zip(*map(nest.flatten, results), strict=True)))


def _joined(parts: tuple[Any, ...]) -> Any:
    if parts[0] is None:
        return None
    if len(shapes := {part.shape[1:] for part in parts}) > 1:
        raise ValueError(f"predict cannot join outputs of the shapes {sorted(shapes)}. Use predict_on_batch for each")
    return np.concatenate(parts) if parts[0].ndim else np.stack(parts)
