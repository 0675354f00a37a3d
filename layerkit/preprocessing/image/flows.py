"""Where `ImageDataGenerator`'s images come from: an array, class folders, or the files that a table names."""

import os
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np

from layerkit._common.names import check_choice
from layerkit._common.settings import standardize_data_format, standardize_dtype
from layerkit.distribution import ranks
from layerkit.preprocessing.image.iterator import Iterator
from layerkit.utils import folders, images

_CLASS_MODES = ("categorical", "binary", "sparse")


class Augmenting(Protocol):
    _validation_split: float

    def get_random_transform(self, img_shape: Sequence[int], seed: Any = None) -> dict[str, Any]: ...
    def apply_transform(self, x: Any, transform_parameters: dict[str, Any]) -> np.ndarray: ...
    def standardize(self, x: Any) -> np.ndarray: ...


def _subset(generator: Augmenting | None, subset: str | None, count: int) -> slice:
    """As in Keras, the first samples are for validation."""
    if subset is None:
        return slice(None)
    cut = int(count * generator._validation_split) if generator else 0
    return slice(cut, None) if check_choice("subset", subset, ("training", "validation")) == "training" else slice(cut)


class _Flow(Iterator):
    """Batches of images that an `ImageDataGenerator` has changed.

    Args:
        image_data_generator: What changes each image, or None.
        subset: "training" or "validation", with the generator's `validation_split`.
        data_format: Where the channels are.
        dtype: The type of the images.
        save_to_dir: A folder in which to keep a copy of every image that is made.
        save_prefix: How the names of those files begin.
        save_format: Their format.
    """

    def __init__(
        self,
        n: int,
        image_data_generator: Augmenting | None,
        batch_size: int,
        shuffle: bool,
        seed: int | None,
        subset: str | None,
        *,
        data_format: str | None = None,
        dtype: Any = None,
        save_to_dir: Any = None,
        save_prefix: str = "",
        save_format: str = "png",
        **kwargs: Any,
    ) -> None:
        if not n:
            advice = f" for subset={subset!r}. Check ImageDataGenerator's validation_split" if subset else ""
            raise ValueError(f"There are no images{advice}")
        super().__init__(n, batch_size, shuffle, seed, **kwargs)
        self.samples, self.image_data_generator, self.subset = n, image_data_generator, subset
        self.data_format, self.dtype = standardize_data_format(data_format), standardize_dtype(dtype)
        self.save_to_dir, self.save_prefix, self.save_format = save_to_dir, save_prefix, save_format

    def _image(self, row: int) -> np.ndarray:
        raise NotImplementedError

    def _images(self, rows: np.ndarray) -> np.ndarray:
        made = []
        for row in rows.tolist():
            x, random = np.array(self._image(row), self.dtype), self._random_for(row)
            if (generator := self.image_data_generator) is not None:
                x = generator.standardize(generator.apply_transform(x, generator.get_random_transform(x.shape, random)))
            made.append(x)
            if self.save_to_dir:
                name = f"{self.save_prefix}_{row}_{random.integers(10**9)}.{self.save_format}"
                images.save_img(os.path.join(self.save_to_dir, name), x, self.data_format)
        return np.array(made, self.dtype)


def _batch(x: Any, y: Any, weights: np.ndarray | None, rows: np.ndarray) -> Any:
    return x if y is None else (x, y) if weights is None else (x, y, weights[rows])


