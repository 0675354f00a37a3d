"""Opens a file by what it holds, whatever its name, or says what it is instead."""

import contextlib
import errno
import functools
import io
import os
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from layerkit._common.atomic import open_to_read
from layerkit.formats import bulk
from layerkit.formats.bounds import SMALL_BYTES, check_contents, limits
from layerkit.formats.contents import (
    FORMAT_KEY,
    Contents,
    Writer,
    check_format_version,
    release_of,
    reporting_malformed,
)
from layerkit.formats.hdf5 import HEADER_BYTES, SIGNATURE, Hdf5File
from layerkit.formats.layouts import read_layout
from layerkit.formats.text import parse_json, parse_yaml

Source = str | os.PathLike[str] | bytes | IO[bytes]
CONFIG, METADATA, WEIGHTS = "config.json", "metadata.json", "model.weights.h5"
_SAVED_MODEL = (
    "a TensorFlow SavedModel, which holds a TensorFlow program and not Keras layers."
    " Load it with the tf.keras that wrote it, and save it as .h5 or .keras"
)
_BEGINNINGS = {
    b"version https://git-lfs": "a Git LFS pointer, not the file that it stands for. Fetch that with `git lfs pull`",
    b"/annex/objects": "a git-annex pointer, not the file that it stands for. Fetch that with `git annex get`",
    b"<": "an HTML or XML page, perhaps saved by a download that failed or that fetched the page about the file",
    b"\x80": "a Python pickle, which is never loaded because it can run code."
    " For one of yours use pickle.load, or if layerkit 0.1.0 wrote it, `python -m layerkit upgrade`",
    b"\x1f\x8b": "compressed with gzip. Unpack it first",
    b"\x93numpy": "a NumPy array",
}


def as_path(filepath: Any) -> Path:
    if not isinstance(filepath, (str, os.PathLike)):
        raise ValueError(f"Expected filepath to be a str or a Path, got {filepath!r:.80}")
    return Path(filepath)


class Missing(FileNotFoundError, ValueError):
    """Scripts written for Keras catch a ValueError."""


@contextlib.contextmanager
def open_file(source: Source) -> Iterator[Contents]:
    """The contents, whose arrays can be read inside the block. A ValueError from the block gains the file's name."""
    is_in_memory = isinstance(source, (bytes, bytearray, memoryview)) or hasattr(source, "read") or _is_h5py(source)
    path = None if is_in_memory else as_path(source)
    if path is not None and not path.exists() and not Path(f"{path}.index").exists():
        raise Missing(errno.ENOENT, os.strerror(errno.ENOENT), str(path))
    try:
        with contextlib.ExitStack() as stack:
            if path is None:
                contents = _recognize(*_open_stream(source, stack), None, stack)
            else:
                contents = _open_folder(path, stack) if path.is_dir() else _open_regular(path, stack)
            if contents.constants:
                with reporting_malformed("the file"):
                    bulk.put_back([contents.config, contents.training_config, contents.state], contents.constants)
            yield contents
    except ValueError as error:
        raise ValueError(f"Cannot load {path or f'the {type(source).__name__} object'}: {error}") from error


def _is_h5py(source: Any) -> bool:
    return hasattr(getattr(source, "id", None), "get_file_image")


def _open_stream(source: Any, stack: contextlib.ExitStack) -> tuple[IO[bytes], int]:
    """All of it, wherever its position is. The caller's stream stays open."""
    import tempfile

    if _is_h5py(source):
        source.flush()
        source = source.id.get_file_image()
    if not hasattr(source, "read"):
        source = io.BytesIO(source)
    if isinstance(source, io.TextIOBase):
        raise ValueError("it is open as text. Open it with the mode 'rb'")
    if not getattr(source, "seekable", bool)():
        copy = stack.enter_context(tempfile.SpooledTemporaryFile(SMALL_BYTES))  # noqa: SIM115
        while block := source.read(2**20):
            limits.check("max_weight_bytes", "its size in bytes", copy.tell() + len(block))
            copy.write(block)
        source = copy
    source.seek(0, os.SEEK_END)
    size = source.tell()
    source.seek(0)
    return source, size


