import itertools
import threading
import traceback
from pathlib import Path

import h5py
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import layerkit as keras
from layerkit.data import AUTOTUNE, Dataset, TextLineDataset
from tests.data.helpers import X, Y, seen_by_fit, trained
from tests.support import require
from tests.utils.test_loaders import write


def plain(dataset):
    as_lists = lambda array: np.asarray(array).tolist()  # noqa: E731
    return [keras._common.nest.map_leaves(as_lists, each) for each in itertools.islice(dataset.as_numpy_iterator(), 50)]


def growing():
    return ((np.arange(1, n), n) for n in (2, 4, 3))


SIGNATURE = {"output_types": ("int32", "float32"), "output_shapes": ([None], [])}
# A pipeline of either library's Dataset, its elements, and its cardinality.
PIPELINES = {
    "slices": (lambda D: D.from_tensor_slices(([1, 2], {"a": [[3], [4]]})), [(1, {"a": [3]}), (2, {"a": [4]})], 2),
    "list of arrays": (lambda D: D.from_tensor_slices([np.ones(1), np.zeros(1)]), [[1], [0]], 2),
    "one": (lambda D: D.from_tensors((1, [2, 3])).repeat(2), [(1, [2, 3])] * 2, 2),
    "filter": (lambda D: D.range(9, 0, -2).filter(lambda n: n > 3).batch(2), [[9, 7], [5]], -2),
    "map": (lambda D: D.range(2).map(lambda n: [n, {"b": n + 1}], 3), [(0, {"b": 1}), (1, {"b": 2})], 2),
    "zip": (lambda D: D.zip((D.range(2), D.range(5, 9))).map(lambda a, b: a + b, AUTOTUNE), [5, 7], 2),
    "zip of many": (lambda D: D.zip(D.range(1).repeat(), D.range(3)).skip(1), [(0, 1), (0, 2)], 2),
    "zip by name": (lambda D: D.zip({"b": D.range(1), "a": D.range(4, 9)}), [{"b": 0, "a": 4}], 1),
    "across passes": (lambda D: D.range(3).repeat(3).skip(4).batch(2, True), [[1, 2], [0, 1]], 2),
    "empty for ever": (lambda D: D.range(3).filter(lambda n: n < 0).repeat(), [], -1),
    "unbatch": (lambda D: D.range(3).batch(2).unbatch().cache().prefetch(1).repeat(2), [0, 1, 2] * 2, None),
    "enumerate": (lambda D: D.range(2).concatenate(D.range(7, 8)).enumerate(1).skip(1), [(2, 1), (3, 7)], 2),
    "flat_map": (lambda D: D.range(4).flat_map(lambda n: D.range(n)), [0, 0, 1, 0, 1, 2], -2),
    "padded": (
        lambda D: D.from_generator(growing, **SIGNATURE).padded_batch(2),
        [([[1, 0, 0], [1, 2, 3]], [2, 4]), ([[1, 2]], [3])],
        -2,
    ),
    "padded so": (
        lambda D: D.from_generator(growing, **SIGNATURE).padded_batch(2, ([4], []), (-1, 0.0), True),
        [([[1, -1, -1, -1], [1, 2, 3, -1]], [2, 4])],
        -2,
    ),
}


def check_pipeline(dataset_class, name):
    make, expected, cardinality = PIPELINES[name]
    dataset = make(dataset_class)
    assert plain(dataset) == plain(dataset) == expected, name
    assert cardinality in (None, dataset.cardinality().numpy()), name


@pytest.mark.parametrize("name", PIPELINES)
def test_pipelines(name):
    check_pipeline(Dataset, name)


def test_the_table_is_what_tensorflow_does():
    for name in PIPELINES:
        check_pipeline(require("tensorflow").data.Dataset, name)


