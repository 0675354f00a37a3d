"""Layers that pad, crop or enlarge along the spatial axes. They follow the padding rule of convolutions."""

from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.masks import bare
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
        x = channels_last(bare(inputs), self.data_format)
        if not self._follows(mask):
            self.compute_output_shape(inputs.shape)
            return restore_format(self._apply(x), self.data_format)
        spans = self._spans(mask, inputs.shape)
        steps = self._output_steps(spans)
        real, width = steps.on_host(), steps.shape[1]
        if self.rank == 1:
            y = self._apply(spans.aligned(x))
            y = shift_steps(y, real[:, : y.shape[1]], 0, width)
        else:  # interpolation has to meet each image's own border
            y = spans.each_alone(self._apply, x, np.any(real, axis=1), width)
        return restore_format(y, self.data_format).with_mask(self._in_format(steps, inputs))

    def _output_steps(self, spans: Spans) -> Tensor:
        lengths = np.where(spans.lengths > 0, self._resized(0, spans.lengths), 0)
        return spans.left_mask(lengths, max(self._resized(0, spans.real.shape[1]), 1))

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        return self._in_format(self._output_steps(self._spans(mask)), inputs) if self._follows(mask) else None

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
    """The base of the layers that pad.

    Args:
        padding: How many zeros on every side, or for each axis an integer or `(before, after)`.
    """

    def __init__(self, padding: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self._pairs = _pairs("padding", padding, self.rank)
        self.padding = self._pairs[0] if self.rank == 1 else self._pairs

    def _apply(self, x: Tensor) -> Tensor:
        return ops.pad(x, [(0, 0), *self._pairs, (0, 0)])

    def _resized(self, axis: int, size: Any) -> Any:
        return size + sum(self._pairs[axis])


class Cropping(Respacing):
    """The base of the layers that crop.

    Args:
        cropping: How much to remove on every side, or for each axis an integer or `(before, after)`.
    """

    def __init__(self, cropping: Any = 1, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format or ("channels_last" if self.rank == 1 else None), **kwargs)
        self._pairs = _pairs("cropping", cropping, self.rank)
        self.cropping = self._pairs[0] if self.rank == 1 else self._pairs

    def _apply(self, x: Tensor) -> Tensor:
        return x[(slice(None), *(slice(before, -after or None) for before, after in self._pairs))]

    def _resized(self, axis: int, size: Any) -> Any:
        return size - sum(self._pairs[axis])


class UpSampling(Respacing):
    """The base of the layers that enlarge.

    Args:
        size: The factor: one integer, or one for each axis.
    """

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
    """Adds steps of zeros around a sequence. They count as real steps.

    Args:
        padding: How many at both ends, or `(before, after)`.

    Shapes:
        `(batch, steps, channels)` to `(batch, before + steps + after, channels)`.

    Examples:
        >>> layers.ZeroPadding1D((2, 0))(np.array([[[5.0], [7.0]]]))[0, :, 0].tolist()
        [0.0, 0.0, 5.0, 7.0]
    """

    rank = 1


class ZeroPadding2D(ZeroPadding):
    """Adds zeros around an image.

    Shapes:
        `(batch, height, width, channels)` to `(batch, top + height + bottom, left + width + right, channels)`.

    Examples:
        >>> layers.ZeroPadding2D((1, (0, 3)))(np.ones((1, 4, 4, 3))).shape
        (1, 6, 7, 3)
    """

    rank = 2


class ZeroPadding3D(ZeroPadding):
    """Adds zeros around a volume.

    Shapes:
        `(batch, depth, height, width, channels)`, with each of the three sizes larger by its padding.

    Examples:
        >>> layers.ZeroPadding3D((0, 1, 1))(np.ones((1, 4, 4, 4, 3))).shape
        (1, 4, 6, 6, 3)
    """

    rank = 3


class Cropping1D(Cropping):
    """Removes steps from the ends of a sequence: under a mask, from each sample's own ends.

    Args:
        cropping: How many at both ends, or `(before, after)`.

    Shapes:
        `(batch, steps, channels)` to `(batch, steps - before - after, channels)`.

    Examples:
        >>> layers.Cropping1D((1, 2))(np.arange(5.0).reshape(1, 5, 1))[0, :, 0].tolist()
        [1.0, 2.0]
    """

    rank = 1


class Cropping2D(Cropping):
    """Removes an image's borders.

    Shapes:
        `(batch, height, width, channels)` to `(batch, height - top - bottom, width - left - right, channels)`.

    Examples:
        >>> layers.Cropping2D((1, (0, 3)))(np.ones((1, 8, 8, 3))).shape
        (1, 6, 5, 3)
    """

    rank = 2

    def __init__(self, cropping: Any = 0, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(cropping, data_format, **kwargs)


class Cropping3D(Cropping):
    """Removes a volume's borders.

    Shapes:
        `(batch, depth, height, width, channels)`, with each of the three sizes smaller by its cropping.

    Examples:
        >>> layers.Cropping3D((0, 1, 1))(np.ones((1, 4, 4, 4, 3))).shape
        (1, 4, 2, 2, 3)
    """

    rank = 3


class UpSampling1D(UpSampling):
    """Repeats each step.

    Args:
        size: How many times.

    Shapes:
        `(batch, steps, channels)` to `(batch, size * steps, channels)`.

    Examples:
        >>> layers.UpSampling1D(2)(np.array([[[5.0], [7.0]]]))[0, :, 0].tolist()
        [5.0, 5.0, 7.0, 7.0]
    """

    rank = 1


class UpSampling2D(UpSampling):
    """Enlarges an image.

    Args:
        interpolation: "nearest", which repeats the pixels, "bilinear", "bicubic", "lanczos3" or "lanczos5".

    Shapes:
        `(batch, height, width, channels)` to `(batch, size[0] * height, size[1] * width, channels)`.

    Examples:
        >>> x = np.array([0.0, 4.0]).reshape(1, 1, 2, 1)
        >>> layers.UpSampling2D((1, 2), interpolation="bilinear")(x)[0, 0, :, 0].tolist()
        [0.0, 1.0, 3.0, 4.0]
    """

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
    """Enlarges a volume by repeating its voxels.

    Shapes:
        `(batch, depth, height, width, channels)`, with each of the three sizes multiplied by its factor.

    Examples:
        >>> layers.UpSampling3D((1, 2, 2))(np.ones((1, 4, 4, 4, 3))).shape
        (1, 4, 8, 8, 3)
    """

    rank = 3
