"""Cells, and the loops that run them."""

from layerkit.layers.recurrent import cells, conv_lstm, rnn, standard
from layerkit.layers.recurrent.cells import *
from layerkit.layers.recurrent.conv_lstm import *
from layerkit.layers.recurrent.rnn import *
from layerkit.layers.recurrent.standard import *

__all__: list[str] = []
__all__ += cells.__all__
__all__ += conv_lstm.__all__
__all__ += rnn.__all__
__all__ += standard.__all__
