"""Unpacks tar and zip archives. Only plain files and folders are made, so nothing can lead out of the destination."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PureWindowsPath
from typing import IO

# A name, the contents (None for a folder), and whether it is executable.
_Member = tuple[str, IO[bytes] | None, bool]


def chosen_formats(archive_format: str | Sequence[str] | None) -> list[str]:
    """`get_file`'s `archive_format`, as a list."""
    if archive_format == "auto":
        return ["tar", "zip"]
    formats = [archive_format] if isinstance(archive_format, str) else list(archive_format or [])
    if not set(formats) <= {"tar", "zip"}:
        raise ValueError(f"get_file: `archive_format` must be 'auto', 'tar', 'zip' or None; got {archive_format!r}.")
    return formats


def extract(archive: Path, destination: Path, formats: list[str]) -> bool:
    """Unpacks the whole archive, then moves it into `destination`. False if it has none of the formats."""
    import gzip
    import lzma
    import tarfile
    import tempfile
    import zipfile
    import zlib

    damage = (tarfile.TarError, zipfile.BadZipFile, gzip.BadGzipFile, zlib.error, lzma.LZMAError, EOFError)
    with archive.open("rb") as stream:
        # By its start: `is_zipfile` looks at the end, and would take a truncated zip for some other kind of file.
        is_zip = stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
    try:
        if "zip" in formats and is_zip:
            members = _zip_members(archive)
        elif "tar" in formats and tarfile.is_tarfile(archive):
            members = _tar_members(archive)
        else:
            return False
        with tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=destination.parent) as staging:
            for member in members:
                _write(member, Path(staging))
            _merge(Path(staging), destination)
    except damage as error:
        raise ValueError(
            f"Cannot extract {archive}: it is truncated or corrupt ({error}). Delete it, or pass force_download=True."
        ) from error
    except (ValueError, RuntimeError) as error:  # zipfile reports encryption with a RuntimeError.
        raise ValueError(f"Cannot extract {archive}: {error}. Nothing was unpacked.") from error
    return True


def _tar_members(archive: Path) -> Iterator[_Member]:
    import tarfile

    with tarfile.open(archive) as tar:
        for info in tar:
            try:
                contents = tar.extractfile(info)  # For a link, the contents of the member that it names.
            except (KeyError, RecursionError):
                contents = None
            if contents is None and not info.isdir():
                raise ValueError(f"{info.name!r} is not a file, a folder, or a link to a file in the archive")
            yield info.name, contents, bool(info.mode & 0o100)
        # The compressed stream's own checksum comes after the last member.
        while tar.fileobj is not None and tar.fileobj.read(1 << 16):
            pass


def _zip_members(archive: Path) -> Iterator[_Member]:
    import zipfile

    with zipfile.ZipFile(archive) as zipped:
        for info in zipped.infolist():
            yield info.filename, None if info.is_dir() else zipped.open(info), False


def _write(member: _Member, root: Path) -> None:
    import shutil

    name, contents, executable = member
    strictest = PureWindowsPath(name)  # Knows both kinds of slash, and drive letters.
    if strictest.anchor or ".." in strictest.parts:
        raise ValueError(f"{name!r} would land outside the destination")
    path = root / name
    (path if contents is None else path.parent).mkdir(parents=True, exist_ok=True)
    if contents is not None:
        with contents, path.open("wb") as stream:
            shutil.copyfileobj(contents, stream)
        if executable:
            path.chmod(path.stat().st_mode | 0o100)


def _merge(source: Path, destination: Path) -> None:
    """Moves file by file, which keeps whatever the user has added since an earlier extraction."""
    for folder, _, names in os.walk(source):
        target = destination / Path(folder).relative_to(source)
        target.mkdir(exist_ok=True)
        for name in names:
            Path(folder, name).replace(target / name)
