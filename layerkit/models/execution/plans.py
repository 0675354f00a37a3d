"""Plans: a segment's kernels for one input shape, recorded from an eager run and then repeated in one call to C.

A plan holds no weight. It is handed their arrays at each call, and what it derives from them, such as packed kernels,
it derives again when they change. Its results and its working memory are new at each call.
"""

import weakref
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from layerkit import ops
from layerkit._common import transaction
from layerkit._common.context import context
from layerkit.autodiff.precision import widened
from layerkit.autodiff.tape import Paused, WeightsTape, is_followed, record
from layerkit.autodiff.tensor import BARE, Annotations, Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.dispatch import Trace, ready, run
from layerkit.backend.halves import HALVES
from layerkit.backend.native import machine, recorder
from layerkit.backend.native.following import with_followers
from layerkit.backend.native.machine import FLOAT, empty
from layerkit.backend.native.pointwise import key_words
from layerkit.backend.native.recorder import Recorder, Unrecordable
from layerkit.backend.native.routine import ABSENT, Buffer, Job, Routine
from layerkit.backend.native.views import plain
from layerkit.random.generator import SeedGenerator

Arrays = Sequence[np.ndarray]
Forward = Callable[[list[Tensor]], list[Tensor]]


class Result(NamedTuple):
    buffer: Buffer
    shape: tuple[int, ...]
    activation: str | None = None  # that is still to be applied, so that a loss can find its logits
    annotations: Annotations = BARE
    is_followed: bool = False
    masked_by: int | None = None  # the input whose token ids give the origin its mask
    half: str | None = None  # the type that it is to be given at last

    def finished(self, y: Tensor, inputs: Arrays) -> Tensor:
        y.annotations = known = self.annotations
        if self.masked_by is not None and known.origin:
            y.annotations = Annotations(origin=known.origin._replace(mask=Tensor(inputs[self.masked_by] != 0)))
        y = getattr(ops, self.activation)(y) if self.activation else y
        return y.astype(self.half) if self.half else y


