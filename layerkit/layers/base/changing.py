"""Changing a constructor's argument on a layer that is already made.

Two twins of the layer are made, with the old value and with the new. Whatever differs between them follows from the
argument, and the layer takes it over. So no layer has to say what it derives from what.
"""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, cast

import numpy as np

from layerkit._common import nest, seeds
from layerkit._common.checks import constructor_parameters
from layerkit._common.config import is_built_in
from layerkit.autodiff.symbolic import Node
from layerkit.autodiff.tensor import Tensor
from layerkit.autodiff.variable import Variable
from layerkit.layers.base.calling import outside_graphs
from layerkit.layers.base.state import LayerState
from layerkit.layers.base.structures import shapes_of

_READ_AT_EACH_CALL = frozenset({"name", "trainable", "autocast"})
_OF_ONE_OBJECT = frozenset({"name", "_revision", "_holders", "_inbound_nodes"})


def _built_in_base(cls: type) -> type:
    return next(base for base in cls.__mro__ if is_built_in(base))


@functools.cache
def derived_from(cls: type) -> frozenset[str]:
    """The arguments from which a class's built-in constructor, or its `build`, may derive other attributes."""
    if not (base := _built_in_base(cls)).__module__.startswith("layerkit.layers.") or base.__name__ == "Layer":
        return frozenset()
    names = constructor_parameters(base).keys() - _READ_AT_EACH_CALL
    return frozenset(name for name in names if not inspect.getattr_static(getattr(cls, name, None), "fset", None))


def change_argument(layer: Any, name: str, value: Any) -> None:
    """Makes the layer what it would be had it been made with this value, or raises and changes nothing."""

    def refusal(reason: str) -> ValueError:
        return ValueError(
            f"{type(layer).__name__} {layer.name!r}: {name} cannot become {value!r:.60}, because {reason}."
            " Make a new layer, or a new model with models.clone_model"
        )

    if any(isinstance(leaf, LayerState) for leaf in nest.flatten(value)) and name != "activation":
        raise refusal("the layer is made around the old one")
    if hasattr(layer, "adapt"):
        raise refusal("what it has learnt from data may depend on the old value")
    old, new = _twin(layer, {}), _twin(layer, {name: value})
    if _weights(old) != _weights(new) or (is_built_in(type(layer)) and len(old.weights) != len(layer.weights)):
        raise refusal("the layer has made its weights")
    for node in layer._inbound_nodes:
        if _results(old, node) != _results(new, node):
            raise refusal("the shape, type or mask of its output in a model would change")
    for owner, attribute, derived in list(_differences(layer, old, new)):
        if isinstance(owner, LayerState):
            LayerState.__setattr__(owner, attribute, derived)
        else:
            setattr(owner, attribute, derived)


def _held(layer: Any, name: str) -> Any:
    """An attribute as it is stored. A main weight, which LoRA may adapt, lies behind its name."""
    return vars(layer).get(f"_{name}" if name == getattr(type(layer), "_role", None) else name)


def is_weight(layer: Any, name: str) -> bool:
    """Whether an attribute holds one of the layer's weights, and not a variable that stands for an argument."""
    if not isinstance(_held(layer, name), Variable) or name in derived_from(cast(type, type(layer))):
        return False
    return name not in constructor_parameters(_built_in_base(type(layer)))


def change_weight(layer: Any, name: str, value: Any) -> None:
    """Gives a weight new values. Anything else in its place would run, but be neither trained nor saved."""
    weight = _held(layer, name)
    if value is None or (isinstance(value, Variable) and value is not weight):
        raise ValueError(
            f"{type(layer).__name__} {layer.name!r}: {name} is a weight, and can take new values but not be removed or"
            " replaced. To share weights, use one layer twice, or write a layer that reads the other's"
        )
    weight.assign(value)


