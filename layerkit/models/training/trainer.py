"""The part of a model that runs over data: `fit`, `evaluate`, `predict`, and their forms for one batch."""

import contextlib
from collections.abc import Mapping
from typing import Any

import numpy as np

from layerkit._common import checks, transaction
from layerkit._common.context import context
from layerkit._common.docstrings import shares_arguments
from layerkit.callbacks import CallbackList, History
from layerkit.callbacks.progress import checked_verbosity
from layerkit.data import intake
from layerkit.data.source import Batch, Source, unpack_x_y_sample_weight
from layerkit.models.training import batches, limits, loop, parallel
from layerkit.models.training.logs import plain_logs
from layerkit.models.training.steps import Stepper


class Trainer(Stepper):
    """A model with the loops."""

    def fit(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        epochs: int = 1,
        verbose: Any = "auto",
        callbacks: Any = None,
        validation_split: float = 0.0,
        validation_data: Any = None,
        shuffle: bool = True,
        class_weight: Mapping[int, float] | None = None,
        sample_weight: Any = None,
        initial_epoch: int = 0,
        steps_per_epoch: int | None = None,
        validation_steps: int | None = None,
        validation_batch_size: int | None = None,
        validation_freq: Any = 1,
        **kwargs: Any,
    ) -> History:
        """Trains the model, and returns each epoch's figures.

        A step whose loss or gradients are not finite raises `FloatingPointError`, and changes nothing.

        Args:
            x: The inputs: an array, or a list or dict of them. Or a data set or generator of batches with targets.
            y: The targets, in the structure of the outputs. None if `x` gives them.
            batch_size: The samples in each step, for arrays. None is 32.
            epochs: The epoch to stop after. An epoch is one pass over the data.
            verbose: 0 is silent, 1 shows a bar, and 2 a line for each epoch.
            callbacks: A list of `callbacks`.
            validation_split: The share of the arrays, from their end, to validate on and not train on.
            validation_data: `(x, y)`, `(x, y, sample_weight)` or a data set, to evaluate on after each epoch.
            shuffle: Whether arrays are taken in a new order in each epoch.
            class_weight: A dict of how much each class counts.
            sample_weight: How much each sample, or each step of each sample, counts.
            initial_epoch: The number of epochs that are done already.
            steps_per_epoch: The batches in an epoch. Data that never ends needs it.
            validation_steps: The batches to validate on. None is all.
            validation_batch_size: None is `batch_size`.
            validation_freq: Validates after every so many epochs, or after those in a list.
            **kwargs: Refused, with advice for the arguments of an older Keras.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(1, kernel_initializer="ones")])
            >>> model.compile("sgd", "mae")
            >>> losses = model.fit(np.ones((8, 2)), np.zeros(8), epochs=2, verbose=0).history["loss"]
            >>> np.round(losses, 2).tolist()
            [2.0, 1.97]
        """
        checks.refuse_arguments(Trainer.fit, kwargs)
        self._ready_to_train("fit")
        epochs, verbose = limits.limited_epochs(checks.integer("epochs", epochs, 0)), checked_verbosity(verbose)
        data: Batch = x, y, sample_weight
        if validation_split and validation_data is None:
            data, validation_data = intake.split_off_tail(data, self._counts, validation_split)
        with contextlib.ExitStack() as sources:

            def opened(data: Batch, batch_size: int | None, steps: int | None) -> Source:
                source = intake.make_source(data, self._counts, batch_size, steps)
                sources.callback(source.close)
                self._check_data(source)
                return limits.limited_source(parallel.shared(source))

            source, validation = opened(data, batch_size, steps_per_epoch), None
            if validation_data is not None:
                intake.check_same_classes(x, validation_data)
                size = batch_size if validation_batch_size is None else validation_batch_size
                held_out = opened(unpack_x_y_sample_weight(validation_data), size, validation_steps)
                validation = loop.Validation(held_out, _schedule(validation_freq))
            self.history = history = History()
            listeners = sources.enter_context(parallel.in_step(self, [*CallbackList(callbacks).callbacks, history]))
            validates = validation is not None and any(map(validation.is_due, range(epochs)))
            settings = {"verbose": verbose, "epochs": epochs, "steps": source.steps, "do_validation": validates}
            listener = CallbackList(listeners, model=self, **settings)
            run = loop.Fit(
                self, source, validation, listener, epochs, bool(shuffle), class_weight, _own_bar(listener, verbose)
            )
            run.run(checks.integer("initial_epoch", initial_epoch, 0))
        return history

    @shares_arguments(fit)
    def evaluate(
        self,
        x: Any = None,
        y: Any = None,
        batch_size: int | None = None,
        verbose: Any = "auto",
        sample_weight: Any = None,
        steps: int | None = None,
        callbacks: Any = None,
        return_dict: bool = False,
        **kwargs: Any,
    ) -> Any:
        """The loss, or a list of the loss and the metrics.

        Args:
            steps: The batches to take. None is all.
            return_dict: Whether to give the figures by name.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(1, kernel_initializer="ones")])
            >>> model.compile("sgd", "mae")
            >>> model.evaluate(np.ones((8, 2)), np.zeros(8), return_dict=True, verbose=0)
            {'loss': 2.0}
        """
        checks.refuse_arguments(Trainer.evaluate, kwargs)
        self._compiled("evaluate")
        verbose = checked_verbosity(verbose)
        with contextlib.closing(intake.make_source((x, y, sample_weight), self._counts, batch_size, steps)) as source:
            listener = CallbackList(callbacks, model=self, verbose=verbose, epochs=1, steps=source.steps)
            with loop.sparing_epoch(self):
                return self._results(loop.evaluate(self, source, listener, _own_bar(listener, verbose)), return_dict)

    @shares_arguments(evaluate)
    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
        **kwargs: Any,
    ) -> Any:
        """The outputs for all samples, as NumPy arrays. Several threads may predict on one model at once.

        Args:
            x: The inputs: an array, or a list or dict of them. Or a data set or generator of batches.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(1, kernel_initializer="ones")])
            >>> model.predict(np.array([[1, 2], [3, 4]]), verbose=0).tolist()
            [[3.0], [7.0]]
        """
        checks.refuse_arguments(Trainer.predict, kwargs)
        if isinstance(x, list) and not x and self._graph is not None:  # an empty list shows no shape
            first = self._graph.inputs[0]
            x = np.zeros((0, *(size or 1 for size in first.shape[1:])), first.dtype.replace("string", "object"))
        verbose = checked_verbosity(verbose)
        with contextlib.closing(
            intake.make_source((x, None, None), self._counts, batch_size, steps, predicting=True)
        ) as source:
            listener = CallbackList(callbacks, model=self, verbose=verbose, epochs=1, steps=source.steps)
            return loop.predict(self, source, listener, _own_bar(listener, verbose))

    @shares_arguments(evaluate, fit)
    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Mapping[int, float] | None = None,
        return_dict: bool = False,
    ) -> Any:
        """One training step. Returns this batch's figures, as `evaluate` would.

        Args:
            x: One batch of inputs.
            y: Its targets.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(1, kernel_initializer="ones")])
            >>> model.compile("sgd", "mae")
            >>> model.train_on_batch(np.ones((8, 2)), np.zeros(8))
            2.0
        """
        objective = self._ready_to_train("train_on_batch")
        with self._turn, transaction.watching_interrupts(), context.changed(reads_figures=True):
            self.reset_metrics()
            batch = objective.with_class_weights(self._one_batch(x, y, sample_weight), class_weight)
            return self._results(plain_logs(parallel.train_batch(self, batch)()), return_dict)

    @shares_arguments(train_on_batch)
    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False) -> Any:
        """One step of `evaluate`.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(1, kernel_initializer="ones")])
            >>> model.compile("sgd", "mae")
            >>> model.test_on_batch(np.ones((8, 2)), np.zeros(8))
            2.0
        """
        self._compiled("test_on_batch")
        with loop.sparing_epoch(self):
            self.reset_metrics()
            return self._results(plain_logs(batches.test(self, self._one_batch(x, y, sample_weight))()), return_dict)

    @shares_arguments(train_on_batch)
    def predict_on_batch(self, x: Any) -> Any:
        """The outputs for one batch, as NumPy arrays. This is the quickest way to run a model.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(1, kernel_initializer="ones")])
            >>> model.predict_on_batch(np.array([[1, 2]])).tolist()
            [[3.0]]
        """
        is_ready = type(x) is np.ndarray and x.ndim and len(x)
        return batches.predict(self, x if is_ready else self._one_batch(x, None, None)[0])

    def _results(self, logs: Mapping[str, Any], return_dict: bool) -> Any:
        if return_dict:
            return logs
        if len(logs) == 1:
            return next(iter(logs.values()))
        # As in Keras: the metrics in their order, and then by name whatever else a step returned.
        return [logs[name] for name in dict.fromkeys([*self.metrics_names, *sorted(logs)]) if name in logs]


def _schedule(validation_freq: Any) -> Any:
    """Whether to validate after an epoch, counted from 0."""
    if isinstance(validation_freq, (list, tuple, range, set)):
        return lambda epoch: epoch + 1 in validation_freq
    every = checks.integer("validation_freq", validation_freq)
    return lambda epoch: (epoch + 1) % every == 0


def _own_bar(callbacks: CallbackList, verbose: int) -> int:
    """A callback that shows progress replaces the built-in bar."""
    return 0 if callbacks._shows_progress else verbose
