import copy

import numpy as np
import pytest

from layerkit import ops, utils
from layerkit.data import Dataset
from tests.support import require


@pytest.mark.parametrize(
    ("rows", "options", "expected", "dtype"),
    [
        ([[1.0, 2.0], [], ["3"]], {}, [[1, 2], [0, 0], [0, 3]], "int32"),
        ([[1, 2], [0.25]], {}, [[1, 2], [0, 0.25]], "float32"),
        ([[[0.5, 1]], []], {}, [[[0.5, 1]], [[0, 0]]], "float32"),
        ([[1], []], {"value": np.nan}, [[1], [np.nan]], "float32"),
        ([[2**53 + 1], [1]], {}, [[2**53 + 1], [1]], "int64"),
        ([[0.5, 1]], {"maxlen": 1, "dtype": "uint8"}, [[1]], "uint8"),
    ],
)
def test_padding_changes_no_value(rows, options, expected, dtype):
    np.testing.assert_array_equal(utils.pad_sequences(rows, **options), np.array(expected, dtype), strict=True)


@pytest.mark.parametrize(("value", "dtype"), [(0.5, "int32"), (np.inf, int), (256, "uint8"), (-1, "uint32")])
def test_a_type_that_would_change_a_value_is_refused(value, dtype):
    for rows, filling in ([[value]], 0), ([[1], []], value):
        with pytest.raises(ValueError, match=f"cannot hold the value {value}"):
            utils.pad_sequences(rows, dtype=dtype, value=filling)


def test_one_hot_rows_are_of_the_labels_kind():
    assert type(utils.to_categorical([1])) is np.ndarray and ops.is_tensor(utils.to_categorical(ops.ones(1)))


def labels(halves):
    return [[int(y) for _, y in half] for half in halves]


PAIRS = np.arange(5.0)[:, None], np.arange(5)


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [
        ((2, None), [[0, 1], [2, 3, 4]]),
        ((None, 0.2), [[0, 1, 2, 3], [4]]),
        ((1, 0.4), [[0], [3, 4]]),
        ((0.7, 0.3), [[0, 1, 2, 3], [4]]),
    ],
)
def test_split_sizes(sizes, expected):
    assert labels(utils.split_dataset(list(PAIRS), *sizes)) == expected


@pytest.mark.parametrize("sizes", [(None, None), (5, None), (3, 3), (0.01, None), (1.5, None), (-1, None)])
def test_sizes_that_do_not_fit(sizes):
    with pytest.raises(ValueError, match="left_size"):
        utils.split_dataset(PAIRS, *sizes)


@pytest.mark.parametrize("shuffle", [False, True])
def test_halves_never_overlap_though_the_source_shuffles(shuffle):
    source = Dataset.from_generator(lambda: ((n, n) for n in np.random.default_rng().permutation(20)))
    left, right = first = labels(halves := utils.split_dataset(source, 0.5, shuffle=shuffle))
    assert sorted(left + right) == list(range(20)) and labels(halves) == first


def test_other_libraries_datasets_are_split_into_their_own_kind():
    tf, torch = require("tensorflow"), require("torch")
    for dataset, kind in (
        (tf.data.Dataset.from_tensor_slices(PAIRS), tf.data.Dataset),
        (torch.utils.data.TensorDataset(*map(torch.tensor, PAIRS)), torch.utils.data.Dataset),
    ):
        halves = utils.split_dataset(dataset, 2)
        assert labels(halves) == [[0, 1], [2, 3, 4]] and len(halves[1]) == 3 and kind in type(halves[0]).__mro__


def test_config():
    (config := utils.Config(rate=1)).update(seed=2)
    config.freeze()
    for change in lambda: setattr(config, "rate", 2), lambda: config.pop("seed"):
        with pytest.raises(ValueError, match="frozen"):
            change()
    with pytest.raises(AttributeError, match="Did you mean 'rate'"):
        _ = config.rat
    assert copy.deepcopy(config).as_dict() == {"rate": 1, "seed": 2}
