"""Cuts a graph model's steps into segments, and keeps them up to date.

`compile(run_eagerly=True)`, `model.run_eagerly = True` or LAYERKIT_EAGER=1 switches fusions, segments and pending
values off.
"""

from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from layerkit._common import nest
from layerkit._common.config import is_built_in, is_ours
from layerkit._common.context import context
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Changes, Variable
from layerkit.backend import dispatch
from layerkit.backend.native.views import plain
from layerkit.backend.pending import has_engine
from layerkit.data.source import Batch, unpack_x_y_sample_weight
from layerkit.layers.base.calling import check_layers_made_in_call
from layerkit.models.execution import fusion, segments, steadiness
from layerkit.models.execution.lone import LoneLayers
from layerkit.models.execution.plans import InferencePlan, TrainingPlan
from layerkit.models.execution.segments import Segment
from layerkit.models.graph import Graph, Program, Step
from layerkit.ops.basic.core import convert_to_numpy

_STEPS = ("predict_step", "train_step", "compute_loss", "compute_metrics")
Runs = list[tuple[bool, list[Step]]]  # of steps in order, and whether each run is a segment


def _runs(steps: Sequence[Step], is_apart: Sequence[bool], ends: Sequence[bool]) -> Runs:
    runs: Runs = []
    for index, step in enumerate(steps):
        if not index or is_apart[index] or is_apart[index - 1] or ends[index - 1]:
            runs.append((not is_apart[index], []))
        runs[-1][1].append(step)
    return runs


def _runs_under_tape(steps: Sequence[Step], is_apart: Sequence[bool], outputs: Sequence[KerasTensor]) -> Runs:
    """A segment also ends at a tensor whose gradient a user might ask for, and where a frozen base does."""
    weights = [[w for layer in steadiness.layers_of(step) for w in layer._own_weights()] for step in steps]
    is_trained = [any(weight.trainable for weight in own) for own in weights]
    # A partly frozen model inside this one cuts its own steps.
    is_apart = [is_apart[index] or (is_trained[index] and _is_partly_frozen(step)) for index, step in enumerate(steps)]
    seen = {*outputs, *(x for index, step in enumerate(steps) if is_apart[index] for x in step.inputs)}
    seen &= {x for index, step in enumerate(steps) if not is_apart[index] for x in step.inputs}
    ends = [not seen.isdisjoint(nest.flatten(step.outputs)) for step in steps]
    if True in is_trained and any(weights[: (first := is_trained.index(True))]):
        ends[first - 1] = True
    return _runs(steps, is_apart, ends)


def _cut(steps: Sequence[Step], outputs: Sequence[KerasTensor], has_tape: bool) -> Runs:
    reasons = [steadiness.why_apart(step) for step in steps]
    for allowed in (steadiness.A_MASK, None):
        is_apart = [reason not in (None, allowed) for reason in reasons]
        runs = _runs_under_tape(steps, is_apart, outputs) if has_tape else _runs(steps, is_apart, [False] * len(steps))
        if not any(x.is_masked for x in _passed_between(runs, outputs)):
            break
    return runs


def _passed_between(runs: Runs, outputs: Sequence[KerasTensor]) -> set[KerasTensor]:
    passed = set(outputs)
    for _, steps in runs:
        passed |= {x for step in steps for x in step.inputs} - {*nest.flatten([step.outputs for step in steps])}
    return passed


