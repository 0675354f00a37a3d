"""What differs between operating systems: open files, paths, the console's encoding, Ctrl-C and spawned workers."""

import contextlib
import os
import subprocess
import sys
import threading

import numpy as np
import pytest

import layerkit as keras
from layerkit import callbacks, layers
from layerkit._common import atomic
from tests.support import ROOT

X, Y = np.arange(8.0).reshape(4, 2), np.ones(4)
FILES = pytest.mark.parametrize("file", ["m.keras", "m.h5", "m.weights.h5"])
WINDOWS = pytest.mark.skipif(os.name != "nt", reason="other systems replace a file that is open or read-only")
FOREIGN = "модель-模型-😀"


def make_model(name=None):
    model = keras.Sequential([keras.Input((2,)), layers.Dense(1, name=name)])
    model.compile("sgd", "mse")
    return model


def save(model, path):
    (model.save_weights if path.name.endswith(".weights.h5") else model.save)(path)


def assert_holds(path, model):
    (other := make_model()).load_weights(path)
    np.testing.assert_equal(other.get_weights(), model.get_weights())


def run(folder, script, *arguments, environment=(), **options):
    (folder / "script.py").write_text(script, "utf-8")
    paths = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths} | dict(environment)
    command = [sys.executable, "script.py", *arguments]
    done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=120, **options)
    assert done.returncode == 0 and not done.stderr, done.stderr.decode(errors="replace")
    return done.stdout.decode("cp1252")


@FILES
@pytest.mark.parametrize("folders", [[FOREIGN, "a b"], ["long" * 25] * 3], ids=["foreign", "long"])
def test_unusual_paths(tmp_path, folders, file):
    folder = tmp_path.joinpath(*folders)
    try:
        folder.mkdir(parents=True)
    except OSError:
        pytest.skip("this system has long paths turned off")
    model, path = make_model(), folder / f"{FOREIGN}{file}"
    model.fit(
        X, Y, verbose=0, callbacks=[callbacks.CSVLogger(folder / "log.csv"), callbacks.BackupAndRestore(folder / "b")]
    )
    save(model, path)
    assert_holds(path, model)
    assert sorted(os.listdir(folder)) == ["log.csv", path.name]


def test_a_path_just_within_the_limit_of_windows(tmp_path):
    path = tmp_path / ("f" * (250 - len(str(tmp_path)))) / "m.keras"
    path.parent.mkdir()
    save(model := make_model(), path)
    assert len(str(path)) == 259
    assert_holds(path, model)


@FILES
def test_loading_leaves_no_file_open(tmp_path, file):
    save(model := make_model(), path := tmp_path / file)
    model.load_weights(path)
    save(model, path)
    assert_holds(path, model)
    path.unlink()


def test_a_save_outlasts_a_reader(tmp_path):
    (path := tmp_path / "m.keras").write_text("old")
    with path.open() as reader:
        (timer := threading.Timer(0.3, reader.close)).start()
        save(model := make_model(), path)
        timer.cancel()
    assert_holds(path, model)


@WINDOWS
@pytest.mark.parametrize("is_open", [True, False], ids=["open", "read-only"])
def test_a_file_that_cannot_be_replaced_stays_whole(tmp_path, monkeypatch, is_open):
    monkeypatch.setattr(atomic, "_PAUSES", (0,))
    (path := tmp_path / "m.keras").write_text("old")
    with path.open() as reader:
        if not is_open:
            reader.close(), path.chmod(0o444)
            with contextlib.suppress(PermissionError), path.open("a"):
                pytest.skip("this user may write to any file")
        with pytest.raises(PermissionError, match=r"read-only, or a program has it open.*m\.keras"):
            make_model().save(path)
    assert os.listdir(tmp_path) == ["m.keras"] and path.read_text() == "old"


TALKS = f"""
import numpy as np, layerkit as keras
from layerkit.cli import main
model = keras.Sequential([keras.Input((2,)), keras.layers.Dense(1, name="é{FOREIGN}")])
model.compile("sgd", "mse")
model.summary()
model.fit(np.ones((2, 2)), np.ones(2), callbacks=[keras.callbacks.ModelCheckpoint("{FOREIGN}.keras", verbose=1)])
assert main(["inspect", "{FOREIGN}.keras"]) == main(["convert", "{FOREIGN}.keras", "{FOREIGN}.h5"]) == 0
"""


def test_output_in_a_code_page_spells_out_what_it_lacks(tmp_path):
    said = run(tmp_path, TALKS, environment={"PYTHONIOENCODING": "cp1252"})
    spelt = ascii(FOREIGN).strip("'")
    assert f"é{spelt}" in said and f"{spelt}.keras" in said and f"Wrote {spelt}.h5" in said


WORKERS = """
import multiprocessing, os, signal, sys, time
import numpy as np, layerkit as keras

class Batches(keras.utils.PyDataset):
    def __len__(self):
        return 8

    def __getitem__(self, index):
        open(f"began {index}", "w").close()
        if index == 4 and sys.argv[1] == "interrupt":  # as the keyboard does, for every process of the console
            while not os.path.exists("began 1"):
                time.sleep(0.01)
            os.kill(0, signal.CTRL_C_EVENT if os.name == "nt" else signal.SIGINT)
            time.sleep(60)
        settings = keras.config.image_data_format(), keras.config.floatx(), keras.config.epsilon()
        assert settings == ("channels_first", "float64", 0.25), settings
        return np.ones((1, 2)), np.ones(1)

if __name__ == "__main__":
    if os.name == "nt":  # a process may inherit deafness to Ctrl-C
        import ctypes
        ctypes.windll.kernel32.SetConsoleCtrlHandler(None, False)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    multiprocessing.set_start_method("spawn")
    keras.config.set_image_data_format("channels_first"), keras.config.set_floatx("float64")
    keras.config.set_epsilon(0.25)
    model = keras.Sequential([keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    try:
        model.fit(Batches(workers=2, use_multiprocessing=True, max_queue_size=2), shuffle=False, verbose=0)
    except KeyboardInterrupt:
        print("interrupted", len(multiprocessing.active_children()))
    else:
        print("finished", int(model.optimizer.iterations))
"""


@pytest.mark.parametrize(("event", "expected"), [("none", "finished 8"), ("interrupt", "interrupted 0")])
def test_spawned_workers_keep_the_settings_and_end_quietly_at_ctrl_c(tmp_path, event, expected):
    apart = {"creationflags": subprocess.CREATE_NO_WINDOW} if os.name == "nt" else {"start_new_session": True}
    assert run(tmp_path, WORKERS, event, **apart).strip() == expected
