"""Keras's API for convolutional networks."""

from layerkit import backend, ops
from layerkit.autodiff.tape import GradientTape, jvp

__all__ = ["backend", "ops", "GradientTape", "jvp"]
