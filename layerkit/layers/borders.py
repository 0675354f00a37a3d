"""Layers that pad, crop or enlarge along the spatial axes. In 1-D they follow the padding rule of convolutions."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.spans import Spans, shift_steps
from layerkit.layers.base.spatial import Spatial
from layerkit.ops.image.resampling import INTERPOLATIONS
from layerkit.ops.nn.convolution import channels_last, restore_format

__all__ = [
    "ZeroPadding1D", "ZeroPadding2D", "ZeroPadding3D", "Cropping1D", "Cropping2D", "Cropping3D", "UpSampling1D",
    "UpSampling2D", "UpSampling3D",
]  # fmt: skip


def _pairs(argument: str, value: Any, rank: int) -> tuple[tuple[int, ...], ...]:
    """`(before, after)` for each axis. In 1-D two integers are that pair; otherwise each is both sides of an axis."""
    per_axis = value if isinstance(value, (list, tuple)) and rank > 1 else [value] * rank
    if len(per_axis) != rank:
        raise ValueError(f"{argument} must have an integer or a pair for each of {rank} axes, got {value!r}")
    return tuple(checks.integers(argument, each, 2, minimum=0) for each in per_axis)


class Respacing(Spatial):
    """A subclass defines `_apply` for channels-last inputs, and the size that it makes of each size."""

    def _apply(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def _resized(self, axis: int, size: Any) -> Any:
        raise NotImplementedError

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        if not self._follows(mask):
            self.compute_output_shape(inputs.shape)
            return restore_format(self._apply(channels_last(inputs, self.data_format)), self.data_format)
        mask, y = self.compute_mask(inputs, mask), self._apply(Spans.of(mask, inputs.shape).aligned(inputs))
        return shift_steps(y, mask.on_host()[:, : y.shape[1]], 0, mask.shape[1]).with_mask(mask)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        if not self._follows(mask):
            return None
        spans = Spans.of(mask)
        lengths = np.where(spans.lengths > 0, self._resized(0, spans.lengths), 0)
        return spans.left_mask(lengths, max(self._resized(0, mask.shape[1]), 1))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sizes = [None if size is None else self._resized(i, size) for i, size in enumerate(self._sizes(input_shape))]
        if any(size is not None and size < 1 for size in sizes):
            raise ValueError(f"nothing would be left of an input of shape {input_shape}: its size would be {sizes}")
        return self._shape(input_shape[0], sizes, input_shape[self._channel_axis])

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        if self.rank == 1 and self.data_format == "channels_last":
            config.pop("data_format", None)  # not all of Keras's 1-D layers take it
        return config


class ZeroPadding(Respacing):
    def __init__(self, padding: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self._pairs = _pairs("padding", padding, self.rank)
        self.padding = self._pairs[0] if self.rank == 1 else self._pairs

    def _apply(self, x: Tensor) -> Tensor:
        return ops.pad(x, [(0, 0), *self._pairs, (0, 0)])

    def _resized(self, axis: int, size: Any) -> Any:
        return size + sum(self._pairs[axis])


class Cropping(Respacing):
    def __init__(self, cropping: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format or ("channels_last" if self.rank == 1 else None), **kwargs)
        self._pairs = _pairs("cropping", cropping, self.rank)
        self.cropping = self._pairs[0] if self.rank == 1 else self._pairs

    def _apply(self, x: Tensor) -> Tensor:
        return x[(slice(None), *(slice(before, -after or None) for before, after in self._pairs))]

    def _resized(self, axis: int, size: Any) -> Any:
        return size - sum(self._pairs[axis])


class UpSampling(Respacing):
    def __init__(self, size: Any = 2, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format or ("channels_last" if self.rank == 1 else None), **kwargs)
        self._factors = checks.integers("size", size, self.rank)
        self.size = self._factors[0] if self.rank == 1 else self._factors

    def _apply(self, x: Tensor) -> Tensor:
        for axis in range(self.rank, 0, -1):
            x = ops.repeat(x, self._factors[axis - 1], axis)
        return x

    def _resized(self, axis: int, size: Any) -> Any:
        return size * self._factors[axis]


class ZeroPadding1D(ZeroPadding):
    """Adds steps of zeros: `padding` at both ends, or `(before, after)`."""

    rank = 1


class ZeroPadding2D(ZeroPadding):
    """Adds zeros around an image. `padding` is an integer, or for each axis an integer or `(before, after)`."""

    rank = 2


class ZeroPadding3D(ZeroPadding):
    """`ZeroPadding2D` over three axes."""

    rank = 3


class Cropping1D(Cropping):
    """Removes steps: `cropping` at both ends, or `(before, after)`."""

    rank = 1


class Cropping2D(Cropping):
    """Removes an image's borders. `cropping` is an integer, or for each axis an integer or `(before, after)`."""

    rank = 2

    def __init__(self, cropping: Any = 0, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(cropping, data_format, **kwargs)


class Cropping3D(Cropping):
    """`Cropping2D` over three axes."""

    rank = 3


class UpSampling1D(UpSampling):
    """Repeats each step `size` times."""

    rank = 1


class UpSampling2D(UpSampling):
    """Enlarges an image `size` times along each axis, by repeating its pixels or by `interpolation`."""

    rank = 2

    def __init__(
        self, size: Any = 2, data_format: str | None = None, interpolation: str = "nearest", **kwargs: Any
    ) -> None:
        super().__init__(size, data_format, **kwargs)
        self.interpolation = check_choice("interpolation", interpolation, INTERPOLATIONS)

    def _apply(self, x: Tensor) -> Tensor:
        if self.interpolation == "nearest":
            return super()._apply(x)
        size = [self._resized(axis, x.shape[axis + 1]) for axis in (0, 1)]
        return ops.image.resize(x, size, self.interpolation, data_format="channels_last")


class UpSampling3D(UpSampling):
    """Repeats each voxel `size` times along each axis."""

    rank = 3
