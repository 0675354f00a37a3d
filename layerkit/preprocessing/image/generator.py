"""Keras 2's augmentation, one image at a time."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit._common.seeds import new_seed
from layerkit._common.settings import standardize_data_format, standardize_dtype
from layerkit.preprocessing.image import transforms
from layerkit.preprocessing.image.flows import DataFrameIterator, DirectoryIterator, NumpyArrayIterator

_EPSILON = 1e-6


class ImageDataGenerator:
    """Makes batches of images, each changed at random and then standardised. The preprocessing layers are faster.

    Args:
        featurewise_center: Whether to take away each channel's mean, which `fit` finds.
        samplewise_center: Whether to take away each image's own mean.
        featurewise_std_normalization: Whether to centre each channel and divide by its deviation, which `fit` finds.
        samplewise_std_normalization: Whether to centre each image and divide by its own deviation.
        zca_whitening: Whether to centre and whiten, with a matrix that `fit` finds.
        zca_epsilon: What keeps the whitening finite.
        rotation_range: The largest turn either way, in degrees.
        width_shift_range: The largest move across: below 1 a share of the width, else pixels. Or a list of moves.
        height_shift_range: The same, up and down.
        brightness_range: The least and the greatest factor.
        shear_range: The largest shear either way, in degrees.
        zoom_range: The least and the greatest factor, or `z` for `1 - z` and `1 + z`.
        channel_shift_range: The most to add to all values or take from them.
        fill_mode: What lies beyond the border: "nearest", "constant", "reflect" or "wrap".
        cval: The value for "constant".
        horizontal_flip: Whether to mirror half of the images.
        vertical_flip: Whether to turn half of them upside down.
        rescale: A factor for all values, such as `1 / 255`.
        preprocessing_function: A function of one image, which runs after the random changes and before `rescale`.
        data_format: Where the channels are.
        validation_split: The share of the images, from the start of each class folder, in `subset="validation"`.
        interpolation_order: 0 takes the nearest pixel, as masks need, and 1 interpolates linearly.
        dtype: The type of the images.

    Examples:
        >>> from layerkit.preprocessing.image import ImageDataGenerator
        >>> flow = ImageDataGenerator(rescale=0.5, horizontal_flip=True).flow(np.full((3, 1, 2, 1), 8), batch_size=2)
        >>> len(flow), next(flow)[0].tolist()
        (2, [[[4.0], [4.0]]])
    """

    def __init__(
        self,
        featurewise_center: bool = False,
        samplewise_center: bool = False,
        featurewise_std_normalization: bool = False,
        samplewise_std_normalization: bool = False,
        zca_whitening: bool = False,
        zca_epsilon: float = 1e-6,
        rotation_range: float = 0,
        width_shift_range: Any = 0.0,
        height_shift_range: Any = 0.0,
        brightness_range: Sequence[float] | None = None,
        shear_range: float = 0.0,
        zoom_range: Any = 0.0,
        channel_shift_range: float = 0.0,
        fill_mode: str = "nearest",
        cval: float = 0.0,
        horizontal_flip: bool = False,
        vertical_flip: bool = False,
        rescale: float | None = None,
        preprocessing_function: Callable[[np.ndarray], Any] | None = None,
        data_format: str | None = None,
        validation_split: float = 0.0,
        interpolation_order: int = 1,
        dtype: Any = None,
    ) -> None:
        self.featurewise_center = featurewise_center or featurewise_std_normalization or zca_whitening
        self.featurewise_std_normalization = featurewise_std_normalization and not zca_whitening
        self.samplewise_center = samplewise_center or samplewise_std_normalization
        self.samplewise_std_normalization = samplewise_std_normalization
        self.zca_whitening, self.zca_epsilon = zca_whitening, zca_epsilon
        self.rotation_range = checks.number("rotation_range", rotation_range or 0)
        self.shear_range = checks.number("shear_range", shear_range or 0)
        self.channel_shift_range = checks.number("channel_shift_range", channel_shift_range or 0)
        self.width_shift_range, self.height_shift_range = width_shift_range, height_shift_range
        zooms = zoom_range if np.ndim(zoom_range) else (1 - zoom_range, 1 + zoom_range)
        self.zoom_range = transforms.bounds("zoom_range", zooms)
        self.brightness_range = None
        if brightness_range is not None:
            self.brightness_range = transforms.bounds("brightness_range", brightness_range)
        self.fill_mode = check_choice("fill_mode", fill_mode, ("nearest", "constant", "reflect", "wrap", "mirror"))
        self.cval, self.interpolation_order = cval, interpolation_order
        self.horizontal_flip, self.vertical_flip = horizontal_flip, vertical_flip
        self.rescale, self.preprocessing_function = rescale, preprocessing_function
        self.data_format, self.dtype = standardize_data_format(data_format), standardize_dtype(dtype)
        self._validation_split = checks.fraction("validation_split", validation_split or 0)
        self.row_axis, self.col_axis, self.channel_axis = (
            (1, 2, 3) if self.data_format == "channels_last" else (2, 3, 1)
        )
        self.mean: Any = None
        self.std: Any = None
        self.zca_whitening_matrix: Any = None

    def flow(
        self, x: Any, y: Any = None, batch_size: int = 32, shuffle: bool = True, *args: Any, **kwargs: Any
    ) -> NumpyArrayIterator:
        """Batches from arrays. `NumpyArrayIterator` explains the arguments."""
        return NumpyArrayIterator(x, y, self, batch_size, shuffle, *args, **self._with_format(kwargs))

    def flow_from_directory(self, directory: Any, *args: Any, **kwargs: Any) -> DirectoryIterator:
        """Batches from a folder with a folder for each class. `DirectoryIterator` explains the arguments."""
        return DirectoryIterator(directory, self, *args, **self._with_format(kwargs))

    def flow_from_dataframe(
        self, dataframe: Any, directory: Any = None, *args: Any, **kwargs: Any
    ) -> DataFrameIterator:
        """Batches from the files that a pandas table names. `DataFrameIterator` explains the arguments."""
        return DataFrameIterator(dataframe, directory, self, *args, **self._with_format(kwargs))

    def _with_format(self, options: dict[str, Any]) -> dict[str, Any]:
        return {"data_format": self.data_format, "dtype": self.dtype, **options}

    def get_random_transform(self, img_shape: Sequence[int], seed: Any = None) -> dict[str, Any]:
        """The changes for one image of this shape, as `apply_transform` takes them."""
        # As many numbers are drawn whatever the options, so that masks with fewer options still follow their images.
        draws = iter(np.random.default_rng(new_seed() if seed is None else seed).random(12).tolist())

        def between(low: float, high: float) -> float:
            return low + (high - low) * next(draws)

        def shift(limit: Any, size: int) -> float:
            place, sign = next(draws), 1 if next(draws) < 0.5 else -1
            if limit is None or not np.any(limit):
                return 0
            choices = range(limit) if checks.is_integer(limit) else limit
            distance = choices[int(place * len(choices))] if hasattr(choices, "__len__") else place * limit
            return sign * distance * (size if np.abs(limit).max() < 1 else 1)

        changes = {
            "theta": between(-self.rotation_range, self.rotation_range),
            "tx": shift(self.width_shift_range, img_shape[self.col_axis - 1]),
            "ty": shift(self.height_shift_range, img_shape[self.row_axis - 1]),
            "shear": between(-self.shear_range, self.shear_range),
            "zx": between(*self.zoom_range),
            "zy": between(*self.zoom_range),
            "flip_horizontal": next(draws) < 0.5 and self.horizontal_flip,
            "flip_vertical": next(draws) < 0.5 and self.vertical_flip,
            "channel_shift_intensity": between(-self.channel_shift_range, self.channel_shift_range) or None,
        }
        return changes | {"brightness": self.brightness_range and between(*self.brightness_range)}

    def apply_transform(self, x: Any, transform_parameters: dict[str, Any]) -> np.ndarray:
        """One image with the given changes. A change that is left out is not made."""
        changes = dict(transform_parameters)
        across, down = changes.pop("flip_horizontal", False), changes.pop("flip_vertical", False)
        intensity, brightness = changes.pop("channel_shift_intensity", None), changes.pop("brightness", None)
        rows, columns, channels = self.row_axis - 1, self.col_axis - 1, self.channel_axis - 1
        changes |= {"fill_mode": self.fill_mode, "cval": self.cval, "order": self.interpolation_order}
        x = transforms.apply_affine_transform(x, row_axis=rows, col_axis=columns, channel_axis=channels, **changes)
        if intensity is not None:
            x = transforms.apply_channel_shift(x, intensity, channels)
        x = np.flip(x, (columns,) * bool(across) + (rows,) * bool(down))
        return x if brightness is None else transforms.apply_brightness_shift(x, brightness, scale=False)

    def random_transform(self, x: Any, seed: Any = None) -> np.ndarray:
        """One image, changed at random."""
        return self.apply_transform(x, self.get_random_transform(np.shape(x), seed))

    def standardize(self, x: Any) -> np.ndarray:
        """An image, or a batch, after every step that is not random. An array of floats is also changed in place."""
        result = self._by_features(self._by_sample(x) if np.ndim(x) < 4 else np.array([*map(self._by_sample, x)]))
        if isinstance(x, np.ndarray) and x.dtype.kind == "f" and x.shape == result.shape and x.flags.writeable:
            x[...] = result
            return x
        return result

    def _by_sample(self, x: Any) -> np.ndarray:
        x = np.array(x, self.dtype)
        if self.preprocessing_function:
            x = np.asarray(self.preprocessing_function(x), self.dtype)
        x = x * self.rescale if self.rescale else x
        x = x - x.mean() if self.samplewise_center else x
        return x / (x.std() + _EPSILON) if self.samplewise_std_normalization else x

    def _by_features(self, x: np.ndarray) -> np.ndarray:
        if self.featurewise_center:
            x = x - self._fitted("mean")
        if self.featurewise_std_normalization:
            deviation = self._fitted("std")
            x = x / np.where(deviation > _EPSILON, deviation + _EPSILON, 1)  # a constant channel is only centred
        if self.zca_whitening:
            matrix = self._fitted("zca_whitening_matrix")
            x = (x.reshape(-1, len(matrix)) @ matrix).reshape(x.shape)
        return x

    def _fitted(self, name: str) -> np.ndarray:
        if getattr(self, name) is None:
            raise ValueError(f"This ImageDataGenerator needs the {name} of the data. Call its fit(images) first")
        return np.asarray(getattr(self, name), self.dtype)

    def fit(self, x: Any, augment: bool = False, rounds: int = 1, seed: int | None = None) -> None:
        """Finds what the featurewise options and whitening need, from `rounds` changed copies if `augment`."""
        if np.ndim(x) != 4:
            raise ValueError(f"x must be images with 4 axes, one of them for the channels, got the shape {np.shape(x)}")
        if not self.featurewise_center:
            return
        if augment:
            random = np.random.default_rng(new_seed() if seed is None else seed)
            x = (self.random_transform(np.asarray(image, self.dtype), random) for image in [*x] * rounds)
        x, axes = np.array([self._by_sample(image) for image in x]), (0, self.row_axis, self.col_axis)
        self.mean = x.mean(axes, "float64", keepdims=True)[0].astype(x.dtype)
        x -= self.mean
        if self.featurewise_std_normalization:
            self.std = np.sqrt(np.square(x).mean(axes, "float64", keepdims=True))[0].astype(x.dtype)
        if self.zca_whitening:
            _, values, vectors = np.linalg.svd(x.reshape(len(x), -1), full_matrices=False)
            self.zca_whitening_matrix = vectors.T * (len(x) ** 0.5 / (values + self.zca_epsilon)) @ vectors
