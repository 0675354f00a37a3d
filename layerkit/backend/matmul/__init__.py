"""The engine that implements every kernel, in one body of code for NumPy and CuPy. It defines what each one means."""

from layerkit.backend.devices import namespace
from layerkit.backend.dispatch import EngineStatus, register_engine


def _status() -> EngineStatus:
    xp = namespace()
    return EngineStatus(True, f"{'NumPy' if xp.__name__ == 'numpy' else 'CuPy'} {xp.__version__}")


register_engine("matmul", 10, _status, ("cpu", "gpu"))

from layerkit.backend.matmul import (  # noqa: E402, F401 (they register kernels)
    banded,
    conv,
    fused,
    mapping,
    moving,
    normalization,
    pointwise,
    pool,
    random,
    recurrent,
    select,
    update,
    warp,
)
