"""The one download path, and the cache that is shared with Keras."""

import os
import re
import sys
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

from layerkit._common.atomic import open_to_read, replacing
from layerkit._common.printing import printable
from layerkit.datasets import _archives
from layerkit.datasets._types import PathLike

DATASETS_URL = "https://storage.googleapis.com/tensorflow/tf-keras-datasets/"
TIMEOUT_SECONDS = 30.0
_ALGORITHM_BY_DIGITS = {32: "md5", 64: "sha256"}


def get_file(
    fname: PathLike | None = None,
    origin: str | None = None,
    untar: bool = False,
    md5_hash: str | None = None,
    file_hash: str | None = None,
    cache_subdir: PathLike = "datasets",
    hash_algorithm: str = "auto",
    extract: bool = False,
    archive_format: str | Sequence[str] | None = "auto",
    cache_dir: PathLike | None = None,
    force_download: bool = False,
) -> str:
    """Downloads a file unless the cache has it. A download that fails leaves the cache's files as they were.

    Args:
        fname: The file's name in the cache; by default, the last part of `origin`.
        origin: Its URL.
        untar: The older spelling of `extract=True, archive_format="tar"`.
        md5_hash: The older spelling of `file_hash`.
        file_hash: The expected SHA-256 or MD5, in hexadecimal. A cached file that differs is downloaded again.
        cache_subdir: The folder within the cache, or an absolute path.
        hash_algorithm: `"sha256"`, `"md5"`, or `"auto"` to tell by the length of `file_hash`.
        extract: Whether to unpack the file.
        archive_format: `"tar"` (compressed or not), `"zip"`, a list of these, or `"auto"` for both.
        cache_dir: The cache; by default `$KERAS_HOME`, or else `~/.keras`.
        force_download: Whether to download a file that the cache already has.

    Returns:
        The path of the file, or of the folder that it was unpacked into.

    Raises:
        OSError: The server could not be reached, the transfer broke off, or the cache cannot be written.
        ValueError: A bad argument, a wrong checksum, or a damaged or unsafe archive.

    Examples:
        >>> import os, pathlib; from layerkit import utils
        >>> _ = (source := pathlib.Path("a.txt").resolve()).write_text("words")
        >>> os.path.relpath(utils.get_file("b.txt", source.as_uri(), cache_dir="cache"))
        'cache/datasets/b.txt'
    """
    if not isinstance(origin, str) or "://" not in origin:
        raise ValueError(f"get_file: `origin` must be a URL, such as 'https://...' or 'file://...'; got {origin!r}.")
    name = _file_name(fname, origin)
    checksum = _checked_hash(md5_hash if file_hash is None else file_hash, hash_algorithm)
    formats = _archives.chosen_formats("tar" if untar else archive_format)
    folder = cache_folder(cache_subdir, cache_dir)

    # The names are Keras's, so that neither library downloads what the other already has.
    file = result = folder / name
    if extract or untar:
        if fname and "." in name:
            result = folder / f"{name.partition('.')[0]}_extracted"
        else:
            file = folder / f"{name}_archive"

    if force_download or not file.is_file():
        _download(origin, file, checksum)
    elif checksum and not has_checksum(file, checksum):
        print(f"{file} does not have the expected checksum, so it will be downloaded again.", file=sys.stderr)
        _download(origin, file, checksum)

    if (extract or untar) and not _archives.extract(file, result, formats):
        warnings.warn(f"{file} was not extracted: it is not an archive of the formats {formats}.", stacklevel=2)
        return str(file)
    return str(result)


def get_dataset_file(name: PathLike, remote_name: str, checksum: str, subdir: str = "datasets") -> Path:
    """`get_file` for a file on the server of Keras's data sets."""
    return Path(get_file(name, DATASETS_URL + remote_name, file_hash=checksum, cache_subdir=subdir))


