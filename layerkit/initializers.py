"""The first values of weights. They are drawn on the host, so a seed gives the same model on every device."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from layerkit._common import checks
from layerkit._common.config import Catalog, Configurable
from layerkit._common.names import check_choice
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.operators import OPS
from layerkit.autodiff.tensor import Tensor
from layerkit.ops.basic.core import as_tensor, sizes
from layerkit.random.generator import Seed, draw_key

__all__ = [
    "Initializer", "Zeros", "Ones", "Constant", "Identity", "Orthogonal", "RandomNormal", "RandomUniform",
    "TruncatedNormal", "VarianceScaling", "GlorotNormal", "GlorotUniform", "HeNormal", "HeUniform", "LecunNormal",
    "LecunUniform", "zeros", "ones", "constant", "identity", "orthogonal", "IdentityInitializer",
    "OrthogonalInitializer", "random_normal", "random_uniform", "truncated_normal", "variance_scaling", "glorot_normal",
    "glorot_uniform", "he_normal", "he_uniform", "lecun_normal", "lecun_uniform", "STFT", "STFTInitializer", "stft",
    "get", "serialize", "deserialize",
]  # fmt: skip

_TRUNCATED_DEVIATION = 0.87962566103423978  # of a standard normal distribution cut off at two deviations


class Initializer(Configurable):
    """Makes a weight's first value. A subclass overrides `__call__`.

    Examples:
        >>> from layerkit import initializers
        >>> class Counting(initializers.Initializer):
        ...     def __call__(self, shape, dtype=None):
        ...         return ops.reshape(ops.arange(np.prod(shape), dtype=dtype), shape)
        >>> layers.Dense(2, kernel_initializer=Counting())(np.ones((1, 2))).tolist()
        [[2.0, 4.0]]
    """

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Tensor:
        return as_tensor(self._values(sizes(shape)), standardize_dtype(dtype))

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(shape, dtype=None)")

    def clone(self) -> "Initializer":
        return self.from_config(self.get_config())


class Zeros(Initializer):
    """All zeros.

    Examples:
        >>> from layerkit import initializers
        >>> initializers.Zeros()((2,)).tolist()
        [0.0, 0.0]
    """

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros(shape)


class Ones(Initializer):
    """All ones.

    Examples:
        >>> from layerkit import initializers
        >>> initializers.Ones()((2,), "int32").tolist()
        [1, 1]
    """

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.ones(shape)


class Constant(Initializer):
    """A number, or an array that broadcasts to the weight's shape.

    Args:
        value: The number or array.

    Examples:
        >>> from layerkit import initializers
        >>> initializers.Constant([1, 2])((2, 2)).tolist()
        [[1.0, 2.0], [1.0, 2.0]]
    """

    def __init__(self, value: Any = 0.0) -> None:
        self.value = value.copy() if isinstance(value, np.ndarray) else value

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(self.value), shape).copy()
        except ValueError:
            raise ValueError(f"Constant expects a value that fits shape {shape}, got {np.shape(self.value)}") from None


class Identity(Initializer):
    """`gain` on the diagonal of a matrix.

    Args:
        gain: The value on the diagonal.

    Examples:
        >>> from layerkit import initializers
        >>> initializers.Identity(2)((2, 3)).tolist()
        [[2.0, 0.0, 0.0], [0.0, 2.0, 0.0]]
    """

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) != 2:
            raise ValueError(f"The Identity initializer expects a matrix, got shape {shape}")
        return self.gain * np.eye(shape[0], shape[1])


def _tukey(length: int) -> np.ndarray:
    """Flat in its middle half, with half a cosine at each end."""
    from_the_end = 1 - np.abs(np.linspace(-1, 1, length)) if length > 1 else np.ones(length)
    return (1 - np.cos(np.pi * np.minimum(2 * from_the_end, 1))) / 2


_WINDOWS: dict[str, Callable[[int], np.ndarray]] = {
    "hann": np.hanning, "hamming": np.hamming, "blackman": np.blackman, "bartlett": np.bartlett, "tukey": _tukey,
    "boxcar": np.ones,
}  # fmt: skip


class STFT(Initializer):
    """A kernel `(frame_length, 1, fft_length // 2 + 1)` with which a convolution is a short-time Fourier transform.

    Args:
        side: "real" or "imag": which part of the transform.
        window: "hann", "hamming", "blackman", "bartlett", "tukey", "boxcar", a vector, or None.
        scaling: "density" divides the window by its norm, "spectrum" by its sum, and None leaves it.
        periodic: Whether a named window is one period, and not symmetric.

    Examples:
        >>> from layerkit import initializers
        >>> initializers.STFT(window=None)((4, 1, 3))[:, 0, 2].tolist()  # the highest frequency
        [1.0, -1.0, 1.0, -1.0]
    """

    def __init__(
        self, side: str = "real", window: Any = "hann", scaling: str | None = "density", periodic: bool = False
    ) -> None:
        self.side, self.periodic = check_choice("side", side, ("real", "imag")), periodic
        self.window = check_choice("window", window, _WINDOWS) if isinstance(window, str) else window
        self.scaling = None if scaling is None else check_choice("scaling", scaling, ("density", "spectrum"))

    def _weights(self, length: int) -> np.ndarray:
        if self.window is None:
            return np.ones(length)
        if isinstance(self.window, str):
            window = _WINDOWS[self.window](length + (self.periodic and length > 1))[:length]
        elif (window := np.asarray(self.window, float)).shape != (length,):
            raise ValueError(f"window must have the frame's shape ({length},), got {window.shape}")
        return window / {None: 1, "density": np.linalg.norm(window), "spectrum": np.abs(window).sum()}[self.scaling]

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) != 3 or shape[2] < 2:
            raise ValueError(f"STFT expects a shape (frame_length, 1, frequencies), got {shape}")
        angles = np.outer(np.arange(shape[0]), np.arange(shape[2])) * (-np.pi / (shape[2] - 1))
        waves = (np.cos if self.side == "real" else np.sin)(angles) * self._weights(shape[0])[:, None]
        return np.repeat(waves[:, None], shape[1], 1)


def _generator(seed: Seed) -> "np.random.Generator":
    """With an integer seed every call draws the same values, and otherwise new ones."""
    return np.random.default_rng(draw_key(seed))


def _truncated_normal(seed: Seed, shape: tuple[int, ...]) -> np.ndarray:
    generator = _generator(seed)
    values = generator.standard_normal(math.prod(shape))
    while (outside := np.flatnonzero(np.abs(values) > 2)).size:
        values[outside] = generator.standard_normal(outside.size)
    return values.reshape(shape)


class _Random(Initializer):
    """What the random initializers share.

    Args:
        seed: An integer for the same values at every call, or a `SeedGenerator`. By default each call draws anew.
    """


class Orthogonal(_Random):
    """A random orthogonal matrix, with the last axis as its columns, times `gain`.

    Args:
        gain: The factor of the matrix.

    Examples:
        >>> from layerkit import initializers
        >>> matrix = initializers.Orthogonal(gain=2)((5, 3))
        >>> round(float(ops.norm(matrix[:, 0])), 3)
        2.0
    """

    def __init__(self, gain: float = 1.0, seed: Seed = None) -> None:
        self.gain, self.seed = gain, seed

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) < 2:
            raise ValueError(f"The Orthogonal initializer expects at least two axes, got shape {shape}")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = np.linalg.qr(_generator(self.seed).standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))  # makes every orthogonal matrix equally likely
        return self.gain * (q.T if rows < columns else q).reshape(shape)


class RandomNormal(_Random):
    """A normal distribution.

    Args:
        mean: The distribution's mean.
        stddev: Its standard deviation.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.RandomNormal(stddev=0.5, seed=0)((200, 50)))), 2)
        0.5
    """

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Seed = None) -> None:
        self.mean, self.stddev, self.seed = mean, checks.number("stddev", stddev, 0), seed

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return _generator(self.seed).normal(self.mean, self.stddev, shape)


class TruncatedNormal(RandomNormal):
    """A normal distribution, without the values more than two deviations from its mean.

    Args:
        stddev: Its standard deviation, before the ends are cut off.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.max(initializers.TruncatedNormal(stddev=1, seed=0)((10000,)))), 1)
        2.0
    """

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.mean + self.stddev * _truncated_normal(self.seed, shape)


class RandomUniform(_Random):
    """A uniform distribution.

    Args:
        minval: The lower end.
        maxval: The upper end.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.mean(initializers.RandomUniform(2, 4, seed=0)((10000,)))), 1)
        3.0
    """

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: Seed = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return _generator(self.seed).uniform(self.minval, self.maxval, shape)


class VarianceScaling(_Random):
    """A variance of `scale / n`, so that signals keep their size from layer to layer.

    Args:
        scale: The variance times n.
        mode: Whether n counts a unit's inputs ("fan_in"), its outputs ("fan_out"), or their mean ("fan_avg").
        distribution: "truncated_normal", "untruncated_normal" or "uniform".
        input_axes: The axes that count inputs. By default all but the last.
        output_axes: The axes that count outputs. By default all but the last but one.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.VarianceScaling(8, "fan_out", seed=0)((200, 50)))), 2)
        0.4
    """

    _own_arguments = "input_axes", "output_axes"  # only the newest versions of Keras have them

    def __init__(
        self,
        scale: float = 1.0,
        mode: str = "fan_in",
        distribution: str = "truncated_normal",
        seed: Seed = None,
        input_axes: Sequence[int] | None = None,
        output_axes: Sequence[int] | None = None,
    ) -> None:
        if (input_axes is None) != (output_axes is None):
            raise ValueError(f"Expected both kinds of axes or neither, got {input_axes=} and {output_axes=}")
        self.input_axes, self.output_axes = input_axes, output_axes
        if checks.number("scale", scale) <= 0:
            raise ValueError(f"scale must be positive, got {scale}")
        self.scale, self.mode, self.seed = scale, check_choice("mode", mode, ("fan_in", "fan_out", "fan_avg")), seed
        distribution = "truncated_normal" if distribution == "normal" else distribution
        known = "uniform", "truncated_normal", "untruncated_normal"
        self.distribution = check_choice("distribution", distribution, known)

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        if self.input_axes is None or self.output_axes is None:
            inputs, outputs = (size * math.prod(shape[:-2]) for size in (shape[-2:] * 2 or (1, 1))[:2])
        else:
            inputs, outputs = (math.prod(shape[axis] for axis in axes) for axes in (self.input_axes, self.output_axes))
        fan = {"fan_in": inputs, "fan_out": outputs, "fan_avg": (inputs + outputs) / 2}[self.mode]
        deviation = math.sqrt(self.scale / max(fan, 1))
        if self.distribution == "uniform":
            return _generator(self.seed).uniform(-math.sqrt(3) * deviation, math.sqrt(3) * deviation, shape)
        if self.distribution == "truncated_normal":
            return _truncated_normal(self.seed, shape) * (deviation / _TRUNCATED_DEVIATION)
        return _generator(self.seed).normal(0, deviation, shape)


class _Preset(VarianceScaling):
    _settings: tuple[float, str, str]

    def __init__(
        self, seed: Seed = None, input_axes: Sequence[int] | None = None, output_axes: Sequence[int] | None = None
    ) -> None:
        super().__init__(*self._settings, seed, input_axes, output_axes)


class GlorotUniform(_Preset):
    """Uniform, with a variance of 2 / (inputs + outputs).

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.GlorotUniform(seed=0)((200, 50)))), 2)
        0.09
    """

    _settings = 1.0, "fan_avg", "uniform"


class GlorotNormal(_Preset):
    """Truncated normal, with a variance of 2 / (inputs + outputs).

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.GlorotNormal(seed=0)((200, 50)))), 2)
        0.09
    """

    _settings = 1.0, "fan_avg", "truncated_normal"


class HeUniform(_Preset):
    """Uniform, with a variance of 2 / inputs.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.HeUniform(seed=0)((200, 50)))), 2)
        0.1
    """

    _settings = 2.0, "fan_in", "uniform"


class HeNormal(_Preset):
    """Truncated normal, with a variance of 2 / inputs.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.HeNormal(seed=0)((200, 50)))), 2)
        0.1
    """

    _settings = 2.0, "fan_in", "truncated_normal"


class LecunUniform(_Preset):
    """Uniform, with a variance of 1 / inputs.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.LecunUniform(seed=0)((200, 50)))), 2)
        0.07
    """

    _settings = 1.0, "fan_in", "uniform"


class LecunNormal(_Preset):
    """Truncated normal, with a variance of 1 / inputs.

    Examples:
        >>> from layerkit import initializers
        >>> round(float(ops.std(initializers.LecunNormal(seed=0)((200, 50)))), 2)
        0.07
    """

    _settings = 1.0, "fan_in", "truncated_normal"


zeros, ones, constant, variance_scaling = Zeros, Ones, Constant, VarianceScaling
identity = IdentityInitializer = Identity
stft = STFTInitializer = STFT
orthogonal = OrthogonalInitializer = Orthogonal
random_normal, random_uniform, truncated_normal = RandomNormal, RandomUniform, TruncatedNormal
glorot_normal, he_normal, lecun_normal = GlorotNormal, HeNormal, LecunNormal
glorot_uniform, he_uniform, lecun_uniform = GlorotUniform, HeUniform, LecunUniform

_aliases = {"uniform": "RandomUniform", "normal": "RandomNormal", "zero": "Zeros", "one": "Ones"}
_catalog = Catalog("initializer", globals(), _aliases)
serialize, deserialize = _catalog.serialize, _catalog.deserialize


def get(identifier: Any) -> Any:
    """The initializer that a name, a config, a class or an array stands for.

    Args:
        identifier: Any of those. An array becomes a `Constant` of a copy. A function and None pass through.

    Examples:
        >>> from layerkit import initializers
        >>> initializers.get(np.array([1, 2]))((2,)).tolist()
        [1.0, 2.0]
    """
    is_array = isinstance(identifier, (np.ndarray, np.generic, Tensor, list))
    return Constant(np.array(identifier)) if is_array else _catalog.get(identifier)


OPS["find_initializer"] = get
