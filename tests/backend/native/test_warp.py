"""The warp kernels against each other, and against the op that has gradients."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from layerkit import ops
from layerkit.backend.matmul.warp import FILL_MODES, Border
from tests.backend.native.helpers import check, examples, natively, normal

pytestmark = pytest.mark.usefixtures("instruction_set")


@examples(60)
@given(st.integers(0, 3), st.integers(1, 40), st.integers(1, 40), st.integers(1, 9), st.sampled_from(FILL_MODES))
def test_warp(batch, height, width, channels, fill_mode):
    x, spread = normal(batch, height, width, channels), [0.7, 0.7, width, 0.7, 0.7, height, 0.002, 0.002]
    transforms = (normal(batch, 8, seed=height * width) * spread + [1, 0, 0, 0, 1, 0, 0, 0]).astype("float32")
    y = check("warp", Border(fill_mode, 0.5), x, transforms, tolerance=1e-4)  # float32 rounds the coordinates
    expected = ops.image.affine_transform(x.astype("float64"), transforms.astype("float64"), "bilinear", fill_mode, 0.5)
    np.testing.assert_allclose(y, expected, atol=1e-3)


@pytest.mark.parametrize("fill_mode", FILL_MODES)
@pytest.mark.parametrize("far", [np.nan, np.inf, -np.inf, 3e38, -(2.0**31)])
def test_wild_coordinates_stay_within_the_image(fill_mode, far):
    transforms = np.array([[1, 0, far, 0, 1, 0, 0, 0], [1, 0, 0, 0, far, 0, 0, 0]], "float32")
    y = natively("warp", Border(fill_mode, 1), np.ones((2, 5, 19, 3), "float32"), transforms)
    assert ((y == 1) | np.isnan(y)).all()
