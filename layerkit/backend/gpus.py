"""Finding a GPU through CuPy, and saying why there is none."""

import contextlib
import functools
import importlib
import warnings
from collections.abc import Callable
from typing import Any

from layerkit.backend.errors import Unavailable

INSTALL = "pip install 'layerkit[cuda13]', or 'layerkit[cuda12]' for CUDA 12"
OUT_OF_MEMORY = "The GPU has run out of memory. Try a smaller batch_size."
_INSUFFICIENT_DRIVER, _NO_DEVICE = 35, 100  # values of cudaError_t
# Each takes CuPy and a GPU's number, and raises `Faulty`. They need the engines, so the package supplies them.
first_use_checks: list[Callable[[Any, int], None]] = []


def one_line(error: BaseException) -> str:
    return f"{type(error).__name__}: {' '.join(str(error).split()):.300}"


def _import_cupy() -> Any:
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # a machine without a GPU must hear nothing of it
            return importlib.import_module("cupy")
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "cupy":
            raise Unavailable(f"CuPy is not installed. Install it with {INSTALL}") from None
        raise Unavailable(f"CuPy cannot be imported ({one_line(error)}). Install it again with {INSTALL}") from None


def _count(cupy: Any) -> int:
    runtime = cupy.cuda.runtime
    try:
        found = runtime.getDeviceCount()
    except Exception as error:
        status = getattr(error, "status", None)
        if status == _INSUFFICIENT_DRIVER:
            if not (version := runtime.driverGetVersion()):
                raise Unavailable("there is no NVIDIA driver. Install one, on a machine with an NVIDIA GPU") from None
            raise Unavailable(
                f"the NVIDIA driver is for CUDA {version // 1000}.{version % 1000 // 10}, which is too old for this"
                " CuPy. Update the driver, or install the extra (cuda12 or cuda13) that matches it"
            ) from None
        if status != _NO_DEVICE:
            raise Unavailable(f"CUDA does not start ({one_line(error)}). See that nvidia-smi works") from None
        found = 0
    if not found:
        raise Unavailable("the NVIDIA driver finds no GPU. See that nvidia-smi lists one, and CUDA_VISIBLE_DEVICES too")
    return found


def count() -> int:
    return _count(_import_cupy())


def describe() -> dict[str, str]:
    """The model and memory of each GPU."""
    cupy = _import_cupy()
    found = [cupy.cuda.runtime.getDeviceProperties(index) for index in range(_count(cupy))]
    return {
        f"gpu:{index}": f"{each['name'].decode()}, {each['totalGlobalMem'] / 2**30:.1f} GiB"
        for index, each in enumerate(found)
    }


@functools.cache
def open_gpu(index: int) -> Any:
    """CuPy, once the matmul engine has passed its check on this GPU. Nothing could take over from it later."""
    cupy = _import_cupy()
    if index >= (present := _count(cupy)):
        raise Unavailable(f"there is no GPU {index}. Choose a number below {present}")
    with contextlib.suppress(RuntimeError):  # the check says why
        cupy.cuda.runtime.setDevice(index)  # or it would end by going back to GPU 0, which opens that one too
    for check in first_use_checks:
        check(cupy, index)
    _explain_memory_errors(cupy)
    return cupy


@functools.cache
def _explain_memory_errors(cupy: Any) -> None:
    """Wraps the allocator, since memory can run out in any op. The error keeps CuPy's type."""
    allocate = cupy.cuda.get_allocator()

    def allocate_or_explain(size: int) -> Any:
        try:
            return allocate(size)
        except MemoryError as error:
            error.add_note(OUT_OF_MEMORY)
            raise

    with contextlib.suppress(ValueError):  # refused inside CuPy's `using_allocator` block
        cupy.cuda.set_allocator(allocate_or_explain)
