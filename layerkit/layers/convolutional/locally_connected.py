"""Convolutions whose weights are not shared between positions."""

import math
from typing import Any

from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.weighted import add_described_weight, describe_weight, for_separate_kernels
from layerkit.layers.convolutional.convolution import Convolving
from layerkit.ops.basic.products import bias_activation
from layerkit.ops.nn.convolution import slide_unshared

__all__ = ["LocallyConnected1D", "LocallyConnected2D"]


class LocallyConnected(Convolving):
    kernel_initializer: Any

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: Any = "valid",
        data_format: str | None = None,
        activation: Any = None,
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        bias_constraint: Any = None,
        *,
        dilation_rate: Any = 1,
        flip_kernel: bool = False,
        untie_biases: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, activity_regularizer=activity_regularizer, **kwargs)
        self.filters = checks.integer("filters", filters)
        self._describe_window(kernel_size, strides, padding, dilation_rate, flip_kernel)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.untie_biases = untie_biases

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self._fix_sizes(input_shape)

    def _add_kernels(self, channels: int, input_shape: Shape) -> None:
        places = self._fix_sizes(input_shape)
        initializer = for_separate_kernels(self.kernel_initializer, math.prod(places))
        shape = (*places, *self.kernel_size, channels, self.filters)
        self.kernel = add_described_weight(self, "kernel", shape, initializer=initializer)

    def _convolve(self, x: Tensor, slide: Sliding, bias: Tensor | None, relu: bool) -> Tensor:
        return bias_activation(slide_unshared(slide, x, self._read(self.kernel)), bias, relu)


class LocallyConnected1D(LocallyConnected):
    """Like `Conv1D`, with a kernel and a bias for each position.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, filters)`. The number of steps must be known.

    Examples:
        >>> layer = layers.LocallyConnected1D(4, 3)
        >>> layer(np.ones((1, 10, 2))).shape, layer.kernel.shape
        ((1, 8, 4), (8, 3, 2, 4))
    """

    rank = 1


class LocallyConnected2D(LocallyConnected):
    """Like `Conv2D`, with a kernel `(*output_size, *kernel_size, channels, filters)` and a bias for each position.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, filters)`. The sizes must be known.

    Examples:
        >>> layer = layers.LocallyConnected2D(4, 3)
        >>> layer(np.ones((1, 8, 8, 2))).shape, layer.kernel.shape
        ((1, 6, 6, 4), (6, 6, 3, 3, 2, 4))
    """

    rank = 2
