"""Fused CuPy kernels, each in place of the many launches that the matmul engine would make on a GPU."""

from layerkit.backend.devices import namespace
from layerkit.backend.dispatch import EngineStatus, register_engine


def _load() -> str:
    from layerkit.backend.cuda import mapping, pointwise, pool, products, recurrent, update  # noqa: F401 (they register kernels)

    return f"CuPy {namespace().__version__}"


def _status() -> EngineStatus:
    from layerkit.backend.verification import checked_status

    return checked_status("cuda", _load, {})


register_engine("cuda", 25, _status, ("gpu",))
