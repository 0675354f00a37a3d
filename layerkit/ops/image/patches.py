"""Cutting images into patches, and putting them together again."""

import math
from typing import Any

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.ops.basic.core import as_tensor, ones
from layerkit.ops.basic.elementwise import maximum
from layerkit.ops.basic.shapes import pad, reshape
from layerkit.ops.image.resampling import IMAGE_ARGUMENTS, restore_dtype
from layerkit.ops.nn.convolution import channels_last, patches, restore_format, sum_patches

__all__ = ["extract_patches", "extract_patches_3d", "reconstruct_patches"]


def _window(size: Any) -> tuple[int, ...]:
    if not isinstance(size, (list, tuple)) and not checks.is_integer(size):
        raise TypeError(f"size must be an integer or a tuple of them, got {size!r}")
    if (rank := len(size) if isinstance(size, (list, tuple)) else 2) not in (1, 2, 3):
        raise ValueError(f"size must have one to three axes, got {size!r}")
    return checks.integers("size", size, rank)


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def extract_patches(
    images: Any,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
    fill_mode: str = "constant",
) -> Tensor:
    """The contents of each window, flattened as `(*size, channels)` and put in the place of the channels.

    Args:
        size: The side of a square patch, or a size for each of one to three axes.
        strides: The step from a patch to the next. None means `size`.
        dilation_rate: The step between the pixels of a patch.
        padding: "valid", "same", or any other padding of `conv`.
        fill_mode: What the padding holds: zeros for "constant", or "wrap", "edge", "reflect" or "symmetric".

    Examples:
        >>> ops.image.extract_patches(np.arange(8).reshape(2, 4, 1), 2).tolist()
        [[[0, 1, 4, 5], [2, 3, 6, 7]]]
    """
    x = as_tensor(images)
    check_choice("fill_mode", fill_mode, ("constant", "wrap", "edge", "reflect", "symmetric"))
    window = _window(size)
    if x.ndim == len(window) + 1:
        return extract_patches(x[None], window, strides, dilation_rate, padding, data_format, fill_mode)[0]
    if x.ndim != len(window) + 2:
        raise ValueError(f"patches of size {window} expect images with {len(window)} axes and channels, got {x.shape}")
    x = channels_last(x, data_format)
    axes = geometry.sliding(window, window if strides is None else strides, dilation_rate, padding).axes(x.shape[1:-1])
    if fill_mode != "constant":
        x = pad(x, [(0, 0), *((axis.before, axis.after) for axis in axes), (0, 0)], fill_mode)
        axes = tuple(axis._replace(size=axis.padded_size, before=0, after=0) for axis in axes)
    spec = geometry.WindowSpec(axes, x.shape[-1])
    flat = reshape(patches(spec, x), (len(x), *spec.output_size, math.prod(window) * spec.in_channels))
    return restore_format(flat, data_format)


@operation
@shares_arguments(extract_patches)
def extract_patches_3d(
    volumes: Any,
    size: Any,
    strides: Any = None,
    dilation_rate: Any = 1,
    padding: Any = "valid",
    data_format: str | None = None,
) -> Tensor:
    """`extract_patches` for volumes.

    Args:
        volumes: One volume `(depth, height, width, channels)`, or a batch of them.
        size: The side of a cube, or a size for each of the three axes.

    Examples:
        >>> ops.image.extract_patches_3d(np.ones((4, 4, 6, 3)), 2).shape
        (2, 2, 3, 24)
    """
    return extract_patches(volumes, checks.integers("size", size, 3), strides, dilation_rate, padding, data_format)


@operation
@shares_arguments(extract_patches)
def reconstruct_patches(
    patches: Any,
    size: Any,
    output_size: Any = None,
    strides: Any = None,
    padding: Any = "valid",
    data_format: str | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The inverse of `extract_patches`, given the same `size`, `strides` and `padding`. What no patch covers is 0.

    Args:
        patches: What `extract_patches` gave.
        output_size: The size of the images. With "valid" padding it is what the patches cover, and may be left out.
        reduction: Whether to take the "mean" or the "sum" where patches overlap.

    Examples:
        >>> ops.image.reconstruct_patches([[[0, 1, 4, 5], [2, 3, 6, 7]]], 2)[..., 0].tolist()
        [[0, 1, 2, 3], [4, 5, 6, 7]]
    """
    x, window = as_tensor(patches), _window(size)
    check_choice("reduction", reduction, ("mean", "sum"))
    if x.ndim == len(window) + 1:
        return reconstruct_patches(x[None], window, output_size, strides, padding, data_format, reduction)[0]
    if x.ndim != len(window) + 2 or (x := channels_last(x, data_format)).shape[-1] % math.prod(window):
        raise ValueError(f"Expected a grid of flattened patches of size {window}, got shape {x.shape}")
    slide, grid = geometry.sliding(window, window if strides is None else strides, 1, padding), x.shape[1:-1]
    covered = tuple((count - 1) * step + side for count, step, side in zip(grid, slide.strides, window, strict=True))
    if output_size is None and padding != "valid":
        raise ValueError(f"With padding={padding!r} the patches do not tell the size of the image: give output_size")
    if not isinstance(output_size, (list, tuple, type(None))):
        raise TypeError(f"output_size must be a tuple of integers, got {output_size!r}")
    output_size = covered if output_size is None else checks.integers("output_size", output_size, len(window))
    if slide.output_size(output_size) != grid or (padding == "valid" and output_size != covered):
        raise ValueError(f"A grid of {grid} patches covers {covered}, which does not fit output_size={output_size}")
    spec = geometry.WindowSpec(slide.axes(output_size), x.shape[-1] // math.prod(window))
    values = x if x.storage.dtype.kind == "f" else as_tensor(x, "float64")
    total = sum_patches(spec, reshape(values, (*x.shape[:-1], *window, spec.in_channels)))
    if reduction == "mean":
        counts = sum_patches(geometry.WindowSpec(spec.axes, 1), ones((1, *grid, *window, 1), total.dtype))
        total = total / maximum(counts, 1)
    return restore_format(restore_dtype(total, x.dtype), data_format)
