"""Nested lists, tuples, named tuples, deques and dicts. Anything else is a leaf.

A dict is walked in the order of its sorted keys, and an `OrderedDict` in its own.
"""

from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Iterable
from typing import Any

from layerkit._common.docstrings import shares_arguments

__all__ = [
    "MAP_TO_NONE", "assert_same_paths", "assert_same_structure", "flatten", "flatten_with_path", "is_nested",
    "lists_to_tuples", "map_shape_structure", "map_structure", "map_structure_up_to", "pack_sequence_as", "traverse",
]  # fmt: skip

_shared = shares_arguments(
    {
        "structure": "A nested structure, or a leaf.",
        "a": "One structure.",
        "b": "Another.",
        "*structures": "One or more, with the same nesting.",
    }
)


class MAP_TO_NONE:
    """What a function gives `traverse` to replace a part with None, since None itself means "leave it".

    Examples:
        >>> from layerkit.tree import MAP_TO_NONE, traverse
        >>> traverse(lambda part: MAP_TO_NONE if part == 2 else None, [1, 2])
        [1, None]
    """


@_shared
def is_nested(structure: Any) -> bool:
    """Whether this is a container, even an empty one, and not a leaf.

    Examples:
        >>> from layerkit.tree import is_nested
        >>> is_nested({}), is_nested("abc"), is_nested(np.zeros(3))
        (True, False, False)
    """
    return isinstance(structure, (list, tuple, deque, dict))


def _keys(container: Any) -> list[Any]:
    if not isinstance(container, dict):
        return list(range(len(container)))
    if isinstance(container, OrderedDict):
        return list(container)
    try:
        return sorted(container)
    except TypeError:
        return sorted(container, key=lambda key: (type(key).__name__, str(key)))


def _rebuilt(container: Any, child: Callable[[Any], Any]) -> Any:
    """A container of the same kind, with `child(key)` at each key."""
    children = {key: child(key) for key in _keys(container)}
    if isinstance(container, dict):
        items = [(key, children[key]) for key in container]
        if isinstance(container, defaultdict):
            return defaultdict(container.default_factory, items)
        return OrderedDict(items) if isinstance(container, OrderedDict) else dict(items)
    if isinstance(container, deque):
        return deque(children.values(), container.maxlen)
    if hasattr(container, "_fields"):
        return type(container)(*children.values())
    return (list if isinstance(container, list) else tuple)(children.values())


def _kind(container: Any) -> type:
    if hasattr(container, "_fields"):
        return type(container)
    return next(kind for kind in (list, tuple, deque, dict) if isinstance(container, kind))


def _mapped(function: Callable[..., Any], is_leaf: Callable[[Any], bool], guide: Any, *others: Any) -> Any:
    """`function` of each leaf of `guide`, and of what the others have in its place."""
    if is_leaf(guide):
        return function(guide, *others)
    for other in others:
        if not is_nested(other) or _kind(other) is not _kind(guide) or set(_keys(other)) != set(_keys(guide)):
            raise _mismatch(guide, other)
    return _rebuilt(guide, lambda key: _mapped(function, is_leaf, guide[key], *(other[key] for other in others)))


def _mismatch(one: Any, other: Any) -> ValueError:
    return ValueError(
        f"The structures do not have the same nesting: one has {one!r:.200} where another has {other!r:.200}"
    )


def _is_leaf(value: Any) -> bool:
    return not is_nested(value)


@_shared
def flatten_with_path(structure: Any) -> list[tuple[tuple[Any, ...], Any]]:
    """Each leaf, after the keys and indices that lead to it.

    Examples:
        >>> from layerkit.tree import flatten_with_path
        >>> flatten_with_path({"b": [7], "a": 8})
        [(('a',), 8), (('b', 0), 7)]
    """
    if not is_nested(structure):
        return [((), structure)]
    return [((key, *path), leaf) for key in _keys(structure) for path, leaf in flatten_with_path(structure[key])]


@_shared
def flatten(structure: Any) -> list[Any]:
    """The leaves, None among them.

    Examples:
        >>> from layerkit.tree import flatten
        >>> flatten({"b": (1, None), "a": [3]})
        [3, 1, None]
    """
    return [leaf for _, leaf in flatten_with_path(structure)]


@_shared
def pack_sequence_as(structure: Any, flat_sequence: Iterable[Any]) -> Any:
    """The inverse of `flatten`.

    Args:
        flat_sequence: As many values as `structure` has leaves.

    Examples:
        >>> from layerkit.tree import pack_sequence_as
        >>> pack_sequence_as({"b": (0, 0), "a": 0}, [1, 2, 3])
        {'b': (2, 3), 'a': 1}
    """
    values, count = deque(flat_sequence), len(flatten(structure))
    if len(values) != count:
        raise ValueError(f"flat_sequence must have a value for each of {count} leaves, got {len(values)}")
    return _mapped(lambda _: values.popleft(), _is_leaf, structure)


