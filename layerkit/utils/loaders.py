"""Datasets from folders of images or texts, and from time series."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.seeds import new_seed
from layerkit._common.settings import floatx, standardize_data_format
from layerkit.data import texts
from layerkit.data.arrays import to_arrays
from layerkit.data.dataset import Dataset
from layerkit.ops.image.resampling import INTERPOLATIONS
from layerkit.utils import folders, images

_IMAGE_SUFFIXES = (".bmp", ".gif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp")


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
    """Batches `(images, labels)` from a folder that has a folder for each class. Pixels are floats from 0 to 255.

    `label_mode` is "int", "categorical", "binary" or None. With `validation_split`, `subset` is "training",
    "validation", or "both" for a list of the two. The result is the same whatever the `format`.
    """
    images.pillow()
    mode = images.COLOR_MODES[check_choice("color_mode", color_mode, images.COLOR_MODES)]
    size, dtype = checks.integers("image_size", image_size, 2), floatx()
    method = check_choice("interpolation", str(interpolation).lower(), INTERPOLATIONS)
    channel_axis = 1 if standardize_data_format(data_format) == "channels_first" else 3
    check_choice("format", format, ("tf", "grain"))
    if crop_to_aspect_ratio and pad_to_aspect_ratio:
        raise ValueError("Expected one of crop_to_aspect_ratio and pad_to_aspect_ratio, got both")

    def pixels(path: str) -> np.ndarray:
        values = images.img_to_array(images.in_8_bits(images.decode(path), mode), "channels_last", dtype)
        if values.shape[:2] == size:
            return values
        fitting = crop_to_aspect_ratio, pad_to_aspect_ratio
        return ops.image.resize(values, size, method, False, *fitting, data_format="channels_last").on_host()

    def load(paths: list[str]) -> np.ndarray:
        return np.ascontiguousarray(np.moveaxis(np.stack([pixels(path) for path in paths]), 3, channel_axis))

    files = folders.find_files(directory, _IMAGE_SUFFIXES, labels, label_mode, class_names, follow_links)
    return folders.to_datasets(files, load, batch_size, shuffle, seed, validation_split, subset, verbose)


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
    """Batches `(texts, labels)` of the `.txt` files in a folder, as `image_dataset_from_directory` gives images.

    Texts are `str`, cut to `max_length` characters. `encoding` is for files that are neither UTF-8 nor marked.
    """
    encoding = texts.checked_encoding(encoding)
    check_choice("format", format, ("tf", "grain"))
    limit = None if max_length is None else checks.integer("max_length", max_length)

    def text(path: str) -> str:
        with texts.opened(path, encoding) as file:
            return file.read(limit)

    def load(paths: list[str]) -> np.ndarray:
        return np.array([text(path) for path in paths], object)

    files = folders.find_files(directory, (".txt",), labels, label_mode, class_names, follow_links)
    return folders.to_datasets(files, load, batch_size, shuffle, seed, validation_split, subset, verbose)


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
    """Batches of sliding windows over the rows of `data`. The window that starts at row i goes with `targets[i]`.

    Windows start `sequence_stride` apart, and take every `sampling_rate`-th row from `start_index` to `end_index`.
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
