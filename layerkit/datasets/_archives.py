"""Unpacks tar and zip archives, whole or not at all."""

from collections.abc import Sequence
from pathlib import Path

from layerkit._common.atomic import open_to_read, replace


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
    try:
        with (
            open_to_read(archive) as stream,
            tempfile.TemporaryDirectory(prefix=".", suffix=".partial", dir=destination.parent) as staging,
        ):
            # By its start: `is_zipfile` looks at the end, and would take a truncated zip for some other kind of file.
            is_zip = stream.read(4) in (b"PK\x03\x04", b"PK\x05\x06")
            stream.seek(0)
            if "zip" in formats and is_zip:
                with zipfile.ZipFile(stream) as zipped:
                    zipped.extractall(staging)
            elif "tar" in formats and tarfile.is_tarfile(stream):
                if not hasattr(tarfile, "data_filter"):
                    raise RuntimeError("unpacking a tar file safely needs Python 3.11.4 or later")
                stream.seek(0)
                with tarfile.open(fileobj=stream) as tar:
                    tar.extractall(staging, filter="data")
                    while tar.fileobj and tar.fileobj.read(1 << 16):  # the stream's checksum comes last
                        pass
            else:
                return False
            _merge(Path(staging), destination)
    # zipfile reports encryption with a RuntimeError, and tarfile a link to nothing with a KeyError.
    except (getattr(tarfile, "FilterError", RuntimeError), RuntimeError, KeyError) as error:
        raise ValueError(f"Cannot extract {archive}: {error}. Nothing was unpacked.") from error
    except damage as error:
        raise ValueError(
            f"Cannot extract {archive}: it is truncated or corrupt ({error}). Delete it, or pass force_download=True."
        ) from error
    return True


def _merge(source: Path, destination: Path) -> None:
    """Moves file by file, which keeps whatever the user has added since an earlier extraction."""
    destination.mkdir(exist_ok=True)
    for entry in source.iterdir():
        target = destination / entry.name
        if entry.is_dir() and not entry.is_symlink():
            if target.is_symlink():  # the filter has not seen where it leads
                target.unlink()
            _merge(entry, target)
        else:
            replace(entry, target)
