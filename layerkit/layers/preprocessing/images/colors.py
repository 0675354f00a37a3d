"""Layers that change colours at random. Each is one or more rows of a table of adjustments."""

from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.preprocessing.images import tones
from layerkit.layers.preprocessing.images.base import Augmentation, Drawn, per_image
from layerkit.layers.preprocessing.images.draws import Draws, Range, pair, pixel_range, share_range, signed_range
from layerkit.layers.preprocessing.pieces import FOR_LONG_CHAINS, in_pieces

__all__ = [
    "RandomBrightness", "RandomContrast", "RandomSaturation", "RandomHue", "RandomColorDegeneration", "RandomSharpness",
    "RandomPosterization", "RandomInvert", "RandomGrayscale", "Solarization", "RandomColorJitter",
]  # fmt: skip


class Adjustment(NamedTuple):
    key: str  # of the amounts in a transformation
    read: Callable[[str, Any], Any]  # checks an argument, and gives its range
    draw: Callable[[Draws, Any], Tensor]
    apply: Callable[[Tensor, Tensor, float, float], Tensor]


def _either_way(argument: str, factor: Any) -> Range:
    less, more = pair(argument, factor if isinstance(factor, (list, tuple)) else (factor, factor), 0)
    return checks.number(argument, less, 0, 1), more


def _lenient_shares(argument: str, factor: Any) -> Range:
    return share_range(argument, factor, -1)  # Keras saves one number as a range about 0


def _bits(argument: str, factor: Any) -> Range:
    fewest, most = sorted(checks.integers(argument, factor, 2))
    checks.number(argument, most, 1, 8)
    return fewest, most


_BRIGHTNESS = Adjustment("brightness", signed_range, Draws.uniform, tones.brighten)
_CONTRAST = Adjustment(
    "contrast_factor", _either_way, lambda d, f: d.uniform((1 - f[0], 1 + f[1])), tones.stretch_contrast
)
_SATURATION = Adjustment("saturation", _lenient_shares, Draws.uniform, tones.saturate)
_HUE = Adjustment("hue", share_range, lambda d, f: d.signed(f) / 2, tones.turn_hue)
_FADING = Adjustment("fading", _lenient_shares, Draws.uniform, tones.fade)
_SHARPNESS = Adjustment("sharpness", share_range, Draws.uniform, tones.sharpen)
_BITS = Adjustment("bits", _bits, lambda d, f: ops.floor(d.uniform((f[0], f[1] + 1))), tones.posterize)
_INVERSION = Adjustment("inversion", share_range, Draws.chance, tones.invert)
_GRAY = Adjustment("gray", lambda name, f: checks.number(name, f, 0, 1), lambda d, f: d.chance((f, f)), tones.gray)
_ADDITION = Adjustment("addition", share_range, Draws.uniform, tones.brighten)
_THRESHOLD = Adjustment("threshold", share_range, Draws.uniform, tones.solarize)


class ColorChange(Augmentation):
    """Applies adjustments in turn, each by an amount that is drawn for each image."""

    _table: ClassVar[dict[str, Adjustment]]  # by the argument that sets it

    def _describe(self, value_range: Any, **factors: Any) -> None:
        self.value_range = pixel_range(value_range)
        for name, factor in factors.items():
            is_left_out = factor is None and len(factors) > 1
            setattr(self, name, None if is_left_out else self._table[name].read(name, factor))

    def _steps(self) -> list[tuple[Adjustment, Any]]:
        return [(step, getattr(self, name)) for name, step in self._table.items() if getattr(self, name) is not None]

    def _draw(self, draws: Draws) -> Drawn:
        return {step.key: step.draw(draws, bounds)[:, None, None, None] for step, bounds in self._steps()}

    def _change(self, x: Tensor, drawn: Drawn, is_mask: bool) -> Tensor:
        steps = [step for step, _ in self._steps()]

        def adjust(images: Tensor, *amounts: Tensor) -> Tensor:
            for step, amount in zip(steps, amounts, strict=True):
                images = step.apply(images, amount, *self.value_range)
            return images

        return in_pieces(adjust, x, *(per_image(drawn[step.key], x.dtype) for step in steps), at_once=FOR_LONG_CHAINS)


