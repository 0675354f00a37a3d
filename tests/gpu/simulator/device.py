"""Replaces CuPy's entry points to the CUDA runtime, the driver, cuBLAS, cuSOLVER and Thrust. Import it before CuPy."""

import contextlib
import ctypes
import importlib
import os
import threading
import traceback
from dataclasses import dataclass, field

import ml_dtypes  # noqa: F401 (it teaches NumPy bfloat16)
import numpy as np
from cuda.pathfinder import load_nvidia_dynamic_lib

from tests.gpu.simulator import kernels
from tests.gpu.simulator.memory import Block, view

GPU_COUNT = 2
_TO_DEVICE, _TO_HOST = 1, 2  # values of cudaMemcpyKind
_TYPES = {0: "float32", 1: "float64", 2: "float16", 14: "bfloat16"}  # by cudaDataType
_COMPUTE_32F = 68  # of cublasComputeType_t


@dataclass
class Traffic:
    uploads: list[int] = field(default_factory=list)  # the bytes of each
    reads: list[int] = field(default_factory=list)
    launches: list[str] = field(default_factory=list)  # kernels, and calls to cuBLAS and cuDNN
    blocks: list[int] = field(default_factory=list)  # how many each kernel has
    product_types: list[str] = field(default_factory=list)  # of the factors, for each product and convolution


class _Thread(threading.local):
    gpu = 0


computes = True  # if not, kernels do nothing and all values are zeros, which is much faster
capability = 9, 0
allocations_left = float("inf")
faults: list[str] = []  # what went wrong where no exception can be raised
traffic = Traffic()
_thread, _sources, _functions, _kept = _Thread(), [], [], []


@contextlib.contextmanager
def watching():
    """Yields the traffic of the block."""
    global traffic
    outer, traffic = traffic, Traffic()
    try:
        yield traffic
    finally:
        traffic = outer


def guarded(body, default):
    """A C caller cannot take an exception."""

    def call(*arguments):
        try:
            return body(*arguments)
        except Exception:
            faults.append(traceback.format_exc())
            return default

    return call


def _c_type(declaration):
    if declaration.startswith("PyObject *"):
        return ctypes.py_object
    return ctypes.c_int if declaration.strip() in ("int", "unsigned int", "cudaMemcpyKind") else ctypes.c_ssize_t


def _replace(module_name, harmless, **bodies):
    """Swaps the C functions that a Cython module exports, before other modules bind to them."""
    module, api = importlib.import_module(module_name), ctypes.pythonapi
    get_name = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(("PyCapsule_GetName", api))
    new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, *[ctypes.c_void_p] * 3)(("PyCapsule_New", api))
    for name, capsule in list(module.__pyx_capi__.items()):
        signature = ctypes.string_at(get_name(capsule)).decode()
        if name == "check_status" or ("__pyx_skip_dispatch" not in signature and name not in bodies):
            continue
        result, _, parameters = signature.partition("(")
        default = None if result.startswith("PyObject *") else 0
        body = bodies.get(name, default)
        if name not in bodies and not name.startswith(harmless):
            body = lambda *_, name=name: faults.append(f"{name} is not simulated") or 0  # noqa: E731
        entry = guarded(body, default) if callable(body) else lambda *_, value=body: value
        taken = parameters.partition("int __pyx_skip_dispatch")[0].split(", ")[:-1]
        callback = ctypes.PYFUNCTYPE(_c_type(result), *map(_c_type, taken))(entry)
        _kept.extend([capsule, callback])
        module.__pyx_capi__[name] = new_capsule(ctypes.cast(callback, ctypes.c_void_p), get_name(capsule), None)
        if hasattr(module, name):
            setattr(module, name, entry)


def _copy(target, source, size, kind=None, stream=None):
    {_TO_DEVICE: traffic.uploads, _TO_HOST: traffic.reads}.get(kind, []).append(size)
    ctypes.memmove(target, source, size)


def _fill(target, value, size, stream=None):
    ctypes.memset(target, value & 255, size)


def _pinned(size, flags):
    _kept.append(ctypes.create_string_buffer(size))
    return ctypes.addressof(_kept[-1])


def _number(table, item):
    table.append(item)
    return len(table)


def _launch(function, *configuration):
    source, name = _functions[function - 1]
    traffic.launches.append(name)
    traffic.blocks.append(configuration[0] * configuration[1] * configuration[2])
    if computes:
        kernels.launch(source, name, configuration[:3], configuration[3:6], configuration[8])


def _gemm(transposes, m, n, k, alpha, a, b, beta, c, dtype, count=1, factors=None):
    """Each matrix is an address, a leading dimension and a step between matrices, and lies by columns."""

    def matrices(kind, address, leading, step, rows, columns, is_transposed=False):
        assert leading >= (columns if is_transposed else rows)
        return view(address, (count, rows, columns), (step, leading, 1) if is_transposed else (step, 1, leading), kind)

    traffic.launches.append("gemm")
    traffic.product_types.append(factors := factors or dtype)
    assert (view(alpha, (1,), dtype=dtype), view(beta, (1,), dtype=dtype)) == (1, 0)
    if computes:
        left, right = matrices(factors, *a, m, k, transposes[0]), matrices(factors, *b, k, n, transposes[1])
        with np.errstate(all="ignore"):
            matrices(dtype, *c, m, n)[...] = left.astype(dtype) @ right.astype(dtype)


def _typed_gemm(dtype):
    return lambda _, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc: _gemm(
        (ta, tb), m, n, k, alpha, (a, lda, 0), (b, ldb, 0), beta, (c, ldc, 0), dtype
    )


