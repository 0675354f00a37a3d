import numpy as np
import pytest

import layerkit as keras
from layerkit.preprocessing import sequence
from tests.support import require

SERIES = np.arange(20.0)


def theirs():
    return require("keras.src.legacy.preprocessing.sequence")


@pytest.mark.parametrize(
    "options", [{}, {"sampling_rate": 2, "stride": 3, "reverse": True}, {"start_index": 2, "end_index": 15}]
)
def test_windows_are_keras(options):
    ours, expected = (
        each.TimeseriesGenerator(SERIES, -SERIES, 5, batch_size=4, **options) for each in (sequence, theirs())
    )
    np.testing.assert_equal(list(ours), [expected[i] for i in range(len(expected))])


def test_shuffled_windows_come_once_each_and_are_predicted_in_order():
    windows = sequence.TimeseriesGenerator(SERIES, SERIES, 1, shuffle=True, batch_size=4)
    targets = np.concatenate([y for _, y in windows]).tolist()
    assert targets != sorted(targets) == SERIES[1:].tolist()
    model = keras.Sequential([keras.Input((1,)), keras.layers.Identity()])
    assert model.predict(windows, verbose=0).ravel().tolist() == SERIES[:-1].tolist()


def test_a_series_that_is_too_short():
    with pytest.raises(ValueError, match="no window in a series of 20"):
        sequence.TimeseriesGenerator(SERIES, SERIES, 20)


def test_the_sampling_table_is_keras():
    np.testing.assert_allclose(sequence.make_sampling_table(50, 0.01), theirs().make_sampling_table(50, 0.01))


def test_skipgrams_keep_their_labels():
    pairs, labels = sequence.skipgrams([1, 2, 0, 3], 4, 2, 2.0, categorical=True, sampling_table=[0, 1, 1, 0], seed=0)
    true = sorted(pair for pair, label in zip(pairs, labels, strict=True) if label == [0, 1])
    assert (true, labels.count([1, 0])) == ([[1, 2], [2, 1], [2, 3]], 6)