@_shared
def map_structure(func: Callable[..., Any], *structures: Any, none_is_leaf: bool = True) -> Any:
    """The same nesting, with a function's result in place of each leaf.

    Args:
        func: It takes one leaf of each structure.
        none_is_leaf: If False, None stays None, and `func` is not called for it.

    Examples:
        >>> from layerkit.tree import map_structure
        >>> map_structure(lambda x, y: x + y, {"a": [1, 2]}, {"a": [10, 20]})
        {'a': [11, 22]}
    """

    def apply(*leaves: Any) -> Any:
        for leaf in leaves:
            if is_nested(leaf) or (not none_is_leaf and (leaf is None) != (leaves[0] is None)):
                raise _mismatch(leaves[0], leaf)
        return func(*leaves) if none_is_leaf or leaves[0] is not None else None

    return _mapped(apply, _is_leaf, *_at_least_one(structures))


@_shared
def map_structure_up_to(shallow_structure: Any, func: Callable[..., Any], *structures: Any) -> Any:
    """Like `map_structure`, but going no deeper than `shallow_structure` does.

    Args:
        shallow_structure: The nesting that all the structures begin with.
        func: It takes what each structure has in the place of one of its leaves.

    Examples:
        >>> from layerkit.tree import map_structure_up_to
        >>> map_structure_up_to([None, None], sum, [[1, 2], [3]])
        [3, 3]
    """
    return _mapped(lambda _, *parts: func(*parts), _is_leaf, shallow_structure, *_at_least_one(structures))


def _at_least_one(structures: tuple[Any, ...]) -> tuple[Any, ...]:
    if not structures:
        raise ValueError("At least one structure must be given, got none")
    return structures


@_shared
def map_shape_structure(func: Callable[[Any], Any], structure: Any) -> Any:
    """Like `map_structure`, but a list or tuple of integers and None is a leaf.

    Args:
        func: It takes one shape.

    Examples:
        >>> from layerkit.tree import map_shape_structure
        >>> map_shape_structure(len, {"image": (None, 8, 8), "label": (None,)})
        {'image': 3, 'label': 1}
    """

    def is_leaf(value: Any) -> bool:
        is_sequence = isinstance(value, (list, tuple))
        return all(size is None or isinstance(size, int) for size in value) if is_sequence else _is_leaf(value)

    return _mapped(func, is_leaf, structure)


@_shared
def traverse(func: Callable[[Any], Any], structure: Any, top_down: bool = True) -> Any:
    """Offers every container and leaf to a function, which may replace it.

    Args:
        func: It gives a part's replacement, None to leave the part, or `MAP_TO_NONE`.
        top_down: Whether a container is offered before its contents, which are then skipped if it is replaced.

    Examples:
        >>> from layerkit.tree import traverse
        >>> traverse(lambda part: sum(part) if isinstance(part, tuple) else None, [(1, 2), [(3,), 4]])
        [3, [3, 4]]
    """
    replacement = func(structure) if top_down else None
    if replacement is None and is_nested(whole := structure):
        structure = _rebuilt(whole, lambda key: traverse(func, whole[key], top_down))
    if not top_down:
        replacement = func(structure)
    return structure if replacement is None else None if replacement is MAP_TO_NONE else replacement


@_shared
def lists_to_tuples(structure: Any) -> Any:
    """The same structure, with a tuple in place of each list.

    Examples:
        >>> from layerkit.tree import lists_to_tuples
        >>> lists_to_tuples({"a": [1, [2]]})
        {'a': (1, (2,))}
    """
    return traverse(lambda part: tuple(part) if isinstance(part, list) else None, structure, top_down=False)


@_shared
def assert_same_structure(a: Any, b: Any, check_types: bool | None = None) -> None:
    """Raises `ValueError` unless both have the same kinds of container, with the same keys.

    Args:
        check_types: Kinds are always compared, as in Keras. `assert_same_paths` does not compare them.

    Examples:
        >>> from layerkit.tree import assert_same_structure
        >>> assert_same_structure([1, {"a": 2}], ["x", {"a": None}]) is None
        True
    """
    map_structure(lambda *_: None, a, b)


@_shared
def assert_same_paths(a: Any, b: Any) -> None:
    """Raises `ValueError` unless the same keys and indices lead to leaves in both.

    Examples:
        >>> from layerkit.tree import assert_same_paths
        >>> assert_same_paths([1, (2,)], (3, [4])) is None
        True
    """
    first, second = ({path for path, _ in flatten_with_path(each)} for each in (a, b))
    if first != second:
        raise ValueError(f"The paths are not the same: only a has {[*first - second]}, and only b {[*second - first]}")
