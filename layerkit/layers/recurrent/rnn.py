"""Running a cell over a sequence, in one direction or in both."""

import copy
import functools
from typing import Any

import numpy as np

from layerkit import ops, random
from layerkit._common import nest
from layerkit._common.config import is_ours, serialize
from layerkit._common.context import context
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape, is_rehearsal
from layerkit.autodiff.tensor import Tensor, WindowMask
from layerkit.autodiff.variable import Variable
from layerkit.backend.geometry import RecurrentSpec
from layerkit.layers.base.input_spec import InputSpec, shapes_agree
from layerkit.layers.base.layer import Layer
from layerkit.layers.base.mask_aware import MaskAware
from layerkit.layers.base.masks import is_shifted, moved, values_of, with_trailing_axes
from layerkit.layers.base.scheduled import Scheduled
from layerkit.layers.recurrent.cells import (
    Run,
    StackedRNNCells,
    as_list,
    begin,
    build_cell,
    check_cell,
    dropped,
    is_as_built,
    output_size,
    zero_states,
)
from layerkit.layers.recurrent.whole import cell_spec, recur
from layerkit.ops.arrays.splitting import unstack
from layerkit.ops.basic.core import as_tensor

__all__ = ["RNN", "Bidirectional"]


def _where(real: Tensor, x: Tensor, otherwise: Any) -> Tensor:
    return ops.where(with_trailing_axes(real, x.ndim), x, otherwise)


def _steps_mask(mask: Any) -> Any:
    """A step is real if anything in it is."""
    mask = nest.flatten(mask)[0]
    return None if mask is None else moved(mask, (0, 1, *[None] * len(mask.shape)), mask.shape)


class RNN(MaskAware):
    """Runs a cell along a sequence. A masked step leaves the states as they were.

    Args:
        cell: An object with a `state_size` and `call(inputs, states)`, which returns the output and the new states. A
            list of cells is stacked.
        return_sequences: Whether to give the output of every step, or only of the last.
        return_state: Whether to give the last states too, after the output.
        go_backwards: Whether to read from the end. The outputs come in the order of reading.
        stateful: Whether each batch starts from the states that the last one ended in, until `reset_state()`.
        unroll: A hint that changes nothing here.
        zero_output_for_mask: Whether a masked step gives zeros, or repeats the last output.

    Call arguments:
        initial_state: The states to start from, in place of zeros.

    Shapes:
        `(batch, steps, ...)` to `(batch, units)`, or with `return_sequences` to `(batch, steps, units)`.

    Examples:
        >>> adding = layers.SimpleRNNCell(1, None, kernel_initializer="ones", recurrent_initializer="ones")
        >>> layers.RNN(adding, return_sequences=True)(np.ones((1, 3, 1)))[0, :, 0].tolist()
        [1.0, 2.0, 3.0]
    """

    _casts_integers = True
    _untracked = Layer._untracked | {"states"}  # they are no weights

    def __init__(
        self,
        cell: Any,
        return_sequences: bool = False,
        return_state: bool = False,
        go_backwards: bool = False,
        stateful: bool = False,
        unroll: bool = False,
        zero_output_for_mask: bool = False,
        **kwargs: Any,
    ) -> None:
        if kwargs.get("input_dim") and "input_shape" not in kwargs:
            kwargs["input_shape"] = kwargs.get("input_length"), kwargs["input_dim"]  # the length may be left open
        super().__init__(**kwargs)
        is_stack = isinstance(cell, (list, tuple))
        self.cell: Any = StackedRNNCells(cell, dtype=self.dtype) if is_stack else check_cell(cell)
        self.return_sequences, self.return_state, self.go_backwards = return_sequences, return_state, go_backwards
        self.stateful, self.unroll, self.zero_output_for_mask = stateful, unroll, zero_output_for_mask
        self.state_size = as_list(self.cell.state_size)
        self.states: list[Any] | None = None
        self.input_spec = InputSpec(min_ndim=3)
        if not self.trainable:
            self.trainable = False  # for the cell, too

    def build(self, sequences_shape: Shape, initial_state_shape: Any = None) -> None:
        self.input_spec._check_shape(tuple(sequences_shape))
        build_cell(self.cell, (sequences_shape[0], *sequences_shape[2:]))
        self.input_spec = InputSpec(shape=(None, None, *sequences_shape[2:]))

    def get_initial_state(self, batch_size: int) -> list[Any]:
        return zero_states(self.cell, batch_size, self.dtype)

    def reset_state(self) -> None:
        """Sets a stateful layer's states to zeros."""
        for state in nest.flatten(self.states or []):
            state.assign(ops.zeros_like(state))

    reset_states = reset_state

    def _kept_states(self, batch: int) -> list[Any]:
        if self.states is None:
            zeros = self.get_initial_state(batch)
            self.states = nest.map_leaves(lambda x: Variable(x, trainable=False, name="rnn_state"), zeros)
        if (expected := len(nest.flatten(self.states)[0])) != batch:
            raise ValueError(f"a stateful layer expects every batch to have {expected} samples, got {batch}")
        return self.states

    def _check_states(self, given: Any, batch: int | None) -> None:
        expected = [(batch, *zeros.shape[1:]) for zeros in nest.flatten(self.get_initial_state(1))]
        shapes = [getattr(state, "shape", ()) for state in nest.flatten(given)]
        if len(shapes) != len(expected) or not all(map(shapes_agree, shapes, expected)):
            raise ValueError(f"expected an initial_state of shapes {expected}, got {shapes}")

    def call(self, sequences: Tensor, initial_state: Any = None, mask: Any = None, training: bool = False) -> Any:
        kept = self._kept_states(len(sequences)) if self.stateful and not is_rehearsal() else None
        if initial_state is not None:
            self._check_states(initial_state, len(sequences))
        x, real = sequences.with_mask(None), self._real_steps(sequences, mask)
        spec, given = self._spec(x), kept if initial_state is None else initial_state
        states = [as_tensor(each, self.dtype).with_mask(None) for each in nest.flatten(given) if given is not None]
        if spec is not None:
            output, states = self._scan_whole(spec, x, states, real, training)
        else:
            zeros = self.get_initial_state(len(x))
            states = zeros if given is None else nest.pack_like(zeros, states)
            output, states = self._scan(begin(self.cell, len(x), training), x, states, real)
        if kept is not None:
            for variable, state in zip(nest.flatten(kept), nest.flatten(states), strict=True):
                variable.assign(state)
        return (output, *states) if self.return_state else output

    @staticmethod
    def _real_steps(x: Tensor, mask: Any) -> Tensor | None:
        if not x.shape[1]:
            raise ValueError(f"expected at least one step, got shape {x.shape}")
        if (mask := nest.flatten(mask)[0]) is None:
            return None
        if mask.shape[:2] != x.shape[:2]:
            raise ValueError(f"expected a mask of shape {x.shape[:2]} for an input of {x.shape}, got {mask.shape}")
        return as_tensor(_steps_mask(mask), "bool")

    @property
    def _zeroes_masked(self) -> bool:
        return bool(self.zero_output_for_mask and (self.return_sequences or not self.respect_mask))

    def _spec(self, x: Tensor) -> RecurrentSpec | None:
        """The spec for running all the steps as one op, unless a user's code has a part in them."""
        spec = cell_spec(self.cell, x)
        if spec is None or not (is_ours(self.get_initial_state) and is_ours(self.cell.get_initial_state)):
            return None
        if x.dtype != self.dtype or (self._zeroes_masked and not self.return_sequences):
            return None
        backwards, gives_sequences = bool(self.go_backwards), bool(self.return_sequences)
        return spec._replace(backwards=backwards, gives_sequences=gives_sequences, zeroes_masked=self._zeroes_masked)

    def _scan_whole(
        self, spec: RecurrentSpec, x: Tensor, states: list[Any], real: Tensor | None, training: bool
    ) -> tuple[Tensor, list[Any]]:
        kept_input, kept = self.cell._dropouts(len(x), training)
        inputs = [dropped(kept_input, x), *[*states, None, None][:2], *self.cell._read_weights()]
        outputs, *last = recur(spec, inputs, real, kept, functools.partial(self._looped, real, kept))
        return outputs if self.return_sequences else last[0], last[: spec.state_count]

    def _looped(self, real: Tensor | None, kept: Tensor | None, x: Tensor, *others: Any) -> list[Any]:
        """What `recur` gives for these inputs, by the loop."""
        states = self.get_initial_state(len(x)) if others[0] is None else list(others[: len(self.state_size)])
        outputs, states = self._scan(self.cell._run_with(None, kept, *others[2:]), x, states, real)
        return [outputs, *states, None][:3]

    def _scan(self, run: Run, x: Tensor, states: list[Any], real: Tensor | None) -> tuple[Tensor, list[Any]]:
        project, step = run
        inputs, outputs = unstack(project(x), axis=1), list[Tensor]()
        has_padding: Any = [False] * len(inputs) if real is None else ~real.on_host().all(0)
        for index in range(len(inputs))[:: -1 if self.go_backwards else 1]:
            output, new = step(inputs[index], states)
            if real is not None and has_padding[index]:
                output, new = self._hold(real[:, index], output, new, states, outputs[-1] if outputs else 0)
            states = new
            outputs.append(output)
        return ops.stack(outputs, 1) if self.return_sequences else outputs[-1], states

    def _hold(self, real: Tensor, output: Tensor, new: Any, old: Any, last_output: Any) -> tuple[Tensor, list[Any]]:
        """Undoes a step for the samples in which it is masked."""
        fresh = nest.flatten(new)
        held = [_where(real, *pair) for pair in zip(fresh, nest.flatten(old), strict=True)]
        twins = [after for state, after in zip(fresh, held, strict=True) if state is output]
        if self._zeroes_masked or not twins:
            return _where(real, output, 0 if self._zeroes_masked else last_output), nest.pack_like(new, held)
        return twins[0], nest.pack_like(new, held)

    def _departs_from_keras(self, mask: Any) -> bool:
        """Keras leaves the mask of reversed outputs as it was, and lets padding at the end zero the last output."""
        return bool(self.go_backwards if self.return_sequences else self.zero_output_for_mask)

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        steps = _steps_mask(mask) if self.return_sequences else None
        if not self._follows(steps):
            return steps
        real = values_of(steps)
        return WindowMask(real[:, ::-1].copy(), is_shifted(steps) or not np.array_equal(real, real[:, ::-1]))

    def _step_shape(self, sequences_shape: Shape) -> Shape:
        """The shape of one sample's output at one step."""
        return (output_size(self.cell),)

    def compute_output_shape(self, sequences_shape: Shape, initial_state_shape: Any = None) -> Any:
        shape = (*sequences_shape[: 2 if self.return_sequences else 1], *self._step_shape(sequences_shape))
        if not self.return_state:
            return shape
        return shape, *nest.map_leaves(lambda x: (sequences_shape[0], *x.shape[1:]), self.get_initial_state(1))

    def compute_output_spec(self, sequences: Any, initial_state: Any = None, **kwargs: Any) -> Any:
        if initial_state is not None:
            self._check_states(initial_state, sequences.shape[0])
        if self.stateful and sequences.shape[0] is not None:
            self._kept_states(sequences.shape[0])
        given = {} if initial_state is None else {"initial_state": initial_state}
        return super().compute_output_spec(sequences, **given, **kwargs)


def _twin(layer: Any, prefix: str) -> Any:
    """A copy of a recurrent layer, under another name and with random numbers of its own."""
    inside = layer._flatten_layers()
    schedules = [variable for each in inside if isinstance(each, Scheduled) for variable in each._schedules()]
    twin = copy.deepcopy(layer, {id(each._inbound_nodes): [] for each in inside} | {id(v): v for v in schedules})
    twin.name = prefix + layer.name.removeprefix("forward_")
    for each in twin._flatten_layers():
        if hasattr(each, "seed_generator"):
            each.seed_generator = random.SeedGenerator(each.seed_generator.seed)
    return twin


class Bidirectional(Layer):
    """Runs copies of a recurrent layer from both ends, and merges their outputs.

    Args:
        layer: The recurrent layer, such as an `LSTM`.
        merge_mode: "concat", "sum", "mul", "ave", or None to give both.
        weights: Arrays to start from, in the order of `get_weights`.
        backward_layer: The layer for the other direction, in place of a copy.

    Call arguments:
        initial_state: The forward layer's states, and then the backward one's. They are returned in that order too.

    Shapes:
        Those of `layer`, with twice the units for "concat".

    Examples:
        >>> layers.Bidirectional(layers.LSTM(8, return_sequences=True))(np.ones((1, 5, 3))).shape
        (1, 5, 16)
    """

    _casts_integers = True

    def __init__(
        self,
        layer: Any,
        merge_mode: str | None = "concat",
        weights: Any = None,
        backward_layer: Any = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(weights=weights, **kwargs)
        for given in (layer, layer if backward_layer is None else backward_layer):
            if not (isinstance(given, Layer) and hasattr(given, "go_backwards")):
                raise ValueError(f"expected a recurrent layer, such as an LSTM, got {given!r}")
        self.merge_mode = None if merge_mode is None else check_choice("merge_mode", merge_mode, _MERGES)
        self.forward_layer = _twin(layer, "forward_")
        if backward_layer is None:
            backward_layer = _twin(layer, "backward_")
            backward_layer.go_backwards = not layer.go_backwards
        elif backward_layer.go_backwards == layer.go_backwards:
            raise ValueError(f"expected the two layers to differ in go_backwards, got {layer.go_backwards} for both")
        self.backward_layer = backward_layer
        for name in ("stateful", "return_sequences", "return_state"):
            if getattr(layer, name) != getattr(backward_layer, name):
                raise ValueError(f"expected the two layers to agree in {name}, got one True and one False")
        self.stateful, self.return_sequences = layer.stateful, layer.return_sequences
        self.return_state = layer.return_state
        self.forward_layer.zero_output_for_mask = backward_layer.zero_output_for_mask = layer.return_sequences
        if not self.trainable:
            self.trainable = False  # for the layers inside, too

    def build(self, sequences_shape: Shape, initial_state_shape: Any = None) -> None:
        for layer in (self.forward_layer, self.backward_layer):
            if not layer.built:
                layer.build(sequences_shape)
        self.input_spec = self.forward_layer.input_spec

    @property
    def states(self) -> tuple[Any, ...] | None:
        return (*self.forward_layer.states, *self.backward_layer.states) if self.forward_layer.states else None

    def reset_state(self) -> None:
        """Sets a stateful layer's states to zeros."""
        self.forward_layer.reset_state()
        self.backward_layer.reset_state()

    reset_states = reset_state

    def call(self, sequences: Tensor, initial_state: Any = None, mask: Any = None, training: bool | None = None) -> Any:
        if initial_state is None and (spec := self._joint_spec(sequences, training)) is not None:
            return self._scan_jointly(spec, sequences.with_mask(None), RNN._real_steps(sequences, mask))
        given, count = as_list(initial_state), len(self.forward_layer.state_size)
        starts = (None, None) if initial_state is None else (given[:count], given[count:])
        (ahead, *forward_states), (behind, *backward_states) = (
            as_list(layer(sequences, initial_state=start, mask=mask))
            for layer, start in zip((self.forward_layer, self.backward_layer), starts, strict=True)
        )
        ahead, behind = ahead.with_mask(None), behind.with_mask(None)
        behind = ops.flip(behind, 1) if self.return_sequences else behind
        if self.merge_mode not in (None, "concat") and ahead.shape != behind.shape:
            raise ValueError(f"expected outputs of one shape to merge, got {ahead.shape[1:]} and {behind.shape[1:]}")
        merged = (ahead, behind) if self.merge_mode is None else (_MERGES[self.merge_mode](ahead, behind),)
        outputs = (*merged, *forward_states, *backward_states)
        return outputs if len(outputs) > 1 else outputs[0]

    def _joint_spec(self, x: Tensor, training: bool | None) -> RecurrentSpec | None:
        """The spec for both directions as one op, in which they run side by side and write one result."""
        pair = self.forward_layer, self.backward_layer
        if self.merge_mode != "concat" or context.observer is not None:
            return None
        for layer in pair:
            if not (isinstance(layer, RNN) and is_as_built(layer, "__call__")) or layer.stateful or layer.return_state:
                return None
            layer._prepare((x,), {})
        ahead, behind = (layer._spec(x) for layer in pair)
        if ahead is None or ahead.backwards or behind != ahead._replace(backwards=True):
            return None
        drops = training and any(each.cell._now(name) for each in pair for name in ("dropout", "recurrent_dropout"))
        return None if drops else ahead._replace(directions=2)

    def _scan_jointly(self, spec: RecurrentSpec, x: Tensor, real: Tensor | None) -> Tensor:
        def looped(x: Tensor, *others: Any) -> list[Any]:
            ahead = self.forward_layer._looped(real, None, x, *others[:5])
            behind = self.backward_layer._looped(real, None, x, None, None, *others[5:])
            outputs = ops.concatenate([ahead[0], ops.flip(behind[0], 1)], -1) if spec.gives_sequences else None
            return [outputs, ops.concatenate([ahead[1], behind[1]], -1), None]

        weights = [*self.forward_layer.cell._read_weights(), *self.backward_layer.cell._read_weights()]
        return recur(spec, [x, None, None, *weights], real, None, looped)[0 if spec.gives_sequences else 1]

    def compute_mask(self, inputs: Any, mask: Any = None) -> Any:
        mask = nest.flatten(self.forward_layer.compute_mask(inputs, mask))[0] if self.return_sequences else None
        return mask if self.merge_mode else (mask, mask)

    def get_config(self) -> dict[str, Any]:
        config = super().get_config()
        config.pop("weights", None)
        return config | {"layer": serialize(self.forward_layer)}


_MERGES: dict[str, Any] = {
    "concat": lambda ahead, behind: ops.concatenate([ahead, behind], -1),
    "sum": ops.add,
    "mul": ops.multiply,
    "ave": lambda ahead, behind: (ahead + behind) / 2,
}
