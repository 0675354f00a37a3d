import sys

import h5py
import numpy as np
import pytest

import layerkit as keras
from tests.data.helpers import X, Y, linear_model, run_script, seen_by_fit, trained
from tests.support import require


def test_shuffling_visits_each_sample_once():
    first, second = (np.concatenate(e).tolist() for e in seen_by_fit(np.arange(10)[:, None], batch_size=4, epochs=2))
    assert first != second
    assert sorted(first) == sorted(second) == list(range(10))


def test_numbers_held_as_objects():
    np.testing.assert_array_equal(trained(X.astype(object), Y.astype(object)), trained(X, Y))


def test_too_many_steps_are_warned_of():
    with pytest.warns(UserWarning, match="runs out after 6 batches"):
        trained(X, Y, batch_size=4, steps_per_epoch=7)


@pytest.fixture(params=["memmap", "hdf5", "compressed"])
def store(request, tmp_path):
    with h5py.File(tmp_path / "data.h5", "w") as file:

        def stored(name, array):
            if request.param != "memmap":
                return file.create_dataset(name, data=array, compression="gzip" * (request.param != "hdf5") or None)
            np.save(tmp_path / f"{name}.npy", array)
            return np.load(tmp_path / f"{name}.npy", mmap_mode="r")

        yield stored


def test_data_on_disk_gives_the_bits_of_data_in_memory(store):
    arrays = X, Y, np.linspace(0, 1, len(X))
    stored = [store(name, array) for name, array in zip("xyw", arrays, strict=True)]
    results = []
    for x, y, weights in (arrays, stored):
        model = linear_model()
        history = model.fit(x, y, 4, 2, 0, sample_weight=weights, validation_split=0.3).history
        results.append((history, model.evaluate(x, y, verbose=0), model.predict(x, verbose=0).tolist()))
    assert results[0] == results[1]


def test_sorted_classes_on_disk_are_refused(store):
    with pytest.raises(ValueError, match="sorted by class"):
        trained(store("x", np.zeros((200, 3))), store("y", np.arange(200) // 100), validation_split=0.3)


def test_changes_to_a_private_map_survive(tmp_path):
    np.save(tmp_path / "x.npy", np.zeros_like(X))
    mapped = np.load(tmp_path / "x.npy", mmap_mode="c")
    mapped[:] = X
    np.testing.assert_array_equal(trained(mapped, Y), trained(X, Y))


FIT_FROM_DISK = """
    import re, resource, sys
    import h5py, numpy as np
    import layerkit as keras

    def status(field):
        return int(re.search(field + r":\\s+(\\d+)", open("/proc/self/status").read())[1]) * 1024

    kind, path = sys.argv[1:]
    model = keras.Sequential([keras.Input((4096, 2)), keras.layers.GlobalAveragePooling1D(), keras.layers.Dense(1)])
    model.compile("sgd", "mse")
    for rows in (400, 4000):  # 13 and 131 MB, of holes that take no room on the disk
        if kind == "memmap":
            x = np.memmap(f"{path}{rows}", "float32", "w+", shape=(rows, 4096, 2))
        else:
            x = h5py.File(f"{path}{rows}", "w").create_dataset("x", (rows, 4096, 2), "float32")
        model.fit(x, np.zeros(rows), validation_split=0.2, verbose=0)
        model.predict(x, verbose=0)
        print(status("VmHWM"))
        resource.setrlimit(resource.RLIMIT_DATA, (status("VmData") + 60_000_000, -1))
"""


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("kind", ["memmap", "hdf5"])
def test_memory_stays_flat_at_ten_times_the_size(kind, tmp_path):
    small, large = map(int, run_script(FIT_FROM_DISK, kind, tmp_path / "data").split())
    assert large - small < 40_000_000


def test_pandas_columns_of_any_numeric_type():
    pd = require("pandas")
    x = np.stack([X[:, 0], X[:, 1] > 0, np.arange(len(X)) % 3], 1).astype("float32")
    table = pd.DataFrame({"a": x[:, 0], "b": x[:, 1].astype(bool), "c": pd.array(x[:, 2], "Int64")})
    table.index = table.index[::-1]  # rows go by position
    y, weights = pd.Series(Y[:, 0], dtype="Float32"), pd.Series(np.arange(len(X)) % 2, dtype="category")
    expected = trained(x, Y, sample_weight=np.arange(len(X)) % 2, validation_split=0.2)
    np.testing.assert_array_equal(trained(table, y, sample_weight=weights, validation_split=0.2), expected)
    np.testing.assert_array_equal(trained(pd.Series(list(x)), y), trained(x, Y))


def test_pandas_columns_that_are_not_numbers_are_named():
    pd = require("pandas")
    table = pd.DataFrame(X[:, :2])
    with pytest.raises(ValueError, match="'city'"):
        trained(table.assign(city="Oslo"), Y)
    with pytest.raises(ValueError, match="'day'"):
        trained(table.assign(day=pd.Timestamp(0)), Y)
    with pytest.raises(FloatingPointError, match="inputs contain NaN"):
        trained(table.assign(flag=pd.array([None, True] * 11, "boolean")), Y)


def test_sparse_matrices():
    np.testing.assert_array_equal(trained(require("scipy.sparse").coo_matrix(X), Y), trained(X, Y))


def test_masked_numbers_are_missing_ones():
    model = keras.Sequential([keras.layers.Identity()])
    np.testing.assert_array_equal(model.predict(np.ma.masked_equal([[1, -999]], -999), verbose=0), [[1, np.nan]])
