"""The recurrent layers that make their own cell."""

from typing import Any

from layerkit.autodiff.symbolic import Shape
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.recurrent.cells import Gated, GRUCell, LSTMCell, SimpleRNNCell
from layerkit.layers.recurrent.rnn import RNN

__all__ = ["SimpleRNN", "LSTM", "GRU"]


def shared_with_cell(name: str, kwargs: dict[str, Any]) -> dict[str, Any]:
    return {"name": name, "dtype": kwargs.get("dtype"), "trainable": kwargs.get("trainable", True)}


def _of_cell(name: str) -> property:
    return property(lambda layer: getattr(layer.cell, name), lambda layer, value: setattr(layer.cell, name, value))


class CellLayer(RNN, Gated):
    """An `RNN` whose arguments are its cell's, and are read from there."""

    _own_arguments = ("use_cudnn",)
    dropout, recurrent_dropout = _of_cell("dropout"), _of_cell("recurrent_dropout")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        kwargs.pop("implementation", None)  # like `use_cudnn`, a hint that changes nothing here
        super().__init__(*args, **kwargs)
        self.input_spec = InputSpec(ndim=3)

    def build(self, sequences_shape: Shape, initial_state_shape: Any = None) -> None:
        if None in sequences_shape[2:]:
            raise ValueError(f"expected every size of a step to be known, got shape {sequences_shape}")
        super().build(sequences_shape)

    def __getattr__(self, name: str) -> Any:
        cell = vars(self).get("cell")
        if cell is None or name.startswith("_") or name == "seed_generator" or name not in vars(cell):
            return object.__getattribute__(self, name)  # which raises the usual error
        return getattr(cell, name)

    def _serialize_argument(self, name: str, value: Any) -> Any:
        return self.cell._now(name) if name.endswith("dropout") else super()._serialize_argument(name, value)

    def get_config(self) -> dict[str, Any]:
        return {name: value for name, value in super().get_config().items() if name != "cell"}


class SimpleRNN(CellLayer):
    """The plainest recurrent layer: an `RNN` of a `SimpleRNNCell`.

    Call arguments:
        initial_state: The states to start from, in place of zeros.

    Shapes:
        `(batch, steps, features)` to `(batch, units)`, or with `return_sequences` to `(batch, steps, units)`.

    Examples:
        >>> adding = layers.SimpleRNN(1, None, kernel_initializer="ones", recurrent_initializer="ones")
        >>> adding(np.ones((1, 3, 1)), initial_state=np.array([[10.0]])).tolist()
        [[13.0]]
    """

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
        kernel_regularizer: Any = None,
        recurrent_regularizer: Any = None,
        bias_regularizer: Any = None,
        activity_regularizer: Any = None,
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        cell = SimpleRNNCell(
            units, activation, use_bias, kernel_initializer, recurrent_initializer, bias_initializer,
            kernel_regularizer, recurrent_regularizer, bias_regularizer, kernel_constraint, recurrent_constraint,
            bias_constraint, dropout, recurrent_dropout, seed, **shared_with_cell("simple_rnn_cell", kwargs),
        )  # fmt: skip
        flags = return_sequences, return_state, go_backwards, stateful, unroll
        super().__init__(cell, *flags, activity_regularizer=activity_regularizer, **kwargs)


class LSTM(CellLayer):
    """Long short-term memory: an `RNN` of an `LSTMCell`. Its states are the output and the memory.

    Call arguments:
        initial_state: The states to start from, in place of zeros.

    Shapes:
        `(batch, steps, features)` to `(batch, units)`, or with `return_sequences` to `(batch, steps, units)`.

    Examples:
        >>> layer = layers.LSTM(8, return_sequences=True, return_state=True)
        >>> [y.shape for y in layer(np.ones((1, 5, 3)))]
        [(1, 5, 8), (1, 8), (1, 8)]
    """

    def __init__(
        self,
        units: int,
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
        unroll: bool = False,
        use_cudnn: Any = "auto",
        **kwargs: Any,
    ) -> None:
        cell = LSTMCell(
            units, activation, recurrent_activation, use_bias, kernel_initializer, recurrent_initializer,
            bias_initializer, unit_forget_bias, kernel_regularizer, recurrent_regularizer, bias_regularizer,
            kernel_constraint, recurrent_constraint, bias_constraint, dropout, recurrent_dropout, seed,
            **shared_with_cell("lstm_cell", kwargs),
        )  # fmt: skip
        flags = return_sequences, return_state, go_backwards, stateful, unroll
        super().__init__(cell, *flags, activity_regularizer=activity_regularizer, **kwargs)
        self.use_cudnn = use_cudnn


class GRU(CellLayer):
    """A gated recurrent unit: an `RNN` of a `GRUCell`. Its one state is the output.

    Call arguments:
        initial_state: The states to start from, in place of zeros.

    Shapes:
        `(batch, steps, features)` to `(batch, units)`, or with `return_sequences` to `(batch, steps, units)`.

    Examples:
        >>> output, state = layers.GRU(8, return_state=True)(np.ones((1, 5, 3)))
        >>> output.shape, output.tolist() == state.tolist()
        ((1, 8), True)
    """

    def __init__(
        self,
        units: int,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
        use_bias: bool = True,
        kernel_initializer: Any = "glorot_uniform",
        recurrent_initializer: Any = "orthogonal",
        bias_initializer: Any = "zeros",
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
        unroll: bool = False,
        reset_after: bool = True,
        use_cudnn: Any = "auto",
        **kwargs: Any,
    ) -> None:
        cell = GRUCell(
            units, activation, recurrent_activation, use_bias, kernel_initializer, recurrent_initializer,
            bias_initializer, kernel_regularizer, recurrent_regularizer, bias_regularizer, kernel_constraint,
            recurrent_constraint, bias_constraint, dropout, recurrent_dropout, reset_after, seed,
            **shared_with_cell("gru_cell", kwargs),
        )  # fmt: skip
        flags = return_sequences, return_state, go_backwards, stateful, unroll
        super().__init__(cell, *flags, activity_regularizer=activity_regularizer, **kwargs)
        self.use_cudnn = use_cudnn
