"""Small models that between them use every GPU kernel, each with some data."""

import numpy as np

import layerkit
from layerkit import layers
from tests.gpu.helpers import normal

SAMPLES, CLASSES = 12, 3


def _images():
    return normal(SAMPLES, 8, 8, 2), [
        layers.Conv2D(4, 3, strides=2, padding="same", use_bias=False),
        layers.BatchNormalization(),
        layers.ReLU(),
        layers.Conv2DTranspose(3, 2, strides=2, activation="tanh"),
        layers.MaxPooling2D(2),
        layers.SeparableConv2D(4, 2, activation="relu"),
        layers.AveragePooling2D(2, padding="same"),
        layers.Dropout(0.2),
    ]


def _sentences():
    rng = np.random.default_rng(0)
    ids = rng.integers(1, 20, (SAMPLES, 9), "int32") * (np.arange(9) < rng.integers(3, 10, (SAMPLES, 1)))
    return ids, [
        layers.Embedding(20, 4, mask_zero=True),
        layers.Conv1D(4, 3, padding="full"),
        layers.DynamicKMaxPooling1D(0.5, 3),
        layers.Conv1D(3, 2, padding="causal", dilation_rate=2, activation="tanh"),
        layers.KMaxPooling1D(2),
    ]


def _signals():
    """Layers that a model fuses."""
    return normal(SAMPLES, 10, 2), [
        layers.Rescaling(0.5, 0.1),
        layers.Conv1D(4, 3),
        layers.BatchNormalization(trainable=False),
        layers.Activation("sigmoid"),
        layers.Conv1D(4, 3, activation="relu"),
        layers.GlobalMaxPooling1D(),
    ]


NETWORKS = {"images": _images, "sentences": _sentences, "signals": _signals}


def build(name, optimizer="adam"):
    """A compiled model, its inputs and its labels. They are the same each time, on every device."""
    layerkit.utils.set_random_seed(0)
    x, stack = NETWORKS[name]()
    head = [layers.Flatten(), layers.Dense(CLASSES, activation="softmax")]
    model = layerkit.Sequential([layerkit.Input(x.shape[1:], dtype=x.dtype.name), *stack, *head])
    model.compile(optimizer, "sparse_categorical_crossentropy", metrics=["accuracy"])
    return model, x, np.arange(SAMPLES) % CLASSES
