"""Keeps a config small: its largest tables, such as pretrained vectors or a vocabulary, go among the file's arrays."""

import json
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from layerkit._common import nest
from layerkit.formats.contents import StoredArray

GROUP = "layerkit_constants"
SMALL = 2**12  # elements
_KEY = "layerkit_constants"  # in a dict: the numbers of the arrays that hold the values of its other keys
_ROOM = 2**25  # characters. What fits in them stays in the text, where Keras reads it.
_NUMBER = 24  # characters, at most


def _tables(value: Any, is_initializer: bool = False) -> Iterator[tuple[dict[str, Any], str, bool]]:
    if isinstance(value, dict):
        for key, each in value.items():
            if isinstance(each, (np.ndarray, str)) or _is_table(each):
                yield from [(value, key, is_initializer)] if isinstance(each, np.ndarray) or _size(each) > SMALL else []
            else:
                yield from _tables(each, is_initializer or str(key).endswith("initializer"))
    elif isinstance(value, (list, tuple)):
        for each in value:
            yield from _tables(each, is_initializer)


def _is_table(value: Any) -> bool:
    return nest.is_literal(value) and _size(value) > SMALL and next(nest.dictionaries(value), None) is None


def _size(value: Any) -> int:
    """In elements, going by the first of each list."""
    if isinstance(value, str):
        return len(value) // _NUMBER + 1
    return len(value) * _size(value[0]) if isinstance(value, (list, tuple)) and value else 1


def set_aside(configs: list[Any], is_built: bool) -> dict[str, np.ndarray]:
    """Takes tables out of the configs, in place, and returns them by their paths in the file."""
    arrays: dict[str, np.ndarray] = {}
    room = _ROOM
    for holder, key, is_initializer in list(_tables(configs)):
        table = holder[key]
        text = "" if isinstance(table, np.ndarray) else json.dumps(table)
        size = max(len(text), 8 * _size(table)) if text else table.size * _NUMBER
        # Keras can do without an initializer's values once the weights replace them.
        is_spent = is_built and is_initializer and not text
        if size <= room and not is_spent:
            room -= size
            continue
        holder.setdefault(_KEY, {})[key] = number = len(arrays)
        arrays[f"{GROUP}/{number}{'.json' if text else ''}"] = np.frombuffer(text.encode(), "uint8") if text else table
        holder[key] = 0
        if not is_spent:
            del holder[key]
    return arrays


def put_back(configs: list[Any], arrays: Mapping[str, StoredArray]) -> None:
    """The inverse of `set_aside`."""
    unused = dict(arrays)  # each is used once, or a small file could describe many copies

    def refuse(_: Any) -> None:
        raise ValueError("expected a table of numbers or strings among its constants, got a mapping")

    for holder in [each for each in nest.dictionaries(configs) if _KEY in each]:
        for key, number in holder.pop(_KEY).items():
            if (path := f"{GROUP}/{number}") in unused:
                holder[key] = unused.pop(path).read()
            else:
                holder[key] = json.loads(unused.pop(f"{path}.json").read().tobytes(), object_hook=refuse)
