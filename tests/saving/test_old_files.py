"""Files that old releases of Keras wrote, against what those releases predicted."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

import layerkit as lk
from layerkit._common import nest
from tests.support import ROOT, require, shared

pytestmark = pytest.mark.filterwarnings("ignore:The (file|architecture) does not say")

MEMBERS = [
    f"{path.stem.removeprefix('keras-')}/{name}"
    for path in sorted(Path(__file__).with_name("files").glob("keras-*.zip"))
    for name in zipfile.ZipFile(path).namelist()
    if not name.endswith((".npz", "_weights.h5"))
]


def load(path):
    if path.suffix != ".json":
        return lk.models.load_model(path)
    model = lk.models.model_from_json(path.read_text())
    model.load_weights(path.with_name(f"{path.stem}_weights.h5"))
    return model


def recording(path):
    recorded = np.load(path.with_suffix(".npz"))
    xs = [recorded[key] for key in recorded if key.startswith("arr_")]
    return xs if len(xs) > 1 else xs[0], recorded


def check_usable(model, x, y, folder):
    """It predicts `y`, does so again from each of our formats, and trains."""
    predicted = model.predict(x, verbose=0)
    np.testing.assert_allclose(predicted, y, rtol=1e-3, atol=2e-5)
    assert predicted.shape == y.shape
    for name in ("again.keras", "again.h5"):
        model.save(folder / name)
        np.testing.assert_array_equal(lk.models.load_model(folder / name).predict(x, verbose=0), predicted)
    for name in ("again.weights.h5", "weights.h5"):
        model.save_weights(folder / name)
        model.load_weights(folder / name)
        np.testing.assert_array_equal(model.predict(x, verbose=0), predicted)
    before = model.get_weights()
    model.compile("sgd", "mse")
    for inputs in (x, nest.map_leaves(np.zeros_like, x)):  # a classifier that is sure of `x` has no gradient there
        model.train_on_batch(inputs, 1 - y)
    assert any((old != new).any() for old, new in zip(before, model.get_weights(), strict=True))


@pytest.mark.filterwarnings("error:.*(not compiled|without its metrics)")
@pytest.mark.parametrize("member", MEMBERS)
def test_recorded_model(member, old_files, tmp_path):
    x, recorded = recording(old_files / member)
    check_usable(load(old_files / member), x, recorded["y"], tmp_path)


@pytest.mark.parametrize("member", [each for each in MEMBERS if "trained" in each and not each.endswith("json")])
def test_training_goes_on_from_the_old_optimizer_state(member, old_files):
    x, recorded = recording(old_files / member)
    model = load(old_files / member)
    assert int(model.optimizer.iterations) == 2
    model.train_on_batch(x, np.ones((3, 2)))
    moved, expected = model.predict(x, verbose=0) - recorded["y"], recorded["after_a_step"] - recorded["y"]
    np.testing.assert_allclose(moved, expected, atol=1e-3 * np.abs(expected).max())


@pytest.mark.filterwarnings("error:.*(not compiled|without its metrics)")
@pytest.mark.parametrize("index", range(19))
def test_published_model(index, tmp_path):
    folder = shared("reference/keras_files")
    case = json.loads((folder / "cases.json").read_text())[index]
    if not case["architecture"]:
        model = lk.models.load_model(folder / case["file"])
    else:
        is_yaml = case["architecture"].endswith(".yaml") and require("yaml")
        parse = lk.models.model_from_yaml if is_yaml else lk.models.model_from_json
        model = parse((folder / case["architecture"]).read_text())
        model.load_weights(folder / case["file"])
    recorded = np.load(folder / f"{case['file']}.npz")
    check_usable(model, recorded["x"][:2], recorded["y"][:2], tmp_path)


def test_the_published_models_own_checker():
    require("yaml")
    command = [sys.executable, shared("reference/check_keras_files.py")]
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join([str(ROOT), *sys.path])}
    result = subprocess.run(command, capture_output=True, text=True, env=environment)
    assert result.stdout.endswith("19 passed, 0 failed\n"), result.stdout + result.stderr
