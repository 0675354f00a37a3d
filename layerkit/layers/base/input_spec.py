"""What a layer expects of its input."""

from collections.abc import Mapping, Sequence
from typing import Any

from layerkit._common import nest
from layerkit._common.config import Configurable
from layerkit._common.settings import standardize_dtype

__all__ = ["InputSpec"]


class InputSpec(Configurable):
    """The type, number of axes and sizes that an input must have. Assign one, or a list, to `layer.input_spec`.

    Args:
        dtype: Its type. Here and below, None allows any.
        shape: Its shape, with None for a free size.
        ndim: Its number of axes.
        max_ndim: The most axes that it may have.
        min_ndim: The fewest.
        axes: Its sizes, by axis.
        allow_last_axis_squeeze: Whether it may have, or lack, a last axis of size 1.
        name: A label, which only its config shows.
        optional: Whether it may be None.

    Examples:
        >>> layer = layers.Identity()
        >>> layer.input_spec = layers.InputSpec(ndim=2, axes={-1: 3})
        >>> layer(np.ones((5, 3))).shape
        (5, 3)
    """

    def __init__(
        self,
        dtype: Any = None,
        shape: Sequence[int | None] | None = None,
        ndim: int | None = None,
        max_ndim: int | None = None,
        min_ndim: int | None = None,
        axes: Mapping[int, int | None] | None = None,
        allow_last_axis_squeeze: bool = False,
        name: str | None = None,
        optional: bool = False,
    ) -> None:
        self.dtype = None if dtype is None else standardize_dtype(dtype)
        self.shape = None if shape is None else tuple(shape)
        self.ndim, self.max_ndim, self.min_ndim = ndim if shape is None else len(shape), max_ndim, min_ndim
        self.axes = {int(axis): size for axis, size in (axes or {}).items()}
        self.allow_last_axis_squeeze, self.name, self.optional = allow_last_axis_squeeze, name, optional

    def _check_shape(self, shape: tuple[int | None, ...]) -> None:
        rank = len(shape)
        if self.allow_last_axis_squeeze and self.ndim is not None and rank != self.ndim:
            shape = shape[:-1] if shape[-1:] == (1,) and rank > self.ndim else (*shape, 1)
            rank = len(shape)
        if self.ndim not in (None, rank):
            raise ValueError(f"expected an input with {self.ndim} axes, got {rank} in shape {shape}")
        if self.min_ndim is not None and rank < self.min_ndim:
            raise ValueError(f"expected an input with at least {self.min_ndim} axes, got {rank} in shape {shape}")
        if self.max_ndim is not None and rank > self.max_ndim:
            raise ValueError(f"expected an input with at most {self.max_ndim} axes, got {rank} in shape {shape}")
        for axis, size in self.axes.items():
            if size is not None and (not -rank <= axis < rank or shape[axis] not in (size, None)):
                raise ValueError(f"expected an input of size {size} along axis {axis}, got shape {shape}")
        if self.shape is not None and not shapes_agree(self.shape, shape):
            raise ValueError(f"expected an input of shape {self.shape}, got {shape}")

    def _check(self, x: Any) -> None:
        if x is None and self.optional:
            return
        if not hasattr(x, "shape"):
            raise ValueError(f"expected a tensor as its input, got {x!r:.200}")
        self._check_shape(x.shape)
        if self.dtype not in (None, x.dtype):
            raise ValueError(f"expected an input of type {self.dtype}, got {x.dtype}")


def shapes_agree(one: Sequence[int | None], other: Sequence[int | None]) -> bool:
    """Whether two shapes are equal wherever both are known."""
    return len(one) == len(other) and all(a == b or None in (a, b) for a, b in zip(one, other, strict=True))


def check_inputs(specs: Any, inputs: Any) -> None:
    if type(specs) is InputSpec:
        if isinstance(inputs, nest.CONTAINERS):
            raise ValueError(f"expected one tensor as its input, got a {type(inputs).__name__} of {len(inputs)}")
        return specs._check(inputs)
    specs, inputs = nest.flatten(specs), nest.flatten(inputs)
    if len(specs) != len(inputs):
        raise ValueError(f"expected {len(specs)} input{'s' * (len(specs) != 1)}, got {len(inputs)}")
    for spec, x in zip(specs, inputs, strict=True):
        if spec is not None:
            spec._check(x)
