"""Discretization."""

import math
from collections.abc import Mapping
from typing import Any, Self

import numpy as np

from layerkit._common import checks
from layerkit._common.config import deserialize
from layerkit.autodiff.symbolic import is_rehearsal
from layerkit.layers.base.calling import blaming
from layerkit.layers.preprocessing.adapting import batches_of, host_array
from layerkit.layers.preprocessing.encoding import Binning

__all__ = ["Discretization"]


def _quantiles(values: np.ndarray, weights: np.ndarray, shares: np.ndarray) -> np.ndarray:
    order = np.argsort(values)
    ranks = np.cumsum(weights[order])
    return np.interp(shares * ranks[-1], ranks, values[order])


def _numbers(values: Any) -> np.ndarray:
    if (array := host_array(values)).dtype.kind not in "biuf" or np.isnan(array).any():
        raise ValueError(f"expected numbers, and no NaN, which belongs in no bin. Got {array!r:.100}")
    return array


class Discretization(Binning):
    """Puts each number in a bin. A number on a boundary goes in the higher one.

    Args:
        bin_boundaries: The rising numbers between the bins. The first and the last bin have no end.
        num_bins: In their place, how many bins `adapt` is to make, each with as much of the data.
        epsilon: How far, as a share of the data, `adapt` may be from the exact quantiles.

    Shapes:
        Any shape to the same, or for vectors as in `CategoryEncoding`.

    Examples:
        >>> layers.Discretization([18, 65])([7, 18, 40, 80]).tolist()
        [0, 1, 1, 2]
    """

    def __init__(
        self,
        bin_boundaries: Any = None,
        num_bins: int | None = None,
        epsilon: float = 0.01,
        output_mode: str = "int",
        sparse: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(output_mode, sparse, **kwargs)
        if (bin_boundaries is None) == (num_bins is None):
            raise ValueError(f"expected either bin_boundaries or num_bins, got {bin_boundaries} and {num_bins}")
        self.num_bins = None if num_bins is None else checks.integer("num_bins", num_bins)
        self.epsilon = checks.positive("epsilon", epsilon)
        self._boundaries: np.ndarray | None = None
        self.bin_boundaries = bin_boundaries

    @property
    def bin_boundaries(self) -> list[float] | None:
        return None if self._boundaries is None else self._boundaries.tolist()

    @bin_boundaries.setter
    def bin_boundaries(self, values: Any) -> None:
        edges = None if values is None else _numbers(values).astype("float64")
        if edges is not None and (edges.ndim != 1 or (edges[1:] < edges[:-1]).any()):
            raise ValueError(f"bin_boundaries must be a list of rising numbers, got {values!r:.100}")
        self._boundaries = edges

    @property
    def output_dtype(self) -> str:
        return "int32" if self.output_mode == "int" else self.dtype

    def _output_dtype(self, inputs: Any) -> str:
        return self.output_dtype

    def adapt(self, data: Any, steps: int | None = None) -> None:
        """Takes the quantiles of an array, or of the first `steps` batches of a dataset, as the boundaries."""
        with blaming(self):
            if self.num_bins is None:
                raise ValueError("adapt cannot replace the bin_boundaries that the layer was given")
            kept = max(math.ceil(100 / self.epsilon), 100 * self.num_bins)
            values, weights, count = [], [], 0
            for batch in batches_of(data, steps):
                values.append(_numbers(batch).reshape(-1).astype("float64"))
                weights.append(np.ones(len(values[-1])))
                if not np.isfinite(values[-1]).all():
                    raise ValueError("adapt expects finite numbers, got infinity")
                if (count := count + len(values[-1])) > 100 * kept:  # evenly spaced quantiles stand in for the rest
                    weight = np.concatenate(weights)
                    values = [_quantiles(np.concatenate(values), weight, (np.arange(kept) + 0.5) / kept)]
                    weights, count = [np.full(kept, weight.sum() / kept)], kept
            if not count:
                raise ValueError("adapt expects at least one number, got none")
            shares = np.arange(1, self.num_bins) / self.num_bins
            self._boundaries = _quantiles(np.concatenate(values), np.concatenate(weights), shares)

    def _depth(self) -> int:
        return self.num_bins or 0 if self._boundaries is None else len(self._boundaries) + 1

    def _bins(self, inputs: Any) -> np.ndarray:
        if self._boundaries is None and not is_rehearsal():
            raise ValueError("there are no boundaries yet: call adapt first")
        values, edges = _numbers(inputs), np.zeros(0) if self._boundaries is None else self._boundaries
        # In the input's own type, so that 0.1 is not below the boundary 0.1.
        return np.asarray(
            np.searchsorted(edges.astype(values.dtype) if values.dtype.kind == "f" else edges, values, "right")
        )

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "trainable"}  # Keras has none

    @classmethod
    def from_config(cls, config: Mapping[str, Any]) -> Self:
        if config.get("num_bins") is None:
            return super().from_config(config)
        layer = super().from_config({**config, "bin_boundaries": None})
        layer.bin_boundaries = deserialize(config.get("bin_boundaries"))
        return layer

    def load_own_variables(self, store: Mapping[str, Any]) -> None:
        """Keras 2 saved the state of `adapt`, which the boundaries in the config make needless."""
