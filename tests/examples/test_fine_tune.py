"""Fine-tuning a real checkpoint."""

import numpy as np
import pytest

import layerkit as keras
from tests.support import require, require_fashion_mnist

for module in "huggingface_hub", "safetensors", "PIL", "matplotlib":
    require(module)
fine_tune = require("examples.fine_tune")


def test_the_example_tells_red_from_blue(tmp_path):
    rng = np.random.default_rng(0)
    for name, colour in ("$red_$", (200, 0, 0)), ("blue", (0, 0, 200)):
        (tmp_path / "pictures" / name).mkdir(parents=True)
        for index in range(40):
            picture = rng.uniform(0, 55, (20 + index, 30, 3)) + colour
            keras.utils.save_img(tmp_path / "pictures" / name / f"{index}.png", picture, scale=False)
    output = tmp_path / "results"
    assert fine_tune.main(tmp_path / "pictures", "timm/mobilenetv3_small_100.lamb_in1k", 64, 3, output) > 0.8
    assert (output / "classes.txt").read_text() == "$red_$\nblue\n"
    assert keras.models.load_model(output / "model.keras").output_shape == (None, 2)
    assert keras.utils.load_img(output / "report.png").size == (1200, 600)


def test_a_heat_map_lies_on_the_evidence():
    pictures = np.zeros((2, 6, 6, 2), "float32")
    pictures[0, 1, 4, 0] = pictures[1, 5, 2, 1] = 3
    pictures[0, 3, 3, 1] = 1
    guesses, heats = fine_tune.heat_maps(keras.layers.Identity(), keras.layers.GlobalAveragePooling2D(), pictures)
    assert guesses.tolist() == [0, 1]
    np.testing.assert_array_equal(heats, pictures.max(-1) == 3)


@pytest.mark.slow
def test_resnet18_learns_fashion_mnist_from_1000_pictures(tmp_path):
    require_fashion_mnist()
    keras.utils.set_random_seed(0)
    train, test = (
        (keras.ops.image.resize(x[:1000, :, :, None].astype("float32"), (96, 96)).numpy().repeat(3, -1), y[:1000])
        for x, y in keras.datasets.fashion_mnist.load_data()
    )
    base = keras.applications.from_pretrained("timm/resnet18.a1_in1k", False, "avg", (96, 96, 3))
    model = keras.Sequential([keras.Input((96, 96, 3)), base, keras.layers.Dense(10, activation="softmax")])
    for base.trainable, rate in (False, 1e-3), (True, 1e-4):
        for layer in base.layers:
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.trainable = False
        model.compile(keras.optimizers.Adam(rate), "sparse_categorical_crossentropy", metrics=["accuracy"])
        model.fit(*train, epochs=3, verbose=0)
        _, accuracy = model.evaluate(*test, verbose=0)
        print(f"Test accuracy {accuracy:.3f}")
    assert accuracy >= 0.75
    model.save(tmp_path / "model.keras")
    np.testing.assert_array_equal(keras.models.load_model(tmp_path / "model.keras")(test[0][:8]), model(test[0][:8]))
