import itertools

import numpy as np
import pytest

import layerkit as keras
from tests.data.helpers import seen_by_fit, workers


def numbers(count=10, **options):
    """The samples `([i], i)`."""
    series = np.arange(count)
    return keras.utils.timeseries_dataset_from_array(series, series, 1, **{"batch_size": None} | options)


def labels(dataset):
    return [y.tolist() for _, y in dataset]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        (lambda d: d.take(3), [0, 1, 2]),
        (lambda d: d.take(30).skip(8), [8, 9]),
        (lambda d: d.take(-1).skip(30), []),
        (lambda d: d.skip(-1).repeat(), []),
        (lambda d: d.take(5).skip(2).map(lambda x, y: (x, y * 2), num_parallel_calls=-1), [4, 6, 8]),
        (lambda d: d.take(2).cache().prefetch(-1).repeat(2), [0, 1, 0, 1]),
        (lambda d: d.skip(8).repeat().skip(1).take(3), [9, 8, 9]),
        (lambda d: d.batch(4).skip(1), [[4, 5, 6, 7], [8, 9]]),
        (lambda d: d.batch(6, drop_remainder=True), [[0, 1, 2, 3, 4, 5]]),
        (lambda d: d.take(3).shuffle(1), [0, 1, 2]),
    ],
)
def test_methods(change, expected):
    dataset = change(numbers())
    assert labels(dataset) == labels(dataset) == expected
    assert len(dataset) == len(expected)


def test_lengths_that_are_not_known():
    samples = numbers(batch_size=4).unbatch()
    assert labels(samples) == list(range(10))
    assert (samples.cardinality(), samples.repeat().cardinality()) == (-2, -1)
    with pytest.raises(TypeError, match="unknown"):
        len(samples)
    assert seen_by_fit(samples.batch(8).repeat(), steps_per_epoch=3)[0][1:] == [[8, 9], list(range(8))]


@pytest.mark.parametrize("shuffled", [lambda: numbers(shuffle=True, seed=1), lambda: numbers().shuffle(10, seed=1)])
def test_each_pass_has_a_new_order_but_take_and_skip_never_overlap(shuffled):
    dataset = shuffled()
    first, second = labels(dataset), labels(dataset)
    assert first != second and sorted(first) == sorted(second) == list(range(10))
    assert labels(shuffled()) == first
    head, tail = dataset.take(4), dataset.skip(4)
    assert set(labels(head) + labels(head)) == set(range(10)) - set(labels(tail) + labels(tail))


def test_an_epoch_has_the_same_order_in_a_run_that_starts_with_it():
    def epochs(first):
        return seen_by_fit(numbers(batch_size=3, shuffle=True, seed=1), initial_epoch=first, epochs=2, shuffle=False)

    assert epochs(0)[0] != epochs(0)[1] == epochs(1)[0]


def test_cache_reads_once_and_keeps_only_a_whole_pass():
    calls = itertools.count()
    dataset = numbers(batch_size=5).map(lambda x, y: (x + 0 * next(calls), y)).cache()
    next(iter(dataset))
    assert len(seen_by_fit(dataset, epochs=3)[2]) == 2
    next(dataset.as_numpy_iterator())[1][:] = -1
    assert labels(dataset)[0] == [0, 1, 2, 3, 4]
    assert next(calls) == 3


def test_an_error_in_a_step_ends_nested_workers():
    model = keras.Sequential([keras.Input((7,)), keras.layers.Dense(1)])
    with pytest.raises(ValueError, match="shape") as caught:
        model.predict(numbers(99, batch_size=2).prefetch(1).shuffle(2).prefetch(1), verbose=0)
    assert caught.traceback and not workers()
