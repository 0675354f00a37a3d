"""A sequence of elements that can be read many times, with the methods of tf.data."""

import functools
import itertools
import math
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from layerkit._common import checks, nest
from layerkit._common.seeds import new_seed
from layerkit.data import background, elements, orders, texts, tf_twins
from layerkit.data.arrays import count_samples, take
from layerkit.data.elements import INFINITE_CARDINALITY as ENDLESS
from layerkit.data.elements import UNKNOWN_CARDINALITY as UNKNOWN
from layerkit.data.elements import leaves
from layerkit.data.orders import FIRST, LISTED, Lap, Shuffle, View
from layerkit.ops.basic.core import as_tensor

AUTOTUNE = -1

# From a lap, and how many elements to skip, to the rest of them.
Reader = Callable[[Lap, int], Iterable[Any]]
# From the numbers of some samples to their batch.
Loader = Callable[[np.ndarray], Any]


def _integer(argument: str, value: Any, minimum: int = 1) -> int:
    """Scripts work counts out from `cardinality`, and so may have tensors."""
    return checks.integer(argument, np.asarray(value)[()] if hasattr(value, "__array__") else value, minimum)


def _skipping(read: Callable[[Lap], Iterable[Any]]) -> Reader:
    """For elements that can be skipped only by making them."""
    return lambda lap, start: itertools.islice(read(lap), start, None)


def _ours(dataset: Any, method: str) -> "Dataset":
    if isinstance(dataset, Dataset):
        return dataset
    if not isinstance(dataset, tf_twins.dataset_class() or ()):
        raise ValueError(f"{method} expects a dataset, got {type(dataset).__name__}")
    read = _skipping(lambda _: (elements.as_element(each, "the dataset's element") for each in dataset))
    return Dataset(read, int(dataset.cardinality()))


class _Pass(map):
    """An iterator with the methods of TensorFlow's."""

    next = get_next = map.__next__


