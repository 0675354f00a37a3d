"""Models from the first release's pickles, which held every private attribute under its source file's name.

The keys that are looked up in stand-ins here are that release's attributes, and never change.
"""

import functools
import importlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import config as configs
from layerkit._common import nest
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.symbolic import mask_of, symbolic_leaves
from layerkit.formats.contents import reporting_malformed
from layerkit.layers import RNN, Layer
from layerkit.models import Model, Sequential
from layerkit.optimizers import Optimizer
from layerkit.random import SeedGenerator
from layerkit.saving import stand_ins
from layerkit.saving.stand_ins import StandIn, among

_UNTRACKED = ("_arguments", "_trainable_variables", "_non_trainable_variables", "_inbound_nodes", "_holders", "states")
_CELL_LAYERS = ("SimpleRNN", "GRU", "LSTM", "ConvLSTM1D", "ConvLSTM2D", "ConvLSTM3D")
# The arguments that were kept under another name.
_KEPT_AS = {
    "trainable": ("_trainable",),
    "dtype": ("_dtype",),
    "learning_rate": ("_learning_rate",),
    "activity_regularizer": ("_activity_regularizer",),
    "output_shape": ("_output_shape", "partial_output_shape"),
    "thresholds": ("init_thresholds", "_given_thresholds"),
    "layer": ("forward_layer",),
}


def load(path: Path, main_module: str | None = None) -> Model:
    """The model in such a pickle. `main_module` has the user's classes and functions that it places in `__main__`."""
    try:
        with path.open("rb") as file, reporting_malformed("the pickle"):
            return _Reviver(main_module).model(_only_model(stand_ins.read(file)))
    except ValueError as error:
        raise ValueError(f"Cannot upgrade {path}: {error}") from error


def _only_model(pickled: Any) -> StandIn:
    """It may lie in a dict, or in an attribute of an object such as a scikit-learn wrapper."""
    found = [each for outer in among(pickled) for each in ([outer] if _is_layer(outer) else among(outer.state))]
    if len(models := list(dict.fromkeys(filter(_is_layer, found)))) == 1:
        return models[0]
    if any(each.module == "layerkit.saving" for each in among(pickled)):
        raise ValueError("it is from a later release than the first, and pickle.load opens it as it is")
    raise ValueError(f"expected one layerkit model or layer in it, got {len(models)}")


def _is_layer(old: StandIn) -> bool:
    return old.has("_inbound_nodes")


def _is_variable(old: StandIn) -> bool:
    return old.is_built_in() and old.path.endswith("Variable")


def _held(old: StandIn) -> list[StandIn]:
    return list(dict.fromkeys(among([value for name, value in old.state.items() if name not in _UNTRACKED])))


def _sublayers(old: StandIn) -> list[StandIn]:
    in_graph = old["_graph"]["layers"] if old.state.get("_graph") else []
    return list(dict.fromkeys([*in_graph, *filter(_is_layer, _held(old))]))


def _all_layers(old: StandIn) -> list[StandIn]:
    return list(dict.fromkeys([old, *(each for inner in _sublayers(old) for each in _all_layers(inner))]))


def _weights(old: StandIn) -> list[StandIn]:
    """In the order of `get_weights`."""

    def own(layer: StandIn) -> list[StandIn]:
        loose = list(filter(_is_variable, _held(layer)))
        trained = layer["_trainable_variables"] + [each for each in loose if each["_trainable"]]
        return trained + layer["_non_trainable_variables"] + loose

    return list(dict.fromkeys(variable for layer in _all_layers(old) for variable in own(layer)))


def _derived_arguments(old: StandIn) -> dict[str, Any]:
    """Those that no one attribute held."""
    found = {name: old[name] for name in old.state.get("_option_names", ()) if old.path.endswith("Wrapper")}
    if old.state.get("_given") and old.has("invert"):
        found["mean"], found["variance"] = old["_given"]
    if old.state.get("_ids"):
        found["vocabulary"] = list(old["_ids"])
        if old["_idf"] is not None:
            found["vocabulary"][:0] = [old.state.get("oov_token", "[UNK]")] * (len(old["_idf"]) - len(old["_ids"]))
            found["idf_weights"] = old["_idf"]
    return found


