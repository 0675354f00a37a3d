"""Layers that add noise in training, and do nothing at inference."""

import math
from collections.abc import Sequence
from typing import Any

from layerkit import ops, random
from layerkit._common import checks
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.activation import Pointwise
from layerkit.layers.base.input_spec import InputSpec

__all__ = [
    "Dropout", "SpatialDropout1D", "SpatialDropout2D", "SpatialDropout3D", "AlphaDropout", "GaussianDropout",
    "GaussianNoise",
]  # fmt: skip

_SELU_FLOOR = -1.7580993408473766  # what SELU tends to far below zero


class Noise(Pointwise):
    """A subclass defines `_disturb`."""

    def __init__(self, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.seed, self.seed_generator = seed, random.SeedGenerator(seed)

    def _disturb(self, x: Tensor) -> Tensor:
        raise NotImplementedError

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return self._disturb(inputs) if training else inputs


def _below_one(rate: float) -> float:
    if checks.number("rate", rate, 0, 1) == 1:
        raise ValueError("rate must be below 1, got 1")
    return float(rate)


class Dropout(Noise):
    """Zeros a share `rate` of the elements and scales the rest up. Where `noise_shape` has a 1, a whole axis goes."""

    def __init__(
        self, rate: float, noise_shape: Sequence[int | None] | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(seed, **kwargs)
        self.rate, self.noise_shape = checks.number("rate", rate, 0, 1), noise_shape

    def _disturb(self, x: Tensor) -> Tensor:
        return random.dropout(x, self.rate, self.noise_shape, self.seed_generator)


class SpatialDropout(Dropout):
    def _drop_whole_channels(self, rank: int, data_format: str) -> None:
        places = (1,) * rank
        self.noise_shape = (None, None, *places) if data_format == "channels_first" else (None, *places, None)
        self.input_spec = InputSpec(ndim=rank + 2)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name not in ("noise_shape", "trainable")}


class SpatialDropout1D(SpatialDropout):
    """Drops whole channels of `(batch, steps, channels)`."""

    def __init__(
        self, rate: float, seed: int | None = None, name: str | None = None, dtype: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(rate, None, seed, name=name, dtype=dtype, **kwargs)
        self._drop_whole_channels(1, "channels_last")


class SpatialDropoutND(SpatialDropout):
    rank: int

    def __init__(
        self,
        rate: float,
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
    """Drops whole channels of images."""

    rank = 2


class SpatialDropout3D(SpatialDropoutND):
    """Drops whole channels of volumes."""

    rank = 3


class AlphaDropout(Dropout):
    """Dropout for SELU networks: it keeps a mean of 0 and a variance of 1."""

    def __init__(
        self, rate: float, noise_shape: Sequence[int | None] | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(_below_one(rate), noise_shape, seed, **kwargs)

    def _disturb(self, x: Tensor) -> Tensor:
        floored = ops.where(super()._disturb(ops.ones_like(x)) > 0, x, _SELU_FLOOR)
        return (floored - self.rate * _SELU_FLOOR) / math.sqrt((1 - self.rate) * (1 + self.rate * _SELU_FLOOR**2))


class GaussianDropout(Noise):
    """Multiplies by normal noise with the mean and variance of `Dropout(rate)`'s."""

    def __init__(self, rate: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.rate = _below_one(rate)

    def _disturb(self, x: Tensor) -> Tensor:
        return x * random.normal(x.shape, 1.0, math.sqrt(self.rate / (1 - self.rate)), x.dtype, self.seed_generator)


class GaussianNoise(Noise):
    """Adds normal noise."""

    def __init__(self, stddev: float, seed: int | None = None, **kwargs: Any) -> None:
        super().__init__(seed, **kwargs)
        self.stddev = checks.number("stddev", stddev, 0)

    def _disturb(self, x: Tensor) -> Tensor:
        return x + random.normal(x.shape, 0.0, self.stddev, x.dtype, self.seed_generator)
