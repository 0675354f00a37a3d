"""Writing a file whole or not at all."""

import contextlib
import io
import os
import stat
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import BinaryIO, TypeVar

T = TypeVar("T")
_IS_WINDOWS = os.name == "nt"
_PAUSES = (0.01, 0.03, 0.1, 0.3, 0.6, 1.0)  # in seconds, while another program holds a file open


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file beside `path`, which takes its place once the block has ended and the data is on the disk."""
    # Only a link is resolved, since on Windows that fails for some drives and some long paths.
    target = Path(os.path.realpath(path)) if os.path.islink(path) else Path(path).absolute()
    if target.exists() and not target.is_file():
        kind = IsADirectoryError if target.is_dir() else OSError
        raise kind(f"Cannot save to {path}: it exists and is not a regular file")
    draft = _of_any_length(target.with_name(f".{target.name[:50]}.{os.urandom(6).hex()}.tmp"))
    try:
        with open(draft, "xb") as file:
            if target.exists():
                os.chmod(draft, stat.S_IMODE(target.stat().st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        replace(draft, target)
    except BaseException as error:
        with contextlib.suppress(OSError):
            if _IS_WINDOWS:  # which deletes no read-only file
                draft.chmod(stat.S_IWRITE)
            draft.unlink()
        if isinstance(error, OSError) and error.errno:
            raise OSError(error.errno, f"Could not save: {error.strerror}", str(path)) from error
        raise
    _sync_folder(target.parent)


def _patiently(action: Callable[[], T]) -> T:
    for pause in _PAUSES if _IS_WINDOWS else ():
        with contextlib.suppress(PermissionError):
            return action()
        time.sleep(pause)
    return action()


def replace(source: Path, target: Path) -> None:
    """`os.replace`. Windows refuses it while either file is open, as in a virus scanner for a moment."""
    try:
        _patiently(lambda: os.replace(source, target))
    except PermissionError as error:
        if not _IS_WINDOWS:
            raise
        reason = "the file is read-only, or a program has it open. Close it there, or choose another name"
        raise PermissionError(error.errno, reason, str(target)) from error


def open_to_read(path: Path) -> io.BufferedReader:
    """Windows refuses to open a file at the moment when it is being replaced."""
    return _patiently(lambda: path.open("rb"))


def _of_any_length(path: Path) -> Path:
    """The path, spelt so that Windows's limit of 260 characters spares a draft whose target is within it."""
    if not _IS_WINDOWS or (text := os.path.abspath(path)).startswith("\\\\?\\"):
        return path
    return Path(rf"\\?\UNC{text[1:]}" if text.startswith("\\\\") else rf"\\?\{text}")


def _sync_folder(folder: Path) -> None:
    """Makes the renaming last, on the systems that let a folder be opened."""
    with contextlib.suppress(OSError):
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
