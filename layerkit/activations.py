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
    """The input, unchanged.

    Args:
        x: A tensor.

    Examples:
        >>> from layerkit import activations
        >>> activations.linear(-2)
        -2
    """
    return x


def relu(x: Any, negative_slope: float = 0.0, max_value: float | None = None, threshold: float = 0.0) -> Any:
    """`x` above `threshold` and up to `max_value`; below, a line of `negative_slope`.

    Args:
        x: A tensor.
        negative_slope: The slope below the threshold.
        max_value: The largest result.
        threshold: Where the slope becomes 1.

    Examples:
        >>> from layerkit import activations
        >>> activations.relu([-4.0, 1.0, 9.0], negative_slope=0.5, max_value=6).tolist()
        [-2.0, 1.0, 6.0]
    """
    if type(max_value) in (int, float) and (negative_slope, max_value, threshold) == (0, 6, 0):
        return ops.relu6(x)
    if negative_slope or threshold:
        x = ops.convert_to_tensor(x)
        y = ops.where(x <= threshold, (x - threshold) * negative_slope if negative_slope else 0.0, x)
    else:
        y = ops.relu(x)
    return y if max_value is None else ops.where(y >= max_value, max_value, y)


def gelu(x: Any, approximate: bool = False) -> Any:
    """`x` times the normal distribution function of `x`. Unlike `ops.gelu`, it is exact by default.

    Args:
        x: A tensor.
        approximate: Whether to use the formula with `tanh`.

    Examples:
        >>> from layerkit import activations
        >>> [round(each, 2) for each in activations.gelu([-1.0, 0.0, 1.0]).tolist()]
        [-0.16, 0.0, 0.84]
    """
    return ops.gelu(x, approximate)


def mish(x: Any) -> Any:
    """`x * tanh(softplus(x))`.

    Args:
        x: A tensor.

    Examples:
        >>> from layerkit import activations
        >>> [round(each, 2) for each in activations.mish([-1.0, 0.0, 4.0]).tolist()]
        [-0.3, 0.0, 4.0]
    """
    return ops.multiply(x, tanh(softplus(x)))


def exponential(x: Any) -> Any:
    """`exp(x)`.

    Args:
        x: A tensor.

    Examples:
        >>> from layerkit import activations
        >>> [round(each, 2) for each in activations.exponential([0.0, 1.0]).tolist()]
        [1.0, 2.72]
    """
    return ops.exp(x)


_catalog = Catalog("activation", globals())
serialize, deserialize = _catalog.serialize, _catalog.deserialize


def get(identifier: Any) -> Any:
    """The function that a name or config stands for. None is `linear`.

    Args:
        identifier: A name or a config. A function passes through.

    Examples:
        >>> from layerkit import activations
        >>> activations.get("relu")([-1.0, 2.0]).tolist()
        [0.0, 2.0]
    """
    return linear if identifier is None else _catalog.get(identifier)
