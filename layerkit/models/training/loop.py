"""The loops of `fit`, `evaluate` and `predict`. What happens to one batch is in `batches`."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from layerkit._common import nest, transaction
from layerkit.callbacks import CallbackList
from layerkit.callbacks.progress import Progress
from layerkit.data.source import Source
from layerkit.models.training import batches
from layerkit.models.training.logs import LazyLogs, Logs, plain_logs
from layerkit.models.training.steps import Stepper

_mid_epoch: list[Stepper] = []


@contextlib.contextmanager
def _counting_epoch(model: Stepper) -> Iterator[None]:
    _mid_epoch.append(model)
    try:
        yield
    finally:
        _mid_epoch.remove(model)


@contextlib.contextmanager
def sparing_epoch(model: Stepper) -> Iterator[None]:
    """Lets a callback evaluate in the middle of an epoch, whose metrics then go on from where they were."""
    with model._turn:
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

    model: Stepper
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
                    with model._turn:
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
        turn = model._turn
        stream = self.source.epoch(epoch, model._shuffle_state if self.shuffle else None, first_step)
        with contextlib.closing(stream), transaction.watching_interrupts():
            for step, batch in enumerate(stream, first_step):
                if is_heard:
                    callbacks.on_train_batch_begin(step, {})
                try:
                    with turn:
                        weighted = model._compiled("fit").with_class_weights(batch, self.class_weight)
                        latest = batches.train(model, weighted)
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


def evaluate(model: Stepper, source: Source, callbacks: CallbackList, verbose: int) -> Logs:
    is_heard = callbacks._listens_to_batches()
    latest: LazyLogs = dict
    vars(model)["stop_evaluating"] = False
    callbacks.on_test_begin({})
    model.reset_metrics()
    with Progress("Evaluating", source.steps, verbose) as progress:
        for step, batch in enumerate(source.epoch(0)):
            if is_heard:
                callbacks.on_test_batch_begin(step, {})
            latest = batches.test(model, batch)
            if is_heard:
                callbacks.on_test_batch_end(step, plain_logs(latest()))
            progress.update(step + 1, lambda: plain_logs(latest()))  # noqa: B023
            if model.stop_evaluating:
                break
        progress.finish(logs := plain_logs(latest()))
    callbacks.on_test_end(logs)
    return logs


def predict(model: Stepper, source: Source, callbacks: CallbackList, verbose: int) -> Any:
    results, is_text = [], False
    vars(model)["stop_predicting"] = False
    callbacks.on_predict_begin({})
    with Progress("Predicting", source.steps, verbose) as progress:
        for step, batch in enumerate(source.epoch(0)):
            callbacks.on_predict_batch_begin(step, {})
            results.append(batches.predict(model, batch[0]))
            callbacks.on_predict_batch_end(step, {"outputs": results[-1]})
            progress.update(step + 1, dict)
            is_text = any(
                getattr(x, "dtype", None) is not None and x.dtype.kind in "OUST" for x in nest.flatten(batch[0])
            )
            if model.stop_predicting:
                break
        progress.finish({})
    callbacks.on_predict_end({})
    if len(results) == 1:
        return results[0]
    is_padded = is_text or (model._graph is not None and any(y.is_masked for y in model._graph.outputs))
    columns = zip(*map(nest.flatten, results), strict=True)
    return nest.pack_like(results[0], (_joined(parts, is_padded) for parts in columns))


def _joined(parts: tuple[Any, ...], is_padded: bool) -> Any:
    """One output of all the batches. Sequences that are padded anyway are padded with zeros to the longest."""
    if parts[0] is None:
        return None
    if len(shapes := {part.shape[1:] for part in parts}) == 1:
        return np.concatenate(parts) if parts[0].ndim else np.stack(parts)
    if not is_padded or len({shape[1:] for shape in shapes}) > 1 or () in shapes:
        raise ValueError(f"predict cannot join outputs of the shapes {sorted(shapes)}. Use predict_on_batch for each")
    shape, start = (sum(map(len, parts)), *max(shapes)), 0
    whole = np.full(shape, "" if parts[0].dtype == object else 0, parts[0].dtype)
    for part in parts:
        whole[start : (start := start + len(part)), : part.shape[1]] = part
    return whole
