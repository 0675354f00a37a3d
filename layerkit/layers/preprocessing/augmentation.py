"""Layers that change images at random. They do so unless `training` is False, as it is in `evaluate` and `predict`."""

import math
from collections.abc import Sequence
from typing import Any

from layerkit import ops, random
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.images import ImageLayer, fill_frame
from layerkit.ops.basic.core import as_tensor

__all__ = [
    "RandomFlip", "RandomCrop", "RandomTranslation", "RandomRotation", "RandomZoom", "RandomContrast",
    "RandomBrightness",
]  # fmt: skip

Range = tuple[float, float]


def _pair(argument: str, value: Any, minimum: float = -math.inf, maximum: float = math.inf) -> Range:
    if not isinstance(value, (list, tuple)) or len(value) != 2:
        raise ValueError(f"{argument} must be a pair of numbers, got {value!r}")
    return checks.number(argument, value[0], minimum, maximum), checks.number(argument, value[1], minimum, maximum)


def _range(argument: str, factor: Any) -> Range:
    """The range that a factor stands for: a pair, or a number for either sign."""
    if not isinstance(factor, (list, tuple)):
        factor = (-checks.number(argument, factor, -1, 1), factor)
    first, second = _pair(argument, factor, -1, 1)
    return min(first, second), max(first, second)


