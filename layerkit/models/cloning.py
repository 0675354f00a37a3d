"""A model of the same shape with new weights."""

import contextlib
from collections.abc import Callable
from typing import Any

from layerkit._common import nest
from layerkit._common.config import copy_by_config
from layerkit.layers import Input, Layer
from layerkit.models.model import Functional, Model
from layerkit.models.sequential import Sequential
from layerkit.models.storage.file_config import replay


def clone_model(
    model: Model,
    input_tensors: Any = None,
    clone_function: Callable[[Layer], Layer] | None = None,
    call_function: Callable[..., Any] | None = None,
    recursive: bool = False,
) -> Model:
    """A model with the same layers, newly made from their configs. Only a `Sequential` stays compiled.

    Args:
        model: The original, which is left as it is.
        input_tensors: Inputs to build the clone on. None makes new ones.
        clone_function: Takes each layer, and gives the one to put in its place.
        call_function: Makes each call of a graph, given the layer and the call's arguments.
        recursive: Whether the two functions are applied inside nested models too.

    Examples:
        >>> from layerkit import Input, Sequential, models
        >>> model = Sequential([Input((2,)), layers.Dense(3)])
        >>> clone = models.clone_model(model)
        >>> clone.output_shape, clone.layers[0] is model.layers[0]
        ((None, 3), False)
    """
    if not isinstance(model, Model):
        raise ValueError(f"clone_model expects a model, got {model!r}")
    if input_tensors is None and clone_function is None and call_function is None:
        clone = copy_by_config(model)
        clone._finish_building(model.get_build_config())
        if isinstance(model, Sequential) and model.compiled:
            # A user's loss has no config, and fit then asks for compile.
            with contextlib.suppress(TypeError, ValueError):
                clone.compile_from_config(model.get_compile_config() or {})
        return clone
    if model._graph is None and not isinstance(model, Sequential):
        raise ValueError(
            f"The model {model.name!r} is not a graph or a Sequential, so it can only be cloned as a whole"
        )
    clones: dict[int, Layer] = {}

    def clone_layer(layer: Any) -> Any:
        if id(layer) not in clones:
            is_nested = recursive and (isinstance(layer, Sequential) or getattr(layer, "_graph", None) is not None)
            clones[id(layer)] = rebuild(layer, None) if is_nested else (clone_function or copy_by_config)(layer)
        return clones[id(layer)]

    def call(operation: Any, *args: Any, **kwargs: Any) -> Any:
        operation = clone_layer(operation) if isinstance(operation, Layer) else operation
        return call_function(operation, *args, **kwargs) if call_function else operation(*args, **kwargs)

    def rebuild(original: Any, inputs: Any) -> Model:
        graph = original._graph
        if inputs is None and graph is not None and graph.has_fixed_sizes:
            fresh = [
                Input(batch_shape=x.batch_shape, dtype=x.dtype, name=x.name, optional=x.optional)
                for x in graph.input_layers
            ]
            inputs = nest.pack_like(graph.input_structure, fresh)
        if isinstance(original, Sequential):
            layers = [*([] if inputs is None else nest.flatten(inputs)), *map(clone_layer, original.layers)]
            return Sequential(layers, name=original.name)
        if isinstance(graph.input_structure, dict) != isinstance(inputs, dict):
            raise ValueError(f"input_tensors must have the structure of {graph.input_structure}, got {inputs}")
        cls = type(original) if original._is_made_from_graph() else Functional
        return cls(inputs, replay(graph, graph.arrange(inputs), call), name=original.name)

    if call_function is not None and isinstance(model, Sequential):
        raise ValueError("call_function needs a graph, got a Sequential, whose calls are fixed")
    return rebuild(model, input_tensors)
