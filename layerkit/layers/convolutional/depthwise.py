"""Convolutions that treat each channel on its own."""

from typing import Any

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.weighted import add_described_weight, describe_weight
from layerkit.layers.convolutional.convolution import Convolving
from layerkit.ops.basic.products import dense
from layerkit.ops.nn.convolution import slide_depthwise

__all__ = [
    "DepthwiseConv1D", "DepthwiseConv2D", "SeparableConv1D", "SeparableConv2D", "SeparableConvolution1D",
    "SeparableConvolution2D",
]  # fmt: skip


class DepthwiseConv(Convolving):
    def __init__(
        self,
        kernel_size: Any,
        strides: Any = 1,
        padding: Any = "valid",
        depth_multiplier: int = 1,
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        bias_constraint: Any = None,
        *,
        flip_kernel: bool = False,
        untie_biases: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, activity_regularizer=activity_regularizer, **kwargs)
        self.depth_multiplier = checks.integer("depth_multiplier", depth_multiplier)
        self._describe_window(kernel_size, strides, padding, dilation_rate, flip_kernel)
        describe_weight(self, "depthwise", depthwise_initializer, depthwise_regularizer, depthwise_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.untie_biases = untie_biases

    def _filters(self, channels: Any) -> Any:
        return channels and channels * self.depth_multiplier

    def _add_kernels(self, channels: int, input_shape: Shape) -> None:
        shape = (*self.kernel_size, channels, self.depth_multiplier)
        self.kernel = add_described_weight(self, "depthwise", shape, "kernel")

    def _convolve(self, x: Tensor, slide: Sliding, bias: Tensor | None, relu: bool) -> Tensor:
        return slide_depthwise(slide, x, self._read(self.kernel), bias, relu)


class DepthwiseConv1D(DepthwiseConv):
    """Convolves each channel of a sequence with filters of its own.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, channels * depth_multiplier)`.

    Examples:
        >>> x = np.array([[[1.0, 10.0], [2.0, 20.0]]])
        >>> layers.DepthwiseConv1D(2, depthwise_initializer="ones")(x).tolist()
        [[[3.0, 30.0]]]
    """

    rank = 1


class DepthwiseConv2D(DepthwiseConv):
    """Convolves each channel of an image with filters of its own.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, channels * depth_multiplier)`.

    Examples:
        >>> layer = layers.DepthwiseConv2D(3, depth_multiplier=2)
        >>> layer(np.ones((1, 8, 8, 5))).shape, layer.kernel.shape
        ((1, 6, 6, 10), (3, 3, 5, 2))
    """

    rank = 2


class SeparableConv(Convolving):
    """The base of the separable convolutions.

    Args:
        pointwise_initializer: Gives the kernel that mixes the channels its first values.
        pointwise_regularizer: A penalty on that kernel.
        pointwise_constraint: Applied to that kernel after each update.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: Any = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        depth_multiplier: int = 1,
        activation: Any = None,
        use_bias: bool = True,
        depthwise_initializer: Any = "glorot_uniform",
        pointwise_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        depthwise_regularizer: Any = None,
        pointwise_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        depthwise_constraint: Any = None,
        pointwise_constraint: Any = None,
        bias_constraint: Any = None,
        *,
        flip_kernel: bool = False,
        untie_biases: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, activity_regularizer=activity_regularizer, **kwargs)
        self.filters = checks.integer("filters", filters)
        self.depth_multiplier = checks.integer("depth_multiplier", depth_multiplier)
        self._describe_window(kernel_size, strides, padding, dilation_rate, flip_kernel)
        describe_weight(self, "depthwise", depthwise_initializer, depthwise_regularizer, depthwise_constraint)
        describe_weight(self, "pointwise", pointwise_initializer, pointwise_regularizer, pointwise_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.untie_biases = untie_biases

    def _add_kernels(self, channels: int, input_shape: Shape) -> None:
        depthwise = (*self.kernel_size, channels, self.depth_multiplier)
        pointwise = (*[1] * self.rank, channels * self.depth_multiplier, self.filters)
        self.depthwise_kernel = add_described_weight(self, "depthwise", depthwise, "depthwise_kernel")
        self.pointwise_kernel = add_described_weight(self, "pointwise", pointwise, "pointwise_kernel")

    def _convolve(self, x: Tensor, slide: Sliding, bias: Tensor | None, relu: bool) -> Tensor:
        y = slide_depthwise(slide, x, self._read(self.depthwise_kernel))
        return dense(y, ops.reshape(self.pointwise_kernel, (-1, self.filters)), bias, relu)


class SeparableConv1D(SeparableConv):
    """A `DepthwiseConv1D`, and then a convolution of size 1 that mixes the channels.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, filters)`.

    Examples:
        >>> layer = layers.SeparableConv1D(16, 5)
        >>> layer(np.ones((1, 20, 8))).shape, layer.depthwise_kernel.shape, layer.pointwise_kernel.shape
        ((1, 16, 16), (5, 8, 1), (1, 8, 16))
    """

    rank = 1


class SeparableConv2D(SeparableConv):
    """A `DepthwiseConv2D`, and then a convolution of size 1 that mixes the channels.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, filters)`.

    Examples:
        >>> layer = layers.SeparableConv2D(64, 3, padding="same")
        >>> layer(np.ones((1, 8, 8, 32))).shape, layer.count_params()  # a Conv2D has 18496
        ((1, 8, 8, 64), 2400)
    """

    rank = 2


SeparableConvolution1D, SeparableConvolution2D = SeparableConv1D, SeparableConv2D
