"""The native batched product against NumPy's, on views of every kind."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerkit.backend import geometry
from tests.backend.native.helpers import check, examples, natively, normal

pytestmark = pytest.mark.usefixtures("instruction_set")
SIZES = st.sampled_from([1, 1, 2, 5, 8, 16, 17, 33, 70])


@st.composite
def views(draw, shape):
    """Its axes lie in any order, and some are sliced, reversed or repeated."""
    order = draw(st.permutations(range(len(shape))))
    steps = [draw(st.sampled_from([1, 1, 1, 1, 1, 1, 2, -1, 0])) for _ in shape]
    whole = normal(*[shape[axis] * abs(steps[axis]) + 1 for axis in order]).transpose(np.argsort(order))
    cut = whole[tuple(slice(None, None, step or 1) for step in steps)]
    return np.broadcast_to(cut[tuple(map(slice, shape))], shape)


@examples(100)
@given(st.data(), st.lists(st.integers(1, 3), max_size=3), SIZES, SIZES, SIZES)
def test_random_views(data, leading, height, depth, width):
    a_leading, b_leading = (
        [data.draw(st.sampled_from([size, size, 1])) for size in leading[data.draw(st.sampled_from([0, 0, 1])) :]]
        for _ in range(2)
    )
    a, b = data.draw(views((*a_leading, height, depth))), data.draw(views((*b_leading, depth, width)))
    check("batched_product", None, a, b)


# Empty, or large enough to be cut into bands, panels, passes and groups of products.
@pytest.mark.parametrize("shape", [(0, 3, 4, 5), (2, 3, 0, 5), (2, 500, 90, 200), (1, 7, 2500, 130), (3001, 2, 9, 3)])
def test_sizes(shape):
    count, height, depth, width = shape
    check("batched_product", None, normal(count, height, depth), normal(count, depth, width))
    check(
        "batched_product", None, normal(count, depth, height).swapaxes(1, 2), normal(count, width, depth).swapaxes(1, 2)
    )


def test_heads_come_back_side_by_side():
    shares, heads = normal(2, 3, 7, 7), normal(2, 7, 3, 20).swapaxes(1, 2)
    assert check("batched_product", None, shares, heads).swapaxes(1, 2).flags.c_contiguous
    assert check("batched_product", None, heads.swapaxes(2, 3), shares).transpose(0, 3, 1, 2).flags.c_contiguous


@pytest.mark.parametrize(("depth", "width"), [(64, 3), (2500, 130)])
def test_the_bits_are_those_of_a_dense(depth, width):
    """einsum takes one or the other according to the size of the batch."""
    a, b = normal(2, 5, depth), normal(2, depth, width)
    alone = natively("conv", geometry.dense_spec(depth, width), a[1], b[1])
    np.testing.assert_array_equal(natively("batched_product", None, a, b)[1], alone)
