"""Guards against the two ways in which integers go wrong without a word: cut fractions and totals that wrap round."""

from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array
from layerkit.ops.basic.core import as_tensor, promote


def exactly_as(argument: str, values: Any, dtype: str) -> Tensor:
    """The values in a type that the caller did not choose. Raises if that is an integer type and would change one."""
    if np.dtype(dtype if dtype != "string" else object).kind not in "iu":
        return as_tensor(values, dtype)
    given = as_tensor(values if isinstance(values, Tensor) or hasattr(values, "dtype") else _in_full(values))
    if np.can_cast(given.storage.dtype, dtype):
        return as_tensor(given, dtype)
    with np.errstate(invalid="ignore"):
        changed = given.on_host().astype(dtype) != given.on_host()
    if changed.any():
        raise ValueError(f"{argument} must be integers that {dtype} can hold, got {given.on_host()[changed][0]}")
    return as_tensor(given, dtype)


def _in_full(values: Any) -> Any:
    """Python's floats would otherwise be rounded to float32."""
    return as_tensor(values, "float64") if "float" in as_tensor(values).dtype else values


def whole_numbers(argument: str, values: Any) -> Tensor:
    """An integer tensor. Floats will do if they are whole, as the ids that come through an `Input` often are."""
    tensor = as_tensor(values)
    return tensor if tensor.storage.dtype.kind in "iu" else exactly_as(argument, values, "int32")


def check_total(op: str, total: Callable[..., Array], *terms: Tensor) -> None:
    """Raises if a sum or product of integers, which `total` works out from float64 arrays, is beyond their type."""
    if (dtype := terms[0].storage.dtype).kind not in "iu":
        return
    with np.errstate(over="ignore", invalid="ignore"):
        totals = total(*(each.data.astype("float64") for each in terms)).ravel()
    limits = np.iinfo(dtype)
    if (beyond := totals[(totals < float(limits.min)) | (totals > float(limits.max))]).size:
        raise ValueError(f"{op} comes to {float(beyond[0]):.12g}, which {dtype} cannot hold. Cast to a wider type")


def promote_to_compare(x1: Any, x2: Any) -> list[Tensor]:
    """`promote`, but integers that float32 would round, such as times in seconds, meet floats in float64."""
    pair = promote(x1, x2)
    if pair[0].storage.dtype == "float32":
        for x in (x1, x2):
            if getattr(x, "dtype", None) in ("int32", "int64", "uint32", "uint64"):
                return [as_tensor(x1, "float64"), as_tensor(x2, "float64")]
    return pair


def promote_factors(*values: Any) -> list[Tensor]:
    """`promote` for sums of products. Bytes of one type are multiplied as int32, since few products fit in a byte."""
    tensors = promote(*values)
    if tensors[0].storage.dtype.char in "bB" and len({as_tensor(each).dtype for each in values}) == 1:
        return [as_tensor(each, "int32") for each in tensors]
    return tensors
