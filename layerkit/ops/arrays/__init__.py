"""The rest of NumPy."""

from layerkit.ops.arrays import (
    complex_numbers,
    contractions,
    creation,
    elementary,
    scattering,
    sorting,
    special,
    splitting,
    statistics,
)
from layerkit.ops.arrays.complex_numbers import *
from layerkit.ops.arrays.contractions import *
from layerkit.ops.arrays.creation import *
from layerkit.ops.arrays.elementary import *
from layerkit.ops.arrays.scattering import *
from layerkit.ops.arrays.sorting import *
from layerkit.ops.arrays.special import *
from layerkit.ops.arrays.splitting import *
from layerkit.ops.arrays.statistics import *

__all__: list[str] = []
__all__ += complex_numbers.__all__
__all__ += contractions.__all__
__all__ += creation.__all__
__all__ += elementary.__all__
__all__ += scattering.__all__
__all__ += sorting.__all__
__all__ += special.__all__
__all__ += splitting.__all__
__all__ += statistics.__all__
