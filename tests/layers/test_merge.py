"""The merges' lower-case functions."""

import pytest

from layerkit import Input, layers


@pytest.mark.parametrize("name", ["Add", "Subtract", "Multiply", "Average", "Maximum", "Minimum", "Concatenate", "Dot"])
def test_each_merge_has_a_function(name):
    y = getattr(layers, name.lower())([Input((3,)), Input((3,))], name="merged")
    assert (type(y.node.operation).__name__, y.node.operation.name) == (name, "merged")
