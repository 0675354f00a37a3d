"""The engine that implements every kernel, in one body of code for NumPy and CuPy. It defines what each one means."""

import numpy as np

from layerkit.backend.dispatch import EngineStatus, register_engine

register_engine("matmul", 10, lambda: EngineStatus(True, f"NumPy {np.__version__}"), ("cpu", "gpu"))

from layerkit.backend.matmul import conv, normalization, pointwise, pool, random, select, update  # noqa: E402, F401
