"""Writes files/release-1.pkl and release-1.npz. Run it from another folder, with the first release on the path."""

import pickle
import sys
from pathlib import Path

import numpy as np

import layerkit as lk
from layerkit import layers, ops


class Gated(layers.Layer):
    def __init__(self, units, **kwargs):
        super().__init__(**kwargs)
        self.gate = layers.Dense(units, "sigmoid")
        self.gain = self.add_weight(shape=(), initializer="ones")

    def call(self, x):
        return x * self.gate(x) * self.gain


def gap(y_true, y_pred):
    return ops.mean(ops.abs(y_true - y_pred), -1)


def batch():
    return np.array([[1, 4, 2, 0], [3, 3, 5, 1]], "int32"), np.array([[1, 0], [0, 1]], "float32")


def main(folder):
    ids = lk.Input((4,), dtype="int32")
    x = layers.Conv1D(2, 2, padding="full", kernel_regularizer="l2")(layers.Embedding(6, 2, mask_zero=True)(ids))
    x = layers.Bidirectional(layers.GRU(1))(x)
    head = lk.Sequential([layers.BatchNormalization(), layers.Dropout(0.3), layers.Dense(2, trainable=False)])
    model = lk.Model(ids, head(Gated(2)(x * 2 + 1)))
    model.compile(lk.optimizers.Adam(0.05), gap, metrics=[lk.metrics.MeanSquaredError(name="squared")])
    model.fit(*batch(), epochs=2, verbose=0)
    (folder / "release-1.pkl").write_bytes(pickle.dumps(model))
    before = model.predict(batch()[0], verbose=0)
    model.fit(*batch(), verbose=0)
    np.savez(folder / "release-1.npz", y=before, y_after_one_step=model.predict(batch()[0], verbose=0))


if __name__ == "__main__":
    main(Path(sys.argv[1]))
