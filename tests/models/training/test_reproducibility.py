"""The same seed gives the same bits, whatever the threads and processes."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import layerkit as keras
from layerkit import layers
from tests.support import ROOT

SCRIPT = """
import hashlib, os, sys
import numpy as np
import layerkit as keras
from layerkit import layers

def train():
    keras.utils.set_random_seed(3)
    rng = np.random.default_rng(0)
    x, y = rng.random((150, 18, 18, 3)), rng.integers(0, 10, 150)
    model = keras.Sequential([
        layers.Conv2D(24, 3, activation="relu"), layers.MaxPooling2D(), layers.DepthwiseConv2D(3, padding="same"),
        layers.Conv2D(40, 3), layers.BatchNormalization(), layers.ReLU(), layers.Flatten(), layers.Dropout(0.5),
        layers.Dense(70, activation="relu"), layers.Dense(10, activation="softmax"),
    ])
    model.compile("adam", "sparse_categorical_crossentropy")
    model.fit(x, y, batch_size=64, verbose=0)
    arrays = [*model.get_weights(), model.predict(x, verbose=0)]
    print(hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest(), flush=True)

train()
if child := hasattr(os, "fork") and os.fork():
    sys.exit(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
train()
"""


def test_training_gives_the_same_bits_on_any_number_of_threads_and_after_fork(engine):
    digests = []
    for threads in ("1", "3", "16"):
        environment = os.environ | {"LAYERKIT_NUM_THREADS": threads, "LAYERKIT_ENGINE": engine}
        command = [sys.executable, "-c", SCRIPT]
        digests += subprocess.check_output(command, cwd=ROOT, env=environment, text=True, timeout=120).split()
    assert digests == digests[:1] * 6


@pytest.mark.parametrize("mask_zero", [False, True])
def test_threads_predict_on_one_model_at_once(engine, mask_zero):
    stack = [layers.Conv1D(32, 3, activation="relu"), layers.BatchNormalization(), layers.DynamicKMaxPooling1D(0.5, 3)]
    ending = [layers.Conv1D(8, 2), layers.GlobalMaxPooling1D(), layers.Dropout(0.5), layers.Dense(3)]
    model = keras.Sequential([keras.Input((None,)), layers.Embedding(9, 16, mask_zero=mask_zero), *stack, *ending])
    batches = [np.random.default_rng(seed).integers(0, 9, (40, 20 + seed % 2)) for seed in range(4)]
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(2) as pool:
            found = list(pool.map(lambda x: model.predict(x, batch_size=16, verbose=0), batches * 8))
    finally:
        sys.setswitchinterval(interval)
    np.testing.assert_array_equal(found, [model.predict(x, batch_size=16, verbose=0) for x in batches] * 8)
