"""The part of a model that takes one step: `compile`, the metrics, and the methods that a subclass may override."""

import functools
import threading
import warnings
import weakref
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

from layerkit import ops, optimizers
from layerkit._common import checks, nest, transaction
from layerkit._common.config import is_ours
from layerkit._common.context import ALWAYS_EAGER, Escape, context
from layerkit._common.seeds import new_seed
from layerkit._common.settings import floatx
from layerkit.autodiff.precision import widened
from layerkit.autodiff.tape import Paused, WeightsTape
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.callbacks import History
from layerkit.data import intake
from layerkit.data.arrays import count_samples
from layerkit.data.source import Batch, Source, pack_x_y_sample_weight, unpack_x_y_sample_weight
from layerkit.layers.base.arguments import signature_of
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.construction import Derived
from layerkit.layers.base.layer import Layer
from layerkit.metrics import Metric
from layerkit.models.execution.planner import Planner
from layerkit.models.graph import Graph, LayerList
from layerkit.models.training.logs import plain_logs
from layerkit.models.training.objective import Objective
from layerkit.ops.basic.core import NO_GRADIENT_OUTSIDE, as_tensor

_OBJECTIVES_OWN = ("loss", "loss_weights")
_turns: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # apart from the models, which get copied


class Stepper(Layer):
    _passes_types = True
    _graph: Graph | None = None
    _objective: Objective | None = None
    _resume_at: tuple[int, int] | None = None  # the epoch and step at which a callback wants `fit` to go on
    _training_refusal: str | None = None  # why it cannot train on until it is compiled again
    optimizer: Any = None
    history: History | None = None
    stop_training = stop_evaluating = stop_predicting = False
    run_eagerly = jit_compile = False
    _passing_attributes = Layer._passing_attributes | {"_shuffle_state", "_resume_at", "history", "stop_training"}

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._shuffle_state = new_seed(), 0  # with the count of all epochs so far, so that a resumed run agrees

    def _sublayers(self) -> list[Any]:
        in_graph = self._graph.layers if self._graph else []
        return list({id(layer): layer for layer in in_graph + super()._sublayers()}.values())

    @property
    def layers(self) -> list[Layer]:
        return LayerList(self._sublayers())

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

        Args:
            optimizer: One of `optimizers`, or its name.
            loss: One of `losses`, its name, or a function of `(y_true, y_pred)`.
            loss_weights: How much each output's loss counts: numbers, or variables to change while training.
            metrics: A list of `metrics` or their names, which are shown and do not steer training.
            weighted_metrics: Metrics that heed `sample_weight` and `class_weight`.
            run_eagerly: Whether to run layer by layer, with no fusion and no plan.
            steps_per_execution: Changes nothing: callbacks hear of every batch.
            jit_compile: Changes nothing.
            auto_scale_loss: Whether to put the optimizer in a `LossScaleOptimizer` if a layer computes in float16.
            **kwargs: Refused, with advice for the arguments of an older Keras.

        Examples:
            >>> from layerkit import Input, Sequential
            >>> model = Sequential([Input((2,)), layers.Dense(3, "softmax")])
            >>> model.compile("adam", "sparse_categorical_crossentropy", metrics=["accuracy"])
            >>> model.metrics_names
            ['loss', 'accuracy']
        """
        checks.refuse_arguments(Stepper.compile, kwargs)
        optimizer = optimizers.get(optimizer)
        if optimizer is not None and not isinstance(optimizer, optimizers.Optimizer):
            raise ValueError(f"optimizer must be one of layerkit.optimizers or its name, got {optimizer!r}")
        needs_scale = auto_scale_loss and any(layer._half == "float16" for layer in self._flatten_layers())
        if needs_scale and optimizer is not None and not optimizer.loss_scale_factor:
            optimizer = optimizers.LossScaleOptimizer(optimizer)
        outputs = self._graph.output_structure if self._graph else None
        self._objective = Objective(loss, loss_weights, metrics, weighted_metrics, outputs, self._output_names)
        self.optimizer, self.run_eagerly, self._training_refusal = optimizer, run_eagerly, None
        for name in _OBJECTIVES_OWN if loss is not None else ():
            vars(self).pop(name, None)

    loss = Derived(lambda self: self._compiled_argument("loss"))
    loss_weights = Derived(lambda self: self._compiled_argument("loss_weights"))

    def _compiled_argument(self, name: str) -> Any:
        if self._objective is None:
            raise AttributeError(f"The model {self.name!r} has no {name} until it is compiled")
        return self._objective.arguments[name]

    def _set_for_user(self, name: str, value: Any) -> None:
        objective = self._objective
        # A subclass with steps of its own may keep its own loss under that name.
        if name in _OBJECTIVES_OWN and objective is not None and (objective.has_loss or self._takes_data_as_given()):
            self._objective = objective.replaced(**{name: value})
        else:
            super()._set_for_user(name, optimizers.get(value) if name == "optimizer" and type(value) is str else value)

    @property
    def compiled(self) -> bool:
        return self._objective is not None

    def _compiled(self, method: str) -> Objective:
        if self._objective is None:
            raise ValueError(f"Call compile() on the model {self.name!r} before {method}()")
        return self._objective

    def _ready_to_train(self, method: str) -> Objective:
        if self._training_refusal is not None:
            raise ValueError(self._training_refusal)
        return self._compiled(method)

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
        # A subclass's own `metrics` may leave some out, which would then add up all epochs.
        held = [] if type(self).metrics is Stepper.metrics else Stepper.metrics.fget(self)  # type: ignore[attr-defined]
        for metric in {id(each): each for each in [*self.metrics, *held]}.values():
            metric.reset_state()

    def get_metrics_result(self) -> dict[str, Any]:
        return plain_logs(self._metric_tensors())

    def _metric_tensors(self) -> dict[str, Any]:
        return {metric.name: metric.result() for metric in self.metrics}

    # The steps, which a subclass may override.

    def compute_loss(
        self, x: Any = None, y: Any = None, y_pred: Any = None, sample_weight: Any = None, training: bool = True
    ) -> Tensor:
        """The compiled losses, plus those that layers have added and the weights' penalties.

        Args:
            x: The batch's inputs, for a subclass that needs them.
            y: The targets.
            y_pred: What the model gave for `x`.
            sample_weight: How much each sample counts.
            training: Whether this is a step of training, for a subclass that needs to know.

        Examples:
            >>> from layerkit import Sequential
            >>> model = Sequential([layers.Identity()])
            >>> model.compile(loss="mae")
            >>> float(model.compute_loss(y=np.zeros((2, 1)), y_pred=ops.ones((2, 1))))
            1.0
        """
        y, sample_weight = (as_tensor(each) if nest.is_literal(each) else each for each in (y, sample_weight))
        terms = self._objective.loss(y, y_pred, sample_weight, self._output_names) if self._objective else []
        terms += [ops.sum(term) if term.ndim else term for term in map(widened, self.losses)]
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

    def compiled_loss(
        self, y: Any, y_pred: Any, sample_weight: Any = None, regularization_losses: Any = None
    ) -> Tensor:
        """Keras 2's name for `compute_loss`, which finds the regularization losses itself."""
        return Stepper.compute_loss(self, None, y, y_pred, sample_weight)

    @property
    def compiled_metrics(self) -> SimpleNamespace:
        """Keras 2's way to `compute_metrics`: `compiled_metrics.update_state(y, y_pred)`."""
        return SimpleNamespace(update_state=functools.partial(Stepper.compute_metrics, self, None))

    def _measure(self, data: Any, y_pred: Any, training: bool) -> tuple[Tensor, dict[str, Any]]:
        (x, y, sample_weight), y_pred = unpack_x_y_sample_weight(data), nest.map_leaves(widened, y_pred)
        extra = {"training": training} if "training" in signature_of(self.compute_loss).names else {}
        with context.changed(has_escaped=Escape.NONE):
            loss = as_tensor(self.compute_loss(x=x, y=y, y_pred=y_pred, sample_weight=sample_weight, **extra))
        if step := transaction.current():
            step.losses[:] = [loss.data]
        samples = len(next(leaf for leaf in nest.flatten(x) if leaf is not None))
        self._compiled("fit").track(loss.data, samples, self._has_standard("compute_loss"))
        with Paused():
            return loss, self.compute_metrics(x, y, y_pred, sample_weight)

    def train_step(self, data: Any) -> dict[str, Any]:
        """One step of `fit`, which a subclass may override. Returns the figures to show.

        Args:
            data: Tensors: `(x, y)` or `(x, y, sample_weight)`.

        Examples:
            >>> from layerkit import Sequential
            >>> model = Sequential([layers.Dense(1, kernel_initializer="zeros")])
            >>> model.compile("sgd", "mse")
            >>> float(model.train_step((ops.ones((4, 2)), ops.ones((4, 1))))["loss"])
            1.0
        """
        if self.optimizer is None:
            raise ValueError(f"The model {self.name!r} cannot train: expected an optimizer in compile(), got None")
        with WeightsTape() as tape:
            y_pred = self(unpack_x_y_sample_weight(data)[0], training=True)
            variables = self.trainable_weights
            self._check_learning(variables, tape.watched_variables())
            loss, logs = self._measure(data, y_pred, training=True)
            loss = self.optimizer.scale_loss(loss)
        if variables:
            pairs = list(zip(tape.gradient(loss, variables), variables, strict=True))
            if tape._cut_by and (lost := [variable.path for gradient, variable in pairs if gradient is None]):
                raise ValueError(f"{lost[:4]} cannot learn through the layer {tape._cut_by!r}. {NO_GRADIENT_OUTSIDE}")
            self.optimizer.apply_gradients(pairs)
        return logs

    def _check_learning(self, trained: list[Variable], used: Sequence[Variable]) -> None:
        """Refuses a model that would not learn what it seems to."""
        if strays := set(used).difference(trained):
            strays.difference_update(self.weights)
            for variable in used:  # in order, so that the message is always the same
                if variable in strays and variable.path != variable.name:  # it is a layer's, and not a loose setting
                    raise ValueError(
                        f"The model {self.name!r} computes with the weight {variable.path!r}, but its layer is in none"
                        " of the model's attributes, lists or dicts, so it would be neither trained nor saved. Put"
                        " the layer in one, or set trainable = False on it"
                    )
        if not trained and any(layer._trainable_variables for layer in self._flatten_layers()):
            raise ValueError(
                f"The model {self.name!r} cannot learn: all of its weights are frozen. `trainable` is read at each"
                " step, and not by compile, so set it to True before training"
            )
        if not trained:
            warnings.warn(f"The model {self.name!r} has no trainable weights", stacklevel=3)

    def test_step(self, data: Any) -> dict[str, Any]:
        """One step of `evaluate`."""
        return self._measure(data, self(unpack_x_y_sample_weight(data)[0], training=False), training=False)[1]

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

    @property
    def _turn(self) -> "threading.RLock":
        """The lock of the metrics and the optimizer, which one thread at a time may use."""
        return _turns.get(self) or _turns.setdefault(self, threading.RLock())

    @functools.cached_property
    def _planner(self) -> Planner:
        return Planner()

    def _is_eager(self) -> bool:
        return self.run_eagerly or ALWAYS_EAGER or self._graph is None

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

    def _known_graph(self, what: str) -> Graph:
        if self._graph is None:
            raise AttributeError(f"The model {self.name!r} has no {what}: it was not built from an Input")
        return self._graph

    def _runs_graph(self) -> bool:
        """Whether a call is that of the graph, which a subclass's own `call` need not be."""
        return False

    def _takes_data_as_given(self) -> bool:
        return self._has_standard("train_step", "test_step", "compute_loss")

    def _has_standard(self, *methods: str) -> bool:
        return all(is_ours(getattr(self, name)) for name in methods)

    def _build_for_data(self, x: Any) -> None:
        """A chance to build from the data's shape before any of it is used."""

    def _one_batch(self, x: Any, y: Any, sample_weight: Any) -> Batch:
        batch = intake.as_batch(x, y, sample_weight, self._counts)
        count_samples(batch)
        return batch
