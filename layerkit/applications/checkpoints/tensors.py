"""Gives each weight, as its layer makes it, the checkpoint's tensor of the layer's name."""

import contextlib
import functools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from layerkit import layers
from layerkit._common import extras
from layerkit._common.allocation import Allocator
from layerkit.autodiff.variable import Variable

_SUFFIXES = {
    "kernel": "weight", "bias": "bias", "gamma": "weight", "beta": "bias", "moving_mean": "running_mean",
    "moving_variance": "running_var",
}  # fmt: skip


class Tensors:
    def __init__(self, path: Path, architecture: str) -> None:
        self._library = extras.require("safetensors", "pretrained", "Reading a checkpoint")
        self._path, self._architecture = path, architecture
        try:
            self._file = self._library.safe_open(path, "np")
        except self._library.SafetensorError as error:
            raise ValueError(
                f"{path} is truncated, damaged or no safetensors file ({error}). Delete it, and download it again"
            ) from error
        self._names = set(self._file.keys())
        self._unused = {name for name in self._names if not name.endswith(".num_batches_tracked")}
        # Values for the next weights of these layers and names, where a tensor needs more than a transposition.
        self.prepared: dict[tuple[str, str], np.ndarray] = {}

    def _mismatch(self, problem: str) -> ValueError:
        return ValueError(f"{self._path} does not fit the architecture {self._architecture!r}: {problem}")

    def shape(self, name: str) -> tuple[int, ...]:
        if name not in self._names:
            raise self._mismatch(f"the tensor {name!r} is missing")
        return tuple(self._file.get_slice(name).get_shape())

    def take(self, name: str, *shapes: Sequence[int]) -> np.ndarray:
        """The tensor, which must have one of these shapes, in the first."""
        if (found := self.shape(name)) not in map(tuple, shapes):
            raise self._mismatch(f"expected the tensor {name!r} to have the shape {tuple(shapes[0])}, got {found}")
        self._unused.discard(name)
        dtype = self._file.get_slice(name).get_dtype()
        if dtype == "BF16":  # the upper half of a float32
            value = (np.frombuffer(self._raw[name]["data"], "<u2").astype(np.uint32) << 16).view(np.float32)
        elif dtype in ("F16", "F32", "F64"):
            value = self._file.get_tensor(name)
        else:
            raise self._mismatch(f"expected the tensor {name!r} to hold floats of 16 bits or more, got {dtype}")
        return value.reshape(shapes[0])

    @functools.cached_property
    def _raw(self) -> dict[str, Any]:
        return dict(self._library.deserialize(self._path.read_bytes()))

    def _value(self, layer: layers.Layer, weight: str, shape: tuple[int, ...]) -> np.ndarray:
        if (prepared := self.prepared.pop((layer.name, weight), None)) is not None:
            return prepared.reshape(shape)
        name = layer.name if layer.name.endswith(".gamma") else f"{layer.name}.{_SUFFIXES[weight]}"
        if weight != "kernel":
            return self.take(name, shape)
        *window, inputs, outputs = shape
        if isinstance(layer, layers.DepthwiseConv2D):
            return self.take(name, (inputs, outputs, *window)).transpose(2, 3, 0, 1)
        if isinstance(layer, layers.Dense):  # which may be stored as a convolution
            return self.take(name, (outputs, inputs), (outputs, inputs, 1, 1)).T
        return np.moveaxis(self.take(name, (outputs, inputs, *window)), (0, 1), (-1, -2))

    def supplied(self) -> contextlib.AbstractContextManager[Any]:
        """In this block no weight is initialized, and none is made that the file does not hold."""

        def make(layer: layers.Layer, _: Any, shape: Sequence[int], *args: Any, **kwargs: Any) -> Variable:
            return Variable(self._value(layer, kwargs["name"], tuple(shape)), shape, *args, **kwargs)

        return Allocator(make).active()

    def check_all_used(self, left_out: Sequence[str]) -> None:
        """`left_out` names the layers that were not asked for."""
        if unused := sorted(name for name in self._unused if name.rpartition(".")[0] not in left_out):
            more = f" and {len(unused) - 5} more" if len(unused) > 5 else ""
            raise self._mismatch(f"it has unused tensors: {', '.join(map(repr, unused[:5]))}{more}")