class Dataset:
    """A pipeline with the meaning of `tf.data.Dataset`, in plain Python. Each method returns a new one.

    The loaders of `utils` return one, and `from_tensor_slices`, `from_generator`, `list_files` and their kin make one.
    Iterating gives tensors.

    Args:
        entries: For those functions alone: what gives the elements of one pass.
        length: Their number, as `cardinality` gives it.

    Examples:
        >>> from layerkit.data import Dataset
        >>> [batch.tolist() for batch in Dataset.range(9).filter(lambda n: n % 3 > 0).map(lambda n: n * n).batch(4)]
        [[1, 4, 16, 25], [49, 64]]
    """

    class_names: list[str] | None = None
    _class_folders: list[str] | None = None  # the names, where they decide the labels
    _load: Loader | None = None  # with one, `_entries` gives just samples' numbers, which are cheap to shuffle
    _shuffles: tuple[View, ...] = ()  # those that give each pass a new order
    _is_batched = False

    def __init__(self, entries: Reader, length: int) -> None:
        self._entries, self._length = entries, length
        if tf_dataset := tf_twins.dataset_class():
            tf_dataset.register(Dataset)  # its `zip` asks for instances

    def _read(self, lap: Lap, start: int) -> Iterable[Any]:
        if (load := self._load) is None:
            return self._entries(lap, start)
        return (leaves(lambda array: array[0, ...], load(np.array([row]))) for row in self._entries(lap, start))

    def _derive(self, entries: Reader, length: int | None = None, **changes: Any) -> "Dataset":
        result = Dataset(entries, self._length if length is None else length)
        inherited = "class_names", "_class_folders", "_shuffles", "_is_batched"
        vars(result).update({name: getattr(self, name) for name in inherited} | changes)
        return result

    # Making one.

    @staticmethod
    def _of_samples(load: Loader, count: int, batch_size: int | None = None, seed: int | None = None) -> "Dataset":
        """`load` gives the batch for some of the numbers below `count`. With a `seed`, each lap has a new order."""

        def entries(lap: Lap, start: int) -> Iterable[Any]:
            if seed is None or lap == LISTED:
                return range(start, count)
            return np.random.default_rng((seed, *lap)).permutation(count)[start:]

        samples = Dataset(entries, count)
        samples._load, samples._shuffles = load, () if seed is None else (View(Shuffle()),)
        return samples if batch_size is None else samples.batch(batch_size)

    @staticmethod
    def from_tensor_slices(tensors: Any) -> "Dataset":
        """The rows of an array, or of a tuple or dict of arrays. Those on disk are read as they are needed."""
        whole = elements.as_element(tensors, "tensors", lazily=True), None, None
        return Dataset._of_samples(lambda rows: take(whole, rows)[0], count_samples(whole, may_be_empty=True))

    @staticmethod
    def from_tensors(tensors: Any) -> "Dataset":
        """Just one element."""
        only = [elements.as_element(tensors, "tensors")]
        return Dataset(lambda _, start: only[start:], 1)

    @staticmethod
    def from_generator(
        generator: Callable[..., Iterable[Any]],
        output_types: Any = None,
        output_shapes: Any = None,
        args: Sequence[Any] | None = None,
        output_signature: Any = None,
    ) -> "Dataset":
        """What `generator(*args)` yields, called anew for each pass. Types and shapes need not be declared."""
        if not callable(generator):
            raise ValueError(f"generator must be a function, so that each pass can call it, got {generator!r:.100}")
        if output_signature is not None:
            output_types = nest.map_leaves(lambda spec: spec.dtype, output_signature)
            output_shapes = nest.map_leaves(lambda spec: spec.shape, output_signature)

        def read(_: Lap) -> Iterator[Any]:
            for item in generator(*(() if args is None else args)):
                if output_types is None:
                    yield elements.as_result(item, "the generator's item")
                else:
                    yield elements.conformed(item, output_types, output_shapes)

        return Dataset(_skipping(read), UNKNOWN)

    @staticmethod
    def range(*args: int, output_type: Any = "int64") -> "Dataset":
        """The numbers of Python's `range`."""
        span, dtype = range(*args), np.dtype(getattr(output_type, "name", output_type))
        return Dataset._of_samples(lambda rows: (span.start + rows * span.step).astype(dtype), len(span))

    @staticmethod
    def list_files(file_pattern: Any, shuffle: bool | None = None, seed: int | None = None) -> "Dataset":
        """The paths that match a pattern such as "cats/*.jpg", or a list of them. By default, shuffled."""
        import glob

        patterns = [file_pattern] if isinstance(file_pattern, (str, os.PathLike)) else file_pattern
        if not (paths := sorted({path for pattern in patterns for path in glob.glob(os.fspath(pattern))})):
            raise ValueError(f"No file matches {file_pattern!r}")
        listed = Dataset.from_tensor_slices(paths)
        return listed.shuffle(len(paths), seed) if shuffle or shuffle is None else listed

    def zip(*args: Any, datasets: Any = None) -> "Dataset":
        """Elements side by side until the shortest ends: `Dataset.zip(a, b)`, `a.zip(b)`, or a dict of them."""
        given = datasets if datasets is not None else args[0] if len(args) == 1 else args
        given = tuple(given) if isinstance(given, list) else given
        parts = [_ours(part, "zip") for part in nest.flatten(given) or [given]]

        def read(lap: Lap, start: int) -> Iterator[Any]:
            for row in zip(*(part._read(lap, start) for part in parts), strict=False):
                yield nest.pack_like(given, row)

        length = min((part._length for part in parts if part._length != ENDLESS), default=ENDLESS)
        shuffles = tuple(each for part in parts for each in part._shuffles)
        return parts[0]._derive(read, length, _shuffles=shuffles, _class_folders=None)

    # Reading one.

    def _pass(self) -> Iterator[Any]:
        lap = orders.for_iterating(self._shuffles)

        def note_end() -> None:
            for each in self._shuffles:
                each.seen.add(lap)

        for count, element in enumerate(self._read(lap, 0), 1):
            if count == self._length:  # a reader that knows the length need not ask for more
                note_end()
            yield element
        note_end()

    def __iter__(self) -> Iterator[Any]:
        return _Pass(functools.partial(leaves, as_tensor), self._pass())

    def as_numpy_iterator(self) -> Iterator[Any]:
        """The elements as NumPy arrays and scalars."""
        return _Pass(functools.partial(leaves, lambda array: np.array(array)[()]), self._pass())

    def cardinality(self) -> int:
        """The number of elements: -1 if there is no end, and -2 if it is not known."""
        return elements.Cardinality(self._length)

    @functools.cached_property
    def element_spec(self) -> Any:
        """The `shape` and `dtype` of each part of an element, as the first few show them."""
        return tf_twins.specs(list(itertools.islice(self._read(FIRST, 0), 4)), self._is_batched)

    def __len__(self) -> int:
        if self._length < 0:
            raise TypeError(f"The dataset's length is {'infinite' if self._length == ENDLESS else 'unknown'}")
        return self._length

    def __bool__(self) -> bool:
        return True

    def __repr__(self) -> str:
        return f"<Dataset cardinality={self._length}, class_names={self.class_names}>"

    def _twin(self) -> Any:
        """Each counts its own passes, so that those which TensorFlow zips together are in step."""
        laps = itertools.count()
        twin = tf_twins.twin(lambda: self._read((next(laps),), 0), self.element_spec, self._length)
        vars(self).setdefault("_twins", []).append(twin)  # its generator must outlive what is made of it
        return twin

    def __getattr__(self, name: str) -> Any:
        """The rest of tf.data, where the program has imported TensorFlow."""
        is_theirs = hasattr(tf_dataset := tf_twins.dataset_class(), name) or name in ("_graph_attr", "_options_attr")
        if tf_dataset and is_theirs and not name.startswith("__"):
            return getattr(self._twin(), name)
        raise AttributeError(f"Dataset has no attribute {name!r}")

    # Changing the elements.

    def apply(self, transformation_func: Callable[["Dataset"], Any]) -> Any:
        """`transformation_func(self)`, for a chain of calls."""
        return transformation_func(self)

    def map(
        self, map_func: Callable[..., Any], num_parallel_calls: int | None = None, deterministic: bool | None = None
    ) -> "Dataset":
        """Calls a function on each element's tensors, as `map_func(x, y)`. The order is always kept.

        A number above 1 asks for that many threads. With `AUTOTUNE` there is one, so that random draws repeat.
        """
        workers = 1 if num_parallel_calls in (None, AUTOTUNE) else _integer("num_parallel_calls", num_parallel_calls)

        def apply(element: Any) -> Any:
            result = elements.call(map_func, element)
            return elements.as_result(tuple(result) if isinstance(result, list) else result, "the result of map")

        return self._derive(lambda lap, start: background.pooled(apply, self._read(lap, start), workers))

    def flat_map(self, map_func: Callable[..., "Dataset"]) -> "Dataset":
        """The elements of the dataset that the function makes of each element."""

        def read(lap: Lap) -> Iterator[Any]:
            for element in self._read(lap, 0):
                yield from _ours(elements.call(map_func, element), "flat_map")._read(lap, 0)

        return self._derive(_skipping(read), UNKNOWN, _is_batched=False)

    def filter(self, predicate: Callable[..., Any]) -> "Dataset":
        """The elements for which `predicate(x, y)` is true."""

        def read(lap: Lap) -> Iterator[Any]:
            for element in self._read(lap, 0):
                if (verdict := np.asarray(elements.call(predicate, element))).dtype != bool or verdict.ndim:
                    raise ValueError(
                        f"filter's predicate must give one boolean, got {verdict.dtype} of shape {verdict.shape}."
                        " To choose among the samples of batches, call unbatch first"
                    )
                if verdict:
                    yield element

        return self._derive(_skipping(read), UNKNOWN)

    def enumerate(self, start: int = 0) -> "Dataset":
        """Pairs `(number, element)`."""
        return self._derive(
            lambda lap, first: ((np.array(n), each) for n, each in enumerate(self._read(lap, first), start + first))
        )

    def _grouped(self, read: Reader, join: Callable[[list[Any]], Any], batch_size: int, is_exact: bool) -> "Dataset":
        size = _integer("batch_size", batch_size)

        def batches(lap: Lap, start: int) -> Iterator[Any]:
            remaining = iter(read(lap, start * size))
            while len(group := list(itertools.islice(remaining, size))) >= (size if is_exact else 1):
                yield join(group)

        length = None if self._length < 0 else (math.floor if is_exact else math.ceil)(self._length / size)
        return self._derive(batches, length, _is_batched=True)

    def batch(
        self,
        batch_size: int,
        drop_remainder: bool = False,
        num_parallel_calls: int | None = None,
        deterministic: bool | None = None,
    ) -> "Dataset":
        """Stacks consecutive elements. The last two arguments change nothing."""
        load = self._load
        join = elements.stacked if load is None else lambda rows: load(np.array(rows))
        return self._grouped(self._entries, join, batch_size, drop_remainder)

    def padded_batch(
        self, batch_size: int, padded_shapes: Any = None, padding_values: Any = None, drop_remainder: bool = False
    ) -> "Dataset":
        """Stacks elements of different sizes, filled up with zeros to `padded_shapes` or to the batch's largest."""
        join = functools.partial(elements.padded, shapes=padded_shapes, values=padding_values)
        return self._grouped(self._read, join, batch_size, drop_remainder)

    def unbatch(self) -> "Dataset":
        """The samples of each batch, one by one."""

        def samples(lap: Lap) -> Iterator[Any]:
            for batch in self._read(lap, 0):
                for row in range(count_samples((batch, None, None), may_be_empty=True)):
                    yield leaves(lambda array: array[row, ...], batch)  # noqa: B023 (called at once)

        return self._derive(_skipping(samples), ENDLESS if self._length == ENDLESS else UNKNOWN, _is_batched=False)

    # Choosing and ordering them.

    def _reorder(self, entries: Reader, length: int | None = None, **changes: Any) -> "Dataset":
        return self._derive(entries, length, _load=self._load, **changes)

    def take(self, count: int) -> "Dataset":
        """The first `count` elements, or with -1 all. Once `skip` is called too, they are the same in each pass."""
        if (count := _integer("count", count, -1)) == -1:
            return self._reorder(self._entries)
        length = UNKNOWN if self._length == UNKNOWN else count if self._length < 0 else min(count, self._length)

        def head(lap: Lap, start: int) -> Iterable[Any]:
            entries = self._entries(orders.for_taking(self._shuffles, count, lap), start)
            return itertools.islice(entries, max(count - start, 0))

        return self._reorder(head, length, _shuffles=tuple(View(view.shuffle, True) for view in self._shuffles))

    def skip(self, count: int) -> "Dataset":
        """All but the elements of `take(count)`, with which it never shares one. So its order is fixed."""
        if (count := _integer("count", count, -1)) == -1:
            return self.take(0)
        length = self._length if self._length < 0 else max(self._length - count, 0)
        lap = orders.for_skipping(self._shuffles, count)
        return self._reorder(lambda _, start: self._entries(lap, start + count), length, _shuffles=())

    def shuffle(self, buffer_size: int, seed: int | None = None, reshuffle_each_iteration: bool = True) -> "Dataset":
        """Draws each element from the next `buffer_size`. Where the elements are batches, they stay whole."""
        is_whole = self._length == UNKNOWN == _integer("buffer_size", buffer_size, UNKNOWN)  # given `cardinality()`
        size = None if is_whole else _integer("buffer_size", buffer_size)
        entropy = new_seed() if seed is None else _integer("seed", seed, 0)
        is_new_each_time = reshuffle_each_iteration is None or reshuffle_each_iteration

        def shuffled(lap: Lap) -> Iterator[Any]:
            # The 1 keeps these draws apart from those of a loader that has the same seed.
            generator = np.random.default_rng((1, entropy, *(lap if is_new_each_time else ())))
            remaining = iter(self._entries(lap, 0))
            buffer = list(itertools.islice(remaining, size))
            while buffer:
                index = generator.integers(len(buffer))
                buffer[index], buffer[-1] = buffer[-1], buffer[index]
                yield buffer.pop()
                buffer.extend(itertools.islice(remaining, 1))

        return self._reorder(
            _skipping(shuffled), _shuffles=self._shuffles + (View(Shuffle()),) * bool(is_new_each_time)
        )

    def repeat(self, count: int | None = None) -> "Dataset":
        """`count` passes, or with None passes without end."""
        passes = None if count in (None, -1) else _integer("count", count, 0)

        def repeated(lap: Lap, start: int = 0) -> Iterator[Any]:
            first, start = divmod(start, abs(self._length))
            for index in itertools.count(first) if passes is None else range(first, passes):
                is_empty = True
                for entry in self._entries((*lap, index), start if index == first else 0):
                    is_empty = False
                    yield entry
                if is_empty:
                    return

        if 0 in (passes, self._length):
            return self.take(0)
        length = ENDLESS if passes is None else None if self._length < 0 else self._length * passes
        return self._reorder(_skipping(repeated) if self._length < 0 else repeated, length)

    def concatenate(self, dataset: "Dataset") -> "Dataset":
        """These elements, and then those of another."""
        check_same_classes(self, dataset := _ours(dataset, "concatenate"))
        lengths = self._length, dataset._length
        length = ENDLESS if ENDLESS in lengths else UNKNOWN if UNKNOWN in lengths else sum(lengths)
        both = _skipping(lambda lap: (each for part in (self, dataset) for each in part._read(lap, 0)))
        return self._derive(both, length, _shuffles=self._shuffles + dataset._shuffles)

    # Having them ready.

    def cache(self, filename: Any = "") -> "Dataset":
        """Keeps the elements once a whole pass has been made. Their order is fixed from then on.

        With a `filename` they are kept on the disk of its folder, until the program ends.
        """
        folder = Path(filename).parent if filename else None
        if folder is not None:
            folder.mkdir(parents=True, exist_ok=True)
        kept: list[elements.Shelf] = []

        def filling(_: Lap) -> Iterator[Any]:
            shelf = elements.Shelf(folder)
            for element in self._read(orders.first(self._shuffles), 0):
                shelf.add(element)
                if len(shelf) == self._length:  # a reader that knows the length need not ask for more
                    kept[:] = [shelf]
                yield element
            kept[:] = [shelf]

        return self._derive(
            lambda lap, start: kept[0].read(start) if kept else _skipping(filling)(lap, start), _shuffles=()
        )

    def prefetch(self, buffer_size: int = AUTOTUNE) -> "Dataset":
        """Has a thread keep elements ready, for a loop of your own. `fit` does so anyway. `AUTOTUNE` means 2."""
        depth = max(_integer("buffer_size", buffer_size, AUTOTUNE), 0) or 2
        return self._derive(lambda lap, start: background.prefetched((e for e in self._read(lap, start)), depth))


