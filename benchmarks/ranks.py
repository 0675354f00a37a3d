"""Times a training step on however many ranks it is started with.

    LAYERKIT_NUM_THREADS=1 python benchmarks/ranks.py
    LAYERKIT_NUM_THREADS=1 mpiexec -n 2 python benchmarks/ranks.py

Prints the median milliseconds of a step, over a few epochs of random data. The global batch is the same for any
number of ranks, so the efficiency is the first time divided by the second and by the number of ranks.
"""

import statistics
import time

import numpy as np

import layerkit as keras
from layerkit import layers

STEPS, EPOCHS = 10, 6


def small_cnn():
    stages = [[layers.Conv2D(width, 3, activation="relu"), layers.MaxPooling2D()] for width in (32, 64)]
    return [keras.Input((28, 28, 1)), *stages[0], *stages[1], layers.Flatten(), layers.Dropout(0.5)]


def normalized_cnn():
    stack = [keras.Input((32, 32, 3))]
    for width in (32, 64, 128):
        for _ in range(2):
            stack += [layers.Conv2D(width, 3, padding="same"), layers.BatchNormalization(), layers.ReLU()]
        stack.append(layers.MaxPooling2D())
    return [*stack, layers.Flatten()]


def wide_dense():
    return [keras.Input((784,)), layers.Dense(1024, "relu"), layers.Dense(1024, "relu")]


def milliseconds_a_step(model, batch_size):
    generator, ends = np.random.default_rng(0), []
    x = generator.random((STEPS * batch_size, *model.input_shape[1:]), "float32")
    clock = keras.callbacks.LambdaCallback(on_epoch_end=lambda *_: ends.append(time.perf_counter()))
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, generator.integers(0, 10, len(x)), batch_size, EPOCHS, verbose=0, callbacks=[clock])
    return statistics.median(np.diff(ends)) / STEPS * 1e3


if __name__ == "__main__":
    keras.distribution.set_distribution(job := keras.distribution.DataParallel())
    for stack, batch_size in ((normalized_cnn, 64), (small_cnn, 512), (small_cnn, 128), (wide_dense, 128)):
        model = keras.Sequential([*stack(), layers.Dense(10, "softmax")])
        duration = milliseconds_a_step(model, batch_size)
        if job.rank == 0:
            print(f"{stack.__name__}, {model.count_params():,} weights, batch {batch_size}: {duration:.1f} ms")
