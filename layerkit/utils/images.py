"""Image files, through Pillow."""

import contextlib
import io
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit import ops
from layerkit._common import checks, extras
from layerkit._common.names import check_choice
from layerkit._common.settings import standardize_data_format, standardize_dtype
from layerkit.distribution import ranks

COLOR_MODES = {"grayscale": "L", "rgb": "RGB", "rgba": "RGBA"}
_INTERPOLATIONS = ("nearest", "bilinear", "bicubic", "hamming", "box", "lanczos")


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
    with contextlib.suppress(Exception):  # cameras write damaged EXIF data into good pictures
        pillow("ImageOps").exif_transpose(image, in_place=True)
    return image


def in_8_bits(image: Any, mode: str) -> Any:
    """The image in mode L, RGB or RGBA."""
    if image.mode.startswith("I"):  # 16 bits, which Pillow would clip to white
        image = pillow().fromarray((np.asarray(image).clip(0, 2**16 - 1) >> 8).astype("uint8"))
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
    """An upright Pillow image in "rgb", "rgba" or "grayscale", resized to `target_size`: `(height, width)`.

    16-bit values are scaled to 8 bits, except in "grayscale". `keep_aspect_ratio` crops to the centre first.
    """
    mode = COLOR_MODES[check_choice("color_mode", color_mode, COLOR_MODES)]
    check_choice("interpolation", interpolation, _INTERPOLATIONS)
    image = decode(path)
    if not (mode == "L" and image.mode.startswith("I")):
        image = in_8_bits(image, mode)
    if target_size is None:
        return image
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
    """An image's values, with an axis for the channels even if there is only one."""
    values = np.array(img, standardize_dtype(dtype))
    if values.ndim not in (2, 3):
        raise ValueError(f"img must be an image, with 2 or 3 axes, got the shape {values.shape}")
    values = np.atleast_3d(values)
    return values.transpose(2, 0, 1) if standardize_data_format(data_format) == "channels_first" else values


def array_to_img(x: Any, data_format: str | None = None, scale: bool = True, dtype: Any = None) -> Any:
    """A Pillow image from an array of 1, 3 or 4 channels. `scale` stretches the values to run from 0 to 255."""
    values = np.asarray(ops.convert_to_numpy(x), standardize_dtype(dtype))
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
        if values.max() >= 256:
            return pillow().fromarray(values.clip(0, 2**16 - 1).astype("uint16"))
    return pillow().fromarray(values.clip(0, 255).astype("uint8"))


def save_img(
    path: Any, x: Any, data_format: str | None = None, file_format: str | None = None, scale: bool = True, **kwargs: Any
) -> None:
    """Writes `array_to_img(x)`, in the format of the path's suffix by default. `kwargs` go to Pillow's `save`."""
    image = array_to_img(x, data_format, scale)
    is_path = isinstance(path, (str, os.PathLike))
    wanted = (file_format or (os.path.splitext(path)[1][1:] if is_path else "")).lower()
    if wanted in ("jpg", "jpeg"):
        file_format = "jpeg"
        if image.mode == "RGBA":
            warnings.warn("JPEG has no alpha channel, so it is left out", stacklevel=2)
            image = image.convert("RGB")
    with ranks.writing() as is_writer:
        if is_writer:
            image.save(path, file_format, **kwargs)


def smart_resize(
    x: Any, size: Sequence[int], interpolation: str = "bilinear", data_format: str = "channels_last"
) -> Any:
    """Crops an image or a batch to the centre with the aspect ratio of `size`, and resizes it."""
    resized = ops.image.resize(x, size, interpolation, crop_to_aspect_ratio=True, data_format=data_format)
    return resized if ops.is_tensor(x) else resized.numpy()
