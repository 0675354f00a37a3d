"""Loads spoilt files or configs under caps on memory and time. Each must give a model or a ValueError.

python -m tests.saving.fuzz files|configs FOLDER COUNT [SEED]
"""

import copy
import json
import os
import random
import resource
import signal
import sys
import warnings
from pathlib import Path

os.environ.update(LAYERKIT_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", LAYERKIT_DEVICE="cpu")

import numpy as np

import layerkit as lk
from layerkit import layers
from tests.layers.cases import randomize
from tests.saving import models

VALUES = [None, True, -1, 0, 1, 7, 10**5, 10**9, 10**30, 0.5, float("nan"), "", "same", "Dense", "a/b", [], {}, [[]]]
VALUES += [[10**9, 10**9], [None], {"class_name": "Dense", "config": {}}, {"class_name": "function", "config": "get"}]


def sentences(keras):
    body = [layers.Conv1D(2, 3, padding="full"), layers.MaxPooling1D(), layers.DynamicKMaxPooling1D(0.5)]
    embedding = layers.Embedding(5, 2, mask_zero=True)
    return lk.Sequential(
        [lk.Input((None,), dtype="int32"), embedding, *body, layers.Bidirectional(layers.GRU(2))]
    ), None


def spoilt_config(config, rng):
    config = copy.deepcopy(config)
    places, waiting = [], [config]
    while waiting:
        container = waiting.pop()
        for key in container if isinstance(container, dict) else range(len(container)):
            places.append((container, key))
            waiting += [container[key]] if isinstance(container[key], (dict, list)) else []
    (container, key), (other, other_key) = rng.choice(places), rng.choice(places)
    if (choice := rng.random()) < 0.15:
        del container[key]
    else:
        container[key] = copy.deepcopy(other[other_key] if choice < 0.3 else rng.choice(VALUES))
    return json.dumps(config)


def spoilt_bytes(content, rng):
    content, place = bytearray(content), rng.randrange(len(content))
    if (choice := rng.random()) < 0.1:
        return content[:place]
    if choice < 0.7:
        content[place] ^= 1 << rng.randrange(8)
    else:
        content[place : place + 8] = rng.randbytes(8)
    return content


def config_trials(folder, rng):
    configs = []
    for make in (*models.GRAPHS, sentences):
        model = make(lk)[0]
        model.compile("adam", "mse")
        configs.append(json.loads(model.to_json()))
    while True:
        text = spoilt_config(rng.choice(configs), rng)
        yield text, lambda text=text: lk.models.model_from_json(text)


def file_trials(folder, rng):
    model, x = models.sequential(lk)
    randomize(model)
    model.compile("adam", "mse")
    model.train_on_batch(x, models.data(3, 2))
    for name in ("m.keras", "m.h5"):
        model.save(folder / name)
    originals = [(folder / name).read_bytes() for name in ("m.keras", "m.h5")]

    def load():
        """What does open is what was saved."""
        loaded = lk.models.load_model(folder / "spoilt")
        assert loaded.to_json() == model.to_json()
        for ours, theirs in zip(*(each.weights + each.optimizer.variables for each in (model, loaded)), strict=True):
            assert np.array_equal(ours.numpy(), theirs.numpy())

    while True:
        (folder / "spoilt").write_bytes(spoilt_bytes(rng.choice(originals), rng))
        yield folder / "spoilt", load


def main(target, folder, count, seed=0):
    warnings.simplefilter("ignore")
    resource.setrlimit(resource.RLIMIT_AS, (3 * 2**30, 3 * 2**30))
    trials, refused = (file_trials if target == "files" else config_trials)(Path(folder), random.Random(int(seed))), 0
    for _, (subject, load) in zip(range(int(count)), trials, strict=False):
        Path(folder, "latest").write_text(str(subject))
        signal.setitimer(signal.ITIMER_VIRTUAL, 10)  # ends the process, even inside C code
        try:
            load()
        except ValueError as error:
            assert not isinstance(error.__cause__, MemoryError), "only the cap stopped it"
            refused += 1
    print(int(count) - refused, refused)


if __name__ == "__main__":
    main(*sys.argv[1:])
