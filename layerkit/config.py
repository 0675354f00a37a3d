"""Settings for the whole process. `backend` has most of them too."""

import contextlib
from collections.abc import Iterator

from layerkit._common.context import context
from layerkit._common.printing import (
    disable_interactive_logging,
    enable_interactive_logging,
    is_interactive_logging_enabled,
)
from layerkit._common.settings import max_epochs, max_steps_per_epoch, set_max_epochs, set_max_steps_per_epoch
from layerkit.backend import (
    backend,
    devices,
    epsilon,
    floatx,
    image_data_format,
    set_device,
    set_epsilon,
    set_floatx,
    set_image_data_format,
)
from layerkit.mixed_precision import dtype_policy, set_dtype_policy

__all__ = [
    "backend", "epsilon", "floatx", "image_data_format", "set_epsilon", "set_floatx", "set_image_data_format",
    "dtype_policy", "set_dtype_policy", "disable_interactive_logging", "enable_interactive_logging",
    "is_interactive_logging_enabled", "disable_traceback_filtering", "is_traceback_filtering_enabled",
    "max_epochs", "max_steps_per_epoch", "set_max_epochs", "set_max_steps_per_epoch",
]  # fmt: skip


def disable_traceback_filtering() -> None:
    """Changes nothing, because tracebacks are never filtered."""


def is_traceback_filtering_enabled() -> bool:
    """False, because tracebacks are never filtered."""
    return False


@contextlib.contextmanager
def device(device_name: str) -> Iterator[None]:
    """A block that computes on another device. The device is one for all threads, and all variables move with it.

    Args:
        device_name: "cpu", "gpu" or "gpu:n".

    Examples:
        >>> from layerkit import device
        >>> with device("cpu:0"):
        ...     ops.ones(2).tolist()
        [1.0, 1.0]
    """
    name, before = str(device_name).lower(), devices.device()
    name = {"cpu:0": "cpu", "gpu": "gpu:0"}.get(name, name)
    if name == before:
        yield
        return
    set_device(name)
    try:
        yield
    finally:
        set_device(before)


@contextlib.contextmanager
def name_scope(name: str) -> Iterator[None]:
    """A block in which the `path` of each new `Variable` begins with a name. A layer's weights have the layer's.

    Args:
        name: One part of a path, with no "/".

    Examples:
        >>> from layerkit import Variable, name_scope
        >>> with name_scope("head"):
        ...     Variable(1.0, name="scale").path
        'head/scale'
    """
    if not isinstance(name, str) or "/" in name:
        raise ValueError(f"name must be a string with no '/', got {name!r}")
    with context.changed(name_scope=f"{context.name_scope}{name}/"):
        yield
