"""Symbolic tensors: the shapes that ops work out for them, and the graph that they leave."""

import numpy as np
import pytest

from layerkit import GradientTape, ops, random
from layerkit.autodiff.symbolic import KerasTensor, infer_outputs
from layerkit.autodiff.variable import Variable


@pytest.mark.parametrize(
    ("function", "shape", "expected"),
    [
        (lambda x: 2 * x + np.ones(3), (None, None, 3), (None, None, 3)),
        (lambda x: x + np.ones((5, 3)), (None, None, 3), (None, 5, 3)),
        (lambda x: x * np.ones((7, 3)), (None, 3), (7, 3)),
        (lambda x: x[:, 0, ::2, None], (None, None, 3), (None, 2, 1)),
        (lambda x: x[:, :80], (None, None), (None, None)),
        (lambda x: x[:, 1:], (None, None), (None, None)),
        (lambda x: ops.mean(x, 1), (None, None, 3), (None, 3)),
        (lambda x: ops.reshape(x, (-1, 6)), (None, 2, 3), (None, 6)),
        (lambda x: ops.concatenate([x, x], -1), (None, None, 3), (None, None, 6)),
        (lambda x: ops.split(x, 2, -1)[1], (None, 6), (None, 3)),
        (lambda x: ops.einsum("bij,bkj->bik", x, x), (None, 4, 3), (None, 4, 4)),
        (lambda x: ops.conv(x, np.ones((3, 3, 2, 4)), 2), (None, None, 9, 2), (None, None, 4, 4)),
        (lambda x: ops.max_pool(x, 100), (None, None, 2), (None, None, 2)),
        (lambda x: ops.k_max_pool(x, 5), (None, None, 2), (None, 5, 2)),
        (lambda x: ops.image.resize(x, (5, 6)), (None, None, None, 3), (None, 5, 6, 3)),
        (lambda x: ops.top_k(x, 2).indices, (None, None), (None, 2)),
        (lambda x: ops.cholesky(ops.inv(x)), (None, 3, 3), (None, 3, 3)),
        (lambda x: ops.scan(lambda c, row: (c + row, c), x[0], x)[1], (None, 3), (None, 3)),
        (lambda x: ops.array([x, x]), (None, 3), (2, None, 3)),
        (lambda x: ops.nonzero(x)[0], (2, 3), (None,)),
        (lambda x: ops.where(x > 0)[0], (2, 3), (None,)),
        (lambda x: x[x > 0], (2, 3), (None,)),
        (lambda x: x[:, x[0] > 0], (2, 3), (2, None)),
        (lambda x: ops.segment_sum(x, x[:, 0]), (2, 3), (None, 3)),
        (lambda x: ops.segment_sum(x, x[:, 0], 4), (None, 3), (4, 3)),
        (lambda x: random.normal((2, 3), mean=x), (3,), (2, 3)),
    ],
)
def test_shape(function, shape, expected):
    assert function(KerasTensor(shape)).shape == expected


def test_a_node_remembers_its_call():
    a, b = KerasTensor((None, 2), name="a"), KerasTensor((None, 3), "int32")
    parts = [a, b]
    joined = ops.concatenate(parts, axis=1)
    parts.append(a)
    node = joined.node
    assert (node.operation, node.kwargs, joined.dtype) == (ops.concatenate, {"axis": 1}, "float32")
    assert [*map(id, node.args[0])] == [*map(id, node.input_tensors)] == [id(a), id(b)]
    assert repr(a) == "<KerasTensor shape=(None, 2), dtype=float32, name=a>"


@pytest.mark.parametrize("use", [np.asarray, bool, float, int, ops.convert_to_numpy, np.sin])
def test_asking_for_values_says_what_to_do(use):
    with pytest.raises(ValueError, match="call method of a Layer"):
        use(KerasTensor((2,)))


def test_a_wrong_shape_is_found_while_building():
    with pytest.raises(ValueError, match=r"matmul expects.*\(4, 5\)"):
        KerasTensor((None, 3)) @ np.ones((4, 5))


def test_finding_a_shape_leaves_no_trace():
    count, generator = Variable(0.0), random.SeedGenerator(1)

    def function(x):
        count.assign_add(1)
        return random.dropout(x * count, 0.5, seed=generator)

    with GradientTape() as tape:
        assert infer_outputs(function, [KerasTensor((None, 3))], {}).shape == (None, 3)
    assert (count.item(), generator.state, tape.watched_variables()) == (0, (1, 0), ())
