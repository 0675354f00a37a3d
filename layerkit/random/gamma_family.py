"""The gamma distribution, and the beta and binomial distributions that are drawn from it."""

import math
from typing import Any

import numpy as np

from layerkit._common.docstrings import shares_arguments
from layerkit._common.settings import standardize_dtype
from layerkit.autodiff.symbolic import is_rehearsal, operation
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.devices import Array, namespace
from layerkit.backend.matmul.random import Key
from layerkit.ops.basic.core import as_tensor
from layerkit.ops.basic.elementwise import exp, log, record_unary, sigmoid
from layerkit.ops.basic.shapes import broadcast_to
from layerkit.random.distributions import checked_shape, float_type, parameter, standard_normal, unit
from layerkit.random.generator import ARGUMENTS, Seed, draw_key, subkey


def _draw(key: Key, alpha: Array) -> Array:
    """Marsaglia and Tsang's (2000) rejection method, for `alpha` of at least 1. It accepts over 95% of its trials."""
    xp, base = namespace(alpha), alpha - 1 / 3
    result, pending, attempt = xp.ones(alpha.shape), xp.ones(alpha.shape, bool), 0
    while pending.any():
        noise, level = standard_normal(subkey(key, attempt), alpha.shape), unit(subkey(key, attempt + 1), alpha.shape)
        cube = xp.maximum((1 + noise / xp.sqrt(9 * base)) ** 3, 1e-300)
        accepted = pending & (xp.log(level) < noise * noise / 2 + base * (1 - cube + xp.log(cube)))
        result, pending, attempt = xp.where(accepted, base * cube, result), pending & ~accepted, attempt + 2
    return result


def _digamma(x: Tensor) -> Tensor:
    far = x + 10  # where the asymptotic series is accurate
    small = 1 / (far * far)
    series = log(far) - 0.5 / far - small * (1 / 12 - small * (1 / 120 - small * (1 / 252 - small / 240)))
    return series - sum(1 / (x + shift) for shift in range(10))


def _slope(alpha: Tensor, x: Tensor) -> Tensor:
    """How a sample moves with `alpha` while its quantile stays, from the series of the incomplete gamma function."""
    term, factor, total = x / alpha, _digamma(alpha + 1) - log(x), 0 * x
    reach = (x.data - alpha.data).clip(0) + 10 * namespace(x.data).sqrt(x.data)
    for index in range(1, 30 + math.ceil(float(reach.max()) if x.size else 0)):
        total = total + term * factor
        term, factor = term * x / (alpha + index), factor + 1 / (alpha + index)
    return total


def _log_gamma(key: Key, argument: str, alpha: Any, shape: tuple[int, ...]) -> Tensor:
    """The logarithm of a sample, which does not underflow for a small `alpha`."""
    alpha = parameter(argument, alpha, shape, "float64")
    if is_rehearsal():
        return broadcast_to(alpha, shape)
    if (wrong := ~np.isfinite(values := alpha.on_host()) | (values <= 0)).any():
        raise ValueError(f"{argument} must be positive and finite, got {values[wrong][0]}")
    larger = broadcast_to(alpha + 1, shape)
    sample = record_unary(larger, _draw(subkey(key, 1), larger.data), lambda g, x: g * _slope(larger, x))
    return log(sample) + log(Tensor(unit(key, shape))) / alpha


@shares_arguments(ARGUMENTS)
@operation
def gamma(shape: Any, alpha: Any, dtype: Any = None, seed: Seed = None) -> Tensor:
    """Floats from the gamma distribution with concentration `alpha` and a scale of 1.

    Args:
        alpha: The concentration, above 0, which is also the mean.

    Examples:
        >>> from layerkit import random
        >>> round(float(ops.mean(random.gamma((10000,), 3, seed=0))), 1)
        3.0
    """
    return as_tensor(exp(_log_gamma(draw_key(seed), "alpha", alpha, checked_shape(shape))), float_type(dtype))


@shares_arguments(ARGUMENTS)
@operation
def beta(shape: Any, alpha: Any, beta: Any, dtype: Any = None, seed: Seed = None) -> Tensor:
    """Floats from the beta distribution.

    Args:
        alpha: The pull towards 1, above 0.
        beta: The pull towards 0, above 0.

    Examples:
        >>> from layerkit import random
        >>> round(float(ops.mean(random.beta((10000,), 1, 3, seed=0))), 2)
        0.25
    """
    key, shape = draw_key(seed), checked_shape(shape)
    odds = _log_gamma(subkey(key, 0), "alpha", alpha, shape) - _log_gamma(subkey(key, 1), "beta", beta, shape)
    return as_tensor(sigmoid(odds), float_type(dtype))


@shares_arguments(ARGUMENTS)
@operation
def binomial(shape: Any, counts: Any, probabilities: Any, dtype: Any = None, seed: Seed = None) -> Tensor:
    """The number of successes in `counts` trials, as floats by default.

    Args:
        counts: The number of trials.
        probabilities: The chance that one succeeds.

    Examples:
        >>> from layerkit import random
        >>> random.binomial((2,), 10, [0, 1]).tolist()
        [0.0, 10.0]
    """
    key, shape, xp = draw_key(seed), checked_shape(shape), namespace()
    trials, chance = (
        parameter("counts", counts, shape, "float64"),
        parameter("probabilities", probabilities, shape, "float64"),
    )
    n, p = trials.on_host(), chance.on_host()
    if not (np.isfinite(n) & (n >= 0) & (n == np.floor(n)) & (p >= 0) & (p <= 1)).all():
        raise ValueError(f"binomial expects whole counts and probabilities from 0 to 1, got {n!s:.60} and {p!s:.60}")
    successes = xp.zeros(shape)
    left, level = trials.data + successes, chance.data + successes
    # Each trial is a uniform number that succeeds below the probability. Drawing their median settles half of them.
    for halving in range(int(n.max(initial=0)).bit_length()):
        rank = xp.maximum(xp.ceil(left / 2), 1)
        below, above = (
            _draw(subkey(key, 2 * halving), rank),
            _draw(subkey(key, 2 * halving + 1), xp.maximum(left + 1 - rank, 1)),
        )
        median = below / (below + above)
        succeeds = (median < level) & (left > 0)
        successes = successes + xp.where(succeeds, rank, 0)
        level = xp.where(succeeds, (level - median) / (1 - median), level / median)
        left = xp.where(succeeds, left - rank, rank - 1)
    return Tensor(successes.astype(standardize_dtype(dtype)))
