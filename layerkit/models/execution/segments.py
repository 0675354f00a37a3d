"""Segments: runs of built-in steps, which plans repeat with no Python in between and a tape takes as one op.

A user's code, NumPy's work or a read of values ends a segment, and no mask enters or leaves one. A plan gives the bits
of the steps that it stands for, so it makes no difference when one takes over.
"""

import contextlib
import itertools
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

from layerkit._common import nest, transaction
from layerkit._common.context import context
from layerkit.autodiff.precision import widened
from layerkit.autodiff.symbolic import KerasTensor
from layerkit.autodiff.tape import Paused, WeightsTape, follow, is_followed, is_recording, record_joint
from layerkit.autodiff.tensor import BARE, Tensor
from layerkit.backend.dispatch import ready
from layerkit.backend.native import machine
from layerkit.backend.native.machine import FLOAT, INT
from layerkit.backend.native.recorder import Unrecordable
from layerkit.backend.native.views import plain
from layerkit.models.execution import steadiness
from layerkit.models.execution.batching import is_heavy, least_traffic, samples_per_run
from layerkit.models.execution.plans import InferencePlan, Recording, Result, Store, TrainingPlan
from layerkit.models.graph import Program, Step

MAX_PLANS = 32  # for one segment; further shapes run step by step
_MAX_SHAPES_COUNTED = 1024
Stores = dict[Hashable, Store]


def grouped(
    runs: Sequence[tuple[bool, Sequence[Step]]], outputs: Collection[KerasTensor], stores: Stores, may_split: bool
) -> list[Step]:
    """The steps, with each run that is marked as a `Segment`."""
    result, needed = list[Step](), set(outputs)
    for is_segment, steps in reversed(runs):
        made = dict.fromkeys(nest.flatten([step.outputs for step in steps]))
        inputs = [x for x in dict.fromkeys(x for step in steps for x in step.inputs) if x not in made]
        if is_segment:
            ends = [y for y in made if y in needed]
            segment = Segment(steps, inputs, ends, stores, may_split)
            result.append(Step(segment, tuple(inputs), {}, inputs, ends[0] if len(ends) == 1 else ends))
        else:
            result += reversed(steps)
        needed.update(inputs)
    return result[::-1]


