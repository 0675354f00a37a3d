import multiprocessing
import subprocess
import sys
import textwrap
import threading

import numpy as np

import layerkit as keras
from tests.support import ROOT

X = np.random.default_rng(0).normal(size=(22, 3)).astype("float32")
Y = X @ np.array([[1.0], [-2.0], [0.5]], "float32")
BATCHES = [(X[first : first + 4], Y[first : first + 4]) for first in range(0, len(X), 4)]


def linear_model():
    keras.utils.set_random_seed(0)
    model = keras.Sequential([keras.Input((3,)), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    return model


def trained(*data, **options):
    """The kernel after training."""
    model = linear_model()
    model.fit(*data, **{"epochs": 2, "verbose": 0} | options)
    return model.get_weights()[0]


def seen_by_fit(*data, **options):
    """For each epoch, the first column of each batch that reached a step."""
    epochs = []

    class Recorder(keras.Model):
        def reset_metrics(self):
            epochs.append([])

        def train_step(self, data):
            epochs[-1].append(keras.utils.unpack_x_y_sample_weight(data)[0].numpy()[:, 0].tolist())
            return {}

    keras.utils.set_random_seed(0)
    model = Recorder()
    model.compile("sgd")
    model.fit(*data, verbose=0, **options)
    return epochs


def workers():
    everything = [*threading.enumerate(), *multiprocessing.active_children()]
    return [each for each in everything if each.name == "layerkit-data"]


def run_script(source, *arguments):
    command = [sys.executable, "-c", textwrap.dedent(source), *map(str, arguments)]
    return subprocess.run(command, cwd=ROOT, check=True, stdout=subprocess.PIPE, text=True, timeout=120).stdout
