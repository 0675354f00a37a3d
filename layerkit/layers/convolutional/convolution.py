"""Convolution layers, plain and transposed."""

from typing import Any, ClassVar

from layerkit import ops
from layerkit._common import checks
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.backend import geometry
from layerkit.backend.geometry import Sliding
from layerkit.layers.base.adaptable import Adaptable, AdaptedWeight
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.spatial import Windowed
from layerkit.layers.base.weighted import (
    Activated,
    add_described_weight,
    describe_weight,
    known_size,
    warn_of_lone_softmax,
)
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.products import bias_activation
from layerkit.ops.nn.convolution import slide_kernel, slide_transposed

__all__ = [
    "Conv1D", "Conv2D", "Conv3D", "Conv1DTranspose", "Conv2DTranspose", "Conv3DTranspose", "Convolution1D",
    "Convolution2D", "Convolution3D", "Convolution1DTranspose", "Convolution2DTranspose", "Convolution3DTranspose",
]  # fmt: skip


class Convolving(Activated, Windowed):
    """What every kind of convolution shares. A subclass defines `_add_kernels` and `_convolve`.

    Args:
        filters: The number of output channels.
        kernel_size: The window: one integer, or one for each axis.
        strides: How far the window moves: one integer, or one for each axis.
        padding: "valid", "same", "causal", "full", "half", an integer, or for each axis an integer or `(before,
            after)`.
        dilation_rate: The distance between the window's elements: one integer, or one for each axis.
        groups: Splits the channels and the filters into this many groups, which do not mix.
        depth_multiplier: How many filters each input channel has to itself.
        depthwise_initializer: Gives the depthwise kernel its first values.
        depthwise_regularizer: A penalty on the depthwise kernel.
        depthwise_constraint: Applied to the depthwise kernel after each update.
        flip_kernel: Whether to reverse the window, which gives true convolution in place of cross-correlation.
        untie_biases: Whether each output position has a bias of its own. It needs an input of known size.
    """

    _own_arguments: ClassVar[tuple[str, ...]] = ("flip_kernel", "untie_biases")
    filters: int
    untie_biases = False

    def _describe_window(self, size: Any, strides: Any, padding: Any, dilation_rate: Any, flip_kernel: bool) -> None:
        self.kernel_size, self.flip_kernel = checks.integers("kernel_size", size, self.rank), flip_kernel
        self._slide = slide = geometry.sliding(self.kernel_size, strides, dilation_rate, padding)
        self.strides, self.dilation_rate, self.padding = slide.strides, slide.dilation, slide.padding

    def _filters(self, channels: Any) -> Any:
        return self.filters

    def _add_kernels(self, channels: int, input_shape: Shape) -> None:
        raise NotImplementedError

    def _convolve(self, x: Tensor, slide: Sliding, bias: Tensor | None, relu: bool) -> Tensor:
        raise NotImplementedError

    def build(self, input_shape: Shape) -> None:
        self._sizes(input_shape)
        channels = known_size(input_shape, self._channel_axis, "channels")
        self._add_kernels(channels, input_shape)
        self.input_spec = InputSpec(ndim=self.rank + 2, axes={self._channel_axis: channels})
        self._add_bias((*(self._fix_sizes(input_shape) if self.untie_biases else ()), self._filters(channels)))
        warn_of_lone_softmax(self, self.activation, self._filters(channels))

    def _departs_from_keras(self, mask: Any) -> bool:
        is_fixed = self.rank > 1 and self.input_spec.shape is not None  # so no image could be run without its padding
        return not is_fixed and super()._departs_from_keras(mask)

    def _fix_sizes(self, input_shape: Shape) -> Shape:
        """For weights that belong to positions: holds the input to its present size, and returns the output's."""
        if None in (sizes := self._sizes(input_shape)):
            raise ValueError(f"weights for each position need an input of known size, got shape {input_shape}")
        self.input_spec = InputSpec(shape=(None, *input_shape[1:]))
        return self._slide.output_size(sizes)

    def _read(self, kernel: Variable) -> Tensor:
        """A kernel `(..., *window, in, out)`, ready for cross-correlation."""
        return ops.flip(kernel, range(-2 - self.rank, -2)) if self.flip_kernel else as_tensor(kernel)

    def _apply(self, x: Tensor, slide: Sliding) -> Tensor:
        bias, relu = self._ending()
        if bias is None or bias.ndim == 1:
            return self._convolve(x, slide, bias, relu)
        y = self._convolve(x, slide, None, False)
        flat = bias_activation(ops.reshape(y, (y.size // bias.size, bias.size)), ops.reshape(bias, -1), relu)
        return ops.reshape(flat, y.shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        sizes = self._slide.output_size(self._sizes(input_shape))
        return self._shape(input_shape[0], sizes, self._filters(input_shape[self._channel_axis]))


class Conv(Convolving, Adaptable):
    kernel = AdaptedWeight()

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: Any = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        groups: int = 1,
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
        flip_kernel: bool = False,
        untie_biases: bool = False,
        lora_rank: int | None = None,
        lora_alpha: float | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(data_format, activity_regularizer=activity_regularizer, **kwargs)
        self.filters, self.groups = checks.integer("filters", filters), checks.integer("groups", groups)
        if filters % groups:
            raise ValueError(f"groups={groups} must divide the {filters} filters")
        self._describe_window(kernel_size, strides, padding, dilation_rate, flip_kernel)
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.untie_biases = untie_biases
        self._describe_lora(lora_rank, lora_alpha)

    def build(self, input_shape: Shape) -> None:
        super().build(input_shape)
        self._adapt_if_asked()

    def _add_kernels(self, channels: int, input_shape: Shape) -> None:
        if channels % self.groups:
            raise ValueError(f"groups={self.groups} must divide the {channels} input channels")
        self._add_main_weight((*self.kernel_size, channels // self.groups, self.filters))

    def _convolve(self, x: Tensor, slide: Sliding, bias: Tensor | None, relu: bool) -> Tensor:
        return slide_kernel(slide, x, self._read(self.kernel), bias, relu)

    def convolution_op(self, inputs: Any, kernel: Any) -> Tensor:
        """This layer's convolution with another kernel, for subclasses that transform theirs."""
        arguments = self.strides, self.padding, self.data_format, self.dilation_rate, self.flip_kernel
        return ops.conv(inputs, kernel, *arguments)


class Conv1D(Conv):
    """Convolution along a sequence, with a kernel `(kernel_size, channels / groups, filters)`.

    A masked sample gives what it would give alone and unpadded.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, filters)`.

    Examples:
        >>> x = np.array([1.0, 2.0, 3.0, 4.0]).reshape(1, 4, 1)
        >>> layers.Conv1D(1, 2, padding="causal", kernel_initializer="ones")(x)[0, :, 0].tolist()
        [1.0, 3.0, 5.0, 7.0]
    """

    rank = 1


class Conv2D(Conv):
    """Convolution over an image, with a kernel `(*kernel_size, channels / groups, filters)`.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, filters)`. A size `n` becomes `ceil(n /
        strides)` with "same" padding, and `(n - kernel_size) // strides + 1` with "valid".

    Examples:
        >>> layer = layers.Conv2D(16, 3, strides=2, padding="same", activation="relu")
        >>> layer(np.ones((1, 28, 28, 3))).shape, layer.kernel.shape
        ((1, 14, 14, 16), (3, 3, 3, 16))
    """

    rank = 2


class Conv3D(Conv):
    """Convolution over a volume or a video, with a kernel `(*kernel_size, channels / groups, filters)`.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, new_depth, new_height, new_width, filters)`.

    Examples:
        >>> layers.Conv3D(4, (1, 3, 3))(np.ones((1, 5, 8, 8, 3))).shape
        (1, 5, 6, 6, 4)
    """

    rank = 3


class ConvTranspose(Convolving):
    """The base of the transposed convolutions, whose kernel is `(*kernel_size, filters, channels)`.

    Args:
        strides: How far apart neighbouring inputs land, and so the factor of enlargement.
        padding: What the forward convolution would add, which is cropped from the result. It takes `Conv2D`'s values.
        output_padding: Extra size at the end of each axis, below its stride. None works it out from `padding`.
    """

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: Any = "valid",
        output_padding: Any = None,
        data_format: str | None = None,
        dilation_rate: Any = 1,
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
        flip_kernel: bool = False,
        untie_biases: bool = False,
        **kwargs: Any,
    ) -> None:
        if isinstance(output_padding, str):  # Keras's Conv3DTranspose has these two the other way round
            output_padding, data_format = data_format, output_padding
        super().__init__(data_format, activity_regularizer=activity_regularizer, **kwargs)
        self.filters = checks.integer("filters", filters)
        self._describe_window(kernel_size, strides, padding, dilation_rate, flip_kernel)
        self._slide = geometry.transposed_sliding(self.kernel_size, strides, dilation_rate, padding, output_padding)
        self.output_padding = self._slide.output_padding
        describe_weight(self, "kernel", kernel_initializer, kernel_regularizer, kernel_constraint)
        self._describe_ending(activation, use_bias, bias_initializer, bias_regularizer, bias_constraint)
        self.untie_biases = untie_biases

    def _add_kernels(self, channels: int, input_shape: Shape) -> None:
        self.kernel = add_described_weight(self, "kernel", (*self.kernel_size, self.filters, channels))

    def _convolve(self, x: Tensor, slide: Sliding, bias: Tensor | None, relu: bool) -> Tensor:
        return bias_activation(slide_transposed(slide, x, self._read(self.kernel)), bias, relu)


class Conv1DTranspose(ConvTranspose):
    """The transpose of `Conv1D`: each step adds a copy of the kernel to the output.

    Shapes:
        `(batch, steps, channels)` to `(batch, new_steps, filters)`. With "same" padding that is `steps * strides`.

    Examples:
        >>> x = np.array([1.0, 10.0]).reshape(1, 2, 1)
        >>> layers.Conv1DTranspose(1, 3, strides=2, kernel_initializer="ones")(x)[0, :, 0].tolist()
        [1.0, 1.0, 11.0, 10.0, 10.0]
    """

    rank = 1


class Conv2DTranspose(ConvTranspose):
    """The transpose of `Conv2D`, which enlarges an image. Its kernel is `(*kernel_size, filters, channels)`.

    Shapes:
        `(batch, height, width, channels)` to `(batch, new_height, new_width, filters)`. With "same" padding a size `n`
        becomes `n * strides`.

    Examples:
        >>> layers.Conv2DTranspose(8, 3, strides=2, padding="same")(np.ones((1, 7, 7, 16))).shape
        (1, 14, 14, 8)
    """

    rank = 2


class Conv3DTranspose(ConvTranspose):
    """The transpose of `Conv3D`, which enlarges a volume.

    Shapes:
        `(batch, depth, height, width, channels)` to `(batch, new_depth, new_height, new_width, filters)`.

    Examples:
        >>> layers.Conv3DTranspose(2, 2, strides=2)(np.ones((1, 3, 4, 4, 8))).shape
        (1, 6, 8, 8, 2)
    """

    rank = 3


Convolution1D, Convolution2D, Convolution3D = Conv1D, Conv2D, Conv3D
Convolution1DTranspose, Convolution2DTranspose = Conv1DTranspose, Conv2DTranspose
Convolution3DTranspose = Conv3DTranspose
