"""The dynamic CNN of Kalchbrenner, Grefenstette and Blunsom (2014), from random embeddings, on TREC or SST-2.

    python examples/dynamic_cnn.py trec FOLDER   # with train_5500.label and TREC_10.label
    python examples/dynamic_cnn.py sst FOLDER    # with stsa.binary.train, .dev and .test

The epoch is picked on a development split.
"""

import argparse
from pathlib import Path

import numpy as np

import layerkit as keras
from layerkit import layers

# The vocabularies hold about the words that occur twice, so that the vector for unknown words is trained too.
# Each convolution is given as (feature maps, width).
NETWORKS = {
    "trec": {"words": 3600, "dim": 96, "convolutions": [(6, 5), (10, 3)], "top_k": 3},
    "sst": {"words": 7100, "dim": 48, "convolutions": [(6, 7), (14, 5)], "top_k": 4},
}
EPOCHS, LEARNING_RATE, BATCH_SIZE = {"trec": 12, "sst": 6}, {"trec": 6e-3, "sst": 1e-3}, 50


def read(path, encoding):
    """Rows of a label and a sentence. Of TREC's labels, `COARSE:fine`, the first part counts."""
    pairs = [line.split(" ", 1) for line in path.read_text(encoding).strip().split("\n")]
    return np.array([(label.split(":")[0], sentence) for label, sentence in pairs])


def load(task, folder):
    """The training, development and test rows."""
    if task == "sst":
        return [read(folder / f"stsa.binary.{part}", "utf-8") for part in ("train", "dev", "test")]
    rows = np.random.default_rng(0).permutation(read(folder / "train_5500.label", "latin-1"))
    return rows[500:], rows[:500], read(folder / "TREC_10.label", "latin-1")


def build_model(classes, words, dim, convolutions, top_k):
    model = keras.Sequential([keras.Input((None,), dtype="int32")])
    model.add(layers.Embedding(words, dim, mask_zero=True))
    model.add(layers.Dropout(0.1, noise_shape=(None, None, 1)))  # whole words
    model.add(layers.Dropout(0.3))
    for depth, (maps, width) in enumerate(convolutions, 1):
        model.add(layers.RowwiseConv1D(maps, width, padding="full"))
        model.add(layers.Folding())
        share = 1 - depth / len(convolutions)
        model.add(layers.DynamicKMaxPooling1D(share, top_k) if share else layers.KMaxPooling1D(top_k))
        model.add(layers.Activation("tanh"))
    model.add(layers.Flatten())
    model.add(layers.Dropout(0.5))
    model.add(layers.Dense(classes, activation="softmax"))
    return model


def main(task, folder, epochs=None, seed=0, samples=None):
    keras.utils.set_random_seed(seed)
    parts = [rows[:samples] for rows in load(task, Path(folder))]
    classes = np.unique(parts[0][:, 0])
    vectorize = layers.TextVectorization(NETWORKS[task]["words"], standardize=None)
    vectorize.adapt(parts[0][:, 1])
    train, dev, test = ((vectorize(rows[:, 1]), rows[:, :1] == classes) for rows in parts)

    model = build_model(len(classes), **NETWORKS[task])
    epochs = epochs or EPOCHS[task]
    rate = keras.optimizers.schedules.CosineDecay(LEARNING_RATE[task], epochs * len(parts[0]) // BATCH_SIZE)
    loss = keras.losses.CategoricalCrossentropy(label_smoothing=0.1)
    model.compile(keras.optimizers.Adam(rate), loss, metrics=["accuracy"])
    best = keras.callbacks.EarlyStopping("val_accuracy", patience=epochs, restore_best_weights=True)
    history = model.fit(*train, batch_size=BATCH_SIZE, epochs=epochs, validation_data=dev, callbacks=[best])
    _, accuracy = model.evaluate(*test)
    on_dev = history.history["val_accuracy"]
    print(f"Epoch {np.argmax(on_dev) + 1} is best in development, {max(on_dev):.3f}. Test accuracy {accuracy:.3f}.")
    return history.history


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("task", choices=NETWORKS)
    parser.add_argument("folder")
    parser.add_argument("--epochs", type=int)
    parser.add_argument("--seed", type=int, default=0)
    main(**vars(parser.parse_args()))
