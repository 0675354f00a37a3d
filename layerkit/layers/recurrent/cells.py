"""Recurrent cells: each takes one step's input and the states, and gives an output and the new states."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from layerkit import activations, ops, random
from layerkit._common import checks, nest
from layerkit._common.config import is_ours
from layerkit._common.tunable import between
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.scheduled import Scheduled, Setting
from layerkit.layers.base.weighted import Weighted, add_described_weight, describe_weight, known_size
from layerkit.ops.arrays.splitting import split
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.products import dense

__all__ = ["SimpleRNNCell", "LSTMCell", "GRUCell", "StackedRNNCells"]

Step = Callable[[Tensor, list[Any]], tuple[Tensor, list[Any]]]


class Run(NamedTuple):
    """A cell's work on one batch of sequences, with the same dropout at every step."""

    project: Callable[[Tensor], Tensor]  # the part that needs no state, and so may take all the steps at once
    step: Step


def is_as_built(layer: Any, *methods: str) -> bool:
    """Whether calling this layer, and these methods of it, would run no code of a user's and add no loss."""
    return all(is_ours(getattr(layer, name)) for name in ("call", *methods)) and layer.activity_regularizer is None


def begin(cell: Any, batch: int, training: bool | None) -> Run:
    """A built-in cell splits its work in two. A user's is called as it is written."""
    if isinstance(cell, Cell) and is_as_built(cell):
        return cell._begin(batch, training)

    def step(x: Tensor, states: list[Any]) -> tuple[Tensor, list[Any]]:
        output, new = cell(x, states) if callable(cell) else cell.call(x, states)
        return output, as_list(new)

    return Run(lambda x: x, step)


def as_list(states: Any) -> list[Any]:
    return list(states) if isinstance(states, (list, tuple)) else [states]


def check_cell(cell: Any) -> Any:
    if not hasattr(cell, "call") or getattr(cell, "state_size", None) is None or isinstance(cell, type):
        raise ValueError(f"expected a cell, which has a call method and a state_size, got {cell!r}")
    return cell


def output_size(cell: Any) -> int:
    return getattr(cell, "output_size", None) or nest.flatten(cell.state_size)[0]


def build_cell(cell: Any, input_shape: Shape) -> None:
    if isinstance(cell, Layer) and not cell.built:
        cell.build(input_shape)


def zero_states(cell: Any, batch: int, dtype: str) -> list[Any]:
    if hasattr(cell, "get_initial_state"):
        return as_list(cell.get_initial_state(batch_size=batch))
    return nest.map_leaves(lambda size: ops.zeros((batch, size), dtype), as_list(cell.state_size))


class Cell(Layer):
    _casts_integers = True
    state_size: Any

    def _begin(self, batch: int, training: bool | None) -> Run:
        raise NotImplementedError

    def call(self, inputs: Tensor, states: Any, training: bool = False) -> tuple[Tensor, Any]:
        project, step = self._begin(len(inputs), training)
        output, new = step(project(inputs), as_list(states))
        return output, new if isinstance(states, (list, tuple)) else new[0]

    def get_initial_state(self, batch_size: int) -> list[Any]:
        return [ops.zeros((batch_size, size), self.dtype) for size in as_list(self.state_size)]


class Gated(Weighted):
    """A built-in cell, or the layer that makes one from the same arguments.

    Args:
        units: The size of the output, and of each state.
        activation: Applied to the new state's candidate: a name, a function, or None.
        recurrent_activation: Applied to the gates.
        recurrent_initializer: Gives the state's kernel its first values.
        unit_forget_bias: Whether the forget gate's bias starts at 1, so that a new cell remembers.
        recurrent_regularizer: A penalty on the state's kernel.
        recurrent_constraint: Applied to the state's kernel after each update.
        dropout: The share of the inputs that training drops, the same ones at every step, or a `Variable` that holds
            it.
        recurrent_dropout: The same for the state, on its way into its kernel.
        reset_after: Whether the reset gate acts after the state's kernel, which then has a second row of `bias`.
        seed: An integer that fixes what is dropped.
        use_cudnn: A hint that changes nothing here.
    """


