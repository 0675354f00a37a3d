"""Process-wide defaults, and the names of data types."""

from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.extras import require
from layerkit._common.names import check_choice

FLOAT_TYPES = ("float32", "float64")
DATA_FORMATS = ("channels_last", "channels_first")

_floatx = "float32"
_half_policy: str | None = None  # the global policy, if it is not simply `_floatx`
_epsilon = 1e-7
_image_data_format = "channels_last"
_max_epochs: int | None = None
_max_steps: int | None = None
_dtype_names: dict[Any, str] = {str: "string", "string": "string", "str": "string", int: "int64"}


def floatx() -> str:
    """The default floating-point type."""
    return _floatx


def set_floatx(value: str) -> None:
    """Sets the default floating-point type: "float32" or "float64"."""
    global _floatx, _half_policy
    if "float16" in (name := policy_name(value or _floatx)):
        raise ValueError(f"floatx must be float32 or float64, got {name!r}. Use mixed_precision.set_global_policy")
    _floatx = check_choice("floatx", name, FLOAT_TYPES)
    _half_policy = _half_policy if name == "float32" else None


def epsilon() -> float:
    """The small number that keeps divisions and logarithms finite."""
    return _epsilon


def set_epsilon(value: float) -> None:
    """Sets what `epsilon()` returns."""
    global _epsilon
    _epsilon = float(value)


def image_data_format() -> str:
    """The default `data_format`."""
    return _image_data_format


def set_image_data_format(data_format: str) -> None:
    """Sets the default `data_format`: "channels_last" or "channels_first"."""
    global _image_data_format
    _image_data_format = check_choice("data_format", data_format, DATA_FORMATS)


def max_epochs() -> int | None:
    """The most epochs that a `fit` runs, or None."""
    return _max_epochs


def set_max_epochs(max_epochs: int | None) -> None:
    """Makes every `fit` stop after this epoch, with a warning. None lifts the limit."""
    global _max_epochs
    _max_epochs = None if max_epochs is None else checks.integer("max_epochs", max_epochs)


def max_steps_per_epoch() -> int | None:
    """The most batches in an epoch of `fit` and in its validation, or None."""
    return _max_steps


def set_max_steps_per_epoch(max_steps_per_epoch: int | None) -> None:
    """Cuts each epoch and validation of every `fit` short, with a warning. `evaluate` and `predict` stay whole."""
    global _max_steps
    _max_steps = None if max_steps_per_epoch is None else checks.integer("max_steps_per_epoch", max_steps_per_epoch)


def standardize_data_format(data_format: str | None) -> str:
    return _image_data_format if data_format is None else check_choice("data_format", data_format, DATA_FORMATS)


def standardize_dtype(dtype: Any) -> str:
    """The name of a data type, however it is spelt.

    Args:
        dtype: A name, or a type of Python's, NumPy's or another framework's. None stands for `floatx()`.

    Examples:
        >>> from layerkit import utils
        >>> utils.standardize_dtype(np.uint8)
        'uint8'
    """
    if dtype is None or dtype is float:
        return _floatx
    try:
        return _dtype_names[dtype]
    except (KeyError, TypeError):
        pass
    if type(dtype).__module__.startswith(("tensorflow", "torch")):
        return standardize_dtype(getattr(dtype, "name", None) or str(dtype).removeprefix("torch."))
    if isinstance(dtype, str) and dtype == "bfloat16":
        require("ml_dtypes", "bfloat16", "The type bfloat16")  # importing it teaches NumPy the name
    try:
        resolved = np.dtype(dtype)
    except (TypeError, ValueError):
        raise ValueError(f"dtype must name a data type such as 'float32' or 'int32', got {dtype!r}") from None
    if resolved.kind in "USOT":
        return "string"
    _dtype_names[resolved] = _dtype_names[resolved.name] = resolved.name
    return resolved.name


def policy_name(policy: Any) -> str:
    """What a `dtype` argument asks for: it is a type, a policy, a policy's config, or None for the global policy."""
    if isinstance(policy, dict):
        policy = policy.get("config", policy).get("name")
    name = policy if isinstance(policy, type) else getattr(policy, "name", policy)
    if name is None:
        return _half_policy or _floatx
    is_mixed = isinstance(name, str) and name in ("mixed_float16", "mixed_bfloat16")
    return f"mixed_{standardize_dtype(str(name).removeprefix('mixed_'))}" if is_mixed else standardize_dtype(name)


def variable_dtype(policy: Any) -> str:
    """The type of weights, losses and metrics under a policy. It is never a half."""
    return "float32" if "float16" in (name := policy_name(policy)) else name


def set_policy(policy: Any) -> None:
    """Sets the global policy."""
    global _half_policy
    name = policy_name(policy or _floatx)
    set_floatx(variable_dtype(name))
    _half_policy = name if "float16" in name else None
