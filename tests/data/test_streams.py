import itertools
import signal
import threading
import traceback

import numpy as np
import pytest

import layerkit as keras
from tests.data.helpers import BATCHES, X, Y, linear_model, seen_by_fit, trained, workers


def counting(stop=None):
    return (np.full((1, 1), number) for number in itertools.islice(itertools.count(), stop))


def test_a_generator_trains_as_the_arrays_do():
    expected = trained(X, Y, batch_size=4, shuffle=False)
    np.testing.assert_array_equal(trained(itertools.cycle(BATCHES), steps_per_epoch=6), expected)


def test_evaluate_and_predict_take_a_generator():
    model = linear_model()
    assert model.evaluate(iter(BATCHES), verbose=0) == model.evaluate(X, Y, batch_size=4, verbose=0)
    np.testing.assert_array_equal(model.predict(iter(BATCHES), verbose=0), model.predict(X, batch_size=4, verbose=0))


def test_each_epoch_goes_on_and_nothing_is_read_beyond_the_last():
    numbers = counting()
    assert seen_by_fit(numbers, steps_per_epoch=2, epochs=2) == [[[0], [1]], [[2], [3]]]
    assert next(numbers) == 4


def test_a_generator_that_runs_dry_says_so():
    with pytest.warns(UserWarning, match="ran out after 1 of the 2 steps"):
        seen_by_fit(counting(3), steps_per_epoch=2, epochs=2)
    with pytest.raises(ValueError, match=r"ran out.*steps_per_epoch"):
        seen_by_fit(counting(3), epochs=2)


def test_a_generator_may_fill_the_same_buffer_again():
    def refilling():
        buffer = np.zeros((1, 1), "float32")
        for buffer[0, 0] in range(9):
            yield buffer

    assert seen_by_fit(refilling()) == [[[number] for number in range(9)]]


def test_validation_steps_take_the_same_batches_each_time():
    class Batches:
        def __iter__(self):
            return iter(BATCHES)

    model = linear_model()
    model.compile(keras.optimizers.SGD(0.0), "mse")
    history = model.fit(X, Y, epochs=2, validation_data=Batches(), validation_steps=2, verbose=0).history
    assert history["val_loss"] == [model.evaluate(X[:8], Y[:8], batch_size=4, verbose=0)] * 2


def test_the_next_batch_is_made_during_a_step():
    is_made = threading.Event()

    def batches():
        yield BATCHES[0]
        is_made.set()
        yield BATCHES[1]

    class Waits(keras.callbacks.Callback):
        def on_train_batch_end(self, batch, logs=None):
            assert is_made.wait(10)

    trained(batches(), epochs=1, callbacks=[Waits()])


def test_an_error_comes_with_its_traceback_after_the_batches_before_it():
    def faulty_reader():
        yield BATCHES[0]
        raise KeyError("no such sample")

    model = linear_model()
    with pytest.raises(KeyError, match="no such sample") as caught:
        model.fit(faulty_reader(), verbose=0)
    assert "faulty_reader" in "".join(traceback.format_exception(caught.value))
    assert int(model.optimizer.iterations) == 1


@pytest.mark.parametrize("method", ["fit", "evaluate", "predict"])
def test_ctrl_c_leaves_no_worker(method):
    def batches():
        for number in range(99):
            if number == 5:
                signal.raise_signal(signal.SIGINT)
            yield BATCHES[0]

    with pytest.raises(KeyboardInterrupt) as caught:
        getattr(linear_model(), method)(batches(), verbose=0)
    assert caught.traceback and not workers()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((iter(BATCHES), Y), "y and sample_weight must be None"),
        ((iter([(X, Y, Y, Y)]),), "got 4 items"),
        ((iter([(X, Y[:3])]),), "x has 22, y has 3"),
        ((iter([None]),), "got None"),
    ],
)
def test_bad_batches_are_refused(data, message):
    with pytest.raises(ValueError, match=message):
        trained(*data)