class NumpyArrayIterator(_Flow):
    """What `ImageDataGenerator.flow` returns.

    Args:
        x: Images with four axes, or a pair of those and other inputs, which are passed on unchanged.
        y: Their targets, or None.
        sample_weight: A weight for each image.
        ignore_class_split: Whether the two subsets may have different classes.

    Examples:
        >>> from layerkit.preprocessing.image import NumpyArrayIterator
        >>> NumpyArrayIterator(np.zeros((3, 4, 4, 1)), [7, 8, 9], None, batch_size=2)[0][1].tolist()
        [7, 8]
    """

    def __init__(
        self,
        x: Any,
        y: Any,
        image_data_generator: Augmenting | None,
        batch_size: int = 32,
        shuffle: bool = False,
        sample_weight: Any = None,
        seed: int | None = None,
        *,
        subset: str | None = None,
        ignore_class_split: bool = False,
        **kwargs: Any,
    ) -> None:
        others = []
        if isinstance(x, (list, tuple)) and len(x) == 2 and np.ndim(x[0]) == 4:
            x, others = x[0], x[1] if isinstance(x[1], list) else [x[1]]
        x, y, sample_weight, *others = (a if a is None else np.asarray(a) for a in (x, y, sample_weight, *others))
        if x.ndim != 4:
            raise ValueError(f"x must be images with 4 axes, one of them for the channels, got the shape {x.shape}")
        for name, array in (("y", y), ("sample_weight", sample_weight), *(("each input", each) for each in others)):
            if array is not None and len(array) != len(x):
                raise ValueError(f"{name} must have a row for each of {len(x)} images, got {len(array)}")
        if subset and y is not None and not ignore_class_split:
            _check_split(y, _subset(image_data_generator, "validation", len(x)).stop)
        rows = _subset(image_data_generator, subset, len(x))
        chosen: list[Any] = [array if array is None else array[rows] for array in (x, y, sample_weight, *others)]
        self.x, self.y, self.sample_weight, *self.x_misc = chosen
        super().__init__(len(self.x), image_data_generator, batch_size, shuffle, seed, subset, **kwargs)

    def _image(self, row: int) -> np.ndarray:
        return self.x[row]

    def _get_batches_of_transformed_samples(self, index_array: np.ndarray) -> Any:
        x = self._images(index_array)
        inputs = (x, *(each[index_array] for each in self.x_misc)) if self.x_misc else x
        return _batch(inputs, None if self.y is None else self.y[index_array], self.sample_weight, index_array)


def _check_split(y: np.ndarray, cut: int) -> None:
    if y.ndim > 2 or not cut or (y.dtype.kind == "f" and (y % 1).any()):
        return
    labels = y.argmax(1) if y.ndim == 2 and y.shape[1] > 1 else y.ravel()
    if set(labels[:cut].tolist()) != set(labels[cut:].tolist()):
        raise ValueError(
            "validation_split takes the first images, and they do not have the same classes as the rest."
            " Shuffle the data first, or pass ignore_class_split=True"
        )


