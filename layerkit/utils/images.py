"""Image files, through Pillow."""

import contextlib
import io
import os
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks, extras
from layerkit._common.atomic import replacing
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit._common.settings import standardize_data_format, standardize_dtype
from layerkit.distribution import ranks

COLOR_MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "hamming", "box", "lanczos")
_BITS, _PHOTOMETRIC, _SAMPLE_FORMAT = 258, 262, 339  # TIFF's tags


def pillow(module: str = "Image") -> Any:
    return extras.require(f"PIL.{module}", "images", "Working with image files")


def decode(path: Any) -> Any:
    """The first frame of a file or a binary stream, turned upright as its EXIF data says."""
    if isinstance(path, (str, bytes, os.PathLike)):
        with open(path, "rb") as file:
            content, name = file.read(), os.fsdecode(path)
    elif hasattr(path, "read"):
        content, name = path.getvalue() if isinstance(path, io.BytesIO) else path.read(), getattr(path, "name", path)
    else:
        raise ValueError(f"path must be a path or a binary file, got {type(path).__name__}")
    library = pillow()
    try:
        image = library.open(io.BytesIO(content))
        image.load()
    except MemoryError:
        raise
    except Exception as error:  # Pillow's decoders raise many types
        reason = "its format is unknown" if isinstance(error, library.UnidentifiedImageError) else error
        raise ValueError(f"Cannot read {name} as an image: {reason if content else 'the file is empty'}") from None
    if image.mode == "F":
        raise ValueError(f"Cannot read {name} as an image: its pixels are floats, whose range is not known")
    if image.mode.startswith("I"):
        return _deep_grey(image, name)
    return _upright(image)


def _upright(image: Any) -> Any:
    with contextlib.suppress(Exception):  # cameras write damaged EXIF data into good pictures
        pillow("ImageOps").exif_transpose(image, in_place=True)
    return image


def _deep_grey(image: Any, name: object) -> Any:
    """In mode I, since Pillow resizes the 16-bit modes wrongly. `info` has the value of white, if that is known."""
    tags = dict(getattr(image, "tag_v2", {}))
    bits, is_signed = tags.get(_BITS, (16,))[0], tags.get(_SAMPLE_FORMAT, (1,))[0] == 2
    values = np.asarray(_upright(image)).astype("int32")
    if not is_signed and values.min() < 0:
        raise ValueError(f"Cannot read {name} as an image: its pixels are above 2**31, which Pillow does not hold")
    white = None if is_signed or bits > 16 or values.max() >= 2**16 else 2**bits - 1
    result = pillow().fromarray(white - values if white and tags.get(_PHOTOMETRIC) == 0 else values)
    result.info.update(white=white, name=name)
    return result


def _brightness(image: Any) -> np.ndarray:
    """A picture from `_deep_grey`, as floats from 0 to 255."""
    values, white = np.asarray(image), image.info["white"]
    if white is None and not 0 <= values.min() <= values.max() <= 255:
        raise ValueError(
            f"Cannot scale {image.info['name']} to 0 to 255: it holds integers from {values.min()} to {values.max()},"
            " and does not say which is white. load_img(color_mode='grayscale') gives them as they are"
        )
    return values * 255.0 / (white or 255)


def pixels(image: Any, mode: str, dtype: Any) -> np.ndarray:
    """The values from 0 to 255 in mode L, RGB or RGBA, channels last. Bits beyond 8 become fractions."""
    if image.mode != "I":
        return img_to_array(_in_8_bits(image, mode), "channels_last", dtype)
    grey = _brightness(image)
    return np.stack([np.full_like(grey, 255) if channel == "A" else grey for channel in mode], -1).astype(dtype)


