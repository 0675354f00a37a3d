"""Preprocessing that scales numbers: by constants, or by the statistics of the data."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import nest, settings
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend.frozen import frozen
from layerkit.layers.activation import Pointwise
from layerkit.layers.base.calling import blaming
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.weighted import known_size
from layerkit.layers.normalization.sample import distinct_axes
from layerkit.layers.preprocessing.adapting import batches_of, host_array
from layerkit.ops.basic.core import as_tensor

__all__ = ["Rescaling", "Normalization"]

_CHUNK = 1 << 20  # elements that `adapt` holds in float64 at a time


def _numbers(argument: str, value: Any) -> np.ndarray:
    if (array := host_array(value)).dtype.kind not in "iuf" or not np.isfinite(array).all():
        raise ValueError(f"{argument} must be a finite number or an array of them, got {value!r:.100}")
    return array.copy()


class Rescaling(Pointwise):
    """Computes `inputs * scale + offset`, in floats.

    Args:
        scale: A number, or one for each channel.
        offset: Likewise.

    Shapes:
        Any shape to the same.

    Examples:
        >>> layers.Rescaling(1 / 128, offset=-1)(np.array([0, 64, 192], "uint8")).tolist()
        [-1.0, -0.5, 0.5]
    """

    def __init__(self, scale: Any, offset: Any = 0.0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if isinstance(scale, Variable) or isinstance(offset, Variable):
            raise ValueError("scale and offset are fixed, and would not follow a variable. Set layer.scale instead")
        self.scale, self.offset = _numbers("scale", scale).tolist(), _numbers("offset", offset).tolist()

    def _fitted(self, value: Any, x: Tensor) -> Any:
        if not isinstance(value, list):
            return value
        factor = as_tensor(value, x.dtype)
        if settings.image_data_format() == "channels_first" and x.ndim > 2:
            factor = ops.reshape(factor, (*factor.shape, *[1] * (3 - factor.ndim)))
        if any(size not in (1, full) for size, full in zip(factor.shape[::-1], x.shape[::-1], strict=False)):
            raise ValueError(f"expected a scale and an offset that broadcast to shape {x.shape}, got {factor.shape}")
        return factor

    def call(self, inputs: Tensor) -> Tensor:
        y = inputs * self._fitted(self.scale, inputs)
        return y + self._fitted(self.offset, inputs) if self.offset else y


class Normalization(Pointwise):
    """Computes `(inputs - mean) / sqrt(variance)`. Give it both, or call `adapt`.

    A column that never varied is only centred: its variance counts as 1.

    Args:
        axis: The axis or axes along which each index has its own statistics. With None there is one of each.
        mean: A number, or an array of the shape of those axes.
        variance: Likewise.
        invert: Whether to undo the normalisation instead.

    Shapes:
        Any shape to the same.

    Examples:
        >>> normalize = layers.Normalization()
        >>> normalize.adapt([[0, 5], [4, 5]])
        >>> normalize([[6, 7]]).tolist()
        [[2.0, 2.0]]
    """

    def __init__(
        self, axis: Any = -1, mean: Any = None, variance: Any = None, invert: bool = False, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.axis, self.invert = () if axis is None else tuple(nest.flatten(axis)), invert
        if (mean is None) != (variance is None):
            raise ValueError(f"expected both mean and variance or neither, got mean={mean}, variance={variance}")
        self._given = None if mean is None else (_numbers("mean", mean), _numbers("variance", variance))
        if self._given and (self._given[1] < 0).any():
            raise ValueError(f"variance must not be negative, got {variance}")
        if self._given:
            self._given = self._given[0], np.where(self._given[1] == 0, 1, self._given[1])

    def build(self, input_shape: Shape) -> None:
        rank, kept = len(input_shape), distinct_axes(self.axis, input_shape)
        sizes = {axis - rank: known_size(input_shape, axis, f"values along axis {axis}") for axis in kept}
        shape = tuple(sizes.values())
        if self._given is None:
            self.adapt_mean = self.add_weight(shape, "zeros", trainable=False, name="mean")
            self.adapt_variance = self.add_weight(shape, "ones", trainable=False, name="variance")
            self.count = self.add_weight((), "zeros", "int32", trainable=False, name="count")  # Keras's files have it
        else:
            try:
                given = [
                    each.reshape(shape) if each.size == math.prod(shape) and each.ndim > len(shape) else each
                    for each in self._given
                ]
                self._constants = [np.broadcast_to(each, shape).astype(self.dtype) for each in given]
            except ValueError:
                raise ValueError(f"expected a mean and a variance of shape {shape}, got {self._given}") from None
        self._lined_up = [sizes.get(axis, 1) for axis in range(-rank, 0)] if sizes else []
        self.input_spec = InputSpec(axes=sizes)
        if self._given:
            self._fixed_mean, self._fixed_deviation = frozen(self.mean.numpy()), frozen(self._deviation().numpy())

    @property
    def mean(self) -> Tensor:
        """The mean, shaped to broadcast against an input."""
        return ops.reshape(self._constants[0] if self._given else self.adapt_mean, self._lined_up)

    @property
    def variance(self) -> Tensor:
        """The variance, shaped to broadcast against an input."""
        return ops.reshape(self._constants[1] if self._given else self.adapt_variance, self._lined_up)

    def call(self, inputs: Tensor) -> Tensor:
        mean, deviation = (self._fixed_mean, self._fixed_deviation) if self._given else (self.mean, self._deviation())
        return inputs * deviation + mean if self.invert else (inputs - mean) / deviation

    def _deviation(self) -> Tensor:
        variance = self.variance  # a file may hold zeros
        return ops.maximum(ops.sqrt(ops.where(variance == 0, 1, variance)), settings.epsilon())

    def adapt(self, data: Any) -> None:
        """Takes the mean and the variance of an array, or of a dataset's batches."""
        with blaming(self):
            if self._given is not None:
                raise ValueError("adapt cannot replace the mean and variance that the layer was given")
            count, mean, squares = 0, np.zeros(()), np.zeros(())
            lowest, highest, rounding = np.array(np.inf), np.array(-np.inf), 0.0
            for piece in self._rows(data):
                rows, dtype = piece.astype("float64"), piece.dtype
                # Chan's rule joins the statistics of two parts without losing digits.
                centre = rows.mean(0)
                step, total = centre - mean, count + len(rows)
                squares = squares + np.square(rows - centre).sum(0) + step**2 * (count * len(rows) / total)
                count, mean = total, mean + step * (len(rows) / total)
                lowest, highest = np.minimum(lowest, rows.min(0)), np.maximum(highest, rows.max(0))
                rounding = 2 * float(np.finfo(dtype).eps) if dtype in ("float32", "float64") else 0.0
            if not count:
                raise ValueError("adapt expects at least one sample, got none")
            if count == 1 and len(self._lined_up) == 1 and mean.size > 1:
                raise ValueError(
                    f"adapt got one vector, which along axis={self.axis} is {mean.size} columns of one value each. For"
                    " one column pass axis=None, or give the data a last axis of size 1"
                )
            is_constant = highest - lowest <= rounding * np.abs(mean)
            self._assign_all([self.adapt_mean, self.adapt_variance], [mean, np.where(is_constant, 1, squares / count)])

    def _rows(self, data: Any) -> Iterator[np.ndarray]:
        """The data in pieces, each with all that is averaged over along its first axis."""
        for batch in batches_of(data):
            if (x := host_array(batch)).dtype.kind not in "biuf":
                raise ValueError(f"adapt expects numbers, got {x.dtype} values such as {x.flat[0]!r}")
            if not x.size:
                continue
            self._prepare((x,), {})
            kept, shape = list(self.input_spec.axes), self.adapt_mean.shape
            rows = np.moveaxis(x, kept, range(-len(kept), 0)).reshape(-1, *shape)
            for piece in np.array_split(rows, min(len(rows), math.ceil(rows.size / _CHUNK))):
                if not np.isfinite(piece).all():
                    raise ValueError("adapt expects finite numbers, got NaN or infinity")
                yield piece

    def get_config(self) -> dict[str, Any]:
        mean, variance = (None, None) if self._given is None else (each.tolist() for each in self._given)
        config = super().get_config()
        return config | {"mean": mean, "variance": variance} if "axis" in config else config
