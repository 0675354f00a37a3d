"""The files that MNIST and Fashion-MNIST come in: four in the idx format, or one `.npz`."""

import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from layerkit.datasets import _download
from layerkit.datasets._types import PathLike, Split, TrainAndTest

_IDX_NAMES = ("train-images-idx3-ubyte", "train-labels-idx1-ubyte", "t10k-images-idx3-ubyte", "t10k-labels-idx1-ubyte")
_NPZ_KEYS = ("x_train", "y_train", "x_test", "y_test")


def read(path: PathLike, npz_name: str) -> TrainAndTest:
    """Reads the user's own copy: an `.npz` file, or a folder that holds `npz_name` or the four idx files."""
    path = Path(path).expanduser()
    if not path.exists():
        raise FileNotFoundError(f"{path} does not exist. Correct `path`, or leave it out to download the data.")
    if path.is_file():
        return _read_files([path])
    files = [_find_idx(path, name) for name in _IDX_NAMES]
    missing = [file.name for file in files if not file.is_file()]
    if missing and not (path / npz_name).is_file():
        raise FileNotFoundError(f"{path} holds no {npz_name}, and lacks {', '.join(missing)} (gzipped or not).")
    return _read_files([path / npz_name] if missing else files)


def read_cached(sources: list[tuple[str, str, str]], subdir: str) -> TrainAndTest:
    """Reads files from the cache, and downloads the absent ones. A source is (name, name on the server, checksum).

    A file that is there is never replaced: without a network people put in copies from elsewhere, whose compression
    and so whose checksums differ. Such a copy must pass every check of its format, and draws a warning.
    """
    files, unofficial = [], []
    for name, remote_name, checksum in sources:
        file = _download.cache_folder(subdir) / name
        if not file.is_file():
            file = _download.get_dataset_file(name, remote_name, checksum, subdir)
        elif not _download.has_checksum(file, checksum):
            unofficial.append(str(file))
        files.append(file)
    data = _read_files(files)
    if unofficial:
        warnings.warn(
            f"Using {', '.join(unofficial)}, whose checksum is not the published one. "
            "Delete it to download the original, or give its folder as `path` to accept it without this warning.",
            stacklevel=3,
        )
    return data


def _find_idx(folder: Path, name: str) -> Path:
    # Some unpackers turn "-idx" into ".idx".
    spellings = [folder / (stem + suffix) for stem in (name, name.replace("-idx", ".idx")) for suffix in ("", ".gz")]
    return next((file for file in spellings if file.is_file()), folder / name)


def _read_files(files: list[Path]) -> TrainAndTest:
    """Reads one `.npz`, or four idx files in the order of `_IDX_NAMES`."""
    arrays = _read_npz(files[0]) if len(files) == 1 else [_read_idx(file) for file in files]
    source = files[0] if len(files) == 1 else files[0].parent
    x_train, y_train, x_test, y_test = arrays
    return _checked(x_train, y_train, f"{source}, training set"), _checked(x_test, y_test, f"{source}, test set")


def _checked(images: np.ndarray, labels: np.ndarray, source: str) -> Split:
    if images.shape[1:] != (28, 28) or images.dtype != np.uint8 or labels.shape != images.shape[:1]:
        raise ValueError(
            f"{source}: expected uint8 images of shape (n, 28, 28) and n labels; "
            f"got {images.dtype} images of shape {images.shape} and labels of shape {labels.shape}."
        )
    strays = labels[~np.isin(labels, range(10))]
    if strays.size:
        raise ValueError(f"{source}: expected labels from 0 to 9; got {strays[0]}.")
    return images, labels.astype(np.uint8)


@contextmanager
def _reporting_damage(file: Path) -> Iterator[None]:
    import gzip
    import zipfile
    import zlib

    try:
        yield
    except (ValueError, EOFError, zlib.error, gzip.BadGzipFile, zipfile.BadZipFile, RuntimeError) as error:
        raise ValueError(
            f"{file} is truncated, corrupt or of another format ({error}). Delete it and fetch it again."
        ) from error


def _read_npz(file: Path) -> list[np.ndarray]:
    import io
    import zipfile

    with _reporting_damage(file), zipfile.ZipFile(io.BytesIO(file.read_bytes())) as npz:
        missing = [key for key in _NPZ_KEYS if f"{key}.npy" not in npz.namelist()]
        if missing:
            raise ValueError(f"it lacks {', '.join(missing)}")
        # Whole members are read first, so that the zip's CRC is checked before any header is believed.
        return [np.lib.format.read_array(io.BytesIO(npz.read(f"{key}.npy")), allow_pickle=False) for key in _NPZ_KEYS]


def _read_idx(file: Path) -> np.ndarray:
    """An idx file is two zero bytes, a type (8 for uint8), the rank, a big-endian int32 per axis, then the values."""
    import gzip

    data = file.read_bytes()
    with _reporting_damage(file):
        if data.startswith(b"\x1f\x8b"):  # Not by suffix: browsers unpack downloads and keep their names.
            data = gzip.decompress(data)
        if data[:4] not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
            raise ValueError(f"an idx file of images or labels does not start with {data[:4]!r}")
        start = 4 + 4 * data[3]
        shape = [int.from_bytes(data[i : i + 4], "big") for i in range(4, start, 4)]
        if len(data) != start + math.prod(shape):
            raise ValueError(f"its header promises {start + math.prod(shape)} bytes, and there are {len(data)}")
        return np.frombuffer(data, np.uint8, offset=start).reshape(shape).copy()  # The copy is writable.
