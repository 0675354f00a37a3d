"""Layers that slide a kernel over their input."""

from layerkit.layers.convolutional import convolution, depthwise, locally_connected, sentence
from layerkit.layers.convolutional.convolution import *
from layerkit.layers.convolutional.depthwise import *
from layerkit.layers.convolutional.locally_connected import *
from layerkit.layers.convolutional.sentence import *

__all__: list[str] = []
__all__ += convolution.__all__
__all__ += depthwise.__all__
__all__ += locally_connected.__all__
__all__ += sentence.__all__
