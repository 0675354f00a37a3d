"""FeatureSpace."""

import numpy as np
import pytest

import layerkit
from layerkit import layers
from layerkit.utils import FeatureSpace
from tests.layers.cases import assert_close
from tests.support import require

TABLE = {
    "size": np.arange(8) * 1.5,
    "age": np.array([3.0, 9, 27, 81, 5, 25, 7, 49]),
    "code": np.array([7, 7, 2, 9, 9, 9, 2, 4]),
    "pet": np.array(["cat", "dog", "cat", "emu"] * 2),
    "town": np.array(["a", "b", "c", "d"] * 2),
}
KINDS = "float_normalized", "float_discretized", "integer_categorical", "string_categorical", "string_hashed"


def adapted(data=TABLE, make=FeatureSpace, **more):
    space = make(dict(zip(TABLE, KINDS, strict=True)), crosses=[("pet", "age")], num_discretization_bins=4, **more)
    space.adapt(data)
    return space


def test_it_encodes_as_keras_does():
    require("tensorflow")
    assert_close(adapted()(TABLE), adapted(make=require("keras").utils.FeatureSpace)(TABLE), 1e-6)


def test_rows_batches_and_a_model_give_the_same(tmp_path):
    rows = [{key: column[index] for key, column in TABLE.items()} for index in range(8)]
    expected, space = adapted()(TABLE), adapted([(row, 0) for row in rows])
    assert_close(space(rows[3]), expected[3], 0)
    model = layerkit.Model(space.get_inputs(), space.get_encoded_features())
    for each in (space, model):
        each.save(tmp_path / "m.keras")
        assert_close(layerkit.saving.load_model(tmp_path / "m.keras").predict(TABLE, verbose=0), expected, 0)


def test_a_given_vocabulary_is_kept():
    feature = FeatureSpace.feature("string", layers.StringLookup(vocabulary=["emu"]), "int")
    space = FeatureSpace({"pet": feature, "size": "float_normalized"}, "dict")
    space.adapt(TABLE)
    assert space(TABLE)["pet"][:4, 0].tolist() == [0, 0, 0, 1]


@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda: FeatureSpace({"size": "float_normalized"})(TABLE), "call adapt"),
        (lambda: FeatureSpace({"size": "floats"}), "Did you mean 'float'"),
        (lambda: FeatureSpace({"size": "float"}, crosses=[("size", "age")]), "feature in crosses 'age'"),
        (lambda: FeatureSpace({"weight": "float"})(TABLE), "expected the feature 'weight'"),
        (lambda: FeatureSpace({"code": FeatureSpace.integer_hashed(3, "int")}), "cannot join ids"),
        (lambda: adapted(np.ones((2, 2))), "a dict of columns"),
    ],
)
def test_refused(use, message):
    with pytest.raises(ValueError, match=message):
        use()
