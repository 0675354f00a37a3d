import numpy as np
import pytest

import layerkit as keras
from layerkit import utils
from tests.support import require

TEXT = "Ça va très bien,\nmerci €"


def write(root, files):
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def samples(dataset):
    return [(x.item(), y.tolist()) for x, y in dataset.unbatch()]


@pytest.fixture
def reviews(tmp_path):
    return write(tmp_path, {f"{kind}/{index}.txt": f"{kind}{index}" for kind in ("neg", "pos") for index in range(5)})


def test_folders_as_they_really_are(tmp_path):
    clutter = [".ipynb_checkpoints/a.txt", "__MACOSX/b/._a.txt", "b/._a.txt", "b/.git/a.txt", "b/a.db", "README.txt"]
    write(tmp_path, {"b/A.TXT": "1", "b/deep/a.txt": "2", "cafe\u0301/犬.txt": "3"} | dict.fromkeys(clutter, b"\xff"))
    (tmp_path / "b/deep/loop").symlink_to(tmp_path / "b")
    dataset = utils.text_dataset_from_directory(tmp_path, shuffle=False, follow_links=True)
    assert dataset.class_names == dataset.take(1).prefetch(1).class_names == ["b", "café"]
    assert samples(dataset) == [("1", 0), ("2", 0), ("3", 1)]
    assert samples(utils.text_dataset_from_directory(tmp_path, class_names=["café"])) == [("3", 0)]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"label_mode": "binary"}, ("neg0", [0.0])),
        ({"label_mode": "categorical", "class_names": ["pos", "neg"]}, ("pos0", [1.0, 0.0])),
        ({"labels": np.arange(10) + 0.5, "max_length": 2}, ("ne", 0.5)),
    ],
)
def test_labels(reviews, options, expected):
    assert samples(utils.text_dataset_from_directory(reviews, shuffle=False, **options))[0] == expected


def test_subsets_are_apart_and_keep_their_labels(reviews):
    train, held_out = map(samples, utils.text_dataset_from_directory(reviews, validation_split=0.3, subset="both"))
    assert (len(train), len(held_out), len(set(train + held_out))) == (7, 3, 10)
    assert all(text.startswith(["neg", "pos"][label]) for text, label in train + held_out)


def test_the_subsets_do_not_depend_on_shuffle(reviews):
    def paths(**options):
        return utils.text_dataset_from_directory(
            reviews, validation_split=0.4, subset="validation", **options
        ).file_paths

    assert paths(seed=1, shuffle=False) == sorted(paths(seed=1))
    assert paths(labels=None, shuffle=False) == [str(reviews / f"pos/{index}.txt") for index in range(1, 5)]
    with pytest.raises(ValueError, match="needs a seed"):
        paths(shuffle=False)


def test_a_split_without_a_seed_is_the_same_in_every_run(reviews):
    runs = [utils.text_dataset_from_directory(reviews, validation_split=0.3, subset="both") for _ in range(5)]
    assert len({tuple(held_out.file_paths) for _, held_out in runs}) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"validation_split": 0.2}, "both validation_split and subset"),
        ({"validation_split": 0.2, "subset": "training"}, "needs a seed"),
        ({"validation_split": 0.01, "subset": "both"}, "none for validation"),
        ({"validation_split": 0.2, "subset": "train", "seed": 0}, "'training'"),
        ({"class_names": ["poss"]}, "'pos'"),
        ({"class_names": ["pos", "pos"]}, "twice"),
        ({"class_names": ["pos"], "label_mode": "binary"}, "exactly 2"),
        ({"labels": [0, 1]}, "each of 10 files"),
        ({"labels": [1, 2] * 5, "label_mode": "categorical"}, "got 2"),
        ({"encoding": "klingon"}, "encoding"),
    ],
)
def test_bad_arguments(reviews, options, message):
    with pytest.raises(ValueError, match=message):
        utils.text_dataset_from_directory(reviews, **options)


def test_folders_that_differ_in_how_an_accent_is_stored_are_one_class(tmp_path):
    write(tmp_path, {"caf\u00e9/a.txt": "1", "cafe\u0301/b.txt": "2", "tea/a.txt": "3"})
    assert sorted(samples(utils.text_dataset_from_directory(tmp_path))) == [("1", 0), ("2", 0), ("3", 1)]


@pytest.mark.parametrize(
    ("others", "outcome"),
    [
        (["a/2.JFIF", "b/3.pgm", "b/notes.xml"], 3),
        (["a/1.heic"], 1),
        (["a/2.HEIC"], r"2\.HEIC.*left out"),
        (["labels/1.xml"], "labels' would be a class without samples"),
    ],
)
def test_no_picture_is_left_out_in_silence(tmp_path, others, outcome):
    require("PIL")
    write(tmp_path, dict.fromkeys(["a/1.png", *others], b""))
    if isinstance(outcome, int):
        assert len(utils.image_dataset_from_directory(tmp_path).file_paths) == outcome
    else:
        with pytest.raises(ValueError, match=outcome):
            utils.image_dataset_from_directory(tmp_path)


