"""Decides when a graph model runs fused, and when by a plan, and keeps both up to date.

`compile(run_eagerly=True)`, `model.run_eagerly = True` or LAYERKIT_EAGER=1 switches both off.
"""

import inspect
import os
from collections import Counter
from collections.abc import Hashable
from typing import Any, Protocol

import numpy as np

from layerkit import layers, ops
from layerkit._common import nest, transaction
from layerkit._common.config import is_built_in
from layerkit._common.context import context
from layerkit.autodiff.tape import Paused, is_followed, is_out_of_reach, is_recording
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Changes, Variable
from layerkit.backend import devices, dispatch
from layerkit.backend.native import machine
from layerkit.backend.native.machine import FLOAT, INT, plain
from layerkit.backend.native.recorder import Unrecordable
from layerkit.data.source import Batch, unpack_x_y_sample_weight
from layerkit.layers.convolutional.convolution import Convolving
from layerkit.layers.network_parts import LayerScale
from layerkit.layers.pooling import GlobalPooling, Pooling
from layerkit.models.execution import fusion
from layerkit.models.execution.plans import InferencePlan, Store, TrainingPlan, finished
from layerkit.models.graph import Graph, Program

ALWAYS_EAGER = os.environ.get("LAYERKIT_EAGER", "") not in ("", "0")
_MAX_PLANS = 32  # for one model; further shapes run eagerly
_MAX_SHAPES_COUNTED = 1024
_STEPS = ("predict_step", "train_step", "compute_loss", "compute_metrics")

# What these do depends on their input's shape and never on its values, so that one run stands for all.
_STEADY_LAYERS = (
    *(layers.InputLayer, layers.Dense, layers.Embedding, Convolving, Pooling, GlobalPooling, layers.KMaxPooling1D),
    *(layers.BatchNormalization, layers.Dropout, layers.Activation, layers.ReLU, layers.Softmax, layers.Add),
    *(layers.Flatten, layers.Reshape, layers.Identity, layers.Rescaling),
    *(layers.Normalization, layers.LayerNormalization, layers.Multiply, LayerScale),
)
_STEADY_OPS = (ops.add, ops.relu, ops.tanh, ops.sigmoid, ops.softmax, ops.multiply, ops.gelu, ops.silu)


def _is_our_function(value: Any) -> bool:
    return inspect.isfunction(value) and is_built_in(value)


def _is_steady(graph: Graph) -> bool:
    for node in graph.nodes:
        operation = node.operation
        if any(tensor.is_masked for tensor in node.output_tensors):
            return False
        if operation in _STEADY_OPS:
            continue
        if not fusion.is_plain(operation) or not _is_our_function(getattr(operation, "activation", ops.relu)):
            return False
        inner = getattr(operation, "_graph", None)
        if not (_is_steady(inner) and not operation.run_eagerly if inner else isinstance(operation, _STEADY_LAYERS)):
            return False
    return True


def _is_closed(layer: layers.Layer) -> bool:
    """Whether gradients can only come from its inputs and weights. Grad-CAM takes one between two outputs."""
    graph = getattr(layer, "_graph", None)
    is_users = not fusion.is_plain(layer) or isinstance(layer, layers.Lambda)
    return not is_users and not (graph and graph.program.used_outputs)


class Planned(Protocol):
    """What the planner asks of a model, besides its being a layer."""

    activity_regularizer: Any

    @property
    def weights(self) -> list[Variable]: ...
    @property
    def trainable_weights(self) -> list[Variable]: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def call(self, *args: Any, **kwargs: Any) -> Any: ...
    def _flatten_layers(self) -> list[Any]: ...
    def _known_graph(self, what: str) -> Graph: ...
    def _runs_graph(self) -> bool: ...
    def _has_standard(self, *methods: str) -> bool: ...
    def _tensors(self, batch: Batch) -> Any: ...


