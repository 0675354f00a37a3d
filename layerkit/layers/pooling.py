"""Pooling over windows, over all positions at once, and to a given size."""

import math
from typing import Any, ClassVar

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.masks import bare
from layerkit.layers.base.spans import Spans
from layerkit.layers.base.spatial import Spatial, Windowed
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.nn.convolution import channels_last, restore_format
from layerkit.ops.nn.pooling import global_average, k_max, pool

__all__ = [
    "MaxPooling1D", "MaxPooling2D", "MaxPooling3D", "MaxPool1D", "MaxPool2D", "MaxPool3D", "AveragePooling1D",
    "AveragePooling2D", "AveragePooling3D", "AvgPool1D", "AvgPool2D", "AvgPool3D", "SumPooling1D", "SumPooling2D",
    "SumPooling3D", "GlobalMaxPooling1D", "GlobalMaxPooling2D", "GlobalMaxPooling3D", "GlobalAveragePooling1D",
    "GlobalAveragePooling2D", "GlobalAveragePooling3D", "GlobalMaxPool1D", "GlobalMaxPool2D", "GlobalMaxPool3D",
    "GlobalAvgPool1D", "GlobalAvgPool2D", "GlobalAvgPool3D", "AdaptiveMaxPooling1D", "AdaptiveMaxPooling2D",
    "AdaptiveMaxPooling3D", "AdaptiveAveragePooling1D", "AdaptiveAveragePooling2D", "AdaptiveAveragePooling3D",
]  # fmt: skip


class Pooling(Windowed):
    """The base of the poolings over windows.

    Args:
        pool_size: The window: one integer, or one for each axis.
        strides: How far the window moves. None takes `pool_size`.
        padding: "valid", "same", or any other padding of `Conv2D` that is smaller than the window.
        ignore_border: False keeps the partial windows at the end. It cannot go with padding.
        count_include_pad: Whether padding counts in the mean, as zeros.
    """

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

    def _long_enough(self, lengths: np.ndarray, counts: np.ndarray) -> np.ndarray:
        # A window as long as the padded input is the usual way to pool over a sentence that was made an image.
        if (short := lengths[(lengths > 0) & (counts == 0)]).size:
            raise ValueError(
                f"expected each sample to fill a window of {self.pool_size[0]} steps, got one of {short[0]} without its"
                " padding. Use a global pooling, or padding='same'"
            )
        return counts > 0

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
    """The maximum of each window of steps. A masked sample gives what it would give alone and unpadded.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, channels)`.

    Examples:
        >>> x = np.array([1.0, 5.0, 3.0, 2.0, 9.0]).reshape(1, 5, 1)
        >>> layers.MaxPooling1D(2, padding="same")(x)[0, :, 0].tolist()
        [5.0, 3.0, 9.0]
    """

    rank = 1


class MaxPooling2D(MaxPooling):
    """The maximum of each window of an image. Padding never wins.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, channels)`.

    Examples:
        >>> x = np.arange(16.0).reshape(1, 4, 4, 1)
        >>> layers.MaxPooling2D(2)(x)[0, :, :, 0].tolist()
        [[5.0, 7.0], [13.0, 15.0]]
    """

    rank = 2


class MaxPooling3D(MaxPooling):
    """The maximum of each window of a volume or a video.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, new_depth, new_height, new_width, channels)`.

    Examples:
        >>> layers.MaxPooling3D((1, 2, 2))(np.ones((1, 5, 8, 8, 3))).shape
        (1, 5, 4, 4, 3)
    """

    rank = 3


class AveragePooling1D(AveragePooling):
    """The mean of each window of steps. A masked sample gives what it would give alone and unpadded.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, channels)`.

    Examples:
        >>> x = np.array([1.0, 5.0, 3.0, 1.0, 9.0]).reshape(1, 5, 1)
        >>> layers.AveragePooling1D(2, padding="same")(x)[0, :, 0].tolist()
        [3.0, 2.0, 9.0]
    """

    rank = 1


class AveragePooling2D(AveragePooling):
    """The mean of each window of an image.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, channels)`.

    Examples:
        >>> x = np.arange(16.0).reshape(1, 4, 4, 1)
        >>> layers.AveragePooling2D(2)(x)[0, :, :, 0].tolist()
        [[2.5, 4.5], [10.5, 12.5]]
    """

    rank = 2


class AveragePooling3D(AveragePooling):
    """The mean of each window of a volume or a video.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, new_depth, new_height, new_width, channels)`.

    Examples:
        >>> layers.AveragePooling3D((1, 2, 2))(np.ones((1, 5, 8, 8, 3))).shape
        (1, 5, 4, 4, 3)
    """

    rank = 3


