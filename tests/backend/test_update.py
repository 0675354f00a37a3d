import numpy as np
import pytest

from layerkit.backend.matmul.update import adam, optimizer_step


@pytest.mark.parametrize("order", ["C", "F"])
def test_a_large_weight_gets_the_bits_of_the_rule_applied_whole(order):
    rng, scalars = np.random.default_rng(0), (0.1, 0.2, 0.3, 1e-3)
    weight, gradient, mean, square = (rng.random((301, 500), "float32").copy(order) for _ in range(4))
    expected = adam(np, weight, gradient, mean, square, *scalars)
    optimizer_step(adam, [weight], [gradient], [[mean, square]], scalars)
    np.testing.assert_array_equal([weight, mean, square], expected)
