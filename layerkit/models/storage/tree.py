"""Where Keras 3 puts each layer's and optimizer's arrays: at a path of attribute names and class names."""

import contextlib
import posixpath
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from layerkit._common import nest
from layerkit._common.config import is_built_in
from layerkit._common.names import snake_case
from layerkit.autodiff.variable import Variable
from layerkit.formats.writing import Tree
from layerkit.layers import Layer, MultiHeadAttention, TextVectorization
from layerkit.optimizers import Optimizer


def walk(root: Layer, path: str = "", skipped: Iterable[Any] = ()) -> Iterator[tuple[str, Any]]:
    """Each layer and optimizer, once, with the first path that leads to it."""
    return _walk(root, path, set(map(id, skipped)))


def _walk(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    if id(value) in seen:
        return
    if isinstance(value, (Layer, Optimizer)):
        seen.add(id(value))
        yield path, value
    for key, child in _attributes(value) if isinstance(value, Layer) else _items(value):
        yield from _walk(child, posixpath.join(path, key), seen)


def _attributes(layer: Layer) -> list[tuple[str, Any]]:
    found = {name: value for name, value in vars(layer).items() if name not in layer._untracked}
    # Keras looks at properties too, and its attention layer has one for each private layer but the gate.
    for cls in type(layer).__mro__:
        for name, member in vars(cls).items() if not is_built_in(cls) else ():
            with contextlib.suppress(Exception):
                found |= {name: getattr(layer, name)} if isinstance(member, property) else {}
    if isinstance(layer, MultiHeadAttention):
        found |= {name: found.get(f"_{name}") for name in ("query_dense", "key_dense", "value_dense", "output_dense")}
    if hasattr(layer, "get_layer"):
        found["layers"] = layer.layers  # type: ignore[attr-defined]
    comes_first = getattr(layer, "_graph", None) is not None or "_layers" in found
    names = sorted(found, key=lambda name: (not (comes_first and name == "layers"), name.startswith("_"), name))
    return [(name, found[name]) for name in names]


def _items(container: Any) -> Iterator[tuple[str, Any]]:
    uses: Counter[str] = Counter()
    values = container.values() if isinstance(container, dict) else container
    for value in values if isinstance(container, nest.CONTAINERS) else ():
        if isinstance(value, (Layer, Optimizer, *nest.CONTAINERS)):
            stem = "container" if isinstance(value, nest.CONTAINERS) else snake_case(type(value).__name__)
            yield f"{stem}_{uses[stem]}" if uses[stem] else stem, value
            uses[stem] += 1


def optimized_weights(model: Layer, optimizer: Optimizer) -> list[Variable]:
    """The weights that an optimizer has state for, in the model's order: Keras assumes it, whatever was frozen when."""
    if not is_built_in(optimizer.build):
        return optimizer._trainable_variables
    places = {id(variable): index for index, variable in enumerate(model.weights)}
    return sorted(optimizer._trainable_variables, key=lambda variable: places.get(id(variable), len(places)))


def optimizer_variables(model: Layer, optimizer: Optimizer) -> list[Variable]:
    return optimizer._variables_for(optimized_weights(model, optimizer))


def gather(model: Layer, with_optimizers: bool = True, skipped: Iterable[Any] = ()) -> Tree:
    tree = {}
    for path, owner in walk(model, skipped=skipped):
        store: dict[str, Any] = {}
        if isinstance(owner, Layer):
            owner.save_own_variables(store)
        elif with_optimizers:
            store = {str(index): variable.on_host() for index, variable in enumerate(optimizer_variables(model, owner))}
        else:
            continue
        tree[path] = owner.name, {key: np.asarray(value) for key, value in store.items()}
        if isinstance(owner, TextVectorization):  # Keras's has a layer inside that wants the same arrays
            tree[posixpath.join(path, "_lookup_layer")] = tree[path]
    return tree
