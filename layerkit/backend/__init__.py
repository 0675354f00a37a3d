"""Engines, and settings for the whole process. Inside, raw arrays go in and raw arrays come out."""

from typing import Any

from layerkit._common.names import reset_unique_names
from layerkit._common.settings import (
    epsilon,
    floatx,
    image_data_format,
    set_epsilon,
    set_floatx,
    set_image_data_format,
    set_policy,
    standardize_dtype,
)
from layerkit.backend import cuda, cudnn, devices, dispatch, gpus, matmul, native  # noqa: F401 (importing an engine registers it)
from layerkit.backend.dispatch import Unsupported, autotune, engines, register_kernel, use

__all__ = [
    "engines",
    "use",
    "autotune",
    "set_device",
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


def _verify_matmul(cupy: Any, index: int) -> None:
    from layerkit.backend import verification  # only where there is a GPU

    verification.verify("matmul", cupy, index)


gpus.first_use_checks.append(_verify_matmul)


def backend() -> str:
    """The name that scripts see where Keras would say "tensorflow" or "jax"."""
    return "layerkit"


def set_device(device: str | None) -> None:
    """Computes on "cpu", "gpu" or "gpu:n" from now on, or with None on a GPU if there is one.

    Variables move there, and so models do. Other tensors stay where they were made.
    """
    devices.select(device)
    dispatch.forget_choices()


def clear_session(free_memory: bool = True) -> None:
    """Starts automatic layer names again, ends a global policy of half precision, and gives cached memory back.

    Args:
        free_memory: Whether to give the memory back.

    Examples:
        >>> from layerkit import utils
        >>> utils.clear_session()
        >>> layers.Dense(1).name
        'dense'
    """
    reset_unique_names()
    set_policy(floatx())
    if free_memory:
        native.release_memory()
        devices.release_memory()
