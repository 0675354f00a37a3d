import numpy as np

import layerkit as keras
from layerkit import layers

X = np.random.default_rng(0).standard_normal((24, 5), "float32")
LABELS = np.arange(24) % 3
SPARSE = "sparse_categorical_crossentropy"


def classifier(loss=SPARSE, units=3, activation="softmax", optimizer="sgd", hidden=(), **options):
    """The same model, with the same weights, each time."""
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((5,)), *hidden, layers.Dense(units, activation=activation)])
    model.compile(optimizer, loss, **options)
    return model


def fit(model, *data, **options):
    return model.fit(*(data or (X, LABELS)), **{"verbose": 0} | options).history


def assert_same_arrays(found, expected):
    for one, other in zip(found, expected, strict=True):
        np.testing.assert_array_equal(one, other)