class Recording:
    """An eager run that changes nothing, and the jobs that it ran.

    `followed` says which inputs a tape follows, and is None if there is to be no backward pass.
    """

    def __init__(
        self,
        forward: Forward,
        inputs: Sequence[Tensor],
        weights: list[Variable],
        followed: Sequence[bool] | None = None,
        stops_at_logits: bool = True,
    ) -> None:
        self.sources: list[int | Variable] = []
        self.watched, self.gradients, self.seeds = list[Variable](), list[Result](), list[Buffer]()
        self.backward_jobs: list[Job] = []
        tensors = [Tensor(np.array(x.data, order="C"), None, x.annotations._replace(host=None)) for x in inputs]
        with (
            transaction.uninterrupted(),  # so that the rehearsal is always undone
            transaction.Transaction(rehearsal=True) as rehearsal,
            context.changed(added_losses=weakref.WeakKeyDictionary(), values_read=0, tapes=()),
            np.errstate(all="ignore"),
            Trace() as calls,
            Recorder() as self.recorder,
        ):
            self.inputs = [self.recorder.declare(x.storage) for x in tensors]
            self.weights = {each: self.recorder.declare(each.storage) for each in weights}
            watched = [x for x, is_watched in zip(tensors, followed or (), strict=False) if is_watched]
            with Paused() if followed is None else WeightsTape() as tape:
                if tape is not None:
                    tape.watch(watched)
                results = forward(tensors)
                taken = Counter(tape.keys_read() if tape else ())
                ends = [self._end(y, stops_at_logits, tensors) for y in results]
            taken.update(x.key for x in (*tensors, *results))
            self.is_reused = [taken[y.key] > 1 for y in results]  # as an op's input, or as another end
            self.outputs = [result for result, _ in ends]
            self.generators = [owner for owner, _, _ in rehearsal.changes if isinstance(owner, SeedGenerator)]
            changed = {owner: None for owner, _, _ in rehearsal.changes if not isinstance(owner, SeedGenerator)}
            self.updates = {variable: self._result(variable) for variable in self.weights if variable in changed}
            self.forward_jobs, self.keys = list(self.recorder.jobs), list(self.recorder.keys.values())
            if tape is not None:
                self._record_gradients(tape, [y for result, y in ends if result.is_followed], tensors)
            is_understood = len(self.keys) == len(self.generators) and len(self.updates) == len(changed)
            if not is_understood or context.values_read or context.added_losses:
                raise Unrecordable
        if any(call.engine != "native" for call in calls):
            raise Unrecordable
        self.flops = sum(call.rows * getattr(call.spec, "flops", 0) for call in calls)

    def _end(self, y: Any, stops_at_logits: bool, inputs: list[Tensor]) -> tuple[Result, Tensor]:
        if type(y) is not Tensor or y.is_masked:
            raise Unrecordable
        origin, masked_by = y.origin, None
        if origin and origin.mask is not None:
            sources = [index for index, x in enumerate(inputs) if x.storage is origin.mask.annotations.ids]
            if not sources:
                raise Unrecordable
            origin, masked_by = origin._replace(mask=None), sources[0]
        activation, end = y.logits if y.logits and stops_at_logits else (None, widened(y))
        half = y.dtype if y.dtype in HALVES else None
        known = BARE if origin is None else Annotations(origin=origin)
        result = Result(*self._result(end)[:2], activation, known, is_followed(end), masked_by, half)
        return result, record(end.storage, (end, lambda gradient: gradient))

    def _result(self, y: Tensor) -> Result:
        """What is not yet a whole array of its own is copied."""
        if y.dtype != "float32" or not y.size:
            raise Unrecordable
        buffer = self.recorder.take(ready(y.storage)) or self.recorder.take(run("contiguous", None, y.storage))
        assert buffer is not None
        return Result(buffer, y.shape)

    def _record_gradients(self, tape: WeightsTape, ends: list[Tensor], inputs: list[Tensor]) -> None:
        self.recorder.seal()  # a gradient is the backward pass's own to write
        seeds = [Tensor(np.zeros(y.shape, FLOAT)) for y in ends]
        self.seeds = [self.recorder.declare(seed.storage) for seed in seeds]
        self.watched = list(tape.watched_variables())
        places: dict[int, int | Variable] = {x.key: index for index, x in enumerate(inputs)}
        places |= {variable.key: variable for variable in self.watched}
        shares = tape.shares(ends, seeds, [*inputs, *self.watched])
        self.sources = [places[key] for key, _ in shares]
        self.gradients = [self._result(gradient) for _, gradient in shares]
        self.backward_jobs = self.recorder.jobs[len(self.forward_jobs) :]

    def weights_of(self, jobs: Sequence[Job]) -> dict[Variable, Buffer]:
        used = recorder.used_by(jobs)
        return {variable: buffer for variable, buffer in self.weights.items() if buffer in used}


def _buffers(results: Sequence[Result]) -> list[Buffer]:
    return [result.buffer for result in results]


class Store:
    """What a routine derives from some weights, kept up to date. Plans for different shapes usually share one."""

    def __init__(self, derive: Routine, size: int, sources: list[Variable]) -> None:
        self._derive, self._size, self._sources = derive, size, sources
        self._kept: tuple[np.ndarray, list[tuple[Variable, Any, int]]] | None = None

    def current(self) -> np.ndarray:
        if (kept := self._kept) is not None:
            for variable, array, writes in kept[1]:
                if variable.writes != writes or array() is not variable.storage:
                    break
            else:
                return kept[0]
        values = empty((self._size,))  # new, since another thread may be reading the old
        versions = [(variable, weakref.ref(variable.storage), variable.writes) for variable in self._sources]
        self._derive(values, *[variable.storage for variable in self._sources])
        self._kept = values, versions
        return values


