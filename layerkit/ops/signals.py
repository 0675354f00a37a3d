"""Fourier transforms and correlation. A complex tensor is a pair of real ones, `(real, imaginary)`."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record_joint
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import namespace, to_device
from layerkit.ops.arrays.splitting import ravel
from layerkit.ops.basic.core import as_tensor, floating, ones, promote_floating, zeros_like
from layerkit.ops.basic.elementwise import divide_no_nan, square
from layerkit.ops.basic.shapes import broadcast_to, concatenate, flip, pad, place, take
from layerkit.ops.nn.convolution import conv

__all__ = ["fft", "fft2", "ifft2", "rfft", "irfft", "stft", "istft", "extract_sequences", "correlate"]

Complex = tuple[Tensor, Tensor]


def _pair(x: Sequence[Any], rank: int) -> list[Tensor]:
    parts = promote_floating(*x) if isinstance(x, (list, tuple)) else []
    if len(parts) != 2 or parts[0].shape != parts[1].shape or parts[0].ndim < rank:
        got = [part.shape for part in parts] or type(x).__name__
        raise ValueError(f"Expected a pair (real, imaginary) of one shape with {rank} or more axes, got {got}")
    return parts


def _transform(x: Sequence[Any], rank: int) -> Complex:
    parts = _pair(x, rank)
    spectrum = namespace(parts[0].data).fft.fftn(parts[0].data + 1j * parts[1].data, axes=tuple(range(-rank, 0)))

    def rule(upstream: list[Any], _: list[bool]) -> Complex:
        given = next(g for g in upstream if g is not None)
        return _reversed([zeros_like(given) if g is None else g for g in upstream], rank)

    real, imaginary = record_joint(
        [each.astype(parts[0].dtype) for each in (spectrum.real, spectrum.imag)], parts, rule
    )
    return real, imaginary


def _reversed(x: Sequence[Any], rank: int) -> Complex:
    """The inverse transform before its scaling, which is also the transform's transpose."""
    return _transform(x[::-1], rank)[::-1]


def _pad_last(x: Tensor, before: int, after: int, mode: str = "constant") -> Tensor:
    return pad(x, [*[(0, 0)] * (x.ndim - 1), (before, after)], mode)


def _resized(x: Tensor, length: int) -> Tensor:
    return _pad_last(x[..., :length], 0, max(length - x.shape[-1], 0))


@operation
def fft(x: Any) -> Complex:
    """The discrete Fourier transform along the last axis.

    Args:
        x: `(real, imaginary)`: two tensors of one shape. The result is such a pair too.

    Examples:
        >>> real, imaginary = ops.fft((np.ones(4), np.zeros(4)))
        >>> real.tolist()
        [4.0, 0.0, 0.0, 0.0]
    """
    return _transform(x, 1)


@operation
@shares_arguments(fft)
def fft2(x: Any) -> Complex:
    """The discrete Fourier transform over the last two axes.

    Examples:
        >>> real, imaginary = ops.fft2((np.ones((2, 2)), np.zeros((2, 2))))
        >>> real.tolist()
        [[4.0, 0.0], [0.0, 0.0]]
    """
    return _transform(x, 2)


@operation
@shares_arguments(fft)
def ifft2(x: Any) -> Complex:
    """The inverse of `fft2`.

    Examples:
        >>> real, imaginary = ops.ifft2((np.array([[4, 0], [0, 0]]), np.zeros((2, 2))))
        >>> real.tolist()
        [[1.0, 1.0], [1.0, 1.0]]
    """
    real, imaginary = _reversed(x, 2)
    count = real.shape[-2] * real.shape[-1]
    return real / count, imaginary / count


