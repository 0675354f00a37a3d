"""Which of a file's arrays belong to which layer."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from layerkit.formats.contents import Contents, StoredArray, StoredLayer
from layerkit.formats.old.arrays import GATES, Conventions
from layerkit.formats.old.provenance import LayerPath
from layerkit.formats.translation import plain_name
from layerkit.layers.base.layer import Layer
from layerkit.models.storage import tree
from layerkit.models.storage.assignment import Mismatch, Placed, loads_its_own_way, target_of

Order = dict[LayerPath, list[str]]
_ROLES = {"kernel", "recurrent_kernel", "bias", "gamma", "beta", "moving_mean", "moving_variance", "embeddings"}


class Pairing(NamedTuple):
    found: list[tuple[Layer, list[Placed]]]  # each layer is loaded, or skipped, with all that is inside it
    missing: list[Layer]  # they have weights, and the file has none for them
    unused: list[str]  # the file has weights for them, and the model no place


def children(layer: Layer, path: LayerPath, order: Order) -> list[Layer]:
    """The layers directly inside one, in the order of the config that it came from, if any."""
    layers = layer._sublayers()
    places = {name: index for index, name in enumerate(order.get(path, ()))}
    return sorted(layers, key=lambda each: places.get(each.name, len(places)))


def descendants(layer: Layer, path: LayerPath, order: Order) -> Iterator[tuple[LayerPath, Layer]]:
    seen, waiting = set(), [(path, layer)]
    while waiting:
        path, layer = waiting.pop()
        if id(layer) not in seen:
            seen.add(id(layer))
            yield path, layer
            waiting += [((*path, child.name), child) for child in reversed(children(layer, path, order))]


def pair(
    model: Layer, contents: Contents, conventions: Conventions, order: Order, by_name: bool, skipped: Sequence[Any]
) -> Pairing:
    if contents.layers is None:
        return _by_path(model, contents, conventions, by_name, skipped)
    if skipped:
        raise ValueError(f"objects_to_skip needs a file in Keras 3's layout, and this is {contents.kind}")
    layers = [layer for layer in children(model, (), order) if layer.weights]
    stored = [each for each in contents.layers if each.arrays]
    if contents.writer.generation == 0:
        if by_name:
            raise ValueError("by_name=True needs names, and Keras 0.x saved none")
        return _in_one_run(model, contents.arrays(), conventions, order)
    names = {plain_name(each.name): each for each in stored}
    if by_name or (order and len(names) == len(stored) and names.keys() == {layer.name for layer in layers}):
        pairs = [(layer, names[layer.name]) for layer in layers if layer.name in names]
    elif len(layers) == len(stored):
        pairs = list(zip(layers, stored, strict=True))
    else:
        raise Mismatch(
            f"the model has {len(layers)} layers with weights, {_few(layers)}, but the file has {len(stored)},"
            f" {_few(stored)}. To load those that are in both, pass by_name=True"
        )
    found = [(layer, _share_out(layer, each.arrays, conventions, order)) for layer, each in pairs]
    if model._own_weights() or contents.top_level:
        found.append((model, [Placed(model, contents.top_level, conventions)]))
    taken = {id(part) for each in pairs for part in each}
    unused = [str(each.name) for each in stored if id(each) not in taken]
    return Pairing(found, [layer for layer in layers if id(layer) not in taken], unused)


def _few(named: Sequence[Any]) -> str:
    return str([each.name for each in named[:8]]).replace("]", ", ...]" if len(named) > 8 else "]")


def _stored_count(layer: Layer, has_separate_gates: bool) -> int:
    return len(layer._own_weights()) * (len(GATES.get(target_of(layer).kind, [0])) if has_separate_gates else 1)


def _in_one_run(model: Layer, arrays: list[StoredArray], conventions: Conventions, order: Order) -> Pairing:
    """Keras 0.x: each layer's arrays follow the last one's, however the layers are nested."""
    owners = [layer for _, layer in descendants(model, (), order) if layer._own_weights()]
    if (needed := sum(_stored_count(layer, True) for layer in owners)) != len(arrays):
        raise Mismatch(f"the model's layers {_few(owners)} need {needed} arrays, but the file has {len(arrays)}")
    remaining = iter(arrays)
    shares = [[next(remaining) for _ in range(_stored_count(layer, True))] for layer in owners]
    return Pairing(
        [(layer, [Placed(layer, each, conventions)]) for layer, each in zip(owners, shares, strict=True)], [], []
    )


def _share_out(layer: Layer, arrays: list[StoredArray], conventions: Conventions, order: Order) -> list[Placed]:
    """Divides one group among the layers inside a nested model or a wrapper.

    The group lists all that was trainable, and then all that was not, so its order depends on what was frozen then.
    """
    owners = [each for _, each in descendants(layer, (layer.name,), order) if each._own_weights()]
    named = {array.name: array for array in arrays}
    if len(named) == len(arrays) == len(layer.weights) and named.keys() == {each.path for each in layer.weights}:
        # Only names tell the order where a layer is partly frozen, or two share a weight.
        return [Placed(each, [named[weight.path] for weight in each._own_weights()], conventions) for each in owners]
    if len(owners) == 1:
        return [Placed(owners[0], arrays, conventions)]
    if (by_scope := _by_scope(owners, arrays)) is not None:
        return [Placed(each, share, conventions) for each, share in zip(owners, by_scope, strict=True)]
    has_separate_gates = conventions.generation < 2 and len(arrays) != len(layer.weights)
    counts = [_stored_count(each, has_separate_gates) for each in owners]
    if sum(counts) != len(arrays):
        return [
            Placed(layer, arrays, conventions, problem=f"has {sum(counts)} weights, but the file has {len(arrays)}")
        ]
    candidates = []
    for trainable in ([each.trainable for each in owners], [True] * len(owners), [False] * len(owners)):
        remaining, sizes = iter(arrays), zip(owners, counts, trainable, strict=True)
        fronts = [(count - len(each._non_trainable_variables)) * is_on for each, count, is_on in sizes]
        shares = [[next(remaining) for _ in range(front)] for front in fronts]
        for share, count in zip(shares, counts, strict=True):
            share += [next(remaining) for _ in range(count - len(share))]
        candidates.append([Placed(each, share, conventions) for each, share in zip(owners, shares, strict=True)])
    if fitting := next((each for each in candidates if all(map(_looks_right, each))), None):
        return fitting
    if all(_looks_right(each, by_role=False) for each in candidates[0]):
        problem = (
            "lists its weights in another order than the file. Freeze the layers that were frozen when it was saved"
        )
        return [Placed(layer, arrays, conventions, problem=problem)]
    return candidates[0]


def _by_scope(owners: list[Layer], arrays: list[StoredArray]) -> list[list[StoredArray]] | None:
    """Each layer's arrays, if their names tell: the layers' names are the same, or differ only in automatic numbers."""

    def split(name: str) -> tuple[str, int]:
        stem, _, number = name.rpartition("_")
        return (stem, int(number)) if number.isdecimal() else (name, 0)

    scopes: dict[str, list[StoredArray]] = {}
    for array in arrays:
        scopes.setdefault(["", *array.name.split("/")][-2], []).append(array)
    ours, theirs = sorted((each.name for each in owners), key=split), sorted(scopes, key=split)
    if len(set(ours)) < len(ours) or [split(name)[0] for name in ours] != [split(name)[0] for name in theirs]:
        return None
    twins = dict(zip(ours, theirs, strict=True))
    return [scopes[twins[each.name]] for each in owners]


def _looks_right(placed: Placed, by_role: bool = True) -> bool:
    variables = placed.layer._own_weights()
    for variable, array in zip(variables, placed.arrays, strict=True) if len(variables) == len(placed.arrays) else ():
        role = array.name.split("/")[-1].removesuffix(":0")
        if by_role and {role, variable.name} <= _ROLES and role != variable.name:
            return False
        if variable.size != array.size and "GRU" not in target_of(placed.layer).kind and variable.name != "bias":
            return False
    return True


def _by_path(
    model: Layer, contents: Contents, conventions: Conventions, by_name: bool, skipped: Sequence[Any]
) -> Pairing:
    roots = _roots_by_name(model, contents.tree) if by_name else [("", model)]
    paths = {
        id(owner): _as_read(path, contents.tree)
        for root, layer in reversed(roots)
        for path, owner in tree.walk(layer, root)
    }
    pairing = Pairing([], [], [])
    left_out = {id(inner) for each in skipped if isinstance(each, Layer) for inner in each._flatten_layers()}
    for layer in (each for each in model._flatten_layers() if id(each) not in left_out):
        stored = contents.tree.get(paths[id(layer)]) if id(layer) in paths else None
        if stored is not None and stored.arrays:
            pairing.found.append((layer, [Placed(layer, stored.arrays, conventions, is_keyed=True)]))
        elif layer._own_weights() and (stored is None or not loads_its_own_way(layer)):
            pairing.missing.append(layer)
    taken = set(paths.values())
    for path, stored in contents.tree.items():
        is_weight = any(array.shape for array in stored.arrays) and not re.search(
            "optimizer|metric|seed|_lookup_layer", path
        )
        if is_weight and path not in taken and not skipped:
            pairing.unused.append(stored.name or path)
    return pairing


def _as_read(path: str, stored: dict[str, StoredLayer]) -> str:
    """The reader may have taken a grouped attention's projections for those of `MultiHeadAttention`."""
    public = re.sub(r"/_(?=(query|key|value|output)_dense$)", "/", path)
    return public if public in stored else path


def _roots_by_name(model: Layer, stored: dict[str, StoredLayer]) -> list[tuple[str, Layer]]:
    """The path in the file of each of the model's layers. Of several with one name, the least nested counts."""
    paths = {stored[path].name: path for path in sorted(stored, key=lambda path: -path.count("/")) if path}
    if not any(paths):
        raise ValueError("by_name=True needs names, and Keras saved none in this layout before 3.6")
    return [(paths[layer.name], layer) for layer in model._sublayers() if layer.name in paths]
