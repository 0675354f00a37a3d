"""Settings for the whole process. `backend` has them too."""

from layerkit import legacy
from layerkit.backend import (
    backend,
    epsilon,
    floatx,
    image_data_format,
    set_epsilon,
    set_floatx,
    set_image_data_format,
)
from layerkit.mixed_precision import dtype_policy, set_dtype_policy

__all__ = [
    "backend", "epsilon", "floatx", "image_data_format", "set_epsilon", "set_floatx", "set_image_data_format",
    "dtype_policy", "set_dtype_policy", "disable_traceback_filtering",
]  # fmt: skip

__getattr__ = legacy.hook(__name__)


def disable_traceback_filtering() -> None:
    """Changes nothing, because tracebacks are never filtered."""
