"""Where each generation of Keras put things inside an HDF5 file."""

import posixpath
import re
from collections.abc import Callable
from typing import Any

from layerkit._common import nest
from layerkit.formats import bulk
from layerkit.formats.bounds import limits
from layerkit.formats.contents import (
    FORMAT_KEY,
    STATE_KEY,
    TOP_LEVEL,
    Contents,
    Damaged,
    StoredArray,
    StoredLayer,
    Writer,
    check_format_version,
    release_of,
)
from layerkit.formats.hdf5 import Hdf5File
from layerkit.formats.text import parse_json


def read_layout(file: Hdf5File) -> Contents:
    format_version = check_format_version(file.attribute("", FORMAT_KEY))
    if file.attribute("", "nb_layers") is not None:
        names = [f"layer_{index}" for index in range(_count(file, "", "nb_layers"))]
        contents = Contents("Keras 0.x Sequential weights", Writer(0), layers=[_numbered(file, n) for n in names])
    elif "graph" in file.groups and file.attribute("graph", "nb_params") is not None:
        contents = Contents("Keras 0.x Graph weights", Writer(0), layers=[_numbered(file, "graph")])
    elif "model_weights" in file.groups:
        contents = _listed_layers(file, "model_weights", "whole model in HDF5")
    elif file.names("", "layer_names") is not None:
        contents = _listed_layers(file, "", "weights in the Keras 1 and 2 layout")
    elif any(posixpath.basename(path) == "vars" for path in file.groups):
        contents = _tree(file)
    else:
        found = ", ".join(sorted({path.split("/")[0] for path in [*file.groups, *file.arrays] if path})[:8])
        raise ValueError(f"it is an HDF5 file, but holds no Keras model or weights (it has: {found or 'nothing'})")
    contents.format_version = format_version
    contents.constants = {path: array for path, array in file.arrays.items() if path.startswith(f"{bulk.GROUP}/")}
    if (state := file.attribute("", STATE_KEY)) is not None:
        contents.state = parse_json(state, "the training state")
    return contents


def _count(file: Hdf5File, path: str, name: str) -> int:
    count = file.attribute(path, name) if path in file.groups else None
    if not isinstance(count, int):
        raise ValueError(f"expected a group {path or '/'!r} with a number as its attribute {name!r}")
    limits.check("max_objects", name, count)
    return count


def _numbered(file: Hdf5File, path: str) -> StoredLayer:
    return StoredLayer(path, [file.array(path, f"param_{index}") for index in range(_count(file, path, "nb_params"))])


def _listed_arrays(file: Hdf5File, path: str) -> list[StoredArray]:
    names = file.names(path, "weight_names") if path in file.groups else None
    if names is None:
        raise ValueError(f"expected a group {path!r} with the attribute 'weight_names'")
    return [file.array(path, name) for name in names]


def _listed_layers(file: Hdf5File, root: str, kind: str) -> Contents:
    def recorded(name: str) -> Any:
        value = file.attribute("", name) or file.attribute(root, name)
        return value if isinstance(value, str) else None

    def location(name: str) -> str:
        return posixpath.join(root, name.replace("\\", "/")).strip("/")

    names = file.names(root, "layer_names")
    if names is None:
        raise ValueError(f"expected the group {root!r} to have the attribute 'layer_names'")
    contents = Contents(kind, training_config=recorded("training_config"))
    if config := recorded("model_config"):
        contents.config = parse_json(config, "the model's config")
        _check_vocabularies(
            contents.config,
            lambda name: location(name) in file.groups and file.names(location(name), "weight_names") is None,
        )
    contents.layers = [StoredLayer(name, _listed_arrays(file, location(name))) for name in names]
    if location(TOP_LEVEL) in file.groups and TOP_LEVEL not in names:
        contents.top_level = _listed_arrays(file, location(TOP_LEVEL))
    if root and "optimizer_weights" in file.groups:
        try:
            contents.optimizer = _listed_arrays(file, "optimizer_weights")
        except Damaged:
            raise
        except ValueError as error:
            contents.optimizer_problem = str(error)
    contents.writer = _writer(recorded("keras_version"), recorded("backend"), [a.name for a in contents.arrays()])
    return contents


def _check_vocabularies(config: dict[str, Any], is_unfinished: Callable[[str], bool]) -> None:
    for entry in nest.dictionaries(config):
        if entry.get("class_name") in ("TextVectorization", "StringLookup", "IntegerLookup"):
            name = entry["config"].get("name") if isinstance(entry.get("config"), dict) else None
            if isinstance(name, str) and is_unfinished(name):
                raise ValueError(
                    f"the vocabulary of layer {name!r} is missing: tf.keras cannot put one in HDF5, and its save"
                    " stopped there. Save the model again, as .keras"
                )


def _writer(version: str | None, backend: str | None, weight_names: list[str]) -> Writer:
    """Keras 1 recorded no backend, and no version with weights alone, but the weights' names tell."""
    if release := release_of(version):
        generation = min(release[0], 3)
    else:
        generation = 2 if any(re.search(r"(^|/)(kernel|embeddings)(:0)?$", name) for name in weight_names) else 1
    is_recorded = backend is not None
    if backend is None and any(name.endswith(":0") for name in weight_names):
        backend = "tensorflow"
    elif backend is None and generation < 2 and not all(re.fullmatch(r"param_\d+", name) for name in weight_names):
        backend = "theano"
    return Writer(generation, version, backend, is_recorded)


def _tree(file: Hdf5File) -> Contents:
    contents = Contents("weights in the Keras 3 layout")
    members: dict[str, list[StoredArray]] = {path: [] for path in file.groups if posixpath.basename(path) == "vars"}
    for path, array in file.arrays.items():
        owner, found, key = f"/{path}".rpartition("/vars/")
        if found:
            members.setdefault(f"{owner}/vars".lstrip("/"), []).append(array._replace(name=key))
    for path, arrays in members.items():
        arrays.sort(key=lambda array: (len(array.name), array.name))
        name = file.attribute(path, "name") if path in file.groups else None
        # Keras 2.13 had another name for a model's list of layers.
        owner = posixpath.dirname(path).replace("_layer_checkpoint_dependencies", "layers")
        # Until Keras 3 had properties for them, an attention layer's parts went by their private names.
        owner = re.sub(r"(attention[^/]*/)_(?=(query|key|value|output)_dense$)", r"\1", owner)
        if owner == "optimizer":
            contents.optimizer = arrays
        elif not owner.startswith("metrics/"):  # Keras 2 saved their running totals
            contents.tree[owner] = StoredLayer(name if isinstance(name, str) else None, arrays)
    return contents
