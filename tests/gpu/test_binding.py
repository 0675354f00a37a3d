"""The ctypes binding against cuDNN's own headers, and against the real library as far as it goes without a GPU."""

import ctypes
import re
from pathlib import Path

import pytest

from layerkit.backend.cudnn import binding
from layerkit.backend.dispatch import Unsupported
from layerkit.backend.errors import Unavailable
from tests.support import require

SCALARS = {"int": ctypes.c_int, "float": ctypes.c_float, "double": ctypes.c_double, "size_t": ctypes.c_size_t}
PERF_STRUCTS = [f"cudnnConvolution{name}AlgoPerf_t" for name in ("Fwd", "BwdData", "BwdFilter")]


@pytest.fixture(scope="module")
def headers():
    folder = Path(require("nvidia.cudnn").__path__[0], "include")
    text = "".join((folder / f"cudnn_{part}.h").read_text() for part in ("graph", "ops", "cnn"))
    return re.sub(r"/\*.*?\*/|//[^\n]*|\bconst\b|CUDNN_DEPRECATED\w*", "", text, flags=re.DOTALL)


def c_type(headers, declaration):
    """The ctypes type for a C declaration such as `int dimA[]`."""
    name, star, length = re.fullmatch(r"\s*(\w+)\s*(\*?)\s*\w*(\[\d*\])?\s*", declaration).groups()
    if name in ("void", "char"):
        return {"void": None, "void*": ctypes.c_void_p, "char*": ctypes.c_char_p}[name + star]
    if name in PERF_STRUCTS:
        base = binding.AlgoPerf
    elif name == "cudaStream_t" or re.search(rf"typedef struct \w+ \*\s*{name}\b", headers):
        base = ctypes.c_void_p
    else:
        base = ctypes.c_int if re.search(rf"typedef enum\s*{{[^}}]*}}\s*{name}\b", headers) else SCALARS[name]
    if star or length == "[]":
        return ctypes.POINTER(base)
    return base * int(length[1:-1]) if length else base


@pytest.mark.parametrize("name", [*binding.SIGNATURES, *binding.QUERIES])
def test_signature(headers, name):
    result, parameters = re.search(rf"(\w+\s*\*?)\s*CUDNNWINAPI\s+{name}\((.*?)\);", headers, re.DOTALL).groups()
    arguments = () if parameters == "void" else tuple(c_type(headers, each) for each in parameters.split(","))
    if name in binding.SIGNATURES:
        assert (result.strip(), arguments) == ("cudnnStatus_t", binding.SIGNATURES[name])
    else:
        assert (c_type(headers, result), arguments) == binding.QUERIES[name]


@pytest.mark.parametrize("name", [name for name in vars(binding) if name.startswith("CUDNN_")])
def test_enum(headers, name):
    assert getattr(binding, name) == int(re.search(rf"\b{name}\s*=\s*(\d+)", headers)[1])


@pytest.mark.parametrize("name", PERF_STRUCTS)
def test_struct(headers, name):
    members = re.search(rf"{{([^{{}}]*);\s*}}\s*{name}", headers)[1].split(";")
    fields = tuple((re.findall(r"[a-zA-Z]\w*", member)[-1], c_type(headers, member)) for member in members)
    assert fields == binding.AlgoPerf._fields_


def test_a_failed_call_raises_with_cudnns_own_words(headers):
    descriptor = ctypes.c_void_p()
    binding.call("cudnnCreateTensorDescriptor", ctypes.byref(descriptor))
    with pytest.raises(Unsupported, match="cudnnSetTensorNdDescriptorEx returned CUDNN_STATUS_BAD_PARAM"):
        binding.call("cudnnSetTensorNdDescriptorEx", descriptor, 1, 0, 4, (ctypes.c_int * 4)(0, 1, 1, 1))
    binding.call("cudnnDestroyTensorDescriptor", descriptor)


@pytest.mark.parametrize(
    ("status", "kind"),
    [(1001, RuntimeError), (2003, Unsupported), (3007, Unsupported), (4004, MemoryError), (5000, RuntimeError)],
)
def test_kinds_of_status(headers, status, kind):
    assert type(binding.library().error("cudnnCreate", status)) is kind


class OnlyAVersion:
    def __init__(self, number):
        self.number = number

    def __getitem__(self, name):
        if name != "cudnnGetVersion":
            raise AttributeError(name)
        return lambda: self.number


@pytest.mark.parametrize(
    ("number", "cause"), [(8907, "version 8.9.7"), (100201, "version 10.2.1"), (91900, "has no cudnnGetErrorString")]
)
def test_another_version_is_not_available(number, cause):
    with pytest.raises(Unavailable, match=rf"{cause}.*pip install"):
        binding.Library(OnlyAVersion(number))


def test_no_library(monkeypatch, tmp_path):
    monkeypatch.setattr(binding, "_places", lambda: [str(tmp_path / "libcudnn.so.9")])
    with pytest.raises(Unavailable, match=r"cuDNN 9 is not installed.*pip install"):
        binding.library.__wrapped__()
