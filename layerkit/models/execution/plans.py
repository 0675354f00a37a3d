"""Plans: a model's kernels for one input shape, recorded from an eager run and then repeated in one call to C.

A plan holds no weight. It is handed their arrays at each call, and what it derives from them, such as packed kernels,
it derives again when they change. Its results and its working memory are new at each call.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from layerkit import ops
from layerkit._common import nest, transaction
from layerkit.autodiff.tape import GradientTape, Paused, WeightsTape
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.dispatch import Trace
from layerkit.backend.native import machine, recorder
from layerkit.backend.native.machine import FLOAT, empty, plain
from layerkit.backend.native.pointwise import key_words
from layerkit.backend.native.recorder import Recorder, Unrecordable
from layerkit.backend.native.routine import Buffer, Job, Routine
from layerkit.random.generator import SeedGenerator

Arrays = Sequence[np.ndarray]
Forward = Callable[[list[Tensor]], Any]
_CACHED_FLOATS = 128 << 10  # of working memory that one thread can keep in its cache
_FLOPS_PER_WEIGHT = 64  # that make up for reading the weights once more


class _Result(NamedTuple):
    buffer: Buffer
    shape: tuple[int, ...]
    activation: str | None = None  # that is still to be applied, so that a loss can find its logits


class _Recording:
    """An eager run that changes nothing, and the jobs that it ran."""

    def __init__(
        self, forward: Forward, inputs: Arrays, weights: list[Tensor], trained: list[Variable], stops_at_logits: bool
    ) -> None:
        with (
            transaction.Transaction(rehearsal=True) as rehearsal,
            Paused(),
            Trace() as calls,
            Recorder() as self.recorder,
        ):
            arrays = [np.array(x, order="C") for x in inputs]
            self.inputs = [self.recorder.declare(x) for x in arrays]
            self.weights = {each: self.recorder.declare(each.data) for each in weights if isinstance(each, Variable)}
            for constant in (each for each in weights if not isinstance(each, Variable)):
                self.recorder.declare(constant.data).values = constant.data.reshape(-1)
            with WeightsTape() if trained else Paused() as tape:
                outputs = forward([Tensor(x) for x in arrays])
            self.structure = nest.map_leaves(lambda _: None, outputs)
            ends = [y.logits if y.logits and stops_at_logits else (None, y) for y in nest.flatten(outputs)]
            self.outputs = [self._result(y.data, activation) for activation, y in ends]
            self.generators = [owner for owner, _, _ in rehearsal.changes if isinstance(owner, SeedGenerator)]
            changed = {owner: None for owner, _, _ in rehearsal.changes if not isinstance(owner, SeedGenerator)}
            self.updates = {variable: self._result(variable.data) for variable in self.weights if variable in changed}
            self.forward_jobs, self.keys = list(self.recorder.jobs), list(self.recorder.keys.values())
            if tape is not None:
                self._record_gradients(tape, [y for _, y in ends], trained)
        is_understood = len(self.keys) == len(self.generators) and len(self.updates) == len(changed)
        if not is_understood or any(call.engine != "native" for call in calls):
            raise Unrecordable
        self.flops = sum(call.rows * getattr(call.spec, "flops", 0) for call in calls)

    def _result(self, array: np.ndarray, activation: str | None = None) -> _Result:
        return _Result(self.recorder.result(array), array.shape, activation)

    def _record_gradients(self, tape: GradientTape, ends: list[Tensor], trained: list[Variable]) -> None:
        seeds = [Tensor(np.zeros(y.shape, FLOAT)) for y in ends]
        self.seeds = [self.recorder.declare(seed.data) for seed in seeds]
        gradients = tape.gradient(ends, trained, seeds)
        if any(gradient is None for gradient in gradients):
            raise Unrecordable
        self.gradients = [self._result(gradient.data) for gradient in gradients]
        self.backward_jobs = self.recorder.jobs[len(self.forward_jobs) :]

    def weights_of(self, jobs: Sequence[Job]) -> dict[Variable, Buffer]:
        used = recorder.used_by(jobs)
        return {variable: buffer for variable, buffer in self.weights.items() if buffer in used}


def _buffers(results: Sequence[_Result]) -> list[Buffer]:
    buffers = [result.buffer for result in results]
    if len(set(buffers)) < len(buffers):
        raise Unrecordable
    return buffers


def finished(results: Sequence[_Result], ends: Sequence[Tensor], structure: Any) -> Any:
    """The model's outputs, from where a plan stopped."""
    pairs = zip(results, ends, strict=True)
    return nest.pack_like(structure, [getattr(ops, each.activation)(y) if each.activation else y for each, y in pairs])


