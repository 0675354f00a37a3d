"""Copying a layer, attribute by attribute, and pickling it, by its config and its weights."""

import copy
from collections.abc import Callable, Sequence
from typing import Any, Self

import numpy as np

from layerkit._common import config as configs
from layerkit._common import nest
from layerkit.layers.base.state import LayerState
from layerkit.random import SeedGenerator

_DATA = (type(None), bool, int, float, str, bytes, np.ndarray, np.generic)


def named_in_pickles(function: Callable[..., Any]) -> Callable[..., Any]:
    """Pickles find this function in `layerkit.saving`, under a name and with arguments that never change."""
    function.__module__ = "layerkit.saving"
    return function


class Copyable(LayerState):
    _inbound_nodes: list[Any]

    def __getstate__(self) -> dict[str, Any]:
        """A copy leaves behind the graphs that the layer is in, unless it starts one. A model puts its own back."""
        return {**vars(self), "_inbound_nodes": [node for node in self._inbound_nodes if not node.input_tensors]}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__setstate__(self.__getstate__())
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__setstate__(copy.deepcopy(self.__getstate__(), memo))
        return twin

    def __reduce__(self) -> tuple[Any, ...]:
        layers, writer = self._flatten_layers(), configs.ReferringWriter()
        config = writer.write(self)
        return _layer_from_pickle, (config, writer.references, list(map(_record, layers)), data_attributes(layers))


def _record(layer: Any) -> dict[str, Any]:
    store: dict[str, Any] = {}
    layer.save_own_variables(store)
    return {
        "build_config": layer.get_build_config(),
        "trainable": layer.trainable,
        "arrays": {key: np.asarray(value) for key, value in store.items()},
        "generators": [generator.state for generator in layer._held(SeedGenerator)],
        "states": [each.numpy() for each in nest.flatten(layer.states)] if is_keeping_states(layer) else None,
    }


def is_keeping_states(layer: Any) -> bool:
    return hasattr(layer, "_kept_states") and layer.states is not None


@named_in_pickles
def _layer_from_pickle(config: Any, references: list[Any], records: list[Any], attributes: list[Any]) -> Any:
    with configs.ReferringReader(references).active() as reader:
        root = reader.read(config)
    layers = [root]
    for index, record in enumerate(records):
        if (layer := layers[index]).built is False or not index:
            layer.build_from_config(record["build_config"])
            layers = root._flatten_layers()  # building may have made more
        layer.trainable = record["trainable"]
        layer.load_own_variables(record["arrays"])
        for generator, state in zip(layer._held(SeedGenerator), record["generators"], strict=False):
            generator.state = state
        if states := record["states"]:
            for variable, values in zip(nest.flatten(layer._kept_states(len(states[0]))), states, strict=True):
                variable.assign(values)
    restore_data_attributes(layers, attributes)
    return root


def data_attributes(layers: Sequence[Any]) -> list[dict[str, Any]]:
    """Each layer's public attributes that are plain data, such as the class names that a user has put on a model."""

    def of(layer: Any) -> dict[str, Any]:
        cls = type(layer)
        arguments = configs.parameters_of(next(base for base in cls.__mro__ if configs.is_built_in(base)))
        return {
            name: value
            for name, value in layer.__getstate__().items()
            if not name.startswith("_") and name not in (*arguments, "built")
            if all(isinstance(leaf, _DATA) for leaf in nest.flatten(value))
        }

    return list(map(of, layers))


def restore_data_attributes(layers: Sequence[Any], attributes: Sequence[dict[str, Any]]) -> None:
    for layer, own in zip(layers, attributes, strict=True):
        is_users = not configs.is_built_in(type(layer))
        vars(layer).update({name: value for name, value in own.items() if is_users or not hasattr(layer, name)})
