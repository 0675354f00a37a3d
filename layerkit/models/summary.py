"""The text of `model.summary()`."""

import contextlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from layerkit._common.config import is_built_in
from layerkit._common.printing import printable
from layerkit.autodiff.symbolic import Node
from layerkit.autodiff.variable import Variable
from layerkit.layers.base.structures import shapes_of, symbolic_like
from layerkit.models.tables import table
from layerkit.models.training.steps import Stepper


def describe(model: Stepper, expand_nested: bool, show_trainable: bool, layer_range: Sequence[str] | None) -> str:
    header = ["Layer (type)", "Output Shape", "Param #", "Connected to", "Trainable"]
    graph = model._graph
    is_branched = graph is not None and any(
        len(step.inputs) != 1 or graph.source(step.inputs[0]) is not before
        for before, step in zip(graph.nodes, graph.steps, strict=False)
    )
    shown = [True, True, True, is_branched, show_trainable]
    rows = [header, *_rows(model, _in_range(model.layers, layer_range), expand_nested, "")]
    rows = [[cell for cell, is_shown in zip(row, shown, strict=True) if is_shown] for row in rows]
    optimizer = model.optimizer.variables if model.optimizer is not None and model.optimizer.built else []
    totals = {
        "Total": [*model.weights, *optimizer],
        "Trainable": model.trainable_weights,
        "Non-trainable": model.non_trainable_weights,
        **({"Optimizer": optimizer} if optimizer else {}),
    }
    lines = [f"{kind} params: {_amount(variables)}" for kind, variables in totals.items()]
    return "\n".join([f'Model: "{printable(model.name)}"', table(rows[0], rows[1:], ["Param #"]), *lines])


def _in_range(layers: list[Any], layer_range: Sequence[str] | None) -> list[Any]:
    if layer_range is None:
        return layers
    found = [[index for index, layer in enumerate(layers) if re.match(end, layer.name)] for end in layer_range]
    if len(found) != 2 or not all(found):
        raise ValueError(f"layer_range must be the names of two of the model's layers, got {layer_range!r}")
    return layers[min(found[0] + found[1]) : max(found[0] + found[1]) + 1]


def _rows(model: Stepper, layers: list[Any], expand_nested: bool, indent: str) -> Iterator[list[str]]:
    graph, nodes = model._graph, dict[Any, list[Node]]()
    for node in graph.nodes if graph else ():
        nodes.setdefault(node.operation, []).append(node)
    for layer in layers:
        own = nodes.get(layer) or layer._inbound_nodes
        shapes = {", ".join(str(tensor.shape) for tensor in node.output_tensors) for node in own}
        tensors = [tensor for node in nodes.get(layer, ()) for tensor in node.input_tensors]
        parents = [graph.source(tensor).operation for tensor in tensors] if graph else []
        yield [
            f"{indent}{layer.name} ({type(layer).__name__})",
            shapes.pop() if len(shapes) == 1 else "multiple" if shapes else _shape_when_built(layer),
            f"{layer.count_params():,}" if layer.built else "0 (unbuilt)",
            ", ".join(getattr(parent, "name", None) or parent.__name__ for parent in parents),
            "-" if not layer.weights else "Y" if layer.trainable else "N",
        ]
        if expand_nested and isinstance(layer, Stepper):
            yield from _rows(layer, layer.layers, True, indent + "  ")


def _shape_when_built(layer: Any) -> str:
    """The output's shape for a layer that is in no graph, as those of a subclassed model are not."""
    with contextlib.suppress(Exception):  # its call may need more than shapes
        shapes = layer._build_shapes
        if is_built_in(layer.compute_output_shape) and not is_built_in(layer.call):
            return str(shapes_of(layer._probe(tuple(symbolic_like(each, layer.dtype) for each in shapes.values()), {})))
        return str(layer.compute_output_shape(*shapes.values()))
    return "?"


def _amount(variables: list[Variable]) -> str:
    size = float(sum(variable.data.nbytes for variable in variables))
    unit = min(max(int(size).bit_length() - 1, 0) // 10, 3)
    return f"{sum(variable.size for variable in variables):,} ({size / 1024**unit:.2f} {('B', 'KB', 'MB', 'GB')[unit]})"