def cache_folder(subdir: PathLike = "datasets", cache_dir: PathLike | None = None) -> Path:
    """A folder of Keras's cache, which need not exist yet."""
    if cache_dir is None:
        cache_dir = os.environ.get("KERAS_HOME") or "~/.keras"
    return Path(cache_dir).expanduser() / subdir


def has_checksum(file: Path, checksum: str) -> bool:
    """Whether the file has this MD5 or SHA-256, given in lower-case hexadecimal."""
    import hashlib

    hasher = hashlib.new(_ALGORITHM_BY_DIGITS[len(checksum)], usedforsecurity=False)
    with open_to_read(file) as stream:
        return hashlib.file_digest(stream, lambda: hasher).hexdigest() == checksum


def _file_name(fname: PathLike | None, origin: str) -> str:
    from urllib.parse import urlsplit

    name = os.fspath(fname) if fname else urlsplit(origin).path.rpartition("/")[2]
    if name in ("", ".", "..") or name != os.path.basename(name):
        raise ValueError(
            f"get_file: cannot store {origin} under the name {name!r}. "
            "Give a plain file name as `fname`, and choose its folder with `cache_dir` and `cache_subdir`."
        )
    return name


def _checked_hash(checksum: str | None, algorithm: str) -> str | None:
    if algorithm not in ("auto", "sha256", "md5"):
        raise ValueError(f"get_file: `hash_algorithm` must be 'auto', 'sha256' or 'md5'; got {algorithm!r}.")
    if checksum is None:
        return None
    is_hexadecimal = isinstance(checksum, str) and re.fullmatch("[0-9a-fA-F]+", checksum)
    implied = _ALGORITHM_BY_DIGITS.get(len(checksum)) if is_hexadecimal else None
    if implied is None or algorithm not in ("auto", implied):
        raise ValueError(
            "get_file: `file_hash` must be 64 hexadecimal digits for SHA-256, or 32 for MD5; "
            f"got {checksum!r} with hash_algorithm={algorithm!r}."
        )
    return checksum.lower()


def _download(origin: str, target: Path, checksum: str | None) -> None:
    import hashlib

    hasher = hashlib.new(_ALGORITHM_BY_DIGITS[len(checksum)] if checksum else "md5", usedforsecurity=False)
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            for chunk in _chunks(origin, target):
                hasher.update(chunk)
                file.write(chunk)
            if checksum not in (None, hasher.hexdigest()):
                raise ValueError(
                    f"The file from {origin} does not have the expected checksum, {checksum}, and was discarded. Try"
                    " again; if it still differs, the file has changed, or a proxy or login page answers in its place."
                )
    except OSError as error:
        if error.errno is None:  # from the transfer
            raise
        raise OSError(
            f"Cannot write to {target.parent} ({error}). Set KERAS_HOME, or `cache_dir`, to a folder that is writable."
        ) from error


def _chunks(origin: str, target: Path) -> Iterator[bytes]:
    from http.client import HTTPException
    from urllib.request import urlopen

    from tqdm.auto import tqdm

    print(f"Downloading {printable(origin)}", file=sys.stderr)
    try:
        with urlopen(origin, timeout=TIMEOUT_SECONDS) as response:
            length = response.headers.get("Content-Length", "")
            expected = int(length) if length.isdecimal() else None
            received = 0
            interval = 0.1 if sys.stderr.isatty() else 10.0  # A log file keeps every redraw.
            with tqdm(
                total=expected, desc=printable(target.name), unit="B", unit_scale=True, mininterval=interval
            ) as bar:
                while chunk := response.read(1 << 16):
                    received += len(chunk)
                    bar.update(len(chunk))
                    yield chunk
            if expected is not None and received < expected:
                raise ConnectionError(f"the transfer broke off after {received} of {expected} bytes")
    except (OSError, HTTPException) as error:
        raise OSError(
            f"Could not download {origin}: {error}. "
            f"Check the address and your connection and try again, or fetch the file yourself and save it as {target}."
        ) from error
