"""Layers over images, and over the masks, boxes and labels that go with them."""

from layerkit.layers.preprocessing.images import colors, filters, framing, histograms, mixing, policies, warps
from layerkit.layers.preprocessing.images.colors import *
from layerkit.layers.preprocessing.images.filters import *
from layerkit.layers.preprocessing.images.framing import *
from layerkit.layers.preprocessing.images.histograms import *
from layerkit.layers.preprocessing.images.mixing import *
from layerkit.layers.preprocessing.images.policies import *
from layerkit.layers.preprocessing.images.warps import *

__all__: list[str] = []
__all__ += colors.__all__
__all__ += filters.__all__
__all__ += framing.__all__
__all__ += histograms.__all__
__all__ += mixing.__all__
__all__ += policies.__all__
__all__ += warps.__all__
