"""From a structure of tensors to their shapes or masks, and from shapes back to symbolic tensors."""

from collections.abc import Iterable
from typing import Any

from layerkit._common import checks, nest
from layerkit.autodiff.symbolic import KerasTensor


def shapes_of(structure: Any) -> Any:
    return nest.map_leaves(lambda leaf: getattr(leaf, "shape", None), structure)


def masks_of(structure: Any) -> Any:
    """The masks in the structure of the inputs, or None if there are none at all."""
    if not isinstance(structure, nest.CONTAINERS):
        return getattr(structure, "mask", None)
    masks = nest.map_leaves(lambda leaf: getattr(leaf, "mask", None), structure)
    return masks if any(mask is not None for mask in nest.flatten(masks)) else None


def as_shape(value: Any) -> Any:
    """Another library's shape, or an array of sizes, as a tuple. Anything else is left for the caller to refuse."""
    is_sizes = isinstance(value, Iterable) and not isinstance(value, (str, bytes, dict))
    return tuple(value) if is_sizes and getattr(value, "ndim", 1) == 1 else value


def is_shape(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and all(size is None or checks.is_integer(size) for size in value)


def symbolic_like(shapes: Any, dtype: Any) -> Any:
    """A symbolic tensor for a shape, or a structure of them for a structure of shapes."""
    if shapes is None:
        return None
    if is_shape(shapes):
        return KerasTensor(shapes, dtype)
    if isinstance(shapes, dict):
        return {key: symbolic_like(shape, dtype) for key, shape in shapes.items()}
    if not isinstance(shapes, (list, tuple)):
        raise ValueError(f"expected a shape of integers and None, got {shapes!r}")
    return (list if isinstance(shapes, list) else tuple)(symbolic_like(shape, dtype) for shape in shapes)
