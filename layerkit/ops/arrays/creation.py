"""Tensors made from a few numbers: constants, ranges, grids and windows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.settings import floatx, standardize_dtype
from layerkit.autodiff.symbolic import is_rehearsal, operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace
from layerkit.ops.basic.core import as_tensor, convert_to_tensor, promote, promote_floating, sizes, zeros, zeros_like
from layerkit.ops.basic.elementwise import absolute, exp, log, sign, where
from layerkit.ops.basic.integers import exactly_as
from layerkit.ops.basic.shapes import broadcast_to, moveaxis, reshape

__all__ = [
    "array", "copy", "empty", "empty_like", "full", "full_like", "arange", "linspace", "logspace", "meshgrid", "eye",
    "identity", "tri", "bartlett", "blackman", "hamming", "hanning", "kaiser", "geomspace",
]  # fmt: skip


def array(x: Any, dtype: Any = None) -> Tensor:
    """As NumPy's `array`, but Python's numbers become float32 or int32."""
    return convert_to_tensor(x, dtype)


@operation
def copy(x: Any) -> Tensor:
    """The same values in memory of their own. As NumPy's `copy`."""
    x = as_tensor(x)
    return record(x.data.copy(), (x, lambda g: g))


@operation
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """As NumPy's `full`, but float32 unless `dtype` is given."""
    return copy(broadcast_to(as_tensor(fill_value, standardize_dtype(dtype)), shape))


@operation
def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Tensor:
    """`full`, with the shape and by default the type of `x`. As NumPy's `full_like`."""
    x = as_tensor(x)
    return full(x.shape, fill_value if dtype else exactly_as("fill_value", fill_value, x.dtype), dtype or x.dtype)


@operation
def arange(start: Any, stop: Any = None, step: Any = None, dtype: Any = None) -> Tensor:
    """Values from `start` up to but not including `stop`, `step` apart. As NumPy's `arange`."""
    bounds = (*((0, start) if stop is None else (start, stop)), 1 if step is None else step)
    numbers = [bound.item() if hasattr(bound, "item") else bound for bound in bounds]
    if None in numbers or numbers[2] == 0:
        raise ValueError(f"arange expects known bounds and a step that is not 0, got {(start, stop, step)}")
    dtype = standardize_dtype(dtype or promote(*bounds)[0].dtype)
    values = Tensor(namespace().arange(*numbers))
    limits = np.iinfo(dtype) if "int" in dtype else None  # the bounds mostly settle it, with no look at the values
    if "float" in values.dtype or limits is None or all(limits.min <= end <= limits.max for end in numbers[:2]):
        return as_tensor(values, dtype)
    return exactly_as("The values of arange", values, dtype)


@operation
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    """As NumPy's `linspace`."""
    count = checks.integer("num", sizes(num)[0], 0)
    dtype = standardize_dtype(dtype or promote_floating(start, stop)[0].dtype)
    first, last = as_tensor(start, "float64"), as_tensor(stop, "float64")
    intervals = max(count - 1 if endpoint else count, 1)
    step = (last - first) / intervals
    places = reshape(arange(count), (count, *[1] * step.ndim))
    values = moveaxis(where(places == intervals, last, first + places * step), 0, axis)
    is_float = np.dtype(dtype).kind == "f"
    values = as_tensor(values if is_float else values // 1, dtype)
    return (values, as_tensor(step, dtype if is_float else floatx())) if retstep else values


@operation
def logspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, base: float = 10, dtype: Any = None, axis: int = 0
) -> Tensor:
    """`base ** linspace(...)`. As NumPy's `logspace`."""
    dtype = standardize_dtype(dtype or promote_floating(start, stop)[0].dtype)
    return as_tensor(base ** linspace(start, stop, num, endpoint, dtype="float64", axis=axis), dtype)


@operation
def geomspace(start: Any, stop: Any, num: int = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Tensor:
    """As NumPy's `geomspace`."""
    dtype = standardize_dtype(dtype or promote_floating(start, stop)[0].dtype)
    first, last = as_tensor(start, "float64"), as_tensor(stop, "float64")
    if (np.sign(first.on_host()) * np.sign(last.on_host()) <= 0).any() and not is_rehearsal():
        raise ValueError(f"geomspace expects a start and a stop of one sign that are not 0, got {start} and {stop}")
    values = sign(first) * exp(linspace(log(absolute(first)), log(absolute(last)), num, endpoint))
    if "int" in dtype:  # or 100, computed as 99.99999999999999, would be cut to 99
        values = values * (1 + 1e-13)
    return as_tensor(moveaxis(values, 0, axis), dtype)


@operation
def meshgrid(*x: Any, indexing: str = "xy") -> list[Tensor]:
    """For each vector, its values repeated over the grid of them all. As NumPy's `meshgrid`."""
    axes, vectors = list(range(len(x))), [reshape(vector, -1) for vector in x]
    if check_choice("indexing", indexing, ("xy", "ij")) == "xy":
        axes[:2] = axes[1::-1]
    shape = [len(vectors[axis]) for axis in axes]
    return [
        broadcast_to(reshape(vector, (len(vector), *[1] * (len(x) - 1 - axis))), shape)
        for vector, axis in zip(vectors, axes, strict=True)
    ]


@operation
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    """A matrix with ones on its `k`-th diagonal. As NumPy's `eye`."""
    return Tensor(namespace().eye(*sizes((N, N if M is None else M, k)), dtype=standardize_dtype(dtype)))


@operation
def identity(n: int, dtype: Any = None) -> Tensor:
    """The identity matrix. As NumPy's `identity`."""
    return eye(n, dtype=dtype)


@operation
def tri(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Tensor:
    """A matrix with ones on and below its `k`-th diagonal. As NumPy's `tri`."""
    return Tensor(namespace().tri(*sizes((N, N if M is None else M, k)), dtype=standardize_dtype(dtype)))


def _window(name: str) -> Callable[[Any], Tensor]:
    def window(x: Any) -> Tensor:
        return as_tensor(getattr(np, name)(int(x)), floatx())

    window.__name__ = window.__qualname__ = name
    window.__doc__ = f"NumPy's `{name}` window of `x` points."
    return operation(window)


@operation
def kaiser(x: Any, beta: float) -> Tensor:
    """As NumPy's `kaiser`."""
    return as_tensor(np.kaiser(int(x), float(beta)), floatx())


bartlett, blackman, hamming, hanning = map(_window, ("bartlett", "blackman", "hamming", "hanning"))
empty = zeros
empty_like = zeros_like
