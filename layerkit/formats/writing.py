"""Plain configs and arrays to files that Keras 3 opens."""

import posixpath
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from layerkit._common.atomic import replacing
from layerkit._version import __version__
from layerkit.formats import hdf5
from layerkit.formats.contents import FORMAT_KEY, FORMAT_VERSION, KERAS_VERSION, STATE_KEY, TOP_LEVEL
from layerkit.formats.reading import CONFIG, METADATA, WEIGHTS
from layerkit.formats.text import to_json

# Each object's path, with its name and its arrays by key.
Tree = Mapping[str, tuple[str, Mapping[str, np.ndarray]]]
NamedArrays = Sequence[tuple[str, np.ndarray]]
_STAMP = {FORMAT_KEY: FORMAT_VERSION, "layerkit_version": __version__}


def write_tree(path: Path, tree: Tree, state: Mapping[str, Any]) -> None:
    """A `.weights.h5` file."""
    _write(path, _encode_tree(tree, state))


def write_archive(
    path: Path, config: Mapping[str, Any], tree: Tree, state: Mapping[str, Any], assets: Mapping[str, bytes]
) -> None:
    """A `.keras` file."""
    import zipfile

    metadata = {"keras_version": KERAS_VERSION, "date_saved": time.strftime("%Y-%m-%d@%H:%M:%S"), **_STAMP}
    members = {METADATA: to_json(metadata), CONFIG: to_json(config), WEIGHTS: _encode_tree(tree, state), **assets}
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)  # type: ignore[arg-type]


def write_listed(
    path: Path,
    layers: Sequence[tuple[str, NamedArrays]],
    top_level: NamedArrays,
    state: Mapping[str, Any],
    configs: Mapping[str, Any] | None = None,
    optimizer: NamedArrays = (),
) -> None:
    """Keras 2's layout: a whole model if there are `configs`, and otherwise weights alone."""
    root = "model_weights" if configs else ""
    # Readers take any backend but Theano to mean cross-correlation, and know this name best.
    writer = {"keras_version": KERAS_VERSION, "backend": "tensorflow"}
    texts = {name: to_json(config) for name, config in {**(configs or {}), STATE_KEY: state}.items()}
    groups: dict[str, dict[str, Any]] = {"": {**writer, **_STAMP, **texts}}
    groups.setdefault(root, dict(writer))["layer_names"] = [name for name, _ in layers]
    lists = [(posixpath.join(root, name), named) for name, named in [*layers, (TOP_LEVEL, top_level)]]
    arrays = {}
    for group, named in lists + ([("optimizer_weights", optimizer)] if optimizer else []):
        if group in groups or group != posixpath.normpath(group):
            raise ValueError(f"Cannot save {path}: HDF5 needs another name for the layer {posixpath.basename(group)!r}")
        keys = _distinct([name for name, _ in named])
        groups[group] = {"weight_names": keys}
        arrays.update({f"{group}/{key}": array for key, (_, array) in zip(keys, named, strict=True)})
    _write(path, hdf5.encode(groups, arrays))


def _distinct(names: list[str]) -> list[str]:
    """The names if HDF5 can hold them side by side, and otherwise numbered ones."""
    folders = {"/".join(name.split("/")[:end]) for name in names for end in range(name.count("/") + 1)}
    plain = all(name == posixpath.normpath(name).strip("/.") for name in names)
    if plain and len(set(names) - folders) == len(names):
        return names
    return [f"{index}_{name.replace('/', '_')}" for index, name in enumerate(names)]


def _encode_tree(tree: Tree, state: Mapping[str, Any]) -> memoryview:
    groups: dict[str, dict[str, Any]] = {"": {**_STAMP, STATE_KEY: to_json(state)}}
    arrays = {}
    for path, (name, store) in tree.items():
        group = posixpath.join(path, "vars")
        groups[group] = {"name": name}
        arrays.update({f"{group}/{key}": array for key, array in store.items()})
    return hdf5.encode(groups, arrays)


def _write(path: Path, data: memoryview) -> None:
    with replacing(path) as file:
        file.write(data)