def _is_partly_frozen(step: Step) -> bool:
    return hasattr(step.operation, "_graph") and not all(layer.trainable for layer in steadiness.layers_of(step))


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
    """A model's fused and segmented programs. They are dropped whenever a layer, or the choice of engines, changes."""

    def __init__(self) -> None:
        self._checked: tuple[int, int] | None = None
        self._fingerprint: Any = None
        self.lone_layers = LoneLayers()
        self._methods: list[tuple[type, str, Any]] = []  # as they were, since patching a class leaves no other trace

    def _refresh(self, model: Planned) -> None:
        now = Changes.structure, dispatch.generation
        held, trained = model._flatten_layers(), model.trainable_weights
        ours = [layer for layer in held if layer is not model and is_built_in(type(layer))]  # no other is in a plan
        states = [(id(layer), layer._revision, layer._trainable) for layer in ours]
        names = [(cls, name) for cls in dict.fromkeys(map(type, held)) for name in fusion.OVERRIDABLE + _STEPS]
        self._methods = [(cls, name, getattr(cls, name)) for cls, name in names if hasattr(cls, name)]
        graph = model._known_graph("graph")
        fingerprint = states, list(map(id, trained)), dispatch.generation, self._methods, graph
        if fingerprint != self._fingerprint:
            self.trained: list[Variable] = trained
            self.stores: segments.Stores = {}
            self.programs: dict[bool, Program] = {}  # by whether a tape is open
        self._as_given: dict[Hashable, Any] = {}  # the plans for arrays that need no converting
        self._shortcuts = _shortcuts(model)
        self._checked, self._fingerprint = now, fingerprint

    def _check(self, model: Planned) -> None:
        if self._checked != (Changes.structure, dispatch.generation):
            self._refresh(model)
        for cls, name, method in self._methods:
            if getattr(cls, name) is not method:
                self._refresh(model)
                break

    def _program(self, model: Planned, has_tape: bool) -> Program:
        if (program := self.programs.get(has_tape)) is None:
            graph = model._known_graph("graph")
            steps = fusion.fused(graph.steps, graph.outputs)
            if has_engine():
                runs = _cut(steps, graph.outputs, has_tape)
                steps = segments.grouped(runs, graph.outputs, self.stores, may_split=True)
            program = self.programs[has_tape] = Program(steps, graph.inputs, graph.output_structure)
        return program

    def steps_apart(self, model: Planned) -> list[Step]:
        """Those that are in no segment, whatever the data."""
        self._check(model)
        return [step for step in self._program(model, False).steps if not isinstance(step.operation, Segment)]

    def call(self, model: Planned, tensors: list[Any]) -> Any:
        """`model.call`, for conformed inputs."""
        self._check(model)
        return self._program(model, bool(context.tapes))(tensors)

    def find(self, model: Planned, kind: str, x: Any) -> tuple[Any, list[Any]]:
        """A plan of the whole model for "predict" or "training" on the data x, or None, and the arrays to give it."""
        self._check(model)
        if kind not in self._shortcuts or context.tapes or context.is_joint:
            return None, []
        if context.kernel_calls is not None or context.observer is not None:
            return None, []
        key = (kind, x.shape, x.dtype) if type(x) is np.ndarray else None
        if (plan := self._as_given.get(key)) is not None:
            return plan, [plain(x, x.dtype)]
        graph, is_training = model._known_graph("graph"), kind == "training"
        steps = self._program(model, is_training).steps
        segment: Any = steps[0].operation if len(steps) == 1 else None
        is_whole = isinstance(segment, Segment)
        is_whole = is_whole and ({*segment.inputs}, {*segment.outputs}) == ({*graph.inputs}, {*graph.outputs})
        if not steps or (is_training and not is_whole):
            return None, []
        try:
            tensors: list[Any] = graph.conform(unpack_x_y_sample_weight(model._tensors((x, None, None)))[0])
        except ValueError:
            return None, []
        is_as_given = key is not None and len(tensors) == 1 and tensors[0].storage is x
        if len(self._as_given) > segments.MAX_PLANS:
            self._as_given.clear()
        if not is_whole:
            return self._by_steps(graph, x if is_as_given else None)
        given = [tensors[index] for index in _positions(segment.inputs, graph.inputs)]
        with context.changed(training=is_training, layer=model, carries_masks=True):
            plan = segment.runner(given, (False,) * len(given) if is_training else None, is_training, not is_training)
        if isinstance(plan, Program):
            return self._by_steps(graph, x if is_as_given and not is_training and plan is not segment.program else None)
        if not isinstance(plan, TrainingPlan if is_training else InferencePlan):
            return None, []
        self._order = _positions(graph.outputs, segment.outputs)
        if is_as_given:
            self._as_given[key] = plan
        return plan, [plain(each.data, each.storage.dtype) for each in given]

    def arranged(self, model: Planned, results: Sequence[Any]) -> Any:
        """The results of a plan that `find` gave, as the model's outputs."""
        structure = model._known_graph("graph").output_structure
        is_one = type(structure) is KerasTensor
        return results[0] if is_one else nest.pack_like(structure, [results[index] for index in self._order])

    def predict(self, model: Planned, x: Any) -> Any:
        """The outputs as arrays, or None if there is no plan for this input."""
        self._check(model)
        key = ("steps", x.shape, x.dtype) if type(x) is np.ndarray else None
        if (program := self._as_given.get(key)) is not None and _is_idle():
            return _predict_by_steps(model, program, self.lone_layers, x)
        plan, inputs = self.find(model, "predict", x)
        if plan is None or (results := plan(inputs, np.empty)) is None:
            return None
        return self.arranged(
            model, [y.astype(end.half) if end.half else y for y, end in zip(results, plan.outputs, strict=True)]
        )

    def _by_steps(self, graph: Graph, x: np.ndarray | None) -> tuple[None, list[Any]]:
        """No plan; but `predict` will hand arrays like x straight to the steps. No loss will ask for their logits."""
        if x is not None:
            *steps, last = self.programs[False].steps
            if isinstance(last.operation, Segment):
                last = last._replace(operation=last.operation.to_the_end)
            self._as_given["steps", x.shape, x.dtype] = Program([*steps, last], graph.inputs, graph.output_structure)
        return None, []


def _is_idle() -> bool:
    """Whether this thread is in the middle of nothing that a call of the model would have to heed."""
    is_watched = context.kernel_calls is not None or context.observer is not None
    return not (is_watched or context.tapes or context.is_joint or context.in_call or context.added_losses)


def _predict_by_steps(model: Planned, program: Program, lone_layers: LoneLayers, x: np.ndarray) -> Any:
    """A call of the model, less all that an array which needs no converting can do without."""
    before = context.training, context.carries_masks, context.lone_layers
    try:
        context.layer, context.training, context.carries_masks, context.lone_layers = model, False, True, lone_layers
        outputs = program((Tensor(x),))
    finally:
        context.layer, context.training, context.carries_masks, context.lone_layers = None, *before
    if context.made_in_call:
        check_layers_made_in_call(model)
    return outputs.numpy() if type(outputs) is Tensor else nest.map_leaves(_as_array, outputs)


def _as_array(y: Any) -> Any:
    return None if y is None else convert_to_numpy(y)


def _positions(tensors: Sequence[KerasTensor], among: Sequence[KerasTensor]) -> list[int]:
    places = {tensor: index for index, tensor in enumerate(among)}  # `index` would compare them with an op
    return [places[tensor] for tensor in tensors]


def _shortcuts(model: Planned) -> set[str]:
    """The steps that may go straight to a plan, since nothing of the user's lies on the way."""
    is_plain = model._runs_graph() and is_ours(model.call) and model.activity_regularizer is None
    if not (is_plain and is_ours(type(model).__call__)):
        return set()
    is_standard = model._has_standard("train_step", "compute_loss", "compute_metrics") and model.trainable_weights
    return {*["predict"] * model._has_standard("predict_step"), *["training"] * bool(is_standard)}
