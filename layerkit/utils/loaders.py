"""Datasets from folders of images, texts or sounds, and from time series."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit._common.seeds import new_seed
from layerkit._common.settings import floatx, standardize_data_format
from layerkit.backend import devices, native
from layerkit.data import background, elements, texts
from layerkit.data.arrays import to_arrays
from layerkit.data.dataset import Dataset
from layerkit.ops.image.resampling import INTERPOLATIONS
from layerkit.utils import folders, images, sounds

_SHARED = {
    "directory": "A folder that has a folder for each class.",
    "labels": '"inferred" from the folders, None for none, or one for each file in the order of their paths.',
    "label_mode": '"int", "categorical" for one-hot rows, "binary" for a column of 0 and 1, or None for no labels.',
    "class_names": "The folders to read, in the order of their labels. By default all, in alphabetical order.",
    "batch_size": "How many samples an element has. None gives them one by one.",
    "shuffle": "Whether each pass has a new order.",
    "seed": "Fixes the orders, and which files each subset has.",
    "validation_split": "The share of the files to set aside.",
    "subset": '"training", "validation", or "both" for a list of the two.',
    "follow_links": "Whether to enter linked folders within a class's folder.",
    "format": "Changes nothing: the result is a `layerkit.data.Dataset`.",
    "verbose": "Whether to print how many files there are.",
}


@shares_arguments(_SHARED)
def image_dataset_from_directory(
    directory: Any,
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    color_mode: str = "rgb",
    batch_size: int | None = 32,
    image_size: int | Sequence[int] = (256, 256),
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    interpolation: str = "bilinear",
    follow_links: bool = False,
    crop_to_aspect_ratio: bool = False,
    pad_to_aspect_ratio: bool = False,
    data_format: str | None = None,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """A dataset of batches `(images, labels)`, with `class_names` and `file_paths`. Pixels are floats from 0 to 255.

    Args:
        color_mode: "rgb", "rgba" or "grayscale".
        image_size: `(height, width)` to resize to.
        interpolation: A method of `ops.image.resize`.
        crop_to_aspect_ratio: Whether to crop to the centre, instead of stretching.
        pad_to_aspect_ratio: Whether to add black borders, instead of stretching.
        data_format: "channels_last" or "channels_first". By default, `image_data_format()`.

    Examples:
        >>> import os; from layerkit import utils
        >>> os.makedirs("pets/cat"); utils.save_img("pets/cat/1.png", np.zeros((9, 7, 3)))
        >>> [(x.shape, y.tolist()) for x, y in utils.image_dataset_from_directory("pets", image_size=4, verbose=False)]
        [((1, 4, 4, 3), [0])]
    """
    images.pillow()
    mode = images.COLOR_MODES[check_choice("color_mode", color_mode, images.COLOR_MODES)]
    size, dtype, cores = checks.integers("image_size", image_size, 2), floatx(), native.available_cores()
    method = check_choice("interpolation", str(interpolation).lower(), INTERPOLATIONS)
    channel_axis = 1 if standardize_data_format(data_format) == "channels_first" else 3
    check_choice("format", format, ("tf", "grain"))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("Expected one of crop_to_aspect_ratio and pad_to_aspect_ratio, got both")

    def pixels(path: str) -> np.ndarray:
        values = images.pixels(images.decode(path), mode, dtype)
        if values.shape[:2] == size:
            return values
        fitting = crop_to_aspect_ratio, pad_to_aspect_ratio
        with devices.on_host():
            return ops.image.resize(values, size, method, False, *fitting, data_format="channels_last").on_host()

    def load(paths: list[str]) -> np.ndarray:
        workers = max(min(cores // 2, len(paths) // 4, 8), 1)  # the other cores are for training
        batch = np.stack(list(background.pooled(pixels, paths, workers)))
        return np.ascontiguousarray(np.moveaxis(batch, 3, channel_axis))

    files = folders.find_files(directory, folders.IMAGES, labels, label_mode, class_names, follow_links)
    return folders.to_datasets(files, load, batch_size, shuffle, seed, validation_split, subset, verbose)


@shares_arguments(_SHARED)
def text_dataset_from_directory(
    directory: Any,
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    batch_size: int | None = 32,
    max_length: int | None = None,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    format: str = "tf",
    verbose: bool = True,
    encoding: str | None = None,
) -> Any:
    """A dataset of batches `(texts, labels)` from `.txt` files, with `class_names` and `file_paths`.

    Args:
        max_length: How many characters of each text to keep.
        encoding: That of the files, if it is not UTF-8.

    Examples:
        >>> import os, pathlib; from layerkit import utils
        >>> os.makedirs("reviews/good"); _ = pathlib.Path("reviews/good/1.txt").write_text("A joy")
        >>> [(x.tolist(), y.tolist()) for x, y in utils.text_dataset_from_directory("reviews", verbose=False)]
        [(['A joy'], [0])]
    """
    encoding = texts.checked_encoding(encoding)
    check_choice("format", format, ("tf", "grain"))
    limit = -1 if max_length is None else checks.integer("max_length", max_length)

    def text(path: str) -> str:
        with texts.opened(path, encoding) as file:
            return file.read(limit)

    def load(paths: list[str]) -> np.ndarray:
        return np.array([text(path) for path in paths], object)

    files = folders.find_files(directory, folders.TEXTS, labels, label_mode, class_names, follow_links)
    return folders.to_datasets(files, load, batch_size, shuffle, seed, validation_split, subset, verbose)


@shares_arguments(_SHARED)
def audio_dataset_from_directory(
    directory: Any,
    labels: Any = "inferred",
    label_mode: str | None = "int",
    class_names: Sequence[str] | None = None,
    batch_size: int | None = 32,
    sampling_rate: int | None = None,
    output_sequence_length: int | None = None,
    ragged: bool = False,
    shuffle: bool = True,
    seed: int | None = None,
    validation_split: float | None = None,
    subset: str | None = None,
    follow_links: bool = False,
    format: str = "tf",
    verbose: bool = True,
) -> Any:
    """A dataset of batches `(sounds, labels)` from `.wav` files. A sound is `(steps, channels)`, from -1 to 1.

    Args:
        sampling_rate: The steps a second to resample to. Without it, all files must have one rate.
        output_sequence_length: The steps to cut or pad each sound to. By default, those of the batch's longest.
        ragged: Must be False.

    Examples:
        >>> import wave; from layerkit import utils
        >>> with wave.open("a.wav", "w") as file: file.setparams((1, 1, 8000, 0, "NONE", "")); file.writeframes(b"@")
        >>> [x.tolist() for x in utils.audio_dataset_from_directory(".", None, output_sequence_length=2, verbose=False)]
        [[[[-0.5], [0.0]]]]
    """
    checks.unsupported(ragged=ragged)
    check_choice("format", format, ("tf", "grain"))
    length = (
        None if output_sequence_length is None else checks.integer("output_sequence_length", output_sequence_length)
    )
    files, dtype = (
        folders.find_files(directory, folders.SOUNDS, labels, label_mode, class_names, follow_links),
        floatx(),
    )
    first, first_rate = sounds.decode(files.paths[0])
    rate, channels = (
        first_rate if sampling_rate is None else checks.integer("sampling_rate", sampling_rate),
        first.shape[1],
    )

    def sound(path: str) -> np.ndarray:
        values, own_rate = sounds.decode(path)
        if values.shape[1] != channels:
            raise ValueError(f"{path} has {values.shape[1]} channels, but {files.paths[0]} has {channels}")
        if own_rate != rate and sampling_rate is None:
            raise ValueError(f"{path} has {own_rate} Hz, but {files.paths[0]} has {rate}. Pass sampling_rate")
        return sounds.resampled(values, own_rate, rate)[:length].astype(dtype)

    def load(paths: list[str]) -> np.ndarray:
        return elements.padded([sound(path) for path in paths], [length, None])

    return folders.to_datasets(files, load, batch_size, shuffle, seed, validation_split, subset, verbose)


@shares_arguments(_SHARED)
def timeseries_dataset_from_array(
    data: Any,
    targets: Any,
    sequence_length: int,
    sequence_stride: int = 1,
    sampling_rate: int = 1,
    batch_size: int | None = 128,
    shuffle: bool = False,
    seed: int | None = None,
    start_index: int | None = None,
    end_index: int | None = None,
    format: str = "tf",
) -> Dataset:
    """A dataset of batches of sliding windows, which are cut as they are needed.

    Args:
        data: An array with a row for each time step.
        targets: None, or an array whose row i goes with the window that starts at row i.
        sequence_length: How many rows a window has.
        sequence_stride: How far apart windows start.
        sampling_rate: How far apart the rows of a window are.
        seed: Fixes the orders.
        start_index: The first row to use.
        end_index: The row before which to stop.

    Examples:
        >>> from layerkit import utils
        >>> [(x.tolist(), y.tolist()) for x, y in utils.timeseries_dataset_from_array([1, 2, 3, 4], [3, 4], 2)]
        [([[1, 2], [2, 3]], [3, 4])]
    """
    check_choice("format", format, ("tf", "grain"))
    series, answers = to_arrays(data, "data", 1), to_arrays(targets, "targets", 1)
    if not np.ndim(series) or (answers is not None and not np.ndim(answers)):
        raise ValueError("data and targets must be arrays with one row for each time step")
    first = 0 if start_index is None else checks.integer("start_index", start_index, 0)
    end = len(series) if end_index is None else checks.integer("end_index", end_index)
    if not first < end <= len(series):
        raise ValueError(f"Expected start_index < end_index <= the {len(series)} rows of data, got {first} and {end}")
    offsets = np.arange(checks.integer("sequence_length", sequence_length))
    offsets *= checks.integer("sampling_rate", sampling_rate)
    limit = end - offsets[-1] if answers is None else min(end - offsets[-1], len(answers))
    starts = np.arange(first, limit, checks.integer("sequence_stride", sequence_stride))
    if not len(starts):
        raise ValueError(f"No window of {offsets[-1] + 1} rows, with its target, fits between rows {first} and {end}")

    def load(rows: np.ndarray) -> Any:
        windows = series[starts[rows, None] + offsets]
        return windows if answers is None else (windows, answers[starts[rows]])

    seed = new_seed() if seed is None else checks.integer("seed", seed, 0)
    return Dataset._of_samples(load, len(starts), batch_size, seed if shuffle else None)
