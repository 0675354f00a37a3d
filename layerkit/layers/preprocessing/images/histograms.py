"""Layers that spread each image's values over the whole range."""

import math
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace, to_device
from layerkit.layers.preprocessing.images import tones
from layerkit.layers.preprocessing.images.base import Drawn, ImageLayer
from layerkit.layers.preprocessing.images.draws import pixel_range
from layerkit.layers.preprocessing.pieces import in_pieces

__all__ = ["AutoContrast", "Equalization", "ContrastLimitedAdaptiveHistogramEqualization"]


def fill_range(x: Tensor, low: float, high: float) -> Tensor:
    darkest, lightest = (extreme(extreme(x, 1, keepdims=True), 2, keepdims=True) for extreme in (ops.min, ops.max))
    is_flat = lightest == darkest
    scale = ops.where(is_flat, 1, (high - low) / ops.where(is_flat, 1, lightest - darkest))
    shift = ops.where(is_flat, 0, low - darkest * scale)
    return ops.clip(x * tones.along_rows(scale, x) + tones.along_rows(shift, x), low, high)


def _histograms(places: Array, *shape: int) -> Array:
    xp = namespace(places)
    if xp is np:
        return np.bincount(places.ravel(), minlength=math.prod(shape)).reshape(shape)
    counts = xp.zeros(math.prod(shape), "int32")  # CuPy's `bincount` waits for the device
    xp.add.at(counts, places.ravel(), 1)
    return counts.reshape(shape)


def equalize(x: Tensor, low: float, high: float, bins: int = 256) -> Tensor:
    xp, (count, _, width, channels) = namespace(x.data), x.shape
    starts = xp.arange(count * channels).reshape(count, 1, 1, channels) * bins + xp.zeros((width, 1), "int64")
    places = tones.levels(x, bins, low, high).data.astype("int64") + starts
    below = _histograms(places, count, channels, bins).cumsum(-1)
    total, darkest = below[..., -1:], xp.where(below > 0, below, below[..., -1:]).min(-1, keepdims=True)
    table = xp.rint(xp.maximum(below - darkest, 0) * 255 / xp.maximum(total - darkest, 1)) * (high - low) / 255 + low
    y = Tensor(table.astype(x.dtype).take(places))
    is_flat = (total == darkest).reshape(count, 1, 1, channels)
    return y if xp is np and not is_flat.any() else ops.where(Tensor(is_flat), x, y)


class AutoContrast(ImageLayer):
    """Stretches each channel of each image so that it reaches both ends of the range, at inference too.

    Args:
        value_range: The lowest and the highest value that a pixel can have.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> row = np.array([10, 15, 30]).reshape(1, 3, 1)
        >>> layers.AutoContrast((0, 100))(row)[0, :, 0].tolist()
        [0.0, 25.0, 100.0]
    """

    def __init__(self, value_range: Any = (0, 255), **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.value_range = pixel_range(value_range)

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        return in_pieces(lambda images: fill_range(images, *self.value_range), x)


class Equalization(ImageLayer):
    """Makes all values about equally common in each channel of each image. As in Keras, it is off at inference.

    Args:
        value_range: The lowest and the highest value that a pixel can have.
        bins: The number of steps in the histogram.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> row = np.array([10, 11, 12, 200]).reshape(1, 4, 1)
        >>> layers.Equalization()(row)[0, :, 0].tolist()
        [0.0, 85.0, 170.0, 255.0]
    """

    def __init__(
        self, value_range: Any = (0, 255), bins: int = 256, data_format: str | None = None, **kwargs: Any
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.value_range, self.bins = pixel_range(value_range), checks.integer("bins", bins, 2)

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        return x if drawn is None else in_pieces(lambda images: equalize(images, *self.value_range, self.bins), x)


class ContrastLimitedAdaptiveHistogramEqualization(ImageLayer):
    """CLAHE: equalises each tile of an image on its own and blends between tiles, at inference too.

    Args:
        value_range: The lowest and the highest value that a pixel can have.
        clip_limit: How many times its even share of a tile one value may count. 0 is no limit.
        tile_grid_size: The number of tiles down and across.

    Shapes:
        One image, a batch or a dict of "images", to the same. Integers stay integers.

    Examples:
        >>> row = np.array([1, 2, 101, 102]).reshape(1, 4, 1)
        >>> clahe = layers.ContrastLimitedAdaptiveHistogramEqualization(clip_limit=0, tile_grid_size=(1, 2))
        >>> clahe(row)[0, :, 0].tolist()
        [127, 255, 191, 255]
    """

    _keeps_integers = True

    def __init__(
        self,
        value_range: Any = (0, 255),
        clip_limit: float = 4.0,
        tile_grid_size: Any = (8, 8),
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, **kwargs)
        self.value_range, self.clip_limit = pixel_range(value_range), checks.number("clip_limit", clip_limit, 0)
        self.tile_grid_size = checks.integers("tile_grid_size", tile_grid_size, 2)

    def _apply(self, x: Tensor, drawn: Drawn | None, is_mask: bool) -> Tensor:
        return in_pieces(self._equalize, x)

    def _equalize(self, x: Tensor) -> Tensor:
        (count, height, width, channels), (down, across), (low, high) = x.shape, self.tile_grid_size, self.value_range
        rows, columns = math.ceil(height / down), math.ceil(width / across)  # of a tile
        xp = namespace(x.data)
        starts = xp.arange(count * channels).reshape(count, 1, 1, channels) * down * across * 256
        places = tones.levels(ops.cast(x, self.dtype), 256, low, high).data.astype("int64") + starts
        margins = [(0, 0), (0, rows * down - height), (0, columns * across - width), (0, 0)]

        def tiles(row: np.ndarray, column: np.ndarray) -> Array:
            return to_device((row.clip(0, down - 1)[:, None] * across + column.clip(0, across - 1))[..., None] * 256)

        own = tiles(np.arange(rows * down) // rows, np.arange(columns * across) // columns)
        counts = _histograms(ops.pad(Tensor(places), margins, "symmetric").data + own, starts.size * down * across, 256)
        kept = xp.minimum(counts, self.clip_limit * rows * columns / 256) if self.clip_limit else counts
        below = (kept + (counts - kept).sum(1, keepdims=True) / 256).cumsum(1)
        rest = rows * columns - below[:, :1]
        table = (below - below[:, :1]) / xp.where(rest == 0, 1, rest)
        row, lower = np.divmod(np.arange(height) / rows - 0.5, 1)
        column, right = np.divmod(np.arange(width) / columns - 0.5, 1)
        blended = sum(
            table.take(places + tiles(row.astype(int) + i, column.astype(int) + j))
            * to_device(np.outer(one, other)[..., None])
            for i, one in enumerate((1 - lower, lower))
            for j, other in enumerate((1 - right, right))
        )
        nudge = 1e-9 * ("int" in x.dtype)  # so that rounding errors cut no whole number down
        return Tensor(xp.clip(blended * (high - low) + low + nudge, low, high).astype(x.dtype))
