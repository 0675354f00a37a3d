"""Dropout."""

from collections.abc import Sequence
from typing import Any

from layerkit._common import checks
from layerkit._common.docstrings import shares_arguments
from layerkit.autodiff.symbolic import operation
from layerkit.autodiff.tape import record
from layerkit.autodiff.tensor import Tensor
from layerkit.backend.dispatch import run
from layerkit.backend.matmul.random import Key
from layerkit.ops.basic.core import floating, ones, zeros_like
from layerkit.random.generator import ARGUMENTS, Seed, draw_key


def _drop(x: Tensor, rate: float, key: Key) -> Tensor:
    return record(run("dropout", None, x.storage, rate, key), (x, lambda g: _drop(g, rate, key)))


@shares_arguments(ARGUMENTS)
@operation
def dropout(inputs: Any, rate: float, noise_shape: Sequence[int | None] | None = None, seed: Seed = None) -> Tensor:
    """Zeros a share `rate` of the elements and scales the rest up. Where `noise_shape` has a 1, a whole axis goes.

    Args:
        inputs: A tensor.
        rate: The share to drop, from 0 to 1.
        noise_shape: The shape of the random choice, in which None is the input's size.

    Examples:
        >>> from layerkit import random
        >>> random.dropout([1.0, 1.0, 1.0, 1.0], 0.5, seed=0).tolist()
        [0.0, 0.0, 2.0, 0.0]
    """
    x, rate = floating(inputs), checks.number("rate", rate, 0, 1)
    if rate in (0, 1):
        return zeros_like(x) if rate else x
    if noise_shape is None:
        return _drop(x, rate, draw_key(seed, x.shape))
    pairs = list(zip(noise_shape[::-1], x.shape[::-1], strict=False))[::-1]
    if len(noise_shape) > x.ndim or any(noise not in (None, 1, size) for noise, size in pairs):
        raise ValueError(f"noise_shape must broadcast to the input's shape {x.shape}, got {tuple(noise_shape)}")
    shape = [size if noise is None else noise for noise, size in pairs]
    return x * _drop(ones(shape, x.dtype), rate, draw_key(seed, shape if len(shape) == x.ndim else ()))
