import os
import signal
import threading
import time
import traceback

import numpy as np
import pytest

import layerkit as keras
from tests.data.helpers import BATCHES, X, Y, linear_model, seen_by_fit, trained, workers
from tests.support import posix_only

WAYS = [{"workers": 0}, {}, {"workers": 4}, {"workers": 2, "use_multiprocessing": True}]


class Numbers(keras.utils.PyDataset):
    def __len__(self):
        return 6

    def __getitem__(self, index):
        return np.full((1, 3), index), np.zeros(1)


class Table(Numbers):
    def __getitem__(self, index):
        return BATCHES[index]


class Noise(Numbers):
    def __getitem__(self, index):
        return np.random.rand(1, 1)


class AwkwardError(Exception):
    """Unpickling it fails."""

    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


class Faulty(Numbers):
    fault = None

    def __getitem__(self, index):
        if index == 3:
            if self.fault == "die":
                os._exit(1)
            if self.fault == "interrupt":
                os.kill(self.caller, signal.SIGINT)
                time.sleep(20)
            raise AwkwardError("bad", "sample") if self.fault == "awkward" else self.fault("bad sample")
        return super().__getitem__(index)


def faulty(fault, **options):
    dataset = Faulty(**options)
    dataset.fault = fault
    return dataset


@pytest.mark.parametrize("way", WAYS)
def test_it_gives_the_results_of_the_arrays(way):
    np.testing.assert_array_equal(trained(Table(**way), shuffle=False), trained(X, Y, batch_size=4, shuffle=False))
    model = linear_model()
    np.testing.assert_array_equal(model.predict(Table(**way), verbose=0), model.predict(X, batch_size=4, verbose=0))


def test_shuffling_visits_each_batch_once_in_an_order_that_workers_do_not_change():
    first, second = epochs = seen_by_fit(Numbers(), epochs=2)
    assert first != second
    assert sorted(first) == sorted(second) == [[index] for index in range(6)]
    assert seen_by_fit(Numbers(workers=3), epochs=2) == epochs


def test_fewer_steps_go_on_where_they_stopped():
    assert np.ravel(seen_by_fit(Numbers(), epochs=2, steps_per_epoch=4, shuffle=False)).tolist() == [*range(6), 0, 1]


def test_the_hooks_surround_each_epoch_and_may_change_the_length():
    events = []

    class Growing(keras.utils.Sequence):
        def __init__(self):  # without the base class's, as Keras 2 allowed
            self.length = 1

        def __len__(self):
            return self.length

        def __getitem__(self, index):
            events.append(index)
            return BATCHES[index]

        def on_epoch_begin(self):
            events.append("begin")

        def on_epoch_end(self):
            events.append("end")
            self.length += 1

    trained(Growing(), shuffle=False)
    assert events == ["begin", 0, "end", "begin", 0, 1, "end"]


def test_data_without_end_needs_steps():
    class Endless(Numbers):
        num_batches = None

    assert np.ravel(seen_by_fit(Endless(workers=2), epochs=2, steps_per_epoch=4)).tolist() == list(range(8))
    with pytest.raises(ValueError, match="steps_per_epoch"):
        seen_by_fit(Endless())


def test_threads_work_at_the_same_time():
    meeting = threading.Barrier(3)

    class Meets(Numbers):
        def __getitem__(self, index):
            meeting.wait(10)
            return super().__getitem__(index)

    assert len(seen_by_fit(Meets(workers=3))[0]) == 6


def test_processes_draw_different_numbers():
    assert len(np.unique(seen_by_fit(Noise(workers=2, use_multiprocessing=True), epochs=2))) == 12


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize(("fault", "expected"), [(KeyError, KeyError), (StopIteration, RuntimeError)])
def test_an_error_reaches_the_caller_with_its_traceback(way, fault, expected):
    with pytest.raises(expected) as caught:
        trained(faulty(fault, **way))
    report = "".join(traceback.format_exception(caught.value))
    assert "in __getitem__" in report and "bad sample" in report


@pytest.mark.parametrize(
    ("fault", "expected", "message"),
    [
        ("awkward", RuntimeError, "AwkwardError: bad sample"),
        ("die", RuntimeError, "died while it prepared batch 3"),
        pytest.param("interrupt", KeyboardInterrupt, None, marks=posix_only("sends SIGINT to one process")),
    ],
)
def test_trouble_in_a_process_leaves_none_behind(fault, expected, message):
    dataset = faulty(fault, workers=2, use_multiprocessing=True)
    dataset.caller = os.getpid()
    with pytest.raises(expected, match=message) as caught:
        trained(dataset)
    assert caught.traceback and not workers()
