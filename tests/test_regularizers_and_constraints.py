import numpy as np
import pytest

import layerkit
from tests.support import require

W = np.array([[3, -0.3, 0], [4, 0.4, 2]], "float32")  # the columns' norms are 5, 0.5 and 2
CASES = [
    ("regularizers", "L1", {}, 0.097),
    ("regularizers", "L2", {"l2": 2.0}, 58.5),
    ("regularizers", "L1L2", {"l1": 1.0, "l2": 2.0}, 68.2),
    ("regularizers", "OrthogonalRegularizer", {"factor": 3.0, "mode": "columns"}, 0.28 + 0.8 + 0.8),
    ("regularizers", "OrthogonalRegularizer", {}, 0.01 * 11.88 / np.sqrt(9.09 * 20.16)),
    ("constraints", "NonNeg", {}, np.maximum(W, 0)),
    ("constraints", "MaxNorm", {}, W * [0.4, 1, 1]),
    ("constraints", "MaxNorm", {"max_value": 1, "axis": [0, 1]}, W / np.sqrt(29.25)),
    ("constraints", "UnitNorm", {}, W / [5, 0.5, 2]),
    ("constraints", "MinMaxNorm", {"min_value": 1, "max_value": 3, "rate": 0.5}, W * [0.8, 1.5, 1]),
]


@pytest.mark.parametrize("library", ["layerkit", "keras"])
@pytest.mark.parametrize(("module", "name", "options", "expected"), CASES, ids=[case[1] for case in CASES])
def test_value_in_either_library_from_our_config(library, module, name, options, expected):
    ours = getattr(layerkit, module)
    rebuilt = getattr(require("keras") if library == "keras" else layerkit, module).deserialize(
        ours.serialize(getattr(ours, name)(**options))
    )
    np.testing.assert_allclose(rebuilt(W), expected, rtol=1e-5)


def test_fit_adds_the_penalty_and_applies_the_constraint():
    options = {"kernel_initializer": "ones", "kernel_regularizer": "l2", "bias_constraint": "non_neg"}
    model = layerkit.Sequential([layerkit.Input((1,)), layerkit.layers.Dense(1, **options)])
    model.compile(layerkit.optimizers.SGD(1), "mse")
    assert model.train_on_batch([[0.0]], [-1.0]) == pytest.approx(1.01)
    assert [weight.item() for weight in model.get_weights()] == pytest.approx([0.98, 0])


@pytest.mark.parametrize("value", [-1, np.inf, np.nan, "0.1"])
def test_a_bad_strength_is_refused(value):
    with pytest.raises(ValueError, match="l2"):
        layerkit.regularizers.L2(value)
