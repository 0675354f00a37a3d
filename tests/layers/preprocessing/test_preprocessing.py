"""Adapting to data, text, and what random layers draw."""

import numpy as np
import pytest

from layerkit import Input, Sequential, layers, utils
from tests.layers.cases import assert_close

TEXTS = ["The cat sat.", "the dog, the CAT!", "a dog"]
IMAGES = np.random.default_rng(0).uniform(100, 150, (400, 4, 5, 2)).astype("float32")


class Batches(utils.PyDataset):
    def __init__(self, data, size):
        super().__init__()
        self.batches = [data[start : start + size] for start in range(0, len(data), size)]

    def __len__(self):
        return len(self.batches)

    def __getitem__(self, index):
        return self.batches[index], np.zeros(len(self.batches[index]))


WAYS = pytest.mark.parametrize("way", [np.array, lambda data: Batches(data, 2), lambda data: iter(Batches(data, 7))])


@WAYS
@pytest.mark.parametrize(("axis", "others"), [(-1, (0, 1, 2)), ((1, 3), (0, 2)), (None, None)])
def test_normalization_adapts(way, axis, others):
    layer, x = layers.Normalization(axis), IMAGES[:31].astype("float64")
    layer.adapt(way(x))
    assert_close(layer(x), (x - x.mean(others, keepdims=True)) / x.std(others, keepdims=True), 1e-5)


@WAYS
def test_text_adapts(way):
    layer = layers.TextVectorization(max_tokens=5)
    layer.adapt(way(np.array(TEXTS)))
    assert layer.get_vocabulary() == ["", "[UNK]", "the", "dog", "cat"]
    assert layer(["Dog bites the cat", "", b"the"]).tolist() == [[3, 1, 2, 4], [0] * 4, [2, 0, 0, 0]]


@pytest.mark.parametrize(
    ("output_mode", "expected"),
    [
        ("int", [3, 1, 3]),
        ("one_hot", [[0, 0, 1], [1, 0, 0], [0, 0, 1]]),
        ("multi_hot", [1, 0, 1]),
        ("count", [1, 0, 2]),
        ("tf_idf", [2, 0, 6]),
    ],
)
def test_output_modes(output_mode, expected):
    idf_weights = [1, 3] if output_mode == "tf_idf" else None
    layer = layers.TextVectorization(output_mode=output_mode, vocabulary=["a", "b"], idf_weights=idf_weights)
    assert layer("b c b").tolist() == expected
    assert layer([["b c b"]]).tolist() == [expected]


@pytest.mark.parametrize(
    "standardize",
    [
        str.upper,
        np.char.upper,
        lambda texts: np.array([text.upper() for text in texts]),
        lambda a: np.char.upper(a.ravel()),
    ],
)
def test_functions_standardize_and_split(standardize):
    layer = layers.TextVectorization(standardize=standardize, split=lambda text: text.split("-"))
    layer.adapt(["a-b", "a"])
    assert layer.get_vocabulary(include_special_tokens=False) == ["A", "B"]
    assert layer(["b-A-c"]).tolist() == [[3, 2, 1]]


@pytest.mark.parametrize("shape", [(), (1,), None])
@pytest.mark.parametrize("container", [list, np.array])
def test_strings_go_through_fit_and_predict(shape, container):
    utils.set_random_seed(0)
    texts, labels = ["good", "a very good film", "bad film", "so very very bad it is", ""], np.array([1, 1, 0, 0, 0])
    vectorize = layers.TextVectorization()
    vectorize.adapt(texts)
    start = [] if shape is None else [Input(shape, dtype="string")]
    middle = [layers.Embedding(12, 8, mask_zero=True), layers.Conv1D(8, 2, padding="same"), layers.GlobalMaxPool1D()]
    model = Sequential([*start, vectorize, *middle, layers.Dense(1, "sigmoid")])
    model.compile("adam", "binary_crossentropy")
    model.optimizer.learning_rate = 0.05
    model.fit(container(texts), labels, batch_size=2, epochs=10, verbose=0)
    assert model.predict(container(texts), batch_size=2, verbose=0).round().ravel().tolist() == labels.tolist()


@pytest.mark.parametrize(
    "content",
    [
        b"a\n\xc3\xa9",
        b"a \n\t\xc3\xa9 \n  \n",
        b"\xef\xbb\xbfa\r\n\xc3\xa9\r\n\r\n",
        b"\n[UNK]\na\n\xc3\xa9\n",
        "a\ré".encode(),
        b"[UNK]\na\n\xc3\xa9\n",
    ],
)
def test_vocabulary_files(content, tmp_path):
    (tmp_path / "words.txt").write_bytes(content)
    assert layers.TextVectorization(vocabulary=tmp_path / "words.txt").get_vocabulary() == ["", "[UNK]", "a", "é"]


