"""The ranges that random image layers are given, and drawing from them."""

import math
from typing import Any, NamedTuple

import numpy as np

from layerkit import ops, random
from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.matmul.random import random_bits

Range = tuple[float, float]


def pair(argument: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> Range:
    if not isinstance(value, (list, tuple)) or len(value) != 2:
        raise ValueError(f"{argument} must be a pair of numbers, got {value!r}")
    return checks.number(argument, value[0], minimum, maximum), checks.number(argument, value[1], minimum, maximum)


def signed_range(argument: str, factor: Any) -> Range:
    """A pair from -1 to 1, or a number for either sign."""
    if not isinstance(factor, (list, tuple)):
        factor = (-checks.number(argument, factor, -1, 1), factor)
    first, second = pair(argument, factor, -1, 1)
    return min(first, second), max(first, second)


def share_range(argument: str, factor: Any, minimum: float = 0) -> Range:
    """A pair up to 1, or a number for the range from 0 to it."""
    if not isinstance(factor, (list, tuple)):
        factor = (0, checks.number(argument, factor, 0, 1))
    first, second = pair(argument, factor, minimum, 1)
    return min(first, second), max(first, second)


def pixel_range(value_range: Any) -> Range:
    low, high = sorted(pair("value_range", value_range))
    if low == high:
        raise ValueError(f"value_range must be two different numbers, got {value_range!r}")
    return low, high


class Draws(NamedTuple):
    """Random numbers for a batch of images."""

    images: int
    height: int
    width: int
    channels: int
    dtype: str
    seed: random.SeedGenerator

    def uniform(self, bounds: Range = (0, 1), *shape: int) -> Tensor:
        """A number for each image, or an array of this shape."""
        return random.uniform((self.images, *shape), *bounds, self.dtype, self.seed)

    def signed(self, bounds: Range, *shape: int) -> Tensor:
        return self.uniform(bounds, *shape) * ops.sign(self.uniform((-1, 1), *shape))

    def chance(self, bounds: Range) -> Tensor:
        """For each image whether it is chosen, with a probability that is itself drawn from a range."""
        return self.uniform() < sum(bounds) / 2

    def shared(self, *shape: int) -> np.ndarray:
        """Numbers from 0 to 1 for the whole batch. They are on the host, and the same on every rank."""
        return random_bits(self.seed.next_key(), math.prod(shape), np.empty(0)).reshape(shape) / 2**32

    def rectangles(self, heights: Tensor, widths: Tensor) -> Tensor:
        """Booleans `(images, height, width, 1)`, true in a rectangle of these shares of each side, at any place."""

        def span(share: Tensor, size: int) -> Tensor:
            length = ops.round(share * size)[:, None]
            offsets = ops.arange(size, dtype=self.dtype) - ops.floor(self.uniform((0, 1), 1) * (size + 1 - length))
            return (offsets >= 0) & (offsets < length)

        return span(heights, self.height)[:, :, None, None] & span(widths, self.width)[:, None, :, None]