class Augmentation(ImageLayer):
    """A subclass defines `_draw`, and `_change` for what was drawn."""

    def __init__(self, seed: int | None = None, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.seed, self.seed_generator = seed, random.SeedGenerator(seed)

    def _uniform(self, x: Tensor, bounds: Range) -> Tensor:
        """A number for each image."""
        return random.uniform((len(x),), *bounds, self.dtype, self.seed_generator)

    def _change(self, x: Tensor, drawn: Any, is_mask: bool) -> Tensor:
        raise NotImplementedError

    def _apply(self, x: Tensor, drawn: Any, is_mask: bool) -> Tensor:
        return x if drawn is None else self._change(x, drawn, is_mask)


class RandomFlip(Augmentation):
    """Mirrors half the images: "horizontal" (left to right), "vertical", or each of the two on its own."""

    def __init__(
        self,
        mode: str = "horizontal_and_vertical",
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self.mode = check_choice("mode", mode, ("horizontal", "vertical", "horizontal_and_vertical"))

    def _draw(self, x: Tensor) -> dict[int, Tensor]:
        axes = [axis for axis, word in ((1, "vertical"), (2, "horizontal")) if word in self.mode]
        return {axis: self._uniform(x, (0, 1))[:, None, None, None] < 0.5 for axis in axes}

    def _change(self, x: Tensor, drawn: dict[int, Tensor], is_mask: bool) -> Tensor:
        for axis, is_flipped in drawn.items():
            x = ops.where(is_flipped, ops.flip(x, axis), x)
        return x


class RandomCrop(Augmentation):
    """Cuts `(height, width)` from a batch at one random place.

    At inference, and for images that are too small, it resizes the largest central window of that shape.
    """

    def __init__(
        self,
        height: int,
        width: int,
        seed: int | None = None,
        data_format: str | None = None,
        name: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, name=name, **kwargs)
        self._set_size(height, width)

    def _draw(self, x: Tensor) -> list[int] | None:
        places = x.shape[1] - self.height + 1, x.shape[2] - self.width + 1
        if min(places) < 1:
            return None
        # A key is random bits that are on the host already, and the same on every rank.
        return [bits % count for bits, count in zip(self.seed_generator.next_key()[:2], places, strict=True)]

    def _apply(self, x: Tensor, drawn: list[int] | None, is_mask: bool) -> Tensor:
        if drawn is None:
            return fill_frame(x, self._size, is_mask)
        top, left = drawn
        return x[:, top : top + self.height, left : left + self.width]


class RandomWarp(Augmentation):
    """An affine map of each image. A subclass's `_draw` returns `_about_centre`."""

    def _describe_reading(self, fill_mode: str, interpolation: str, fill_value: float) -> None:
        self.fill_mode = check_choice("fill_mode", fill_mode, ("reflect", "wrap", "constant", "nearest"))
        self.interpolation = check_choice("interpolation", interpolation, ("nearest", "bilinear"))
        self.fill_value = checks.number("fill_value", fill_value)

    def _about_centre(self, x: Tensor, matrix: Sequence[Any], shift: Sequence[Any] = (0, 0)) -> Tensor:
        """The transforms that read pixel `p` from `matrix @ (p - centre) + centre - shift`, with `p` as `(x, y)`."""
        (a, b, c, d), across, down = matrix, (x.shape[2] - 1) / 2, (x.shape[1] - 1) / 2
        terms = a, b, (1 - a) * across - b * down - shift[0], c, d, (1 - d) * down - c * across - shift[1], 0, 0
        return ops.stack([ops.broadcast_to(as_tensor(term, self.dtype), len(x)) for term in terms], 1)

    def _change(self, x: Tensor, drawn: Tensor, is_mask: bool) -> Tensor:
        interpolation = "nearest" if is_mask else self.interpolation
        return ops.image.affine_transform(x, drawn, interpolation, self.fill_mode, self.fill_value, "channels_last")


class RandomTranslation(RandomWarp):
    """Moves each image down and right by shares of its size. A factor is a range, or a number for either sign."""

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(fill_mode, interpolation, fill_value)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._down, self._across = _range("height_factor", height_factor), _range("width_factor", width_factor)

    def _draw(self, x: Tensor) -> Tensor:
        shift = self._uniform(x, self._across) * x.shape[2], self._uniform(x, self._down) * x.shape[1]
        return self._about_centre(x, (1, 0, 0, 1), shift)


class RandomRotation(RandomWarp):
    """Turns each image anticlockwise by a share of a full turn. `factor` is a range, or a number for either sign."""

    def __init__(
        self,
        factor: Any,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(fill_mode, interpolation, fill_value)
        self.factor = _range("factor", factor)

    def _draw(self, x: Tensor) -> Tensor:
        angle = self._uniform(x, self.factor) * math.tau
        cosine, sine = ops.cos(angle), ops.sin(angle)
        return self._about_centre(x, (cosine, -sine, sine, cosine))


class RandomZoom(RandomWarp):
    """Zooms each image out, or for a negative share in. Without `width_factor` the aspect ratio stays."""

    def __init__(
        self,
        height_factor: Any,
        width_factor: Any = None,
        fill_mode: str = "reflect",
        interpolation: str = "bilinear",
        seed: int | None = None,
        fill_value: float = 0.0,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe_reading(fill_mode, interpolation, fill_value)
        self.height_factor, self.width_factor = height_factor, width_factor
        self._down = _range("height_factor", height_factor)
        self._across = None if width_factor is None else _range("width_factor", width_factor)

    def _draw(self, x: Tensor) -> Tensor:
        down = 1 + self._uniform(x, self._down)
        return self._about_centre(x, (down if self._across is None else 1 + self._uniform(x, self._across), 0, 0, down))


class RandomContrast(Augmentation):
    """Scales each channel's distance from its mean by `1 - lower` to `1 + upper`, and clips to `value_range`.

    `factor` is `(lower, upper)`, or one number for both.
    """

    def __init__(self, factor: Any, value_range: Any = (0, 255), seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.factor = _pair("factor", factor if isinstance(factor, (list, tuple)) else (factor, factor), 0)
        checks.number("factor", self.factor[0], 0, 1)
        self.value_range = tuple(sorted(_pair("value_range", value_range)))

    def _draw(self, x: Tensor) -> Tensor:
        return self._uniform(x, (1 - self.factor[0], 1 + self.factor[1]))[:, None, None, None]

    def _change(self, x: Tensor, drawn: Tensor, is_mask: bool) -> Tensor:
        if is_mask:
            return x
        mean = ops.mean(x, (1, 2), keepdims=True)
        return ops.clip((x - mean) * drawn + mean, *self.value_range)


class RandomBrightness(Augmentation):
    """Adds to each image a share of `value_range`, and clips to it. `factor` is as in `RandomRotation`."""

    def __init__(self, factor: Any, value_range: Any = (0, 255), seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.factor, self.value_range = _range("factor", factor), tuple(sorted(_pair("value_range", value_range)))

    def _draw(self, x: Tensor) -> Tensor:
        return self._uniform(x, self.factor)[:, None, None, None] * (self.value_range[1] - self.value_range[0])

    def _change(self, x: Tensor, drawn: Tensor, is_mask: bool) -> Tensor:
        return x if is_mask else ops.clip(x + drawn, *self.value_range)
