import pickle
import struct

import numpy as np
import pytest

from layerkit.datasets import cifar10, cifar100
from tests.datasets.helpers import assert_same_data, keras_loader, tar_bytes


def python2_batch(rows, **labels):
    """A batch as Python 2 and NumPy 1 pickled it, opcode by opcode, since Python 3 cannot write their strings."""

    def string(value):
        return b"T" + struct.pack("<i", len(value)) + value

    def integers(values):
        return b"".join(b"J" + struct.pack("<i", value) for value in values)

    dtype = b"cnumpy\ndtype\nU\x02u1K\x00K\x01\x87R(K\x03U\x01|NNN" + integers([-1, -1]) + b"K\x00tb"
    array = b"cnumpy.core.multiarray\n_reconstruct\ncnumpy\nndarray\nK\x00\x85U\x01b\x87R"
    array += b"(K\x01" + integers(rows.shape) + b"\x86" + dtype + b"\x89" + string(rows.tobytes()) + b"tb"
    lists = b"".join(string(key.encode()) + b"](" + integers(values) + b"e" for key, values in labels.items())
    return b"\x80\x02}(" + string(b"data") + array + lists + b"u."


def random_rows(count):
    return np.random.default_rng(count).integers(0, 256, (count, 3072), np.uint8)


def as_images(rows):
    # A row is the red plane, then the green, then the blue.
    return np.stack([rows[:, start : start + 1024].reshape(-1, 32, 32) for start in (0, 1024, 2048)], axis=-1)


@pytest.mark.filterwarnings("error")
def test_cifar10_joins_batches_in_order(server, cache, monkeypatch):
    rows, labels = random_rows(12), np.uint8(np.arange(12) % 10)
    names = [f"data_batch_{i}" for i in range(1, 6)] + ["test_batch"]
    members = {
        f"cifar-10-batches-py/{names[i]}": python2_batch(rows[2 * i : 2 * i + 2], labels=labels[2 * i : 2 * i + 2])
        for i in (3, 5, 2, 1, 4, 0)
    }
    archive = tar_bytes({"cifar-10-batches-py/readme.html": b"<html>", **members})
    monkeypatch.setattr(cifar10, "_CHECKSUM", server.publish("cifar-10-python.tar.gz", archive))
    expected = [(as_images(rows[part]), labels[part, None]) for part in (slice(10), slice(10, 12))]
    assert_same_data(cifar10.load_data(), expected)
    assert [path.name for path in cache.iterdir()] == ["cifar-10-batches-py-target_archive"]


@pytest.fixture
def published100(server, monkeypatch):
    members = {
        "cifar-100-python/test": python2_batch(random_rows(1), fine_labels=[42], coarse_labels=[8]),
        "cifar-100-python/train": python2_batch(random_rows(2), fine_labels=[99, 3], coarse_labels=[19, 0]),
    }
    monkeypatch.setattr(cifar100, "_CHECKSUM", server.publish("cifar-100-python.tar.gz", tar_bytes(members)))


@pytest.mark.parametrize(("mode", "train", "test"), [("fine", [[99], [3]], [[42]]), ("coarse", [[19], [0]], [[8]])])
def test_cifar100(published100, mode, train, test):
    expected = [(as_images(random_rows(2)), np.array(train)), (as_images(random_rows(1)), np.array(test))]
    assert_same_data(cifar100.load_data(mode), expected)


def test_channels_first(published100, monkeypatch):
    monkeypatch.setattr("layerkit._common.settings._image_data_format", "channels_first")
    np.testing.assert_array_equal(cifar100.load_data()[0][0], random_rows(2).reshape(2, 3, 32, 32))


@pytest.mark.filterwarnings("ignore:dtype")
def test_cifar100_uses_what_keras_downloaded(published100, server, cache, monkeypatch):
    expected = keras_loader("cifar100", monkeypatch, server, cache).load_data()
    server.stop()
    assert_same_data(cifar100.load_data(), expected)


def test_an_unknown_label_mode_is_refused():
    with pytest.raises(ValueError, match="'fine' or 'coarse'; got 'Fine'"):
        cifar100.load_data("Fine")


def test_a_pickle_needs_the_checksum_and_then_runs_no_code(server, monkeypatch, capsys):
    class Prints:
        def __reduce__(self):
            return print, ("it ran",)

    checksum = server.publish("cifar-100-python.tar.gz", tar_bytes({"cifar-100-python/train": pickle.dumps(Prints())}))
    with pytest.raises(ValueError, match="checksum"):
        cifar100.load_data()
    monkeypatch.setattr(cifar100, "_CHECKSUM", checksum)
    with pytest.raises(ValueError, match=r"names builtins\.print"):
        cifar100.load_data()
    assert not capsys.readouterr().out