class _Reviver:
    """Makes today's objects with the constructors that made the old ones, and then gives them their state."""

    def __init__(self, main_module: str | None) -> None:
        self._main_module = main_module
        self._made: dict[StandIn, Any] = {}

    def model(self, old: StandIn) -> Model:
        new = self.value(old)
        self._build(old, new)
        self._copy_state(old, new)
        if isinstance(new, Model):
            self._compile(old, new)
            return new
        if not (shape := (old["_build_shapes"] or {}).get(next(iter(old["_build_shapes"] or ()), None))):
            raise ValueError(f"it holds the layer {new.name!r} alone, which was never built")
        wrapper = Sequential([new])
        wrapper.build(shape)
        return wrapper

    def value(self, old: Any) -> Any:
        return nest.map_leaves(self._leaf, old)

    def _leaf(self, old: Any) -> Any:
        if isinstance(old, type) and issubclass(old, StandIn):
            return self._definition(old)
        if not isinstance(old, StandIn):
            return old
        if old not in self._made:
            self._made[old] = self._make(old)
        return self._made[old]

    def _definition(self, named: type[StandIn]) -> Any:
        """A class or function of ours by its name alone, or one of the user's from its module."""
        if named.is_built_in():
            package = named.module.split(".")[1]
            if package == "ops" or named.path == "mask_of":
                return mask_of if named.path == "mask_of" else OPS.get(named.path) or getattr(ops, named.path)
            return configs.built_in(named.path, f"keras.{package}")
        module = self._main_module if named.module == "__main__" else named.module
        try:
            return functools.reduce(getattr, named.path.split("."), importlib.import_module(module or "__main__"))
        except (ImportError, AttributeError) as error:
            advice = "Name the module that defines it with --main" if named.module == "__main__" else error
            raise ValueError(f"it needs {named.module}.{named.path}, which cannot be imported. {advice}") from None

    def _make(self, old: StandIn) -> Any:
        if _is_variable(old) or old.path == "_upload":
            return old.args[0][()]
        if old.path == "KerasTensor":  # an input: the others are made by `_connect`
            return self._leaf(old["node"]["operation"]).output
        if (old.module, old.path) == ("functools", "partial"):
            function, args, kwargs, _ = self.value(old.state)
            return functools.partial(function, *args, **kwargs or {})
        cls = self._definition(type(old))
        if not (isinstance(cls, type) and issubclass(cls, configs.Configurable)):
            raise ValueError(f"it holds a {old.module}.{old.path}, for which a .keras file has no place")
        if not (old.is_built_in() or configs.is_built_in(cls.__init__)):
            return self._make_users(old, cls)
        if issubclass(cls, Sequential):
            return self._add_layers(old, cls(name=old["name"], dtype=old["dtype"]))
        if issubclass(cls, Model):
            return cls(*self._connect(old), name=old["name"], dtype=old["dtype"])
        return self._make_built_in(old, cls)

    def _make_built_in(self, old: StandIn, cls: Any) -> Any:
        is_cell_layer = any(base.__name__ in _CELL_LAYERS for base in cls.__mro__)
        state = {**old["cell"].state, **old.state} if is_cell_layer else old.state
        arguments = {}
        for name in configs.parameters_of(cls).keys() - ({"cell"} if is_cell_layer else set()):
            if kept := [state[key] for key in (*_KEPT_AS.get(name, ()), name) if key in state]:
                arguments[name] = kept[0]
        if old.path == "InputLayer" or old.path.startswith("SpatialDropout") or old.path == "ActivityRegularization":
            arguments = {
                key: each for key, each in arguments.items() if key not in ("noise_shape", "activity_regularizer")
            }
        return cls(**self.value(arguments | _derived_arguments(old)))

    def _make_users(self, old: StandIn, cls: Any) -> Any:
        if old.state.get("_graph") and any(each.path == "KerasTensor" for each in among(old["_arguments"])):
            self._connect(old)
        args, kwargs = self.value(old["_arguments"])
        new = cls(*args, **kwargs)
        if old.has("name"):
            new.name = old["name"]
        return self._add_layers(old, new) if isinstance(new, Sequential) else new

    def _add_layers(self, old: StandIn, new: Sequential) -> Sequential:
        if old["_has_declared_input"] and not new.layers and not hasattr(new, "inputs"):
            new.add(self._leaf(old["_ends"][0]))
        for layer in old["_layers"][len(new.layers) :]:
            new.add(self._leaf(layer))
        return new

    def _connect(self, old: StandIn) -> tuple[Any, Any]:
        """Makes the calls of a graph again, and returns its inputs and outputs."""
        graph = old["_graph"]
        for tensor, layer in zip(graph["inputs"], graph["input_layers"], strict=True):
            self._made[tensor] = self._leaf(layer).output
        for node in graph["nodes"]:
            if node["input_tensors"]:
                outputs = self._leaf(node["operation"])(*self.value(node["args"]), **self.value(node["kwargs"]))
                self._made.update(zip(node["output_tensors"], symbolic_leaves(outputs), strict=True))
        return self.value(graph["input_structure"]), self.value(graph["output_structure"])

    def _pairs(self, old: StandIn, new: Layer) -> Iterator[tuple[StandIn, Layer]]:
        """Each layer with its old self, outer ones first. What lies inside is looked at only after a pair is taken."""
        yield old, new
        inner = [each for each in _sublayers(old) if each.path != "InputLayer"]
        twins = [each for each in new._sublayers() if type(each).__name__ != "InputLayer"]
        if len(inner) != len(twins):
            raise ValueError(f"{new.name!r} held {len(inner)} layers, and its constructor now makes {len(twins)}")
        for each, twin in zip(inner, twins, strict=True):
            yield from self._pairs(each, twin)

    def _build(self, old: StandIn, new: Layer) -> None:
        for before, layer in self._pairs(old, new):
            if isinstance(layer, Sequential) and before["_ends"] and not layer.built:
                layer.build(nest.map_leaves(lambda tensor: tensor["shape"], before["_ends"][0]))
            elif shapes := before["_build_shapes"]:
                build_config = (
                    {"shapes_dict": shapes} if len(shapes) > 1 else {"input_shape": next(iter(shapes.values()))}
                )
                layer.build_from_config(build_config)
            layer.built = layer.built or (before["built"] and isinstance(layer, Model))

    def _copy_state(self, old: StandIn, new: Layer) -> None:
        for before, layer in self._pairs(old, new):
            layer.trainable = before["_trainable"]
            generators = [each for each in _held(before) if each.path == "SeedGenerator"]
            for saved, generator in zip(generators, layer._held(SeedGenerator), strict=False):
                generator.state = saved["state"]
            if isinstance(layer, RNN) and (states := self.value(nest.flatten(before["states"] or []))):
                for variable, values in zip(nest.flatten(layer._kept_states(len(states[0]))), states, strict=True):
                    variable.assign(values)
            if isinstance(layer, Model):
                layer._shuffle_state = before["_shuffle_state"]
        weights = _weights(old)
        new.set_weights([each.args[0] for each in weights])
        for saved, variable in zip(weights, new.weights, strict=True):
            variable.trainable, self._made[saved] = saved["_trainable"], variable

    def _compile(self, old: StandIn, new: Model) -> None:
        if not old.state.get("_objective"):
            return
        Model.compile(new, self.value(old["optimizer"]), **self.value(old["_objective"]["arguments"]))
        for name, value in old.state.items():
            if isinstance(value, StandIn) and value.has("_slots"):
                setattr(new, name, optimizer := self._leaf(value))
                self._copy_optimizer(value, optimizer)

    def _copy_optimizer(self, old: StandIn, new: Optimizer) -> None:
        if not old["built"]:
            return
        new._prepare(weights := [self._made[each] for each in old["_indices"]])
        found = [old["_iterations"], *filter(_is_variable, among(old["_learning_rate"]))]
        found += [*old["_averages"].values(), *old["_accumulators"].values()]
        start = 0
        for group in new._slot_groups:
            found += [slot for weight in old["_indices"] for slot in old["_slots"][weight][start : start + len(group)]]
            start += len(group)
        found += [
            *old["_added"],
            *(each for each in old.state.values() if isinstance(each, StandIn) and _is_variable(each)),
        ]
        for variable, saved in zip(new._variables_for(weights), dict.fromkeys(found), strict=True):
            variable.assign(np.asarray(saved.args[0]))
