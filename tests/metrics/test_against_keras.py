import numpy as np
import pytest

import layerkit
from tests.losses.table import sample
from tests.metrics.table import METRICS, batch
from tests.support import require

keras = require("keras")


@pytest.mark.parametrize(("name", "options", "kind"), METRICS, ids=str)
def test_results_over_several_batches(name, options, kind):
    ours, theirs = (getattr(each.metrics, name)(**options) for each in (layerkit, keras))
    for seed in range(3):
        arguments, weights = batch(kind, seed)
        if name == "BinaryIoU":  # Keras takes only a weight for each pixel
            weights = np.tile(weights[:, None], 5)
        found, expected = (each(*arguments, sample_weight=weights if seed else None) for each in (ours, theirs))
        assert found.shape == expected.shape
        np.testing.assert_allclose(found, expected, rtol=2e-5, atol=2e-6)
    assert [each.shape for each in ours.variables] == [each.shape for each in theirs.variables]
    assert ours.name.rstrip("_0123456789") == theirs.name.rstrip("_0123456789")
    assert ours._direction == getattr(theirs, "_direction", ours._direction)
    assert layerkit.metrics.deserialize(keras.metrics.serialize(theirs)).name == theirs.name
    assert keras.metrics.deserialize(layerkit.metrics.serialize(ours)).name == ours.name


def test_sequences_of_different_lengths_count_by_sample():
    ours, theirs = layerkit.metrics.SparseCategoricalAccuracy(), keras.metrics.SparseCategoricalAccuracy()
    for steps, weights in ((2, None), (9, np.arange(7.0)), (9, np.arange(63.0).reshape(7, 9))):
        data = sample("sparse", (7, steps, 5))
        np.testing.assert_allclose(ours(*data, weights), theirs(*data, weights), rtol=1e-6)


def test_every_string_that_keras_knows_means_the_same():
    for name, theirs in keras.src.metrics.ALL_OBJECTS_DICT.items():
        try:
            theirs()
        except TypeError:
            continue  # it needs arguments
        assert type(layerkit.metrics.get(name)).__name__ == theirs.__name__
