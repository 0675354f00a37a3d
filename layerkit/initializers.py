"""The first values of weights. They are drawn on the host, so a seed gives the same model on every device."""

import math
from collections.abc import Sequence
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
    "glorot_uniform", "he_normal", "he_uniform", "lecun_normal", "lecun_uniform", "get", "serialize", "deserialize",
]  # fmt: skip

_TRUNCATED_DEVIATION = 0.87962566103423978  # of a standard normal distribution cut off at two deviations


class Initializer(Configurable):
    """Makes a weight's first value. A subclass overrides `__call__`."""

    def __call__(self, shape: Sequence[int], dtype: Any = None) -> Tensor:
        return as_tensor(self._values(sizes(shape)), standardize_dtype(dtype))

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(shape, dtype=None)")

    def clone(self) -> "Initializer":
        return self.from_config(self.get_config())


class Zeros(Initializer):
    """All zeros."""

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.zeros(shape)


class Ones(Initializer):
    """All ones."""

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return np.ones(shape)


class Constant(Initializer):
    """A number, or an array that broadcasts to the weight's shape."""

    def __init__(self, value: Any = 0.0) -> None:
        self.value = value

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        try:
            return np.broadcast_to(np.asarray(self.value), shape).copy()
        except ValueError:
            raise ValueError(f"Constant expects a value that fits shape {shape}, got {np.shape(self.value)}") from None


class Identity(Initializer):
    """`gain` on the diagonal of a matrix."""

    def __init__(self, gain: float = 1.0) -> None:
        self.gain = gain

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) != 2:
            raise ValueError(f"The Identity initializer expects a matrix, got shape {shape}")
        return self.gain * np.eye(shape[0], shape[1])


def _generator(seed: Seed) -> "np.random.Generator":
    """With an integer seed every call draws the same values, and otherwise new ones."""
    return np.random.default_rng(draw_key(seed))


def _truncated_normal(seed: Seed, shape: tuple[int, ...]) -> np.ndarray:
    generator = _generator(seed)
    values = generator.standard_normal(math.prod(shape))
    while (outside := np.flatnonzero(np.abs(values) > 2)).size:
        values[outside] = generator.standard_normal(outside.size)
    return values.reshape(shape)


class Orthogonal(Initializer):
    """A random orthogonal matrix, with the last axis as its columns, times `gain`."""

    def __init__(self, gain: float = 1.0, seed: Seed = None) -> None:
        self.gain, self.seed = gain, seed

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        if len(shape) < 2:
            raise ValueError(f"The Orthogonal initializer expects at least two axes, got shape {shape}")
        rows, columns = math.prod(shape[:-1]), shape[-1]
        q, r = np.linalg.qr(_generator(self.seed).standard_normal((max(rows, columns), min(rows, columns))))
        q *= np.sign(np.diag(r))  # makes every orthogonal matrix equally likely
        return self.gain * (q.T if rows < columns else q).reshape(shape)


class RandomNormal(Initializer):
    """A normal distribution."""

    def __init__(self, mean: float = 0.0, stddev: float = 0.05, seed: Seed = None) -> None:
        self.mean, self.stddev, self.seed = mean, checks.number("stddev", stddev, 0), seed

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return _generator(self.seed).normal(self.mean, self.stddev, shape)


class TruncatedNormal(RandomNormal):
    """A normal distribution, without the values more than two deviations from its mean."""

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return self.mean + self.stddev * _truncated_normal(self.seed, shape)


class RandomUniform(Initializer):
    """A uniform distribution."""

    def __init__(self, minval: float = -0.05, maxval: float = 0.05, seed: Seed = None) -> None:
        self.minval, self.maxval, self.seed = minval, maxval, seed

    def _values(self, shape: tuple[int, ...]) -> np.ndarray:
        return _generator(self.seed).uniform(self.minval, self.maxval, shape)


class VarianceScaling(Initializer):
    """A variance of `scale / n`, where `mode` says whether n counts a unit's inputs, its outputs, or their mean.

    The last two axes are the inputs and the outputs, unless `input_axes` and `output_axes` say otherwise.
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
    """Uniform, with a variance of 2 / (inputs + outputs)."""

    _settings = 1.0, "fan_avg", "uniform"


class GlorotNormal(_Preset):
    """Truncated normal, with a variance of 2 / (inputs + outputs)."""

    _settings = 1.0, "fan_avg", "truncated_normal"


class HeUniform(_Preset):
    """Uniform, with a variance of 2 / inputs."""

    _settings = 2.0, "fan_in", "uniform"


class HeNormal(_Preset):
    """Truncated normal, with a variance of 2 / inputs."""

    _settings = 2.0, "fan_in", "truncated_normal"


class LecunUniform(_Preset):
    """Uniform, with a variance of 1 / inputs."""

    _settings = 1.0, "fan_in", "uniform"


class LecunNormal(_Preset):
    """Truncated normal, with a variance of 1 / inputs."""

    _settings = 1.0, "fan_in", "truncated_normal"


zeros, ones, constant, variance_scaling = Zeros, Ones, Constant, VarianceScaling
identity = IdentityInitializer = Identity
orthogonal = OrthogonalInitializer = Orthogonal
random_normal, random_uniform, truncated_normal = RandomNormal, RandomUniform, TruncatedNormal
glorot_normal, he_normal, lecun_normal = GlorotNormal, HeNormal, LecunNormal
glorot_uniform, he_uniform, lecun_uniform = GlorotUniform, HeUniform, LecunUniform

_aliases = {"uniform": "RandomUniform", "normal": "RandomNormal", "zero": "Zeros", "one": "Ones"}
_catalog = Catalog("initializer", globals(), _aliases)
get, serialize, deserialize = _catalog.get, _catalog.serialize, _catalog.deserialize
OPS["find_initializer"] = get
