"""Layers that take detail away at random."""

import math
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.images.base import Augmentation, Drawn, per_image
from layerkit.layers.preprocessing.images.draws import Draws, pair, pixel_range, share_range
from layerkit.layers.preprocessing.pieces import in_pieces
from layerkit.ops.basic.core import as_tensor

__all__ = ["RandomGaussianBlur", "RandomErasing"]


class RandomGaussianBlur(Augmentation):
    """Blurs some images. Beyond the border are zeros.

    Args:
        factor: The range from which each image's chance of being changed is drawn, or its upper end.
        kernel_size: The window's odd `(height, width)`, or one number for both.
        sigma: The range of a batch's standard deviation in pixels, or its upper end.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> spot = np.array([0, 100, 0]).reshape(1, 3, 1)
        >>> np.round(layers.RandomGaussianBlur((1, 1), (1, 3), (1, 1))(spot).numpy()).ravel().tolist()
        [27.0, 45.0, 27.0]
    """

    def __init__(
        self,
        factor: Any = 1.0,
        kernel_size: Any = 3,
        sigma: Any = 1.0,
        value_range: Any = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor, self.value_range = share_range("factor", factor), pixel_range(value_range)
        self.sigma = pair("sigma", sigma if isinstance(sigma, (list, tuple)) else (0, sigma), 0)
        self.kernel_size = checks.integers("kernel_size", kernel_size, 2)
        if not math.prod(self.kernel_size) % 2:
            raise ValueError(f"kernel_size must be odd, got {kernel_size!r}")

    def _draw(self, draws: Draws) -> Drawn:
        return {
            "should_apply_blur": draws.chance(self.factor),
            "blur_factor": np.interp(draws.shared(2), (0, 1), self.sigma),
        }

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        def choose(images: Tensor, blurred: Tensor, is_chosen: Tensor) -> Tensor:
            return ops.where(is_chosen, ops.clip(blurred, *self.value_range), images)

        blurred = ops.image.gaussian_blur(x, self.kernel_size, drawn["blur_factor"], "channels_last")
        return in_pieces(choose, x, blurred, per_image(drawn["should_apply_blur"], "bool"))


class RandomErasing(Augmentation):
    """Covers a rectangle in some images. Masks and boxes stay as they are.

    Args:
        factor: The range from which each image's chance of being changed is drawn, or its upper end.
        scale: The range of the share of the image that is covered, or its upper end.
        fill_value: What covers it: a number, one for each channel, or None for noise.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> erase = layers.RandomErasing((1, 1), scale=(0.25, 0.25), fill_value=0)
        >>> float(ops.sum(erase(np.ones((4, 4, 1)))))
        12.0
    """

    def __init__(
        self,
        factor: Any = 1.0,
        scale: Any = (0.02, 0.33),
        fill_value: Any = None,
        value_range: Any = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.factor, self.scale = share_range("factor", factor), share_range("scale", scale)
        self.fill_value, self.value_range = fill_value, pixel_range(value_range)
        for value in () if fill_value is None else np.ravel(fill_value):
            checks.number("fill_value", value)

    def _draw(self, draws: Draws) -> Drawn:
        if self.fill_value is None:
            fill = np.interp(draws.shared(draws.height, draws.width, draws.channels), (0, 1), self.value_range)
        elif (fill := np.clip(self.fill_value, *self.value_range)).size not in (1, draws.channels):
            raise ValueError(f"expected a fill_value for each of {draws.channels} channels, got {self.fill_value}")
        covered = draws.rectangles(*(ops.sqrt(draws.uniform(self.scale)) for _ in range(2)))
        return {"apply_erasing": draws.chance(self.factor), "batch_masks": covered, "fill_value": fill}

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        fill, is_covered = (
            as_tensor(drawn["fill_value"], x.dtype),
            per_image(drawn["apply_erasing"], "bool") & drawn["batch_masks"],
        )
        return in_pieces(lambda images, where: ops.where(where, fill, images), x, is_covered)
