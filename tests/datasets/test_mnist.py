import gzip
import os
import struct
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from layerkit.datasets import fashion_mnist, mnist
from tests.datasets.helpers import assert_same_data, keras_loader, npz_bytes

DEBIAN_FOLDER = fashion_mnist._DEBIAN_FOLDER.absolute()  # under Wine, a test may change the current drive
RANDOM = np.random.default_rng(0)
DATA = [(RANDOM.integers(0, 256, (n, 28, 28), np.uint8), RANDOM.integers(0, 10, n, np.uint8)) for n in (5, 3)]
ARRAYS = dict(zip(["x_train", "y_train", "x_test", "y_test"], [*DATA[0], *DATA[1]], strict=True))
NPZ = npz_bytes(**ARRAYS)
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"


def idx(array):
    return struct.pack(f">{1 + array.ndim}i", 0x800 + array.ndim, *array.shape) + array.tobytes()


IDX = {
    name: idx(array)
    for name, array in zip(
        [IMAGES, LABELS, "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte"], ARRAYS.values(), strict=True
    )
}
GZIPPED = {f"{name}.gz": gzip.compress(body, mtime=0) for name, body in IDX.items()}


def write(folder, files):
    folder.mkdir(exist_ok=True)
    for name, body in files.items():
        (folder / name).write_bytes(body)
    return folder


