"""What the CPU benchmarks share. Import it before NumPy."""

import os
import statistics
import sys
import time
from collections.abc import Callable, Mapping
from pathlib import Path

# Some machines pin OpenBLAS to old kernels with these, which would slow whoever uses it.
for _setting in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
    os.environ.pop(_setting, None)
sys.path.insert(0, str(Path(__file__).resolve().parent.parent))

PAUSE_SECONDS = 0.03  # in which the last contestant's threads stop spinning


def seconds_per_call(job: Callable[[], object], at_least: float = 0.1) -> float:
    start, calls = time.perf_counter(), 0
    while not calls or time.perf_counter() - start < at_least:
        job()
        calls += 1
    return (time.perf_counter() - start) / calls


def in_turns(contestants: Mapping[str, Callable[[], float]], rounds: int) -> dict[str, float]:
    """The median of what each contestant reports. They take turns, so that a noisy machine slows them alike."""
    reports: dict[str, list[float]] = {name: [] for name in contestants}
    for _ in range(rounds):
        for name, contestant in contestants.items():
            time.sleep(PAUSE_SECONDS)
            reports[name].append(contestant())
    return {name: statistics.median(values) for name, values in reports.items()}


def median_seconds(jobs: Mapping[str, Callable[[], object]], rounds: int) -> dict[str, float]:
    for job in jobs.values():
        job()
    return in_turns({name: lambda job=job: seconds_per_call(job) for name, job in jobs.items()}, rounds)
