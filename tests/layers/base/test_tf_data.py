"""Layers inside the `map` of a real `tf.data.Dataset`."""

import numpy as np
import pytest

from layerkit import Input, Sequential, layers
from tests.layers.cases import assert_close
from tests.support import require

tf = require("tensorflow")
pytestmark = pytest.mark.filterwarnings("error::UserWarning")

IMAGES = np.random.default_rng(0).integers(0, 256, (6, 8, 10, 3)).astype("uint8")
TEXTS = np.array(["the cat", "a dog", "\u00e9t\u00e9 cat", "dog dog", "the end", "cat a"], object)
WORDS = ["cat", "dog", "\u00e9t\u00e9"]


def augmentation():
    return [layers.RandomFlip(seed=1), layers.Resizing(5, 4), layers.RandomRotation(0.1, seed=2), layers.Rescaling(2)]


def lower(texts):
    return tf.strings.regex_replace(tf.strings.lower(texts), "a ", "")


CASES = {
    "crop": (lambda: layers.RandomCrop(4, 5, seed=0), IMAGES, (4, 5, 3), "float32"),
    "resize": (lambda: layers.Resizing(3, 3), IMAGES, (3, 3, 3), "uint8"),
    "sequential": (lambda: Sequential(augmentation()), IMAGES, (5, 4, 3), "float32"),
    "normalize": (lambda: layers.Normalization(mean=[1, 2, 3], variance=4), IMAGES, (8, 10, 3), "float32"),
    "text": (lambda: layers.TextVectorization(vocabulary=WORDS, output_sequence_length=3), TEXTS, (3,), "int64"),
    "their ops": (lambda: layers.TextVectorization(None, lower, vocabulary=WORDS), TEXTS, (None,), "int64"),
    "strings out": (lambda: layers.StringLookup(vocabulary=WORDS, invert=True), np.arange(6), (), "string"),
}  # fmt: skip


@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize("batch", [None, 3])
def test_map_gives_what_a_plain_call_does(case, batch):
    make, data, shape, dtype = CASES[case]
    mapped, plain = make(), make()
    source = tf.data.Dataset.from_tensor_slices((data, np.arange(6)))
    source = source.batch(batch) if batch else source
    dataset = source.map(lambda x, y: (mapped(x, training=True), y))
    assert dataset.element_spec[0] == tf.TensorSpec((None,) * bool(batch) + shape, dtype)
    for (x, _), (y, _) in zip(source.as_numpy_iterator(), dataset.as_numpy_iterator(), strict=True):
        y = np.char.decode(np.asarray(y, "S"), "utf-8") if dtype == "string" else y
        np.testing.assert_array_equal(y, plain(np.asarray(x)).numpy())


def test_a_layer_is_the_function_and_a_dict_the_element():
    data = {"images": IMAGES, "segmentation_masks": IMAGES[..., :1], "labels": np.arange(6)}
    dataset = tf.data.Dataset.from_tensor_slices(data).batch(6).map(layers.RandomFlip(seed=0), tf.data.AUTOTUNE)
    assert dataset.element_spec["segmentation_masks"] == tf.TensorSpec((None, 8, 10, 1), "uint8")
    (result,) = dataset.as_numpy_iterator()
    assert (result["images"] != IMAGES).any() and result["labels"].tolist() == list(range(6))
    assert_close(result["images"][..., :1], result["segmentation_masks"].astype("float32"), 0)


def test_a_mapped_dataset_feeds_fit():
    augment = Sequential(augmentation()[:3])
    dataset = tf.data.Dataset.from_tensor_slices((IMAGES / 255, np.ones(6))).batch(2)
    model = Sequential([Input((5, 4, 3)), layers.Flatten(), layers.Dense(1, kernel_initializer="zeros")])
    model.compile("adam", "mse")
    losses = model.fit(dataset.map(lambda x, y: (augment(x), y), 2).prefetch(1), epochs=20, verbose=0).history["loss"]
    assert losses[-1] < losses[0] / 2


@pytest.mark.parametrize(
    ("spec", "message"),
    [(tf.TensorSpec(None), "known number of axes"), (tf.RaggedTensorSpec((2, None)), "dense tensor")],
)
def test_tensors_without_a_shape_are_refused(spec, message):
    with pytest.raises(ValueError, match=message):
        tf.data.Dataset.from_generator(lambda: iter(()), output_signature=spec).map(layers.Rescaling(2))


def test_tensorflow_gets_no_gradient_without_a_word():
    layer = layers.Rescaling(2)

    @tf.function
    def slope(x):
        with tf.GradientTape() as tape:
            tape.watch(x)
            y = layer(x) + x
        return tape.gradient(y, x)

    with pytest.raises(Exception, match="cannot differentiate"):
        slope(tf.ones(3))
