"""HDF5, read with suspicion and written with checksums."""

import contextlib
import functools
import io
import itertools
import math
import posixpath
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

from layerkit.formats.bounds import check_contents, limits
from layerkit.formats.contents import Damaged, StoredArray

SIGNATURE = b"\x89HDF\r\n\x1a\n"
HEADER_BYTES = 100  # at most. HDF5 learns a file's length there, so it cannot tell that a shorter one was cut
# Deflate, shuffle, Fletcher-32, szip and LZF. For any other, HDF5 would go looking for a plugin to load.
_BUILT_IN_FILTERS = (1, 2, 3, 4, 32000)
_CHUNK_BYTES = 2**20


@contextlib.contextmanager
def _reporting_damage(what: str) -> Iterator[None]:
    try:
        yield
    except (OSError, KeyError, RuntimeError, TypeError, OverflowError, UnicodeError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        problem = "truncated" if "truncated" in str(error) else "damaged"
        raise Damaged(f"it is a {problem} HDF5 file: {what} cannot be read, or fails its checksum ({error})") from None


class Hdf5File:
    """The groups and arrays of a file by their paths. All is vetted on opening, and no link is ever followed."""

    def __init__(self, file: IO[bytes], size_on_disk: int) -> None:
        import h5py

        self.groups: dict[str, Any] = {}
        self.arrays: dict[str, StoredArray] = {}
        self._declared_bytes, self._size_on_disk = 0, size_on_disk
        self._seen: set[Any] = set()
        with _reporting_damage("its index"):
            self._file = h5py.File(file, "r")
            try:
                self._visit(self._file, "", 1)
            except BaseException:
                self.close()
                raise

    def close(self) -> None:
        self._file.close()

    def _visit(self, group: Any, path: str, depth: int) -> None:
        import h5py

        limits.check("max_depth", "the nesting of groups", depth)
        if group.id in self._seen:
            raise ValueError(f"the group {path!r} is a hard link to another, and links are refused")
        self._seen.add(group.id)
        self.groups[path] = group
        for name in group:
            limits.check("max_objects", "the number of groups and arrays", len(self.groups) + len(self.arrays) + 1)
            # Keras 2.15 on Windows joined paths with backslashes.
            inner = posixpath.join(path, name.replace("\\", "/"))
            link = group.id.links.get_info(name.encode()).type
            if link != h5py.h5l.TYPE_HARD:
                kind = "a soft link" if link == h5py.h5l.TYPE_SOFT else "an external link"
                raise ValueError(f"{inner!r} is {kind}, and links are refused: they can read from elsewhere")
            child = group[name]
            if isinstance(child, h5py.Group):
                self._visit(child, inner, depth + 1)
            elif isinstance(child, h5py.Dataset):
                self.arrays[inner] = self._vet(child, inner)

    def _vet(self, dataset: Any, path: str) -> StoredArray:
        if dataset.is_virtual or dataset.external:
            kind = "virtual" if dataset.is_virtual else "external"
            raise ValueError(f"the array {path!r} uses {kind} storage, which is refused: it can read other files")
        properties = dataset.id.get_create_plist()
        for index in range(properties.get_nfilters()):
            if (code := properties.get_filter(index)[0]) not in _BUILT_IN_FILTERS:
                raise ValueError(f"the array {path!r} needs HDF5 filter plugin {code}, and plugins are refused")
        shape = dataset.shape or ()
        self._declared_bytes += max(math.prod(shape), math.prod(dataset.chunks or ())) * dataset.dtype.itemsize
        check_contents(self._declared_bytes, self._size_on_disk)
        return StoredArray(path, shape, dataset.dtype, functools.partial(_read, dataset, path))

    def attribute(self, path: str, name: str) -> Any:
        """A group's attribute as plain data, with text decoded, or None."""
        with _reporting_damage(f"the attribute {name!r}"):
            attributes = self.groups[path].attrs
            if name not in attributes:
                return None
            stored = attributes.get_id(name)
            size = math.prod(stored.shape or ()) * stored.dtype.itemsize
            limits.check("max_config_bytes", f"the size in bytes of the attribute {name!r}", size)
            value = attributes[name]
            value = value.tolist() if isinstance(value, (np.ndarray, np.generic)) else value
            return [_decoded(each) for each in value] if isinstance(value, list) else _decoded(value)

    def names(self, path: str, name: str) -> list[str] | None:
        """A list of names, which Keras splits over `name0`, `name1`, ... when it is long."""
        pieces = [self.attribute(path, name)]
        if pieces == [None]:
            numbered = (self.attribute(path, f"{name}{index}") for index in itertools.count())
            pieces = list(itertools.takewhile(lambda piece: piece is not None, numbered))
        if not all(isinstance(piece, list) and all(isinstance(each, str) for each in piece) for piece in pieces):
            raise ValueError(f"expected the attribute {name!r} of {path or '/'!r} to be a list of names")
        return [each for piece in pieces for each in piece] if pieces else None

    def array(self, path: str, name: str) -> StoredArray:
        """The array that a group lists under a name, which may be absolute."""
        location = posixpath.normpath(posixpath.join(path, name.replace("\\", "/"))).lstrip("/")
        if location not in self.arrays:
            raise ValueError(f"it lists an array {location!r} that it does not hold")
        return self.arrays[location]._replace(name=name)


def _decoded(value: Any) -> Any:
    return value.decode() if isinstance(value, bytes) else value


def _read(dataset: Any, path: str) -> np.ndarray:
    with _reporting_damage(f"the array {path!r}"):
        if dataset.shape is None or (dataset.size and not _is_written(dataset)):
            raise ValueError(f"the array {path!r} is declared, but its values were never written")
        if dataset.dtype.itemsize == 2 and _decoded(dataset.attrs.get("dtype")) == "bfloat16":
            return (np.asarray(dataset[()]).view("<u2").astype(np.uint32) << 16).view(np.float32)
        if dataset.dtype.kind not in "biufS":
            raise ValueError(f"expected numbers in the array {path!r}, got the type {dataset.dtype}")
        return np.asarray(dataset[()])


def _is_written(dataset: Any) -> bool:
    """HDF5 reads what is missing as zeros."""
    if dataset.chunks is None:
        return bool(dataset.id.get_storage_size())
    needed = math.prod(-(-size // chunk) for size, chunk in zip(dataset.shape, dataset.chunks, strict=True))
    return bool(dataset.id.get_num_chunks() >= needed)


def encode(attributes: Mapping[str, Mapping[str, Any]], arrays: Mapping[str, np.ndarray]) -> memoryview:
    """The bytes of a file with these groups, given with their attributes, and these arrays.

    It is made in memory because HDF5 cannot recover from a failed write. The format of HDF5 1.10, with strings of
    fixed length, puts a checksum on everything that is not an array.
    """
    import h5py

    buffer = io.BytesIO()
    with h5py.File(buffer, "w", libver=("v110", "v110")) as file:
        for path, values in attributes.items():
            group = file.require_group(path or "/")
            for name, value in values.items():
                is_text = isinstance(value, (str, list))
                group.attrs[name] = np.char.encode(np.array(value, str), "utf-8").astype("S") if is_text else value
        for path, array in arrays.items():
            if array.ndim and array.size:
                file.create_dataset(path, data=array, chunks=_chunks(array), fletcher32=True)
            else:
                _write_compact(file, path, array)
    return buffer.getbuffer()


def _write_compact(file: Any, path: str, array: np.ndarray) -> None:
    """A scalar cannot have a filter. Stored in its header, it is under the header's checksum."""
    import h5py

    # `create_dataset` ignores these properties for a scalar.
    properties = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    properties.set_layout(h5py.h5d.COMPACT)
    properties.set_obj_track_times(False)
    space = h5py.h5s.create_simple(array.shape) if array.ndim else h5py.h5s.create(h5py.h5s.SCALAR)
    dataset = h5py.Dataset(h5py.h5d.create(file.id, None, h5py.h5t.py_create(array.dtype, True), space, properties))
    dataset[()] = array
    file[path] = dataset


def _chunks(array: np.ndarray) -> tuple[int, ...]:
    """Runs of neighbouring elements, of even size and at most `_CHUNK_BYTES`."""
    room, chunks = max(_CHUNK_BYTES // array.itemsize, 1), []
    for size in reversed(array.shape):
        pieces = -(-size // room)
        chunks.append(-(-size // pieces))
        room = max(room // size, 1)
    return tuple(reversed(chunks))