class _FileFlow(_Flow):
    """Images that are read from files.

    Args:
        target_size: The height and width to which each image is resized.
        color_mode: "rgb", "rgba" or "grayscale".
        classes: The names of the classes to take, in the order of their numbers. By default all, sorted.
        interpolation: How to resize, as for `utils.load_img`.
        keep_aspect_ratio: Whether to crop to the centre before resizing.
    """

    classes: Any
    labels: Any
    sample_weight: np.ndarray | None = None

    def __init__(
        self,
        target_size: Sequence[int],
        color_mode: str,
        class_mode: str | None,
        *args: Any,
        interpolation: str = "nearest",
        keep_aspect_ratio: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(len(self.filepaths), *args, **kwargs)
        self.target_size, self.class_mode = tuple(target_size)[:2], class_mode
        self.color_mode = check_choice("color_mode", color_mode, images.COLOR_MODES)
        self.interpolation, self.keep_aspect_ratio = interpolation, keep_aspect_ratio
        channels, is_last = len(images.COLOR_MODES[color_mode]), self.data_format == "channels_last"
        self.image_shape = (*self.target_size, channels) if is_last else (channels, *self.target_size)
        if class_mode == "binary" and self.num_classes > 2:
            raise ValueError(f"class_mode='binary' needs 2 classes, got {self.num_classes}: {list(self.class_indices)}")
        ranks.say(
            f"Found {self.n} images" + (f" belonging to {self.num_classes} classes." if self.num_classes else ".")
        )

    def _name_classes(self, names: Sequence[Any]) -> None:
        self.class_indices, self.num_classes = {name: index for index, name in enumerate(names)}, len(names)

    def _list(self, directory: Any, filenames: list[str]) -> None:
        self.directory, self.filenames = directory, filenames
        self.filepaths = [os.path.join(directory, name) for name in filenames]

    def _image(self, row: int) -> np.ndarray:
        options = self.color_mode, self.target_size, self.interpolation, self.keep_aspect_ratio
        return images.img_to_array(images.load_img(self.filepaths[row], *options), self.data_format, self.dtype)

    def _get_batches_of_transformed_samples(self, index_array: np.ndarray) -> Any:
        x = self._images(index_array)
        y: Any = None
        if self.class_mode == "categorical":
            y = np.zeros((len(x), self.num_classes), self.dtype)
            for target, row in zip(y, index_array, strict=True):
                target[self.classes[row]] = 1
        elif self.class_mode in _CLASS_MODES:
            y = np.array([self.classes[row] for row in index_array], self.dtype)
        elif self.class_mode == "multi_output":
            y = tuple(column[index_array] for column in self.labels)
        elif self.class_mode is not None:
            y = x.copy() if self.class_mode == "input" else self.labels[index_array]
        return _batch(x, y, self.sample_weight, index_array)


class DirectoryIterator(_FileFlow):
    """What `ImageDataGenerator.flow_from_directory` returns. `classes` and `filenames` have a row for each image.

    Args:
        directory: A folder with a folder for each class.
        class_mode: The targets: "categorical" (one-hot), "binary" or "sparse" (numbers), "input" (the image), or None.
        follow_links: Whether to go into links to folders.

    Examples:
        >>> from layerkit.preprocessing.image import DirectoryIterator, save_img
        >>> import os; os.makedirs("pets/cat"); save_img("pets/cat/1.png", np.zeros((4, 4, 3)))
        >>> DirectoryIterator("pets", None).class_indices
        Found 1 images belonging to 1 classes.
        {'cat': 0}
    """

    def __init__(
        self,
        directory: Any,
        image_data_generator: Augmenting | None,
        target_size: Sequence[int] = (256, 256),
        color_mode: str = "rgb",
        classes: Sequence[str] | None = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        *,
        follow_links: bool = False,
        subset: str | None = None,
        **kwargs: Any,
    ) -> None:
        if class_mode is not None:
            check_choice("class_mode", class_mode, (*_CLASS_MODES, "input"))
        names = None if classes is None else list(classes) or None
        is_flat = not names and class_mode not in _CLASS_MODES and not next(os.walk(directory), ("", [""]))[1]
        if is_flat or names in (["."], [""]):  # those names are how Keras is told to read a folder that has no classes
            paths = folders.find_files(directory, folders.IMAGES, None, None, None, follow_links).paths
            labels, names = np.zeros(len(paths), "int32"), names or []
        else:
            found = folders.find_files(directory, folders.IMAGES, "inferred", "int", names, follow_links)
            paths, labels, names = found.paths, np.asarray(found.targets), found.class_names or []
        groups = (np.flatnonzero(labels == label) for label in np.unique(labels))
        rows = np.concatenate([group[_subset(image_data_generator, subset, len(group))] for group in groups])
        self.classes = self.labels = labels[rows]
        self._name_classes(names)
        self._list(directory, [os.path.relpath(paths[row], directory) for row in rows])
        order = batch_size, shuffle, seed, subset
        super().__init__(target_size, color_mode, class_mode, image_data_generator, *order, **kwargs)


class DataFrameIterator(_FileFlow):
    """What `ImageDataGenerator.flow_from_dataframe` returns.

    Args:
        dataframe: A pandas table with a row for each image.
        directory: The folder that the file names start from.
        x_col: The column of file names.
        y_col: The column of targets, or a list of them. With "categorical" a cell may be a list of classes.
        weight_col: The column of sample weights.
        class_mode: As for a directory, or "raw" for the values of `y_col`, or "multi_output" for one array a column.
        validate_filenames: Whether to check at once that each file is there.

    Examples:
        >>> from layerkit.preprocessing.image import DataFrameIterator
        >>> import pandas; table = pandas.DataFrame({"filename": ["1.png", "2.png"], "class": ["dog", "cat"]})
        >>> DataFrameIterator(table, validate_filenames=False).classes
        Found 2 images belonging to 2 classes.
        [1, 0]
    """

    def __init__(
        self,
        dataframe: Any,
        directory: Any = None,
        image_data_generator: Augmenting | None = None,
        x_col: Any = "filename",
        y_col: Any = "class",
        weight_col: Any = None,
        target_size: Sequence[int] = (256, 256),
        color_mode: str = "rgb",
        classes: Sequence[Any] | None = None,
        class_mode: str | None = "categorical",
        batch_size: int = 32,
        shuffle: bool = True,
        seed: int | None = None,
        *,
        subset: str | None = None,
        validate_filenames: bool = True,
        **kwargs: Any,
    ) -> None:
        if class_mode is not None:
            check_choice("class_mode", class_mode, (*_CLASS_MODES, "input", "raw", "multi_output"))
        targets = [] if class_mode in (None, "input") else y_col if isinstance(y_col, list) else [y_col]
        for column in x_col, *targets, *([] if weight_col is None else [weight_col]):
            if column not in dataframe.columns:
                raise ValueError(f"The table has no column {column!r}. It has {list(dataframe.columns)}")
            if (is_empty := dataframe[column].isna()).any():
                raise ValueError(f"The column {column!r} has no value in the row {is_empty.idxmax()}")
        self._name_classes([])
        if class_mode in _CLASS_MODES:
            dataframe = self._of_classes(dataframe, y_col, classes, class_mode)
        table = dataframe.iloc[_subset(image_data_generator, subset, len(dataframe))]
        self._list(directory or "", [_file_name(name, x_col) for name in table[x_col]])
        if validate_filenames and (absent := [path for path in self.filepaths if not os.path.isfile(path)]):
            raise FileNotFoundError(
                f"{len(absent)} of the files in the column {x_col!r} are absent, such as {absent[0]}"
            )
        if class_mode in _CLASS_MODES:
            self.classes = self.labels = [self._numbers(cell) for cell in table[y_col]]
        elif class_mode == "raw":
            self.labels = np.array(table[y_col].to_numpy().tolist())
        elif class_mode == "multi_output":
            self.labels = [np.array(table[column].tolist()) for column in targets]
        if weight_col is not None:
            self.sample_weight = table[weight_col].to_numpy(float)
        order = batch_size, shuffle, seed, subset
        super().__init__(target_size, color_mode, class_mode, image_data_generator, *order, **kwargs)

    def _of_classes(self, table: Any, column: Any, classes: Sequence[Any] | None, class_mode: str) -> Any:
        """Numbers the classes, and leaves out the rows that have none of those that were asked for."""
        if isinstance(column, list):
            raise ValueError(f"class_mode={class_mode!r} takes one column, got {column}. Use 'raw' or 'multi_output'")
        is_list = [isinstance(cell, (list, tuple)) for cell in table[column]]
        if any(is_list) and class_mode != "categorical":
            raise ValueError(f"The column {column!r} has lists of classes, which need class_mode='categorical'")
        cells = [cell if several else [cell] for cell, several in zip(table[column], is_list, strict=True)]
        if classes is None or not len(classes):
            self._name_classes(sorted({name for cell in cells for name in cell}))
            return table
        self._name_classes(list(dict.fromkeys(classes)))
        return table[[any(name in self.class_indices for name in cell) for cell in cells]]

    def _numbers(self, cell: Any) -> Any:
        if isinstance(cell, (list, tuple)):
            return [self.class_indices[name] for name in cell if name in self.class_indices]
        return self.class_indices[cell]


def _file_name(name: Any, column: Any) -> str:
    if not isinstance(name, (str, os.PathLike)):
        raise ValueError(f"The column {column!r} must hold the names of files, got {name!r}")
    return os.fspath(name)
