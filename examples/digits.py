"""Trains a small CNN on the 8x8 digits that ship with layerkit, then saves it and loads it back."""

import tempfile
from pathlib import Path

import numpy as np

import layerkit as keras
from layerkit import layers


def build_model():
    return keras.Sequential(
        [
            keras.Input((8, 8, 1)),
            layers.Conv2D(32, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, padding="same", activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.25),
            layers.Dense(10, activation="softmax"),
        ]
    )


def main():
    keras.utils.set_random_seed(0)
    (x_train, y_train), (x_test, y_test) = keras.datasets.digits.load_data()
    x_train, x_test = x_train[..., None] / 16, x_test[..., None] / 16

    model = build_model()
    model.summary()
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x_train, y_train, batch_size=32, epochs=15)
    _, accuracy = model.evaluate(x_test, y_test)

    reloaded = build_model()
    with tempfile.TemporaryDirectory() as folder:
        model.save_weights(Path(folder, "digits.weights.h5"))
        reloaded.load_weights(Path(folder, "digits.weights.h5"))
    np.testing.assert_array_equal(reloaded.predict(x_test, verbose=0), model.predict(x_test, verbose=0))
    print(f"Test accuracy {accuracy:.3f}; the reloaded weights predict the same bits.")
    return accuracy


if __name__ == "__main__":
    main()