def test_bad_folders(reviews):
    with pytest.raises(ValueError, match="labels=None"):
        utils.text_dataset_from_directory(reviews / "pos")
    with pytest.raises(FileNotFoundError, match="absent"):
        utils.text_dataset_from_directory(reviews / "absent", labels=None)
    (reviews / "empty").mkdir()
    with pytest.warns(UserWarning, match="empty' counts"):
        utils.text_dataset_from_directory(reviews)


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_utf_8_as_any_editor_saves_it(tmp_path, encoding, newline):
    write(tmp_path, {"a/a.txt": TEXT.replace("\n", newline).encode(encoding)})
    assert samples(utils.text_dataset_from_directory(tmp_path)) == [(TEXT, 0)]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16", "utf-16-le"])
def test_other_encodings_must_be_named(tmp_path, encoding):
    write(tmp_path, {"a/odd.txt": TEXT.encode(encoding)})
    with pytest.raises(ValueError, match=r"odd\.txt.*encoding="):
        list(utils.text_dataset_from_directory(tmp_path))
    assert samples(utils.text_dataset_from_directory(tmp_path, encoding=encoding)) == [(TEXT, 0)]


@pytest.fixture
def pictures(tmp_path):
    require("PIL")
    generator = np.random.default_rng(0)
    for index in range(12):
        (folder := tmp_path / ["dark", "light"][index % 2]).mkdir(exist_ok=True)
        pixels = generator.integers(0, 100, (9 + index, 24 - index, 3)) + index % 2 * 150
        utils.save_img(folder / f"{index}.png", pixels, scale=False)
    return tmp_path


def test_a_model_learns_from_a_folder(pictures):
    keras.utils.set_random_seed(0)
    both = utils.image_dataset_from_directory(pictures, batch_size=4, image_size=6, validation_split=0.3, subset="both")
    train, held_out = (each.map(lambda x, y: (x / 64 - 2, y)).cache().prefetch(-1) for each in both)
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(1, activation="sigmoid")])
    model.compile("sgd", "binary_crossentropy", metrics=["accuracy"])
    assert model.fit(train, validation_data=held_out, epochs=8, verbose=0).history["val_accuracy"][-1] == 1


@pytest.mark.parametrize(
    "options",
    [
        {"label_mode": "categorical"},
        {"label_mode": "binary", "interpolation": "nearest", "data_format": "channels_first"},
        {"interpolation": "lanczos3", "color_mode": "rgba"},
        {"crop_to_aspect_ratio": True},
    ],
)
def test_images_against_keras(pictures, options):
    require("tensorflow")
    options = {"image_size": (8, 12), "validation_split": 0.4, "subset": "both", "seed": 3} | options
    ours, theirs = (each.image_dataset_from_directory(pictures, **options) for each in (utils, require("keras").utils))
    assert [each.file_paths for each in ours] == [each.file_paths for each in theirs]
    for got, expected in zip(*(next(each[1].as_numpy_iterator()) for each in (ours, theirs)), strict=True):
        assert got.dtype == ("float32" if got.ndim == 4 else expected.dtype)  # Keras's "nearest" leaves uint8
        np.testing.assert_allclose(got, expected, atol=1e-2)


@pytest.mark.parametrize(
    ("length", "stride", "rate", "start", "end"), [(3, 1, 1, 0, 20), (4, 3, 2, 2, 17), (1, 7, 5, 5, 6)]
)
def test_windows_against_a_loop(length, stride, rate, start, end):
    series, targets = np.arange(40.0).reshape(20, 2), -np.arange(16)
    expected = [
        (series[first : first + length * rate : rate].tolist(), targets[first])
        for first in range(start, end, stride)
        if first + (length - 1) * rate < end and first < len(targets)
    ]
    dataset = utils.timeseries_dataset_from_array(series, targets, length, stride, rate, 4, False, None, start, end)
    assert [(x.tolist(), y.item()) for x, y in dataset.unbatch()] == expected


@pytest.mark.parametrize(
    "options", [{"sequence_length": 6}, {"sequence_length": 0}, {"end_index": 6}, {"start_index": 5}]
)
def test_windows_that_do_not_fit(options):
    with pytest.raises(ValueError, match=r"window|sequence_length|start_index"):
        utils.timeseries_dataset_from_array(range(5), None, **{"sequence_length": 2} | options)