class GatedCell(Scheduled, Cell, Gated):
    """A cell whose `kernel`, `recurrent_kernel` and `bias` each have a block of `units` columns for every gate."""

    _gates = 1

    dropout = Setting(between(0, 1))
    recurrent_dropout = Setting(between(0, 1))

    def _describe(self, units: int, activation: Any, use_bias: bool, *weight_arguments: Any) -> None:
        """`weight_arguments` are the initializers, regularizers and constraints of the three weights."""
        self.units = self.state_size = self.output_size = checks.integer("units", units)
        self.activation, self.use_bias = activations.get(activation), use_bias
        for index, role in enumerate(("kernel", "recurrent", "bias")):
            describe_weight(self, role, *weight_arguments[index::3])

    def _describe_dropout(self, dropout: float, recurrent_dropout: float, seed: int | None) -> None:
        self.dropout, self.recurrent_dropout = dropout, recurrent_dropout
        self.seed, self.seed_generator = seed, random.SeedGenerator(seed)

    def build(self, input_shape: Shape) -> None:
        self._add_weights((), known_size(input_shape, -1, "features"))
        self.input_spec = InputSpec(axes={-1: input_shape[-1]})

    def _add_weights(self, window: Shape, features: int) -> None:
        width = self._gates * self.units
        self.kernel = add_described_weight(self, "kernel", (*window, features, width))
        self.recurrent_kernel = add_described_weight(
            self, "recurrent", (*window, self.units, width), "recurrent_kernel"
        )
        self.bias = self._add_bias(width) if self.use_bias else None

    def _add_bias(self, width: int) -> Any:
        return add_described_weight(self, "bias", (width,))

    def _stepper(self, drop: Callable[[Tensor], Tensor], kernel: Tensor, bias: Tensor | None) -> Step:
        """The step from a projected input. `drop` is for the output on its way into the recurrent `kernel`."""
        raise NotImplementedError

    def _kept(self, setting: str, shape: Shape, training: bool | None) -> Tensor | None:
        """The factors of one of the two dropouts, if it acts."""
        if not (training and (rate := self._now(setting))):
            return None
        return random.dropout(ops.ones(shape, self.dtype), rate, seed=self.seed_generator)

    def _dropper(self, setting: str, shape: Shape, training: bool | None) -> Callable[[Tensor], Tensor]:
        return functools.partial(dropped, self._kept(setting, shape, training))

    def _dropouts(self, batch: int, training: bool | None) -> tuple[Tensor | None, Tensor | None]:
        for_input = self._kept("dropout", (batch, self.kernel.shape[0]), training)
        return for_input, self._kept("recurrent_dropout", (batch, self.units), training)

    def _read_weights(self) -> list[Any]:
        return [None if each is None else as_tensor(each) for each in (self.kernel, self.recurrent_kernel, self.bias)]

    def _begin(self, batch: int, training: bool | None) -> Run:
        return self._run_with(*self._dropouts(batch, training), *self._read_weights())

    def _run_with(
        self, kept_input: Tensor | None, kept_output: Tensor | None, kernel: Tensor, recurrent_kernel: Tensor, bias: Any
    ) -> Run:
        bias, recurrent_bias = (bias, None) if bias is None or bias.ndim == 1 else (bias[0], bias[1])
        step = self._stepper(functools.partial(dropped, kept_output), recurrent_kernel, recurrent_bias)
        return Run(lambda x: dense(dropped(kept_input, as_tensor(x, self.dtype)), kernel, bias), step)


def dropped(kept: Tensor | None, x: Tensor) -> Tensor:
    """One step, or all of them, after a dropout with these factors."""
    return x if kept is None else x * (kept if x.ndim == kept.ndim else kept[:, None])