class SumPooling1D(SumPooling):
    """The sum of each window of steps. A masked sample gives what it would give alone and unpadded.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, channels)`.

    Examples:
        >>> x = np.array([1.0, 2.0, 3.0, 4.0]).reshape(1, 4, 1)
        >>> layers.SumPooling1D(2, strides=1)(x)[0, :, 0].tolist()
        [3.0, 5.0, 7.0]
    """

    rank = 1


class SumPooling2D(SumPooling):
    """The sum of each window of an image.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, channels)`.

    Examples:
        >>> layers.SumPooling2D(2, ignore_border=False)(np.ones((1, 3, 3, 1)))[0, :, :, 0].tolist()
        [[4.0, 2.0], [2.0, 1.0]]
    """

    rank = 2


class SumPooling3D(SumPooling):
    """The sum of each window of a volume or a video.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, new_depth, new_height, new_width, channels)`.

    Examples:
        >>> layers.SumPooling3D((1, 2, 2))(np.ones((1, 5, 8, 8, 3))).shape
        (1, 5, 4, 4, 3)
    """

    rank = 3


class GlobalPooling(Spatial):
    """The base of the poolings over all positions.

    Args:
        keepdims: Whether the pooled axes stay, with a size of 1.
    """

    _takes_maximum: ClassVar[bool]

    def __init__(self, data_format: str | None = None, keepdims: bool = False, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.keepdims = keepdims

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        x = channels_last(bare(inputs), self.data_format)
        real = self._spans(mask, inputs.shape).real if self._follows(mask) else None
        if x.ndim > 3:
            real = None if real is None else np.repeat(real, math.prod(x.shape[2:-1]), 1)
            x = ops.reshape(x, (len(x), math.prod(x.shape[1:-1]), x.shape[-1]))
        if self._takes_maximum:
            y = k_max(x, 1, None, None if real is None else as_tensor(real).data)
        elif real is None:
            y = global_average(x)
        else:
            x = Spans.of(as_tensor(real)).aligned(x)  # so that where the padding lies changes no rounding
            y = global_average(x) * (x.shape[1] / np.maximum(real.sum(1, keepdims=True), 1))
        shape = self.compute_output_shape(inputs.shape)
        return y if y.shape == shape else ops.reshape(y, shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return self._shape(input_shape[0], [1] * self.rank if self.keepdims else (), input_shape[self._channel_axis])


class GlobalMaxPooling1D(GlobalPooling):
    """Each channel's maximum over the steps that are not masked, or 0 if all are.

    Shapes:
        `(batch, steps, channels)` to `(batch, channels)`.

    Examples:
        >>> x = layers.Masking()(np.array([[[-3.0], [-1.0], [0.0]]]))
        >>> layers.GlobalMaxPooling1D()(x).tolist()
        [[-1.0]]
    """

    rank, _takes_maximum = 1, True


class GlobalMaxPooling2D(GlobalPooling):
    """Each channel's maximum over an image.

    Shapes:
        `(batch, height, width, channels)` to `(batch, channels)`.

    Examples:
        >>> layers.GlobalMaxPooling2D()(np.arange(8.0).reshape(1, 2, 2, 2)).tolist()
        [[6.0, 7.0]]
    """

    rank, _takes_maximum = 2, True


class GlobalMaxPooling3D(GlobalPooling):
    """Each channel's maximum over a volume.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, channels)`.

    Examples:
        >>> layers.GlobalMaxPooling3D(keepdims=True)(np.ones((1, 4, 4, 4, 3))).shape
        (1, 1, 1, 1, 3)
    """

    rank, _takes_maximum = 3, True


class GlobalAveragePooling1D(GlobalPooling):
    """Each channel's mean over the steps that are not masked, or 0 if all are.

    Args:
        respect_mask: Changes nothing here, since Keras's layer respects a mask too.

    Shapes:
        `(batch, steps, channels)` to `(batch, channels)`.

    Examples:
        >>> x = layers.Masking()(np.array([[[2.0], [4.0], [0.0]]]))
        >>> layers.GlobalAveragePooling1D()(x).tolist()
        [[3.0]]
    """

    rank, _takes_maximum = 1, False

    def compute_mask(self, inputs: Any, mask: Any = None) -> None:
        """The mask is used up."""

    def _departs_from_keras(self, mask: Any) -> bool:
        return False

    def _follows(self, mask: Any) -> bool:
        return mask is not None

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "respect_mask"}


class GlobalAveragePooling2D(GlobalPooling):
    """Each channel's mean over an image.

    Shapes:
        `(batch, height, width, channels)` to `(batch, channels)`.

    Examples:
        >>> layers.GlobalAveragePooling2D()(np.arange(8.0).reshape(1, 2, 2, 2)).tolist()
        [[3.0, 4.0]]
    """

    rank, _takes_maximum = 2, False


class GlobalAveragePooling3D(GlobalPooling):
    """Each channel's mean over a volume.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, channels)`.

    Examples:
        >>> layers.GlobalAveragePooling3D(keepdims=True)(np.ones((1, 4, 4, 4, 3))).shape
        (1, 1, 1, 1, 3)
    """

    rank, _takes_maximum = 3, False


class AdaptivePooling(Spatial):
    """The base of the poolings to a given size, whose windows cover the input evenly and overlap where they must.

    Args:
        output_size: The size of the result: one integer, or one for each axis.
    """

    _takes_maximum: ClassVar[bool]

    def __init__(self, output_size: Any, data_format: str | None = None, **kwargs: Any) -> None:
        super().__init__(data_format, **kwargs)
        self.output_size = checks.integers("output_size", output_size, self.rank)

    def _apply(self, x: Tensor) -> Tensor:
        adaptive_pool = ops.adaptive_max_pool if self._takes_maximum else ops.adaptive_average_pool
        return adaptive_pool(x, self.output_size, "channels_last")

    def call(self, inputs: Tensor, mask: Any = None) -> Tensor:
        x = channels_last(bare(inputs), self.data_format)
        if not self._follows(mask):
            return restore_format(self._apply(x), self.data_format)
        spans = self._spans(mask, inputs.shape)
        return restore_format(
            spans.each_alone(self._apply, x, spans.lengths > 0, self.output_size[0]), self.data_format
        )

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        self._sizes(input_shape)
        return self._shape(input_shape[0], self.output_size, input_shape[self._channel_axis])


class AdaptiveMaxPooling1D(AdaptivePooling):
    """The maximum of each of `output_size` windows that cover a sequence of any size.

    Shapes:
        `(batch, steps, channels)` to `(batch, output_size, channels)`.

    Examples:
        >>> x = np.array([1.0, 5.0, 3.0, 7.0]).reshape(1, 4, 1)
        >>> layers.AdaptiveMaxPooling1D(2)(x)[0, :, 0].tolist()
        [5.0, 7.0]
    """

    rank, _takes_maximum = 1, True


class AdaptiveMaxPooling2D(AdaptivePooling):
    """The maximum of each of `output_size` windows that cover an image of any size.

    Shapes:
        `(batch, height, width, channels)` to `(batch, *output_size, channels)`.

    Examples:
        >>> [layers.AdaptiveMaxPooling2D(2)(np.ones((1, size, size, 3))).shape for size in (7, 20)]
        [(1, 2, 2, 3), (1, 2, 2, 3)]
    """

    rank, _takes_maximum = 2, True


class AdaptiveMaxPooling3D(AdaptivePooling):
    """The maximum of each of `output_size` windows that cover a volume of any size.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, *output_size, channels)`.

    Examples:
        >>> layers.AdaptiveMaxPooling3D((1, 2, 2))(np.ones((1, 5, 7, 9, 3))).shape
        (1, 1, 2, 2, 3)
    """

    rank, _takes_maximum = 3, True


class AdaptiveAveragePooling1D(AdaptivePooling):
    """The mean of each of `output_size` windows that cover a sequence of any size.

    Shapes:
        `(batch, steps, channels)` to `(batch, output_size, channels)`.

    Examples:
        >>> x = np.array([1.0, 5.0, 3.0, 7.0]).reshape(1, 4, 1)
        >>> layers.AdaptiveAveragePooling1D(2)(x)[0, :, 0].tolist()
        [3.0, 5.0]
    """

    rank, _takes_maximum = 1, False


class AdaptiveAveragePooling2D(AdaptivePooling):
    """The mean of each of `output_size` windows that cover an image of any size.

    Shapes:
        `(batch, height, width, channels)` to `(batch, *output_size, channels)`.

    Examples:
        >>> [layers.AdaptiveAveragePooling2D(2)(np.ones((1, size, size, 3))).shape for size in (7, 20)]
        [(1, 2, 2, 3), (1, 2, 2, 3)]
    """

    rank, _takes_maximum = 2, False


class AdaptiveAveragePooling3D(AdaptivePooling):
    """The mean of each of `output_size` windows that cover a volume of any size.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, *output_size, channels)`.

    Examples:
        >>> layers.AdaptiveAveragePooling3D((1, 2, 2))(np.ones((1, 5, 7, 9, 3))).shape
        (1, 1, 2, 2, 3)
    """

    rank, _takes_maximum = 3, False


MaxPool1D, MaxPool2D, MaxPool3D = MaxPooling1D, MaxPooling2D, MaxPooling3D
AvgPool1D, AvgPool2D, AvgPool3D = AveragePooling1D, AveragePooling2D, AveragePooling3D
GlobalMaxPool1D, GlobalMaxPool2D, GlobalMaxPool3D = GlobalMaxPooling1D, GlobalMaxPooling2D, GlobalMaxPooling3D
GlobalAvgPool1D, GlobalAvgPool2D = GlobalAveragePooling1D, GlobalAveragePooling2D
GlobalAvgPool3D = GlobalAveragePooling3D
