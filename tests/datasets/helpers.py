"""Builds small files in the data sets' formats, and compares what the loaders return."""

import importlib
import io
import tarfile

import numpy as np

from tests.support import require


def tar_bytes(members, mode="w:gz"):
    """`members` maps a name to its bytes, or to a (type, link target) pair."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as tar:
        for name, body in members.items():
            info = tarfile.TarInfo(name)
            if isinstance(body, bytes):
                info.size = len(body)
                tar.addfile(info, io.BytesIO(body))
            else:
                info.type, info.linkname = body
                tar.addfile(info)
    return buffer.getvalue()


def npz_bytes(**arrays):
    buffer = io.BytesIO()
    np.savez(buffer, **arrays)
    return buffer.getvalue()


def assert_same_data(actual, expected):
    for actual_split, expected_split in zip(actual, expected, strict=True):
        for got, wanted in zip(actual_split, expected_split, strict=True):
            np.testing.assert_array_equal(got, wanted, strict=True)
            assert got.flags.writeable


def keras_loader(name, monkeypatch, server, cache):
    """Keras's module for a data set, turned to the local server and the test's cache."""
    keras = require("keras")
    module = importlib.import_module(f"keras.src.datasets.{name}")

    def get_file(fname, origin, file_hash, **options):
        local = server.url + origin.rpartition("/")[2]
        return keras.utils.get_file(fname, local, cache_dir=cache.parent, **options)

    monkeypatch.setattr(module, "get_file", get_file)
    return module
