"""The part of cuDNN's C interface that is used. Names are those of its headers, which a test holds them against."""

import contextlib
import ctypes
import functools
import importlib.util
import sys
import warnings
from collections.abc import Iterator
from ctypes import POINTER, c_char_p, c_double, c_float, c_int, c_size_t, c_void_p
from pathlib import Path
from typing import Any

from layerkit.backend.dispatch import Unsupported
from layerkit.backend.errors import Unavailable
from layerkit.backend.gpus import INSTALL, OUT_OF_MEMORY, one_line

CUDNN_STATUS_SUCCESS = 0
CUDNN_STATUS_BAD_PARAM = 2000
CUDNN_STATUS_NOT_SUPPORTED = 3000
CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED = 4004
CUDNN_DATA_FLOAT = 0
CUDNN_DATA_HALF = 2
CUDNN_DATA_BFLOAT16 = 9
CUDNN_TENSOR_NHWC = 1
CUDNN_CROSS_CORRELATION = 1
CUDNN_DEFAULT_MATH = 0
CUDNN_TENSOR_OP_MATH = 1
CUDNN_FMA_MATH = 3
CUDNN_DETERMINISTIC = 1
CUDNN_CONVOLUTION_FWD_ALGO_COUNT = 8
CUDNN_CONVOLUTION_BWD_DATA_ALGO_COUNT = 6
CUDNN_CONVOLUTION_BWD_FILTER_ALGO_COUNT = 7
CUDNN_POOLING_AVERAGE_COUNT_INCLUDE_PADDING = 1
CUDNN_POOLING_AVERAGE_COUNT_EXCLUDE_PADDING = 2
CUDNN_PROPAGATE_NAN = 1
CUDNN_BATCHNORM_SPATIAL = 1
CUDNN_SOFTMAX_ACCURATE = 1
CUDNN_SOFTMAX_MODE_INSTANCE = 0

_FILE_NAME = "libcudnn.so.9"


class AlgoPerf(ctypes.Structure):
    """What cuDNN says of one algorithm. The forward pass and the two gradients have this one layout."""

    _fields_ = (
        ("algo", c_int),
        ("status", c_int),
        ("time", c_float),
        ("memory", c_size_t),
        ("determinism", c_int),
        ("mathType", c_int),
        ("reserved", c_int * 3),
    )


_P, _INTS = c_void_p, POINTER(c_int)
_TENSOR = (_P, _P)  # a descriptor, and the data
_RANKING = (c_int, _INTS, POINTER(AlgoPerf))

# The arguments of the functions that return a status.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "cudnnCreate": (POINTER(_P),),
    "cudnnDestroy": (_P,),
    "cudnnSetStream": (_P, _P),
    "cudnnSetTensorNdDescriptorEx": (_P, c_int, c_int, c_int, _INTS),
    "cudnnSetFilterNdDescriptor": (_P, c_int, c_int, c_int, _INTS),
    "cudnnSetConvolutionNdDescriptor": (_P, c_int, _INTS, _INTS, _INTS, c_int, c_int),
    "cudnnSetConvolutionGroupCount": (_P, c_int),
    "cudnnSetConvolutionMathType": (_P, c_int),
    "cudnnGetConvolutionNdForwardOutputDim": (_P, _P, _P, c_int, _INTS),
    "cudnnSetPoolingNdDescriptor": (_P, c_int, c_int, c_int, _INTS, _INTS, _INTS),
    "cudnnPoolingForward": (_P, _P, _P, *_TENSOR, _P, *_TENSOR),
    "cudnnPoolingBackward": (_P, _P, _P, *_TENSOR * 3, _P, *_TENSOR),
    "cudnnDeriveBNTensorDescriptor": (_P, _P, c_int),
    "cudnnBatchNormalizationForwardInference": (_P, c_int, _P, _P, *_TENSOR * 2, *[_P] * 5, c_double),
    "cudnnBatchNormalizationForwardTraining": (
        *(_P, c_int, _P, _P, *_TENSOR * 2, _P, _P, _P),
        *(c_double, _P, _P, c_double, _P, _P),
    ),
    "cudnnBatchNormalizationBackward": (_P, c_int, *[_P] * 4, *_TENSOR * 3, *[_P] * 4, c_double, _P, _P),
    "cudnnSoftmaxForward": (_P, c_int, c_int, _P, *_TENSOR, _P, *_TENSOR),
    "cudnnSoftmaxBackward": (_P, c_int, c_int, _P, *_TENSOR * 2, _P, *_TENSOR),
}
for _kind in ("Tensor", "Filter", "Convolution", "Pooling"):
    SIGNATURES[f"cudnnCreate{_kind}Descriptor"] = (POINTER(_P),)
    SIGNATURES[f"cudnnDestroy{_kind}Descriptor"] = (_P,)
