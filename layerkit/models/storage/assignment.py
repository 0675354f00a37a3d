"""Giving one layer the arrays that a file has for it."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from layerkit._common.config import is_built_in
from layerkit.autodiff.variable import Variable
from layerkit.backend import devices
from layerkit.formats.contents import StoredArray
from layerkit.formats.old import arrays as old_arrays
from layerkit.formats.old.arrays import Conventions, Target
from layerkit.layers.base.adaptable import Adaptable
from layerkit.layers.base.layer import Layer


class Mismatch(ValueError):
    """The file is sound, but its arrays are not this layer's."""


class Placed(NamedTuple):
    """A layer that owns weights, and the arrays meant for them."""

    layer: Layer
    arrays: list[StoredArray]
    conventions: Conventions
    is_keyed: bool = False  # whether the arrays' names are the keys that `save_own_variables` chose
    problem: str | None = None  # why they cannot be the layer's, if that is already known


def target_of(layer: Layer) -> Target:
    built_in = next(cls for cls in type(layer).__mro__ if is_built_in(cls))
    return Target(
        built_in.__name__.removesuffix("Cell"),
        [variable.shape for variable in layer._own_weights()],
        getattr(layer, "data_format", None) == "channels_first",
        getattr(layer, "flip_kernel", False),
        getattr(layer, "epsilon", 0.0),
    )


def replace_value(variable: Variable, array: np.ndarray) -> None:
    """`assign`, without its copy of an array that nothing else holds."""
    if array.shape != variable.shape:
        raise Mismatch(f"{variable.path!r} has shape {variable.shape}, but the file's array has shape {array.shape}")
    if array.dtype.kind not in "biuf":
        raise ValueError(f"expected numbers for {variable.path!r}, got the type {array.dtype}")
    array = array.astype(variable.storage.dtype, order="C", copy=False)
    variable.adopt(array if variable.lives_on_host else devices.to_device(array))


class _Store(Mapping[str, np.ndarray]):
    """What `load_own_variables` gets. An array is read when it is asked for."""

    def __init__(self, arrays: list[StoredArray]) -> None:
        self._arrays = {array.name: array for array in arrays}

    def __getitem__(self, key: str) -> np.ndarray:
        return self._arrays[key].read()

    def __iter__(self) -> Iterator[str]:
        return iter(self._arrays)

    def __len__(self) -> int:
        return len(self._arrays)


def loads_its_own_way(layer: Any) -> bool:
    """Whether a file's arrays are not simply the layer's weights, in order."""
    method = type(layer).load_own_variables
    if isinstance(layer, Adaptable) and is_built_in(method):
        return layer.lora_enabled or getattr(layer, "quantization_mode", None) is not None
    return method is not Layer.load_own_variables


def assign(placed: Placed) -> None:
    """Changes the layer's weights inside the caller's transaction, or raises `Mismatch`."""
    layer, stored = placed.layer, placed.arrays
    variables, label = layer._own_weights(), f"layer {layer.name!r} ({type(layer).__name__})"
    if placed.problem:
        raise Mismatch(f"{label} {placed.problem}")
    if loads_its_own_way(layer) and placed.is_keyed:
        with _as_mismatch(label):
            layer.load_own_variables(_Store(stored))
        return
    target = target_of(layer)
    if placed.conventions.generation > 2:
        _check_shapes(label, variables, [array.shape for array in stored], stored)  # before anything is read
    arrays = old_arrays.convert(target, [array.read() for array in stored], placed.conventions)
    _check_shapes(label, variables, [array.shape for array in arrays], stored)
    for variable, array in zip(variables, arrays, strict=True):
        replace_value(variable, array)
    if hasattr(layer, "finalize_state"):
        layer.finalize_state()


def _check_shapes(label: str, variables: list[Variable], shapes: list[Any], stored: list[StoredArray]) -> None:
    expected, found = [variable.shape for variable in variables], [array.shape for array in stored]
    if len(shapes) != len(expected):
        raise Mismatch(
            f"{label} has {len(expected)} weights, of shapes {expected}, but the file has {len(found)}: {found}"
        )
    for index, (variable, shape) in enumerate(zip(variables, shapes, strict=True)):
        if variable.shape != shape:
            as_stored = f" (stored as {found[index]})" if len(found) == len(shapes) and found[index] != shape else ""
            raise Mismatch(
                f"{label} expects shape {variable.shape} for {variable.name!r}, but the file has {shape}{as_stored}"
            )


@contextlib.contextmanager
def _as_mismatch(label: str) -> Iterator[None]:
    try:
        yield
    except KeyError as error:
        raise Mismatch(f"{label} needs an array {error}, which the file lacks") from error
