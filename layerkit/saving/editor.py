"""Editing a file's weights, to fit a model that has changed."""

import posixpath
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from layerkit._common import printing
from layerkit.formats import writing
from layerkit.formats.reading import Source, as_path, open_file
from layerkit.models import Model
from layerkit.models.persistence import Destination
from layerkit.models.storage import tree

Objects = dict[str, Any]  # by name, arrays and the objects inside


def _nested(stores: Mapping[str, Mapping[str, np.ndarray]]) -> Objects:
    root: Objects = {}
    for path, arrays in stores.items():
        node = root
        for name in filter(None, path.split("/")) if arrays else ():
            node = node.setdefault(name, {})
        node.update(arrays)
    return root


def _walk(node: Objects, path: str = "") -> Iterator[tuple[str, Objects]]:
    yield path, node
    for name, child in node.items():
        yield from _walk(child, posixpath.join(path, name)) if isinstance(child, dict) else ()


def _arrays(node: Objects) -> dict[str, np.ndarray]:
    return {key: np.asarray(value) for key, value in node.items() if not isinstance(value, dict)}


def _compare(found: Any, wanted: Any, path: str) -> Iterator[str | None]:
    """None for each weight that fits, and a line for each difference."""
    if isinstance(found, dict) and isinstance(wanted, dict):
        for name in found | wanted:
            inner = posixpath.join(path, name)
            if name in found and name in wanted:
                yield from _compare(found[name], wanted[name], inner)
            else:
                yield f"{inner} is only in the {'file' if name in found else 'model'}"
    elif isinstance(found, dict) or isinstance(wanted, dict) or np.shape(found) != np.shape(wanted):
        yield f"{path} has the shape {np.shape(found)} in the file and {np.shape(wanted)} in the model"
    else:
        yield None


class KerasFileEditor:
    """Holds the weights of a file in `weights_dict`, where they can be renamed, added or dropped, and saved again.

    An object goes by its path, such as "layers/dense_1", or by the last part of that if no other has it.

    Args:
        filepath: A `.keras` or `.weights.h5` file.

    Examples:
        >>> from layerkit import Sequential, saving
        >>> Sequential([layers.Input((3,)), layers.Dense(4), layers.Dense(2)]).save_weights("old.weights.h5")
        >>> (editor := saving.KerasFileEditor("old.weights.h5")).delete_object("dense_1")
        >>> editor.summary()
        layers/dense: 0 (3, 4) float32, 1 (4,) float32
    """

    def __init__(self, filepath: Source) -> None:
        self.filepath = filepath
        with open_file(filepath) as contents:
            if contents.layers is not None or contents.is_architecture_only:
                raise ValueError(f"expected a file in Keras 3's layout, got {contents.kind}")
            groups = {path: each.arrays for path, each in contents.tree.items()} | {"optimizer": contents.optimizer}
            self.config = contents.config
            self.weights_dict = _nested({path: {a.name: a.read() for a in each} for path, each in groups.items()})
            # A layer keeps its own name wherever it is moved.
            self._names = [
                (node, contents.tree[path].name) for path, node in _walk(self.weights_dict) if path in contents.tree
            ]

    def summary(self) -> None:
        """Prints each object's path, and the key, shape and type of its weights."""
        for path, node in _walk(self.weights_dict):
            if weights := [f"{key} {array.shape} {array.dtype}" for key, array in _arrays(node).items()]:
                printing.show(printing.printable(f"{path or '/'}: {', '.join(weights)}"))

    def compare(self, reference_model: Model) -> dict[str, Any]:
        """Prints how the weights differ from the model's, and returns `status`, `error_count` and `match_count`."""
        stores = tree.gather(reference_model, "optimizer" in self.weights_dict)
        found = {name: each for name, each in self.weights_dict.items() if name != "optimizer" or name in stores}
        lines = list(_compare(found, _nested({path: arrays for path, (_, arrays) in stores.items()}), ""))
        errors, matches = [printing.printable(line) for line in lines if line], lines.count(None)
        printing.show("\n".join([*errors, f"{matches} weights fit the model, and there are {len(errors)} differences"]))
        return {"status": "error" if errors else "success", "error_count": len(errors), "match_count": matches}

    def _find(self, name: str) -> tuple[Objects, str]:
        """The object that holds this one, and its key there."""
        objects = dict(_walk(self.weights_dict))
        paths = [name] if name in objects else [path for path in objects if posixpath.basename(path) == name]
        if len(paths) != 1 or not name:
            raise ValueError(f"Expected the name or the path of one object, got {name!r}, which fits {paths or 'none'}")
        return objects[posixpath.dirname(paths[0])], posixpath.basename(paths[0])

    def rename_object(self, object_name: str, new_name: str) -> None:
        """Changes the last part of an object's path."""
        holder, key = self._find(object_name)
        if "/" in new_name or new_name in holder:
            raise ValueError(f"new_name must have no '/' and be free, got {new_name!r} beside {list(holder)}")
        holder[new_name] = holder.pop(key)

    def delete_object(self, object_name: str) -> None:
        """Drops an object with all that is inside it."""
        holder, key = self._find(object_name)
        del holder[key]

    def add_object(self, object_path: str, weights: Mapping[str, Any]) -> None:
        """Puts an object at this path, with weights by key: "0" for a kernel and "1" for a bias."""
        parent, key = posixpath.split(object_path)
        if (holder := dict(_walk(self.weights_dict)).get(parent)) is None:
            raise ValueError(f"Expected a path inside one of the file's objects, got {object_path!r}")
        holder[key] = _checked(weights)

    def add_weights(self, object_name: str, weights: Mapping[str, Any]) -> None:
        """Gives an object these weights by key, in place of any that it has under those keys."""
        holder, key = self._find(object_name)
        holder[key].update(_checked(weights))

    def delete_weight(self, object_name: str, weight_name: str) -> None:
        """Drops one weight of an object."""
        holder, key = self._find(object_name)
        if holder[key].pop(weight_name, None) is None:
            raise ValueError(f"Expected one of the weights {list(holder[key])} of {object_name!r}, got {weight_name!r}")

    def save(self, filepath: Destination) -> None:
        """Writes the weights as a `.weights.h5` file."""
        if not (path := as_path(filepath)).name.endswith(".weights.h5"):
            raise ValueError(f"Expected a file name that ends in .weights.h5, got {str(path)!r}")
        names = {id(node): name for node, name in self._names}
        stores = {where: (names.get(id(node)) or "", _arrays(node)) for where, node in _walk(self.weights_dict)}
        stores = {where: store for where, store in stores.items() if store[1] or not where}
        writing.write_files(path.parent, {path.name: writing.encode_tree(stores, {})})

    resave_weights = save


def _checked(weights: Mapping[str, Any]) -> Objects:
    if not isinstance(weights, Mapping):
        raise ValueError(f"weights must be a dict of arrays, such as {{'0': kernel}}, got {type(weights).__name__}")
    return {str(key): np.array(value) for key, value in weights.items()}