class SimpleRNNCell(GatedCell):
    """One step of `SimpleRNN`: `activation(inputs @ kernel + output @ recurrent_kernel + bias)`.

    Shapes:
        `(batch, features)` and a list of one state `(batch, units)`, to the output `(batch, units)` and such a list.

    Examples:
        >>> cell = layers.SimpleRNNCell(1, None, kernel_initializer="ones", recurrent_initializer="ones")
        >>> cell(np.array([[2.0]]), [np.array([[10.0]])])[0].tolist()
        [[12.0]]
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
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._describe(
            units, activation, use_bias, kernel_initializer, recurrent_initializer, bias_initializer,
            kernel_regularizer, recurrent_regularizer, bias_regularizer, kernel_constraint, recurrent_constraint,
            bias_constraint,
        )  # fmt: skip
        self._describe_dropout(dropout, recurrent_dropout, seed)

    def _stepper(self, drop: Callable[[Tensor], Tensor], kernel: Tensor, bias: Tensor | None) -> Step:
        def step(x: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            output = self.activation(x + dense(drop(states[0]), kernel))
            return output, [output]

        return step


class LSTMCell(GatedCell):
    """One step of `LSTM`. The gates are input, forget, candidate and output; the states are output and memory.

    Shapes:
        `(batch, features)` and a list of two states `(batch, units)`, to the output `(batch, units)` and such a list.

    Examples:
        >>> cell = layers.LSTMCell(4)
        >>> output, (_, memory) = cell(np.ones((1, 3)), cell.get_initial_state(1))
        >>> memory.shape, cell.kernel.shape
        ((1, 4), (3, 16))
    """

    _gates = 4
    bias_initializer: Any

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
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.pop("implementation", None)  # a hint on how to group the products
        super().__init__(**kwargs)
        self._describe(
            units, activation, use_bias, kernel_initializer, recurrent_initializer, bias_initializer,
            kernel_regularizer, recurrent_regularizer, bias_regularizer, kernel_constraint, recurrent_constraint,
            bias_constraint,
        )  # fmt: skip
        self._describe_dropout(dropout, recurrent_dropout, seed)
        self.recurrent_activation, self.unit_forget_bias = activations.get(recurrent_activation), unit_forget_bias
        self.state_size = [self.units, self.units]

    def _add_bias(self, width: int) -> Any:
        initializer = remembering(self.bias_initializer) if self.unit_forget_bias else None
        return add_described_weight(self, "bias", (width,), initializer=initializer)

    def _stepper(self, drop: Callable[[Tensor], Tensor], kernel: Tensor, bias: Tensor | None) -> Step:
        return lambda x, states: lstm_step(self, x + dense(drop(states[0]), kernel), states[1])


def remembering(initializer: Any) -> Callable[..., Tensor]:
    """An initializer of an LSTM's bias that starts the forget gate's part at 1."""

    def initialize(shape: Shape, dtype: Any) -> Tensor:
        units = shape[0] // 4
        parts = initializer((units,), dtype=dtype), ops.ones(units, dtype), initializer((2 * units,), dtype=dtype)
        return ops.concatenate(parts)

    return initialize


def lstm_step(cell: Any, gates: Tensor, memory: Tensor) -> tuple[Tensor, list[Tensor]]:
    """The rest of an LSTM's step, from the four gates' sums along the last axis."""
    (enter, keep, candidate, show), gate = split(gates, 4, -1), cell.recurrent_activation
    memory = gate(keep) * memory + gate(enter) * cell.activation(candidate)
    output = gate(show) * cell.activation(memory)
    return output, [output, memory]


class GRUCell(GatedCell):
    """One step of `GRU`. The gates are update, reset and candidate.

    Shapes:
        `(batch, features)` and a list of one state `(batch, units)`, to the output `(batch, units)` and such a list.

    Examples:
        >>> cell = layers.GRUCell(4)
        >>> cell(np.ones((1, 3)), cell.get_initial_state(1))[0].shape, cell.bias.shape
        ((1, 4), (2, 12))
    """

    _gates = 3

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
        kernel_constraint: Any = None,
        recurrent_constraint: Any = None,
        bias_constraint: Any = None,
        dropout: float = 0.0,
        recurrent_dropout: float = 0.0,
        reset_after: bool = True,
        seed: int | None = None,
        **kwargs: Any,
    ) -> None:
        kwargs.pop("implementation", None)  # a hint on how to group the products
        super().__init__(**kwargs)
        self._describe(
            units, activation, use_bias, kernel_initializer, recurrent_initializer, bias_initializer,
            kernel_regularizer, recurrent_regularizer, bias_regularizer, kernel_constraint, recurrent_constraint,
            bias_constraint,
        )  # fmt: skip
        self._describe_dropout(dropout, recurrent_dropout, seed)
        self.recurrent_activation, self.reset_after = activations.get(recurrent_activation), reset_after

    def _add_bias(self, width: int) -> Any:
        return add_described_weight(self, "bias", (2, width) if self.reset_after else (width,))

    def _stepper(self, drop: Callable[[Tensor], Tensor], kernel: Tensor, bias: Tensor | None) -> Step:
        gate = self.recurrent_activation
        if not self.reset_after:
            kernel, candidate_kernel = split(kernel, [2 * self.units], 1)

        def step(x: Tensor, states: list[Tensor]) -> tuple[Tensor, list[Tensor]]:
            seen = drop(states[0])
            given, recalled = split(x, 3, 1), split(dense(seen, kernel, bias), 2 + bool(self.reset_after), 1)
            update, reset = gate(given[0] + recalled[0]), gate(given[1] + recalled[1])
            past = reset * recalled[2] if self.reset_after else dense(reset * seen, candidate_kernel)
            candidate = self.activation(given[2] + past)
            output = candidate + update * (states[0] - candidate)
            return output, [output]

        return step


class StackedRNNCells(Cell):
    """Cells that act as one, each on the output of the one before. The state holds each cell's state.

    Args:
        cells: A list of cells, the lowest first.

    Shapes:
        `(batch, features)` and each cell's states, to the last cell's output and each cell's new states.

    Examples:
        >>> cell = layers.StackedRNNCells([layers.LSTMCell(8), layers.GRUCell(4)])
        >>> layers.RNN(cell)(np.ones((1, 5, 3))).shape, cell.state_size
        ((1, 4), [[8, 8], 4])
    """

    def __init__(self, cells: Sequence[Any], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if not isinstance(cells, (list, tuple)) or not cells:
            raise ValueError(f"cells must be a list of at least one cell, got {cells!r}")
        self.cells = [check_cell(cell) for cell in cells]
        self.state_size, self.output_size = [cell.state_size for cell in cells], output_size(cells[-1])

    def build(self, input_shape: Shape) -> None:
        for cell in self.cells:
            build_cell(cell, input_shape)
            input_shape = (input_shape[0], output_size(cell))
        self.input_spec = getattr(self.cells[0], "input_spec", None)

    def get_initial_state(self, batch_size: int) -> list[Any]:
        states = [zero_states(cell, batch_size, self.dtype) for cell in self.cells]
        return nest.pack_like(self.state_size, nest.flatten(states))

    def _begin(self, batch: int, training: bool | None) -> Run:
        runs = [begin(cell, batch, training) for cell in self.cells]

        def step(x: Tensor, states: list[Any]) -> tuple[Tensor, list[Any]]:
            new = []
            for run, own in zip(runs, states, strict=True):
                x, own = run.step(x if run is runs[0] else run.project(x), as_list(own))
                new.append(own)
            return x, nest.pack_like(states, nest.flatten(new))

        return Run(runs[0].project, step)