def _open_regular(path: Path, stack: contextlib.ExitStack) -> Contents:
    if not path.exists():
        raise ValueError("it is a TensorFlow checkpoint. Load it with tf.keras, and save the weights as .h5")
    return _recognize(*_open_bytes(path, stack), path, stack)


def _recognize(file: IO[bytes], size: int, path: Path | None, stack: contextlib.ExitStack) -> Contents:
    def whole() -> bytes:
        limits.check("max_config_bytes", "its size in bytes", size)
        return head + file.read()

    head = file.read(4096)
    if head.startswith(b"PK"):  # first, because the HDF5 file inside may lie at one of the offsets below
        return _open_archive(file, size, stack)
    if size >= HEADER_BYTES and any(head.startswith(SIGNATURE, offset) for offset in (0, 512, 1024, 2048)):
        return _open_hdf5(file, size, stack)
    text = head.removeprefix(b"\xef\xbb\xbf").lstrip().lower()
    if text.startswith(b"{"):
        config = parse_json(whole(), "the text")
        if "weight_map" in config:
            return _open_shards(path, config["weight_map"], stack)
        return Contents("architecture in JSON", config=config)
    if text.startswith((b"backend:", b"class_name:", b"class_mode:", b"layers:", b"input_config:")):
        return Contents("architecture in YAML", config=parse_yaml(whole(), "the text"))
    raise ValueError(f"it is {_describe(path, head, text)}")


def _describe(path: Path | None, head: bytes, text: bytes) -> str:
    if not head:
        return "empty (0 bytes)"
    if SIGNATURE.startswith(head[: len(SIGNATURE)]) or head == b"P":
        return f"truncated after {len(head)} bytes"
    if path is not None and path.name == "saved_model.pb":
        return _SAVED_MODEL
    if head[4:8] == b"TFL3":
        return "a TensorFlow Lite model"
    unknown = f"neither HDF5 nor a .keras archive: it begins with {head[:16]!r}"
    return next((kind for beginning, kind in _BEGINNINGS.items() if text.startswith(beginning)), unknown)


def _open_bytes(path: Path, stack: contextlib.ExitStack) -> tuple[IO[bytes], int]:
    if path.exists() and not path.is_file():
        raise ValueError(f"{path.name} is not a regular file")
    return stack.enter_context(open_to_read(path)), path.stat().st_size


def _read_text(path: Path) -> bytes:
    with contextlib.ExitStack() as stack:
        file, size = _open_bytes(path, stack)
        limits.check("max_config_bytes", f"the size in bytes of {path.name}", size)
        return file.read()


def _open_hdf5(file: IO[bytes], size_on_disk: int, stack: contextlib.ExitStack) -> Contents:
    return read_layout(stack.enter_context(contextlib.closing(Hdf5File(file, size_on_disk))))


def _open_folder(path: Path, stack: contextlib.ExitStack) -> Contents:
    if any((path / name).exists() for name in ("saved_model.pb", "saved_model.pbtxt")):
        raise ValueError(f"it is a folder with {_SAVED_MODEL}")
    if not all((path / name).is_file() for name in (CONFIG, METADATA, WEIGHTS)):
        raise ValueError(f"it is a folder, and not an unzipped .keras file with {CONFIG}, {METADATA} and {WEIGHTS}")
    metadata = _metadata(_read_text(path / METADATA))
    contents = _open_hdf5(*_open_bytes(path / WEIGHTS, stack), stack)
    assets = [each for each in path.glob("assets/**/*") if each.is_file() and not each.is_symlink()]
    contents.assets = {each.relative_to(path).as_posix(): each.read_bytes for each in assets}
    return _whole_model(contents, "unzipped .keras archive", _read_text(path / CONFIG), metadata)


def _metadata(text: bytes) -> dict[str, Any]:
    metadata = parse_json(text, METADATA)
    check_format_version(metadata.get(FORMAT_KEY))
    return metadata


