"""Trains a small CNN on Fashion-MNIST, then saves its weights and loads them back."""

import argparse

import numpy as np

import layerkit as keras
from layerkit import layers


def build_model():
    return keras.Sequential(
        [
            keras.Input((28, 28, 1)),
            layers.Conv2D(32, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Conv2D(64, 3, activation="relu"),
            layers.MaxPooling2D(),
            layers.Flatten(),
            layers.Dropout(0.5),
            layers.Dense(10, activation="softmax"),
        ]
    )


def main(epochs=5, samples=None, weights="fashion_mnist.weights.h5"):
    keras.utils.set_random_seed(0)
    (x_train, y_train), (x_test, y_test) = (
        (x[:samples, :, :, None].astype("float32") / 255, y[:samples])
        for x, y in keras.datasets.fashion_mnist.load_data()
    )

    model = build_model()
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(x_train, y_train, batch_size=128, epochs=epochs)
    _, accuracy = model.evaluate(x_test, y_test, batch_size=128)

    model.save_weights(weights)
    reloaded = build_model()
    reloaded.load_weights(weights)
    np.testing.assert_array_equal(reloaded.predict(x_test, verbose=0), model.predict(x_test, verbose=0))
    print(f"Test accuracy {accuracy:.4f}; the weights in {weights} predict the same bits.")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=5)
    main(**vars(parser.parse_args()))
