"""Cutting images into patches."""

import math
from typing import Any

from layerkit._common import checks
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.backend import geometry
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.shapes import pad, reshape
from layerkit.ops.nn.convolution import channels_last, patches, restore_format


@operation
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

    `size` is an integer for square patches, or one for each of one to three axes. `strides` defaults to `size`, and the
    batch axis may be left out. `padding` is as in `conv`. It holds zeros, or with `fill_mode="wrap"` the opposite
    border; "edge", "reflect" and "symmetric" are as in `pad`.
    """
    x = as_tensor(images)
    check_choice("fill_mode", fill_mode, ("constant", "wrap", "edge", "reflect", "symmetric"))
    window = checks.integers("size", size, len(size) if isinstance(size, (list, tuple)) else 2)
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
