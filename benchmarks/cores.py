"""How many cores a training step could keep busy, from each job's count of tasks and its time on one thread.

python benchmarks/cores.py [--cores 16] [--jobs 3] [NETWORK ...]

It takes a job's tasks to be equal, and knows nothing of memory's bandwidth. So it gives a bound, not a measurement.
"""

import argparse
import time
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple
from unittest import mock

import timing  # noqa: F401, isort: skip
import networks
import numpy as np

import layerkit
from layerkit.backend.native import machine
from layerkit.backend.native.routine import Routine, ceiling

HANDOVER_SECONDS = 1e-6  # assumed, to start and end a job on several threads


class Timed(NamedTuple):
    kernel: str
    tasks: int
    seconds: float

    def on(self, cores: int) -> float:
        return self.seconds * ceiling(self.tasks, cores) / self.tasks + HANDOVER_SECONDS * (self.tasks > 1)


def least_seconds(work: Callable[[], object], rounds: int = 5) -> float:
    def once() -> float:
        start = time.thread_time()
        work()
        return time.thread_time() - start

    return min(once() for _ in range(rounds))


def timed_jobs(routine: Routine, arrays: tuple[Any, ...]) -> Iterator[Timed]:
    """Runs the jobs one by one, with an array for each temporary."""
    given = dict(zip(routine.arguments, arrays, strict=True))
    steps = []
    for job in routine.jobs:
        buffers = list(dict.fromkeys(span.buffer for span in job.spans if span.buffer.values is None))
        given |= {buffer: machine.empty((buffer.size,)) for buffer in buffers if buffer not in given}
        alone, own = Routine(buffers, [job]), [given[buffer] for buffer in buffers]
        steps.append(lambda alone=alone, own=own: alone(*own))
    overhead = least_seconds(Routine([], []), 20)
    seconds = np.min([[least_seconds(step, 1) for step in steps] for _ in range(6)], 0) - overhead
    return (Timed(job.kernel, job.tasks, max(each, 0)) for job, each in zip(routine.jobs, seconds, strict=True))


def step_of(network: networks.Network) -> tuple[list[Timed], float]:
    """The jobs of a step of `fit`, and the seconds that it spends outside them."""
    model, data = network.build(layerkit), network.data(network.batch_size)
    calls, inside, run = [], [0.0], Routine.__call__

    def noting(routine: Routine, *arrays: Any) -> bool:
        calls.append((routine, arrays))
        start = time.thread_time()
        refused = run(routine, *arrays)
        inside[0] += time.thread_time() - start
        return refused

    def fit(steps: int) -> tuple[int, float]:
        tiled = [np.concatenate([each] * steps) for each in data]
        calls.clear()
        inside[0] = 0
        with mock.patch.object(Routine, "__call__", noting):
            seconds = least_seconds(lambda: model.fit(*tiled, network.batch_size, verbose=0), 1)
        return len(calls), seconds - inside[0]

    fit(10)
    (few, short), (many, long) = (min(fit(steps) for _ in range(3)) for steps in (2, 10))
    return [job for call in calls[-((many - few) // 8) :] for job in timed_jobs(*call)], max(long - short, 0) / 8


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("networks", nargs="*", default=list(networks.STANDARD))
    parser.add_argument("--cores", type=int, default=16)
    parser.add_argument("--jobs", type=int, default=0, help="how many of the jobs that idle the cores most to show")
    options = parser.parse_args()
    cores = options.cores
    layerkit.backend.native.set_threads(1)
    print(f"network      ms  jobs  Python  one task  under {cores} tasks  bound: jobs  step")
    for name in options.networks:
        jobs, python = step_of(networks.NETWORKS[name])
        alone, shared = sum(job.seconds for job in jobs), sum(job.on(cores) for job in jobs)
        whole = alone + python
        single, few = (sum(job.seconds for job in jobs if job.tasks < limit) / whole for limit in (2, cores))
        shares = f"{python / whole:8.1%}{single:10.1%}{few:16.1%}"
        print(f"{name:8}{whole * 1e3:7.2f}{len(jobs):6}{shares}{alone / shared:13.1f}{whole / (shared + python):6.1f}")
        for job in sorted(jobs, key=lambda job: job.seconds / cores - job.on(cores))[: options.jobs]:
            print(f"    job {jobs.index(job)}, {job.kernel}: {job.tasks} tasks, {job.seconds * 1e6:.0f} us")


if __name__ == "__main__":
    main()