@operation
def rfft(x: Any, fft_length: int | None = None) -> Complex:
    """The non-negative frequencies of a real signal, as `(real, imaginary)`.

    Args:
        x: Signals along the last axis.
        fft_length: The length to which they are first cut or padded. None leaves them as they are.

    Examples:
        >>> real, imaginary = ops.rfft([1, -1, 1, -1])
        >>> real.tolist()
        [0.0, 0.0, 4.0]
    """
    x = floating(x)
    x = x if fft_length is None else _resized(x, checks.integer("fft_length", fft_length))
    real, imaginary = fft((x, zeros_like(x)))
    return real[..., : x.shape[-1] // 2 + 1], imaginary[..., : x.shape[-1] // 2 + 1]


@operation
def irfft(x: Any, fft_length: int | None = None) -> Tensor:
    """The inverse of `rfft`.

    Args:
        x: `(real, imaginary)`: two tensors of one shape.
        fft_length: The length of the signals. None means the even one that fits.

    Examples:
        >>> ops.irfft(([0, 0, 4], [0, 0, 0])).tolist()
        [1.0, -1.0, 1.0, -1.0]
    """
    parts = _pair(x, 1)
    length = checks.integer("fft_length", 2 * (parts[0].shape[-1] - 1) if fft_length is None else fft_length)
    halves = [_resized(part, length // 2 + 1) for part in parts]
    whole = [
        concatenate([half, sign * flip(half[..., 1 : (length + 1) // 2], -1)], -1)
        for half, sign in zip(halves, (1, -1), strict=True)
    ]
    return _reversed(whole, 1)[0] / length


@operation
def extract_sequences(x: Any, sequence_length: int, sequence_stride: int) -> Tensor:
    """The windows along the last axis, as `(..., windows, sequence_length)`.

    Args:
        x: Signals along the last axis.
        sequence_length: The length of a window.
        sequence_stride: The step from a window to the next.

    Examples:
        >>> ops.extract_sequences([1, 2, 3, 4, 5], 3, 2).tolist()
        [[1, 2, 3], [3, 4, 5]]
    """
    x, length = as_tensor(x), checks.integer("sequence_length", sequence_length)
    if not x.ndim:
        raise ValueError("extract_sequences expects a signal with at least one axis, got a single value")
    starts = np.arange(0, x.shape[-1] - length + 1, checks.integer("sequence_stride", sequence_stride))
    return take(x, starts[:, None] + np.arange(length), -1)


def _window(window: Any, sequence_length: int, fft_length: int, dtype: str) -> Tensor:
    """The weights of a frame: the window, in the middle of `fft_length` places."""
    length = checks.integer("sequence_length", sequence_length)
    spare = checks.integer("fft_length", fft_length, length) - length
    if window is None:
        return ones(fft_length, dtype)
    if isinstance(window, str):
        is_hann = check_choice("window", window, ("hann", "hamming")) == "hann"
        window = (np.hanning if is_hann else np.hamming)(length + 1)[:-1]
    if (window := as_tensor(window, dtype)).shape != (length,):
        raise ValueError(f"window must have shape ({length},), got {window.shape}")
    return _pad_last(window, spare // 2, spare - spare // 2)


@operation
@shares_arguments(extract_sequences)
def stft(
    x: Any, sequence_length: int, sequence_stride: int, fft_length: int, window: Any = "hann", center: bool = True
) -> Complex:
    """The `rfft` of each window, as `(real, imaginary)`, each of shape `(..., windows, fft_length // 2 + 1)`.

    Args:
        fft_length: The length to which a window is padded, at least `sequence_length`.
        window: Its weights: "hann", "hamming", a vector, or None for ones over all of `fft_length`.
        center: Whether the signal is padded by reflection, so that the first window is centred on its start.

    Examples:
        >>> real, imaginary = ops.stft(np.ones(16000), 400, 160, 512)
        >>> real.shape
        (101, 257)
    """
    x = floating(x)
    weights = _window(window, sequence_length, fft_length, x.dtype)
    padded = _pad_last(x, fft_length // 2, fft_length // 2, "reflect") if center else x
    return rfft(extract_sequences(padded, fft_length, sequence_stride) * weights)


@operation
@shares_arguments(stft)
def istft(
    x: Any,
    sequence_length: int,
    sequence_stride: int,
    fft_length: int,
    length: int | None = None,
    window: Any = "hann",
    center: bool = True,
) -> Tensor:
    """The inverse of `stft`, given the same arguments. A sample that every window gives a weight of 0 comes back as 0.

    Args:
        x: `(real, imaginary)`, as `stft` gives them.
        length: The length of the signals. None means what the windows cover.

    Examples:
        >>> spectrum = ops.stft([1, 2, 3, 4, 5], 4, 1, 4)
        >>> ops.round(ops.istft(spectrum, 4, 1, 4)).tolist()
        [1.0, 2.0, 3.0, 4.0, 5.0]
    """
    frames = irfft(_pair(x, 2), fft_length)
    weights, count = _window(window, sequence_length, fft_length, frames.dtype), frames.shape[-2]
    starts = np.arange(count) * checks.integer("sequence_stride", sequence_stride)
    places, size = to_device(starts[:, None] + np.arange(fft_length)), int(starts.max(initial=0)) + fft_length
    total = place(frames * weights, (..., places), (*frames.shape[:-2], size))
    signal = divide_no_nan(total, place(broadcast_to(square(weights), places.shape), (places,), (size,)))
    margin = fft_length // 2 if center else 0
    return _resized(signal[..., margin:], size - 2 * margin if length is None else checks.integer("length", length, 0))


@operation
def correlate(x1: Any, x2: Any, mode: str = "valid") -> Tensor:
    """The cross-correlation of two vectors, as NumPy's `correlate`, in floats."""
    a, b = promote_floating(x1, x2)
    if (a.ndim, b.ndim) != (1, 1):
        raise ValueError(f"correlate expects two vectors, got shapes {a.shape} and {b.shape}")
    if len(a) < len(b):
        return flip(correlate(b, a, mode))
    is_same = check_choice("mode", mode, ("valid", "same", "full")) == "same"
    return ravel(conv(a[None, :, None], b[:, None, None], 1, (len(b) // 2, (len(b) - 1) // 2) if is_same else mode))