class Planner:
    """A model's fused program and plans. They are dropped whenever a layer, or the choice of engines, changes."""

    def __init__(self) -> None:
        self._checked: tuple[int, int] | None = None
        self._fingerprint: Any = None
        self._methods: list[tuple[type, str, Any]] = []  # as they were, since patching a class leaves no other trace

    def _refresh(self, model: Planned) -> None:
        now = Changes.structure, dispatch.generation
        held, trained = model._flatten_layers(), model.trainable_weights
        states = [(id(layer), layer._revision, layer._trainable) for layer in held]
        names = [(cls, name) for cls in dict.fromkeys(map(type, held)) for name in fusion.OVERRIDABLE + _STEPS]
        self._methods = [(cls, name, getattr(cls, name)) for cls, name in names if hasattr(cls, name)]
        fingerprint = states, list(map(id, trained)), dispatch.generation, self._methods
        if fingerprint != self._fingerprint:
            graph = model._known_graph("graph")
            self._program = Program(fusion.fused(graph.steps, graph.outputs), graph.inputs, graph.output_structure)
            self.trained: list[Variable] = trained
            self._weights: list[Variable] = model.weights
            arrays = (x for layer in held for x in vars(layer).values() if type(x) is np.ndarray and x.dtype == FLOAT)
            self._constants = [Tensor(x) for x in arrays if x.flags.owndata and not x.flags.writeable]
            self._plans: dict[Hashable, Any] = {}
            self._as_given: dict[Hashable, Any] = {}  # the plans for arrays that need no converting
            self._stores: dict[Hashable, Store] = {}
            self._sightings: Counter[Hashable] = Counter()
            self._kinds = _plannable_kinds(model)
            self._is_closed = all(map(_is_closed, held))
            self._heeds_training = any(
                isinstance(x, layers.Dropout) or (isinstance(x, layers.BatchNormalization) and x.trainable)
                for x in held
            )
        self._checked, self._fingerprint = now, fingerprint

    def _may_plan(self, model: Planned, kind: str) -> bool:
        if self._checked != (Changes.structure, dispatch.generation):
            self._refresh(model)
        for cls, name, method in self._methods:
            if getattr(cls, name) is not method:
                self._refresh(model)
                break
        is_watched = dispatch.is_tracing() or context.observer is not None  # a recording traces, too
        return kind in self._kinds and not (is_watched or is_recording() or context.is_joint)

    def _plan(self, model: Planned, kind: str, inputs: list[Any]) -> Any:
        """A shape gets a plan when it comes a second time, since making one takes a few steps' time."""
        for index, x in enumerate(inputs):
            if x is None or x.dtype not in (FLOAT, INT) or not (x.ndim and x.size and len(x) == len(inputs[0])):
                return None
            inputs[index] = plain(x, x.dtype)
        key = kind, *[(x.shape, x.dtype) for x in inputs]
        if (plan := self._plans.get(key)) is not None or len(self._plans) >= _MAX_PLANS:
            return plan
        if len(self._sightings) >= _MAX_SHAPES_COUNTED:
            self._sightings.clear()
        self._sightings[key] += 1
        if self._sightings[key] == 1:
            return None

        def forward(tensors: list[Tensor]) -> Any:
            return model(tensors, training=kind == "training")

        try:
            with transaction.uninterrupted():  # so that the rehearsal is always undone
                if kind == "training":
                    plan = TrainingPlan(forward, inputs, self._weights + self._constants, self.trained)
                else:
                    held = self._weights + self._constants
                    plan = InferencePlan(forward, inputs, held, self._stores, stops_at_logits=kind == "call")
            self._plans[key] = plan
        except Unrecordable:
            self._kinds = self._kinds - {kind}
        except ValueError:
            pass  # the data is wrong, which the eager run will report
        return plan

    def find(self, model: Planned, kind: str, x: Any) -> tuple[Any, list[Any]]:
        """The plan for "predict" or "training" on the data x, or None, and the arrays to give it."""
        if not self._may_plan(model, kind):
            return None, []
        key = (kind, x.shape, x.dtype) if type(x) is np.ndarray else None
        if (plan := self._as_given.get(key)) is not None:
            return plan, [plain(x, x.dtype)]
        try:
            tensors = model._known_graph("graph").conform(unpack_x_y_sample_weight(model._tensors((x, None, None)))[0])
        except ValueError:
            return None, []
        plan = self._plan(model, kind, inputs := [None if tensor is None else tensor.data for tensor in tensors])
        if plan is not None and key is not None and inputs[0] is x:
            self._as_given[key] = plan
        return plan, inputs

    def call(self, model: Planned, tensors: list[Any]) -> Any:
        """`model.call`, for conformed inputs."""
        may_plan = self._may_plan(model, "call")
        if is_recording() and self._is_constant(tensors):
            with Paused():
                return self.call(model, tensors)
        is_bare = all(x is not None and not x.is_masked and x.origin is None for x in tensors)
        if may_plan and is_bare and not (context.training and self._heeds_training):
            plan = self._plan(model, "call", inputs := [x.data for x in tensors])
            if plan is not None and (results := plan(inputs)) is not None:
                return finished(plan.outputs, [Tensor(result) for result in results], plan.structure)
        return self._program(tensors)

    def _is_constant(self, tensors: list[Any]) -> bool:
        """Whether no gradient can be asked for, as in a frozen base. It then runs as it would in prediction."""
        given = (x for x in tensors if x is not None)
        return self._is_closed and not is_followed(*given) and is_out_of_reach(self._weights)

    def predict(self, model: Planned, x: Any) -> Any:
        """The outputs as arrays, or None if there is no plan for this input."""
        plan, inputs = self.find(model, "predict", x)
        if plan is None or (results := plan(inputs)) is None:
            return None
        return results[0] if plan.structure is None else nest.pack_like(plan.structure, results)


def _plannable_kinds(model: Planned) -> set[str]:
    is_native = machine.extension is not None and dispatch.forced_engine() in (None, "native")
    is_plain = model._runs_graph() and fusion.is_ours(model.call) and model.activity_regularizer is None
    if not (is_native and is_plain and devices.device() == "cpu" and _is_steady(model._known_graph("graph"))):
        return set()
    kinds = {"call"}
    if fusion.is_ours(type(model).__call__):
        kinds |= {"predict"} if model._has_standard("predict_step") else set()
        is_standard = model._has_standard("train_step", "compute_loss", "compute_metrics")
        kinds |= {"training"} if is_standard and model.trainable_weights else set()
    return kinds
