"""Tells nine speakers apart with a 1-D network. The recordings differ in length, and a mask hides their padding."""

import argparse
from pathlib import Path

import numpy as np

import layerkit as keras
from layerkit import layers


def read(path):
    """Padded series `(cases, steps, channels)`, and labels from 0. A line is `channel:channel:...:label`."""
    cases = [line.split(":") for line in path.read_text("utf-8").split("@data")[1].split()]
    series = [np.array([channel.split(",") for channel in case[:-1]], "float32").T for case in cases]
    labels = np.array([int(case[-1]) - 1 for case in cases])
    return keras.utils.pad_sequences(series, dtype="float32", padding="post"), labels


def build_model():
    model = keras.Sequential([keras.Input((None, 12)), layers.Masking(), layers.BatchNormalization(momentum=0.9)])
    for width in 5, 3:
        model.add(layers.Conv1D(64, width, padding="same", use_bias=False))
        model.add(layers.BatchNormalization(momentum=0.9))
        model.add(layers.ReLU())
    model.add(layers.GlobalAveragePooling1D())
    model.add(layers.Dense(9, activation="softmax"))
    return model


def main(folder, epochs=30, seed=0):
    keras.utils.set_random_seed(seed)
    train, test = (read(Path(folder, f"JapaneseVowels_{part}.ts")) for part in ("TRAIN", "TEST"))
    model = build_model()
    model.compile(optimizer="adam", loss="sparse_categorical_crossentropy", metrics=["accuracy"])
    model.fit(*train, batch_size=16, epochs=epochs)
    _, accuracy = model.evaluate(*test)
    print(f"Test accuracy {accuracy:.3f}")
    return accuracy


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds JapaneseVowels_TRAIN.ts and JapaneseVowels_TEST.ts")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