class Segment:
    """A step of a graph that stands for several. Given a shape for the second time, it makes a plan."""

    def __init__(
        self,
        steps: Sequence[Step],
        inputs: list[KerasTensor],
        outputs: list[KerasTensor],
        stores: Stores,
        may_split: bool,
    ) -> None:
        self.inputs, self.outputs, self._stores, self._may_split = inputs, outputs, stores, may_split
        self.program = Program(steps, inputs, outputs, is_part=True)
        self._weights = _weights_of(steps)
        self._is_trained = any(weight.trainable for weight in self._weights)
        self._frozen_keys = {weight.key for weight in self._weights if not weight.trainable}
        self._keeps_samples_apart = all(map(steadiness.keeps_samples_apart, steps))
        read = {x for step in steps for x in step.inputs}
        self._is_read = [y in read for y in outputs]
        self.runners: dict[Hashable, InferencePlan | TrainingPlan | Program] = {}
        self._sightings: set[Hashable] = set()

    def __call__(self, *tensors: Any, stops_at_logits: bool = True) -> Any:
        tapes = context.tapes
        if tapes and not self._is_trained and self._is_constant(tensors):
            with Paused():  # as a frozen base is, which then runs as it would in prediction
                return self(*tensors)
        is_usual = not tapes or (len(tapes) == 1 and tapes[0]._watches_only_trainable(self._frozen_keys))
        followed = tuple([type(x) is Tensor and is_followed(x) for x in tensors]) if tapes else None
        runner: Any = self.runner(tensors, followed, stops_at_logits) if is_usual else self.program
        results = runner(tensors) if type(runner) is Program else self._replay(runner, tensors)
        return results[0] if len(results) == 1 else results

    def to_the_end(self, *tensors: Any) -> Any:
        return self(*tensors, stops_at_logits=False)

    def _is_constant(self, tensors: Sequence[Any]) -> bool:
        """Whether no gradient can be asked for."""
        given = [x for x in nest.flatten(tensors) if isinstance(x, Tensor)]
        return not is_followed(*given) and all(
            tape._watches_only_trainable(self._frozen_keys) for tape in context.tapes
        )

    def runner(
        self, tensors: Sequence[Any], followed: tuple[bool, ...] | None, stops_at_logits: bool, counts: bool = True
    ) -> Any:
        """A plan for these inputs, or else a program. One who asks ahead of a call leaves it to count the shape."""
        if context.kernel_calls is not None or context.observer is not None or context.is_joint:
            return self.program
        parts: list[Any] = [context.training, followed, stops_at_logits]
        for x in tensors:
            if type(x) is not Tensor:
                return self.program
            parts += x.storage.shape, x.storage.dtype
            if (known := x.annotations) is not BARE:
                mask, moved_mask, origin, logits = known[:4]
                if mask is not None or moved_mask is not None or (origin and origin.mask is not None):
                    return self.program
                parts += origin, logits is None
        if (runner := self.runners.get(key := tuple(parts))) is not None:
            return runner
        if len(self._sightings) >= _MAX_SHAPES_COUNTED:
            self._sightings.clear()
        is_known = key in self._sightings  # making a plan takes a few steps' time
        self._sightings.update([key] * counts)
        if followed is not None and 0 < len(self.runners) < MAX_PLANS:
            machine.extension.release_memory()  # another shape's arena, which single steps could not use
        if is_known and len(self.runners) < MAX_PLANS:
            with contextlib.suppress(ValueError):  # the data is wrong, which the steps will report
                self.runners[key] = self._make(tensors, followed, stops_at_logits)
        return self.runners.get(key, self.program)

    def _make(self, tensors: Sequence[Tensor], followed: tuple[bool, ...] | None, stops_at_logits: bool) -> Any:
        def record(samples: int | None = None) -> Recording:
            given = tensors if samples is None else [Tensor(x.data[:samples], None, x.annotations) for x in tensors]
            return Recording(self.program, given, self._weights, followed, stops_at_logits)

        try:
            if not all(x.storage.dtype in (FLOAT, INT) and x.size for x in tensors):
                raise Unrecordable
            if followed is None and (plan := self._by_samples(record, tensors)):
                return plan
            run = record()
        except Unrecordable:
            return self._split(tensors, followed) if self._may_split else self.program
        if followed is None and not (run.generators or run.updates):
            return InferencePlan(run, 1, self._stores)
        for result, is_reused, is_read in zip(run.outputs, run.is_reused, self._is_read, strict=True):
            # A layer gave back its input, whose gradient a user might ask for; or the order of a sum would change.
            if followed is not None and is_reused and (result.activation or not is_read):
                return self.program
        return TrainingPlan(run)

    def _by_samples(self, record: Callable[[int], Recording], tensors: Sequence[Tensor]) -> Any:
        """Each sample's result is the same, to the bit, whatever the batch and however it is divided."""
        if not self._keeps_samples_apart or len(sizes := {len(x) for x in tensors}) != 1:
            return None
        run, (batch,) = record(1), sizes
        if run.generators or run.updates or any(each.shape[:1] != (1,) for each in run.outputs):
            return None
        if batch > 1 and 0 < (cut := self._best_cut(tensors)) < len(steps := self.program.steps):
            return self._in_parts([(True, steps[:cut]), (True, steps[cut:])])
        samples = samples_per_run(run, batch)
        return InferencePlan(run if samples == 1 else record(samples), batch // samples, self._stores)

    def _in_parts(self, runs: Sequence[tuple[bool, Sequence[Step]]]) -> Program:
        return Program(grouped(runs, self.outputs, self._stores, False), self.inputs, self.outputs, is_part=True)

    def _ask_each_step(self, tensors: Sequence[Tensor], question: Callable[..., Any]) -> list[Any]:
        """Runs the steps, changing nothing, for `question(a program of one step, its inputs, its outputs)`."""
        answers: list[Any] = []

        def asking(step: Step) -> Step:
            inputs, outputs = list(dict.fromkeys(step.inputs)), nest.flatten(step.outputs)
            alone = Program([step], inputs, outputs, is_part=True)

            def run(*given: Any) -> Any:
                answers.append(question(alone, given, results := alone(given)))
                return results

            return Step(run, tuple(inputs), {}, inputs, outputs)

        with transaction.Transaction(rehearsal=True), context.changed(tapes=(), added_losses={}):
            Program(list(map(asking, self.program.steps)), self.inputs, self.outputs, is_part=True)(tensors)
        return answers

    def _best_cut(self, tensors: Sequence[Tensor]) -> int:
        """The step from which the whole batch is better taken at once. 0 is no cut."""
        has_masks = any(x.is_masked for step in self.program.steps for x in step.inputs)  # none may leave a segment
        if has_masks or not self._may_split or not is_heavy(sum(weight.size for weight in self._weights), 1):
            return 0
        one_sample = [Tensor(x.data[:1], None, x.annotations) for x in tensors]
        return least_traffic(self._ask_each_step(one_sample, _floats_moved), len(tensors[0]))

    def _split(self, tensors: Sequence[Tensor], followed: tuple[bool, ...] | None) -> Program:
        """Tries the steps one by one, and makes segments of the runs between those that cannot be recorded."""
        verdicts = self._ask_each_step(
            tensors, lambda alone, given, _: can_record(alone, given, _weights_of(alone.steps), followed is not None)
        )
        if all(verdicts):
            return self.program
        pairs = itertools.groupby(zip(verdicts, self.program.steps, strict=True), lambda pair: pair[0])
        return self._in_parts([(verdict, [step for _, step in group]) for verdict, group in pairs])

    def _replay(self, plan: InferencePlan | TrainingPlan, tensors: Sequence[Tensor]) -> list[Tensor]:
        arrays = [plain(ready(x.storage), x.storage.dtype) for x in tensors]
        ends: Any
        if isinstance(plan, TrainingPlan):
            ends = self._train(plan, tensors, arrays)
        else:
            ends = (results := plan(arrays)) and map(Tensor, results)
        if ends is None:
            return self.program(tensors)
        return list(map(Result.finished, plan.outputs, ends, itertools.repeat(arrays)))

    def _train(self, plan: TrainingPlan, tensors: Sequence[Tensor], arrays: list[Any]) -> list[Tensor] | None:
        states, training = [generator.state for generator in plan.generators], context.training
        if (forward := plan.forward(arrays)) is None:
            return None
        results, kept = forward
        sources = [tensors[each] if isinstance(each, int) else each for each in plan.sources]

        def rule(upstream: list[Any], wanted: list[bool]) -> Sequence[Tensor | None]:
            if not is_recording() and all(each is not None for each in upstream):
                gradients = plan.backward(kept, [each.data for each in upstream], tuple(wanted))
                return [None if each is None else Tensor(each) for each in gradients]
            # The plan has no higher derivatives, nor a way to leave a result out. The steps run again as they were.
            self.runners = {key: self.program if each is plan else each for key, each in self.runners.items()}
            with transaction.Transaction(rehearsal=True), context.changed(tapes=(), training=training):
                for variable, array in zip(plan.read, kept[len(tensors) :], strict=False):
                    variable.adopt(array)
                for generator, state in zip(plan.generators, states, strict=True):
                    transaction.change(generator, "state", state)
                with WeightsTape() as tape:
                    tape.watch(sources)
                    pairs = zip(plan.outputs, self.program(tensors), strict=True)
                    ends = [
                        y.logits[1] if result.activation else widened(y) for result, y in pairs if result.is_followed
                    ]
            reached = [(y, seed) for y, seed in zip(ends, upstream, strict=True) if seed is not None]
            shares: dict[int, list[Tensor]] = {source.key: [] for source in sources}
            for key, share in tape.shares([y for y, _ in reached], [seed for _, seed in reached], sources):
                shares[key].append(share)
            return [shares[source.key].pop(0) if shares[source.key] else None for source in sources]

        if plan.watched:
            follow(plan.watched)
        pairs = list(zip(plan.outputs, results, strict=True))
        recorded = iter(record_joint([y for result, y in pairs if result.is_followed], sources, rule))
        return [next(recorded) if result.is_followed else Tensor(y) for result, y in pairs]


def _weights_of(steps: Sequence[Step]) -> list[Any]:
    layers = (layer for step in steps for layer in steadiness.layers_of(step))
    return list(dict.fromkeys(weight for layer in layers for weight in layer._own_weights()))


def _floats_moved(alone: Program, given: Sequence[Tensor], results: Sequence[Tensor]) -> tuple[int, int]:
    """A step's weights, unless they are a table that integers index, and its results."""
    weights = sum(weight.size for weight in _weights_of(alone.steps)) if given[0].storage.dtype == FLOAT else 0
    return weights, sum(y.size for y in results)


def can_record(forward: Callable[..., Any], given: Sequence[Any], weights: list[Any], has_backward: bool) -> bool:
    """Whether the native engine does all of this work."""
    if not all(type(x) is Tensor and x.storage.dtype in (FLOAT, INT) and x.size and not x.is_masked for x in given):
        return False
    try:
        Recording(forward, given, weights, [x.dtype == "float32" for x in given] if has_backward else None)
    except Unrecordable:
        return False
    return True
