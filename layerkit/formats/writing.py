"""Plain configs and arrays to files that Keras 3 opens."""

import contextlib
import posixpath
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from layerkit._common.atomic import replacing
from layerkit._version import __version__
from layerkit.formats import bulk, hdf5
from layerkit.formats.bounds import check_structure, limits
from layerkit.formats.contents import FORMAT_KEY, FORMAT_VERSION, KERAS_VERSION, STATE_KEY, TOP_LEVEL
from layerkit.formats.reading import CONFIG, METADATA, WEIGHTS
from layerkit.formats.text import to_json

# Each object's path, with its name and its arrays by key.
Tree = Mapping[str, tuple[str, Mapping[str, np.ndarray]]]
NamedArrays = Sequence[tuple[str, np.ndarray]]
Members = Mapping[str, bytes | memoryview]  # files by their names
_STAMP = {FORMAT_KEY: FORMAT_VERSION, "layerkit_version": __version__}


def encode_tree(tree: Tree, state: Mapping[str, Any], constants: Mapping[str, np.ndarray] | None = None) -> memoryview:
    """A `.weights.h5` file. Beside a config, the state's large tables are among that config's `constants`."""
    arrays = dict(bulk.set_aside([state], False) if constants is None else constants)
    groups: dict[str, dict[str, Any]] = {"": {**_STAMP, STATE_KEY: to_json(state)}}
    for path, (name, store) in tree.items():
        group = posixpath.join(path, "vars")
        groups[group] = {"name": name}
        arrays.update({f"{group}/{key}": array for key, array in store.items()})
    return hdf5.encode(groups, arrays)


def encode_shards(index_name: str, tree: Tree, state: Mapping[str, Any], largest: float) -> Members:
    """A `.weights.json`, and the `.weights.h5` files that it lists, each with at most `largest` bytes of weights."""
    shards: list[dict[str, Any]] = [{}]
    room, total, weight_map = largest, 0, dict[str, list[str]]()
    pattern = index_name.removesuffix(".weights.json").replace("%", "%%") + "_%05d.weights.h5"
    for path, (name, store) in tree.items():
        for key, array in store.items():
            if array.nbytes > largest:
                raise ValueError(
                    f"max_shard_size allows {largest:,.0f} bytes, and an array of {name!r} has {array.nbytes:,}"
                )
            if array.nbytes > room:
                shards, room = [*shards, {}], largest
            room, total = room - array.nbytes, total + array.nbytes
            shards[-1].setdefault(path, (name, {}))[1][key] = array
    for number, shard in enumerate(shards):
        for path in shard:
            weight_map.setdefault(posixpath.join("/", path, "vars"), []).append(pattern % number)
    index = to_json({"metadata": {"total_size": total}, "weight_map": weight_map}).encode()
    return {index_name: index} | {pattern % n: encode_tree(shard, {} if n else state) for n, shard in enumerate(shards)}


def encode_model(config: dict[str, Any], tree: Tree, state: dict[str, Any], assets: Members, is_built: bool) -> Members:
    """The members of a `.keras` file."""
    constants = bulk.set_aside([config, state], is_built)
    metadata = {"keras_version": KERAS_VERSION, "date_saved": time.strftime("%Y-%m-%d@%H:%M:%S"), **_STAMP}
    texts = {METADATA: to_json(metadata).encode(), CONFIG: to_json(config).encode()}
    members = {**texts, WEIGHTS: encode_tree(tree, state, constants), **assets}
    objects = sum(2 + len(store) for _, store in tree.values()) + len(constants)
    _check_that_it_loads(config, len(texts[CONFIG]), objects, sum(map(len, members.values())))
    return members


def _check_that_it_loads(config: Any, characters: int, objects: int, size: int) -> None:
    try:
        check_structure(config)
        limits.check("max_config_bytes", "the config's size in bytes", characters)
        limits.check("max_objects", "the number of groups and arrays", objects)
        limits.check("max_weight_bytes", "the file's size in bytes", size)
    except ValueError as error:
        raise ValueError(f"The model was not saved, because load_model would refuse it: {error}") from None


def encode_listed(
    layers: Sequence[tuple[str, NamedArrays]],
    top_level: NamedArrays,
    state: dict[str, Any],
    configs: Mapping[str, Any] | None = None,
    optimizer: NamedArrays = (),
    is_built: bool = True,
) -> memoryview:
    """Keras 2's layout: a whole model if there are `configs`, and otherwise weights alone."""
    root = "model_weights" if configs else ""
    # Readers take any backend but Theano to mean cross-correlation, and know this name best.
    writer = {"keras_version": KERAS_VERSION, "backend": "tensorflow"}
    arrays = bulk.set_aside([(configs or {}).get("model_config"), state], is_built)
    texts = {name: to_json(config) for name, config in {**(configs or {}), STATE_KEY: state}.items()}
    groups: dict[str, dict[str, Any]] = {"": {**writer, **_STAMP, **texts}}
    groups.setdefault(root, dict(writer))["layer_names"] = [name for name, _ in layers]
    lists = [(posixpath.join(root, name), named) for name, named in [*layers, (TOP_LEVEL, top_level)]]
    for group, named in lists + ([("optimizer_weights", optimizer)] if optimizer else []):
        if group in groups or group != posixpath.normpath(group):
            raise ValueError(
                f"HDF5 needs another name for the layer {posixpath.basename(group)!r}, so nothing was saved"
            )
        keys = _distinct([name for name, _ in named])
        groups[group] = {"weight_names": keys}
        arrays.update({f"{group}/{key}": array for key, (_, array) in zip(keys, named, strict=True)})
    data = hdf5.encode(groups, arrays)
    if configs:
        _check_that_it_loads(
            configs["model_config"], len(texts["model_config"]), 2 * len(groups) + len(arrays), len(data)
        )
    return data


def _distinct(names: list[str]) -> list[str]:
    """The names if HDF5 can hold them side by side, and otherwise numbered ones."""
    folders = {"/".join(name.split("/")[:end]) for name in names for end in range(name.count("/") + 1)}
    plain = all(name == posixpath.normpath(name).strip("/.") for name in names)
    if plain and len(set(names) - folders) == len(names):
        return names
    return [f"{index}_{name.replace('/', '_')}" for index, name in enumerate(names)]


def write_archive(file: IO[bytes], members: Members) -> None:
    import zipfile

    with zipfile.ZipFile(file, "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)


def write_files(folder: Path, members: Members) -> None:
    """None takes an earlier file's place until all are written."""
    with contextlib.ExitStack() as drafts:
        for name, data in members.items():
            file = drafts.enter_context(replacing(folder / name))
            file.write(data)
            file.flush()