@pytest.fixture(autouse=True)
def published(server, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(mnist, "_CHECKSUM", server.publish("mnist.npz", NPZ))
    monkeypatch.setattr(fashion_mnist, "_DEBIAN_FOLDER", tmp_path / "debian")
    for name, body in GZIPPED.items():
        monkeypatch.setitem(fashion_mnist._CHECKSUMS, name, server.publish(name, body))


@pytest.mark.parametrize("module", [mnist, fashion_mnist])
@pytest.mark.parametrize(
    "files",
    [
        IDX,
        GZIPPED,
        {f"{name}.gz": body for name, body in IDX.items()},
        {name.replace("-idx", ".idx"): body for name, body in IDX.items()},
    ],
)
def test_reads_a_folder_of_idx_files(server, tmp_path, module, files):
    assert_same_data(module.load_data(write(tmp_path / "data", files)), DATA)
    assert not server.requests


@pytest.mark.parametrize("path", ["data", "data/mnist.npz", "mine.npz", "./mine.npz", "~/mine.npz", Path("data")])
def test_reads_the_users_npz(server, tmp_path, monkeypatch, path):
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    write(tmp_path / "data", {"mnist.npz": NPZ})
    write(tmp_path, {"mine.npz": NPZ})
    assert_same_data(mnist.load_data(path), DATA)
    assert not server.requests


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(
    ("module", "options", "stored"),
    [
        (mnist, {}, ["mnist.npz"]),
        (mnist, {"path": "other.npz"}, ["other.npz"]),
        (fashion_mnist, {}, [f"fashion-mnist/{name}" for name in GZIPPED]),
    ],
)
def test_downloads_once(server, cache, module, options, stored):
    for _ in range(2):
        assert_same_data(module.load_data(**options), DATA)
    assert len(server.requests) == len(stored)
    assert {path for path in cache.rglob("*") if path.is_file()} == {cache / name for name in stored}


@pytest.mark.parametrize("module", [mnist, fashion_mnist])
def test_uses_what_keras_downloaded(server, cache, monkeypatch, module):
    expected = keras_loader(module.__name__.rpartition(".")[2], monkeypatch, server, cache).load_data()
    server.stop()
    assert_same_data(module.load_data(), expected)


@pytest.mark.parametrize("module", [mnist, fashion_mnist])
def test_a_download_with_the_wrong_checksum_is_discarded(server, cache, module):
    server.files = dict.fromkeys(server.files, b"something else")
    with pytest.raises(ValueError, match="checksum"):
        module.load_data()
    assert not [path for path in cache.rglob("*") if path.is_file()]


def test_a_cached_copy_from_elsewhere_warns_and_a_damaged_one_is_refused(server, cache):
    write(cache, {"mnist.npz": npz_bytes(**ARRAYS, extra=np.zeros(1))})
    with pytest.warns(UserWarning, match="checksum is not the published one"):
        assert_same_data(mnist.load_data(), DATA)
    write(cache, {"mnist.npz": NPZ[:1000]})
    with pytest.raises(ValueError, match=r"mnist\.npz is truncated.*Delete it"):
        mnist.load_data()
    assert not server.requests


def test_prefers_debians_package_to_a_download(server, tmp_path):
    write(tmp_path / "debian", GZIPPED)
    assert_same_data(fashion_mnist.load_data(), DATA)
    assert not server.requests


@pytest.mark.skipif(not DEBIAN_FOLDER.is_dir(), reason="needs Debian's dataset-fashion-mnist")
def test_the_real_fashion_mnist():
    (x_train, y_train), (x_test, y_test) = fashion_mnist.load_data(DEBIAN_FOLDER)
    assert (x_train.shape, x_test.shape) == ((60000, 28, 28), (10000, 28, 28))
    assert (np.bincount(y_train).tolist(), np.bincount(y_test).tolist()) == ([6000] * 10, [1000] * 10)
    assert x_train.mean() / 255 == pytest.approx(0.2860, abs=1e-4)  # The mean that is widely used to normalise it.


BAD_FILES = {
    "short idx": ({**IDX, IMAGES: IDX[IMAGES][:-1]}, f"{IMAGES} is truncated.*promises 3936 bytes"),
    "empty idx": ({**IDX, IMAGES: b""}, f"{IMAGES} is truncated"),
    "web page": ({**IDX, LABELS: b"<html>"}, f"{LABELS} is.*<htm"),
    "short gzip": ({**GZIPPED, f"{IMAGES}.gz": GZIPPED[f"{IMAGES}.gz"][:-20]}, "gz is truncated"),
    "swapped": ({**IDX, IMAGES: IDX[LABELS], LABELS: IDX[IMAGES]}, r"images of shape \(5,\)"),
    "too few labels": ({**IDX, LABELS: idx(DATA[1][1])}, r"training set.*labels of shape \(3,\)"),
    "label 10": ({**IDX, LABELS: idx(np.full(5, 10, np.uint8))}, "0 to 9; got 10"),
    "other npz": ({"mnist.npz": npz_bytes(x_train=DATA[0][0])}, "lacks y_train, x_test, y_test"),
    "scaled": ({"mnist.npz": npz_bytes(**{**ARRAYS, "x_test": DATA[1][0] / 255})}, "test set.*got float64"),
    "pickle": ({"mnist.npz": npz_bytes(**{**ARRAYS, "y_test": np.array([None])})}, "allow_pickle"),
}


@pytest.mark.parametrize("case", BAD_FILES)
def test_bad_files_are_named(tmp_path, case):
    files, message = BAD_FILES[case]
    with pytest.raises(ValueError, match=message):
        mnist.load_data(write(tmp_path / "data", files))


def test_missing_files_are_named(server, tmp_path):
    with pytest.raises(FileNotFoundError, match="absent does not exist"):
        mnist.load_data(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=f"lacks {LABELS}, t10k"):
        mnist.load_data(write(tmp_path / "data", {IMAGES: IDX[IMAGES]}))
    assert not server.requests


@pytest.mark.parametrize("files", [GZIPPED, {"mnist.npz": NPZ}], ids=["idx", "npz"])
@settings(max_examples=150, deadline=None, derandomize=True, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_a_flipped_bit_is_refused_or_harmless(tmp_path, files, data):
    name = data.draw(st.sampled_from(list(files)))
    body = bytearray(files[name])
    body[data.draw(st.integers(-min(len(body), 400), len(body) - 1))] ^= 1 << data.draw(st.integers(0, 7))
    try:
        loaded = mnist.load_data(write(tmp_path / "data", {**files, name: body}))
    except ValueError as error:
        assert name in str(error)
    else:
        assert_same_data(loaded, DATA)
