"""Layers that add noise in training, and do nothing at inference."""

from collections.abc import Sequence
from typing import Any

from layerkit import random
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.layer import Layer

__all__ = ["Dropout"]


class Dropout(Layer):
    """Zeros a share `rate` of the elements and scales the rest up. Where `noise_shape` has a 1, a whole axis goes."""

    supports_masking = True
    _casts_integers = True

    def __init__(
        self, rate: float, noise_shape: Sequence[int | None] | None = None, seed: int | None = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.rate, self.noise_shape, self.seed = checks.number("rate", rate, 0, 1), noise_shape, seed
        self.seed_generator = random.SeedGenerator(seed)

    def call(self, inputs: Tensor, training: bool = False) -> Tensor:
        return random.dropout(inputs, self.rate, self.noise_shape, self.seed_generator) if training else inputs

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape
