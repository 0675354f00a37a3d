"""Recurrent layers as ONNX's Scan, which unlike its LSTM takes any activation and any mask."""

from collections.abc import Callable
from typing import Any

import numpy as np

from layerkit._common import nest
from layerkit.layers import GRUCell, LSTMCell, SimpleRNNCell
from layerkit.models.onnx.builder import LAST, Builder, Unsupported, Value, ints

Activate = Callable[[Any, Value], Value]


def _step(cell: Any, x: Value, states: list[Value], activate: Activate) -> list[Value]:
    """The new states, of which the first is the output. `x` has been through the kernel and its bias."""

    def apply(function: Any, value: Value) -> Value:
        return activate(function, value.replace(shape=(None, cell.units)))

    def split(value: Value, count: int) -> list[Value]:
        return value.builder.add_many("Split", [value], [None] * count, axis=1, num_outputs=count)

    state, kernel = states[0], np.asarray(cell.recurrent_kernel)
    if isinstance(cell, SimpleRNNCell):
        return [apply(cell.activation, x + state.op("MatMul", kernel))]
    gate = cell.recurrent_activation
    if isinstance(cell, LSTMCell):
        enter, keep, candidate, show = split(x + state.op("MatMul", kernel), 4)
        memory = apply(gate, keep) * states[1] + apply(gate, enter) * apply(cell.activation, candidate)
        return [apply(gate, show) * apply(cell.activation, memory), memory]
    recalled = state.op("MatMul", kernel)
    recalled = recalled + np.asarray(cell.bias)[1] if cell.reset_after and cell.use_bias else recalled
    given, parts = split(x, 3), split(recalled, 3)
    update, reset = apply(gate, given[0] + parts[0]), apply(gate, given[1] + parts[1])
    past = reset * parts[2] if cell.reset_after else (reset * state).op("MatMul", kernel[:, 2 * cell.units :])
    candidate = apply(cell.activation, given[2] + past)
    return [candidate + update * (state - candidate)]


def rnn(layer: Any, x: Value, initial_state: Any, activate: Activate) -> list[Value]:
    """The output, and then the states if the layer returns them."""
    cell, b = layer.cell, x.builder
    if layer.stateful or type(cell) not in (SimpleRNNCell, LSTMCell, GRUCell):
        raise Unsupported("it is stateful" if layer.stateful else f"its cell is a {type(cell).__name__}")
    projected = x.op("MatMul", np.asarray(cell.kernel))
    if cell.use_bias:
        projected = projected + np.atleast_2d(np.asarray(cell.bias))[0]
    zeros = b.value(0, x.dtype).op("Expand", b.vector(x.size(0), cell.units))
    starts = [zeros] * len(layer.state_size) if initial_state is None else nest.flatten(initial_state)
    scanned = [projected] if x.mask is None else [projected, x.mask.expand(2)]

    body = Builder(b)
    given = [Value(body, b.new_name("step"), each.dtype) for each in [*starts, *scanned]]
    old, (step, *real) = given[: len(starts)], given[len(starts) :]
    new = _step(cell, step, old, activate)
    if real:
        new = [real[0].where(*pair) for pair in zip(new, old, strict=True)]
    gives_zeros = layer.zero_output_for_mask and (layer.return_sequences or not layer.respect_mask)
    output = real[0].where(new[0], 0) if real and gives_zeros else new[0]
    results = [each.op("Identity") for each in [*new, output]]
    graph = b.onnx.helper.make_graph(body.nodes, "step", list(map(b.declare, given)), list(map(b.declare, results)))

    settings = {
        "scan_input_axes": [1] * len(scanned),
        "scan_input_directions": [int(layer.go_backwards)] * len(scanned),
    }
    *states, sequence = b.add_many(
        "Scan", [*starts, *scanned], [x.dtype] * len(results), body=graph, num_scan_inputs=len(scanned), **settings
    )
    y = (
        sequence.transpose([1, 0, 2]).replace(mask=x.mask)
        if layer.return_sequences
        else sequence.op("Gather", ints(-1))
    )
    y = y.replace(mask_kind=x.mask_kind)
    if y.mask is not None and layer._follows(y.mask):
        reversed_mask = y.mask.op("Slice", *(ints([each]) for each in (-1, -LAST, 1, -1)))
        y = y.replace(mask=reversed_mask.replace(shape=y.mask.shape), mask_kind="moved")
    return [y, *(states if layer.return_state else ())]


def bidirectional(layer: Any, x: Value, initial_state: Any, activate: Activate) -> list[Value]:
    count = len(layer.forward_layer.state_size)
    starts = (None, None) if initial_state is None else (initial_state[:count], initial_state[count:])
    ahead, *forward_states = rnn(layer.forward_layer, x, starts[0], activate)
    behind, *backward_states = rnn(layer.backward_layer, x, starts[1], activate)
    if layer.return_sequences:
        behind = behind.op("Slice", *(ints([each]) for each in (-1, -LAST, 1, -1)))
    merges = {
        "concat": lambda: [ahead.op("Concat", behind, axis=-1)],
        "sum": lambda: [ahead + behind],
        "mul": lambda: [ahead * behind],
        "ave": lambda: [(ahead + behind) / 2.0],
        None: lambda: [ahead, behind],
    }
    merged = [y.replace(mask=ahead.mask, mask_kind=ahead.mask_kind) for y in merges[layer.merge_mode]()]
    return [*merged, *forward_states, *backward_states]
