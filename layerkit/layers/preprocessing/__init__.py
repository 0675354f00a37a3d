"""From text, numbers and images to what a network takes."""

from layerkit.layers.preprocessing import (
    discretization,
    encoding,
    hashing,
    images,
    lookup,
    pipeline,
    scaling,
    sound,
    text,
)
from layerkit.layers.preprocessing.discretization import *
from layerkit.layers.preprocessing.encoding import *
from layerkit.layers.preprocessing.hashing import *
from layerkit.layers.preprocessing.images import *
from layerkit.layers.preprocessing.lookup import *
from layerkit.layers.preprocessing.pipeline import *
from layerkit.layers.preprocessing.scaling import *
from layerkit.layers.preprocessing.sound import *
from layerkit.layers.preprocessing.text import *

__all__: list[str] = []
__all__ += discretization.__all__
__all__ += encoding.__all__
__all__ += hashing.__all__
__all__ += images.__all__
__all__ += lookup.__all__
__all__ += pipeline.__all__
__all__ += scaling.__all__
__all__ += sound.__all__
__all__ += text.__all__
