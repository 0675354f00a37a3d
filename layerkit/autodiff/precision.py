"""Half precision in ops. float16 and bfloat16 only store values: an op computes in float32, and rounds once."""

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

from layerkit._common import nest
from layerkit._common.context import context
from layerkit.autodiff import masks
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import devices
from layerkit.backend.halves import HALVES

# These take halves as they are: they compute nothing, or choose their result's type, or call a user's function.
_NATIVE = masks.REARRANGING | masks.CALLING | {
    "cast", "stop_gradient", "copy", "size", "zeros_like", "ones_like", "full", "full_like", "view", "nextafter",
    "one_hot", "multi_hot", "bartlett", "blackman", "hamming", "hanning", "kaiser", "eye", "identity", "tri",
    "with_gradient", "vectorized", "jvp",
}  # fmt: skip
# The result of these has the type of their first argument, whatever the others' is. So has that of an image op.
_AS_FIRST = {"layer_normalization", "rms_normalization", "scatter_update", "slice_update", "pad", "ldexp"}
# The result of these stays float32, since it is soon beyond a half's range or digits.
_WIDE = {"moments", "ctc_loss", "ctc_decode"}

_signature = functools.cache(inspect.signature)


def _float_type(x: Any) -> str | None:
    name = x.dtype if isinstance(x, Tensor) else x.dtype.name if devices.is_array(x) else ""
    return name if "float" in name else None


def common_half(values: Sequence[Any]) -> str | None:
    """The half-precision type of a result of these, if it has one. As in `promote`, tensors decide before arrays."""
    floats = [x for x in values if _float_type(x)]
    names = {_float_type(x) for x in [x for x in floats if isinstance(x, Tensor)] or floats}
    return names.pop() if len(names) == 1 and names <= set(HALVES) else None


def widened(x: Any) -> Any:
    return x.astype("float32") if _float_type(x) in HALVES else x


def rounded(x: Any, half: str) -> Any:
    return x.astype(half) if isinstance(x, Tensor) and x.dtype == "float32" else x


def _as_read(half: str, x: Any) -> Any:
    is_cast = _float_type(x) == "float32" and getattr(x, "autocast", False)  # only a variable has that
    return OPS["convert_to_tensor"](x, half) if is_cast else x


def in_float32(
    function: Callable[..., Any], run: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]
) -> Any:
    """`run(function, args, kwargs)` for an op's function, whose arguments may hold halves."""
    if (half := context.reads_as) is not None and function.__name__ != "cast":
        args, kwargs = nest.map_leaves(functools.partial(_as_read, half), (args, kwargs))
    leaves = nest.flatten((args, kwargs))
    if function.__name__ in _NATIVE or not any(_float_type(x) in HALVES for x in leaves):
        return run(function, args, kwargs)
    given = _signature(function).bind(*args, **kwargs).arguments
    is_as_first = function.__name__ in _AS_FIRST or function.__module__.startswith("layerkit.ops.image.")
    half = common_half(list(given.values())[:1] if is_as_first else leaves)
    with context.changed(half=half):
        result = run(function, *nest.map_leaves(widened, (args, kwargs)))
    if half is None or function.__name__ in _WIDE or given.get("dtype") is not None:
        return result
    return nest.map_leaves(lambda y: OPS["cast"](y, half) if _float_type(y) else y, result)
