from collections import OrderedDict, defaultdict, deque, namedtuple

import pytest

from layerkit import tree
from tests.support import require

Pair = namedtuple("Pair", "right left")
STRUCTURES = [
    5,
    [],
    {"b": [1, None], "a": (2, "text", ())},
    OrderedDict(z=1, a=Pair(2, [3])),
    defaultdict(list, {2: deque([1, 2], 4), 1: {3}}),
    [(None, 3), {"x": [(4,), (5, 6)]}],
]
USES = {
    "is_nested": lambda tree, s: tree.is_nested(s),
    "flatten": lambda tree, s: tree.flatten_with_path(s),
    "pack": lambda tree, s: tree.pack_sequence_as(s, list(range(len(tree.flatten(s))))),
    "map": lambda tree, s: tree.map_structure(lambda *leaves: repr(leaves), s, s),
    "map but None": lambda tree, s: tree.map_structure(repr, s, none_is_leaf=False),
    "up to": lambda tree, s: tree.map_structure_up_to([0], repr, [s]),
    "shapes": lambda tree, s: tree.map_shape_structure(repr, s),
    "tuples": lambda tree, s: tree.lists_to_tuples(s),
    "down": lambda tree, s: (tree.traverse((seen := []).append, s), seen),
    "up": lambda tree, s: (tree.traverse((seen := []).append, s, top_down=False), seen),
}


@pytest.mark.parametrize("use", USES)
def test_it_is_keras(use):
    for structure in STRUCTURES:
        assert repr(USES[use](tree, structure)) == repr(USES[use](require("keras").tree, structure))


@pytest.mark.parametrize(
    ("a", "b", "have_same_paths"),
    [([1], (1,), True), (Pair(1, 2), (1, 2), True), ([1], [[1]], False), ({"a": 1}, {"b": 1}, False), (1, [], False)],
)
def test_structures_that_differ(a, b, have_same_paths):
    for pair in (a, b), (b, a):
        with pytest.raises(ValueError, match="same nesting"):
            tree.assert_same_structure(*pair)
    if have_same_paths:
        tree.assert_same_paths(a, b)
    else:
        with pytest.raises(ValueError, match="paths are not the same"):
            tree.assert_same_paths(a, b)


def test_dicts_are_paired_by_key():
    assert tree.map_structure(max, OrderedDict(b=1, a=5), {"a": 2, "b": 3}) == {"a": 5, "b": 3}


def test_packing_needs_a_value_for_each_leaf():
    with pytest.raises(ValueError, match="each of 2 leaves, got 3"):
        tree.pack_sequence_as([0, 0], [1, 2, 3])
