"""LSTMs whose products are convolutions."""

from typing import Any, ClassVar

from layerkit import ops
from layerkit._common import checks
from layerkit._common.settings import standardize_data_format
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.recurrent.cells import LSTMCell, Run, lstm_step
from layerkit.layers.recurrent.standard import CellLayer, shared_with_cell
from layerkit.ops.nn.convolution import channels_last, restore_format, slide_kernel

__all__ = ["ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D"]


class ConvLSTMCell(LSTMCell):
    def _describe_window(self, size: Shape, strides: Any, padding: Any, dilation: Any, data_format: str | None) -> None:
        self._slide = slide = geometry.sliding(size, strides, dilation, padding)
        self.filters, self.kernel_size, self.data_format = self.units, size, standardize_data_format(data_format)
        self.strides, self.dilation_rate, self.padding = slide.strides, slide.dilation, slide.padding

    def build(self, input_shape: Shape) -> None:
        sample, is_first = tuple(input_shape[1:]), self.data_format == "channels_first"
        sizes = self._slide.output_size(sample[1:] if is_first else sample[:-1])
        self._sample, self._state_shape = sample, (self.units, *sizes) if is_first else (*sizes, self.units)
        self._add_weights(self.kernel_size, sample[0 if is_first else -1])

    def get_initial_state(self, batch_size: int) -> list[Any]:
        return [ops.zeros((batch_size, *self._state_shape), self.dtype) for _ in range(2)]

    def _begin(self, batch: int, training: bool | None) -> Run:
        drop_input = self._dropper("dropout", (batch, *self._sample), training)
        drop_output = self._dropper("recurrent_dropout", (batch, *self._state_shape), training)
        (kernel, recurrent_kernel, bias), same = self._read_weights(), geometry.sliding(self.kernel_size, 1, 1, "same")

        def project(x: Tensor) -> Tensor:
            folded = channels_last(ops.reshape(drop_input(x), (batch * x.shape[1], *self._sample)), self.data_format)
            y = slide_kernel(self._slide, folded, kernel, bias)
            return ops.reshape(y, (*x.shape[:2], *y.shape[1:]))

        def step(x: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            seen, memory = (channels_last(each, self.data_format) for each in (drop_output(states[0]), states[1]))
            _, new = lstm_step(self, x + slide_kernel(same, seen, recurrent_kernel), memory)
            new = [restore_format(state, self.data_format) for state in new]
            return new[0], new

        return Run(project, step)


class ConvLSTM(CellLayer):
    """The base of the convolutional LSTMs.

    Args:
        filters: The number of channels of the output, and of each state.
        kernel_size: The window: one integer, or one for each axis.
        strides: How far the window moves over the input.
        padding: The input's padding, as in `Conv2D`. The state's is always "same".
        data_format: "channels_last", or "channels_first" for `(batch, steps, channels, *size)`.
        dilation_rate: The distance between the window's elements over the input.
    """

    rank: ClassVar[int]

    def __init__(
        self,
        filters: int,
        kernel_size: Any,
        strides: Any = 1,
        padding: Any = "valid",
        data_format: str | None = None,
        dilation_rate: Any = 1,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        unit_forget_bias: bool = True,
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        **kwargs: Any,
    ) -> None:
        cell = ConvLSTMCell(
            checks.integer("filters", filters), activation, recurrent_activation, use_bias, kernel_initializer,
            recurrent_initializer, bias_initializer, unit_forget_bias, kernel_regularizer, recurrent_regularizer,
            bias_regularizer, kernel_constraint, recurrent_constraint, bias_constraint, dropout, recurrent_dropout,
            seed, **shared_with_cell("conv_lstm_cell", kwargs),
        )  # fmt: skip
        window = checks.integers("kernel_size", kernel_size, self.rank)
        cell._describe_window(window, strides, padding, dilation_rate, data_format)
        flags = return_sequences, return_state, go_backwards, stateful
        super().__init__(cell, *flags, activity_regularizer=activity_regularizer, **kwargs)
        self.input_spec = InputSpec(ndim=self.rank + 3)

    def _step_shape(self, sequences_shape: Shape) -> Shape:
        if not self.built:
            self.build(sequences_shape)
        return self.cell._state_shape


class ConvLSTM1D(ConvLSTM):
    """An `LSTM` over a sequence of rows, whose products are convolutions.

    Shapes:
        `(batch, steps, length, channels)` to `(batch, new_length, filters)`. `return_sequences` keeps the steps.

    Examples:
        >>> layers.ConvLSTM1D(4, 3)(np.ones((1, 5, 10, 2))).shape
        (1, 8, 4)
    """

    rank = 1


class ConvLSTM2D(ConvLSTM):
    """An `LSTM` over a sequence of images, whose products are convolutions.

    Shapes:
        `(batch, steps, height, width, channels)` to `(batch, new_height, new_width, filters)`. `return_sequences` keeps
        the steps.

    Examples:
        >>> layers.ConvLSTM2D(4, 3, padding="same", return_sequences=True)(np.ones((1, 5, 8, 8, 3))).shape
        (1, 5, 8, 8, 4)
    """

    rank = 2


class ConvLSTM3D(ConvLSTM):
    """An `LSTM` over a sequence of volumes, whose products are convolutions.

    Shapes:
        `(batch, steps, depth, height, width, channels)` to `(batch, new_depth, new_height, new_width, filters)`.
        `return_sequences` keeps the steps.

    Examples:
        >>> layers.ConvLSTM3D(4, 2)(np.ones((1, 3, 4, 4, 4, 1))).shape
        (1, 3, 3, 3, 4)
    """

    rank = 3
