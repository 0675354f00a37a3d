"""The banded product, against the whole matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import layerkit as keras
from layerkit import ops
from layerkit.backend.matmul.banded import Band
from tests.backend.native.helpers import check, examples, normal

pytestmark = pytest.mark.usefixtures("instruction_set")
sizes = st.integers(1, 40)


@examples(60)
@given(st.integers(0, 3), sizes, sizes, sizes, st.integers(0, 5))
def test_banded_product(outer, old, new, inner, reach):
    is_near = abs(np.arange(old)[:, None] - np.arange(new) * old / new) < reach  # some columns are all zero
    matrix, x = normal(old, new, seed=reach) * is_near, normal(outer, old, inner)
    y = check("banded_product", Band(matrix, 1), x)
    np.testing.assert_allclose(y, np.einsum("aic,ij->ajc", x, matrix), atol=1e-4)


@pytest.mark.parametrize("interpolation", ["bilinear", "bicubic", "lanczos5"])
@pytest.mark.parametrize("antialias", [False, True])
@pytest.mark.parametrize("size", [(3, 50), (40, 4)])
def test_resizing_and_its_gradient_are_those_of_float64(interpolation, antialias, size):
    results = []
    for dtype in "float32", "float64":
        x = keras.Variable(normal(2, 17, 23, 3), dtype=dtype)
        with keras.GradientTape() as tape:
            y = ops.image.resize(x, size, interpolation, antialias)
            loss = ops.sum(ops.sin(y))
        results.append((y, tape.gradient(loss, x)))
    for ours, expected in zip(*results, strict=True):
        np.testing.assert_allclose(ours, expected, atol=2e-5)