# A step on a dataset, and the same on a list.
STEPS = [
    (lambda d, n: d.take(n), lambda rows, n: rows[:n]),
    (lambda d, n: d.skip(n), lambda rows, n: rows[n:]),
    (lambda d, n: d.repeat(n), lambda rows, n: rows * n),
    (lambda d, n: d.repeat().take(n * 2), lambda rows, n: (rows * 8)[: n * 2]),
    (lambda d, n: d.map(lambda x: x + n, n + 1), lambda rows, n: [x + n for x in rows]),
    (lambda d, n: d.filter(lambda x: x != n), lambda rows, n: [x for x in rows if x != n]),
    (lambda d, n: d.batch(n + 1, True).unbatch(), lambda rows, n: rows[: len(rows) // (n + 1) * (n + 1)]),
    (
        lambda d, n: d.batch(n + 1).map(lambda x: x[-1]),
        lambda rows, n: [rows[i : i + n + 1][-1] for i in range(0, len(rows), n + 1)],
    ),
    (lambda d, n: d.cache().shuffle(1).prefetch(n), lambda rows, n: rows),
    (
        lambda d, n: d.zip(d.skip(n)).map(lambda a, b: a - b),
        lambda rows, n: [a - b for a, b in zip(rows, rows[n:], strict=False)],
    ),
    (lambda d, n: d.concatenate(d.take(n)), lambda rows, n: rows + rows[:n]),
]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 9), st.lists(st.tuples(st.sampled_from(STEPS), st.integers(0, 4)), max_size=5))
def test_any_chain_is_what_a_list_gives(count, steps):
    dataset, rows = Dataset.range(count), list(range(count))
    for (on_dataset, on_list), number in steps:
        dataset, rows = on_dataset(dataset, number), on_list(rows, number)
    assert plain(dataset) == plain(dataset) == rows[:50]
    assert dataset.cardinality() in (len(rows), -2) or not rows  # nothing, repeated for ever, counts as endless


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Dataset.from_tensor_slices((X, Y[:3])), "same number of samples"),
        (lambda: Dataset.from_generator(growing()), "must be a function"),
        (lambda: Dataset.from_generator(growing).batch(2), "padded_batch"),
        (lambda: Dataset.from_generator(growing).padded_batch(2, ([2], [])), "needs"),
        (lambda: Dataset.from_generator(growing).padded_batch(2, padding_values=0.5), "cannot hold"),
        (lambda: Dataset.from_generator(growing, ("int32", "int32"), ([1], [])), r"shape \(1,\)"),
        (lambda: Dataset.from_generator(lambda: [{"a": 1}, {"b": 1}]).batch(2), "one structure"),
        (lambda: Dataset.range(4).batch(2).filter(lambda n: n > 0), "unbatch"),
        (lambda: Dataset.range(4).map(lambda n: print), "result of map"),
        (lambda: Dataset.zip(Dataset.range(1), [1]), "zip expects"),
        (lambda: Dataset.list_files("absent/*.txt"), "No file"),
        (lambda: trained(Dataset.from_tensors((X, Y)).repeat()), "no end"),
        (lambda: trained(Dataset.from_generator(list).repeat().take(2)), "ran out"),
    ],
)
def test_mistakes(make, message):
    with pytest.raises(ValueError, match=message):
        list(make())


def test_a_pipeline_trains_as_its_arrays_do():
    samples = Dataset.from_tensor_slices((X, Y))
    expected = trained(X, Y, batch_size=4, shuffle=False)
    for dataset in samples, Dataset.from_generator(lambda: zip(X, Y, strict=True)):
        np.testing.assert_array_equal(trained(dataset.batch(4).prefetch(AUTOTUNE)), expected)


def test_buffers_may_be_filled_again():
    def refilling():
        for buffer[0] in range(3):
            yield buffer

    buffer = np.zeros(1)
    before = Dataset.from_tensor_slices(buffer)
    assert plain(Dataset.from_generator(refilling).batch(3)) == [[[0], [1], [2]]]
    assert plain(before) == [0]