class TextLineDataset(Dataset):
    """The lines of text files, without their ends. Only a few are in memory at a time.

    Args:
        filenames: A path, or a list or a dataset of them.
        encoding: That of the files, if it is not UTF-8.

    Examples:
        >>> import pathlib, layerkit
        >>> _ = pathlib.Path("a.txt").write_text("name\\nup\\ndown\\n")
        >>> list(layerkit.data.TextLineDataset("a.txt").skip(1).as_numpy_iterator())
        ['up', 'down']
    """

    def __init__(self, filenames: Any, *, encoding: str | None = None) -> None:
        name = texts.checked_encoding(encoding)
        if not isinstance(filenames, Dataset):
            filenames = Dataset.from_tensor_slices([os.fsdecode(each) for each in np.ravel(np.asarray(filenames))])

        def lines(lap: Lap) -> Iterator[Any]:
            for path in filenames._read(lap, 0):
                with texts.opened(os.fsdecode(path.item()), name) as file:
                    for line in file:
                        yield np.array(line.removesuffix("\n"), object)

        super().__init__(_skipping(lines), UNKNOWN)
        self._shuffles = filenames._shuffles


def check_same_classes(first: object, second: object) -> None:
    """Raises if two loaders' datasets give a class different numbers, as when one lacks a folder."""
    if isinstance(first, Dataset) and isinstance(second, Dataset):
        ours, theirs = first._class_folders or [], second._class_folders or []
        if (name := next((n for n in ours if n in theirs and ours.index(n) != theirs.index(n)), None)) is not None:
            raise ValueError(
                f"The class {name!r} has the label {ours.index(name)} in one dataset and {theirs.index(name)} in the"
                " other. Give both the same class folders, even if some are empty, and the same class_names"
            )
