"""A graph to and from Keras 3's config: its layers and ops, each with the calls that join it to the others."""

import itertools
from collections import Counter, deque
from collections.abc import Mapping
from typing import Any

from layerkit import layers
from layerkit._common import nest
from layerkit._common.config import deserialize, serialize
from layerkit._common.context import context
from layerkit.autodiff.symbolic import KerasTensor, symbolic_leaves
from layerkit.formats import graph_form
from layerkit.layers.base.layer import Layer
from layerkit.layers.core.inputs import InputLayer
from layerkit.models.graph import Graph
from layerkit.models.storage import op_config

Config = dict[str, Any]


def describe(graph: Graph) -> Config:
    entries = {layer.name: {**serialize(layer), "name": layer.name, "inbound_nodes": []} for layer in graph.layers}
    references = {x: _reference(x, layer.name, 0, 0) for x, layer in zip(graph.inputs, graph.input_layers, strict=True)}

    def encode(value: Any) -> Any:
        if isinstance(value, slice) and symbolic_leaves([value.start, value.stop, value.step]):
            raise ValueError("a slice with a symbolic bound cannot be saved. Put it in a layer")
        return references[value] if isinstance(value, KerasTensor) else serialize(value)

    for node in graph.nodes:
        if isinstance(node.operation, InputLayer):
            continue
        if isinstance(node.operation, Layer):
            name, args, kwargs = node.operation.name, list(node.args), node.kwargs
        else:
            stem = getattr(node.operation, "__name__", "op")
            numbered = (f"{stem}_{count}" for count in itertools.count(len(entries)))
            name = next(each for each in itertools.chain([stem], numbered) if each not in entries)
            entry, args, kwargs = op_config.describe(node, name)
            entries[name] = {**entry, "name": name, "inbound_nodes": []}
        calls = entries[name]["inbound_nodes"]
        calls.append(nest.map_leaves(encode, {"args": args, "kwargs": kwargs}))
        for index, tensor in enumerate(node.output_tensors):
            references.setdefault(tensor, _reference(tensor, name, len(calls) - 1, index))

    def endpoint(tensor: KerasTensor) -> list[Any]:
        return graph_form.endpoint(references[tensor], entries[references[tensor]["config"]["keras_history"][0]])

    return {
        "layers": list(entries.values()),
        "input_layers": nest.map_leaves(endpoint, graph.input_structure),
        "output_layers": nest.map_leaves(endpoint, graph.output_structure),
    }


def _reference(tensor: KerasTensor, name: str, call: int, output: int) -> Config:
    return graph_form.tensor(name, call, output, tensor.shape, tensor.dtype)


def check_sizes(outputs: Any) -> None:
    for tensor in symbolic_leaves(outputs) if context.allocator is not None else ():
        context.allocator.check_declared([size or 1 for size in tensor.shape[1:]])


def connect(config: Mapping[str, Any]) -> tuple[Any, Any, list[KerasTensor]]:
    """Makes the layers and calls them. Returns the inputs, the outputs, and the graph's side outputs."""
    entries = {entry["name"]: entry for entry in config["layers"]}
    if len(entries) < len(config["layers"]):
        twice = Counter(entry["name"] for entry in config["layers"]).most_common(1)[0][0]
        raise ValueError(f"the config has two layers called {twice!r}")
    results = _call_all(entries)

    def endpoints(value: Any) -> Any:
        if graph_form.is_history(value):
            name, call, output = value
            return _output(results, name, call - graph_form.is_graph(entries[name]["config"]), output)
        if isinstance(value, dict):
            return {key: endpoints(each) for key, each in value.items()}
        if not isinstance(value, (list, tuple)):
            raise ValueError(f"expected the model's inputs and outputs as [layer, call, output], got {value!r:.80}")
        return (list if isinstance(value, list) else tuple)(map(endpoints, value))

    outputs = endpoints(config["output_layers"])
    # Keras gives one tensor for a list of one, and some releases wrote every single output as such a list.
    outputs = outputs[0] if isinstance(outputs, list) and len(outputs) == 1 else outputs
    is_side = {name for name, entry in entries.items() if entry["class_name"] in graph_form.SIDE_LAYERS}
    return endpoints(config["input_layers"]), outputs, [y[0] for (name, _), y in results.items() if name in is_side]


Results = dict[tuple[str, int], list[KerasTensor]]  # the outputs of each call, by its layer's name and its number


def _output(results: Results, name: str, call: int, output: int) -> KerasTensor:
    if not 0 <= output < len(results.get((name, call), ())):
        raise ValueError(f"the config refers to output {output} of call {call} of {name!r}, and there is none")
    return results[name, call][output]


def _call_all(entries: Mapping[str, Config]) -> Results:
    """A call may come before the ones that it needs, so each waits until those have been made."""
    operations = {
        name: op_config.make(e) if op_config.is_op(e) else layers.deserialize(e) for name, e in entries.items()
    }
    results: Results = {(name, 0): [each.output] for name, each in operations.items() if isinstance(each, InputLayer)}
    check_sizes(list(results.values()))

    def decode(value: Any) -> Any:
        if graph_form.is_tensor(value):
            return _output(results, *value["config"]["keras_history"])
        if isinstance(value, dict) and "class_name" not in value:
            return {key: decode(each) for key, each in value.items()}
        if isinstance(value, (list, tuple)):
            return (list if isinstance(value, list) else tuple)(map(decode, value))
        return deserialize(value)

    ready = deque((name, index) for name, entry in entries.items() for index in range(len(entry["inbound_nodes"])))
    waiting: dict[tuple[Any, ...], list[tuple[str, int]]] = {}
    while ready:
        name, index = key = ready.popleft()
        call = entries[name]["inbound_nodes"][index]
        needs = [
            tuple(each["config"]["keras_history"][:2]) for each in nest.dictionaries(call) if graph_form.is_tensor(each)
        ]
        if not needs:
            raise ValueError(f"the layer {name!r} is called without any of the model's tensors")
        if missing := next((each for each in needs if each not in results), None):
            waiting.setdefault(missing, []).append(key)
            continue
        kwargs = {key: value for key, value in decode(call["kwargs"]).items() if (key, value is None) != ("mask", True)}
        results[key] = symbolic_leaves(operations[name](*decode(call["args"]), **kwargs))
        check_sizes(results[key])
        ready.extend(waiting.pop(key, ()))
    for (source, index), (key, *_) in waiting.items():
        raise ValueError(f"the layer {key[0]!r} needs call {index} of {source!r}, which is missing or depends on it")
    return results
