"""Small fixed filters: blur, edges, and structural similarity."""

from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.arrays.splitting import unstack
from layerkit.ops.basic.core import as_tensor, floating, promote_floating
from layerkit.ops.basic.elementwise import exp, square, where
from layerkit.ops.basic.reductions import mean
from layerkit.ops.basic.shapes import broadcast_to, reshape, stack, sum
from layerkit.ops.image.resampling import IMAGE_ARGUMENTS, for_interpolation, on_images, restore_dtype
from layerkit.ops.nn.convolution import depthwise_conv

__all__ = ["gaussian_blur", "sobel_edges", "ssim"]


def gaussian_window(size: int, sigma: Any, dtype: str) -> Tensor:
    """Weights that sum to 1. With a `sigma` of 0 the middle has them all."""
    squares, variance = np.square(np.arange(size) - (size - 1) / 2), square(as_tensor(sigma, dtype))
    weights = exp(as_tensor(squares.min() - squares, dtype) / (2 * where(variance < 1e-6, 1e-6, variance)))
    return weights / sum(weights)


def _filter(x: Tensor, down: Any, across: Any, padding: str) -> Tensor:
    """Filters each channel with the outer product of two vectors, one axis at a time."""
    count, height, width, channels = x.shape
    down, across = as_tensor(down, x.dtype), as_tensor(across, x.dtype)
    kernel = broadcast_to(down[:, None, None], (len(down), width * channels, 1))  # whole rows fill the vector units
    x = depthwise_conv(reshape(x, (count, height, width * channels)), kernel, 1, padding, "channels_last")
    kernel = broadcast_to(across[:, None, None], (1, len(across), channels, 1))
    return depthwise_conv(reshape(x, (*x.shape[:2], width, channels)), kernel, 1, padding, "channels_last")


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def gaussian_blur(
    images: Any, kernel_size: Any = (3, 3), sigma: Any = (1.0, 1.0), data_format: str | None = None
) -> Tensor:
    """Smooths each channel, keeping the size and the type. Beyond the border are zeros.

    Args:
        kernel_size: The window's `(height, width)`, or one number for both.
        sigma: The Gaussian's standard deviation in pixels, given likewise.

    Examples:
        >>> spot = np.array([0, 100, 0]).reshape(1, 3, 1)
        >>> ops.image.gaussian_blur(spot, (1, 3))[0, :, 0].tolist()
        [27, 45, 27]
    """
    window = checks.integers("kernel_size", as_tensor(kernel_size).tolist(), 2)

    def blur(x: Tensor) -> Tensor:
        y = for_interpolation(x)
        spreads = unstack(broadcast_to(as_tensor(sigma, y.dtype), 2))
        down, across = (gaussian_window(*each, y.dtype) for each in zip(window, spreads, strict=True))
        return restore_dtype(_filter(y, down, across, "same"), x.dtype)

    return on_images("gaussian_blur", images, data_format, blur)


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def sobel_edges(images: Any, data_format: str | None = None) -> Tensor:
    """Each channel's slope downwards and to the right, as floats along a new last axis. Beyond the border are zeros.

    Examples:
        >>> ramp = np.tile([0, 1, 2], (3, 1))[..., None]
        >>> ops.image.sobel_edges(ramp)[1, 1, 0].tolist()
        [0.0, 8.0]
    """

    def slopes(down: list[int], across: list[int]) -> Tensor:
        return on_images("sobel_edges", images, data_format, lambda x: _filter(floating(x), down, across, "same"))

    return stack([slopes([-1, 0, 1], [1, 2, 1]), slopes([1, 2, 1], [-1, 0, 1])], -1)


@operation
@shares_arguments(IMAGE_ARGUMENTS)
def ssim(
    image1: Any,
    image2: Any,
    max_val: float = 1.0,
    filter_size: int = 11,
    filter_sigma: float = 1.5,
    k1: float = 0.01,
    k2: float = 0.03,
    data_format: str | None = None,
) -> Tensor:
    """The structural similarity (Wang and others, 2004) of each pair of images: a float that is 1 for equal ones.

    Args:
        image1: One image or a batch.
        image2: As many, of the same size.
        max_val: The range of the pixels' values, such as 1 or 255.
        filter_size: The side of the Gaussian window, which must fit in the images.
        filter_sigma: Its standard deviation.
        k1: Steadies the comparison of brightness, as a share of `max_val`.
        k2: Steadies the comparison of contrast likewise.

    Examples:
        >>> image = np.eye(16)[..., None]
        >>> round(float(ops.image.ssim(image, image)), 4), bool(ops.image.ssim(image, 1 - image) < 0)
        (1.0, True)
    """
    a, b = promote_floating(image1, image2)
    if a.shape[-3:] != b.shape[-3:]:
        raise ValueError(f"ssim expects images of one size, got shapes {a.shape} and {b.shape}")
    window = gaussian_window(checks.integer("filter_size", filter_size), filter_sigma, a.dtype)

    def local_mean(images: Tensor) -> Tensor:
        return on_images("ssim", images, data_format, lambda x: _filter(x, window, window, "valid"))

    mean_a, mean_b = local_mean(a), local_mean(b)
    product, squares = 2 * mean_a * mean_b, square(mean_a) + square(mean_b)
    c1, c2 = (k1 * max_val) ** 2, (k2 * max_val) ** 2
    structure = (2 * local_mean(a * b) - product + c2) / (local_mean(square(a) + square(b)) - squares + c2)
    return mean((product + c1) / (squares + c1) * structure, (-3, -2, -1))