class OneChange(ColorChange):
    def __init__(
        self,
        factor: Any,
        value_range: Any = (0, 255),
        data_format: str | None = None,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe(value_range, factor=factor)


class RandomBrightness(ColorChange):
    """Makes each image lighter or darker.

    Args:
        factor: The range of what is added, as a share of `value_range`, or one number for either sign.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> layers.RandomBrightness((0.25, 0.25), value_range=(0, 100))([[[10, 50, 90]]]).tolist()
        [[[35.0, 75.0, 100.0]]]
    """

    _table: ClassVar = {"factor": _BRIGHTNESS}

    def __init__(self, factor: Any, value_range: Any = (0, 255), seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self._describe(value_range, factor=factor)


class RandomContrast(ColorChange):
    """Scales each channel's distance from its mean in that image.

    Args:
        factor: `(lower, upper)` for a scale from `1 - lower` to `1 + upper`, or one number for both.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> row = np.array([40, 50, 60]).reshape(1, 3, 1)
        >>> dark, middle, light = layers.RandomContrast(0.5)(row)[0, :, 0].tolist()
        >>> middle, 55 <= light <= 65
        (50.0, True)
    """

    _table: ClassVar = {"factor": _CONTRAST}

    def __init__(self, factor: Any, value_range: Any = (0, 255), seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self._describe(value_range, factor=factor)


class RandomSaturation(OneChange):
    """Makes the colours of each RGB image weaker or stronger.

    Args:
        factor: The range of the level, or its upper end: 0 leaves no colour, 0.5 changes nothing, and 1 is pure colour.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> layers.RandomSaturation((1, 1))([[[200, 150, 100]]]).tolist()
        [[[200.0, 100.0, 0.0]]]
    """

    _table: ClassVar = {"factor": _SATURATION}


class RandomHue(OneChange):
    """Turns the colours of each RGB image round the colour wheel, in either direction.

    Args:
        factor: The range of the turn, or its upper end. At 1 each colour becomes its opposite.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> layers.RandomHue((1, 1))([[[255, 0, 0]]]).tolist()
        [[[0.0, 255.0, 255.0]]]
    """

    _table: ClassVar = {"factor": _HUE}


class RandomColorDegeneration(OneChange):
    """Fades each RGB image towards gray.

    Args:
        factor: The range of the share of the way, or its upper end.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> np.round(layers.RandomColorDegeneration((0.5, 0.5))([[[100, 0, 0]]]).numpy()).tolist()
        [[[65.0, 15.0, 15.0]]]
    """

    _table: ClassVar = {"factor": _FADING}


class RandomSharpness(OneChange):
    """Smooths or sharpens each image.

    Args:
        factor: The range of the level, or its upper end: 0 smooths, 0.5 changes nothing, and 1 sharpens.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> edge = np.array([13, 26]).reshape(1, 2, 1)
        >>> np.round(layers.RandomSharpness((1, 1))(edge).numpy()).ravel().tolist()
        [10.0, 29.0]
    """

    _table: ClassVar = {"factor": _SHARPNESS}


class RandomPosterization(OneChange):
    """Keeps only the highest of each value's 8 bits.

    Args:
        factor: How many, from 1 to 8, or the fewest and the most to draw from for each image.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> layers.RandomPosterization(2)([[[50, 100, 255]]]).tolist()
        [[[0.0, 64.0, 192.0]]]
    """

    _table: ClassVar = {"factor": _BITS}


class RandomInvert(ColorChange):
    """Turns some images into their negatives.

    Args:
        factor: The range from which each image's chance of being changed is drawn, or its upper end.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> layers.RandomInvert((1, 1))([[[0, 55, 255]]]).tolist()
        [[[255.0, 200.0, 0.0]]]
    """

    _table: ClassVar = {"factor": _INVERSION}

    def __init__(
        self,
        factor: Any = 1.0,
        value_range: Any = (0, 255),
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe(value_range, factor=factor)


class RandomGrayscale(ColorChange):
    """Turns some RGB images gray. They keep their three channels.

    Args:
        factor: Each image's chance of being changed.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> np.round(layers.RandomGrayscale(1)([[[100, 0, 0]]]).numpy()).tolist()
        [[[30.0, 30.0, 30.0]]]
    """

    _table: ClassVar = {"factor": _GRAY}

    def __init__(
        self, factor: float = 0.5, data_format: str | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        self._describe((0, 255), factor=factor)


class Solarization(ColorChange):
    """Lightens each image, and then inverts the values that reach a threshold.

    Args:
        addition_factor: The range of what is added, as a share of `value_range`, or its upper end.
        threshold_factor: Likewise for the threshold. At 0 every value is inverted.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> layers.Solarization(threshold_factor=(0.5, 0.5))([[[10, 100, 200]]]).tolist()
        [[[10.0, 100.0, 55.0]]]
    """

    _table: ClassVar = {"addition_factor": _ADDITION, "threshold_factor": _THRESHOLD}

    def __init__(
        self,
        addition_factor: Any = 0.0,
        threshold_factor: Any = 0.0,
        value_range: Any = (0, 255),
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, **kwargs)
        self._describe(value_range, addition_factor=addition_factor, threshold_factor=threshold_factor)


class RandomColorJitter(ColorChange):
    """Changes brightness, contrast, saturation and hue in turn, and is faster than the four layers.

    Args:
        brightness_factor: The `factor` of `RandomBrightness`. None leaves a step out.
        contrast_factor: That of `RandomContrast`.
        saturation_factor: That of `RandomSaturation`.
        hue_factor: That of `RandomHue`.

    Shapes:
        One image, a batch or a dict of "images", to the same.

    Examples:
        >>> jitter = layers.RandomColorJitter((0, 100), brightness_factor=(0.25, 0.25), hue_factor=(1, 1))
        >>> jitter([[[64, 0, 0]]]).tolist()
        [[[25.0, 89.0, 89.0]]]
    """

    _table: ClassVar = {
        "brightness_factor": _BRIGHTNESS,
        "contrast_factor": _CONTRAST,
        "saturation_factor": _SATURATION,
        "hue_factor": _HUE,
    }

    def __init__(
        self,
        value_range: Any = (0, 255),
        brightness_factor: Any = None,
        contrast_factor: Any = None,
        saturation_factor: Any = None,
        hue_factor: Any = None,
        seed: int | None = None,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(seed, data_format, **kwargs)
        factors = brightness_factor, contrast_factor, saturation_factor, hue_factor
        self._describe(value_range, **dict(zip(self._table, factors, strict=True)))
