import itertools

import numpy as np
import pytest

import layerkit as keras
from layerkit.preprocessing import image
from layerkit.preprocessing.image import ImageDataGenerator
from tests.support import require

PICTURES = np.random.default_rng(0).uniform(0, 255, (10, 7, 7, 3)).astype("float32")
NUMBERED = np.arange(10.0).reshape(10, 1, 1, 1)


def theirs():
    return require("keras.src.legacy.preprocessing.image")


def first_pixel():
    model = keras.Sequential([keras.Input((1, 1, 1)), keras.layers.Flatten(), keras.layers.Dense(1)])
    model.set_weights([np.ones((1, 1)), np.zeros(1)])
    model.compile(keras.optimizers.SGD(0.0), "mse")
    return model


@pytest.fixture
def folder(tmp_path):
    """Each file's one pixel is its number."""
    require("PIL")
    for number, name in enumerate(["ant"] * 4 + ["bee"] * 4 + ["cow/calf"] * 2):
        (tmp_path / name).mkdir(parents=True, exist_ok=True)
        image.save_img(tmp_path / name / f"{number}.png", np.full((1, 1, 1), number), scale=False)
    (tmp_path / ".ipynb_checkpoints").mkdir()
    return tmp_path


@pytest.fixture
def table(folder):
    names = sorted(str(path.relative_to(folder)) for path in folder.rglob("*.png"))
    columns = {"filename": names, "class": [name[:3] for name in names], "size": np.arange(10) / 2}
    return require("pandas").DataFrame(columns | {"tags": [["b", "a"], ["c"]] * 5}, index=np.arange(10)[::-1])


PIXEL = {"target_size": (1, 1), "color_mode": "grayscale"}


@pytest.mark.parametrize("data_format", ["channels_last", "channels_first"])
@pytest.mark.parametrize("fill_mode", ["nearest", "reflect"])
@pytest.mark.parametrize(
    "changes",
    [
        {"theta": 25, "tx": 1.5, "ty": -0.5, "shear": 10, "zx": 0.8, "zy": 1.3},
        {"flip_horizontal": True, "channel_shift_intensity": 20, "tx": 2},
        {"flip_vertical": True},
    ],
)
def test_a_given_change_is_keras(changes, fill_mode, data_format):
    x = PICTURES[0] if data_format == "channels_last" else PICTURES[0].transpose(2, 0, 1)
    ours, expected = (
        each(fill_mode=fill_mode, data_format=data_format).apply_transform(x, changes)
        for each in (ImageDataGenerator, theirs().ImageDataGenerator)
    )
    np.testing.assert_allclose(ours, expected, atol=1e-3)


@pytest.mark.filterwarnings("ignore:This ImageDataGenerator")
@pytest.mark.parametrize(
    "options",
    [
        {"rescale": 1 / 255, "featurewise_std_normalization": True},
        {"samplewise_std_normalization": True, "preprocessing_function": np.sqrt},
        {"zca_whitening": True, "zca_epsilon": 1.0},
    ],
)
def test_standardising_is_keras(options):
    results = []
    for generator in ImageDataGenerator(**options), theirs().ImageDataGenerator(**options):
        generator.fit(PICTURES)
        results.append(generator.flow(PICTURES, shuffle=False)[0])
    np.testing.assert_allclose(*results, atol=1e-3)


def test_statistics_are_of_what_they_are_applied_to():
    generator = ImageDataGenerator(featurewise_std_normalization=True, preprocessing_function=np.sqrt)
    with pytest.raises(ValueError, match=r"Call its fit\(images\)"):
        next(generator.flow(PICTURES))
    generator.fit(PICTURES)
    batch = next(generator.flow(PICTURES))
    np.testing.assert_allclose([batch.mean(), batch.std()], [0, 1], atol=1e-5)
    generator.standardize(copy := PICTURES.copy())
    np.testing.assert_allclose(np.sort(copy, None), np.sort(batch, None), atol=1e-5)


@pytest.mark.parametrize(
    ("options", "rows", "columns"),
    [
        ({"width_shift_range": 2}, {2}, {4, 5, 6}),
        ({"height_shift_range": [0, 2]}, {0, 2, 4}, {5}),
        ({"width_shift_range": 0.2}, {2}, {3, 4, 5, 6, 7}),
        ({"rotation_range": 90, "zoom_range": (0.9, 1), "shear_range": 5}, {2}, {5}),
    ],
)
def test_the_centre_of_a_wide_picture_goes_where_the_options_say(options, rows, columns):
    x = np.zeros((200, 5, 11, 1))
    x[:, 2, 5] = 1
    batch = next(ImageDataGenerator(**options).flow(x, batch_size=200, seed=0))
    found = np.unravel_index(batch.reshape(200, -1).argmax(1), (5, 11))
    assert (set(found[0]), set(found[1])) == (rows, columns)


@pytest.mark.parametrize(("x", "expected"), [([0, 0.4, 0.8], [0, 0.6, 1]), ([0, 100, 200], [0, 150, 255])])
def test_brightness_keeps_the_scale(x, expected):
    batch = next(ImageDataGenerator(brightness_range=(1.5, 1.5)).flow(np.reshape(x, (1, 1, 3, 1))))
    np.testing.assert_allclose(batch.ravel(), expected, atol=1e-6)


