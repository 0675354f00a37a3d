"""Saves that fail, processes that are killed, and runs that go on."""

import errno
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import layerkit as lk
from layerkit import layers
from tests.saving import runs
from tests.saving.models import data
from tests.support import ROOT, posix_only

FILES = pytest.mark.parametrize("file", ["m.keras", "m.h5", "m.weights.h5"])
POSIX = posix_only("needs resource limits, links and permissions")


def in_new_process(call):
    code = f"from tests.saving.runs import *; {call}"
    return subprocess.run([sys.executable, "-c", code], cwd=ROOT, capture_output=True, text=True, timeout=120)


@POSIX
@FILES
@pytest.mark.parametrize("is_killed", [True, False], ids=["killed", "disk full"])
def test_a_save_that_stops_halfway_leaves_the_earlier_file(file, is_killed, tmp_path):
    runs.save(runs.make_model(), path := tmp_path / file)
    before = path.read_bytes()
    result = in_new_process(f"save_without_room({str(path)!r}, {len(before) // 2}, {is_killed})")
    assert path.read_bytes() == before
    if is_killed:
        assert result.returncode == -signal.SIGXFSZ
    else:
        assert f"OSError: [Errno {errno.EFBIG}]" in result.stderr and file in result.stderr.splitlines()[-1]
        assert os.listdir(tmp_path) == [file]


@FILES
def test_ctrl_c_during_a_save_leaves_nothing(file, tmp_path, monkeypatch):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        runs.save(runs.make_model(), tmp_path / file)
    assert not os.listdir(tmp_path)


@POSIX
def test_a_save_keeps_links_and_permissions(tmp_path):
    (real := tmp_path / "real").write_text("old")
    real.chmod(0o600)
    (link := tmp_path / "m.keras").symlink_to(real)
    runs.make_model().save(link)
    assert link.is_symlink() and real.read_bytes().startswith(b"PK") and real.stat().st_mode & 0o777 == 0o600


def test_bad_destinations(tmp_path):
    model = runs.make_model()
    (tmp_path / "taken.h5").write_text("mine")
    with pytest.raises(FileExistsError):
        model.save(tmp_path / "taken.h5", overwrite=False)
    with pytest.raises(FileNotFoundError, match=r"m\.h5"):
        model.save(tmp_path / "absent" / "m.h5")
    for save in (model.save, model.save_weights):
        with pytest.raises(ValueError, match=r"ends in .*\.h5"):
            save(tmp_path / "model")
    assert os.listdir(tmp_path) == ["taken.h5"] and (tmp_path / "taken.h5").read_text() == "mine"


@pytest.mark.parametrize("file", ["m.keras", "m.h5"])
def test_two_epochs_and_two_more_in_a_new_process_are_four(file, tmp_path):
    runs.fit(half := runs.make_model(), 2)
    half.save(path := tmp_path / file)
    result = in_new_process(f"model = lk.models.load_model({str(path)!r}); fit(model, 2); model.save({str(path)!r})")
    assert result.returncode == 0, result.stderr
    runs.fit(whole := runs.make_model(), 4)
    np.testing.assert_equal(lk.models.load_model(path).get_weights(), whole.get_weights())


@pytest.mark.parametrize("file", ["m.keras", "m.h5"])
@pytest.mark.parametrize("optimizer", ["sgd", "rmsprop", "adam", "adamw", "adagrad", "adadelta", "adamax", "nadam"])
def test_resuming_after_layers_were_thawed_and_frozen(optimizer, file, tmp_path):
    model = runs.make_model()
    model.compile(optimizer, "mse")
    for frozen in (0, -1):
        model.trainable = True
        model.layers[frozen].trainable = False
        runs.fit(model, 1)
    model.save(tmp_path / file)
    loaded = lk.models.load_model(tmp_path / file)
    for each in (model, loaded):
        each.trainable = True
        runs.fit(each, 1)
    np.testing.assert_equal(loaded.get_weights(), model.get_weights())


def test_a_stateful_layer_goes_on_where_it_was(tmp_path):
    model, x = lk.Sequential([lk.Input((3, 2), batch_size=2), layers.LSTM(2, stateful=True)]), data(2, 3, 2)
    model(x)
    model.save(tmp_path / "m.keras")
    np.testing.assert_array_equal(lk.models.load_model(tmp_path / "m.keras")(x).numpy(), model(x).numpy())


@pytest.mark.parametrize("save_freq, last_step, is_subclass", [("epoch", 10, False), (3, 10, True), (2, 12, False)])
def test_backup_and_restore_after_a_kill(save_freq, last_step, is_subclass, tmp_path):
    folder = tmp_path / "backup"
    result = in_new_process(f"backed_up_run({str(folder)!r}, {save_freq!r}, {is_subclass}, {last_step})")
    assert result.returncode == (-9 if os.name == "posix" else 9), result.stderr
    resumed, resumed_history, resumed_stopper = runs.backed_up_run(folder, save_freq, is_subclass)
    assert not folder.exists()
    whole, history, stopper = runs.backed_up_run(folder, save_freq, is_subclass)
    assert resumed_history.epoch == [2, 3] and history.epoch == [0, 1, 2, 3]
    assert resumed_history.history == {name: values[2:] for name, values in history.history.items()}
    assert resumed_stopper.best_epoch == stopper.best_epoch == 0
    for ours, theirs in zip(*(each.weights + each.optimizer.variables for each in (resumed, whole)), strict=True):
        np.testing.assert_array_equal(ours.numpy(), theirs.numpy())


def test_a_backup_of_another_model_is_refused(tmp_path):
    runs.fit(runs.make_model(), 1, lk.callbacks.BackupAndRestore(tmp_path, delete_checkpoint=False))
    other = lk.Sequential([lk.Input((4,)), layers.Dense(2)])
    other.compile("sgd", "mse")
    with pytest.raises(ValueError, match=r"backup\.weights\.h5"):
        runs.fit(other, 1, lk.callbacks.BackupAndRestore(tmp_path))


@pytest.mark.parametrize("arguments", [("",), (None,), ("folder", 0), ("folder", "batch")])
def test_bad_arguments_of_a_backup(arguments):
    with pytest.raises(ValueError, match=r"backup_dir|save_freq"):
        lk.callbacks.BackupAndRestore(*arguments)
