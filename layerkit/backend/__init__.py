"""Engines, and settings for the whole process. Inside, raw arrays go in and raw arrays come out."""

from layerkit._common.names import reset_unique_names
from layerkit._common.settings import (
    epsilon,
    floatx,
    image_data_format,
    set_epsilon,
    set_floatx,
    set_image_data_format,
    standardize_dtype,
)
from layerkit.backend import matmul, native  # noqa: F401 (importing an engine registers it)
from layerkit.backend.dispatch import Unsupported, autotune, engines, register_kernel, use

__all__ = [
    "engines",
    "use",
    "autotune",
    "register_kernel",
    "Unsupported",
    "backend",
    "clear_session",
    "epsilon",
    "set_epsilon",
    "floatx",
    "set_floatx",
    "image_data_format",
    "set_image_data_format",
    "standardize_dtype",
]


def backend() -> str:
    """The name that scripts see where Keras would say "tensorflow" or "jax"."""
    return "layerkit"


def clear_session(free_memory: bool = True) -> None:
    """Starts automatic layer names from the beginning again, and gives cached memory back."""
    reset_unique_names()
    if free_memory:
        native.release_memory()
