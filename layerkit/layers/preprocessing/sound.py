"""Spectrograms."""

import functools
from typing import Any

import numpy as np

from layerkit import initializers, ops
from layerkit._common import checks, settings
from layerkit._common.names import check_choice
from layerkit.autodiff.symbolic import Shape
from layerkit.autodiff.tensor import Tensor
from layerkit.layers.base.input_spec import InputSpec
from layerkit.layers.base.layer import Layer
from layerkit.ops.basic.core import as_tensor

__all__ = ["MelSpectrogram", "STFTSpectrogram"]


@functools.lru_cache(maxsize=8)
def _mel_filters(frequencies: int, bands: int, sampling_rate: float, lowest: float, highest: float) -> np.ndarray:
    """Triangles `(frequencies, bands)` that are evenly spaced on HTK's mel scale."""
    mels = np.log1p(np.linspace(0, sampling_rate / 2, frequencies) / 700)
    edges, width = np.linspace(np.log1p(lowest / 700), np.log1p(highest / 700), bands + 2, retstep=True)
    return np.maximum(1 - np.abs(mels[:, None] - edges[1:-1]) / width, 0)


class MelSpectrogram(Layer):
    """How loud a sound is over time, in bands of pitch that are spaced as the ear hears them.

    Args:
        fft_length: The length of each Fourier transform.
        sequence_stride: The samples from one window to the next.
        sequence_length: The length of a window. None means `fft_length`.
        window: "hann", "hamming", a vector of weights, or None.
        sampling_rate: Samples a second.
        num_mel_bins: The number of bands.
        min_freq: Where the lowest starts, in hertz.
        max_freq: Where the highest ends. None means half of `sampling_rate`.
        power_to_db: Whether to give decibels.
        top_db: How far below its own sound's loudest a value can be, in decibels.
        mag_exp: The power to which magnitudes are raised.
        min_power: The least power, which keeps the logarithm finite.
        ref_power: The power that is 0 decibels.

    Shapes:
        `(batch, samples)` to `(batch, num_mel_bins, windows)`. The batch axis may be left out.

    Examples:
        >>> tone = np.sin(2 * np.pi * 1000 * np.arange(800) / 8000)
        >>> bands = layers.MelSpectrogram(256, 100, sampling_rate=8000, num_mel_bins=20)(tone)
        >>> bands.shape, int(ops.argmax(bands[:, 4]))
        ((20, 9), 9)
    """

    _casts_integers = True

    def __init__(
        self,
        fft_length: int = 2048,
        sequence_stride: int = 512,
        sequence_length: int | None = None,
        window: Any = "hann",
        sampling_rate: float = 16000,
        num_mel_bins: int = 128,
        min_freq: float = 20.0,
        max_freq: float | None = None,
        power_to_db: bool = True,
        top_db: float = 80.0,
        mag_exp: float = 2.0,
        min_power: float = 1e-10,
        ref_power: float = 1.0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.sequence_length = checks.integer(
            "sequence_length", sequence_length or checks.integer("fft_length", fft_length)
        )
        self.fft_length = checks.integer("fft_length", fft_length, self.sequence_length)
        self.sequence_stride = checks.integer("sequence_stride", sequence_stride)
        self.window = check_choice("window", window, ("hann", "hamming")) if isinstance(window, str) else window
        self.sampling_rate = checks.positive("sampling_rate", sampling_rate)
        self.num_mel_bins = checks.integer("num_mel_bins", num_mel_bins)
        self.min_freq = checks.number("min_freq", min_freq, 0)
        self.max_freq = checks.number("max_freq", max_freq or sampling_rate // 2)
        if self.min_freq >= self.max_freq:
            raise ValueError(f"min_freq must be below max_freq={self.max_freq}, got {min_freq}")
        self.power_to_db, self.top_db = power_to_db, checks.number("top_db", top_db, 0)
        self.mag_exp, self.min_power = checks.positive("mag_exp", mag_exp), checks.positive("min_power", min_power)
        self.ref_power = checks.number("ref_power", ref_power)

    def call(self, inputs: Tensor) -> Tensor:
        self.compute_output_shape(inputs.shape)
        real, imaginary = ops.stft(inputs, self.sequence_length, self.sequence_stride, self.fft_length, self.window)
        power = ops.square(real) + ops.square(imaginary)
        if self.mag_exp != 2:  # a root of 0 has no slope
            power = ops.power(ops.maximum(power, np.finfo(self.dtype).tiny.item()), self.mag_exp / 2)
        filters = _mel_filters(power.shape[-1], self.num_mel_bins, self.sampling_rate, self.min_freq, self.max_freq)
        bands = ops.swapaxes(power @ as_tensor(filters, self.dtype), -1, -2)
        if not self.power_to_db:
            return bands
        decibels = 10 * ops.log10(ops.maximum(bands, self.min_power) / max(abs(self.ref_power), self.min_power))
        return ops.maximum(decibels, ops.max(decibels, (-2, -1), keepdims=True) - self.top_db)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        if len(input_shape) not in (1, 2):
            raise ValueError(f"expected a sound (samples,) or a batch (batch, samples), got shape {input_shape}")
        *batch, samples = input_shape
        windows = None if samples is None else (samples - self.fft_length % 2) // self.sequence_stride + 1
        return (*batch, self.num_mel_bins, windows)


class STFTSpectrogram(Layer):
    """The short-time Fourier transform of each channel, as a convolution whose kernels can go on learning.

    Args:
        mode: "magnitude", its "log", "psd" (power), "real", "imag", "angle", or "stft" for real and then imaginary.
        frame_length: The length of a window.
        frame_step: The samples from one to the next. None means half a window.
        fft_length: The length of the transform. None means the next power of two.
        window: Its weights, as in `initializers.STFT`.
        periodic: Whether a named window is one period, and not symmetric.
        scaling: "density", "spectrum" or None.
        padding: "valid" or "same".
        expand_dims: Whether frequencies get an axis of their own, as in an image.
        data_format: "channels_last" or "channels_first". None means `config.image_data_format()`.

    Shapes:
        `(batch, samples, channels)` to `(batch, frames, channels * frequencies)`, or with `expand_dims` to
        `(batch, frames, frequencies, channels)`.

    Examples:
        >>> wave = np.tile([1.0, -1.0], 4).reshape(1, 8, 1)
        >>> layers.STFTSpectrogram("real", 4, window=None, scaling=None)(wave)[0, :, 2].tolist()
        [4.0, 4.0, 4.0]
    """

    def __init__(
        self,
        mode: str = "log",
        frame_length: int = 256,
        frame_step: int | None = None,
        fft_length: int | None = None,
        window: Any = "hann",
        periodic: bool = False,
        scaling: str | None = "density",
        padding: str = "valid",
        expand_dims: bool = False,
        data_format: str | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.mode = check_choice("mode", mode, ("log", "magnitude", "psd", "real", "imag", "angle", "stft"))
        self.frame_length = checks.integer("frame_length", frame_length, 2)
        self.frame_step, self.fft_length = frame_step, fft_length
        self._step = frame_length // 2 if frame_step is None else checks.integer("frame_step", frame_step)
        checks.number("frame_step", self._step, 1, frame_length)
        length = 1 << (self.frame_length - 1).bit_length() if fft_length is None else fft_length
        self._frequencies = checks.integer("fft_length", length, frame_length) // 2 + 1
        self.window, self.periodic, self.scaling = window, periodic, scaling
        sides = [mode] if mode in ("real", "imag") else ["real", "imag"]
        self._initializers = {side: initializers.STFT(side, window, scaling, periodic) for side in sides}
        self.padding, self.expand_dims = check_choice("padding", padding, ("valid", "same")), expand_dims
        self.data_format, self.input_spec = settings.standardize_data_format(data_format), InputSpec(ndim=3)

    def build(self, input_shape: Shape) -> None:
        for side, initializer in self._initializers.items():
            kernel = self.add_weight((self.frame_length, 1, self._frequencies), initializer, name=f"{side}_kernel")
            setattr(self, f"{side}_kernel", kernel)

    def _combined(self, real: Tensor, imaginary: Tensor) -> Tensor:
        if self.mode in ("angle", "stft"):
            return ops.arctan2(imaginary, real) if self.mode == "angle" else ops.concatenate([real, imaginary], -1)
        power = ops.square(real) + ops.square(imaginary)
        if self.mode == "psd":  # all but the two ends stand for their negative frequencies too
            return power * as_tensor([1, *[2] * (self._frequencies - 2), 1], power.dtype)
        magnitude = ops.sqrt(ops.maximum(power, settings.epsilon()))
        return magnitude if self.mode == "magnitude" else ops.log(magnitude)

    def call(self, inputs: Tensor) -> Tensor:
        if "float" not in inputs.dtype:
            raise TypeError(f"expected samples as floats, got {inputs.dtype}. Divide 16-bit sound by 32768")
        is_first = self.data_format == "channels_first"
        x = inputs if is_first else ops.swapaxes(inputs, 1, 2)
        count, channels, samples = x.shape
        x = ops.reshape(x, (count * channels, samples, 1))
        kernels = [getattr(self, f"{side}_kernel") for side in self._initializers]
        parts = [ops.conv(x, kernel, self._step, self.padding, "channels_last") for kernel in kernels]
        y = parts[0] if len(parts) == 1 else self._combined(*parts)
        y = ops.reshape(y, (count, channels, *y.shape[1:]))
        if self.expand_dims:
            return y if is_first else ops.moveaxis(y, 1, 3)
        y = ops.reshape(ops.swapaxes(y, 1, 2), (count, y.shape[2], channels * y.shape[3]))
        return ops.swapaxes(y, 1, 2) if is_first else y

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        is_first = self.data_format == "channels_first"
        count, channels, samples = input_shape if is_first else (input_shape[0], input_shape[2], input_shape[1])
        span, frequencies = (
            self.frame_length if self.padding == "valid" else 1,
            self._frequencies * (1 + (self.mode == "stft")),
        )
        if samples is not None and samples < span:
            raise ValueError(f"expected at least frame_length={span} samples, got shape {input_shape}")
        frames = None if samples is None else (samples - span) // self._step + 1
        if self.expand_dims:
            return (count, channels, frames, frequencies) if is_first else (count, frames, frequencies, channels)
        features = None if channels is None else channels * frequencies
        return (count, features, frames) if is_first else (count, frames, features)
