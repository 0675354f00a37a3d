"""Layers that choose a bin by a hash, and so need no vocabulary. The bins are Keras's."""

from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit.autodiff.symbolic import Shape
from layerkit.layers.base.structures import is_shape
from layerkit.layers.preprocessing.adapting import host_array, whole_numbers
from layerkit.layers.preprocessing.encoding import Binning
from layerkit.layers.preprocessing.fingerprints import checked_salt, crossed, fingerprint

__all__ = ["Hashing", "HashedCrossing"]


def _hashable(values: Any) -> np.ndarray:
    array = host_array(values)
    return array if array.dtype.kind in "biuOUST" else whole_numbers(array)


class Hashed(Binning):
    """Bins by a hash.

    Args:
        num_bins: The number of bins.
    """

    def __init__(self, num_bins: int, output_mode: str, sparse: bool, **kwargs: Any) -> None:
        dtype = kwargs.get("dtype") or ("int64" if output_mode == "int" else None)
        super().__init__(output_mode, sparse, **{**kwargs, "dtype": dtype, "autocast": False})
        self.num_bins = checks.integer("num_bins", num_bins)
        if output_mode == "int" and self.dtype not in ("int32", "int64"):
            raise ValueError(f"output_mode='int' needs the dtype int32 or int64, got {self.dtype}")

    def _depth(self) -> int:
        return self.num_bins

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "autocast"}


class Hashing(Hashed):
    """Puts each string or integer in one of `num_bins` bins, by FarmHash.

    Args:
        mask_value: A value that stands for padding, and has bin 0 to itself.
        salt: An integer or two. The hash is then SipHash with that key.

    Shapes:
        Any shape to the same, or for vectors as in `CategoryEncoding`.

    Examples:
        >>> layers.Hashing(50, mask_value="")(["cat", "dog", "cat", ""]).tolist()
        [29, 27, 29, 0]
    """

    def __init__(
        self,
        num_bins: int,
        mask_value: Any = None,
        salt: Any = None,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(num_bins, output_mode, sparse, **kwargs)
        self.mask_value, self.salt = mask_value, checked_salt(salt)

    def _bins(self, inputs: Any) -> np.ndarray:
        values, mask = _hashable(inputs), self.mask_value
        masks = (mask, mask.encode()) if isinstance(mask, str) else (mask,)
        first = int(mask is not None and self.num_bins > 1)
        bins = [
            0 if value in masks else first + fingerprint(value, self.salt) % (self.num_bins - first)
            for value in values.reshape(-1).tolist()
        ]
        return np.array(bins, "int64").reshape(values.shape)


class HashedCrossing(Hashed):
    """Puts each combination of two or more features, strings or integers, in one of `num_bins` bins.

    Args:
        output_mode: "int" or "one_hot".

    Shapes:
        A list of `(batch,)` or of `(batch, 1)` to that shape, or for "one_hot" to `(batch, num_bins)`.

    Examples:
        >>> colors, sizes = np.array(["red", "red", "blue"]), np.array([1, 2, 1])
        >>> layers.HashedCrossing(100)([colors, sizes]).tolist()
        [4, 33, 73]
    """

    _modes = ("int", "one_hot")

    def __init__(self, num_bins: int, output_mode: str = "int", sparse: bool = False, **kwargs: Any) -> None:
        super().__init__(num_bins, output_mode, sparse, **kwargs)

    def _convert_input(self, value: Any) -> Any:
        return list(map(self._convert, map(host_array, value))) if isinstance(value, (list, tuple)) else value

    def _bins(self, inputs: Any) -> np.ndarray:
        self.compute_output_shape(nest.map_leaves(np.shape, inputs))
        features = list(map(host_array, inputs))
        if any(feature.dtype.kind == "f" for feature in features):
            raise ValueError("expected integers or strings, got floats. Put them in bins first, with Discretization")
        rows = zip(*(feature.reshape(-1).tolist() for feature in features), strict=True)
        return np.array([crossed(row) % self.num_bins for row in rows], "int64").reshape(features[0].shape)

    def compute_output_shape(self, input_shape: Any) -> Shape:
        if is_shape(input_shape) or not isinstance(input_shape, (list, tuple)) or len(input_shape) < 2:
            raise ValueError(f"expected a list of two or more features, got {input_shape}")
        shapes = [tuple(shape) for shape in input_shape]
        known = {shape[:1] for shape in shapes} - {(None,)}
        if len(known) > 1 or len(set(map(len, shapes))) > 1 or any(shape[1:] not in ((), (1,)) for shape in shapes):
            raise ValueError(f"expected features of one shape, (batch,) or (batch, 1), got {shapes}")
        return super().compute_output_shape(shapes[0])