for _pass in ("Forward", "BackwardData", "BackwardFilter"):
    SIGNATURES[f"cudnnConvolution{_pass}"] = (_P, _P, *_TENSOR * 2, _P, c_int, _P, c_size_t, _P, *_TENSOR)
    SIGNATURES[f"cudnnGetConvolution{_pass}Algorithm_v7"] = (*[_P] * 5, *_RANKING)
    SIGNATURES[f"cudnnFindConvolution{_pass}AlgorithmEx"] = (_P, *_TENSOR * 2, _P, *_TENSOR, *_RANKING, _P, c_size_t)
    SIGNATURES[f"cudnnGetConvolution{_pass}WorkspaceSize"] = (*[_P] * 5, c_int, POINTER(c_size_t))

# The result and arguments of those that do not.
QUERIES: dict[str, tuple[Any, tuple[Any, ...]]] = {
    "cudnnGetVersion": (c_size_t, ()),
    "cudnnGetErrorString": (c_char_p, (c_int,)),
    "cudnnGetLastErrorString": (None, (c_char_p, c_size_t)),
}


class Library:
    """A loaded cuDNN 9."""

    def __init__(self, shared_object: Any) -> None:
        self._shared_object = shared_object
        number = self._bind("cudnnGetVersion", *QUERIES["cudnnGetVersion"])()
        major, rest = divmod(number, 10_000 if number >= 90_000 else 1000)
        self.version = f"{major}.{rest // 100}.{rest % 100}"
        if major != 9:
            raise Unavailable(f"cuDNN is version {self.version}, and must be version 9. Install that with {INSTALL}")
        prototypes = QUERIES | {name: (c_int, arguments) for name, arguments in SIGNATURES.items()}
        self.functions = {name: self._bind(name, *prototype) for name, prototype in prototypes.items()}

    def _bind(self, name: str, result: Any, arguments: tuple[Any, ...]) -> Any:
        try:
            function = self._shared_object[name]
        except AttributeError:
            raise Unavailable(f"this cuDNN has no {name}. Install a whole cuDNN 9 with {INSTALL}") from None
        function.restype, function.argtypes = result, arguments
        return function

    def error(self, name: str, status: int) -> Exception:
        details = ctypes.create_string_buffer(512)
        self.functions["cudnnGetLastErrorString"](details, len(details))
        message = f"{name} returned {self.functions['cudnnGetErrorString'](status).decode()}"
        if details.value:
            message += f" ({' '.join(details.value.decode(errors='replace').split())})"
        if status // 1000 * 1000 == CUDNN_STATUS_BAD_PARAM:
            warnings.warn(
                f"{message}, which is likely a fault in layerkit. The next engine takes this case",
                RuntimeWarning,
                stacklevel=2,
            )
        # These two kinds come before any work is done, so another engine can take the case.
        if status // 1000 * 1000 in (CUDNN_STATUS_BAD_PARAM, CUDNN_STATUS_NOT_SUPPORTED):
            return Unsupported(message)
        if status == CUDNN_STATUS_INTERNAL_ERROR_DEVICE_ALLOCATION_FAILED:
            return MemoryError(f"{message}. {OUT_OF_MEMORY}")
        return RuntimeError(message)


def _places() -> Iterator[str]:
    """NVIDIA's wheel, and then wherever the system's loader looks."""
    with contextlib.suppress(ImportError):
        wheel = importlib.util.find_spec("nvidia.cudnn")
        for folder in (wheel and wheel.submodule_search_locations) or ():
            if (path := Path(folder, "lib", _FILE_NAME)).exists():
                yield str(path)
    yield _FILE_NAME


@functools.cache
def library() -> Library:
    if sys.platform != "linux":
        raise Unavailable("cuDNN is used on Linux only. Use WSL for it")
    errors = []
    for place in _places():
        try:
            return Library(ctypes.CDLL(place))
        except OSError as error:
            errors.append(one_line(error))
    raise Unavailable(f"cuDNN 9 is not installed, or does not load ({errors[0]}). Install it with {INSTALL}")


def call(name: str, *arguments: Any) -> None:
    """Calls a function, and raises unless it succeeds."""
    if (status := library().functions[name](*arguments)) != CUDNN_STATUS_SUCCESS:
        raise library().error(name, status)
