import numpy as np
from hypothesis import HealthCheck, settings

from layerkit import backend
from layerkit.backend import dispatch


def examples(count):
    checks = list(HealthCheck)
    return settings(max_examples=count, derandomize=True, deadline=None, database=None, suppress_health_check=checks)


def normal(*shape, seed=0):
    return np.random.default_rng([seed, *shape]).standard_normal(shape).astype("float32")


def listed(result):
    return [each for each in (result if isinstance(result, (tuple, list)) else [result]) if each is not None]


def natively(name, spec, *arrays, **options):
    with backend.use("native"), dispatch.Trace() as calls:
        result = dispatch.run(name, spec, *arrays, **options)
    assert {call.engine for call in calls} == {"native"}, calls
    return result


def widened(value):
    return value.astype("float64") if isinstance(value, np.ndarray) and value.dtype == "float32" else value


def check(name, spec, *arrays, tolerance=1e-5, **options):
    """Holds a native kernel against matmul's in float64, and against itself on other numbers of threads."""
    with backend.use("matmul"), np.errstate(all="ignore"):
        expected = dispatch.run(name, spec, *map(widened, arrays), **{k: widened(v) for k, v in options.items()})
    results = []
    try:
        for threads in (1, 3):
            backend.native.set_threads(threads)
            results.append(natively(name, spec, *arrays, **options))
    finally:
        backend.native.set_threads(None)
    for alone, shared, wanted in zip(*map(listed, (*results, expected)), strict=True):
        assert alone.shape == wanted.shape
        assert alone.tobytes() == shared.tobytes()
        scale = np.abs(wanted[np.isfinite(wanted)]).max(initial=0)
        np.testing.assert_allclose(alone, wanted, rtol=0, atol=tolerance * scale)
    return results[0]
