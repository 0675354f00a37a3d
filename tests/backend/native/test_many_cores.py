"""Heavy work has tasks for 16 cores, and gives the same bits on that many threads."""

import numpy as np
import pytest

from layerkit import backend
from layerkit._common.context import context
from layerkit.backend.geometry import Axis, ConvSpec
from tests.backend.native.helpers import natively, normal

pytestmark = pytest.mark.usefixtures("instruction_set")
EVERYTHING = ("output", "input", "kernel")

# A spec, its batch, and for the jobs that multiply: the fewest tasks, and the least share of 16 cores that they fill.
LAYERS = {
    "direct": (ConvSpec((Axis(13, 3),) * 2, 32, 64), 128, 16, 0.9),
    "wide window": (ConvSpec((Axis(58, 7, before=3, after=3),), 48, 144), 50, 16, 0.75),
    "winograd": (ConvSpec((Axis(500, 3, before=1, after=1),), 64, 64, may_transform=EVERYTHING), 32, 16, 0.8),
    "few rows": (ConvSpec((), 2592, 256), 32, 12, 0.5),
}


@pytest.mark.parametrize("layer", LAYERS)
def test_sixteen_threads_have_work_and_change_no_bit(layer):
    spec, batch, fewest, least = LAYERS[layer]
    x, kernel, dy = normal(batch, *spec.input_shape), normal(*spec.kernel_shape), normal(batch, *spec.output_shape)
    for name, arrays in {"": (x, kernel), "_input_gradient": (dy, kernel), "_kernel_gradient": (x, dy)}.items():
        results, jobs = [], []
        try:
            context.routine_listener = lambda routine, _, jobs=jobs: jobs.extend(routine.jobs)
            for threads in (1, 16):
                backend.native.set_threads(threads)
                results.append(natively(f"conv{name}", spec, *arrays).tobytes())
        finally:
            context.routine_listener = None
            backend.native.set_threads(None)
        assert results[0] == results[1], name
        tasks = next(job.tasks for job in jobs if job.kernel in ("product", "winograd"))
        assert tasks >= fewest and tasks / np.ceil(tasks / 16) / 16 >= least, (name, tasks)
