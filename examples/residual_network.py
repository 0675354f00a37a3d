"""Trains a small residual network on Fashion-MNIST, with random shifts and flips."""

import argparse
import math

import layerkit as keras
from layerkit import layers

BATCH_SIZE = 128


def convolve(x, filters):
    x = layers.Conv2D(filters, 3, padding="same", use_bias=False)(x)
    return layers.ReLU()(layers.BatchNormalization(momentum=0.9)(x))


def build_model(steps):
    images = keras.Input((28, 28, 1))
    x = layers.RandomTranslation(0.05, 0.05, fill_mode="constant", interpolation="nearest")(images)
    x = convolve(layers.RandomFlip("horizontal")(x), 32)
    for filters in 48, 96:
        x = convolve(layers.MaxPooling2D()(x), filters)
        x = x + convolve(convolve(x, filters), filters)
    x = layers.Flatten()(layers.AveragePooling2D(3, strides=2)(x))
    model = keras.Model(images, layers.Dense(10)(layers.Dropout(0.2)(x)))

    warmup = steps // 10
    rate = keras.optimizers.schedules.CosineDecay(0.0, steps - warmup, warmup_target=4e-3, warmup_steps=warmup)
    loss = keras.losses.CategoricalCrossentropy(from_logits=True, label_smoothing=0.1)
    model.compile(keras.optimizers.AdamW(rate, weight_decay=0.05), loss, metrics=["accuracy"])
    return model


def load_data(samples=None):
    return [
        (x[:samples, :, :, None].astype("float32") / 255, keras.utils.to_categorical(y[:samples], 10))
        for x, y in keras.datasets.fashion_mnist.load_data()
    ]


def main(epochs=15, samples=None):
    keras.utils.set_random_seed(0)
    (x_train, y_train), (x_test, y_test) = load_data(samples)
    model = build_model(steps=epochs * math.ceil(len(x_train) / BATCH_SIZE))
    history = model.fit(x_train, y_train, batch_size=BATCH_SIZE, epochs=epochs)
    _, accuracy = model.evaluate(x_test, y_test, batch_size=BATCH_SIZE)
    print(f"Test accuracy {accuracy:.4f}")
    return history.history


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=15)
    main(**vars(parser.parse_args()))
