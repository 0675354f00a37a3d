import hashlib
import io
import os
import tarfile
import zipfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from layerkit.datasets import _download
from layerkit.datasets._download import get_file
from tests.datasets.helpers import tar_bytes
from tests.support import posix_only, require

BODY = bytes(range(256)) * 1000
SHA256, MD5 = hashlib.sha256(BODY).hexdigest(), hashlib.md5(BODY).hexdigest()
MEMBERS = {"top/a.txt": b"a", "top/deep/b.bin": BODY}


def zip_bytes(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, body in members.items():
            archive.writestr(name, body)
    return buffer.getvalue()


def contents(folder):
    files = filter(Path.is_file, Path(folder).rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


@pytest.fixture
def url(server):
    server.publish("data.bin", BODY)
    return server.url + "data.bin"


@pytest.mark.parametrize("fault", [None, "no length"])
@pytest.mark.parametrize(
    "options", [{}, {"file_hash": SHA256}, {"file_hash": SHA256.upper()}, {"file_hash": MD5}, {"md5_hash": MD5}]
)
def test_downloads_once_with_a_bar(server, url, cache, capsys, options, fault):
    server.fault = fault
    assert get_file(origin=url + "?v=1", **options) == get_file(origin=url, **options) == str(cache / "data.bin")
    assert contents(cache) == {"data.bin": BODY}
    assert server.requests == ["data.bin"]
    assert "256k" in capsys.readouterr().err


@pytest.mark.parametrize("options", [{"file_hash": SHA256}, {"force_download": True}])
def test_replaces_a_stale_file(url, cache, options):
    (cache / "data.bin").write_bytes(b"old")
    get_file(origin=url, **options)
    assert contents(cache) == {"data.bin": BODY}


def test_chooses_the_folder(url, tmp_path, monkeypatch):
    assert get_file("x", url, cache_dir=tmp_path / "new", cache_subdir="sub") == str(tmp_path / "new/sub/x")
    assert get_file("x", url, cache_subdir=tmp_path / "absolute") == str(tmp_path / "absolute/x")
    monkeypatch.delenv("KERAS_HOME")
    monkeypatch.setenv("USERPROFILE" if os.name == "nt" else "HOME", str(tmp_path))
    assert get_file("x", (tmp_path / "absolute/x").as_uri()) == str(tmp_path / ".keras/datasets/x")
    with pytest.raises(OSError, match="KERAS_HOME"):
        get_file("x", url, cache_dir=tmp_path / "absolute/x")


@pytest.mark.parametrize("before", [{}, {"data.bin": b"old"}])
@pytest.mark.parametrize(
    ("fault", "error", "message"),
    [
        ("cut", OSError, "after 128000 of 256000 bytes.*save it as .*data.bin"),
        ("stall", OSError, "timed out.*try again"),
        ("absent", OSError, "404.*Check the address"),
        ("down", OSError, "your connection.*save it as .*data.bin"),
        ("changed", ValueError, f"checksum, {SHA256}.*Try again"),
        ("interrupted", KeyboardInterrupt, None),
    ],
)
def test_a_failure_changes_nothing(server, url, cache, monkeypatch, before, fault, error, message):
    def interrupt(descriptor):
        raise KeyboardInterrupt

    for name, body in before.items():
        (cache / name).write_bytes(body)
    server.fault = fault
    {
        "cut": lambda: None,
        "stall": lambda: monkeypatch.setattr(_download, "TIMEOUT_SECONDS", 0.3),
        "absent": server.files.clear,
        "down": server.stop,
        "changed": lambda: server.publish("data.bin", b"<html>Log in</html>"),
        "interrupted": lambda: monkeypatch.setattr(os, "fsync", interrupt),
    }[fault]()
    with pytest.raises(error, match=message):
        get_file(origin=url, file_hash=SHA256)
    assert contents(cache) == before


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"origin": None}, "origin"),
        ({"origin": "data.bin"}, "origin"),
        ({"fname": "../x"}, "plain file name"),
        ({"fname": ".."}, "plain file name"),
        ({"file_hash": "abc"}, "file_hash"),
        ({"file_hash": MD5, "hash_algorithm": "sha256"}, "file_hash"),
        ({"hash_algorithm": "sha1"}, "hash_algorithm"),
        ({"extract": True, "archive_format": "rar"}, "archive_format"),
    ],
)
def test_bad_arguments_are_refused_before_any_request(server, url, options, message):
    with pytest.raises(ValueError, match=message):
        get_file(**{"origin": url, **options})
    assert not server.requests