def test_no_more_is_read_than_the_buffers_hold():
    numbers = itertools.count()
    endless = Dataset.from_generator(lambda: (n for n in numbers)).shuffle(10).map(lambda n: n, 2).batch(3)
    assert len(list(endless.prefetch(2).take(4))) == 4
    assert next(numbers) <= 10 + 2 + (4 + 2) * 3


def test_files_are_read_as_needed(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        rows = Dataset.from_tensor_slices(file.create_dataset("x", data=[1, 2]))
        file["x"][0] = 7
        assert plain(rows.repeat(2).batch(3)) == [[7, 2, 7], [2]]
    write(tmp_path, {"a.txt": "\ufeffup\r\ndown\r\n", "b.txt": "\ncafé"})
    paths = Dataset.list_files(tmp_path / "*.txt", shuffle=False)
    assert plain(TextLineDataset(paths)) == plain(paths.flat_map(TextLineDataset)) == ["up", "down", "", "café"]


def test_a_cache_on_disk_is_never_that_of_another_run(tmp_path):
    calls = itertools.count()
    for expected in [0, 1], [2, 3]:
        cached = Dataset.range(2).map(lambda n: next(calls)).cache(tmp_path / "new" / "cache")
        assert plain(cached) == plain(cached) == expected
        assert plain(cached.zip(cached.skip(1))) == [tuple(expected)]


def test_parallel_calls_overlap_and_keep_the_order():
    all_three = threading.Barrier(3, timeout=10)
    assert plain(Dataset.range(6).map(lambda n: (all_three.wait(), n)[1], 3)) == list(range(6))


@pytest.mark.parametrize("workers", [None, 3])
@pytest.mark.parametrize("error", [KeyError, StopIteration])
def test_an_error_in_a_worker_comes_with_its_cause(workers, error):
    def faulty_reader(x, y):
        raise error("no such sample")

    with pytest.raises((KeyError, RuntimeError)) as caught:
        trained(Dataset.from_tensor_slices((X, Y)).map(faulty_reader, workers).prefetch(1).batch(2))
    assert "in faulty_reader" in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize("options", [{}, {"steps_per_epoch": 3}])
def test_a_run_that_starts_later_has_the_same_batches_whatever_the_length(options):
    def epochs(first):
        samples = Dataset.range(9).filter(lambda n: n > 0).shuffle(9, 0).batch(1).batch(2)
        return seen_by_fit(samples.repeat() if options else samples, initial_epoch=first, epochs=2, **options)

    assert epochs(0)[0] != epochs(0)[1] == epochs(1)[0]


@pytest.fixture
def folder(tmp_path):
    return write(tmp_path, {f"{'abc'[n % 3]}/{n}.txt": str(n) for n in range(12)})


def numbered(folder, **options):
    texts = keras.utils.text_dataset_from_directory(folder, batch_size=None, verbose=False, **options)
    return texts, texts.map(lambda text, label: (float(text.item()), label)).batch(5)


def test_zipped_loaders_stay_in_step(folder):
    (first, _), (second, _) = numbered(folder, seed=1), numbered(folder, seed=1)
    next(iter(first))
    assert all(a == b for _ in range(2) for a, b in plain(first.zip(second)))


@pytest.mark.parametrize("shuffled_again", [False, True])
@pytest.mark.parametrize(
    "steps", ["P L L", "peek P L", "L P", "peek L peek P L P", "N L P N", "peek N P", "peek L P N"]
)
def test_predictions_match_labels_and_names_from_other_passes(folder, steps, shuffled_again):
    texts, dataset = numbered(folder)
    if shuffled_again:
        dataset, steps = dataset.unbatch().shuffle(4).batch(5), steps.replace("N", "")
    model, found = keras.Sequential([keras.layers.Identity()]), []
    actions = {
        "peek": lambda: next(iter(dataset)),
        "L": lambda: found.append([x for batch, _ in dataset for x in batch.tolist()]),
        "N": lambda: found.append([int(Path(path).stem) for path in texts.file_paths]),
        "P": lambda: found.append(model.predict(dataset, verbose=0).tolist()),
    }
    for step in steps.split():
        actions[step]()
    assert sorted(found[0]) == list(range(12)) and all(each == found[0] for each in found)


def test_predict_refuses_to_choose_between_two_orders_and_fit_still_shuffles(folder):
    model, (texts, dataset) = keras.Sequential([keras.layers.Identity()]), numbered(folder)
    plain(texts), plain(dataset)
    with pytest.raises(ValueError, match="shuffle=False"):
        model.predict(dataset, verbose=0)
    model.predict(dataset := numbered(folder, seed=0)[1].map(lambda x, y: x[:, None]), verbose=0)
    first, second = seen_by_fit(dataset, epochs=2)
    assert first != second


def test_take_draws_anew_unless_it_is_half_of_a_split(folder):
    texts, _ = numbered(folder, seed=0)
    assert plain(texts.take(6)) != plain(texts.take(6))
    with pytest.raises(ValueError, match="before you read either"):
        texts.skip(6)
    head, cached, tail = texts.map(lambda x, y: (x, y)).take(5), texts.cache(), texts.skip(5)
    assert plain(head) + plain(tail) == plain(head) + plain(cached.skip(5)) == plain(cached)
    assert [int(text) for text, _ in plain(cached)] == [int(Path(path).stem) for path in texts.file_paths]


@pytest.mark.parametrize("predicts_first", [False, True])
def test_predictions_for_a_few_batches_match_their_labels(folder, predicts_first):
    model, (_, dataset) = keras.Sequential([keras.layers.Identity()]), numbered(folder)
    plain(dataset.take(1))
    before = None if predicts_first else plain(dataset.take(1))
    assert model.predict(dataset.take(1), verbose=0).tolist() == (before or plain(dataset.take(1)))[0][0]


def test_folders_that_number_their_classes_differently(folder):
    with pytest.raises(ValueError, match="'c' has the label 2 in one dataset and 1"):
        numbered(folder)[1].concatenate(numbered(folder, class_names=["a", "c"])[1])


def test_tensorflows_functions_on_our_datasets(tmp_path):
    tf = require("tensorflow")
    write(tmp_path, {"a.png": tf.io.encode_png(np.full((4, 4, 1), 51, "uint8")).numpy()})

    def load(path):
        image = tf.image.resize(tf.io.decode_png(tf.io.read_file(path)), (1, 1))
        return image, tf.strings.split(path, "/")[-1], tf.constant(1)

    def scale(image, name, label):
        image = tf.image.random_flip_left_right(tf.cast(image, tf.float32) / 51)
        return tf.expand_dims(tf.strings.upper(name), -1), image, tf.one_hot(label, 2)

    pictures = Dataset.list_files(tmp_path / "*.png").map(load, tf.data.AUTOTUNE).batch(1).map(scale)
    assert plain(pictures) == [([[b"A.PNG"]], [[[[1]]]], [[0, 1]])]
    batches = Dataset.range(5).batch(2)
    assert len(batches.take(tf.data.experimental.cardinality(batches) // 2)) == 1
    assert plain(tf.data.Dataset.zip((batches, batches.skip(1)))) == [([0, 1], [2, 3]), ([2, 3], [4])]
    shuffled = Dataset.range(9).shuffle(9)
    assert all(a == b for a, b in plain(tf.data.Dataset.zip(shuffled, shuffled.map(lambda n: n)).repeat(2)))
    assert batches.concatenate(tf.data.Dataset.range(7, 8)).skip(3).as_numpy_iterator().next() == 7
    assert plain(batches.shard(2, 0)) == [[0, 1], [4]]
    signature = (tf.TensorSpec([None], tf.float64), tf.TensorSpec([], tf.int64))
    assert Dataset.from_generator(growing, output_signature=signature).element_spec == signature
