"""The array library in use, and every transfer between the host and a device.

The device is settled when it is first needed: the one that LAYERKIT_DEVICE names, else a working GPU, else the CPU.
"""

import contextlib
import os
import re
import sys
import threading
import warnings
import weakref
from typing import Any, NamedTuple

import numpy as np

from layerkit._common.context import context
from layerkit.backend import gpus
from layerkit.backend.errors import Faulty, Unavailable

# A NumPy array, or its like on a device.
Array = Any


class _Device(NamedTuple):
    name: str
    xp: Any
    gpu_index: int = 0
    why_not_gpu: Unavailable | None = None


_HOST = _Device("cpu", np, why_not_gpu=Unavailable("data is prepared on the host"))
_current: _Device | None = None
_turn = 0  # this process's place among those that share the machine's GPUs
_settling = threading.RLock()
_residents: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def _open(name: str | None, source: str) -> _Device:
    if name == "cpu":
        return _Device("cpu", np, why_not_gpu=Unavailable(f"{source} chose the CPU. Choose 'gpu' instead"))
    if name is not None and not (isinstance(name, str) and re.fullmatch(r"gpu(:[0-9]+)?", name)):
        raise ValueError(f"{source} expects 'cpu', 'gpu' or a numbered GPU such as 'gpu:1', got {name!r}")
    try:
        index = int((name or "").partition(":")[2] or (_turn and _turn % gpus.count()))
        return _Device(f"gpu:{index}", gpus.open_gpu(index), index)
    except Unavailable as error:
        if name is not None:
            raise type(error)(f"{source} asked for {name!r}, but {error}") from None
        if isinstance(error, Faulty):
            warnings.warn(f"Running on the CPU, because {error}", RuntimeWarning, stacklevel=2)
        return _Device("cpu", np, why_not_gpu=type(error)(str(error)))  # a copy, which keeps no frames alive


def _settle() -> _Device:
    global _current
    with _settling:
        if _current is None:
            _current = _open(os.environ.get("LAYERKIT_DEVICE") or None, "LAYERKIT_DEVICE")
        return _current


def select(name: str | None) -> None:
    """Changes the device, and moves the residents there. If that fails, nothing has changed."""
    global _current
    with _settling:
        chosen = _open(name, "set_device")
        moved = [(resident, _move(resident.storage, chosen)) for resident in list(_residents.values())]
        _current = chosen
        for resident, array in moved:
            resident.storage = array


def _target() -> _Device:
    return _HOST if context.is_on_host else _current or _settle()


def take_turn(place: int) -> None:
    """Has processes that name no GPU take the machine's in turn. Told in time, none opens another's."""
    global _turn
    _turn = place
    if _current is not None and _current.name == "gpu:0" and ":" not in os.environ.get("LAYERKIT_DEVICE", ""):
        select("gpu")


def on_host() -> contextlib.AbstractContextManager[None]:
    """A block in which this thread computes on the CPU, and so does not queue behind the GPU. Nothing moves."""
    return context.changed(is_on_host=True)


def stay_on_host(is_forked: bool) -> None:
    """The same for the whole of a worker process. After a fork CUDA cannot be used, even to move the residents."""
    global _current
    if not is_forked:
        select("cpu")
    _current = _HOST


def is_held_on_host() -> bool:
    return _target() is _HOST


def add_resident(holder: Any) -> None:
    """Has `holder.storage` follow every change of device, for as long as the holder lives."""
    _residents[id(holder)] = holder


def device() -> str:
    """Where new tensors live: "cpu", or "gpu:0" and so on."""
    return _target().name


def why_not_gpu() -> Unavailable | None:
    return _target().why_not_gpu


def _enter(target: _Device) -> Any:
    """CuPy, with the calling thread on the right GPU: each thread starts on the first."""
    runtime = target.xp.cuda.runtime
    if runtime.getDevice() != target.gpu_index:
        runtime.setDevice(target.gpu_index)
    return target.xp


def is_on_gpu(value: object) -> bool:
    return isinstance(value, getattr(sys.modules.get("cupy"), "ndarray", ()))


def namespace(array: Array | None = None) -> Any:
    """The module that makes arrays like `array`, or arrays on the current device."""
    if type(array) is np.ndarray:
        return np
    if array is not None:
        return sys.modules["cupy"] if is_on_gpu(array) else np
    target = _current or _settle()
    return np if target.xp is np or context.is_on_host else _enter(target)


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray) or is_on_gpu(value)


def _move(array: Array, target: _Device) -> Array:
    if target.xp is np:
        return to_host(array)
    return array if array.dtype.kind in "OSTU" else _enter(target).asarray(array)


def to_device(array: Array) -> Array:
    """The array on the current device, without a copy if it is there already. Strings stay on the host."""
    target = _current or _settle()
    return array if target.xp is np and type(array) is np.ndarray else _move(array, _target())


def to_host(array: Array) -> np.ndarray:
    """The array in NumPy, without a copy if it is there already."""
    if type(array) is np.ndarray or not is_on_gpu(array):
        return array
    if context.index_flag is not None:
        context.index_flag.read()  # so that nothing that came of a wrong index is seen
    return array.get()


def raising_linalg_errors(array: Array) -> contextlib.AbstractContextManager[Any]:
    """A block in which a factorisation that fails raises. CuPy would give what it had so far, which may be finite."""
    return sys.modules["cupyx"].errstate(linalg="raise") if is_on_gpu(array) else contextlib.nullcontext()


def synchronize() -> None:
    """Waits for the work that has been queued, so that it can be timed."""
    if (xp := namespace()) is not np:
        xp.cuda.get_current_stream().synchronize()


def release_memory() -> None:
    """Gives the blocks that CuPy has cached back to the GPU."""
    if _current is not None and _current.xp is not np:
        _enter(_current).get_default_memory_pool().free_all_blocks()
