"""Nested lists, tuples and dicts. Dicts are walked in the order of their sorted keys, as in Keras."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

CONTAINERS = (list, tuple, dict)


def flatten(structure: Any) -> list[Any]:
    if not isinstance(structure, CONTAINERS):
        return [structure]
    children = [structure[key] for key in sorted(structure, key=str)] if isinstance(structure, dict) else structure
    return [leaf for child in children for leaf in flatten(child)]


def map_leaves(function: Callable[[Any], Any], structure: Any) -> Any:
    """The same structure, with `function` applied to each leaf in the order of `flatten`."""
    if not isinstance(structure, CONTAINERS):
        return function(structure)
    if isinstance(structure, dict):
        mapped = {key: map_leaves(function, structure[key]) for key in sorted(structure, key=str)}
        return {key: mapped[key] for key in structure}
    children = [map_leaves(function, child) for child in structure]
    if isinstance(structure, list):
        return children
    return type(structure)(*children) if hasattr(structure, "_fields") else tuple(children)


def pack_like(structure: Any, leaves: Iterable[Any]) -> Any:
    """The inverse of `flatten`."""
    remaining = iter(leaves)
    return map_leaves(lambda _: next(remaining), structure)


def dictionaries(structure: Any) -> Iterator[dict[Any, Any]]:
    """Every dict in a structure, outer ones first."""
    if isinstance(structure, dict):
        yield structure
    for child in list(structure.values()) if isinstance(structure, dict) else structure:
        if isinstance(child, CONTAINERS):
            yield from dictionaries(child)


def is_literal(value: Any) -> bool:
    """Whether this is an array written out in Python, as opposed to a list of arrays."""
    if not isinstance(value, (list, tuple)):
        return False
    while isinstance(value, (list, tuple)) and value:
        value = value[0]
    return isinstance(value, (int, float, str, bytes, list, tuple, np.generic))