def _in_8_bits(image: Any, mode: str) -> Any:
    if image.mode == "I":  # Pillow would clip it to white
        if 0 < _brightness(image).max() < 1:
            raise ValueError(
                f"{image.info['name']} would be all black in 8 bits: its values reach only {np.max(image)} of"
                f" {image.info['white']}. load_img(color_mode='grayscale') gives them as they are"
            )
        image = pillow().fromarray((np.asarray(image) * 256 // ((image.info["white"] or 255) + 1)).astype("uint8"))
    elif image.mode == "P" and "transparency" in image.info:
        image = image.convert("RGBA")
    return image if image.mode == mode else image.convert(mode)


def load_img(
    path: Any,
    color_mode: str = "rgb",
    target_size: Sequence[int] | None = None,
    interpolation: str = "nearest",
    keep_aspect_ratio: bool = False,
) -> Any:
    """A Pillow image, turned upright as its EXIF data says.

    Args:
        path: A path or a binary file.
        color_mode: "rgb", "rgba" or "grayscale". The last keeps 16- and 32-bit values, and the others scale to 8 bits.
        target_size: `(height, width)` to resize to.
        interpolation: "nearest", "bilinear", "bicubic", "hamming", "box" or "lanczos".
        keep_aspect_ratio: Whether to crop to the centre before resizing.

    Examples:
        >>> from layerkit import utils
        >>> utils.save_img("a.png", np.zeros((8, 8, 1)))
        >>> utils.img_to_array(utils.load_img("a.png", target_size=(2, 4))).shape
        (2, 4, 3)
    """
    mode = COLOR_MODES[check_choice("color_mode", color_mode, COLOR_MODES)]
    check_choice("interpolation", interpolation, _INTERPOLATIONS)
    image = decode(path)
    white = image.info["white"] if (mode, image.mode) == ("L", "I") else None
    if (mode, image.mode) != ("L", "I"):
        image = _in_8_bits(image, mode)
    if target_size is not None:
        image = _resized(image, target_size, interpolation, keep_aspect_ratio)
    return pillow().fromarray(np.asarray(image).clip(0, white).astype("uint16")) if white else image


def _resized(image: Any, target_size: Sequence[int], interpolation: str, keep_aspect_ratio: bool) -> Any:
    # A whole input shape may be given, with its channels.
    height, width = checks.integers("target_size", target_size[:2] if np.ndim(target_size) else target_size, 2)
    kept_width, kept_height = image.size
    if keep_aspect_ratio:
        kept_width = min(image.width, max(image.height * width // height, 1))
        kept_height = min(image.height, max(image.width * height // width, 1))
    left, top = (image.width - kept_width) // 2, (image.height - kept_height) // 2
    box = left, top, left + kept_width, top + kept_height
    return image.resize((width, height), pillow().Resampling[interpolation.upper()], box)


def img_to_array(img: Any, data_format: str | None = None, dtype: Any = None) -> np.ndarray:
    """An image's values, with an axis for the channels even if there is only one.

    Args:
        img: A Pillow image.
        data_format: "channels_last" or "channels_first". By default, `image_data_format()`.
        dtype: The array's type. By default, `floatx()`.

    Examples:
        >>> from layerkit import utils
        >>> utils.img_to_array(utils.array_to_img(np.ones((2, 4, 1))), "channels_first").shape
        (1, 2, 4)
    """
    values = np.array(img, standardize_dtype(dtype))
    if values.dtype.kind in "iu" and (original := np.asarray(img)).dtype.kind in "iu" and (values != original).any():
        raise ValueError(f"dtype={dtype!r} cannot hold the image's values, from {original.min()} to {original.max()}")
    if values.ndim not in (2, 3):
        raise ValueError(f"img must be an image, with 2 or 3 axes, got the shape {values.shape}")
    values = np.atleast_3d(values)
    return values.transpose(2, 0, 1) if standardize_data_format(data_format) == "channels_first" else values


@shares_arguments(img_to_array)
def array_to_img(x: Any, data_format: str | None = None, scale: bool = True, dtype: Any = None) -> Any:
    """A Pillow image from an array.

    Args:
        x: One image with 1, 3 or 4 channels.
        scale: Whether to stretch the values to run from 0 to 255.
        dtype: The type in which they are stretched. By default, `floatx()`.

    Examples:
        >>> from layerkit import utils
        >>> np.asarray(utils.array_to_img([[[-1], [0], [4]]])).tolist()
        [[0, 51, 255]]
    """
    values = np.asarray(ops.convert_to_numpy(x))
    if scale or values.dtype.kind not in "iu":  # float32 would round large integers
        values = values.astype(standardize_dtype(dtype))
    shape = values.shape
    if values.ndim == 3 and standardize_data_format(data_format) == "channels_first":
        values = values.transpose(1, 2, 0)
    if values.ndim != 3 or values.shape[2] not in (1, 3, 4):
        raise ValueError(f"x must be one image with 3 axes and 1, 3 or 4 channels, got the shape {shape}")
    if not np.isfinite(values).all():
        raise ValueError("x must be finite to make an image, got NaN or infinity")
    if scale:
        values = values - values.min()
        values = values / (values.max() or 1) * 255
    if values.shape[2] == 1:
        values = values[..., 0]
        if values.max() >= 2**16:
            return pillow().fromarray(values.astype("float64").clip(-(2**31), 2**31 - 1).astype("int32"))
        if values.max() >= 256:
            return pillow().fromarray(values.clip(0).astype("uint16"))
    return pillow().fromarray(values.clip(0, 255).astype("uint8"))


@shares_arguments(array_to_img)
def save_img(
    path: Any, x: Any, data_format: str | None = None, file_format: str | None = None, scale: bool = True, **kwargs: Any
) -> None:
    """Writes `array_to_img(x)`. If that fails, an older file stays as it was.

    Args:
        path: A path or a binary file.
        file_format: By default, that of the path's suffix.
        **kwargs: For Pillow's `save`, such as `quality`.

    Examples:
        >>> from layerkit import utils
        >>> utils.save_img("a.png", [[[7], [9]]], scale=False)
        >>> np.asarray(utils.load_img("a.png", "grayscale")).tolist()
        [[7, 9]]
    """
    image = array_to_img(x, data_format, scale)
    is_path = isinstance(path, (str, os.PathLike))
    suffix = os.path.splitext(path if is_path else str(getattr(path, "name", "")))[1]
    formats = pillow().registered_extensions()
    wanted = f".{file_format}" if file_format else suffix
    if (chosen := formats.get(wanted.lower(), wanted[1:].upper())) not in pillow().SAVE:
        raise ValueError(f"save_img needs a suffix or a file_format such as 'png', got {wanted[1:]!r} for {path}")
    if chosen == "JPEG" and image.mode == "RGBA":
        warnings.warn("JPEG has no alpha channel, so it is left out", stacklevel=2)
        image = image.convert("RGB")
    if (image.mode == "I" and chosen != "TIFF") or (image.mode == "I;16" and chosen not in ("TIFF", "PNG", "PPM")):
        raise ValueError(f"{chosen} cannot hold values up to {np.max(image)}. Save a TIFF, or pass scale=True")
    with ranks.writing() as is_writer:
        if is_writer:
            image.save(content := io.BytesIO(), chosen, **kwargs)  # given a real file, Pillow misses a short write
            with replacing(Path(path)) if is_path else contextlib.nullcontext(path) as file:
                file.write(content.getbuffer())


def smart_resize(
    x: Any, size: Sequence[int], interpolation: str = "bilinear", data_format: str = "channels_last"
) -> Any:
    """Crops an image or a batch to the centre with the aspect ratio of `size`, and resizes it.

    Args:
        x: An image or a batch. An array gives an array.
        size: The new height and width.
        interpolation: As for `ops.image.resize`.
        data_format: "channels_last" or "channels_first".

    Examples:
        >>> from layerkit.preprocessing.image import smart_resize
        >>> smart_resize(np.ones((4, 8, 3)), (2, 2)).shape
        (2, 2, 3)
    """
    resized = ops.image.resize(x, size, interpolation, crop_to_aspect_ratio=True, data_format=data_format)
    return resized if ops.is_tensor(x) else resized.numpy()
