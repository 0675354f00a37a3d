"""A graph whose outputs lie inside a model that is nested in it, as Grad-CAM's feature map does."""

import weakref
from collections.abc import Callable, Iterable
from typing import Any

from layerkit._common import nest
from layerkit.autodiff.symbolic import KerasTensor, Node, symbolic_leaves
from layerkit.layers.base.calling import outside_graphs
from layerkit.models.graph import Graph, Program, Step
from layerkit.models.training.steps import Stepper

nested_models: weakref.WeakSet[Stepper] = weakref.WeakSet()  # those that have been called on symbolic tensors


def graph_between(inputs: Any, outputs: Any, make_model: Callable[..., Any]) -> Graph:
    """Where an output is a nested model's inner tensor, a twin of that model gives it beside its own outputs."""
    try:
        return Graph(inputs, outputs)
    except ValueError:
        starts, ends = set(symbolic_leaves(inputs)), symbolic_leaves(outputs)
        outer = {y: None for y in ends if _follows_from(y, starts)}
        calls = {y: _call_around(y, starts, _nodes_before(outer, starts)) for y in ends if y not in outer}
        if not calls or None in calls.values():
            raise
    steps, aliases = [], dict[KerasTensor, KerasTensor]()
    for node in _nodes_before([*outer, *(y for call in calls.values() if call for y in call.output_tensors)], starts):
        operation, results = node.operation, node.outputs
        if inner := [y for y, call in calls.items() if call is node]:
            graph = operation._known_graph("output")
            operation = make_model(graph.input_structure, [*inner, *graph.outputs], name=operation.name)
            results = [*inner, *node.output_tensors]
            # One that is the model's own output must be the very tensor that later layers read, for a tape to watch it.
            last = dict(zip(operation.outputs, results, strict=True))
            aliases |= {y: last[end] for y, end in zip(inner, operation.outputs, strict=False)}
        steps.append(Step(operation, node.args, node.kwargs, node.input_tensors, results))
    outputs = nest.map_leaves(lambda y: aliases.get(y, y), outputs)
    with outside_graphs():
        return Graph(inputs, Program(steps, symbolic_leaves(inputs), outputs)(symbolic_leaves(inputs)))  # type: ignore[arg-type]


def _nodes_before(ends: Iterable[KerasTensor], starts: set[KerasTensor]) -> dict[Node, None]:
    """In an order in which they can run."""
    ordered: dict[Node, None] = {}
    waiting = [y.node for y in ends if y not in starts]
    while waiting:
        if (node := waiting.pop()) is not None and node not in ordered:
            if missing := [x.node for x in node.input_tensors if x not in starts and x.node and x.node not in ordered]:
                waiting += [node, *missing]
            else:
                ordered[node] = None
    return ordered


def _follows_from(tensor: KerasTensor, starts: set[KerasTensor]) -> bool:
    return all(node.input_tensors for node in _nodes_before([tensor], starts))


def _call_around(tensor: KerasTensor, starts: set[KerasTensor], used: dict[Node, None]) -> Node | None:
    """The one call, on what follows from `starts`, of a model that has this tensor inside it at any depth."""
    found: dict[Node, None] = {}
    waiting = [tensor]
    while waiting:
        inner = waiting.pop()
        for model in list(nested_models):
            if model._runs_graph() and inner.node in model._known_graph("output").nodes:
                for node in model._inbound_nodes:
                    if all(_follows_from(x, starts) for x in node.input_tensors):
                        found[node] = None
                    else:
                        waiting.append(node.output_tensors[0])
    calls = [node for node in found if node in used] or list(found)
    if len(calls) > 1:
        raise ValueError(
            f"{tensor} lies inside the model {calls[0].operation.name!r}, which is called {len(calls)} times on these"
            " inputs. Make a model from that one's input to the tensor, and call it where you mean"
        )
    return calls[0] if calls else None
