"""cuDNN's objects: a handle for each thread and GPU, and cached descriptors. Each is freed with its last reference."""

import ctypes
import functools
import math
import os
import weakref
from collections.abc import Iterable
from typing import Any, NamedTuple

import cupy

from layerkit._common.context import context
from layerkit.backend.cuda.launch import contiguous
from layerkit.backend.cudnn import binding
from layerkit.backend.cudnn.binding import call
from layerkit.backend.devices import Array
from layerkit.backend.dispatch import Unsupported
from layerkit.backend.geometry import Axis, WindowSpec

CACHE_SIZE = 2048
# cuDNN computes `alpha * result + beta * what was there`, and takes the two as pointers to floats on the host.
ONE, ZERO = ctypes.pointer(ctypes.c_float(1)), ctypes.pointer(ctypes.c_float(0))
DATA_TYPES = {
    "float32": binding.CUDNN_DATA_FLOAT,
    "float16": binding.CUDNN_DATA_HALF,
    "bfloat16": binding.CUDNN_DATA_BFLOAT16,
}
_ALIGNMENT = 16


class Resource:
    """A handle, or a descriptor of some `kind`. ctypes passes it as its pointer."""

    def __init__(self, kind: str = "") -> None:
        self._as_parameter_ = ctypes.c_void_p()
        call(f"cudnnCreate{kind}", ctypes.byref(self._as_parameter_))
        weakref.finalize(self, _destroy, kind, self._as_parameter_, os.getpid())


def _destroy(kind: str, pointer: ctypes.c_void_p, owner: int) -> None:
    if os.getpid() == owner:  # a forked child must not touch its parent's CUDA context
        call(f"cudnnDestroy{kind}", pointer)


def handle() -> Resource:
    """This thread's handle for the current GPU, set to CuPy's current stream."""
    index = cupy.cuda.runtime.getDevice()
    if index not in context.cudnn_handles:
        context.cudnn_handles[index] = Resource()
    call("cudnnSetStream", context.cudnn_handles[index], cupy.cuda.get_current_stream().ptr)
    return context.cudnn_handles[index]


def integers(values: Iterable[int]) -> Any:
    values = tuple(values)
    return (ctypes.c_int * len(values))(*values)


def channels_first(shape: tuple[int, ...]) -> tuple[int, ...]:
    """The sizes in the order that cuDNN wants whatever the layout, with a height of 1 if there is only one axis."""
    if math.prod(shape) >= 2**31:
        raise Unsupported(f"takes fewer than 2**31 elements, not {shape}")
    return (shape[0], shape[-1], *[1] * (4 - len(shape)), *shape[1:-1])


@functools.lru_cache(CACHE_SIZE)
def tensor(shape: tuple[int, ...], dtype: str = "float32") -> Resource:
    """Describes a contiguous array `(batch, *size, channels)`."""
    sizes, descriptor = integers(channels_first(shape)), Resource("TensorDescriptor")
    layout = binding.CUDNN_TENSOR_NHWC, DATA_TYPES[dtype]
    call("cudnnSetTensorNdDescriptorEx", descriptor, *layout, len(sizes), sizes)
    return descriptor


def packed(array: Array, dtype: str = "float32") -> Array:
    """The array as cuDNN reads it. Keep the result until the call has been made."""
    array = contiguous(array, dtype)
    return array.copy() if array.data.ptr % _ALIGNMENT else array


def described(array: Array) -> tuple[Resource, int]:
    return tensor(array.shape), array.data.ptr


def float32_only(spec: object, dtype: str) -> bool | str:
    return dtype == "float32" or f"is used for float32 only, not {dtype}"


class Padding(NamedTuple):
    """cuDNN pads both ends of an axis alike. What is left over has to be added to the input first."""

    axes: tuple[Axis, ...]  # what cuDNN slides along: at least two, with even padding
    extra: WindowSpec  # its padding is what is left over

    @property
    def is_even(self) -> bool:
        return not any(axis.before or axis.after for axis in self.extra.axes)


@functools.lru_cache(CACHE_SIZE)
def split_padding(spec: WindowSpec) -> Padding:
    even, extra = [Axis(1, 1)] * (2 - len(spec.axes)), []
    for axis in spec.axes:
        if axis._replace(after=axis.before).output_size == axis.output_size:
            axis = axis._replace(after=axis.before)  # no window reaches the difference
        shared = min(axis.before, axis.after)
        extra.append(Axis(axis.size, 1, before=axis.before - shared, after=axis.after - shared))
        even.append(axis._replace(size=extra[-1].padded_size, before=shared, after=shared))
    return Padding(tuple(even), WindowSpec(tuple(extra), spec.in_channels))