@pytest.mark.parametrize("mode", ["w", "w:gz", "w:bz2", "w:xz", "zip"])
def test_extracts_again_and_keeps_the_users_files(server, cache, mode):
    server.publish("set", zip_bytes(MEMBERS) if mode == "zip" else tar_bytes(MEMBERS, mode))
    folder = Path(get_file(origin=server.url + "set", extract=True))
    assert contents(folder) == MEMBERS
    (folder / "top/a.txt").rename(folder / "mine.txt")
    assert contents(get_file(origin=server.url + "set", extract=True)) == {**MEMBERS, "mine.txt": b"a"}
    assert sorted(os.listdir(cache)) == ["set", "set_archive"]


@posix_only("needs symbolic links")
def test_links_to_members_work(server):
    server.publish("set", tar_bytes({"a": b"a", "d/soft": (tarfile.SYMTYPE, "../a"), "hard": (tarfile.LNKTYPE, "a")}))
    for _ in range(2):
        assert contents(get_file(origin=server.url + "set", untar=True)) == {"a": b"a", "d/soft": b"a", "hard": b"a"}


@pytest.mark.parametrize(
    "body", [zip_bytes({"../../out": b"x"}), zip_bytes({"/out": b"x"}), tar_bytes({"/out": b"x"})], ids=range(3)
)
def test_names_that_lead_out_are_kept_inside(server, tmp_path, body):
    server.publish("set", body)
    get_file(origin=server.url + "set", extract=True)
    assert sorted(contents(tmp_path)) == ["keras/datasets/set/out", "keras/datasets/set_archive"]


BAD_ARCHIVES = {
    "tar with ..": (lambda _: tar_bytes({"a": b"a", "../../out": b"x"}), "outside"),
    "symlink": (lambda out: tar_bytes({"d": (tarfile.SYMTYPE, str(out.parent)), "d/out": b"x"}), "link"),
    "hard link": (lambda out: tar_bytes({"d": (tarfile.LNKTYPE, str(out))}), "link"),
    "pipe": (lambda _: tar_bytes({"p": (tarfile.FIFOTYPE, "")}), "special file"),
    "short tar": (lambda _: tar_bytes(MEMBERS)[:-300], "truncated.*Delete it"),
    "short zip": (lambda _: zip_bytes(MEMBERS)[:-300], "truncated.*Delete it"),
    "wrong crc": (lambda _: tar_bytes(MEMBERS)[:-8] + bytes(8), "corrupt.*Delete it"),
}


@pytest.mark.parametrize("case", BAD_ARCHIVES)
def test_a_bad_archive_unpacks_nothing(server, cache, tmp_path, case):
    build, message = BAD_ARCHIVES[case]
    server.publish("set", build(tmp_path / "out"))
    with pytest.raises(ValueError, match=message):
        get_file(origin=server.url + "set", extract=True)
    assert list(contents(tmp_path)) == ["keras/datasets/set_archive"]
    assert os.listdir(cache) == ["set_archive"]


def test_extracting_what_is_no_archive_warns_and_returns_the_file(url):
    with pytest.warns(UserWarning, match="not extracted"):
        assert Path(get_file("data.bin", url, extract=True)).read_bytes() == BODY


def test_several_callers_at_once(server, cache):
    checksum = server.publish("set", tar_bytes(MEMBERS))
    with ThreadPoolExecutor(4) as pool:
        calls = [pool.submit(get_file, origin=server.url + "set", file_hash=checksum, extract=True) for _ in range(4)]
    assert [contents(call.result()) for call in calls] == [MEMBERS] * 4
    assert sorted(os.listdir(cache)) == ["set", "set_archive"]


@pytest.mark.parametrize("fname", [None, "name", "name.tar.gz"])
@pytest.mark.parametrize("options", [{}, {"extract": True}, {"untar": True}])
def test_lays_out_the_cache_as_keras_does(server, tmp_path, fname, options):
    server.publish("set.tgz", tar_bytes(MEMBERS))
    results = []
    for function, folder in [(get_file, tmp_path / "ours"), (require("keras").utils.get_file, tmp_path / "theirs")]:
        folder.mkdir()
        path = function(fname, server.url + "set.tgz", cache_dir=folder, **options)
        results.append((os.path.relpath(path, folder), contents(folder)))
    assert results[0] == results[1]
