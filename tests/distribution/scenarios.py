"""Trainings that must come out the same in one process and on several ranks, where this file is run as a script."""

import pickle
import sys
import warnings
from pathlib import Path

import numpy as np

import layerkit as keras
from layerkit import layers, ops

generator = np.random.default_rng(0)
IMAGES, LABELS = generator.normal(size=(22, 6, 6, 2)).astype("float32"), generator.integers(0, 3, 22)
ROWS = IMAGES[:, 0, :, 0]
OPTIONS = {"batch_size": 10, "epochs": 2, "verbose": 0}  # on three ranks: shares of 4, 3 and 3, and then 2 samples


def dense(*middle, loss="mse"):
    model = keras.Sequential([layers.Dense(4, "tanh"), *middle, layers.Dense(1)])
    model.compile("sgd", loss)
    return model


def convolutional(rank):
    model = keras.Sequential(
        [
            keras.Input((6, 6, 2)),
            layers.Conv2D(4, 3, kernel_regularizer="l2"),
            layers.BatchNormalization(momentum=0.5),
            layers.ReLU(),
            layers.Flatten(),
            layers.Dropout(0.3),
            layers.Dense(3, "softmax", activity_regularizer="l2"),
        ]
    )
    optimizer = keras.optimizers.SGD(0.1, 0.9, global_clipnorm=1.0)
    model.compile(optimizer, "sparse_categorical_crossentropy", weighted_metrics=["accuracy"])
    model.fit(IMAGES, LABELS, sample_weight=np.linspace(0, 2, 22), validation_data=(IMAGES[:7], LABELS[:7]), **OPTIONS)
    return model


def masked(rank):
    tokens = (LABELS[:, None] + 1) * (np.arange(5) < np.where(np.arange(22) % 4, 5, 2)[:, None])
    model = keras.Sequential([layers.Embedding(4, 3, mask_zero=True), layers.BatchNormalization(), layers.Dense(1)])
    model.compile("sgd", keras.losses.MeanSquaredError(reduction="mean_with_sample_weight"))
    model.fit(tokens, ROWS[:, :5, None], sample_weight=LABELS + 1, **OPTIONS)
    return model


def random_layers(rank):
    changes = [layers.RandomFlip(), layers.RandomRotation(0.1), layers.RandomZoom(0.2), layers.RandomContrast(0.2)]
    changes += [layers.RandomTranslation(0.2, 0.2), layers.RandomCrop(5, 5), layers.SpatialDropout2D(0.2)]
    recurrent = layers.GRU(4, dropout=0.2, recurrent_dropout=0.2)
    model = keras.Sequential([*changes, layers.GaussianNoise(0.1), layers.Reshape((5, 10)), recurrent, layers.Dense(1)])
    model.compile("sgd", "mse")
    model.fit(IMAGES, LABELS, **OPTIONS)
    return model


class Penalties(keras.Layer):
    def __init__(self):
        super().__init__()
        self.seen = keras.metrics.Sum("seen")

    def call(self, x):
        self.add_loss([0.1 * ops.sum(x * x), ops.mean(ops.abs(x))])
        self.seen.update_state(x)
        return x + keras.random.normal(x.shape) / 10


def added_losses(rank):
    model = dense(Penalties(), loss=lambda y, y_pred: ops.std(y - y_pred))
    model.fit(ROWS, LABELS, **OPTIONS)
    return model


class Centering(keras.Layer):
    def call(self, x):
        return x - ops.mean(x, 0)


def mixed_samples(rank):
    model = dense(Centering())
    model.fit(ROWS, LABELS, **OPTIONS)
    return model


class GatedCentering(layers.Layer):
    def build(self, input_shape):
        self.gate = self.add_weight((), "zeros")

    def call(self, x):
        return x - self.gate * ops.mean(x, 0)


def mixed_behind_a_zero(rank):
    model = dense(GatedCentering())
    model.fit(ROWS, LABELS, **OPTIONS)
    return model


class Critic(keras.Model):
    """It has a second derivative through a model, and a weight that is used outside any."""

    def __init__(self):
        super().__init__()
        self.body, self.gain = dense(layers.BatchNormalization()), self.add_weight((), "ones")

    def train_step(self, x):
        with keras.GradientTape() as tape:
            with keras.GradientTape() as inner:
                inner.watch(x := x * self.gain)
                scores = ops.square(self.body(x, training=True))
            loss = ops.mean(scores) + ops.mean(ops.square(inner.gradient(scores, x)))
        self.optimizer.apply(tape.gradient(loss, self.trainable_weights), self.trainable_weights)
        return {"loss": loss}


def own_step(rank):
    model = Critic()
    model.compile("sgd")
    model.fit(ROWS[:20], **OPTIONS)
    return model


def generators_that_differ(rank):
    model = dense()
    batches = ((ROWS[rows], LABELS[rows]) for rows in np.random.default_rng(rank).integers(0, 22, (4, 7)))
    model.fit(batches, steps_per_epoch=2, epochs=2, verbose=0)
    model.train_on_batch(ROWS + rank, LABELS)
    return model


def arrays_that_differ(rank):
    model = dense()
    model.fit(ROWS[rank:], LABELS[rank:], **OPTIONS)
    return model


class Meddles(keras.callbacks.Callback):
    def on_epoch_begin(self, epoch, logs=None):
        self.model.optimizer.learning_rate = 0.05

    def on_train_batch_end(self, batch, logs=None):
        self.model.predict(ROWS, verbose=0)
        self.model.stop_training = int(self.model.optimizer.iterations) == 4


def callback_on_one_rank(rank):
    model = dense()
    model.fit(ROWS, LABELS, callbacks=[] if rank else [Meddles()], **OPTIONS | {"epochs": 9})
    return model


SCENARIOS = [convolutional, masked, random_layers, added_losses, mixed_samples, mixed_behind_a_zero, own_step]
SCENARIOS += [generators_that_differ, arrays_that_differ, callback_on_one_rank]


def outcome(scenario, rank=0):
    keras.backend.clear_session()
    keras.utils.set_random_seed(rank)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model = scenario(rank)
    return model.get_weights(), model.history.history, [str(each.message) for each in caught]


if __name__ == "__main__":
    keras.distribution.set_distribution(job := keras.distribution.DataParallel())
    outcomes = {scenario.__name__: outcome(scenario, job.rank) for scenario in SCENARIOS}
    Path(sys.argv[1], str(job.rank)).write_bytes(pickle.dumps(outcomes))
