"""Layers that add noise in training, and do nothing at inference."""

import math
from collections.abc import Sequence
from typing import Any

from layerkit import ops, random
from layerkit._common import checks
from layerkit._common.settings import standardize_data_format
from layerkit._common.tunable import between
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.activation import Pointwise
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.scheduled import Scheduled, Setting

__all__ = [
    "Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", "AlphaDropout", "GaussianDropout",
    "GaussianNoise",
]  # fmt: skip

_SELU_FLOOR = -1.7580993408473766  # what SELU tends to far below zero


class Noise(Scheduled, Pointwise):
    """The base of the layers that add noise. A subclass defines `_disturb`.

    Args:
        rate: The share to drop, from 0 to 1, or a `Variable` that holds it.
        noise_shape: The shape of the draw. Where it has a 1, a whole axis goes together; None is the input's size.
        seed: An integer that fixes the draws.
        data_format: "channels_last", or "channels_first" for `(batch, channels, *size)`. None takes the global setting.
    """

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed, self.seed_generator = seed, random.SeedGenerator(seed)

    def _disturb(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self._disturb(inputs) if training else inputs


def _noise_shape(shape: Any) -> tuple[int | None, ...]:
    if not isinstance(shape, (list, tuple)):
        raise ValueError(f"noise_shape must be a tuple of sizes and None, got {shape!r}")
    return tuple(None if size is None else checks.integer("each size of noise_shape", size) for size in shape)


class Dropout(Noise):
    """In training, zeros a share of the elements and scales the rest up, so that the mean stays.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> x, layer = np.ones((1, 100)), layers.Dropout(0.5)
        >>> np.unique(layer(x, training=True)).tolist(), np.unique(layer(x)).tolist()
        ([0.0, 2.0], [1.0])
    """

    rate = Setting(between(0, 1))

    def __init__(
        self, rate: Any, noise_shape: Sequence[int | None] | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, **kwargs)
        self.rate, self.noise_shape = rate, None if noise_shape is None else _noise_shape(noise_shape)

    def _disturb(self, x: Tensor) -> Tensor:
        return random.dropout(x, self._now("rate"), self.noise_shape, self.seed_generator)


class SpatialDropout(Dropout):
    def _drop_whole_channels(self, rank: int, data_format: str) -> None:
        places = (1,) * rank
        self.noise_shape = (None, None, *places) if data_format == "channels_first" else (None, *places, None)
        self.input_spec = InputSpec(ndim=rank + 2)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name not in ("noise_shape", "trainable")}


class SpatialDropout1D(SpatialDropout):
    """`Dropout` of whole channels of a sequence, for neighbouring steps that are much alike.

    Shapes:
        `(batch, steps, channels)`, which the output keeps.

    Examples:
        >>> y = layers.SpatialDropout1D(0.5)(np.ones((1, 2, 100)), training=True)
        >>> y[0, 0].tolist() == y[0, 1].tolist()
        True
    """

    def __init__(
        self, rate: Any, seed: int | None = None, name: str | None = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(rate, None, seed, name=name, dtype=dtype, **kwargs)
        self._drop_whole_channels(1, "channels_last")


class SpatialDropoutND(SpatialDropout):
    rank: int

    def __init__(
        self,
        rate: Any,
        data_format: str | None = None,
        seed: int | None = None,
        name: str | None = None,
        dtype: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(rate, None, seed, name=name, dtype=dtype, **kwargs)
        self.data_format = standardize_data_format(data_format)
        self._drop_whole_channels(self.rank, self.data_format)


class SpatialDropout2D(SpatialDropoutND):
    """`Dropout` of whole channels of an image.

    Shapes:
        `(batch, height, width, channels)`, which the output keeps.

    Examples:
        >>> y = layers.SpatialDropout2D(0.5)(np.ones((1, 3, 3, 100)), training=True)
        >>> np.unique(ops.sum(y, axis=(1, 2))).tolist()  # all 9 pixels, or none
        [0.0, 18.0]
    """

    rank = 2


class SpatialDropout3D(SpatialDropoutND):
    """`Dropout` of whole channels of a volume.

    Shapes:
        `(batch, depth, height, width, channels)`, which the output keeps.

    Examples:
        >>> y = layers.SpatialDropout3D(0.5)(np.ones((1, 2, 2, 2, 100)), training=True)
        >>> np.unique(ops.sum(y, axis=(1, 2, 3))).tolist()  # all 8 voxels, or none
        [0.0, 16.0]
    """

    rank = 3


class AlphaDropout(Dropout):
    """Dropout for SELU networks: it keeps a mean of 0 and a variance of 1.

    Args:
        rate: The share to drop, from 0 to below 1, or a `Variable` that holds it.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> x = np.random.default_rng(0).normal(size=(100, 100))
        >>> round(float(ops.std(layers.AlphaDropout(0.2)(x, training=True))), 1)
        1.0
    """

    rate = Setting(checks.fraction)

    def __init__(
        self, rate: Any, noise_shape: Sequence[int | None] | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(rate, noise_shape, seed, **kwargs)

    def _disturb(self, x: Tensor) -> Tensor:
        floored = ops.where(super()._disturb(ops.ones_like(x)) > 0, x, _SELU_FLOOR)
        rate = self._now("rate")
        return (floored - rate * _SELU_FLOOR) / math.sqrt((1 - rate) * (1 + rate * _SELU_FLOOR**2))


class GaussianDropout(Noise):
    """In training, multiplies by normal noise with a mean of 1 and a variance of `rate / (1 - rate)`.

    Args:
        rate: From 0 to below 1, or a `Variable` that holds it. The variance is that of `Dropout(rate)`.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> y = layers.GaussianDropout(0.2)(np.ones((100, 100)), training=True)
        >>> round(float(ops.mean(y)), 1), round(float(ops.std(y)), 1)
        (1.0, 0.5)
    """

    rate = Setting(checks.fraction)

    def __init__(self, rate: Any, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.rate = rate

    def _disturb(self, x: Tensor) -> Tensor:
        rate = self._now("rate")
        return x * random.normal(x.shape, 1.0, math.sqrt(rate / (1 - rate)), x.dtype, self.seed_generator)


class GaussianNoise(Noise):
    """In training, adds normal noise with a mean of 0.

    Args:
        stddev: The noise's standard deviation, or a `Variable` that holds it.

    Shapes:
        Any shape, which the output keeps.

    Examples:
        >>> x, layer = np.zeros((100, 100)), layers.GaussianNoise(0.5)
        >>> round(float(ops.std(layer(x, training=True))), 1), float(ops.std(layer(x)))
        (0.5, 0.0)
    """

    stddev = Setting(between(0))

    def __init__(self, stddev: Any, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.stddev = stddev

    def _disturb(self, x: Tensor) -> Tensor:
        return x + random.normal(x.shape, 0.0, self._now("stddev"), x.dtype, self.seed_generator)