def _gemm_ex(handle, ta, tb, m, n, k, alpha, a, a_kind, lda, b, b_kind, ldb, beta, c, c_kind, ldc, *how):
    operands = a, a_kind, lda, 0, b, b_kind, ldb, 0, beta, c, c_kind, ldc, 0
    _batched_gemm_ex(handle, ta, tb, m, n, k, alpha, *operands, 1, *how)


def _batched_gemm_ex(_, ta, tb, m, n, k, alpha, a, kind, lda, sa, b, b_kind, ldb, sb, beta, c, c_kind, ldc, sc, *rest):
    count, arithmetic, _ = rest
    assert kind == b_kind and (kind == c_kind or (c_kind, arithmetic) == (0, _COMPUTE_32F))
    _gemm((ta, tb), m, n, k, alpha, (a, lda, sa), (b, ldb, sb), beta, (c, ldc, sc), _TYPES[c_kind], count, _TYPES[kind])


def _listed_gemm(dtype):
    def gemm(handle, ta, tb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc, count):
        addresses = [view(each, (count,), dtype="intp").tolist() for each in (a, b, c)]
        for one_a, one_b, one_c in zip(*addresses, strict=True):
            if computes:  # or else the lists have not been filled
                _typed_gemm(dtype)(handle, ta, tb, m, n, k, alpha, one_a, lda, one_b, ldb, beta, one_c, ldc)

    return gemm


def _order(values):
    """Thrust sorts a vector by radix, so a NaN whose sign bit is set comes first."""
    if values.ndim == 1 and values.dtype.kind == "f":
        return np.lexsort((values, ~(np.isnan(values) & np.signbit(values))))
    return values.argsort(kind="stable")


def _sort(dtype, data, keys, shape):
    traffic.launches.append("sort")
    values = view(data, shape, dtype=dtype)
    values[...] = np.take_along_axis(values, _order(values), -1)


def _argsort(dtype, indices, data, keys, shape):
    traffic.launches.append("argsort")
    view(indices, shape, dtype="int64")[...] = _order(view(data, shape, dtype=dtype))


os.environ["CUPY_ACCELERATORS"] = ""  # CUB's reductions come compiled for the GPU
_replace(
    "cupy_backends.cuda.api.runtime",
    ("event", "stream", "deviceSynchronize", "deviceCanAccessPeer", "freeHost", "pointerGetMemoryType"),
    _ensure_context=None,
    runtimeGetVersion=13000,
    driverGetVersion=13000,
    getDeviceCount=GPU_COUNT,
    getDevice=lambda: _thread.gpu,
    setDevice=lambda index: setattr(_thread, "gpu", index),
    getDeviceProperties=lambda index: {"name": b"Simulated GPU", "totalGlobalMem": 8 << 30, "warpSize": 32},
    deviceGetAttribute=lambda attribute, index: {75: capability[0], 76: capability[1]}.get(attribute, 1024),
    streamIsCapturing=0,
    streamCreate=1234,
    streamCreateWithFlags=1234,
    streamCreateWithPriority=1234,
    hostAlloc=_pinned,
    memcpy=_copy,
    memcpyAsync=_copy,
    memcpyPeer=lambda target, _, source, __, size: _copy(target, source, size),
    memset=_fill,
    memsetAsync=_fill,
)
_replace(
    "cupy_backends.cuda.api.driver",
    ("moduleUnload",),
    get_build_version=13000,
    ctxGetCurrent=1,
    funcGetAttribute=1024,
    moduleLoadData=lambda source: _number(_sources, source.decode()),
    moduleGetFunction=lambda module, name: _number(_functions, (_sources[module - 1], name)),
    launchKernel=_launch,
)
load_nvidia_dynamic_lib("cublas")
_replace(
    "cupy_backends.cuda.libs.cublas",
    ("destroy", "set", "get"),
    create=1,
    sgemm=_typed_gemm("float32"),
    dgemm=_typed_gemm("float64"),
    sgemmBatched=_listed_gemm("float32"),
    dgemmBatched=_listed_gemm("float64"),
    gemmEx=_gemm_ex,
    gemmStridedBatchedEx=_batched_gemm_ex,
)

import cupy  # noqa: E402
import cupyx  # noqa: E402
from cupy.cuda import compiler, function, thrust  # noqa: E402


def _allocate(size):
    """New memory is full of NaN, so that reading it before it is written shows."""
    global allocations_left
    if (allocations_left := allocations_left - 1) < 0:
        raise cupy.cuda.memory.OutOfMemoryError(size, 0)
    block = Block(size, 0xFF if computes else 0, faults)
    return cupy.cuda.MemoryPointer(cupy.cuda.UnownedMemory(block.address, size, block, _thread.gpu), 0)


def _keep_source(source, *_, name_expressions=None, **__):
    module = function.Module()
    module.load(source.encode())
    module._set_mapping({name: name for name in name_expressions or ()})
    return module


def _in_numpy(name):
    """For what CuPy leaves to cuSOLVER, whose failures it ignores unless told not to. The result may then be finite."""

    def solve(*arguments):
        with watching():
            given = [each.get() if isinstance(each, cupy.ndarray) else each for each in arguments]
            try:
                result = getattr(np.linalg, name)(*given)
            except np.linalg.LinAlgError:
                if cupyx.geterr()["linalg"] == "raise":
                    raise
                result = given[-1]
            return tuple(map(cupy.asarray, result)) if isinstance(result, tuple) else cupy.asarray(result)

    return solve


for _name in ("cholesky", "det", "eigh", "inv", "qr", "slogdet", "solve", "svd"):
    setattr(cupy.linalg, _name, _in_numpy(_name))
compiler._compile_module_with_cache = _keep_source
thrust.sort, thrust.argsort = _sort, _argsort
cupy.cuda.set_allocator(_allocate)
