"""The half of a model that trains: `compile`, the steps, and the entrances to the loops."""

import contextlib
import functools
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np

from layerkit import ops, optimizers
from layerkit._common import checks, nest, transaction
from layerkit._common.seeds import new_seed
from layerkit._common.settings import floatx
from layerkit.autodiff.tape import GradientTape, Paused
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import native
from layerkit.callbacks import CallbackList, History
from layerkit.callbacks.progress import checked_verbosity
from layerkit.data import intake
from layerkit.data.arrays import count_samples
from layerkit.data.source import Batch, Source, pack_x_y_sample_weight, unpack_x_y_sample_weight
from layerkit.layers.base.arguments import signature_of
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.layer import Layer
from layerkit.metrics import Metric
from layerkit.models.execution.planner import ALWAYS_EAGER, Planner
from layerkit.models.graph import Graph
from layerkit.models.training import loop, parallel, planned_step
from layerkit.models.training.objective import Objective
from layerkit.ops.basic.core import as_tensor


class Trainer(Layer):
    _graph: Graph | None = None
    _objective: Objective | None = None
    _resume_at: tuple[int, int] | None = None  # the epoch and step at which a callback wants `fit` to go on
    optimizer: Any = None
    history: History | None = None
    stop_training = stop_evaluating = stop_predicting = False
    run_eagerly = False
    _passing_attributes = Layer._passing_attributes | {"_shuffle_state", "_resume_at", "history", "stop_training"}

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._shuffle_state = new_seed(), 0  # with the count of all epochs so far, so that a resumed run agrees

    def compile(
        self,
        optimizer: Any = "rmsprop",
        loss: Any = None,
        loss_weights: Any = None,
        metrics: Any = None,
        weighted_metrics: Any = None,
        run_eagerly: bool = False,
        steps_per_execution: int = 1,
        jit_compile: Any = "auto",
        auto_scale_loss: bool = True,
        **kwargs: Any,
    ) -> None:
        """Chooses how to train. With several outputs, `loss` and the others take a list, or a dict by output name.

        `run_eagerly=True` runs layer by layer, with no fusion and no plan. The last three arguments change nothing.
        """
        checks.refuse_arguments(Trainer.compile, kwargs)
        optimizer = optimizers.get(optimizer)
        if optimizer is not None and not isinstance(optimizer, optimizers.Optimizer):
            raise ValueError(f"optimizer must be one of layerkit.optimizers or its name, got {optimizer!r}")
        outputs = self._graph.output_structure if self._graph else None
        self._objective = Objective(loss, loss_weights, metrics, weighted_metrics, outputs, self._output_names)
        self.optimizer, self.loss, self.run_eagerly = optimizer, loss, run_eagerly

    @property
    def compiled(self) -> bool:
        return self._objective is not None

    def _compiled(self, method: str) -> Objective:
        if self._objective is None:
            raise ValueError(f"Call compile() on the model {self.name!r} before {method}()")
        return self._objective

    @property
    def _output_names(self) -> list[str] | None:
        return self._graph.output_names if self._graph else None

    @property
    def metrics(self) -> list[Metric]:
        """The loss's trackers, the compiled metrics, and those that the model and its layers hold."""
        compiled = self._objective.metrics if self._objective else []
        return compiled + [metric for metric in super().metrics if all(metric is not each for each in compiled)]

    @property
    def metrics_names(self) -> list[str]:
        return [metric.name for metric in self.metrics]

    def reset_metrics(self) -> None:
        for metric in self.metrics:
            metric.reset_state()

    def get_metrics_result(self) -> dict[str, Any]:
        return loop.plain_logs(self._metric_tensors())

    def _metric_tensors(self) -> dict[str, Any]:
        return {metric.name: metric.result() for metric in self.metrics}

    # The steps, which a subclass may override.

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        """The compiled losses, plus those that layers have added and the weights' penalties."""
        y, sample_weight = (as_tensor(each) if nest.is_literal(each) else each for each in (y, sample_weight))
        terms = self._objective.loss(y, y_pred, sample_weight, self._output_names) if self._objective else []
        terms += [ops.sum(term) if term.ndim else term for term in self.losses]
        if not terms:
            raise ValueError(f"The model {self.name!r} has no loss. Pass one to compile(), or call add_loss in a layer")
        loss = functools.reduce(ops.add, terms)
        if step := transaction.current():
            step.losses.append(loss.data)
        return loss

    def compute_metrics(self, x: Any, y: Any, y_pred: Any, sample_weight: Any = None) -> dict[str, Any]:
        """Updates the compiled metrics, and returns the result of every metric."""
        self._compiled("compute_metrics").update_metrics(y, y_pred, sample_weight, self._output_names)
        return self._metric_tensors()

    def _forward(self, data: Any, training: bool) -> tuple[Tensor, dict[str, Any]]:
        x, y, sample_weight = unpack_x_y_sample_weight(data)
        y_pred = self(x, training=training)
        extra = {"training": training} if "training" in signature_of(self.compute_loss).names else {}
        loss = as_tensor(self.compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=sample_weight, **extra))
        if step := transaction.current():
            step.losses[:] = [loss.data]
        samples = len(next(leaf for leaf in nest.flatten(x) if leaf is not None))
        self._compiled("fit").track(loss.data, samples, self._has_standard("compute_loss"))
        with Paused():
            return loss, self.compute_metrics(x, y, y_pred, sample_weight)

    def train_step(self, data: Any) -> dict[str, Any]:
        """One step of `fit` on `(x, y)` or `(x, y, sample_weight)`. Returns the figures to show."""
        if self.optimizer is None:
            raise ValueError(f"The model {self.name!r} cannot train: expected an optimizer in compile(), got None")
        with GradientTape() as tape:
            loss, logs = self._forward(data, training=True)
            loss = self.optimizer.scale_loss(loss)
        if variables := self.trainable_weights:
            self.optimizer.apply_gradients(zip(tape.gradient(loss, variables), variables, strict=True))
        else:
            warnings.warn(f"The model {self.name!r} has no trainable weights", stacklevel=2)
        return logs

    def test_step(self, data: Any) -> dict[str, Any]:
        """One step of `evaluate`."""
        return self._forward(data, training=False)[1]

    def predict_step(self, data: Any) -> Any:
        """One step of `predict`."""
        return self(unpack_x_y_sample_weight(data)[0], training=False)

    # From a batch of arrays to a step.

    def _tensors(self, batch: Batch) -> Any:
        def convert(array: Any) -> Tensor | None:
            if array is None:
                return None
            is_narrowed = array.dtype.kind == "f" and not (array.dtype == "float64" and self._has_float64())
            return as_tensor(array, floatx() if is_narrowed else None)

        return pack_x_y_sample_weight(*(nest.map_leaves(convert, part) for part in batch))

    def _has_float64(self) -> bool:
        return any(layer.dtype == "float64" for layer in self._flatten_layers())

    @functools.cached_property
    def _planner(self) -> Planner:
        return Planner()

    def _is_eager(self) -> bool:
        return self.run_eagerly or ALWAYS_EAGER or self._graph is None

    def _train_batch(self, batch: Batch) -> loop.LazyLogs:
        try:
            if not self._is_eager() and planned_step.take(self, batch):
                return self._metric_tensors
            with transaction.Transaction(), np.errstate(all="ignore"):
                logs = self.train_step(self._tensors(batch))
        except FloatingPointError as error:
            raise FloatingPointError(f"{error}. {loop.likely_cause(self, batch)}") from None
        return lambda: logs

    def _test_batch(self, batch: Batch) -> loop.LazyLogs:
        with np.errstate(all="ignore"):
            logs = self.test_step(self._tensors(batch))
        return lambda: logs

    def _predict_batch(self, x: Any) -> Any:
        if not self._is_eager() and (outputs := self._planner.predict(self, x)) is not None:
            return outputs
        outputs = self.predict_step(self._tensors((x, None, None)))
        return nest.map_leaves(lambda y: None if y is None else ops.convert_to_numpy(y), outputs)

    @property
    def _counts(self) -> intake.Counts:
        return (len(self._graph.inputs), len(self._graph.outputs)) if self._graph else (None, None)

    def _check_data(self, source: Source) -> None:
        """Refuses bad data before the first step, wherever it can be seen by then."""
        if source.whole is None or not self._takes_data_as_given():
            return
        x, y, _ = source.whole
        if y is None and self._objective is not None and self._objective.has_loss:
            raise ValueError(f"The loss of {self.name!r} needs targets, in y and in validation_data, got None")
        self._build_for_data(x)
        if (graph := self._graph) is None or not self._runs_graph():
            return
        for index, values in enumerate(graph.arrange(x)):
            if values is None:
                continue
            with blaming(self):
                graph.check_shape(index, values.shape)
            for step in graph.steps:
                if step.is_unary and step.args[0] is graph.inputs[index] and isinstance(step.operation, Layer):
                    step.operation._refuse_bad_values(values)
        if y is not None and self._objective is not None and graph.has_fixed_sizes:
            self._objective.check_targets(y, graph.output_structure, graph.output_names)

    def _runs_graph(self) -> bool:
        """Whether a call is that of the graph, which a subclass's own `call` need not be."""
        return False

    def _takes_data_as_given(self) -> bool:
        return self._has_standard("train_step", "test_step", "compute_loss")

    def _has_standard(self, *methods: str) -> bool:
        return all(getattr(getattr(self, name), "__func__", None) is getattr(Trainer, name) for name in methods)

    def _build_for_data(self, x: Any) -> None:
        """A chance to build from the data's shape before any of it is used."""

    def _one_batch(self, x: Any, y: Any, sample_weight: Any) -> Batch:
        batch = intake.as_batch(x, y, sample_weight, self._counts)
        count_samples(batch)
        return batch

    def _results(self, logs: Mapping[str, Any], return_dict: bool) -> Any:
        if return_dict:
            return logs
        if len(logs) == 1:
            return next(iter(logs.values()))
        # As in Keras: the metrics in their order, and then by name whatever else a step returned.
        return [logs[name] for name in dict.fromkeys([*self.metrics_names, *sorted(logs)]) if name in logs]

    # The loops.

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
        """Trains until epoch `epochs`, in batches of 32 by default.

        A step whose loss or gradients are not finite raises `FloatingPointError`, and changes nothing.
        """
        checks.refuse_arguments(Trainer.fit, kwargs)
        self._compiled("fit")
        epochs, verbose = checks.integer("epochs", epochs, 0), checked_verbosity(verbose)
        data: Batch = x, y, sample_weight
        if validation_split and validation_data is None:
            data, validation_data = intake.split_off_tail(data, self._counts, validation_split)
        with contextlib.ExitStack() as sources:

            def opened(data: Batch, batch_size: int | None, steps: int | None) -> Source:
                source = intake.make_source(data, self._counts, batch_size, steps)
                sources.callback(source.close)
                self._check_data(source)
                return parallel.shared(source)

            source, validation = opened(data, batch_size, steps_per_epoch), None
            if validation_data is not None:
                size = batch_size if validation_batch_size is None else validation_batch_size
                held_out = opened(unpack_x_y_sample_weight(validation_data), size, validation_steps)
                validation = loop.Validation(held_out, _schedule(validation_freq))
            native.warn_if_missing()
            self.history = history = History()
            listeners = sources.enter_context(parallel.in_step([*CallbackList(callbacks).callbacks, history]))
            listener = CallbackList(listeners, model=self, verbose=verbose, epochs=epochs, steps=source.steps)
            run = loop.Fit(self, source, validation, listener, epochs, bool(shuffle), class_weight, verbose)
            run.run(checks.integer("initial_epoch", initial_epoch, 0))
        return history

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
        """The loss, or a list of the loss and the metrics, or with `return_dict` those by name."""
        checks.refuse_arguments(Trainer.evaluate, kwargs)
        self._compiled("evaluate")
        verbose = checked_verbosity(verbose)
        with contextlib.closing(intake.make_source((x, y, sample_weight), self._counts, batch_size, steps)) as source:
            listener = CallbackList(callbacks, model=self, verbose=verbose, epochs=1, steps=source.steps)
            with loop.sparing_epoch(self):
                return self._results(loop.evaluate(self, source, listener, verbose), return_dict)

    def predict(
        self,
        x: Any,
        batch_size: int | None = None,
        verbose: Any = "auto",
        steps: int | None = None,
        callbacks: Any = None,
        **kwargs: Any,
    ) -> Any:
        """The outputs for all samples, as NumPy arrays. Several threads may predict on one model at once."""
        checks.refuse_arguments(Trainer.predict, kwargs)
        verbose = checked_verbosity(verbose)
        with contextlib.closing(
            intake.make_source((x, None, None), self._counts, batch_size, steps, predicting=True)
        ) as source:
            listener = CallbackList(callbacks, model=self, verbose=verbose, epochs=1, steps=source.steps)
            return loop.predict(self, source, listener, verbose)

    def train_on_batch(
        self,
        x: Any,
        y: Any = None,
        sample_weight: Any = None,
        class_weight: Mapping[int, float] | None = None,
        return_dict: bool = False,
    ) -> Any:
        """One training step. Returns this batch's figures, as `evaluate` would."""
        objective = self._compiled("train_on_batch")
        self.reset_metrics()
        batch = objective.with_class_weights(self._one_batch(x, y, sample_weight), class_weight)
        with transaction.watching_interrupts():
            return self._results(loop.plain_logs(parallel.train_batch(self, batch)()), return_dict)

    def test_on_batch(self, x: Any, y: Any = None, sample_weight: Any = None, return_dict: bool = False) -> Any:
        """One step of `evaluate`."""
        self._compiled("test_on_batch")
        with loop.sparing_epoch(self):
            self.reset_metrics()
            return self._results(loop.plain_logs(self._test_batch(self._one_batch(x, y, sample_weight))()), return_dict)

    def predict_on_batch(self, x: Any) -> Any:
        """The outputs for one batch, as NumPy arrays. This is the quickest way to run a model."""
        is_ready = type(x) is np.ndarray and x.ndim and len(x)
        return self._predict_batch(x if is_ready else self._one_batch(x, None, None)[0])


def _schedule(validation_freq: Any) -> Any:
    """Whether to validate after an epoch, counted from 0."""
    if isinstance(validation_freq, (list, tuple, range, set)):
        return lambda epoch: epoch + 1 in validation_freq
    every = checks.integer("validation_freq", validation_freq)
    return lambda epoch: (epoch + 1) % every == 0
