"""How prediction divides a batch. A few samples at a time keep results in the cache, but read the weights again."""

import itertools
from collections.abc import Sequence

from layerkit.backend.native import machine, recorder
from layerkit.backend.native.routine import Routine
from layerkit.models.execution.plans import Recording

_CACHED_FLOATS = 128 << 10  # of working memory that one thread can keep in its cache
_FLOPS_PER_WEIGHT = 64  # that make up for reading the weights once more
_HEAVY_FLOATS, _USES_OF_HEAVY = 256 << 10, 256  # the same for weights that no thread's cache can hold
_RECURRENT_SAMPLES = 4  # that make up for reading a recurrent kernel at every step


def is_heavy(weights: int, uses: float) -> bool:
    """Whether fetching these weights from memory takes a good part of the time."""
    return weights > _HEAVY_FLOATS and uses < _USES_OF_HEAVY


def samples_per_run(probe: Recording, batch: int) -> int:
    """Samples go through a segment a few at a time, each thread with its own, if that keeps them in the cache."""
    jobs = recorder.split_constant(probe.forward_jobs, probe.inputs)[1]
    floats = Routine([*probe.inputs, *probe.weights.values()], jobs).temporary_size
    weights = sum(
        span.size for job in jobs if job.kernel in ("product", "winograd", "masked_maximum") for span in job.spans[1:2]
    )
    sizes = [
        size for size in range(1, batch) if batch % size == 0 and size * probe.flops >= _FLOPS_PER_WEIGHT * weights
    ]
    sizes = [size for size in sizes if not is_heavy(weights, size * probe.flops / max(2 * weights, 1))]
    if any(job.kernel == "recur" for job in jobs):
        sizes = [size for size in sizes if size >= _RECURRENT_SAMPLES]
    sizes = [size for size in sizes if batch // size >= 4 * machine.threads or batch // size % machine.threads == 0]
    if not sizes or floats * batch <= _CACHED_FLOATS:
        return batch
    return max((size for size in sizes if size * floats <= _CACHED_FLOATS), default=sizes[0])


def least_traffic(steps: Sequence[tuple[int, int]], batch: int) -> int:
    """How many steps to take sample by sample, given the floats of each one's weights and of its result for one."""
    # A step without weights mostly shares its pass with another.
    costly = [(weights, result * (weights > 0 and result * batch > _CACHED_FLOATS)) for weights, result in steps]
    totals = [0, *itertools.accumulate(2 * result * batch - weights * (batch - 1) for weights, result in costly)]
    count = max(range(len(totals)), key=lambda count: (totals[count], count))
    return count if is_heavy(sum(weights for weights, _ in steps[count:]), 1) else len(steps)
