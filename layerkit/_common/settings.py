"""Process-wide defaults, and the names of data types."""

from typing import Any

import numpy as np

from layerkit._common.extras import require
from layerkit._common.names import check_choice

FLOAT_TYPES = ("float32", "float64")
DATA_FORMATS = ("channels_last", "channels_first")

_floatx = "float32"
_epsilon = 1e-7
_image_data_format = "channels_last"
_dtype_names: dict[Any, str] = {str: "string", "string": "string", "str": "string", int: "int64"}


def floatx() -> str:
    """The default floating-point type."""
    return _floatx


def set_floatx(value: str) -> None:
    """Sets the default floating-point type: "float32" or "float64"."""
    global _floatx
    _floatx = check_choice("floatx", compute_dtype(value), FLOAT_TYPES)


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


def standardize_data_format(data_format: str | None) -> str:
    return _image_data_format if data_format is None else check_choice("data_format", data_format, DATA_FORMATS)


def standardize_dtype(dtype: Any) -> str:
    """The name of a data type, however it is spelt. None stands for `floatx()`."""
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


def compute_dtype(policy: Any) -> str:
    """The data type that a layer's `dtype` argument asks for: a type, a policy, or a policy's config."""
    if isinstance(policy, dict):
        policy = policy.get("config", policy).get("name")
    name = policy if isinstance(policy, type) else getattr(policy, "name", policy)
    if name not in ("mixed_float16", "mixed_bfloat16", "bfloat16"):
        name = standardize_dtype(name)
    if "float16" in name:
        raise ValueError(
            f"float16 and mixed precision are not supported yet: expected float32 or float64, got {name!r}"
        )
    return name
