import os
import pickle
import subprocess
import sys
import textwrap
from pathlib import Path

import numpy as np
import pytest

import layerkit as keras
from layerkit.distribution import ranks
from tests.distribution import scenarios
from tests.support import ROOT, require

PRELUDE = """
import sys
import layerkit as keras
from tests.distribution.scenarios import LABELS, OPTIONS, ROWS, dense

keras.distribution.set_distribution(job := keras.distribution.DataParallel())
keras.utils.set_random_seed(0)
model = dense(keras.layers.Dropout(0.2))
"""


def mpiexec(count, *arguments, cwd=None):
    require("mpi4py")
    launcher = Path(sys.executable).with_name("mpiexec")
    command = [launcher if launcher.exists() else "mpiexec", "-n", str(count), sys.executable, *arguments]
    environment = {name: value for name, value in os.environ.items() if not name.endswith("_NUM_THREADS")}
    environment["PYTHONPATH"] = str(ROOT)
    return subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True, timeout=120)


def job(count, source, cwd=None):
    return mpiexec(count, "-c", PRELUDE + textwrap.dedent(source), cwd=cwd)


@pytest.fixture(scope="module")
def three_ranks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ranks")
    result = mpiexec(3, scenarios.__file__, folder)
    assert result.returncode == 0, result.stderr
    return [pickle.loads((folder / str(rank)).read_bytes()) for rank in range(3)]


@pytest.mark.parametrize("scenario", scenarios.SCENARIOS)
def test_ranks_give_one_process_s_results_and_hold_the_same_bits(three_ranks, scenario):
    (weights, history, warned), *others = (each[scenario.__name__] for each in three_ranks)
    expected_weights, expected_history, _ = scenarios.outcome(scenario)
    for got, expected in zip(weights, expected_weights, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)
    assert history == {name: pytest.approx(values, rel=1e-4) for name, values in expected_history.items()}
    for other_weights, other_history, _ in others:
        assert [each.tobytes() for each in other_weights] == [each.tobytes() for each in weights]
        assert other_history == history
    warning = {"mixed": "parts of a batch", "arrays": "different arrays"}.get(scenario.__name__.split("_")[0])
    assert [warning in each for each in warned if "rank" in each] == ([True] if warning else [])


def test_only_rank_0_prints_and_writes_and_the_cores_are_divided(tmp_path):
    result = job(
        2,
        """
        from layerkit.backend import native

        assert native.machine.threads == max(native.available_cores() // 2, 1)
        model.fit(ROWS, LABELS, epochs=2)
        if job.rank == 0:
            model.evaluate(ROWS, LABELS, verbose=0)
            model.save_weights("alone.weights.h5")
        model.train_on_batch(ROWS, LABELS)
        model.save_weights(f"{job.rank}.weights.h5")
        model.load_weights("0.weights.h5")
        """,
        tmp_path,
    )
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("Epoch 2/2") == 1
    assert sorted(os.listdir(tmp_path)) == ["0.weights.h5", "alone.weights.h5"]


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise KeyError('lost sample')", "lost sample"), ("sys.exit(0)", "rank 1 has come to the end of its script")],
)
def test_trouble_on_one_rank_ends_the_job(fault, message):
    result = job(
        2,
        f"""
        class Fault(keras.callbacks.Callback):
            def on_train_batch_begin(self, batch, logs=None):
                if job.rank == batch == 1:
                    {fault}

        model.fit(ROWS, LABELS, callbacks=[Fault()], **OPTIONS)
        """,
    )
    assert result.returncode != 0
    assert message in result.stderr


def test_a_backup_resumes_the_job(tmp_path):
    source = """
        import os

        class Crash(keras.callbacks.Callback):
            def on_epoch_begin(self, epoch, logs=None):
                if job.rank == epoch == 1 and not os.path.exists("crashed"):
                    os.mkdir("crashed")
                    raise MemoryError

        callbacks = [Crash(), keras.callbacks.BackupAndRestore("backup", save_freq=2)]
        model.build(ROWS.shape)
        model.fit(ROWS, LABELS, callbacks=callbacks, **OPTIONS | {"verbose": 2})
        model.save("model.keras")
    """
    assert job(2, source, tmp_path).returncode != 0
    resumed = job(2, source, tmp_path)
    assert resumed.returncode == 0, resumed.stderr
    assert "Epoch 1/2" not in resumed.stdout and not (tmp_path / "backup").exists()
    keras.utils.set_random_seed(0)
    model = scenarios.dense(keras.layers.Dropout(0.2))
    model.build(scenarios.ROWS.shape)
    model.fit(scenarios.ROWS, scenarios.LABELS, **scenarios.OPTIONS)
    for got, expected in zip(keras.saving.load_model(tmp_path / "model.keras").weights, model.weights, strict=True):
        np.testing.assert_allclose(got, expected, rtol=1e-4, atol=1e-5)


def test_one_rank_is_a_plain_process():
    result = job(1, "print(job.rank, job.size, keras.distribution.ranks.world is not None)")
    assert result.stdout.split() == ["0", "1", "False"]


def test_gradients_travel_in_a_few_buffers(monkeypatch):
    class Twins:
        size, sent = 2, []

        def sum(self, values, purpose):
            self.sent.append(values.size)
            return values * 2

    monkeypatch.setattr(ranks, "world", Twins())
    monkeypatch.setattr(ranks, "_BUFFER_BYTES", 40)
    gradients = [np.arange(6, dtype="f").reshape(2, 3), np.ones(2), np.array(3, "f"), np.ones(20, "f")]
    for got, expected in zip(ranks.averaged(gradients), gradients, strict=True):
        np.testing.assert_array_equal(got, expected, strict=True)
    assert Twins.sent == [7, 20, 2]


def test_refusals(monkeypatch):
    with pytest.raises(ValueError, match="DataParallel"):
        keras.distribution.set_distribution("data")
    monkeypatch.setitem(sys.modules, "mpi4py.MPI", None)
    with pytest.raises(ImportError, match=r"layerkit\[mpi\]"):
        keras.distribution.DataParallel()