def test_masks_follow_images_that_have_their_seed():
    options = {"rotation_range": 40, "width_shift_range": 0.3, "horizontal_flip": True}
    pictures = ImageDataGenerator(**options, brightness_range=(1, 1)).flow(PICTURES, batch_size=4, seed=3)
    masks = ImageDataGenerator(**options).flow(PICTURES[..., :1], batch_size=4, seed=3)
    pairs = list(itertools.islice(zip(pictures, masks, strict=True), 6))
    for x, mask in pairs:
        np.testing.assert_allclose(x[..., :1], mask, atol=1e-3)
    assert not np.allclose(pairs[0][0], pairs[3][0])


def test_each_pass_has_every_sample_with_its_own_targets_in_a_new_order():
    flow = ImageDataGenerator().flow((NUMBERED, np.arange(10)), np.arange(10), 4, sample_weight=np.arange(10), seed=0)
    passes = [[], []]
    for step in range(6):
        (x, other), y, weights = flow.next()
        assert x.ravel().tolist() == other.tolist() == y.tolist() == weights.tolist()
        passes[step // 3] += y.tolist()
    assert passes[0] != passes[1] and sorted(passes[0]) == sorted(passes[1]) == list(range(10))


def test_predictions_match_the_listed_order_and_labels_collected_later(folder):
    flow, model = (
        ImageDataGenerator().flow_from_directory(folder, **PIXEL, class_mode="sparse", batch_size=3),
        first_pixel(),
    )
    next(flow)
    model.fit(flow, validation_data=flow, epochs=2, verbose=0)
    numbers = [int(name[-5]) for name in flow.filenames]
    assert model.predict(flow, verbose=0).ravel().tolist() == numbers == list(range(10))
    assert (
        np.concatenate([flow[i][1] for i in range(4)]).tolist() == flow.classes.tolist() == [0] * 4 + [1] * 4 + [2] * 2
    )
    model.fit(flow, verbose=0)
    assert np.concatenate([flow[i][0] for i in range(4)]).ravel().tolist() != numbers
    with pytest.raises(ValueError, match="shuffle=False"):
        model.predict(flow, verbose=0)


@pytest.mark.parametrize(
    "options",
    [
        {"classes": ["ant", "bee", "cow"], "subset": "validation"},
        {"classes": ["cow", "ant"], "class_mode": "binary", "subset": "training"},
        {"classes": ["."], "class_mode": "input", "target_size": (2, 3), "color_mode": "rgba"},
    ],
)
def test_a_folder_is_read_as_keras_reads_it(folder, options):
    ours, expected = (
        each(validation_split=0.5).flow_from_directory(folder, **PIXEL | options, shuffle=False)
        for each in (ImageDataGenerator, theirs().ImageDataGenerator)
    )
    assert (ours.class_indices, ours.samples, ours.image_shape) == (
        expected.class_indices,
        expected.n,
        expected.image_shape,
    )
    np.testing.assert_equal(ours[0], expected[0])


def test_a_folder_without_classes(folder):
    flow = ImageDataGenerator().flow_from_directory(folder / "bee", **PIXEL, class_mode=None, shuffle=False)
    assert flow[0].ravel().tolist() == [4, 5, 6, 7]


@pytest.mark.parametrize(
    "options",
    [
        {"subset": "training", "weight_col": "size"},
        {"class_mode": "binary", "classes": ["cow", "bee"]},
        {"y_col": "tags"},
        {"y_col": "size", "class_mode": "raw"},
        {"y_col": ["size", "size"], "class_mode": "multi_output"},
    ],
)
def test_a_table_is_read_as_keras_reads_it(folder, table, options):
    ours, expected = (
        each(validation_split=0.3).flow_from_dataframe(table, str(folder), **PIXEL, **options, shuffle=False)
        for each in (ImageDataGenerator, theirs().ImageDataGenerator)
    )
    assert ours.filepaths == expected.filepaths
    np.testing.assert_equal(ours[0], expected[0])


def test_copies_are_saved(tmp_path):
    require("PIL")
    next(ImageDataGenerator().flow(PICTURES[:3], save_to_dir=tmp_path, save_prefix="copy"))
    assert len(list(tmp_path.glob("copy_*.png"))) == 3


@pytest.mark.parametrize(
    ("code", "error", "message"),
    [
        ("G().flow(PICTURES[..., 0])", ValueError, "4 axes"),
        ("G().flow(PICTURES, [1, 2])", ValueError, "y must have a row for each of 10"),
        ("G().flow(PICTURES, subset='validation')", ValueError, "validation_split"),
        ("G(validation_split=0.5).flow(PICTURES, [0] * 5 + [1] * 5, subset='training')", ValueError, "same classes"),
        ("G().flow(PICTURES)[1]", IndexError, "1 batches"),
        ("G(brightness_range=0.2)", ValueError, "brightness_range must be two"),
        ("G().flow_from_directory(folder, class_mode='binary')", ValueError, "needs 2 classes, got 3"),
        ("G().flow_from_directory(folder / 'bee')", ValueError, "folder of its own"),
        ("G().flow_from_dataframe(table)", FileNotFoundError, "10 of the files"),
        ("G().flow_from_dataframe(table, folder, y_col='kind')", ValueError, "no column 'kind'"),
        (
            "G().flow_from_dataframe(table.replace({'class': 'cow'}, np.nan), folder)",
            ValueError,
            "no value in the row 1",
        ),
        ("G().flow_from_dataframe(table, folder, y_col='tags', class_mode='sparse')", ValueError, "lists of classes"),
    ],
)
def test_bad_input(code, error, message, folder, table):
    with pytest.raises(error, match=message):
        exec(code, globals() | {"G": ImageDataGenerator, "folder": folder, "table": table})
