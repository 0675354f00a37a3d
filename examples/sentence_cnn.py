"""Kim's (2014) sentence CNN, from random embeddings, on TREC. The epoch is picked on 500 of the training questions."""

import argparse
from pathlib import Path

import numpy as np

import layerkit as keras
from layerkit import layers

WORDS = 3600  # about those that occur twice, so that the vector for unknown words is trained too
BATCH_SIZE = 50


def read(path):
    """Rows of a coarse label and a question, from lines of `COARSE:fine question`."""
    pairs = [line.split(" ", 1) for line in path.read_text("latin-1").strip().split("\n")]
    return np.array([(label.split(":")[0], question) for label, question in pairs])


def build_model(classes):
    words = keras.Input((None,), dtype="int32")
    x = layers.Dropout(0.3)(layers.Embedding(WORDS, 128, mask_zero=True)(words))
    maps = [layers.Conv1D(100, width, padding="full", activation="relu")(x) for width in (3, 4, 5)]
    x = layers.Dropout(0.5)(layers.concatenate([layers.GlobalMaxPooling1D()(found) for found in maps]))
    return keras.Model(words, layers.Dense(classes, "softmax", kernel_constraint=keras.constraints.MaxNorm(3))(x))


def main(folder, epochs=8, seed=0, samples=None):
    keras.utils.set_random_seed(seed)
    rows = np.random.default_rng(0).permutation(read(Path(folder, "train_5500.label")))
    parts = [part[:samples] for part in (rows[500:], rows[:500], read(Path(folder, "TREC_10.label")))]
    classes = np.unique(rows[:, 0])
    vectorize = layers.TextVectorization(WORDS, standardize=None)
    vectorize.adapt(parts[0][:, 1])
    train, dev, test = ((vectorize(part[:, 1]), part[:, :1] == classes) for part in parts)

    model = build_model(len(classes))
    rate = keras.optimizers.schedules.CosineDecay(2e-3, epochs * len(parts[0]) // BATCH_SIZE)
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    best = keras.callbacks.EarlyStopping("val_accuracy", patience=epochs, restore_best_weights=True)
    history = model.fit(*train, batch_size=BATCH_SIZE, epochs=epochs, validation_data=dev, callbacks=[best]).history
    _, accuracy = model.evaluate(*test)
    on_dev = history["val_accuracy"]
    print(f"Epoch {np.argmax(on_dev) + 1} is best in development, {max(on_dev):.3f}. Test accuracy {accuracy:.3f}.")
    return history


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", help="holds train_5500.label and TREC_10.label")
    parser.add_argument("--epochs", type=int, default=8)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