@pytest.mark.parametrize("batch_size", [2, None])
def test_text_adapts_to_and_maps_a_dataset(batch_size, tmp_path):
    for index, text in enumerate(TEXTS):
        (tmp_path / str(index)).mkdir()
        (tmp_path / str(index) / "text.txt").write_text(text)
    dataset = utils.text_dataset_from_directory(tmp_path, batch_size=batch_size, shuffle=False, verbose=False)
    layer = layers.TextVectorization(max_tokens=5, output_sequence_length=3)
    layer.adapt(dataset.map(lambda text, label: text))
    ids = np.vstack(list(dataset.map(lambda text, label: layer(text))))
    assert ids.tolist() == [[2, 4, 1], [2, 3, 2], [1, 3, 0]]


def test_a_refused_vocabulary_changes_nothing():
    layer = layers.TextVectorization(output_mode="count", vocabulary=["a", "b"])
    layer(Input((1,), dtype="string"))
    with pytest.raises(ValueError, match="built on outputs of width 3"):
        layer.adapt(["a b c d"])
    assert layer.get_vocabulary() == ["[UNK]", "a", "b"]


def test_flips_are_drawn_for_each_image_and_axis():
    y = layers.RandomFlip(seed=0)(IMAGES).numpy()
    counts = [(y == np.flip(IMAGES, axes)).all((1, 2, 3)).sum() for axes in ((), 1, 2, (1, 2))]
    assert sum(counts) == 400 and min(counts) > 70


def test_crops_reach_every_place():
    layer, x = layers.RandomCrop(4, 3, seed=0), IMAGES[:2]
    crops = {layer(x).numpy().tobytes() for _ in range(30)}
    assert crops == {x[:, :, left : left + 3].tobytes() for left in range(3)}
    assert_close(layer(x, training=False), x[:, :, 1:4], 0)


@pytest.mark.parametrize(
    ("layer", "expected"),
    [
        (layers.RandomRotation((0.25, 0.25)), lambda x: np.rot90(x)),
        (layers.RandomTranslation((0.25, 0.25), (-0.5, -0.5), "wrap"), lambda x: np.roll(x, (1, -2), (0, 1))),
        (
            layers.RandomZoom((0, 0), (1, 1), "nearest"),
            lambda x: np.stack([x[:, 0], x[:, :2].mean(1), x[:, 2:].mean(1), x[:, 3]], 1),
        ),
        (layers.RandomBrightness((0.2, 0.2), (0, 160)), lambda x: np.minimum(x + 32, 160)),
    ],
)
def test_one_image_is_changed_as_described(layer, expected):
    assert_close(layer(IMAGES[0, :, :4]), expected(IMAGES[0, :, :4]), 1e-5)


def test_contrast_covers_its_range():
    ratios = layers.RandomContrast(0.3, seed=0)(IMAGES).numpy().std((1, 2)) / IMAGES.std((1, 2))
    assert_close(ratios[:, 0], ratios[:, 1], 1e-4)
    assert 0.7 <= ratios.min() < 0.72 and 1.28 < ratios.max() <= 1.3


def test_augmentation_is_on_in_a_plain_call_and_off_in_predict():
    model, x = Sequential([layers.RandomFlip(), layers.RandomRotation(0.1)]), IMAGES.astype("uint8")
    assert (model(x).numpy() != x).mean() > 0.9
    assert_close(model.predict(x, verbose=0), x.astype("float32"), 0)


def test_segmentation_masks_move_with_their_images():
    given = {"images": IMAGES.round(), "segmentation_masks": IMAGES.round().astype("uint8"), "labels": np.arange(400)}
    result = layers.RandomRotation(0.5, interpolation="nearest")(given)
    assert result["segmentation_masks"].dtype == "uint8" and result["labels"].tolist() == list(range(400))
    assert_close(result["segmentation_masks"], result["images"], 0)


@pytest.mark.parametrize(
    ("layer", "variance"),
    [
        (layers.Dropout(0.2, seed=0), 1.25),
        (layers.GaussianDropout(0.2, seed=0), 1.25),
        (layers.GaussianNoise(0.5, seed=0), 1.25),
        (layers.AlphaDropout(0.2, seed=0), 1),
    ],
)
def test_noise_has_the_right_moments(layer, variance):
    y = layer(np.random.default_rng(0).standard_normal((400, 500)), training=True).numpy()
    assert abs(y.mean()) < 0.01 and abs(y.var() - variance) < 0.02


def test_spatial_dropout_drops_whole_channels():
    kept = layers.SpatialDropout2D(0.25, seed=0)(IMAGES, training=True).numpy() > 0
    assert (kept == kept[:, :1, :1]).all() and abs(kept.mean() - 0.75) < 0.05
