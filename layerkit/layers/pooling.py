"""Pooling over windows, and over all positions at once."""

import math
from typing import Any, ClassVar

import numpy as np

from layerkit import ops
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.spans import Spans
from layerkit.layers.base.spatial import Spatial, Windowed
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.nn.convolution import channels_last
from layerkit.ops.nn.pooling import global_average, k_max, pool

__all__ = [
    "MaxPooling1D", "MaxPooling2D", "MaxPooling3D", "MaxPool1D", "MaxPool2D", "MaxPool3D", "AveragePooling1D",
    "AveragePooling2D", "AveragePooling3D", "AvgPool1D", "AvgPool2D", "AvgPool3D", "SumPooling1D", "SumPooling2D",
    "SumPooling3D", "GlobalMaxPooling1D", "GlobalMaxPooling2D", "GlobalMaxPooling3D", "GlobalAveragePooling1D",
    "GlobalAveragePooling2D", "GlobalAveragePooling3D", "GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D",
    "GlobalAvgPool1D", "GlobalAvgPool2D", "GlobalAvgPool3D",
]  # fmt: skip


class Pooling(Windowed):
    _own_arguments = ("ignore_border",)
    _divisor: str | None  # as in PoolSpec; None takes the maximum

    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: Any = "valid",
        data_format: str | None = None,
        name: str | None = None,
        *,
        ignore_border: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, name=name, **kwargs)
        self._slide = slide = geometry.pool_sliding(pool_size, self.rank, strides, padding, ignore_border)
        self.pool_size, self.strides, self.padding = slide.window, slide.strides, slide.padding
        self.ignore_border = ignore_border

    def _apply(self, x: Tensor, slide: Sliding) -> Tensor:
        return pool(slide, self._divisor, x, "channels_last")

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sizes = self._slide.output_size(self._sizes(input_shape))
        return self._shape(input_shape[0], sizes, input_shape[self._channel_axis])


class MaxPooling(Pooling):
    _divisor = None

    def _apply_padded(self, x: Tensor, slide: Sliding, inside: np.ndarray) -> Tensor:
        return self._apply(x + np.where(inside, 0, -np.inf)[:, :, None], slide)


class SumPooling(Pooling):
    _divisor = "one"


class AveragePooling(Pooling):
    _own_arguments = ("count_include_pad",)

    def __init__(
        self,
        pool_size: Any = 2,
        strides: Any = None,
        padding: Any = "valid",
        data_format: str | None = None,
        name: str | None = None,
        *,
        count_include_pad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, data_format, name, **kwargs)
        self.count_include_pad = count_include_pad
        self._divisor = "window" if count_include_pad and self.ignore_border else "inside"

    def _apply_padded(self, x: Tensor, slide: Sliding, inside: np.ndarray) -> Tensor:
        if self._divisor == "window":
            return self._apply(x, slide)
        counts = inside[:, slide.axis(0, x.shape[1]).positions()].sum(-1, keepdims=True)
        return pool(slide, "one", x, "channels_last") / np.maximum(counts, 1)


class MaxPooling1D(MaxPooling):
    """`MaxPooling2D` over `(batch, steps, channels)`. A masked sample gives what it would give alone and unpadded."""

    rank = 1


class MaxPooling2D(MaxPooling):
    """The maximum of each window. `strides` defaults to `pool_size`, and `padding` is as in `Conv2D`.

    Padding never wins. `ignore_border=False` keeps the partial windows at the end.
    """

    rank = 2


class MaxPooling3D(MaxPooling):
    """`MaxPooling2D` over three axes."""

    rank = 3


class AveragePooling1D(AveragePooling):
    """`AveragePooling2D` over `(batch, steps, channels)`."""

    rank = 1


class AveragePooling2D(AveragePooling):
    """The mean of each window, which leaves padding out unless `count_include_pad`. Otherwise like `MaxPooling2D`."""

    rank = 2


class AveragePooling3D(AveragePooling):
    """`AveragePooling2D` over three axes."""

    rank = 3


class SumPooling1D(SumPooling):
    """`SumPooling2D` over `(batch, steps, channels)`."""

    rank = 1


class SumPooling2D(SumPooling):
    """The sum of each window. Otherwise like `MaxPooling2D`."""

    rank = 2


class SumPooling3D(SumPooling):
    """`SumPooling2D` over three axes."""

    rank = 3


class GlobalPooling(Spatial):
    _takes_maximum: ClassVar[bool]

    def __init__(self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.keepdims = keepdims

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        x = channels_last(inputs, self.data_format)
        if x.ndim > 3:
            x = ops.reshape(x, (len(x), math.prod(x.shape[1:-1]), x.shape[-1]))
        spans = Spans.of(mask, x.shape) if self._follows(mask) else None
        if self._takes_maximum:
            y = k_max(x, 1, None, None if spans is None else as_tensor(spans.real).data)
        elif spans is None:
            y = global_average(x)
        else:
            y = global_average(spans.aligned(x)) * (x.shape[1] / np.maximum(spans.real.sum(1, keepdims=True), 1))
        shape = self.compute_output_shape(inputs.shape)
        return y if y.shape == shape else ops.reshape(y, shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self._shape(input_shape[0], [1] * self.rank if self.keepdims else (), input_shape[self._channel_axis])


class GlobalMaxPooling1D(GlobalPooling):
    """Each channel's maximum over the steps that are not masked, or 0 if all are."""

    rank, _takes_maximum = 1, True


class GlobalMaxPooling2D(GlobalPooling):
    """Each channel's maximum."""

    rank, _takes_maximum = 2, True


class GlobalMaxPooling3D(GlobalPooling):
    """Each channel's maximum."""

    rank, _takes_maximum = 3, True


class GlobalAveragePooling1D(GlobalPooling):
    """Each channel's mean over the steps that are not masked, or 0 if all are.

    Keras's layer respects a mask too, so `respect_mask` changes nothing here.
    """

    rank, _takes_maximum = 1, False

    def _follows(self, mask: Any) -> bool:
        return mask is not None

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "respect_mask"}


class GlobalAveragePooling2D(GlobalPooling):
    """Each channel's mean."""

    rank, _takes_maximum = 2, False


class GlobalAveragePooling3D(GlobalPooling):
    """Each channel's mean."""

    rank, _takes_maximum = 3, False


MaxPool1D, MaxPool2D, MaxPool3D = MaxPooling1D, MaxPooling2D, MaxPooling3D
AvgPool1D, AvgPool2D, AvgPool3D = AveragePooling1D, AveragePooling2D, AveragePooling3D
GlobalMaxPool1D, GlobalMaxPool2D, GlobalMaxPool3D = GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalMaxPooling3D
GlobalAvgPool1D, GlobalAvgPool2D = GlobalAveragePooling1D, GlobalAveragePooling2D
GlobalAvgPool3D = GlobalAveragePooling3D
