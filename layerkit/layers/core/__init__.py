"""Inputs, Dense and wrappers."""

from layerkit.layers.core import dense, einsum_dense, embedding, inputs, masking, passing, time_distributed
from layerkit.layers.core.dense import *
from layerkit.layers.core.einsum_dense import *
from layerkit.layers.core.embedding import *
from layerkit.layers.core.inputs import *
from layerkit.layers.core.masking import *
from layerkit.layers.core.passing import *
from layerkit.layers.core.time_distributed import *

__all__: list[str] = []
__all__ += dense.__all__
__all__ += einsum_dense.__all__
__all__ += embedding.__all__
__all__ += inputs.__all__
__all__ += masking.__all__
__all__ += passing.__all__
__all__ += time_distributed.__all__
