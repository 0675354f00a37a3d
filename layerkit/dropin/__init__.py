"""Running a script that was written for Keras, with no edit."""

from layerkit.dropin.imports import replace_keras

__all__ = ["replace_keras"]