def _samples_per_run(probe: _Recording, batch: int) -> int:
    """Samples go through the whole model a few at a time, each thread with its own, if that keeps them in the cache."""
    jobs = recorder.split_constant(probe.forward_jobs, probe.inputs)[1]
    floats = Routine([*probe.inputs, *probe.weights.values()], jobs).temporary_size
    weights = sum(span.size for job in jobs if job.kernel in ("product", "winograd") for span in job.spans[1:2])
    sizes = [
        size for size in range(1, batch) if batch % size == 0 and size * probe.flops >= _FLOPS_PER_WEIGHT * weights
    ]
    sizes = [size for size in sizes if batch // size >= 4 * machine.threads or batch // size % machine.threads == 0]
    if not sizes or floats * batch <= _CACHED_FLOATS:
        return batch
    return max((size for size in sizes if size * floats <= _CACHED_FLOATS), default=sizes[0])


class Store:
    """What a routine derives from some weights, kept up to date. Plans for different shapes usually share one."""

    def __init__(self, derive: Routine, size: int, sources: list[Variable]) -> None:
        self._derive, self._size, self._sources = derive, size, sources
        self._kept: tuple[np.ndarray, list[tuple[Variable, Any, int]]] | None = None

    def current(self) -> np.ndarray:
        if (kept := self._kept) is not None:
            for variable, array, writes in kept[1]:
                if variable.writes != writes or array() is not variable.data:
                    break
            else:
                return kept[0]
        values = empty((self._size,))  # new, since another thread may be reading the old
        versions = [(variable, weakref.ref(variable.data), variable.writes) for variable in self._sources]
        self._derive(values, *[variable.data for variable in self._sources])
        self._kept = values, versions
        return values


class InferencePlan:
    """Each sample's result is the same, to the bit, whatever the batch and however it is divided."""

    def __init__(
        self,
        forward: Forward,
        inputs: Arrays,
        weights: list[Tensor],
        stores: dict[Hashable, Store],
        stops_at_logits: bool,
    ) -> None:
        def record(samples: int) -> _Recording:
            return _Recording(forward, [x[:samples] for x in inputs], weights, [], stops_at_logits)

        run, batch = record(1), len(inputs[0])
        samples = _samples_per_run(run, batch)
        run = run if samples == 1 else record(samples)
        if run.generators or run.updates or any(each.shape[:1] != (samples,) for each in run.outputs):
            raise Unrecordable
        ends = [*run.inputs, *_buffers(run.outputs)]
        constant, jobs = recorder.split_constant(recorder.needed_for(ends[len(inputs) :], run.forward_jobs), ends)
        derived = recorder.written_by(constant) & recorder.used_by(jobs)
        store, (constant, jobs) = recorder.share_arena([constant, jobs], derived, overlap=False)
        sources, read = run.weights_of(constant), run.weights_of(jobs)
        derive = Routine([store, *sources.values()], constant)
        self._store = stores.setdefault((derive.signature, *map(id, sources)), Store(derive, store.size, list(sources)))
        self._read = list(read)
        self._routine = Routine([*ends, store, *read.values()], jobs, batch // samples, ends)
        self.outputs, self.structure = run.outputs, run.structure
        self._shapes = [(batch, *each.shape[1:]) for each in run.outputs]

    def __call__(self, inputs: Arrays) -> list[np.ndarray] | None:
        """The results, or None if a kernel refused the data. An eager run then says why."""
        results = [np.empty(shape, FLOAT) for shape in self._shapes]
        is_refused = self._routine(*inputs, *results, self._store.current(), *[each.data for each in self._read])
        return None if is_refused else results


class TrainingPlan:
    """The forward pass and the backward pass. The loss comes between them, and is the caller's."""

    def __init__(self, forward: Forward, inputs: Arrays, weights: list[Tensor], trained: list[Variable]) -> None:
        run = _Recording(forward, inputs, weights, trained, stops_at_logits=True)
        self._made = [*run.outputs, *run.updates.values()]
        made, gradients = _buffers(self._made), _buffers(run.gradients)
        jobs = {id(job) for job in recorder.needed_for(made + gradients, run.forward_jobs + run.backward_jobs)}
        stages = [[job for job in stage if id(job) in jobs] for stage in (run.forward_jobs, run.backward_jobs)]
        read = run.weights_of(stages[0] + stages[1])
        shared = [*run.inputs, *read.values(), *run.keys, *made]
        temporaries = recorder.written_by(stages[0] + stages[1]) - {*made, *gradients}
        self._arena, stages = recorder.share_arena(stages, temporaries, overlap=True)
        self._forward = Routine([*shared, self._arena], stages[0])
        self._backward = Routine([*shared, self._arena, *run.seeds, *gradients], stages[1])
        machine.extension.release_memory()  # the eager steps' buffers, which the arena replaces
        self._read, self._generators, self._updated = list(read), run.generators, list(run.updates)
        self.outputs, self.structure, self._gradients = run.outputs, run.structure, run.gradients

    def forward(self, inputs: Arrays) -> tuple[list[np.ndarray], list[Any]] | None:
        """The results, and what `backward` needs. Call it in a transaction, and undo that if it returns None."""
        made = [empty(each.shape) for each in self._made]
        keys = [key_words(generator.next_key()) for generator in self._generators]
        kept = [*inputs, *[variable.data for variable in self._read], *keys, *made, empty((self._arena.size,))]
        if self._forward(*kept):
            return None
        for variable, value in zip(self._updated, made[len(self.outputs) :], strict=True):
            variable.adopt(value)
        return made[: len(self.outputs)], kept

    def backward(self, kept: list[Any], seeds: Arrays) -> list[np.ndarray]:
        """The weights' gradients, from the results'. It empties `kept`, so that the weights can be written in place."""
        gradients = [empty(each.shape) for each in self._gradients]
        self._backward(*kept, *map(plain, seeds), *gradients)
        kept.clear()
        return gradients