class InferencePlan:
    """A run that changes nothing. If the recording is of a few samples, it is repeated along the batch."""

    def __init__(self, run: Recording, repeats: int, stores: dict[Hashable, Store]) -> None:
        ends = [*run.inputs, *_buffers(run.outputs)]
        needed = recorder.needed_for(_buffers(run.outputs), run.forward_jobs)
        constant, jobs = recorder.split_constant(needed, ends)
        jobs = with_followers(jobs)
        derived = recorder.written_by(constant) & recorder.used_by(jobs)
        store, (constant, jobs) = recorder.share_arena([constant, jobs], derived)
        sources, read = run.weights_of(constant), run.weights_of(jobs)
        derive = Routine([store, *sources.values()], constant)
        self._store = stores.setdefault((derive.signature, *map(id, sources)), Store(derive, store.size, list(sources)))
        self._read = list(read)
        self._routine = Routine([*ends, store, *read.values()], jobs, repeats, ends)
        self.outputs = run.outputs
        self._shapes = [(each.shape[0] * repeats, *each.shape[1:]) if each.shape else () for each in run.outputs]

    def __call__(self, inputs: Arrays, allocate: Callable[..., np.ndarray] = empty) -> list[np.ndarray] | None:
        """The results, or None if a kernel refused the data. An eager run then says why."""
        results = [allocate(shape, FLOAT) for shape in self._shapes]
        is_refused = self._routine(*inputs, *results, self._store.current(), *[each.storage for each in self._read])
        return None if is_refused else results


class TrainingPlan:
    """A forward pass that may draw random numbers and update statistics, and its backward pass if that was recorded.

    The backward pass gives one gradient for each of `sources`: an input's number or a weight, once for each use.
    """

    def __init__(self, run: Recording) -> None:
        self._made, self.outputs = [*run.outputs, *run.updates.values()], run.outputs
        self.sources, self.watched, self._gradients, self._seeds = run.sources, run.watched, run.gradients, run.seeds
        made, gradients = _buffers(self._made), _buffers(run.gradients)
        jobs = {id(job) for job in recorder.needed_for(made + gradients, run.forward_jobs + run.backward_jobs)}
        stages = [[job for job in stage if id(job) in jobs] for stage in (run.forward_jobs, run.backward_jobs)]
        stages = list(map(with_followers, stages))
        read = run.weights_of(stages[0] + stages[1])
        saved = (recorder.written_by(stages[0]) & recorder.used_by(stages[1])) - {*made}
        self._arena, (forward, self._backward_jobs) = recorder.share_arena(stages, saved)
        self._shared = [*run.inputs, *read.values(), *run.keys, *made, self._arena]
        self._forward, self._backward = Routine(self._shared, forward), dict[tuple[bool, ...], Routine]()
        self.read, self.generators, self._updated = list(read), run.generators, list(run.updates)
        self.is_weight = tuple(isinstance(source, Variable) for source in run.sources)
        reached = {id(source) for source in run.sources if isinstance(source, Variable)}
        self._reach = len(reached), all(each.is_followed for each in run.outputs)
        machine.extension.release_memory()  # the eager steps' buffers, which the arena replaces

    def trains_all(self, weights: list[Variable]) -> bool:
        """Whether every result has a gradient, and it reaches each of the model's trainable weights."""
        return self._reach == (len(weights), True)

    def forward(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Any]] | None:
        """The results and what `backward` needs, or None, with nothing changed, if a kernel refused the data."""
        made, states = [empty(each.shape) for each in self._made], [each.state for each in self.generators]
        keys = [key_words(generator.next_key()) for generator in self.generators]
        kept = [*inputs, *[variable.storage for variable in self.read], *keys, *made, empty((self._arena.size,))]
        if self._forward(*kept):
            for generator, state in zip(self.generators, states, strict=True):
                generator.state = state
            return None
        for variable, value in zip(self._updated, made[len(self.outputs) :], strict=True):
            variable.adopt(value)
        return made[: len(self.outputs)], kept

    def backward(self, kept: list[Any], seeds: Arrays, wanted: tuple[bool, ...]) -> list[Any]:
        """The gradients that are wanted, and None for the others, from those of the results that a tape follows."""
        if (routine := self._backward.get(wanted)) is None:
            chosen = [each.buffer if is_on else None for each, is_on in zip(self._gradients, wanted, strict=True)]
            jobs = recorder.needed_for([each for each in chosen if each], self._backward_jobs)
            routine = self._backward[wanted] = Routine([*self._shared, *self._seeds, *chosen], jobs)
        gradients = [empty(each.shape) if is_on else None for each, is_on in zip(self._gradients, wanted, strict=True)]
        routine(*kept, *map(plain, seeds), *[ABSENT if each is None else each for each in gradients])
        return gradients
