"""Activation functions, by Keras's names."""

from typing import Any

from layerkit import ops
from layerkit._common.config import Catalog
from layerkit.ops import (
    celu,
    elu,
    glu,
    hard_shrink,
    hard_sigmoid,
    hard_silu,
    hard_swish,
    hard_tanh,
    leaky_relu,
    log_sigmoid,
    log_softmax,
    relu6,
    selu,
    sigmoid,
    silu,
    soft_shrink,
    softmax,
    softplus,
    softsign,
    sparse_plus,
    sparse_sigmoid,
    sparsemax,
    squareplus,
    swish,
    tanh,
    tanh_shrink,
    threshold,
)

__all__ = [
    "linear", "relu", "relu6", "leaky_relu", "elu", "selu", "celu", "gelu", "silu", "swish", "mish", "threshold",
    "sigmoid", "log_sigmoid", "hard_sigmoid", "sparse_sigmoid", "hard_silu", "hard_swish", "tanh", "hard_tanh",
    "softplus", "softsign", "sparse_plus", "squareplus", "hard_shrink", "soft_shrink", "tanh_shrink", "exponential",
    "softmax", "log_softmax", "sparsemax", "glu", "get", "serialize", "deserialize",
]  # fmt: skip


def linear(x: Any) -> Any:
    """The input, unchanged."""
    return x


def relu(x: Any, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> Any:
    """`x` above `threshold` and up to `max_value`; below, a line of `negative_slope`."""
    if negative_slope or threshold:
        x = ops.convert_to_tensor(x)
        y = ops.where(x <= threshold, (x - threshold) * negative_slope if negative_slope else 0.0, x)
    else:
        y = ops.relu(x)
    return y if max_value is None else ops.where(y >= max_value, max_value, y)


def gelu(x: Any, approximate: bool = False) -> Any:
    """`x` times the normal distribution function of `x`. Unlike `ops.gelu`, it is exact by default."""
    return ops.gelu(x, approximate)


def mish(x: Any) -> Any:
    """`x * tanh(softplus(x))`."""
    return ops.multiply(x, tanh(softplus(x)))


def exponential(x: Any) -> Any:
    """`exp(x)`."""
    return ops.exp(x)


_catalog = Catalog("activation", globals())
serialize, deserialize = _catalog.serialize, _catalog.deserialize


def get(identifier: Any) -> Any:
    """The function that a name or config stands for. None is `linear`."""
    return linear if identifier is None else _catalog.get(identifier)