def _twin(layer: Any, changes: dict[str, Any]) -> Any:
    cls = _built_in_base(type(layer))
    # A config leaves out what a constructor itself hands to its base, such as a recurrent layer's cell.
    names = constructor_parameters(cls).keys() & {*cls.get_config(layer), *layer._own_arguments}  # type: ignore[attr-defined]
    given = {name: getattr(layer, name) for name in names if hasattr(layer, name)}
    if "layer" in names and not hasattr(layer, "layer"):  # Bidirectional keeps two copies of it
        given |= {"layer": layer.forward_layer, "backward_layer": None}
    given |= {"dtype": layer._policy_name} if layer._policy_name and "dtype" in given else {}
    given |= {name: "zeros" for name in given if name.endswith("_initializer") and layer.built}  # they are quick
    with _same_seeds():
        twin = cls(**given | changes)
        if layer.built and layer._build_shapes is not None:
            shapes = layer._build_shapes
            twin.build(*shapes.values()) if len(shapes) < 2 else twin.build(**shapes)
    return twin


@contextlib.contextmanager
def _same_seeds() -> Iterator[None]:
    state = seeds.get_state()
    try:
        yield
    finally:
        seeds.set_state(state)


def _weights(layer: LayerState) -> list[tuple[Any, ...]]:
    return [(weight.shape, weight.dtype) for weight in layer.weights]


def _results(twin: Callable[..., Any], node: Node) -> Any:
    if not node.input_tensors:
        return shapes_of(twin.output), twin.dtype  # type: ignore[attr-defined]
    with outside_graphs(), _same_seeds():
        outputs = twin(*node.args, **node.kwargs)
    return [(y.shape, y.dtype, y.mask is None) for y in nest.flatten(outputs) if y is not None]


def _differences(own: Any, old: Any, new: Any) -> Iterator[tuple[Any, str, Any]]:
    """What to set, in `own` and in the weights and layers that it holds, to take it from `old` to `new`."""
    if isinstance(new, Variable) and isinstance(own, Variable):
        changed = (name for name in ("regularizer", "constraint") if not _same(getattr(old, name), getattr(new, name)))
        yield from ((own, name, getattr(new, name)) for name in changed)
    elif isinstance(new, LayerState) and isinstance(own, LayerState):
        for name in (vars(old).keys() | vars(new).keys()) - _OF_ONE_OBJECT if old is not new else ():
            before, after = getattr(old, name, None), getattr(new, name, None)
            if _holds_state(before) and _holds_state(after):
                for three in zip(*map(nest.flatten, (getattr(own, name, None), before, after)), strict=False):
                    yield from _differences(*three)
            elif not _same(before, after):
                yield own, name, after


def _holds_state(value: Any) -> bool:
    return any(isinstance(leaf, (Variable, LayerState)) for leaf in nest.flatten(value))


def _same(one: Any, other: Any) -> bool:
    if one is other or type(one) is not type(other):
        return one is other
    if isinstance(one, (np.ndarray, Tensor)):
        return np.array_equal(one, other)
    if isinstance(one, dict):
        return one.keys() == other.keys() and all(_same(one[key], other[key]) for key in one)
    if isinstance(one, (list, tuple)):
        return len(one) == len(other) and all(map(_same, one, other))
    if inspect.ismethod(one):
        return one.__func__ is other.__func__
    if hasattr(one, "__dict__") and not inspect.isroutine(one) and not inspect.isclass(one):
        return _same(vars(one), vars(other))
    return bool(one == other)


def note_changed_argument(layer: Any, name: str, value: Any) -> None:
    """Keeps up to date the arguments that were captured when a user's layer was made, which its config then gives."""
    args, kwargs = layer._arguments
    parameters = constructor_parameters(type(layer))
    own = list(inspect.signature(type(layer).__init__).parameters)[1 : len(args) + 1]
    if name in _READ_AT_EACH_CALL - {"name"} or name not in parameters or isinstance(value, Tensor):
        return
    if name in own:
        args = (
            tuple(value if each == name else given for each, given in zip(own, args, strict=False)) + args[len(own) :]
        )
    else:
        kwargs = kwargs | {name: value}
    vars(layer)["_arguments"] = args, kwargs