def _whole_model(contents: Contents, kind: str, config: bytes, metadata: dict[str, Any]) -> Contents:
    version = metadata.get("keras_version")
    release = release_of(version)
    contents.kind, contents.config = kind, parse_json(config, CONFIG)
    contents.writer = Writer(2 if release and release[0] < 3 else 3, version if release else None, "tensorflow", True)
    contents.training_config = contents.config.pop("compile_config", None)
    return contents


def _open_archive(file: IO[bytes], size: int, stack: contextlib.ExitStack) -> Contents:
    import tempfile
    import zipfile

    with _reporting_damage():
        archive = stack.enter_context(zipfile.ZipFile(file))
    names = archive.namelist()
    limits.check("max_objects", "the number of members", len(names))
    check_contents(sum(member.file_size for member in archive.infolist()), size)
    if len(set(names)) < len(names):
        raise ValueError("it is a zip archive in which two members have the same name")

    def read(name: str) -> bytes:
        if name in (CONFIG, METADATA):
            limits.check("max_config_bytes", f"the size in bytes of {name}", archive.getinfo(name).file_size)
        buffer = io.BytesIO()
        _unpack(archive, name, buffer)
        return buffer.getvalue()

    metadata = _metadata(read(METADATA)) if METADATA in names else {}
    weights = next((name for name in (WEIGHTS, "variables.h5") if name in names), None)
    if "model.weights.npz" in names or any(name.endswith(".pkl") and not name.startswith("assets/") for name in names):
        raise ValueError("it is a zip archive of pickles, which are never loaded because they can run code")
    if weights is None or CONFIG not in names:
        raise ValueError(f"it is a zip archive without {WEIGHTS if CONFIG in names else CONFIG} (it has {names[:5]})")
    # An unnamed file, so that no path from the archive is ever used, and a large one is not held in memory.
    unpacked = stack.enter_context(tempfile.SpooledTemporaryFile(SMALL_BYTES // 16))  # noqa: SIM115
    _unpack(archive, weights, unpacked)
    contents = _open_hdf5(unpacked, size, stack)
    contents.assets = {name: functools.partial(read, name) for name in names if name.startswith("assets/")}
    return _whole_model(contents, ".keras archive", read(CONFIG), metadata)


def _unpack(archive: Any, name: str, destination: IO[bytes]) -> None:
    import zipfile

    # Python inflates the other methods without a bound.
    if archive.getinfo(name).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"expected its member {name} to be stored or deflated")
    with _reporting_damage():
        member = archive.open(name)
    with member:
        while True:
            with _reporting_damage():
                block = member.read(2**20)
            if not block:
                return
            destination.write(block)


@contextlib.contextmanager
def _reporting_damage() -> Iterator[None]:
    import zipfile
    import zlib

    try:
        yield
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError, UnicodeError) as error:
        raise ValueError(f"it is a truncated or damaged zip archive ({error})") from None


def _open_shards(index: Path | None, weight_map: Any, stack: contextlib.ExitStack) -> Contents:
    """Joins the files that a `.weights.json` lists. They must lie beside it."""
    entries: Any = weight_map.values() if isinstance(weight_map, dict) else [None]
    names = [name for entry in entries for name in (entry if isinstance(entry, list) else [entry])]
    if index is None or not all(isinstance(name, str) and name == Path(name).name for name in names):
        raise ValueError("expected its weight_map to name files in the same folder")
    whole = Contents("sharded weights in the Keras 3 layout")
    for name in dict.fromkeys(names):
        shard = _open_hdf5(*_open_bytes(index.parent / name, stack), stack)
        whole.optimizer += shard.optimizer
        whole.state, whole.constants = whole.state or shard.state, whole.constants or shard.constants
        for path, layer in shard.tree.items():
            whole.tree.setdefault(path, layer._replace(arrays=[])).arrays.extend(layer.arrays)
    for arrays in (whole.optimizer, *(layer.arrays for layer in whole.tree.values())):
        arrays.sort(key=lambda array: (len(array.name), array.name))
    return whole
