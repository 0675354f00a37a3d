"""VGG with 19 layers of weights."""

from layerkit.applications.vgg16 import decode_predictions, of_depth, preprocess_input

__all__ = ["VGG19", "preprocess_input", "decode_predictions"]

VGG19 = of_depth(19)
