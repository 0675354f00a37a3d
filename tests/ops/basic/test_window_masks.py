"""Ops that combine sequences step by step keep a convolution's mask, and refuse steps that do not line up."""

import numpy as np
import pytest

from layerkit import ops
from layerkit.autodiff.tensor import WindowMask

LEFT, RIGHT = np.array([[True, True, False]]), np.array([[False, True, True]])
stepwise = pytest.mark.parametrize(
    "combine", [ops.add, lambda *xs: ops.concatenate(xs, -1), lambda *xs: ops.stack(xs, 2)]
)


def sequence(mask):
    return ops.ones((1, 3, 2)).with_mask(mask)


@stepwise
def test_the_mask_is_kept(combine):
    moved = WindowMask(LEFT, shifted=True)
    kept = combine(sequence(ops.array(LEFT)), sequence(moved)).mask
    assert (type(kept), kept.shifted, kept.tolist()) == (WindowMask, True, moved.tolist())


@stepwise
def test_steps_that_do_not_line_up_are_refused(combine):
    with pytest.raises(ValueError, match="no longer line up"):
        combine(sequence(ops.array(RIGHT)), sequence(WindowMask(LEFT, shifted=True)))
